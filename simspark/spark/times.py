"""Settling what a table's --time column means, before any of its cells is converted."""

from simspark.numerics.times import TimeColumn, TimeVotes
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import TIMES, Table


def time_column(table: Table, name: str, needs_unit: bool = False) -> TimeColumn:
    """Dates and timestamps cost nothing. Numbers and text cost one pass over that column."""
    if isinstance(table.schema[name].dataType, TIMES):
        return TimeColumn(name)

    def votes(tables: Tables) -> TimeVotes:
        return sum((TimeVotes.of(each[name], name) for each in tables), TimeVotes())

    return sum(Scan(table, [name]).summarize(votes), TimeVotes()).column(name, needs_unit)
