"""Ctrl-C ends a run at once, and nothing is published after it."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from simspark.spark.cluster import is_classic

_interrupted = threading.Event()


def stop_if_interrupted() -> None:
    """An interrupt may have been swallowed by a finalizer, or turned into an error of Spark's."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def interruptible(spark: SparkSession) -> Iterator[None]:
    """Stands in for PySpark's handler, which calls the JVM on the very connection that was interrupted."""

    def cancel_jobs() -> None:
        with suppress(Exception):  # under spark-submit, the JVM has had the same signal
            spark.sparkContext.cancelAllJobs() if is_classic(spark) else spark.interruptAll()

    def interrupt(*_: object) -> None:
        _interrupted.set()
        logging.disable(logging.ERROR)  # Py4J would log a traceback
        cancelling = threading.Thread(target=cancel_jobs, daemon=True)
        cancelling.start()
        cancelling.join(5)
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():  # only that one may set a handler
        yield
        return
    before, disabled = signal.signal(signal.SIGINT, interrupt), logging.root.manager.disable
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        logging.disable(disabled)
        _interrupted.clear()
