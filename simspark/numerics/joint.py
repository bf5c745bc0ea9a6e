"""Count, mean and centred products of complete rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def outer(vectors: np.ndarray) -> np.ndarray:
    """Each vector of a stack times its own transpose."""
    return vectors[..., :, None] * vectors[..., None, :]


def diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def complete_rows(matrix: np.ndarray) -> np.ndarray:
    """Which rows have no missing cell."""
    return ~np.isnan(matrix).any(axis=1)


@dataclass(frozen=True)
class Moments:
    """The moments of one table or, with a leading axis on every array, of a stack of groups.

    The mean is held as a point among the data plus a small offset, so that merging loses
    nothing when the values are far from zero.
    """

    count: np.ndarray  # ()
    origin: np.ndarray  # (columns,)
    offset: np.ndarray  # (columns,)
    products: np.ndarray  # (columns, columns), about the mean

    @classmethod
    def empty(cls, columns: int, *stack: int) -> Self:
        shape = (*stack, columns)
        return cls(np.zeros(stack, np.int64), np.zeros(shape), np.zeros(shape), np.zeros((*shape, columns)))

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """From a (rows, columns) matrix without missing cells."""
        if not len(rows):
            return cls.empty(rows.shape[1])
        centred = rows - rows[0]
        offset = centred.mean(axis=0)
        centred -= offset
        return cls(np.array(len(rows)), rows[0].copy(), offset, centred.T @ centred)

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    @property
    def covariance(self) -> np.ndarray:
        """Divided by n - 1; zero for fewer than two rows."""
        return self.products / np.maximum(self.count - 1, 1)[..., None, None]

    def __getitem__(self, groups: int | slice | np.ndarray) -> "Moments":
        return Moments(self.count[groups], self.origin[groups], self.offset[groups], self.products[groups])

    def __setitem__(self, groups: int | slice | np.ndarray, other: "Moments") -> None:
        for name, values in vars(other).items():
            getattr(self, name)[groups] = values

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        weight = other.count / np.maximum(count, 1)
        origin = np.where((self.count > 0)[..., None], self.origin, other.origin)
        step = (other.origin - origin) + (other.offset - self.offset)
        products = outer(step * np.sqrt(self.count * weight)[..., None])
        products += self.products
        products += other.products
        return Moments(count, origin, self.offset + step * weight[..., None], products)
