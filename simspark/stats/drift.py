"""The `drift` table: each column of tonight's input against what is usual, or against one earlier output.

A change counts as 0 if chance explains it, or if it is under three times what the column moves on four nights
in five, which is known from the sixth night on. A column has drifted only if it is unlike both the recent
nights and the same weekday. Where its spread has narrowed, the shift is measured in tonight's standard
deviations, so that dividing by 1,000 counts as much as multiplying.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from simspark.command.history import History, Night
from simspark.command.result import Trend
from simspark.errors import InputError
from simspark.names import LEAST_ROWS_SHOWN, amount, folded, listed
from simspark.spark.table import Table
from simspark.stats import drift_measures as drift
from simspark.stats import group_drift, trends
from simspark.stats.drift_measures import NIGHTS_OF_HABIT, habit
from simspark.stats.group_drift import GroupChange, StoredGroups
from simspark.stats.moments import TableSummary
from simspark.stats.moving_on import moves_on
from simspark.stats.profiles import ColumnProfile, is_time
from simspark.storage.outputs import StoredOutput

log = logging.getLogger(__name__)

_MOVED = pa.struct([("column", pa.string()), ("previous", pa.float64()), ("now", pa.float64())])
_SCHEMA = pa.schema(
    [
        ("column", pa.string()),
        ("drift", pa.float64()),
        ("drifted", pa.bool_()),
        ("measure", pa.string()),
        *((name, pa.float64()) for name in ("shift", "previous_missing_share", "missing_share")),
        *((name, pa.string()) for name in ("previous_type", "type")),
        ("correlations", pa.list_(_MOVED)),
        *((name, pa.string()) for name in ("compared_with", "finding")),
    ]
)
# Until its own habit is known, a column of many texts is given a lively one, as stores and towns have.
_MANY, _HABIT_OF_MANY = 20, 0.35
_LISTED = 3

Profiles = Mapping[str, ColumnProfile]  # by folded name, as are the types


class MovedCorrelation(TypedDict):
    column: str
    previous: float
    now: float


@dataclass
class ColumnDrift:
    column: str
    before: ColumnProfile | None
    now: ColumnProfile | None
    compared_with: str
    measure: str | None = None
    shift: float | None = None
    moves: dict[str, float] = field(default_factory=dict)  # of "values" and "missing", usual or not
    drift: float = 0.0  # the largest of the changes that neither chance nor habit explains
    change: str = ""  # that one, in the column's own units
    trend: Trend | None = None  # the figure that shows it
    correlations: list[MovedCorrelation] = field(default_factory=list)

    @property
    def drifted(self) -> bool:
        return self.drift >= drift.LEAST_DRIFT

    @property
    def finding(self) -> str | None:
        return f"{self.change}, compared with {self.compared_with}" if self.drifted else None

    def compare(self, columns: int, habits: Mapping[str, float]) -> None:
        before, now = self.before, self.now
        if before is None or now is None:
            self.note(float(now is None), f"the column {self.column} is gone")
            return
        changes = {"missing": drift.missing_change(before, now, columns)}
        if not (before.count and now.count):
            pass  # the type of an empty column is only a reader's guess
        elif before.kind != now.kind or is_time(before.type) != is_time(now.type):
            self.note(1, f"the type of {self.column} {before.type} → {now.type}")
        elif moves_on(before, now):
            pass
        elif shift := (drift.number_shift if now.kind == "number" else drift.category_shift)(
            before, now, columns
        ):
            self.measure, self.shift = "wasserstein" if now.kind == "number" else "jensen-shannon", shift.size
            changes["values"] = shift
        for name, change in changes.items():
            self.moves[name] = change.weight
            if change.beyond_chance and change.weight > habits[name]:
                self.note(change.weight, *_in_words(name, before, now))

    def note(self, size: float, change: str, trend: Trend | None = None) -> None:
        if size > self.drift:
            self.drift, self.change, self.trend = size, change, trend


@dataclass(frozen=True)
class Comparison:
    """One thing to compare tonight with."""

    name: str
    columns: Profiles
    groups: Sequence[StoredGroups]  # of each of its nights


def compare(source: Table, today: TableSummary, previous: object) -> list[ColumnDrift] | None:
    """`previous` is a History, a stored output or a result of `stats`. The largest drift comes first."""
    types = {folded(name): kind for name, kind in source.dtypes}
    history, previous = (previous, previous.output) if isinstance(previous, History) else (None, previous)
    earlier, table, name = None, None, "the previous result"
    if isinstance(previous, StoredOutput) and previous.manifest["kind"] == "stats":
        earlier, name = TableSummary.load(previous), f"the night of {previous.manifest['date']}"
    elif hasattr(previous, "moments") and hasattr(previous, "columns"):
        earlier, table = previous.moments, previous.columns
    elif previous is not None:
        raise InputError("--previous is not the output or the result of a stats job. Name one that is.")
    if history and (found := compare_with_usual(history, today, types)):
        _add_correlations(found, earlier, today)
    elif earlier:
        table = previous.tables(source.spark)["columns"] if isinstance(previous, StoredOutput) else table
        assert table is not None
        earlier_types = {folded(column): kind for column, kind in table.select("column", "type").collect()}
        found = compare_summaries(earlier, today, earlier_types, types, name)
    else:
        return None
    if findings := [each.finding for each in found if each.finding]:
        more = f"; and {len(findings) - _LISTED:,} more" * (len(findings) > _LISTED)
        log.warning("Drift: %s%s.", "; ".join(findings[:_LISTED]), more)
    moved = sorted((each for each in found if each.correlations), key=lambda each: -len(each.correlations))
    if moved:
        log.info(
            "Columns whose correlations moved since %s: %s.", name, listed(each.column for each in moved)
        )
    return found


def profiles(summary: TableSummary, types: Mapping[str, str]) -> dict[str, ColumnProfile]:
    return {
        folded(each.name): ColumnProfile.of(each, types.get(folded(each.name))) for each in summary.columns
    }


def compare_summaries(
    earlier: TableSummary,
    today: TableSummary,
    earlier_types: Mapping[str, str],
    types: Mapping[str, str],
    name: str = "the previous result",
) -> list[ColumnDrift]:
    groups = _alike_groups([earlier.stored_groups], today)
    found = _compare(
        [Comparison(name, profiles(earlier, earlier_types), groups)], today, profiles(today, types), types, []
    )
    _add_correlations(found, earlier, today)
    return found


def compare_with_usual(history: History, today: TableSummary, types: Mapping[str, str]) -> list[ColumnDrift]:
    """Empty if no night that counts has a profile."""
    now = {name: column.in_percentiles() for name, column in profiles(today, types).items()}
    comparisons = []
    for baseline in history.baselines:
        if nights := [night.profile for night in baseline.nights if night.profile]:
            seen = Counter(name for night in nights for name in night["columns"])
            columns = {
                name: ColumnProfile.typical(
                    [night["columns"][name] for night in nights if name in night["columns"]], now.get(name)
                )
                for name, times in seen.items()
                if name in now or 2 * times > len(nights)
            }
            groups = _alike_groups([night["groups"] for night in nights], today)
            comparisons.append(Comparison(baseline.name, columns, groups))
    past = [night for night in history.earlier if night.profile]
    return _compare(comparisons, today, now, types, past) if comparisons else []


def night_profile(
    today: TableSummary, types: Mapping[str, str], found: Sequence[ColumnDrift]
) -> dict[str, Any]:
    """Tonight, as the history keeps it."""
    moves = {
        folded(each.column): {name: float(f"{size:.3g}") for name, size in each.moves.items()}
        for each in found
    }
    columns = {
        name: each.stored() | {"moves": moves.get(name, {})} for name, each in profiles(today, types).items()
    }
    return {"columns": columns, "groups": today.stored_groups}


def _compare(
    comparisons: Sequence[Comparison],
    today: TableSummary,
    now: Profiles,
    types: Mapping[str, str],
    past: Sequence[Night],
) -> list[ColumnDrift]:
    """Each column is judged by the comparison that it is most like. One that is left out has not gone."""
    gone = {
        name: column
        for name, column in comparisons[0].columns.items()
        if name not in types and all(name in each.columns for each in comparisons)
    }
    found = {}
    for name, column in {**now, **gone}.items():
        habits = _habits(column, past)
        known = [each for each in comparisons if name in each.columns] or comparisons[:1]
        drifts = [
            ColumnDrift(column.name, each.columns.get(name), now.get(name), each.name) for each in known
        ]
        for each in drifts:
            each.compare(len(now) + len(gone), habits)
        found[name] = min(drifts, key=lambda each: (each.drift, sum(each.moves.values())))
    if grouped := [each for each in comparisons if each.groups]:
        nights = _alike_groups([night.profile["groups"] for night in past], today) or grouped[0].groups
        _add_groups(found, grouped, today, nights)
    return sorted(found.values(), key=lambda each: (-each.drift, -(each.shift or 0)))


def _habits(column: ColumnProfile, past: Sequence[Night]) -> dict[str, float]:
    """How far the column may move by habit. Held nights count only while there are few others."""
    name, habits = folded(column.name), {}
    for move in ("values", "missing"):
        known = [(night.profile["columns"].get(name, {}).get("moves", {}), night.state) for night in past]
        every = [(moves[move], state) for moves, state in known if move in moves]
        passed = [size for size, state in every if state == "published"]
        habits[move] = habit(passed if len(passed) >= NIGHTS_OF_HABIT else [size for size, _ in every])
        if (
            past
            and len(every) < NIGHTS_OF_HABIT
            and move == "values"
            and len(column.categories or ()) > _MANY
        ):
            habits[move] = _HABIT_OF_MANY
    return habits


def _alike_groups(nights: Sequence[StoredGroups | None], today: TableSummary) -> list[StoredGroups]:
    return [
        night
        for night in nights
        if night and today.stored_groups and night["by"] == today.stored_groups["by"]
    ]


def _add_groups(
    found: Mapping[str, ColumnDrift],
    comparisons: Sequence[Comparison],
    today: TableSummary,
    nights: Sequence[StoredGroups],
) -> None:
    assert today.groups and today.stored_groups
    names, by = today.groups.names.to_pylist(), found[today.stored_groups["by"]]

    def note(column: ColumnDrift, by_comparison: list[list[GroupChange]]) -> None:
        """Of the groups that have changed by every comparison, the one that has most."""
        agreed = set.intersection(*({change.group for change in own} for own in by_comparison))
        changes = sorted(
            (each for each in by_comparison[0] if each.group in agreed), key=lambda each: -each.drift
        )
        if changes and (first := changes[0]).drift > column.drift:
            trend = trends.of_group(by.column, first.group, None if column is by else column.column)
            said = f"{trend.title}: {step(first.usual, first.now)}"
            others = listed((each.group[:40] for each in changes[1:]), _LISTED)
            column.note(first.drift, said + (others and f" (likewise {others})"), trend)
            column.compared_with = comparisons[0].name

    note(by, [list(group_drift.vanished({*names}, each.groups, nights)) for each in comparisons])
    medians, sampled = today.groups.medians, today.groups.sampled
    for at, summary in enumerate(today.columns):
        name = folded(summary.name)
        if name in today.stored_groups["medians"] and (column := found[name]).before and column.measure:
            tonight = {group: (medians[row, at], sampled[row, at]) for row, group in enumerate(names)}
            past = [group_drift.medians_of(name, night) for night in nights]
            baselines = [
                [group_drift.medians_of(name, night) for night in each.groups] for each in comparisons
            ]
            changes = [list(group_drift.moved(column.before, tonight, own, past)) for own in baselines]
            # Where the whole column has moved, that is the finding.
            if not column.drifted or len(changes[0]) <= _LISTED:
                note(column, changes)


def _add_correlations(
    found: Sequence[ColumnDrift], earlier: TableSummary | None, today: TableSummary
) -> None:
    if earlier is None or earlier.pairs is None or today.pairs is None:
        return
    by_name = {folded(each.column): each for each in found if each.measure}
    numeric = [{folded(column.name): at for at, column in enumerate(day.numeric)} for day in (earlier, today)]
    shared = [name for name in numeric[1] if name in numeric[0] and name in by_name]
    days = [(earlier.pairs, earlier.numeric), (today.pairs, today.numeric)]
    for a, b, then, tonight in drift.moved_correlations(
        days, [[day[name] for name in shared] for day in numeric]
    ):
        by_name[shared[a]].correlations.append(
            {"column": by_name[shared[b]].column, "previous": then, "now": tonight}
        )


def moved_categories(before: ColumnProfile, now: ColumnProfile) -> list[tuple[str, float, float]]:
    """Those whose share moved most, with both shares. None of them is rare."""
    names, shares = drift.category_shares(before, now) or ([], np.empty((2, 0)))
    days = [day.categories or Counter() for day in (before, now)]
    shown = [at for at, name in enumerate(names) if max(day[name] for day in days) >= LEAST_ROWS_SHOWN]
    most_moved = sorted(shown, key=lambda at: -np.ptp(shares[:, at]))[:_LISTED]
    return [(names[at], shares[0, at], shares[1, at]) for at in most_moved if shares[:, at].max() >= 0.01]


def _in_words(move: str, before: ColumnProfile, now: ColumnProfile) -> tuple[str, Trend | None]:
    if move == "missing":
        return f"missing {now.name} {before.missing_share:.1%} → {now.missing_share:.1%}", trends.missing(now)
    if now.kind != "number":
        moved = moved_categories(before, now)
        said = ", ".join(f"{text[:40]} {then:.0%} → {tonight:.0%}" for text, then, tonight in moved)
        return f"{now.name} {said or 'has other values'}", trends.category(
            now, moved[0][0]
        ) if moved else None
    # By the median, unless a percentile further out has moved much more for its size.
    ranks = np.array([*trends.PERCENTILES])
    values = np.array([column.quantiles.ranked((ranks - 0.5) / 100) for column in (before, now)])
    steps = np.abs(values[1] - values[0]) / np.maximum(np.abs(values).max(axis=0), 1e-300)
    trend = trends.percentile(now, ranks[at := (steps >= steps.max() / 3).argmax()])
    return f"{trend.title} {step(*values[:, at])}", trend


def step(before: float, now: float) -> str:
    return f"{amount(before, now)} → {amount(now, before)}"


def drift_table(found: list[ColumnDrift]) -> pa.Table:
    rows = [
        {name: getattr(each, name, None) for name in _SCHEMA.names}
        | {
            prefix + name: getattr(day, name, None)
            for prefix, day in (("previous_", each.before), ("", each.now))
            for name in ("type", "missing_share")
        }
        for each in found
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)
