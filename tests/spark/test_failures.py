import gzip
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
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


def test_sparks_own_errors_on_bad_input_are_known_by_their_class(spark, tmp_path):
    pq.write_table(pa.table({"x": ["a"]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a\.parquet.*one type"), failures_explained():
        spark.read.schema("x long").parquet(str(tmp_path)).collect()
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"line\n" * 999)[:-12])
    if spark.version >= "4":  # Spark 3.5 does not say that it was reading a file
        with pytest.raises(InputError, match=r"a\.gz.*damaged"), failures_explained():
            spark.read.text(str(tmp_path / "a.gz")).collect()
    with pytest.raises(InputError, match="take quotes"), failures_explained():
        session = spark.newSession()
        session.conf.set("spark.sql.ansi.enabled", True)
        session.read.parquet(str(tmp_path / "a.parquet")).where("x = 7").collect()
