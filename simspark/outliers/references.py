"""Sampled rows that other rows are compared with, in units that make the columns comparable."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simspark.numerics.joint import complete_rows
from simspark.outliers.kernel import mean_distances, nearest_references

_LARGEST = 1e15  # in units, so that squares stay within float32


def usual_range(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's lowest and highest value, pulled in so that one wild cell cannot stretch them."""
    ordered = np.sort(sample, axis=0)
    cut = 1 + len(sample) // 100
    low, high = ordered[cut], ordered[-1 - cut]
    margin = np.where(high > low, high - low, np.inf)
    return np.maximum(ordered[0], low - margin), np.minimum(ordered[-1], high + margin)


@dataclass(frozen=True)
class References:
    rows: np.ndarray  # (rows, columns), without missing cells
    unit: np.ndarray  # the difference that counts as 1; where it is 0, any difference does
    weights: np.ndarray

    def differences(self, matrix: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Weighted and in units; 0 for a missing cell."""
        gaps = np.nan_to_num(matrix - others)
        steps = np.where(self.unit > 0, gaps / np.where(self.unit > 0, self.unit, 1), np.sign(gaps))
        return steps.clip(-_LARGEST, _LARGEST) * self.weights

    def nearest(self, matrix: np.ndarray, k: int, target: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The distances and places of each row's nearest references, other than the row itself.

        Rows that differ only in the `target` column, whose weight is 0, are not the same row.
        """
        tags = [
            np.zeros(len(each)) if target is None else each[:, target].copy() for each in (matrix, self.rows)
        ]
        squared, places = nearest_references(
            self._placed(matrix), tags[0], self._columns, tags[1], self._caps, min(k, len(self.rows) - 1)
        )
        return np.sqrt(squared), places

    def mean_distance(self, matrix: np.ndarray, k: int) -> np.ndarray:
        """To each row's nearest references."""
        means = mean_distances(self._placed(matrix), self._columns, self._caps, min(k, len(self.rows) - 1))
        incomplete = ~complete_rows(matrix)
        if incomplete.any():
            means[incomplete] = self.nearest(matrix[incomplete], k)[0].mean(axis=1)
        return means

    @property
    def _caps(self) -> np.ndarray:
        return np.where(self.unit > 0, np.inf, self.weights**2).astype(np.float32)

    @cached_property
    def _columns(self) -> np.ndarray:
        return self._placed(self.rows)

    def _placed(self, matrix: np.ndarray) -> np.ndarray:
        """As (columns, rows), in units."""
        # Without a unit, the least difference is stretched until it reaches the column's cap.
        factors = self.weights / np.where(self.unit > 0, self.unit, 1e-6)
        placed = np.empty(matrix.shape[::-1], np.float32)
        with np.errstate(over="ignore"):
            np.multiply((matrix - np.median(self.rows, axis=0)).T, factors[:, None], out=placed)
        return placed.clip(-_LARGEST, _LARGEST, out=placed)
