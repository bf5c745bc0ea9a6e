"""Drift within the groups of `--group`: one that has vanished, and one whose median has leapt.

A group has vanished if it is usually there with 20 rows or more, and either has 2% of the rows or is too
steady to be absent by chance. In the first week it needs 5% of the rows, or 2% and 200 rows.

A median has leapt when it has moved by half a standard deviation of the column. A small group must move much
further, and one with under 15 values is not judged. Up to 2,000 medians of the largest groups are watched.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simspark.command.history import middle
from simspark.stats.drift_measures import habit, spread
from simspark.stats.profiles import ColumnProfile

StoredGroups = Mapping[str, Any]

_SIZEABLE_SHARE, _SIZEABLE_ROWS, _USUALLY = 0.02, 20, 0.8
_KNOWN_NIGHTS = 7  # with fewer, it takes a larger group to be sure that it is usually there
_LARGE_SHARE, _LARGE_ROWS = 0.05, 200
_STEADY_SPREADS = 5
_LEAST_VALUES, _LEAST_SHIFT = 15, 0.5


@dataclass(frozen=True)
class GroupChange:
    group: str
    usual: float  # its rows, or its median
    now: float
    drift: float = 1


def rows_of(group: str, night: StoredGroups) -> int:
    return night["rows"].get(group, 0)


def medians_of(column: str, night: StoredGroups) -> dict[str, float]:
    pairs = zip(night["rows"], night["medians"].get(column, ()), strict=False)
    return {group: median for group, median in pairs if median is not None}


def vanished(
    present: set[str], baseline: Sequence[StoredGroups], nights: Sequence[StoredGroups]
) -> Iterator[GroupChange]:
    """The largest first. A group counts by its share, or by being too steady to be absent by chance."""
    totals = np.array([night["total"] for night in nights])
    absent = {group for night in baseline for group in night["rows"]} - present
    usual = {group: float(middle([rows_of(group, night) for night in baseline], 0)) for group in absent}
    for group in sorted(absent, key=lambda group: (-usual[group], group)):
        rows = np.array([rows_of(group, night) for night in nights])
        rows, shares = rows[(first := (rows > 0).argmax()) :], (rows / totals)[first:]
        share = np.median(shares)
        is_sizeable = share >= _SIZEABLE_SHARE and np.mean(rows > 0) >= _USUALLY
        if len(rows) >= _KNOWN_NIGHTS:
            is_sizeable |= share >= _STEADY_SPREADS * shares.std()
        else:
            is_sizeable &= share >= _LARGE_SHARE or np.median(rows) >= _LARGE_ROWS
        if is_sizeable and usual[group] and np.median(rows) >= _SIZEABLE_ROWS:
            yield GroupChange(group, usual[group], 0)


def moved(
    column: ColumnProfile,
    tonight: Mapping[str, tuple[float, int]],
    baseline: Sequence[Mapping[str, float]],
    nights: Sequence[Mapping[str, float]],
) -> Iterator[GroupChange]:
    """`column` is the usual one. `tonight` has each group's median, and the values that it rests on."""
    unit, is_positive = spread(column), column.quantiles.ranked(0.05) > 0
    for group, (median, values) in tonight.items():
        known = [night[group] for night in baseline if group in night]
        if values < _LEAST_VALUES or not (unit and known):
            continue
        usual = float(middle(known, median))
        if median == usual:
            continue
        # As for a whole column, a fall to a hundredth counts as much as a rise to a hundredfold.
        narrowing = usual / median if is_positive and 0 < 10 * median <= usual else 1
        shift = float(abs(median - usual) / unit * narrowing)
        # Rows come in clusters, such as baskets, so the median of a few moves far more than by chance.
        if shift < max(_LEAST_SHIFT, 20 / values**0.5, 300 / values):
            continue
        if shift * unit > habit([abs(night[group] - usual) for night in nights if group in night]):
            yield GroupChange(group, usual, median, shift)
