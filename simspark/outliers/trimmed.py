"""The default method: Mahalanobis distances under a mean and a covariance of the ordinary rows alone.

The fit starts from the three quarters of the rows that are nearest to the medians, so that outliers cannot
hide one another, and widens to all ordinary rows but the farthest 5%. Correlations are shrunk where rows are
few, and each column's spread is raised by its rounding step, or by the gap between yes and no.

If some columns have long tails, there are two such fits: one with those columns on a log scale, and one
without. The distance is the larger of the two, after the second has been scaled to the first one's cutoff.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simspark.numerics.joint import outer
from simspark.outliers.distances import Distances, Ellipsoids
from simspark.outliers.regularising import centre_and_unit, shrunk
from simspark.outliers.tails import GAP_ALPHA, gaussian_limit, ordinary_counts
from simspark.outliers.target import LinearRegressions
from simspark.outliers.treatment import from_log_scale, on_log_scale

_CORE_STEPS, _WIDENING_STEPS = 2, 4
_KEPT = 0.95
_ODD_CHANCE = 1e-12
# A relation is taken to hold to a hundredth of its columns' spread, so that rounding does not break it.
_LEAST_SHRINKAGE = 1e-4
# At 0, groups of 20 rows get 1% of false flags; at 1, they miss a value ten standard deviations out.
_LEFT_OUT_POWER = 1 / 3


def trimmed_fit(
    samples: np.ndarray, resolutions: np.ndarray, most_faults: float, shrinkage: np.ndarray | float = 0
) -> tuple[Ellipsoids, np.ndarray]:
    """A fit of each of (groups, rows, columns), and which rows it was made from.

    It starts from the rows nearest to the medians, so that outliers cannot hide one another, and widens
    to all ordinary rows but the farthest few.
    """
    groups, rows, columns = samples.shape
    centre, unit, _ = centre_and_unit(samples)
    unit = np.maximum(np.where(np.ptp(samples, axis=1) > 0, unit, 0), resolutions)
    standard, ridge = (samples - centre[:, None]) / unit[:, None], (resolutions / unit) ** 2
    shrinkage = np.maximum(np.full(groups, max(columns / (rows + columns), _LEAST_SHRINKAGE)), shrinkage)
    white = standard
    for step in range(_CORE_STEPS + _WIDENING_STEPS):
        squared = np.einsum("grc,grc->gr", white, white)
        ordered = np.sort(squared, axis=1)
        if step < _CORE_STEPS:
            threshold = ordered[:, int(np.ceil((1 - most_faults) * rows)) - 1]
        else:
            kept = np.ceil(_KEPT * ordinary_counts(ordered, columns, most_faults)).astype(np.int64)
            threshold = np.maximum(
                ordered[np.arange(groups), kept - 1], gaussian_limit(rows, columns, GAP_ALPHA)
            )
        inside = squared <= threshold[:, None]
        count = inside.sum(axis=1)[:, None, None]
        mean = inside[:, None, :].astype(float) @ standard / count
        deviations = standard - mean
        own = deviations * inside[:, :, None]
        covariance = shrunk(own.swapaxes(1, 2) @ own / np.maximum(count - 1, 1), shrinkage)
        covariance += ridge[:, :, None] * np.eye(columns)
        white = deviations @ np.linalg.inv(np.linalg.cholesky(covariance)).swapaxes(1, 2)
    return Ellipsoids(count.ravel(), centre + mean[:, 0] * unit, covariance * outer(unit)), inside


def toward_left_out(squared: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Distances moved toward their leave-one-out values, since in a small fit each row pulls it near."""
    rows = np.maximum(inside.sum(axis=1, keepdims=True), 3)
    leverage = np.minimum(squared * rows / (rows - 1) ** 2, 0.9)
    return (
        squared
        * np.where(inside, rows**2 * (rows - 2) / (rows - 1) ** 3 / (1 - leverage), 1) ** _LEFT_OUT_POWER
    )


@dataclass(frozen=True)
class TrimmedFits:
    """Each group's fit with long tails on a log scale and, if there are any, one on the plain values.

    The first shows a value that is far too small, and the second one that is far too large. A row's
    distance is the larger of the two, once the second is brought to the first one's cutoff.
    """

    log_units: np.ndarray  # (columns,): 0 where a column stays as it is
    logged: Ellipsoids
    plain: Ellipsoids  # the same, if no column is on a log scale
    plain_weight: np.ndarray  # (groups,): what the second squared distance is multiplied by
    target: int | None = None

    @property
    def count(self) -> np.ndarray:
        return self.logged.count

    @property
    def rank(self) -> np.ndarray:
        return judging(self.logged, self.target).rank

    def __getitem__(self, groups: np.ndarray) -> "TrimmedFits":
        return replace(
            self, logged=self.logged[groups], plain=self.plain[groups], plain_weight=self.plain_weight[groups]
        )

    def distances(self, matrix: np.ndarray, groups: np.ndarray) -> Distances:
        logged, plain = self._both(matrix, groups)
        return replace(logged, squared=np.maximum(logged.squared, plain))

    def explain(
        self, matrix: np.ndarray, groups: np.ndarray, broken: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """On the log scale, whose expectations suit amounts better, unless the row is not far out there."""
        logged, plain = self._both(matrix, groups)
        scaled = on_log_scale(matrix, self.log_units)
        rows = (plain > logged.squared) & (logged.p_value > _ODD_CHANCE)
        shares, expected = judging(self.logged, self.target).explain(scaled, groups, broken)
        expected = from_log_scale(expected, self.log_units)
        shares[rows], expected[rows] = judging(self.plain, self.target).explain(
            matrix[rows], groups[rows], broken[rows]
        )
        return shares, expected

    def on_first_axes(self, matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self.logged.on_first_axes(on_log_scale(matrix, self.log_units), groups)

    def stored(self, group: int) -> dict[str, object]:
        """`mean` and `covariance` are those of the plain values."""
        logged = {"log": self.logged.stored(group), "plain_weight": self.plain_weight[group]}
        return self.plain.stored(group) | (logged if self.log_units.any() else {})

    @classmethod
    def opened(
        cls, count: np.ndarray, stored: list[Mapping[str, Any]], log_units: list[float], target: int | None
    ) -> "TrimmedFits":
        logged = Ellipsoids.opened(count, [fit.get("log", fit) for fit in stored])
        weights = np.array([fit.get("plain_weight", 1) for fit in stored], float)
        return cls(np.array(log_units, float), logged, Ellipsoids.opened(count, stored), weights, target)

    def _both(self, matrix: np.ndarray, groups: np.ndarray) -> tuple[Distances, np.ndarray]:
        logged = judging(self.logged, self.target).distances(on_log_scale(matrix, self.log_units), groups)
        if not self.log_units.any():
            return logged, logged.squared
        plain = judging(self.plain, self.target).distances(matrix, groups).squared
        return logged, plain * self.plain_weight[groups]


def judging(ellipsoids: Ellipsoids, target: int | None) -> Ellipsoids | LinearRegressions:
    """What measures the rows: the whole fit, or its regression for one column."""
    return ellipsoids if target is None else LinearRegressions(ellipsoids, target)
