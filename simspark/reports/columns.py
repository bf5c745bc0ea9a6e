"""The parts about columns that the statistics and outlier reports share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # every report loads this, and most need no moments
    from simspark.numerics.columns import ColumnSummary
    from simspark.numerics.sketches import Quantiles

_COLUMNS_MAPPED = 32
_BINS = 24


def most_correlated(names: Sequence[str], correlation: np.ndarray) -> tuple[list[str], list[list[float]]]:
    """The columns that a heat map has room for, and their correlations."""
    strength = np.nan_to_num(np.abs(correlation) - np.eye(len(names))).max(axis=1, initial=0)
    kept = np.sort(np.argsort(-strength, kind="stable")[:_COLUMNS_MAPPED])
    return [names[at] for at in kept], correlation[np.ix_(kept, kept)].tolist()


def median(column: "ColumnSummary") -> float | None:
    return float(column.quantiles.at(np.array(0.5))) if column.kind == "number" and column.count else None


def histograms(sketches: Sequence["Quantiles"]) -> list[list[float]]:
    """The shares of each column's rows, in bins that they have in common."""
    ends = np.array([sketch.at(np.array([0.005, 0.995])) for sketch in sketches])
    low, high = ends.min(), ends.max()
    if low == high:
        low, high = min(each.values[0] for each in sketches), max(each.values[-1] for each in sketches)

    def shares(sketch: "Quantiles") -> list[float]:
        # The end bins take in the last half per cent, which would otherwise flatten the picture.
        places = np.clip((sketch.values - low) / ((high - low) or 1) * _BINS, 0, _BINS - 1).astype(np.int64)
        return np.bincount(places, sketch.weights / sketch.weights.sum(), _BINS).tolist()

    return list(map(shares, sketches))
