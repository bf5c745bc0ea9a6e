"""Running checked jobs in one Spark application, with logs and progress on standard error."""

import datetime
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import click
from pyspark.sql import SparkSession
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from simspark.errors import GateError, InputError, LostRaceError
from simspark.runner.execute import run_job
from simspark.runner.job_file import JobFile
from simspark.runner.night import today
from simspark.spark.cluster import is_classic
from simspark.spark.session import start_session

log = logging.getLogger(__name__)


def run_jobs(file: JobFile, date: datetime.date | None = None, keep_going: bool = False) -> int:
    """The exit status of the first failure, or 0."""
    date = date or today()  # once, so that a run across midnight has one date
    statuses = []
    with _logging_shown(), _session(file) as spark:
        for number, job in enumerate(file.jobs, 1):
            label = job.name or job.kind
            if len(file.jobs) > 1:
                log.info("Job %d of %d: %s", number, len(file.jobs), label)
            try:
                with _progress(label, spark):
                    published = run_job(spark, job, date)
            except Exception as error:
                statuses.append(_reported(error))
                if not keep_going:
                    break
            else:
                if published.printed:
                    click.echo(published.printed.rstrip("\n"))
        if statuses and keep_going:
            log.error("%d of %d jobs failed.", len(statuses), len(file.jobs))
    return statuses[0] if statuses else 0


def _reported(error: Exception) -> int:
    if isinstance(error, GateError):
        click.echo(f"Held back: {error}", err=True)
        return 3
    if isinstance(error, InputError | LostRaceError):
        click.echo(f"Error: {error}", err=True)
        return 2 if isinstance(error, InputError) else 1
    traceback.print_exception(error)
    return 1


@contextmanager
def _session(file: JobFile) -> Iterator[SparkSession]:
    """A session that the caller started, as in a notebook, is used and left running."""
    if running := SparkSession.getActiveSession():
        yield running
        return
    with _progress("Starting Spark"):
        spark = start_session(file.spark, file.local_defaults)
    try:
        yield spark
    finally:
        spark.stop()


class _ToStandardError(logging.Handler):
    """Looks the stream up for each line, so that lines pass above the progress display."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        print(prefix + self.format(record), file=sys.stderr, flush=True)


@contextmanager
def _logging_shown() -> Iterator[None]:
    logger, handler = logging.getLogger("simspark"), _ToStandardError()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _progress(label: str, spark: SparkSession | None = None) -> Iterator[None]:
    """On a terminal, a line with the time spent and the tasks done; in a log file, nothing."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield
        return
    tracker = spark.sparkContext.statusTracker() if spark and is_classic(spark) else None
    spinner, started = Spinner("dots"), console.get_time()

    def line() -> Spinner:
        text = f"{label}  {console.get_time() - started:.0f} s"
        if tracker and (stages := [s for s in map(tracker.getStageInfo, tracker.getActiveStageIds()) if s]):
            text += f"  {sum(s.numCompletedTasks for s in stages)} of {sum(s.numTasks for s in stages)} tasks"
        spinner.update(text=Text(text))
        return spinner

    with Live(get_renderable=line, console=console, transient=True, redirect_stdout=False):
        yield
