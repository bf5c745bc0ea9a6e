import datetime
import decimal

import pandas as pd
import pyarrow.parquet as pq
import pytest

import simspark
from simspark.spark.writing import can_write_directly, write_directly


def lists_of(spark, ids, **options):
    rows = [(each, float(at), float(at * at)) for at, each in enumerate(ids)]
    df = spark.createDataFrame(rows, ["id", "x", "y"])
    return simspark.neighbors(df, id="id", columns=["x", "y"], measure="euclidean", **options)


def assert_as_spark_writes(batches, folder):
    table = batches.df
    assert can_write_directly(table)
    rows = write_directly(batches, folder / "ours")
    table.write.parquet(str(folder / "sparks"))
    ours, sparks = (table.sparkSession.read.parquet(str(folder / name)) for name in ("ours", "sparks"))
    assert ours.schema.jsonValue() == sparks.schema.jsonValue()
    assert sorted(map(repr, ours.collect())) == sorted(map(repr, sparks.collect()))
    assert rows == sparks.count()
    assert pq.read_table(folder / "ours").schema == pq.read_table(folder / "sparks").schema
    assert (folder / "ours" / "_SUCCESS").exists()


@pytest.mark.parametrize(
    "ids", [["é", "b", "007"], [datetime.date(year, 1, 1) for year in (1970, 2001, 9999)]]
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
    assert not can_write_directly(lists_of(spark, list(map(decimal.Decimal, "123")))._computed.tables[""].df)
    result = lists_of(spark, [1, 2, 3])
    spark.conf.set("spark.sql.parquet.compression.codec", "gzip")
    try:
        simspark.publish(result, tmp_path / "out")
    finally:
        spark.conf.unset("spark.sql.parquet.compression.codec")
    footers = [pq.read_metadata(file) for file in (tmp_path / "out").glob("*.parquet")]
    assert {each.row_group(0).column(0).compression for each in footers if each.num_rows} == {"GZIP"}
