"""How a table's columns moved between two profiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.special import chdtri, rel_entr

from simspark.numerics.columns import ColumnSummary
from simspark.numerics.sketches import Quantiles
from simspark.stats.pairs import PairMoments
from simspark.stats.profiles import ColumnProfile

LEAST_DRIFT, LEAST_CORRELATION_CHANGE = 0.1, 0.2
# The chance, for a whole table, that two samples of it differ beyond chance in one kind of test.
_FALSE_ALARMS = 5e-4
# The quantile sketch is as precise as a sample of somewhat more rows than this.
_SKETCHED_ROWS = 20_000
_INDEPENDENT_QUANTILES = 100
NIGHTS_OF_HABIT, _BEYOND_HABIT = 4, 3
_WILD = 2  # in widths of the middle 90%
_FEW_POINTS, _LARGE_SHIFT = 3.5, 0.5
_UNDERCOUNTS_IN_LARGE, _LARGE_BEYOND_CHANCE = 5, 30


@dataclass(frozen=True)
class Change:
    size: float
    beyond_chance: bool
    narrowing: float = 1  # how many times smaller the column's spread has become

    @property
    def weight(self) -> float:
        """Judged by the narrower day, so that a column that shrinks counts as much as one that grows."""
        return self.size * self.narrowing


def habit(moves: list[float]) -> float:
    """The largest move that is nothing new: some times that which four nights in five stay within."""
    return _BEYOND_HABIT * sorted(moves)[len(moves) * 4 // 5 - 1] if len(moves) >= NIGHTS_OF_HABIT else 0


def missing_change(before: ColumnProfile, now: ColumnProfile, columns: int) -> Change:
    rows = [column.count + column.missing for column in (before, now)]
    shares = np.array([[before.missing / rows[0]], [now.missing / rows[1]]])
    return Change(float(np.ptp(shares)), _beyond_chance(shares, rows, columns))


def number_shift(before: ColumnProfile, now: ColumnProfile, columns: int) -> Change:
    """The Wasserstein distance, in standard deviations of the earlier column, both without wild values."""
    fences = np.array([_fences(column) for column in (before, now)])
    days = [_within(column, fences.min(), fences.max()) for column in (before, now)]
    values = np.union1d(days[0].values, days[1].values)
    below = np.stack([day.share_up_to(values) for day in days])
    distance = np.abs(below[0] - below[1])[:-1] @ np.diff(values)
    rows = [min(column.count, _SKETCHED_ROWS) for column in (before, now)]
    tests = columns * min(len(values), _INDEPENDENT_QUANTILES)
    unit = _std(days[0]) or _std(days[1]) or distance or 1
    size, narrowing = float(distance / unit), max(1, unit / (_std(days[1]) or unit))
    # A sketch is coarse in its tails, so there only a large change can be told from rounding.
    coarseness = max(day.weights.max() / day.weights.sum() for day in days)
    is_clear = np.ptp(below, axis=0).max() > _FEW_POINTS * coarseness or size * narrowing >= _LARGE_SHIFT
    return Change(size, is_clear and _beyond_chance(below, rows, tests), narrowing)


def spread(column: ColumnProfile) -> float:
    """The standard deviation without wild values."""
    return _std(_within(column, *_fences(column)))


def _fences(column: ColumnProfile) -> tuple[float, float]:
    """Values far outside the middle 90% are pulled in to these, or a few would set the scale for all."""
    lowest, low, high, highest = column.quantiles.ranked(np.array([0.005, 0.05, 0.95, 0.995]))
    reach = _WILD * (high - low)
    return (low - reach, high + reach) if reach else (lowest, highest)


def _within(column: ColumnProfile, low: float, high: float) -> Quantiles:
    return Quantiles(np.clip(column.quantiles.values, low, high), column.quantiles.weights)


def _std(sketch: Quantiles) -> float:
    steps = sketch.values - sketch.values[0]  # so that a constant has exactly none
    return float(np.cov(steps, aweights=sketch.weights, ddof=0) ** 0.5)


def category_shares(before: ColumnProfile, now: ColumnProfile) -> tuple[list[str], np.ndarray] | None:
    """The categories of either day, and their (2, categories) shares. None where a day had too many.

    If the earlier day's rare texts were dropped, the small categories are one, whose share comes last.
    """
    if before.categories is None or now.categories is None:
        return None
    names = sorted(before.categories.keys() | now.categories.keys())
    rows = np.array([[day[name] for name in names] for day in (before.categories, now.categories)], float)
    if before.undercount:
        totals = np.array([before.count, now.count])
        least = _UNDERCOUNTS_IN_LARGE * before.undercount / before.count
        # By both days' rows together: categories that are large by chance would seem to have moved.
        large = rows.sum(axis=0) >= least * totals.sum()
        large |= rows[1] >= max(least * now.count, _LARGE_BEYOND_CHANCE)
        names, rows = list(compress(names, large)), rows[:, large]
        rows[0] = np.clip(rows[1] * before.count / now.count, rows[0], rows[0] + before.undercount)
        rows = np.c_[rows, np.maximum(totals - rows.sum(axis=1), 0)]
    return names, rows / rows.sum(axis=1, keepdims=True)


def category_shift(before: ColumnProfile, now: ColumnProfile, columns: int) -> Change | None:
    """The Jensen-Shannon distance, in natural logarithms as SciPy has it."""
    if (found := category_shares(before, now)) is None:
        return None
    shares, rows = found[1], [before.count, now.count]
    distance = np.sqrt(max(rel_entr(shares, shares.mean(axis=0)).sum() / 2, 0))
    # Many categories may each move too little to show, so all of them are tested at once as well.
    together = _surprise(shares, rows).sum() > 1.5 * chdtri(shares.shape[1], _FALSE_ALARMS / columns)
    return Change(float(distance), bool(together) or _beyond_chance(shares, rows, columns * shares.shape[1]))


def moved_correlations(
    days: list[tuple[PairMoments, list[ColumnSummary]]], places: list[list[int]]
) -> Iterator[tuple[int, int, float, float]]:
    """Each ordered pair of the columns at these `places` that moved, with its two correlations."""
    correlations, variance = [], np.zeros(1)
    for (pairs, columns), own in zip(days, places, strict=True):
        correlations.append(pairs.correlation[np.ix_(own, own)])
        rows = np.broadcast_to(pairs.count, pairs.products.shape)[np.ix_(own, own)]
        # A few rows decide the correlation of heavy-tailed columns, which makes it less certain.
        tails = np.sqrt([max((columns[at].shape.kurtosis or 0) + 3, 3) / 2 for at in own])
        variance = variance + np.outer(tails, tails) / np.maximum(rows - 3, 1)
    before, now = correlations
    step = np.arctanh(0.99 * now) - np.arctanh(0.99 * before)
    certain = step**2 > variance * chdtri(1, _FALSE_ALARMS / max(before.size / 2, 1))
    for a, b in np.argwhere(certain & (np.abs(now - before) >= LEAST_CORRELATION_CHANGE)).tolist():
        yield a, b, float(before[a, b]), float(now[a, b])


def _surprise(shares: np.ndarray, rows: list[int]) -> np.ndarray:
    """Each term of the G statistic for the claim that both days have the same share."""
    return 2 * np.array(rows) @ rel_entr(shares, np.average(shares, axis=0, weights=rows))


def _beyond_chance(shares: np.ndarray, rows: list[int], tests: int) -> bool:
    """Whether any one of these pairs of shares differs by more than so many tests would find by chance."""
    statistic = _surprise(shares, rows) + _surprise(np.maximum(1 - shares, 0), rows)
    return bool(statistic.max() > chdtri(1, _FALSE_ALARMS / tests))
