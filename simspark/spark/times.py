"""Settling what a table's --time column means, before any of its cells is converted."""

import datetime
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.numerics.times import TimeColumn, TimeVotes, to_seconds
from simspark.spark.columns import column, quoted
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import TIMES, Table

_YEAR_1000 = -3e10
_LITERALS: dict[type, str] = {
    T.DateType: "date'%Y-%m-%d'",
    T.TimestampType: "timestamp_ltz'%Y-%m-%d %H:%M:%SZ'",
    T.TimestampNTZType: "timestamp_ntz'%Y-%m-%d %H:%M:%S'",
}
_EPOCH_UNITS, _COMPACT_FORMS = (1, 10**3, 10**6, 10**9), ("%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S")


def time_column(table: Table, name: str, needs_unit: bool = False) -> TimeColumn:
    """Dates and timestamps cost nothing. Numbers and text cost one pass over that column."""
    if isinstance(table.schema[name].dataType, TIMES):
        return TimeColumn(name)

    def votes(tables: Tables) -> TimeVotes:
        return sum((TimeVotes.of(each[name], name) for each in tables), TimeVotes())

    return sum(Scan(table, [name]).summarize(votes), TimeVotes()).column(name, needs_unit)


def seconds_of(table: Table, time: str) -> Column:
    """What orders the rows in time; null where that is missing."""
    if not isinstance(table.schema[time].dataType, T.StringType | T.NumericType):
        return column(time)
    meaning = time_column(table, time)

    def seconds(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        return (pd.Series(to_seconds(pa.array(cells, pa.string()), meaning)) for cells in batches)

    return F.pandas_udf(seconds, "double")(column(time).cast("string"))  # type: ignore[call-overload]


def around(table: Table, time: TimeColumn, start: float, stop: float) -> Table:
    """All rows from `start` up to `stop`, in seconds, without the folders and row groups that have none."""
    kind = table.schema[time.name].dataType
    ends = [
        datetime.datetime.fromtimestamp(max(end, _YEAR_1000), datetime.UTC) for end in (start - 1, stop + 1)
    ]
    if isinstance(kind, TIMES):
        ranges = [[f"{end:{_LITERALS[type(kind)]}}" for end in ends]]
    elif isinstance(kind, T.IntegralType) and time.meaning == "epoch":
        ranges = [
            [str(min(max(0, int(end.timestamp())) * unit, 2**63 - 1)) for end in ends]
            for unit in _EPOCH_UNITS
        ]
    elif isinstance(kind, T.IntegralType):
        ranges = [[f"{end:{form}}" for end in ends] for form in _COMPACT_FORMS]
    else:
        return table
    return table.where(" or ".join(f"{quoted(time.name)} between {low} and {high}" for low, high in ranges))
