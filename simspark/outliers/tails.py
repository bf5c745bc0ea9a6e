"""A cutoff that follows the data: the tail of the ordinary rows' distances, extended.

On a log scale, distances have a tail that is about exponential or lighter. Its slope is read between the
75th and 95th percentiles, where ordinary rows are plenty, and carried on to the share `alpha`.
All distances here are squared.

With a and b those percentiles of the log distances, the default alpha cuts at b + 2.43 (b - a). Rows count as
ordinary up to the first wide gap in the distances, so up to a quarter of them can be gross faults without
moving the cutoff.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, fdtri

MOST_FAULTS, MANY_FAULTS = 0.25, 0.1  # shares of the rows
GAP_ALPHA = 0.001
# A larger crowd may well be a second kind of ordinary row, so it must lie beyond a wider gap.
_WIDE_GAP_ALPHA = 1e-4
_INNER, _OUTER = 0.25, 0.05  # the shares of ordinary rows beyond the two percentiles
# Few rows say little about a slope, so the Gaussian one counts as this many more.
_PRIOR_ROWS = 50
_NEAREST = 1e-12
OWN_TAIL_ROWS = 400
_POOLED_ROWS = 400_000


@dataclass(frozen=True)
class Tails:
    """Of a stack of groups: each one's own cutoff, or else distances for one that small groups share."""

    groups: np.ndarray
    limits: np.ndarray | None
    pooled: np.ndarray

    @classmethod
    def of(
        cls,
        groups: np.ndarray,
        squared: np.ndarray,
        all_groups: int,
        rank: int,
        alpha: float,
        most_faults: float,
    ) -> "Tails":
        """From (groups, rows) distances of shuffled samples."""
        if squared.shape[1] < OWN_TAIL_ROWS:
            return cls(groups, None, squared[:, : 1 + _POOLED_ROWS // all_groups].flatten())
        return cls(
            groups, np.array([tail_limit(own, rank, alpha, most_faults) for own in squared]), np.empty(0)
        )


def group_limits(
    parts: Iterable[Tails], groups: int, rank: int, alpha: float, most_faults: float
) -> np.ndarray:
    parts = list(parts)
    pooled = np.concatenate([np.empty(0), *(part.pooled for part in parts)])
    limits = np.full(groups, tail_limit(pooled, rank, alpha, most_faults))
    for part in parts:
        if part.limits is not None:
            limits[part.groups] = part.limits
    return limits


def tail_limit(squared: np.ndarray, rank: int, alpha: float, most_faults: float = MOST_FAULTS) -> float:
    """The cutoff for one sample."""
    # Rows that coincide with the centre, or with other rows, say nothing about the tail.
    ordered = np.sort(squared[(squared > _NEAREST) & np.isfinite(squared)])[None]
    if not ordered.size:
        return float(chdtri(max(rank, 1), alpha))
    return float(_extended(ordered, ordinary_counts(ordered, rank, most_faults), rank, alpha)[0])


def ordinary_counts(ordered: np.ndarray, rank: int, most_faults: float) -> np.ndarray:
    """How many of each group's sorted distances are ordinary.

    The count grows from the nearest rows until their own cutoff takes in no more. Faults beyond such a
    gap, even many, have no say in the percentiles.
    """
    rows = ordered.shape[1]
    counts = np.full(len(ordered), int(np.ceil((1 - most_faults) * rows)))
    while True:
        alpha = np.where(rows - counts > max(1.2 * MANY_FAULTS * rows, 3), _WIDE_GAP_ALPHA, GAP_ALPHA)
        within = (ordered <= _extended(ordered, counts, rank, alpha)[:, None]).sum(axis=1)
        if (within <= counts).all():
            return counts
        counts = np.maximum(counts, within)


def gaussian_limit(rows: np.ndarray | int, rank: int, alpha: float) -> np.ndarray:
    """About the distance that a new Gaussian row exceeds with chance alpha, under a fit of so many rows."""
    rows = np.maximum(rows, 2)
    return rank * fdtri(rank, rows - 1, 1 - alpha) * (1 + 1 / rows)


def _extended(ordered: np.ndarray, counts: np.ndarray, rank: int, alpha: np.ndarray | float) -> np.ndarray:
    places = (np.outer(counts - 1, [1 - _INNER, 1 - _OUTER])).astype(np.int64)
    inner, outer = np.log(np.maximum(np.take_along_axis(ordered, places, axis=1), _NEAREST)).T
    gaussian = _gaussian_slope(max(rank, 1))
    slope = (counts * (outer - inner) + _PRIOR_ROWS * gaussian) / (counts + _PRIOR_ROWS)
    if rank < 2:  # one residual's slope is steep only because it starts from 0, and soon flattens
        slope -= gaussian - _gaussian_slope(2)
    slope = np.maximum(slope, gaussian / 2)  # where many rows tie, it would be 0
    return np.exp(np.minimum(outer + slope * np.log(_OUTER / alpha) / np.log(_INNER / _OUTER), 700))


def _gaussian_slope(rank: int) -> float:
    return np.log(chdtri(rank, _OUTER) / chdtri(rank, _INNER))
