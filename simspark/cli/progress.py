"""The log and the progress line, on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from simspark.logs import printable, redacted
from simspark.spark.cluster import is_classic


class _ToStandardError(logging.Handler):
    """Looks the stream up for each line, so that lines pass above the progress display."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        print(prefix + printable(redacted(self.format(record))), file=sys.stderr, flush=True)


@contextmanager
def logging_shown() -> Iterator[None]:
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
def progress(label: str, spark: SparkSession | None = None) -> Iterator[None]:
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
