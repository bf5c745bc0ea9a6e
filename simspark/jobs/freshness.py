"""Noticing a feed that has stopped: by the age of its newest event, or by an input that has not changed."""

import datetime
import logging

import numpy as np

from simspark.errors import InputError
from simspark.numerics.times import to_seconds
from simspark.spark.columns import resolve
from simspark.spark.scan import Scan, Tables
from simspark.spark.shaping import with_field
from simspark.spark.table import Table
from simspark.spark.times import time_column
from simspark.storage.outputs import Manifest

log = logging.getLogger(__name__)

_DAY = 86_400


def timed(table: Table, time: str) -> tuple[Table, str]:
    """The table with --time as a plain column, and that column's name."""
    table = with_field(table, time)
    return table, resolve(table, [time])[time]


def age_in_days(source: Table, time: str, date: datetime.date) -> float:
    """From the newest event to the start of the date, in UTC.

    Events after the date do not count: one row dated 2099 would hide a dead feed for good.
    """
    source, name = timed(source, time)
    column = time_column(source, name, needs_unit=True)
    start = datetime.datetime.combine(date, datetime.time(), datetime.UTC).timestamp()

    def newest_of(tables: Tables) -> float:
        times = (to_seconds(table[name], column) for table in tables)
        return max((each[each < start + _DAY].max(initial=-np.inf) for each in times), default=-np.inf)

    newest = max(Scan(source, [name]).summarize(newest_of), default=-np.inf)
    if newest == -np.inf:
        raise InputError(
            f"--max-age found no time up to {date} in the column {name!r}. Check --time and --date."
        )
    return max(0.0, float(start - newest) / _DAY)


def warn_if_unchanged(manifest: Manifest, previous: Manifest | None) -> None:
    def input_of(manifest: Manifest) -> tuple[str | None, int, str, str]:
        return (
            manifest.get("input_fingerprint"),
            manifest["counts"]["input_rows"],
            manifest["options"].get("where", ""),
            manifest["options"].get("sql", ""),
        )

    is_comparable = previous and previous["date"] != manifest["date"] and manifest["input_fingerprint"]
    if previous and is_comparable and input_of(previous) == input_of(manifest):
        log.warning("The input is the same as on %s. Check that its feed is still running.", previous["date"])
