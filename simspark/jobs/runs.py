"""A run: every job of a file, for each of its dates, on one Spark."""

import datetime
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pyspark.sql import SparkSession

from simspark.errors import GateError, InputError
from simspark.jobs.dates import JobContext
from simspark.jobs.execute import run_job
from simspark.jobs.interrupts import interruptible, stop_if_interrupted
from simspark.jobs.notices import announce, reason
from simspark.jobs.options import Job
from simspark.jobs.publication import Published
from simspark.options.base import EarlierOutput, SideTable, all_tables, marked
from simspark.storage.fs.locations import locate
from simspark.storage.outputs import CATALOG_PREFIX, TABLE_NAMES
from simspark.storage.write.catalog import same_table

log = logging.getLogger(__name__)

State = Literal["published", "planned", "held", "failed", "skipped", "interrupted"]
_FATES = {"planned": "was a dry run", "held": "was held back", "failed": "failed", "skipped": "was skipped"}


@dataclass(frozen=True)
class Outcome:
    job: Job
    date: datetime.date
    state: State
    seconds: float = 0
    written: Published | None = None  # the published output, or the held one
    error: Exception | None = None


def run_all(spark: SparkSession, jobs: Sequence[Job], dates: Sequence[datetime.date]) -> Iterator[Outcome]:
    """Goes on after a failure for as long as the caller asks, but skips the jobs that read its output."""
    for date in dates:
        context = JobContext(spark, date)
        unpublished: list[Outcome] = []
        for number, job in enumerate(jobs, 1):
            if len(jobs) * len(dates) > 1:
                log.info("Job %d of %d for %s: %s", number, len(jobs), date, job.display_name)
            with interruptible(spark):
                outcome = _attempt(context, job, unpublished)
                stop_if_interrupted()
            if outcome.state != "published":
                unpublished.append(outcome)
            if error := outcome.error:
                title = f"the job {job.display_name} {_FATES[outcome.state]} on {date}"
                failure = f"{reason(error)}\nIts output is {context.dated(job.output)}"
                announce(job.notify, title, str(error) if outcome.state == "held" else failure)
            yield outcome


def _attempt(context: JobContext, job: Job, unpublished: list[Outcome]) -> Outcome:
    started = time.perf_counter()
    try:
        for earlier in unpublished:
            if path := _reads(context, job, earlier.job):
                writer, fate = earlier.job.display_name, _FATES[earlier.state]
                log.error("Skipped: it reads %s, and the job %s %s.", path, writer, fate)
                return Outcome(job, context.date, "skipped")
        written = run_job(context.spark, job, context.date)
    except GateError as error:
        return Outcome(job, context.date, "held", time.perf_counter() - started, error._held, error)
    except Exception as error:
        return Outcome(job, context.date, "failed", time.perf_counter() - started, None, error)
    return Outcome(job, context.date, written.state, time.perf_counter() - started, written)


def _reads(context: JobContext, job: Job, writer: Job) -> str | None:
    """The path by which the job reads what the other one writes, if it does."""
    options = ["input", *marked(type(job), SideTable), *marked(type(job), EarlierOutput)]
    given = all_tables(getattr(job, option) for option in options)
    read = [context.dated(path) for path in given if isinstance(path, str)]
    written = [context.dated(path) for path in (writer.output, writer.artifacts) if path]
    return next((path for path in read for output in written if _overlaps(context.spark, path, output)), None)


def _overlaps(spark: SparkSession, path: str, output: str) -> bool:
    read, written = (name.removeprefix(CATALOG_PREFIX) for name in (path, output))
    try:
        if (read, written) == (path, output):
            source, target = locate(spark, path), locate(spark, output)
            return target.holds(source) or source.holds(target)
        names = [written, *(f"{written}_{part}" for part in TABLE_NAMES)]
        return read != path and written != output and any(same_table(spark, read, name) for name in names)
    except InputError:  # the name is why one of the two fails
        return False
