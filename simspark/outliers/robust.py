"""The reweighted minimum covariance determinant: a start from a sample, a finish from all rows.

FastMCD finds the tightest half of a sample of 5,000 rows, or of fewer with over 200 groups, and that is
reweighted once within the sample. A second pass takes the moments of all rows inside that fit's 97.5%
prediction region. The consistency factors and small-sample corrections are Pison, Van Aelst and Willems's.
Identical rows are sampled together or not at all, so the sample may miss even a very common row.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtr, chdtri, fdtri

from simspark.numerics.joint import Moments
from simspark.numerics.whitening import Whitening
from simspark.outliers.determinant import half, tightest_half
from simspark.outliers.distances import Ellipsoids
from simspark.outliers.regularising import (
    centre_and_unit,
    covariance_of,
    ledoit_wolf_shrinkage,
    reopened,
    shrunk,
)

# Reweighting keeps this share of Gaussian rows.
_KEPT = 0.975
# A lumpy column's typical departure is held to two standard deviations.
_LEAST_VARIANCE = 0.25

# Pison, Van Aelst and Willems (2002) fitted the bias of small samples as 1 - exp(a) / rows**b.
# Given are (a, b) for one and for two columns, then (c, e) of the bias c / columns**e at 2 and at
# 3 times columns**2 rows.
_Curves = tuple[tuple[float, float], tuple[float, float], tuple[float, float], tuple[float, float]]
_RAW_BIAS = ((0.262024, 0.604757), (0.673293, 0.691366), (1.427646, 1.262633), (1.061411, 1.289080))
_REWEIGHTED_BIAS = ((1.110981, 1.518289), (3.111017, 1.914011), (1.028426, 1.676599), (0.268003, 1.359686))


@dataclass(frozen=True)
class Start:
    """What the pass over all rows needs, by group: rows within `threshold` are the core."""

    mean: np.ndarray
    covariance: np.ndarray
    threshold: np.ndarray  # a squared distance
    least: np.ndarray  # the smallest variance that each column may end with
    shrinkage: np.ndarray


def find_start(samples: np.ndarray, totals: np.ndarray, ledoit_wolf: bool, starts: int, seed: int) -> Start:
    """From shuffled (groups, rows, columns) samples of groups with `totals` rows."""
    groups, rows, columns = samples.shape
    centre, unit, lumpy = centre_and_unit(samples)
    standard = (samples - centre[:, None]) / unit[:, None]
    shrinkage = ledoit_wolf_shrinkage(standard.clip(-4, 4), totals) if ledoit_wolf else np.zeros(groups)
    overall = covariance_of(samples - centre[:, None])
    # Without this ridge the search would settle on the rows that share a lumpy column's usual value.
    ridge = (lumpy * unit**2)[:, :, None] * np.eye(columns)

    def start_from(core: np.ndarray, share: float, bias: _Curves) -> Start:
        count = core.sum(axis=1)
        offset = (standard * core[:, :, None]).sum(axis=1) / count[:, None]
        deviations = (standard - offset[:, None]) * (core[:, :, None] * unit[:, None])
        mean = centre + offset * unit
        products = deviations.swapaxes(1, 2) @ deviations
        covariance = shrunk(products / np.maximum(count - 1, 1)[:, None, None], shrinkage)
        free = np.maximum(Whitening.of(covariance + ridge, mean).rank - lumpy.sum(axis=1), 1)
        covariance = reopened(covariance * _correction(share, rows, free, bias), mean, overall)
        threshold = _threshold(Whitening.of(covariance, mean).rank, count, shrinkage)
        return Start(mean, covariance + ridge, threshold, _LEAST_VARIANCE * lumpy * unit**2, shrinkage)

    core = np.zeros((groups, rows), bool)
    np.put_along_axis(core, tightest_half(standard, 1.0 * lumpy, shrinkage, starts, seed), True, axis=1)
    start = start_from(core, half(rows, columns) / rows, _RAW_BIAS)
    raw = Ellipsoids(totals, start.mean, start.covariance)
    squared = raw.distances(samples.reshape(-1, columns), np.arange(groups).repeat(rows)).squared
    return start_from(squared.reshape(groups, rows) <= start.threshold[:, None], _KEPT, _REWEIGHTED_BIAS)


def finish(core: Moments, rest: Moments, least: np.ndarray, shrinkage: np.ndarray) -> np.ndarray:
    """The covariance of each group, from the rows within the threshold of its start and the others."""
    whole = core + rest
    covariance = shrunk(core.covariance, shrinkage)
    free = np.maximum(Whitening.of(covariance, core.mean).rank - (least > 0).sum(axis=1), 1)
    covariance *= _correction(_KEPT, whole.count, free, _REWEIGHTED_BIAS)
    return reopened(covariance, core.mean, whole.covariance, least)


def _threshold(rank: np.ndarray, count: np.ndarray, shrinkage: np.ndarray) -> np.ndarray:
    """Where a row that took no part in a fit of `count` rows would lie, were it Gaussian.

    Its limit, the chi-square quantile, would leave out many clean rows of a small sample.
    """
    rank, spare = np.maximum(rank, 1), np.maximum(count - rank, 1)
    predicted = fdtri(rank, spare, _KEPT) * rank * (count**2 - 1) / (count * spare)
    return np.where(shrinkage > 0, chdtri(rank, 1 - _KEPT), predicted)


def _correction(share: float, rows: np.ndarray | int, columns: np.ndarray, bias: _Curves) -> np.ndarray:
    """What the covariance of the innermost `share` of Gaussian rows must be multiplied by."""
    consistency = share / chdtr(columns + 2, chdtri(columns, 1 - share))
    one, two = (np.exp(a) / np.maximum(rows, 1) ** b for a, b in bias[:2])
    at_two, at_three = (c / columns**e for c, e in bias[2:])
    more = at_two * (np.maximum(rows, 1) / (2 * columns**2)) ** (np.log(at_three / at_two) / np.log(1.5))
    shortfall = np.select([columns == 1, columns == 2], [one, two], more)
    # The curves were not fitted to the very smallest samples, where they pass 1.
    return (consistency / (1 - np.minimum(shortfall, 0.75)))[:, None, None]
