"""What the session says about the cluster, on classic Spark and on Connect."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from pyspark import TaskContext, __version__
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from simspark.errors import InputError

# Connect does not tell how many cores it has.
_CONNECT_SLOTS = 8
# Executors that a plan counts on before they are there. A site's limit is often far above what it can grant.
_MOST_AWAITED = 16
# Python and its libraries take half of this before they hold any data.
_LEAST_MEMORY = 512 << 20
# spark.executor.pyspark.memory limits a worker's virtual size, and its libraries map this much unused.
_RESERVED_ADDRESSES = 1400 << 20


def is_classic(subject: SparkSession | DataFrame) -> bool:
    """Whether the JVM is at hand, as opposed to behind Spark Connect."""
    return ".connect." not in type(subject).__module__


def check_connect(spark: SparkSession) -> None:
    """Before Spark 4, Connect has neither observations, which count what is written, nor checkpoints."""
    if not is_classic(spark) and "3" in (__version__.partition(".")[0], spark.version.partition(".")[0]):
        raise InputError(
            f"Spark Connect must be 4.0 or newer, and here the client is {__version__} and the server "
            f"{spark.version}. Upgrade, or use spark-submit, for which 3.5 is enough."
        )


def is_local(spark: SparkSession) -> bool:
    return _setting(spark, "spark.master").startswith("local")


def task_slots(spark: SparkSession) -> int:
    """How many tasks can run at once."""
    if told := _setting(spark, "spark.default.parallelism"):
        return int(told)
    if not is_classic(spark):
        return _CONNECT_SLOTS
    present = spark.sparkContext.defaultParallelism
    if is_local(spark) or _setting(spark, "spark.dynamicAllocation.enabled").lower() != "true":
        return present
    # Executors are granted only for tasks that wait, so a job cut to fit those present would never get more.
    most = int(_setting(spark, "spark.dynamicAllocation.maxExecutors") or _MOST_AWAITED)
    return max(present, min(most, _MOST_AWAITED) * _tasks_at_once(spark))


def _tasks_at_once(spark: SparkSession) -> int:
    """On one executor."""
    cores, cpus = (int(_setting(spark, key) or 1) for key in ("spark.executor.cores", "spark.task.cpus"))
    return max(1, cores // cpus)


def task_numbers(spark: SparkSession, tasks: int) -> DataFrame:
    """One row, with its number in `id`, in each of so many partitions."""
    return spark.range(0, tasks, 1, tasks)


def task_number() -> int:
    """Of the running task; 0 on the driver."""
    context = TaskContext.get()
    return context.partitionId() if context else 0


def task_random(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, task_number()])


def machine_memory() -> int:
    """This machine's bytes, or the container's if those are fewer."""
    limits = []
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(limit).read_text()))
    return min(limits, default=0)


def task_memory(spark: SparkSession) -> int:
    """The bytes that one Python worker may use, by the executor's settings."""
    if is_local(spark):
        return max(_LEAST_MEMORY, min(4 << 30, machine_memory() // (3 * task_slots(spark))))
    heap = _size(spark, "spark.executor.memory", "m") or 1 << 30
    factor = float(_setting(spark, "spark.executor.memoryOverheadFactor") or 0.1)
    overhead = _size(spark, "spark.executor.memoryOverhead", "m") or int(heap * factor)
    cores = int(_setting(spark, "spark.executor.cores") or 1)
    if address_space := _size(spark, "spark.executor.pyspark.memory", "m"):
        return max(_LEAST_MEMORY, address_space // cores - _RESERVED_ADDRESSES)
    return max(_LEAST_MEMORY, overhead // _tasks_at_once(spark))


def driver_limit(spark: SparkSession) -> int:
    """The bytes that may be collected and sent out again in a function."""
    if not is_classic(spark):
        return 48 << 20  # a Connect message holds 128 MiB, and values may widen on the way
    heap = _size(spark, "spark.driver.memory", "m") or 1 << 30
    results = _size(spark, "spark.driver.maxResultSize", "b") or 1 << 30
    return min(heap // 4, results // 2, 512 << 20)


def _setting(spark: SparkSession, key: str) -> str:
    """Empty where it is not set, or where the server will not tell."""
    with suppress(PySparkException):
        return spark.conf.get(key, None) or ""
    return ""


def _size(spark: SparkSession, key: str, unit: str) -> int | None:
    written = re.fullmatch(r"(\d+)([bkmgtp]?)b?", _setting(spark, key).strip().lower())
    return int(written[1]) << 10 * "bkmgtp".index(written[2] or unit) if written else None
