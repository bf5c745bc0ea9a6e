"""Using the seconds in which a new process would only wait for the JVM."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Thread, Timer

from pyspark.sql import SparkSession

from simspark.spark.cluster import is_local, task_numbers
from simspark.spark.daemon import preload

_UNTIL_LAUNCHED = 0.5  # the JVM is forked off first, while this is the only thread at work


@contextmanager
def importing_meanwhile() -> Iterator[None]:
    def load() -> None:
        preload()
        import_module("matplotlib.figure")

    (thread := Timer(_UNTIL_LAUNCHED, load)).start()
    try:
        yield
    finally:
        thread.cancel()
        thread.join()


def start_workers(spark: SparkSession) -> None:
    """An empty job loads Spark's classes and starts Python, while the driver opens the input."""

    def run() -> None:
        with suppress(Exception):  # a real job meets the same failure, and explains it
            task_numbers(spark, 1).mapInPandas(lambda frames: frames, "id long").collect()

    if is_local(spark):
        Thread(target=run, daemon=True).start()
