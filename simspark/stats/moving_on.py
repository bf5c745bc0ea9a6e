"""Ids, dates and times have new values every night, and that is no drift."""

import re

import numpy as np

from simspark.stats.profiles import ColumnProfile, is_time

_ID_WORDS = {"id", "key", "uuid", "guid", "no", "nr", "number"}
_CALENDAR_WORDS = {"date", "day", "ds", "dt", "week", "weekday", "dow", "month", "quarter", "year", "hour"}
_FEW_IDS, _MANY_IDS = 20, 100
# From 2000 to 2060: as 20250131, and in seconds, milliseconds, microseconds and nanoseconds since 1970.
_TIME_RANGES = [(2e7, 2.06e7), *((0.946e9 * unit, 2.84e9 * unit) for unit in (1, 1e3, 1e6, 1e9))]


def is_named_id(name: str) -> bool:
    return bool(_ID_WORDS & {*_words(name)[-1:]})


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def moves_on(before: ColumnProfile, now: ColumnProfile) -> bool:
    """Both have values, and are of one kind."""
    words, distinct = _words(now.name), max(before.distinct, now.distinct)
    if is_time(now.type) or (before.is_dated and now.is_dated):
        return True
    # A few ids are categories, such as a status. A lone one is a batch's.
    if is_named_id(now.name) and (distinct > _FEW_IDS or distinct == 1):
        return True
    if _CALENDAR_WORDS & {*words} and distinct <= 2 and not {"is", "has"} & {*words}:
        return True
    if now.kind != "number":
        return False
    ends = np.array([column.quantiles.ranked(np.array([0.05, 0.95])) for column in (before, now)])
    if any(low <= ends.min() and ends.max() <= high for low, high in _TIME_RANGES):
        return True
    if distinct <= _FEW_IDS or any((column.quantiles.values % 1).any() for column in (before, now)):
        return False
    gaps = np.diff(ends).ravel() / [before.distinct, now.distinct]
    is_unique = all(column.distinct > 0.97 * column.count for column in (before, now))
    # Serial numbers go on from the last one, or, in a table that grows, still begin at the first.
    goes_on = (is_unique or distinct > _MANY_IDS) and ends[1, 0] >= ends[0, 1] and gaps.max() < 9 * gaps.min()
    has_grown = now.count > before.count and gaps.max() < 1.05 * gaps.min()
    return bool(goes_on or (is_unique and (gaps.max() < 2 or has_grown)))
