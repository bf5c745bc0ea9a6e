"""Mahalanobis distances of rows from their group's mean, and what each column adds to them.

With d as a row's deviation from the mean, the squared distance is the sum of `d * (inverse @ d)`, and a
column's share is its own term over that sum. Shares add up to 1, but some may be negative. Columns in an
exact relation would only predict each other, so they are predicted from the columns outside it; if a row
breaks the relation, the expected value is the one that would restore it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtrc

from simspark.numerics.joint import outer
from simspark.numerics.whitening import Whitening
from simspark.outliers.kernel import times_own_matrix

LEAST_SPREAD = 1e-140  # whose square float64 still holds in full
_MATRIX_CELLS = 2_000_000


@dataclass(frozen=True)
class Distances:
    squared: np.ndarray  # infinite for a row that breaks an exact relation; NaN for an unscored one
    freedom: np.ndarray  # the rank of the covariance of the row's own columns

    @property
    def p_value(self) -> np.ndarray:
        return chdtrc(np.maximum(self.freedom, 1), self.squared)


@dataclass(frozen=True)
class Ellipsoids:
    """A mean and a covariance for each group. Rows come with their group's number, or -1 for none."""

    count: np.ndarray  # (groups,): the rows behind the fit
    mean: np.ndarray  # (groups, columns)
    covariance: np.ndarray  # (groups, columns, columns)

    @classmethod
    def empty(cls, groups: int, columns: int) -> "Ellipsoids":
        return cls(
            np.zeros(groups, np.int64), np.zeros((groups, columns)), np.zeros((groups, columns, columns))
        )

    @classmethod
    def opened(cls, count: np.ndarray, stored: list[Mapping[str, Any]]) -> "Ellipsoids":
        return cls(
            count, *(np.array([fit[name] for fit in stored], float) for name in ("mean", "covariance"))
        )

    def stored(self, group: int) -> dict[str, object]:
        return {"mean": self.mean[group].tolist(), "covariance": self.covariance[group].tolist()}

    def __getitem__(self, groups: np.ndarray) -> "Ellipsoids":
        return Ellipsoids(self.count[groups], self.mean[groups], self.covariance[groups])

    def __setitem__(self, groups: np.ndarray, other: "Ellipsoids") -> None:
        self.count[groups], self.mean[groups], self.covariance[groups] = (
            other.count,
            other.mean,
            other.covariance,
        )

    def whitening(self, groups: int | slice) -> Whitening:
        return Whitening.of(self.covariance[groups], self.mean[groups])

    def distances(self, matrix: np.ndarray, groups: np.ndarray) -> Distances:
        """A row with missing cells is measured on the columns that it has."""
        basis, flat = self._whitened
        present = ~np.isnan(matrix)
        deviations = matrix - (self.mean if len(self.mean) == 1 else self.mean[groups])
        squared, freedom = _measure(deviations, np.maximum(groups, 0), basis, flat, self.count)
        partial = np.flatnonzero(~present.all(axis=1) & present.any(axis=1) & (groups >= 0))
        is_regular = self.rank[groups[partial]] == matrix.shape[1]
        regular, partial = partial[is_regular], partial[~is_regular]
        squared[regular] = _nearest_completion(deviations[regular], groups[regular], basis)
        freedom[regular] = present[regular].sum(axis=1)
        # A singular covariance has no such shortcut: each pattern of missing cells gets its own axes.
        for places, owners, own_groups, whitening in self.by_columns_present(
            present[partial], groups[partial]
        ):
            rows = partial[places]
            squared[rows], freedom[rows] = _measure(
                np.nan_to_num(deviations[rows]),
                owners,
                whitening.basis,
                whitening.flat,
                self.count[own_groups],
            )
        squared[groups < 0] = np.nan
        return Distances(squared, freedom)

    def explain(
        self, matrix: np.ndarray, groups: np.ndarray, broken: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's share of its row's squared distance, and its expected value given the others.

        Shares add up to 1, and may be negative. Columns bound by an exact relation would only
        predict each other, so they are expected from the columns outside it. For a row that has
        `broken` a relation, the shares are of the breach, and the expected value would mend it.
        """
        shares, expected = np.zeros(matrix.shape), np.zeros(matrix.shape)
        for rows, owners, _, whitening in self.by_columns_present(~np.isnan(matrix), groups):
            units, relations, precision = whitening.units[owners], whitening.relations, whitening.precision
            standard = np.nan_to_num(matrix[rows] - self.mean[groups[rows]]) / units
            pull, breach = _times(standard, owners, precision), _times(standard, owners, relations)
            excess = _times(pull, owners, np.linalg.inv(precision * whitening.tied + relations))
            leverage = np.maximum(np.einsum("gcc->gc", relations), 1e-12)[owners]

            breaks = broken[rows, None]
            parts = standard * np.where(breaks, breach, pull)
            total = parts.sum(axis=1, keepdims=True)
            shares[rows] = parts / np.where(total > 0, total, 1)
            expected[rows] = matrix[rows] - units * np.where(breaks, breach / leverage, excess)
        return shares, expected

    def on_first_axes(self, matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """(rows, 2): complete rows on their group's two widest axes, in standard deviations."""
        basis, flat = self._whitened
        places = np.einsum("rc,rca->ra", matrix - self.mean[groups], basis[groups, :, :2]) * ~flat[groups, :2]
        return np.pad(places, [(0, 0), (0, 2 - places.shape[1])])

    @cached_property
    def rank(self) -> np.ndarray:
        return (~self._whitened[1]).sum(axis=1)

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray]:
        basis, flat = np.empty(self.covariance.shape), np.empty(self.mean.shape, bool)
        for groups in in_slices(*self.mean.shape):
            whitening = self.whitening(groups)
            basis[groups], flat[groups] = whitening.basis, whitening.flat
        return basis, flat

    def by_columns_present(
        self, present: np.ndarray, groups: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, Whitening]]:
        """Batches of rows, the model of each, and those models' groups and axes.

        There is a model for each group and pattern of cells. A missing column is made constant.
        """
        labels = np.hstack([groups.astype(np.int64)[:, None].view(np.uint8), np.packbits(present, axis=1)])
        keys = np.ascontiguousarray(labels).view(f"V{labels.shape[1]}").ravel()
        _, first, owners = np.unique(keys, return_index=True, return_inverse=True)
        for models in in_slices(len(first), present.shape[1]):
            rows = np.flatnonzero((owners >= models.start) & (owners < models.stop))
            own_groups, columns = groups[first[models]], present[first[models]]
            whitening = Whitening.of(self.covariance[own_groups] * outer(columns), self.mean[own_groups])
            yield rows, owners[rows] - models.start, own_groups, whitening


