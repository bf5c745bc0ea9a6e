"""The local method: a row is odd when it is far from the nearest ordinary rows.

Each group has a sample of up to 4,096 complete rows, whose ranges, without wild values, make the columns
comparable. 512 of them are the references; with categories or `--target` all are, and with very many groups
and columns fewer. A row has two distances:

- The mean to the 4 nearest references finds a row that lies alone, whatever the shape of the data.
- The mean to the 12 nearest in the sample's densest part finds a few odd rows that lie together.

Each is divided by its 97th percentile in the sample, and the larger counts. A reason's expected value is the
median among the nearest ordinary rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simspark.outliers.distances import Distances
from simspark.outliers.references import References, usual_range
from simspark.outliers.target import LocalRegression

_NEAREST, _NEAREST_IN_CORE = 4, 12
_CORE_SHARE, _CORE_ROWS = 0.6, 128
_USUAL_SHARE = 0.97


@dataclass(frozen=True)
class LocalDistance:
    """One group's distance: the larger of two, each in units of what is usual for it.

    The one to the nearest sampled rows finds a row that lies alone, whatever the shape of the data. The
    one to the sample's densest part finds a few odd rows that lie together, and would hide one another.
    """

    sample: References
    core: np.ndarray  # places in the sample
    usual: np.ndarray  # of the two distances

    @classmethod
    def fitted(
        cls, sample: np.ndarray, kept: int, weights: np.ndarray, categories: np.ndarray
    ) -> "LocalDistance":
        """From shuffled complete rows, of which the first `kept` become the references."""
        low, high = usual_range(sample)
        references = References(sample[:kept], (high - low) * ~categories, weights)
        some = replace(references, rows=references.rows[:1024])
        spacing = some.mean_distance(some.rows, max(2, len(some.rows) // 10))
        core = np.flatnonzero(spacing <= np.quantile(spacing, _CORE_SHARE))[:_CORE_ROWS]
        both = cls(references, core, np.ones(2))._both(sample)
        # In a small group the quantile must stay clear of the outliers themselves.
        usual = np.quantile(both, np.clip(1 - 3 / len(sample), 0.5, _USUAL_SHARE), axis=1)
        least = np.where(both > 0, both, 1).min(axis=1)
        return cls(references, core, np.where(usual > 0, usual, least))

    def distances(self, matrix: np.ndarray) -> np.ndarray:
        return self._both(matrix).max(axis=0)

    def explain(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's share of the difference from the middle of the row's neighbours, and that middle."""
        alone, apart = (self._middle(references, matrix, k) for references, k in self._searches())
        expected = np.where(self._both(matrix).argmax(axis=0)[:, None], apart, alone)
        parts = self.sample.differences(matrix, expected) ** 2
        # The oddest cell has drawn the search towards its own value, so search again without it.
        oddest = np.arange(matrix.shape[1]) == parts.argmax(axis=1)[:, None]
        given_others = self._middle(self.sample, np.where(oddest, np.nan, matrix), _NEAREST_IN_CORE)
        better = oddest & (self.sample.differences(matrix, given_others) ** 2 >= parts)
        total = parts.sum(axis=1, keepdims=True)
        return parts / np.where(total > 0, total, 1), np.where(better, given_others, expected)

    def _searches(self) -> list[tuple[References, int]]:
        core = replace(self.sample, rows=self.sample.rows[self.core])
        return [(self.sample, _NEAREST), (core, _NEAREST_IN_CORE)]

    def _both(self, matrix: np.ndarray) -> np.ndarray:
        means = [each.mean_distance(matrix, k) for each, k in self._searches()]
        return np.stack(means) / self.usual[:, None]

    @staticmethod
    def _middle(references: References, matrix: np.ndarray, k: int) -> np.ndarray:
        """Always a value that a neighbour has: their median, or their commonest category."""
        places = references.nearest(matrix, k)[1]
        middle = np.empty(matrix.shape)
        for column, unit in enumerate(references.unit):
            values = references.rows[places, column]
            if unit:
                middle[:, column] = np.quantile(values, 0.5, axis=1, method="lower")
            else:
                votes = (values[:, :, None] == values[:, None, :]).sum(axis=2)
                # A few rows of a rare category are each other's nearest, and it is still why they are odd.
                is_own = values == matrix[:, [column]]
                votes[is_own & (is_own.mean(axis=1, keepdims=True) <= 0.75)] = 0
                middle[:, column] = values[np.arange(len(values)), votes.argmax(axis=1)]
        return middle


@dataclass(frozen=True)
class LocalFits:
    """A fit for each group. Rows come with their group's number, or -1 for none."""

    count: np.ndarray  # (groups,): the complete rows that were sampled from
    fits: list[LocalDistance | LocalRegression]

    @property
    def rank(self) -> np.ndarray:
        return np.ones(len(self.fits), np.int64)

    def __getitem__(self, groups: np.ndarray) -> "LocalFits":
        return LocalFits(self.count[groups], [self.fits[group] for group in groups])

    def distances(self, matrix: np.ndarray, groups: np.ndarray) -> Distances:
        """A row with missing cells is measured on the columns that it has."""
        squared = np.full(len(matrix), np.nan)
        for fit, rows in self._by_group(groups):
            squared[rows] = fit.distances(matrix[rows]) ** 2
        squared[np.isnan(matrix).all(axis=1)] = np.nan
        return Distances(squared, np.ones(len(matrix), np.int64))

    def explain(
        self, matrix: np.ndarray, groups: np.ndarray, broken: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shares, expected = np.zeros(matrix.shape), np.zeros(matrix.shape)
        for fit, rows in self._by_group(groups):
            shares[rows], expected[rows] = fit.explain(matrix[rows])
        return shares, expected

    def stored(self, group: int) -> dict[str, Any]:
        fields = vars(self.fits[group])
        sample = {name: getattr(fields["sample"], name).tolist() for name in ("rows", "unit", "weights")}
        return {name: np.asarray(value).tolist() for name, value in fields.items() if name != "sample"} | {
            "sample": sample
        }

    @classmethod
    def opened(cls, count: np.ndarray, stored: list[Mapping[str, Any]], has_target: bool) -> "LocalFits":
        def opened(fit: Mapping[str, Any]) -> LocalDistance | LocalRegression:
            arrays: Any = {name: np.array(value)[()] for name, value in fit.items() if name != "sample"}
            sample = References(**{name: np.array(value, float) for name, value in fit["sample"].items()})
            return (LocalRegression if has_target else LocalDistance)(sample, **arrays)

        return cls(count, [opened(fit) for fit in stored])

    def _by_group(
        self, groups: np.ndarray
    ) -> Iterator[tuple[LocalDistance | LocalRegression, slice | np.ndarray]]:
        if len(self.fits) == 1 and len(groups) and groups.min() == 0:
            yield self.fits[0], slice(None)
            return
        order = groups.argsort(kind="stable")
        ends = groups[order].searchsorted(np.arange(len(self.fits) + 1))
        for group in np.flatnonzero(np.diff(ends)):
            yield self.fits[group], order[ends[group] : ends[group + 1]]
