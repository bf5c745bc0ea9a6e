"""A run on the command line: results on standard output; logs, progress and the summary on standard error."""

import datetime
import logging
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product

import click
from pyspark.sql import SparkSession

from simspark.cli.progress import logging_shown, progress
from simspark.cli.terminal import print_table
from simspark.cli.warming import importing_meanwhile, start_workers
from simspark.errors import GateError, InputError, LostRaceError
from simspark.jobs.approving import approve
from simspark.jobs.interrupts import interruptible
from simspark.jobs.job_file import JobFile, catalog_defaults
from simspark.jobs.runs import Outcome, run_all
from simspark.logs import printable
from simspark.spark.session import start_session

log = logging.getLogger(__name__)

_INTERRUPTED = 130


def run_jobs(
    file: JobFile, dates: Sequence[datetime.date], keep_going: bool = False, summary: bool = False
) -> int:
    """The exit status of the first failure, or 0."""
    outcomes: list[Outcome] = []
    statuses = []
    with logging_shown():
        try:
            with _session(file.spark, file.local_defaults) as spark:
                run = run_all(spark, file.jobs, dates)
                for date, job in product(dates, file.jobs):
                    with progress(job.display_name, spark):
                        outcomes.append(Outcome(job, date, "interrupted"))  # until it ends
                        outcomes[-1] = outcome = next(run)
                    if outcome.error:
                        statuses.append(_reported(outcome.error))
                        if not keep_going:
                            break
                    elif outcome.written:
                        click.echo(printable(outcome.written.printed))
        except KeyboardInterrupt:
            log.error("Interrupted. Nothing more is published.")
            statuses = [_INTERRUPTED]
    if summary or len(dates) > 1:
        _print_summary(file, dates, outcomes)
    return statuses[0] if statuses else 0


def run_approval(output: str, artifacts: str | None) -> int:
    """The exit status."""
    with logging_shown():
        try:
            with _session({}, catalog_defaults([output])) as spark, interruptible(spark):
                click.echo(printable(approve(spark, output, artifacts).get("headline", "")))
        except KeyboardInterrupt:
            return _INTERRUPTED
        except Exception as error:
            return _reported(error)
    return 0


def _reported(error: Exception) -> int:
    if isinstance(error, GateError):
        log.error("Held back: %s", error)
        return 3
    if isinstance(error, InputError | LostRaceError | OSError):
        log.error("Error: %s", error)
        return 2 if isinstance(error, InputError) else 1
    log.error("%s", "".join(traceback.format_exception(error)).rstrip())
    return 1


def _print_summary(file: JobFile, dates: Sequence[datetime.date], outcomes: list[Outcome]) -> None:
    rows: list[list[object]] = []
    for each in outcomes:
        count, report = (each.written.rows, each.written.report) if each.written else (None, None)
        rows.append([each.job.display_name, each.date, each.state, count, round(each.seconds, 1), report])
    for date, job in list(product(dates, file.jobs))[len(outcomes) :]:
        rows.append([job.display_name, date, "not run", None, None, None])
    print(file=sys.stderr)
    print_table(["job", "date", "state", "rows", "seconds", "report"], rows, stderr=True)


@contextmanager
def _session(settings: dict[str, str], local_defaults: dict[str, str]) -> Iterator[SparkSession]:
    """A session that the caller started, as in a notebook, is used and left running."""
    if running := SparkSession.getActiveSession():
        yield running
        return
    with progress("Starting Spark"), importing_meanwhile():
        spark = start_session(settings, local_defaults)
    start_workers(spark)
    try:
        yield spark
    finally:
        with suppress(Exception):  # the JVM is gone, and the job has said why
            spark.stop()