def in_slices(matrices: int, columns: int) -> Iterator[slice]:
    """Slices of a stack of square matrices that are small enough for temporary copies."""
    step = max(1, _MATRIX_CELLS // columns**2)
    return (slice(start, start + step) for start in range(0, matrices, step))


def _times(rows: np.ndarray, owners: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    if len(matrices) == 1:
        return rows @ matrices[0]
    return times_own_matrix(
        np.ascontiguousarray(rows), owners.astype(np.int64), np.ascontiguousarray(matrices)
    )


def _nearest_completion(deviations: np.ndarray, groups: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The least squared distance over all values of the missing cells, which is that of the others alone."""
    missing = np.isnan(deviations)
    white, gaps = _times(np.nan_to_num(deviations), groups, basis), missing.sum(axis=1)
    for count in np.unique(gaps):
        alike = np.flatnonzero(gaps == count)
        for rows in np.array_split(alike, 1 + len(alike) * count * white.shape[1] // _MATRIX_CELLS):
            free = basis[groups[rows, None], np.nonzero(missing[rows])[1].reshape(-1, count)]
            filled = np.linalg.solve(free @ free.swapaxes(1, 2), free @ white[rows, :, None])
            white[rows] -= (filled * free).sum(axis=1)
    return np.einsum("rc,rc->r", white, white)


def _measure(
    deviations: np.ndarray, owners: np.ndarray, basis: np.ndarray, flat: np.ndarray, count: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    white = _times(deviations, owners, basis)
    freedom = (~flat).sum(axis=1)[owners]
    if not flat.any():
        return np.einsum("rc,rc->r", white, white), freedom
    white *= white
    squared, breach = (np.einsum("rc,rc->r", white, axes[owners]) for axes in (~flat, flat))
    # Rounding has unit variance along flat axes, so none of n training rows lies further than n.
    # The axes are known only to that rounding too, so the allowance grows with the distance.
    return np.where(breach > count[owners] + squared, np.inf, squared), freedom
