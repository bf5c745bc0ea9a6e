"""The `drift` table: each column of tonight's input against the previous output's."""

import logging
from dataclasses import dataclass, field
from typing import TypedDict

import pyarrow as pa

from simspark.errors import InputError
from simspark.names import folded, listed
from simspark.numerics.columns import ColumnSummary
from simspark.spark.table import Table
from simspark.stats import drift_measures as drift
from simspark.stats.moments import TableSummary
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
    ]
)
_TIMES = ("date", "timestamp")


class MovedCorrelation(TypedDict):
    column: str
    previous: float
    now: float


@dataclass
class ColumnDrift:
    column: str
    before: ColumnSummary | None
    now: ColumnSummary | None
    previous_type: str | None
    type: str | None
    measure: str | None = None
    shift: float | None = None
    drift: float = 0.0  # the largest of the changes that chance does not explain
    correlations: list[MovedCorrelation] = field(default_factory=list)

    @property
    def drifted(self) -> bool:
        return self.drift >= drift.LEAST_DRIFT

    @property
    def previous_missing_share(self) -> float | None:
        return _missing_share(self.before)

    @property
    def missing_share(self) -> float | None:
        return _missing_share(self.now)

    def compare(self, columns: int) -> None:
        before, now = self.before, self.now
        if before is None or now is None:
            self.drift = float(now is None)
            return
        changes, shift = [drift.missing_change(before, now, columns)], None
        if not (before.count and now.count):
            pass  # the type of an empty column is only a reader's guess
        elif before.kind != now.kind or _is_time(self.previous_type) != _is_time(self.type):
            changes.append(drift.Change(1.0, True))
        elif before.is_counter and now.is_counter:
            pass  # row numbers move on every night, as times do
        elif now.kind == "number":
            shift = drift.number_shift(before, now, columns)
        elif now.kind == "text" and not _is_time(self.type):
            shift = drift.category_shift(before, now, columns)
        if shift is not None:
            self.measure, self.shift = "wasserstein" if now.kind == "number" else "jensen-shannon", shift.size
            changes.append(shift)
        self.drift = max(change.drift for change in changes)


def compare(source: Table, today: TableSummary, previous: object) -> list[ColumnDrift]:
    """`previous` is a stored output or a result of `stats`. The column that drifted most comes first."""
    if isinstance(previous, StoredOutput) and previous.manifest["kind"] == "stats":
        earlier, table = TableSummary.load(previous), previous.tables(source.spark)["columns"]
    elif hasattr(previous, "moments") and hasattr(previous, "columns"):
        earlier, table = previous.moments, previous.columns
    else:
        raise InputError("--previous is not the output or the result of a stats job. Name one that is.")
    types = [
        {folded(name): kind for name, kind in day}
        for day in (table.select("column", "type").collect(), source.dtypes)
    ]
    found = compare_summaries(earlier, today, *types)
    if drifted := [f"{each.column} ({each.drift:,.2f})" for each in found if each.drifted]:
        log.warning("Columns that drifted since the previous output: %s.", listed(drifted))
    moved = sorted((each for each in found if each.correlations), key=lambda each: -len(each.correlations))
    if moved:
        log.info("Columns whose correlations moved: %s.", listed(each.column for each in moved))
    return found


def compare_summaries(
    earlier: TableSummary, today: TableSummary, earlier_types: dict[str, str], types: dict[str, str]
) -> list[ColumnDrift]:
    """The types are by folded name. A column that only `--columns` leaves out has not gone."""
    before, now = ({folded(column.name): column for column in day.columns} for day in (earlier, today))
    every = now | {name: column for name, column in before.items() if name not in types}
    found = {
        name: ColumnDrift(
            column.name, before.get(name), now.get(name), earlier_types.get(name), types.get(name)
        )
        for name, column in every.items()
    }
    for each in found.values():
        each.compare(len(found))
    if earlier.pairs is not None and today.pairs is not None:
        numeric = [
            {folded(column.name): at for at, column in enumerate(day.numeric)} for day in (earlier, today)
        ]
        shared = [name for name in numeric[1] if name in numeric[0]]
        days = [(earlier.pairs, earlier.numeric), (today.pairs, today.numeric)]
        for a, b, then, tonight in drift.moved_correlations(
            days, [[day[name] for name in shared] for day in numeric]
        ):
            found[shared[a]].correlations.append(
                {"column": found[shared[b]].column, "previous": then, "now": tonight}
            )
    return sorted(found.values(), key=lambda each: (-each.drift, -(each.shift or 0)))


def drift_table(found: list[ColumnDrift]) -> pa.Table:
    return pa.table({name: [getattr(each, name) for each in found] for name in _SCHEMA.names}, _SCHEMA)


def _missing_share(column: ColumnSummary | None) -> float | None:
    return None if column is None else column.missing / (column.count + column.missing)


def _is_time(data_type: str | None) -> bool:
    return (data_type or "").startswith(_TIMES)
