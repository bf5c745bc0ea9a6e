"""Moments that come out the same, bit for bit, in any order of the rows.

Each value is cut into three 20-bit integers on a grid fixed by its column's range. Products of
those, over a few thousand rows, are exact in float64, so BLAS may add them in any order it likes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from simspark.numerics.joint import Moments, outer

_BITS = 20
_PIECES = 3
_BLOCK_ROWS = 2 ** (52 - 2 * _BITS)
# Totals are held in two int64 halves, which have room for 2**48 rows.
_HALF = 26


@dataclass(frozen=True)
class ExactSums:
    count: np.ndarray  # (columns,)
    sums: np.ndarray  # (2 halves, pieces, columns)
    products: np.ndarray  # (2 halves, 2 * pieces - 1 places, columns[, columns])

    def __add__(self, other: "ExactSums") -> "ExactSums":
        return ExactSums(self.count + other.count, self.sums + other.sums, self.products + other.products)


class Grid:
    """Fixed-point coordinates for columns whose smallest and largest values are known."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self.origin = np.nan_to_num(low / 2 + high / 2)
        self.exponent = np.frexp(np.nan_to_num(np.maximum(high - self.origin, self.origin - low)))[1]

    def add_up(self, matrices: Iterable[np.ndarray], pairs: bool) -> ExactSums:
        """The sums of each column and of its squares, or of all `pairs`. Missing cells add nothing."""
        columns = len(self.origin)
        count = np.zeros(columns, np.int64)
        sums = np.zeros((2, _PIECES, columns), np.int64)
        products = np.zeros((2, 2 * _PIECES - 1, *[columns] * (1 + pairs)), np.int64)
        for matrix in matrices:
            count += (~np.isnan(matrix)).sum(axis=0)
            for start in range(0, len(matrix), _BLOCK_ROWS):
                pieces = list(self._cut(matrix[start : start + _BLOCK_ROWS]))
                for place, piece in enumerate(pieces):
                    _carry(sums[:, place], piece.sum(axis=0))
                    for lower, other in enumerate(pieces[place:], place):
                        product = piece.T @ other if pairs else np.einsum("rc,rc->c", piece, other)
                        _carry(products[:, place + lower], product + product.T if lower > place else product)
        return ExactSums(count, sums, products)

    def moments(self, total: ExactSums) -> Moments:
        """From sums over all pairs, of complete rows."""
        count, sums = int(total.count[0]), _whole(total.sums)
        centred = (_whole(total.products) * count - outer(sums)) / max(count, 1)
        products = centred.astype(np.float64) * outer(self._step)
        return Moments(np.array(count), self.origin, self._offset(total), products)

    def mean_and_deviation(self, total: ExactSums) -> tuple[np.ndarray, np.ndarray]:
        """From sums of squares. The standard deviation divides by n - 1."""
        count, sums = total.count.astype(object), _whole(total.sums)
        variance = (_whole(total.products) * count - sums * sums) / np.maximum(count * (count - 1), 1)
        return self.origin + self._offset(total), np.sqrt(variance.astype(np.float64)) * self._step

    @property
    def _step(self) -> np.ndarray:
        return np.ldexp(1.0, self.exponent - _BITS * _PIECES)

    def _offset(self, total: ExactSums) -> np.ndarray:
        steps = _whole(total.sums) / np.maximum(total.count, 1).astype(object)
        return steps.astype(np.float64) * self._step

    def _cut(self, block: np.ndarray) -> Iterator[np.ndarray]:
        rest = np.ldexp(block - self.origin, -self.exponent)
        rest[np.isnan(rest)] = 0
        for _ in range(_PIECES):
            rest *= 2.0**_BITS
            piece = np.rint(rest)
            rest -= piece
            yield piece


def _carry(halves: np.ndarray, values: np.ndarray) -> None:
    integers = values.astype(np.int64)
    halves[0] += integers >> _HALF
    halves[1] += integers & (2**_HALF - 1)


def _whole(halves: np.ndarray) -> np.ndarray:
    """The halves and places put together, as Python's unbounded integers."""
    total = np.zeros(halves.shape[2:], object)
    for upper, lower in zip(*halves, strict=True):
        total = total * 2**_BITS + upper.astype(object) * 2**_HALF + lower.astype(object)
    return total
