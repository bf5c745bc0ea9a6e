from importlib import import_module
from pathlib import Path

import pytest

from simspark import InputError
from simspark.spark.chunks import SparkChunks
from simspark.spark.failures import failures_explained


def test_a_package_that_the_workers_lack_is_named(spark):
    with pytest.raises(InputError, match=r"without absent_package.*PYSPARK_PYTHON"), failures_explained():
        SparkChunks.of_tasks(spark, 1, lambda task: import_module("absent_package")).collect()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(spark):
    with pytest.raises(OSError, match="A disk is full"), failures_explained():
        SparkChunks.of_tasks(spark, 1, lambda task: Path("/dev/full").write_bytes(b"rows")).collect()
