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


def within(name: str, kind: T.DataType, start: float, stop: float) -> str:
    """SQL that passes every date or time from `start` up to `stop`, in seconds. Days begin in UTC."""

    def literal(seconds: float) -> str:
        moment = datetime.datetime.fromtimestamp(max(seconds, _YEAR_1000), datetime.UTC)
        if kind == T.DateType():
            return f"date'{moment:%Y-%m-%d}'"
        return (
            f"timestamp_ntz'{moment:%Y-%m-%d %T}'"
            if kind == T.TimestampNTZType()
            else f"timestamp_ltz'{moment:%Y-%m-%d %T}Z'"
        )

    return f"{quoted(name)} between {literal(start - 1)} and {literal(stop + 1)}"
