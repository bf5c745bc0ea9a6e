"""Noticing a feed that has stopped: by the age of its newest event, or by an input that has not changed."""

import datetime
import logging

import numpy as np
from pyspark.sql import DataFrame

from simspark.cells import to_seconds
from simspark.errors import InputError
from simspark.lake.outputs import Manifest
from simspark.spark.columns import resolve
from simspark.spark.scan import Scan, Tables
from simspark.spark.shaping import with_field

log = logging.getLogger(__name__)

_DAY = 86_400


def timed(df: DataFrame, time: str) -> tuple[DataFrame, str]:
    """The table with --time as a plain column, and that column's name."""
    df = with_field(df, time)
    return df, resolve(df, [time])[time]


def age_in_days(df: DataFrame, time: str, date: datetime.date) -> float:
    """From the newest event to the start of the date, in UTC.

    Events after the date do not count: one row dated 2099 would hide a dead feed for good.
    """
    df, name = timed(df, time)
    start = datetime.datetime.combine(date, datetime.time(), datetime.UTC).timestamp()

    def newest_of(tables: Tables) -> float:
        times = (to_seconds(table[name], name) for table in tables)
        return max((each[each < start + _DAY].max(initial=-np.inf) for each in times), default=-np.inf)

    newest = max(Scan(df, [name]).summarize(newest_of), default=-np.inf)
    if newest == -np.inf:
        raise InputError(
            f"--max-age found no time up to {date} in the column {name!r}. Check --time and --date."
        )
    return max(0.0, float(start - newest) / _DAY)


def warn_if_unchanged(manifest: Manifest, previous: Manifest | None) -> None:
    def input_of(night: Manifest) -> tuple[str | None, int, str]:
        return (
            night.get("input_fingerprint"),
            night["counts"]["input_rows"],
            night["options"].get("where", ""),
        )

    is_comparable = previous and previous["date"] != manifest["date"] and manifest["input_fingerprint"]
    if previous and is_comparable and input_of(previous) == input_of(manifest):
        log.warning("The input is the same as on %s. Check that its feed is still running.", previous["date"])
