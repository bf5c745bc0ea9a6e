"""The parts about columns that the statistics and outlier reports share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simspark.moments.columns import ColumnSummary
from simspark.moments.sketches import Quantiles

_COLUMNS_LISTED = 200
_COLUMNS_MAPPED = 32
_BINS = 24


@dataclass(frozen=True)
class ColumnRow:
    summary: ColumnSummary
    median: float | None
    bins: list[float]


@dataclass(frozen=True)
class HeatMap:
    names: list[str]
    correlations: list[list[float | None]]
    left_out: int


def column_rows(columns: Sequence[ColumnSummary]) -> list[ColumnRow]:
    return [_column_row(column) for column in columns[:_COLUMNS_LISTED]]


def heat_map(names: Sequence[str], correlation: np.ndarray) -> HeatMap:
    """Of a wide table, the columns with the strongest correlation to another."""
    strength = np.nan_to_num(np.abs(correlation) - np.eye(len(names))).max(axis=1, initial=0)
    kept = np.sort(np.argsort(-strength, kind="stable")[:_COLUMNS_MAPPED])
    cells = [
        [None if np.isnan(cell) else float(cell) for cell in row] for row in correlation[np.ix_(kept, kept)]
    ]
    return HeatMap([names[at] for at in kept], cells, len(names) - len(kept))


def histograms(columns: Sequence[ColumnSummary]) -> list[list[float]]:
    """The shares of each column's rows, in bins that they have in common."""
    ends = np.array([column.quantiles.at(np.array([0.005, 0.995])) for column in columns])
    low, high = ends.min(), ends.max()
    if low == high:
        low, high = min(column.low for column in columns), max(column.high for column in columns)

    def shares(sketch: Quantiles) -> list[float]:
        # The end bins take in the last half per cent, which would otherwise flatten the picture.
        places = np.clip((sketch.values - low) / ((high - low) or 1) * _BINS, 0, _BINS - 1).astype(np.int64)
        return np.bincount(places, sketch.weights / sketch.weights.sum(), _BINS).tolist()

    return [shares(column.quantiles) for column in columns]


def _column_row(column: ColumnSummary) -> ColumnRow:
    if column.kind != "number" or not column.count:
        return ColumnRow(column, None, [])
    return ColumnRow(column, float(column.quantiles.at(np.array(0.5))), histograms([column])[0])
