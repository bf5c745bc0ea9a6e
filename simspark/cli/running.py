"""A run on the command line: results on standard output; logs, progress and the summary on standard error."""

import datetime
import logging
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
from simspark.jobs.notices import reason
from simspark.jobs.runs import Outcome, run_all
from simspark.logs import printable, redacted
from simspark.spark.session import start_session, stop_session

log = logging.getLogger(__name__)

_FAILED, _BAD_INPUT, _HELD, _INTERRUPTED = 1, 2, 3, 130


def run_jobs(
    file: JobFile, dates: Sequence[datetime.date], keep_going: bool = False, summary: bool = False
) -> int:
    """The exit status of the first failure, or 0."""
    outcomes: list[Outcome] = []
    errors: list[Exception] = []
    is_interrupted = False
    with logging_shown():
        try:
            with _session(file.spark, file.local_defaults, errors) as spark:
                run = run_all(spark, file.jobs, dates)
                for date, job in product(dates, file.jobs):
                    with progress(job.display_name, spark):
                        outcomes.append(Outcome(job, date, "interrupted"))  # until it ends
                        outcomes[-1] = outcome = next(run)
                    if outcome.error:
                        errors.append(outcome.error)
                        _report(outcome.error)
                        if not keep_going:
                            break
                    elif outcome.written:
                        click.echo(printable(outcome.written.printed))
        except KeyboardInterrupt:
            log.error("Interrupted. Nothing more is published.")
            is_interrupted = True
    if summary or len(dates) > 1:
        _print_summary(file, dates, outcomes)
    return _INTERRUPTED if is_interrupted else _status(errors)


def run_approval(output: str, artifacts: str | None) -> int:
    """The exit status."""
    with logging_shown():
        try:
            with _session({}, catalog_defaults([output])) as spark, interruptible(spark):
                click.echo(printable(approve(spark, output, artifacts).get("headline", "")))
        except KeyboardInterrupt:
            return _INTERRUPTED
        except Exception as error:
            _report(error)
            return _status([error])
    return 0


def _status(errors: Sequence[Exception]) -> int:
    """That of the first."""
    if not errors:
        return 0
    if isinstance(errors[0], GateError):
        return _HELD
    return _BAD_INPUT if isinstance(errors[0], InputError) else _FAILED


def _said(error: Exception) -> str:
    return f"Held back: {error}" if isinstance(error, GateError) else f"Error: {reason(error)}"


def _report(error: Exception) -> None:
    if isinstance(error, GateError):
        log.error("Held back: %s", error)
    elif isinstance(error, InputError | LostRaceError | OSError):
        log.error("Error: %s", error)
    else:
        log.error("%s", "".join(traceback.format_exception(error)).rstrip())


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
def _session(
    settings: dict[str, str], local_defaults: dict[str, str], errors: Sequence[Exception] = ()
) -> Iterator[SparkSession]:
    """A session that the caller started, as in a notebook, is used and left running.

    Our own is stopped, and the cluster is told of the `errors` that the block has met by then.
    """
    if running := SparkSession.getActiveSession():
        yield running
        return
    with progress("Starting Spark"), importing_meanwhile():
        spark = start_session(settings, local_defaults)
    start_workers(spark)
    try:
        yield spark
    except Exception as error:
        errors = [*errors, error]
        raise
    finally:
        status = _status(errors)
        stop_session(spark, status, redacted("\n".join(map(_said, errors))), retry=status == _FAILED)
