"""The dates of a run, and what `{date}` and `{previous}` stand for on one of them."""

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING

from simspark.errors import InputError
from simspark.options.units import today
from simspark.storage.outputs import newest_before

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_MOST_DATES = 3660


def parse_dates(given: str | datetime.date | None) -> list[datetime.date]:
    """One date, or all those of `FIRST..LAST`. Today, if none is given."""
    if given is None:
        return [today()]
    if isinstance(given, datetime.date):
        return [datetime.date(given.year, given.month, given.day)]
    try:
        ends = [datetime.datetime.strptime(end, "%Y-%m-%d").date() for end in given.split("..", 1)]
    except ValueError:
        raise InputError(
            f"--date is {given!r}: write 2025-01-31, or a range as 2025-01-01..2025-01-31."
        ) from None
    days = (ends[-1] - ends[0]).days + 1
    if not 1 <= days <= _MOST_DATES:
        raise InputError(f"--date is {given!r}: a range runs forwards, over at most {_MOST_DATES:,} days.")
    return [ends[0] + datetime.timedelta(day) for day in range(days)]


@dataclass(frozen=True)
class JobContext:
    spark: "SparkSession"
    date: datetime.date

    def dated(self, text: str) -> str:
        return text.replace("{date}", self.date.isoformat())

    def path(self, template: str) -> str:
        """The path with its dates filled in. `{previous}` stays where there is no earlier output."""
        path = self.dated(template)
        return (newest_before(self.spark, path, self.date) or path) if "{previous}" in path else path
