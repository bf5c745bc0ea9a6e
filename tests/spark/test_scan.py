import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from simspark.spark.scan import Scan, through_spark


def scanned(scan):
    tables = [table for part in scan.summarize(list) for table in part]
    return pa.concat_tables(tables).sort_by("a.b").to_pydict()


@pytest.mark.parametrize("driver_rows", [9, 10])
def test_the_tasks_and_the_driver_read_plain_parquet_as_spark_does(spark, tmp_path, monkeypatch, driver_rows):
    monkeypatch.setattr("simspark.spark.scan._DRIVER_ROWS", driver_rows)
    cells = {"a.b": list(range(10)), "the `text`": [None, *"bcdefghij"], "v": [[0.5, n] for n in range(10)]}
    (folder := tmp_path / "a b+%20").mkdir()
    pq.write_table(pa.table(cells), folder / "data.parquet", row_group_size=3)
    df = spark.read.parquet(str(folder))
    direct, by_spark = Scan(df, df.columns), Scan(through_spark(df), df.columns)
    assert (direct.rows, by_spark.rows) == (10, None)
    assert (direct.on_driver() is None) == (driver_rows == 9)
    assert scanned(direct) == scanned(by_spark) == cells


def test_partition_columns_and_filters_are_left_to_spark(spark, tmp_path):
    pq.write_to_dataset(pa.table({"a.b": [1, 2], "day": [7, 8]}), tmp_path, partition_cols=["day"])
    df = spark.read.parquet(str(tmp_path))
    assert scanned(Scan(df, ["a.b", "day"])) == {"a.b": [1, 2], "day": [7, 8]}
    assert scanned(Scan(df.where("day = 8"), ["a.b"])) == {"a.b": [2]}
