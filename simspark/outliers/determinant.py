"""The search for the half of a sample whose covariance has the smallest determinant.

This is Rousseeuw and Van Driessen's FastMCD, with every group and every start in one array, so that
100,000 small groups take no loop in Python.
"""

import numpy as np

from simspark.numerics.joint import diagonal
from simspark.outliers.regularising import covariance_of, shrunk

_BATCH_CELLS = 1_000_000
_MOST_STEPS = 30
# Keeps flat subsets invertible, so that the search goes on within their plane.
_JITTER = 1e-9


def half(rows: int, columns: int) -> int:
    """The subset size that withstands the most outliers; three quarters where rows are too few for it."""
    return (rows + columns + 1) // 2 if rows > 2 * columns else max(2, (3 * rows + 3) // 4)


def tightest_half(
    samples: np.ndarray, ridge: np.ndarray, shrinkage: np.ndarray, starts: int, seed: int
) -> np.ndarray:
    """The row numbers, as (groups, half), within standardised and shuffled (groups, rows, columns).

    `ridge`, by group and column, is added to each variance.
    """
    groups, rows, columns = samples.shape
    screened = min(rows, max(500, 10 * columns))
    starts = min(starts, max(10, 10**8 // (screened * columns**2)))
    draws = np.random.default_rng(seed).random((starts, screened))
    seeds = draws.argsort(axis=1)[
        :, : min(columns + 1, max(2, screened // 4) if rows <= 2 * columns else rows)
    ]

    step = max(1, _BATCH_CELLS // (rows * columns * starts))
    batches = (slice(at, at + step) for at in range(0, groups, step))
    return np.concatenate(
        [_Search(samples[at], ridge[at], shrinkage[at]).run(seeds, screened) for at in batches]
    )


class _Search:
    def __init__(self, samples: np.ndarray, ridge: np.ndarray, shrinkage: np.ndarray) -> None:
        self.samples, self.ridge, self.shrinkage = samples, ridge, shrinkage

    def run(self, seeds: np.ndarray, screened: int) -> np.ndarray:
        """Take two steps from every start on the first rows, then follow the best on all rows."""
        groups, rows, columns = self.samples.shape
        size = half(screened, columns)
        near_median = (self.samples[:, :screened] ** 2).sum(axis=2).argpartition(size - 1)[:, None, :size]
        from_all = self._step(np.broadcast_to(np.arange(screened), (groups, 1, screened)), screened)[0]
        at_random = self._step(np.broadcast_to(seeds, (groups, *seeds.shape)), screened)[0]
        subsets = np.concatenate([near_median, from_all, at_random], axis=1)
        for _ in range(2):
            subsets, volumes = self._step(subsets, screened)

        finalists = volumes.argsort(axis=1, kind="stable")[:, : max(2, min(10, len(seeds) // 10))]
        subsets = np.take_along_axis(subsets, finalists[:, :, None], axis=1)
        for _ in range(_MOST_STEPS):
            before, (subsets, volumes) = subsets, self._step(subsets, rows)
            if np.array_equal(before, subsets):
                break
        return subsets[np.arange(groups), volumes.argmin(axis=1)]

    def _step(self, subsets: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """For (groups, starts, size) subsets: the half nearest to each, and its own log volume."""
        groups, _, columns = self.samples.shape
        members = self.samples[np.arange(groups)[:, None, None], subsets]
        covariance = shrunk(covariance_of(members), self.shrinkage[:, None])
        added = self.ridge[:, None] + _JITTER * (1 + diagonal(covariance))
        factor = np.linalg.cholesky(covariance + added[..., None] * np.eye(columns))
        deviations = self.samples[:, None, :rows] - members.mean(axis=2, keepdims=True)
        white = deviations @ np.linalg.inv(factor).swapaxes(2, 3)
        size = half(rows, columns)
        nearest = np.einsum("gsrc,gsrc->gsr", white, white).argpartition(size - 1)[..., :size]
        return np.sort(nearest), np.log(diagonal(factor)).sum(axis=2)
