"""The exact ranks of some of a column's values, chosen the same way in any order of the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simspark.numerics.hashing import scramble


@dataclass(frozen=True)
class Tally:
    """Distinct values in order, with how often each occurs: all, or those with the smallest hashes."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray) -> Self:
        return cls(*np.unique(column[~np.isnan(column)] + 0.0, return_counts=True))

    def merged(self, other: "Tally", most: int, seed: int) -> "Tally":
        # A value that survives in the whole survived in every part, so its count is complete.
        values, places = np.unique(np.concatenate([self.values, other.values]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        if len(values) <= most:
            return Tally(values, counts)
        kept = np.sort(np.argpartition(scramble(values.view(np.uint64) + np.uint64(seed)), most)[:most])
        return Tally(values[kept], counts[kept])


@dataclass(frozen=True)
class Knots:
    """Some values of a column, with the number of cells in each gap around them and on each."""

    values: np.ndarray
    counts: np.ndarray  # gap, knot, gap, ... knot, gap

    @classmethod
    def counted(cls, values: np.ndarray, column: np.ndarray) -> Self:
        ordered = np.sort(column[~np.isnan(column)])
        bounds = np.stack([ordered.searchsorted(values), ordered.searchsorted(values, "right")], axis=1)
        return cls(values, np.diff(bounds.ravel(), prepend=0, append=len(ordered)))

    @classmethod
    def whole(cls, tally: Tally) -> Self:
        counts = np.zeros(2 * len(tally.values) + 1, np.int64)
        counts[1::2] = tally.counts
        return cls(tally.values, counts)

    def __add__(self, other: "Knots") -> "Knots":
        return Knots(self.values, self.counts + other.counts)

    def crowded(self, size: int) -> np.ndarray:
        """The gaps too full for a grid of about `size` knots."""
        return self.counts[::2] > self.counts.sum() / size

    def in_crowded_gaps(self, column: np.ndarray, size: int) -> np.ndarray:
        if not len(self.values):
            return column
        gaps = self.values.searchsorted(column)
        on_knot = self.values[np.minimum(gaps, len(self.values) - 1)] == column
        return column[self.crowded(size)[gaps] & ~on_knot]

    def grid(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Values and their average ranks in [0, 1], thinned where there are over 4 * size of them."""
        total, ties = self.counts.sum(), self.counts[1::2]
        if total < 2:
            return np.resize(self.values, 1), np.array([0.5])
        through = self.counts.cumsum()[1::2]
        ranks = (through - (ties + 1) / 2) / (total - 1)
        if len(ranks) <= 4 * size:
            return self.values, ranks
        # Keeping both sides of every step leaves a much repeated value its neighbours.
        steps = np.flatnonzero(np.diff(np.floor(ranks * size)))
        kept = np.unique(np.concatenate([[0, len(ranks) - 1], steps, steps + 1]))
        return self.values[kept], ranks[kept]
