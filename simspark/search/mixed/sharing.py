"""The columns that add most to the product of two sparse rows."""

import numpy as np

from simspark.numerics.compiling import kernel
from simspark.search.csr import CSR


@kernel
def heaviest_shared(first: CSR, left: np.ndarray, second: CSR, right: np.ndarray, out: np.ndarray) -> None:
    """Write those of rows left[i] and right[i] into out[i], the largest product first."""
    products = np.empty(out.shape[1])
    for pair in range(len(left)):
        a, a_end = first.indptr[left[pair]], first.indptr[left[pair] + 1]
        b, b_end = second.indptr[right[pair]], second.indptr[right[pair] + 1]
        products[:] = 0
        while a < a_end and b < b_end:
            one, other = first.indices[a], second.indices[b]
            if one == other:
                column, product = np.int32(one), first.data[a] * second.data[b]
                for place in range(len(products)):
                    if product > products[place]:
                        product, products[place] = products[place], product
                        column, out[pair, place] = out[pair, place], column
            a += one <= other
            b += one >= other
