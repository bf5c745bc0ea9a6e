"""The columns that add most to the product of two sparse rows."""

import numpy as np

from simspark.numerics.compiling import kernel
from simspark.search.pairs import Sparse


@kernel
def heaviest_shared(
    first: Sparse, left: np.ndarray, second: Sparse, right: np.ndarray, out: np.ndarray
) -> None:
    """Write those of rows left[i] and right[i] into out[i], the largest product first."""
    products = np.empty(out.shape[1])
    for pair in range(len(left)):
        a, a_end = first.starts[left[pair]], first.starts[left[pair] + 1]
        b, b_end = second.starts[right[pair]], second.starts[right[pair] + 1]
        products[:] = 0
        while a < a_end and b < b_end:
            one, other = first.columns[a], second.columns[b]
            if one == other:
                column, product = np.int32(one), first.values[a] * second.values[b]
                for place in range(len(products)):
                    if product > products[place]:
                        product, products[place] = products[place], product
                        column, out[pair, place] = out[pair, place], column
            a += one <= other
            b += one >= other
