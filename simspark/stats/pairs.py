"""Covariance and correlation of each pair of columns, over the rows that have both."""

from dataclasses import dataclass

import numpy as np

from simspark.numerics.joint import diagonal
from simspark.numerics.whitening import EPSILON


@dataclass(frozen=True)
class PairMoments:
    """Entry [a, b] is about column a, in the rows that also have b.

    Until a cell is missing that is the same for every b, and the arrays are left to broadcast.
    """

    count: np.ndarray
    origin: np.ndarray  # (columns, 1)
    offset: np.ndarray  # the mean, less the origin
    squares: np.ndarray  # about that mean
    products: np.ndarray  # about both columns' means

    @classmethod
    def empty(cls, columns: int) -> "PairMoments":
        origin, offset, squares = np.zeros((3, columns, 1))
        return cls(np.zeros((1, 1)), origin, offset, squares, np.zeros((columns, columns)))

    @classmethod
    def of(cls, centred: np.ndarray, origin: np.ndarray) -> "PairMoments":
        """From (rows, columns) less an origin near their medians. NaN is missing, and is overwritten."""
        sums = centred.T @ np.ones((len(centred), 1))
        if np.isnan(sums).any():
            missing = np.isnan(centred)
            centred[missing] = 0
            present = 1.0 - missing
            count, sums, raw = present.T @ present, centred.T @ present, (centred**2).T @ present
            products = centred.T @ centred
        else:
            products = centred.T @ centred
            count, raw = np.full((1, 1), float(len(centred))), diagonal(products)[:, None]
        offset = sums / np.maximum(count, 1)
        squares = raw - offset * sums
        # A column that is constant in the shared rows leaves only rounding.
        squares[squares <= 16 * EPSILON * np.sqrt(count) * raw] = 0
        return cls(count, origin[:, None], offset, squares, products - offset * sums.T)

    def __add__(self, other: "PairMoments") -> "PairMoments":
        count = self.count + other.count
        weight = other.count / np.maximum(count, 1)
        origin = np.where(diagonal(self.count)[:, None] > 0, self.origin, other.origin)
        step = (other.origin - origin) + (other.offset - self.offset)
        step = np.where(np.abs(step) > 64 * EPSILON * (np.abs(self.offset) + np.abs(other.offset)), step, 0)
        gain = step * self.count * weight
        squares, products = self.squares + other.squares, self.products + other.products
        return PairMoments(
            count, origin, self.offset + step * weight, squares + gain * step, products + gain * step.T
        )

    @property
    def covariance(self) -> np.ndarray:
        """NaN with fewer than two shared rows."""
        products = np.where((self.squares > 0) & (self.squares.T > 0), self.products + self.products.T, 0) / 2
        return products / np.where(self.count > 1, self.count - 1, np.nan)

    @property
    def correlation(self) -> np.ndarray:
        """NaN where either column is constant in the shared rows."""
        norm = np.sqrt(np.where(self.squares > 0, self.squares, np.nan))
        correlation = np.clip((self.products + self.products.T) / 2 / (norm * norm.T), -1, 1)
        np.fill_diagonal(correlation, np.sign(diagonal(correlation)))
        return correlation


def principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances from the largest, and the axes as columns, each with its largest loading positive."""
    if not len(covariance):
        return np.empty(0), covariance
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
    variances, axes = np.maximum(variances[::-1], 0), axes[:, ::-1]
    return variances, axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
