import datetime
import decimal

import pandas as pd
import pyarrow.parquet as pq
import pytest

import simspark
from simspark.spark.writing import BatchTable, Buckets, can_write_batches
from simspark.storage.fs.locations import LocalLocation
from simspark.storage.write.files import write_files


def lists_of(spark, ids, **options):
    rows = [(each, float(at), float(at * at)) for at, each in enumerate(ids)]
    df = spark.createDataFrame(rows, ["id", "x", "y"])
    return simspark.neighbors(df, id="id", columns=["x", "y"], measure="euclidean", **options)


def assert_as_spark_writes(batches, folder):
    table = batches.df
    assert can_write_batches(table)
    rows = write_files(
        batches, LocalLocation(folder / "ours"), "parquet", LocalLocation(folder / "tasks")
    ).rows
    table.write.parquet(str(folder / "sparks"))
    ours, sparks = (table.sparkSession.read.parquet(str(folder / name)) for name in ("ours", "sparks"))
    assert ours.schema.jsonValue() == sparks.schema.jsonValue()
    assert sorted(map(repr, ours.collect())) == sorted(map(repr, sparks.collect()))
    assert rows == sparks.count()
    assert pq.read_table(folder / "ours").schema == pq.read_table(folder / "sparks").schema


@pytest.mark.parametrize(
    "ids",
    [
        ["é", "b", "007"],
        [datetime.date(year, 1, 1) for year in (1, 2001, 9999)],
        [*map(decimal.Decimal, "123")],
    ],
)
def test_lists_are_written_as_spark_would(spark, tmp_path, ids):
    assert_as_spark_writes(lists_of(spark, ids)._computed.tables[""], tmp_path)


@pytest.mark.parametrize("only_outliers", [False, True], ids=["every row", "no row"])
def test_scored_rows_are_written_as_spark_would(spark, tmp_path, only_outliers):
    rows = pd.DataFrame({"a.b": [1.0, 2, 3, 4, 5, 6], "y": [2.0, 1, 4, 3, 7, 5], "tags": [["x", None]] * 6})
    table = simspark.outliers(rows, only_outliers=only_outliers)._computed.tables[""]
    assert table.df.count() == (0 if only_outliers else 6)
    assert_as_spark_writes(table, tmp_path)


def test_spark_writes_what_the_session_has_a_say_in(spark, tmp_path):
    result = lists_of(spark, [1, 2, 3])
    spark.conf.set("spark.sql.parquet.compression.codec", "gzip")
    try:
        simspark.publish(result, tmp_path / "out")
    finally:
        spark.conf.unset("spark.sql.parquet.compression.codec")
    footers = [pq.read_metadata(file) for file in (tmp_path / "out").glob("*.parquet")]
    assert {each.row_group(0).column(0).compression for each in footers if each.num_rows} == {"GZIP"}


@pytest.mark.parametrize("stored_as", ["INT96", "TIMESTAMP_MICROS"])
def test_times_are_written_as_spark_would(spark, tmp_path, stored_as):
    times = (
        "values ('1500-02-03 04:05:06.789'), ('1969-12-31 23:59:59.999999'), ('2025-03-09 07:30:00') as t(t)"
    )
    df = spark.sql(f"select try_cast(t as timestamp) as `a.t` from {times}")
    spark.conf.set(key := "spark.sql.parquet.outputTimestampType", stored_as)
    try:
        assert_as_spark_writes(BatchTable.of(df), tmp_path)
    finally:
        spark.conf.unset(key)


@pytest.mark.parametrize("key", ["id - 40", "if(id = 3, null, concat('é', id % 20))"])
def test_both_writers_put_a_key_in_the_same_bucket(spark, tmp_path, key):
    df, found = spark.range(0, 80, 1, 3).selectExpr(f"{key} AS key", "id AS n"), []
    for name, table in (("arrow", BatchTable.of(df)), ("spark", df)):
        written = write_files(table, LocalLocation(tmp_path / name), "parquet", buckets=Buckets(5, "key"))
        found.append(
            {part.number: {*pq.read_table(part.location.path)["n"].to_pylist()} for part in written.parts}
        )
    assert found[0] == found[1] and len(found[0]) == 5


@pytest.mark.parametrize("writer", ["task", "driver", "spark"])
def test_lists_from_several_tasks_become_one_file(spark, tmp_path, monkeypatch, writer):
    table = lists_of(spark, range(40), k=3, block_items=10)._computed.tables[""]
    assert table.df.rdd.getNumPartitions() > 1
    if writer != "task":
        monkeypatch.setattr(LocalLocation, "for_arrow", lambda self: None)
    if writer == "spark":  # the file is too large for the driver
        monkeypatch.setattr("simspark.spark.writing.driver_limit", lambda spark: 800)
    [part] = write_files(table, LocalLocation(tmp_path), "parquet", buckets=Buckets(1, "id")).parts
    assert ("arrow" in pq.read_metadata(part.location.path).created_by) == (writer != "spark")
    assert pq.read_table(part.location.path).to_pylist() == [row.asDict() for row in table.df.collect()]


def test_the_file_of_an_attempt_that_spark_did_not_accept_is_left_out(spark, tmp_path):
    def twice(then, types):
        once = BatchTable.of(spark.range(0, 9, 1, 2)).maker(then, types)
        once.collect()
        return once

    table = BatchTable(spark.range(9), twice)
    write_files(table, LocalLocation(tmp_path / "out"), "parquet", LocalLocation(tmp_path / "tasks"))
    assert sorted(pq.read_table(tmp_path / "out")["id"].to_pylist()) == [*range(9)]
    assert len([*(tmp_path / "tasks").iterdir()]) == 2
