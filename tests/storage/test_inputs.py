import datetime
import decimal

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from simspark.errors import InputError
from simspark.options.base import Wanted
from simspark.spark.failures import failures_explained
from simspark.spark.scan import Scan
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

TABLE = pa.table({"id": ["007", "7"], "x": [1.5, None]})


def read(spark, path, where=None, wanted=None, **options):
    wanted = wanted or Wanted(text=("id",), numbers=("x",))
    return read_input(spark, str(path), ReadOptions.parse(options), wanted, where)


def rows(table):
    return sorted(map(tuple, table.df.collect()))


def test_each_format_is_recognised(spark, tmp_path):
    pq.write_table(TABLE, tmp_path / "no extension [1]")
    pyarrow.orc.write_table(TABLE, tmp_path / "a.orc")
    (tmp_path / "a.jsonl").write_text('{"id": "007", "x": 1.5}\n{"id": "7"}\n')
    (tmp_path / "a b%20.txt").write_text("id;x\n007;1,5\n7;\n")
    for file in tmp_path.iterdir():
        assert rows(read(spark, file)) == [("007", 1.5), ("7", None)]
    assert rows(read(spark, tmp_path / "*.txt", reader="spark")) == [("007", 1.5), ("7", None)]


def test_plain_parquet_is_opened_without_a_job_and_left_to_the_tasks(spark, tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    tracker = spark.sparkContext.statusTracker()
    before = tracker.getJobIdsForGroup()
    assert Scan(read(spark, tmp_path), ["x"]).rows == 2
    assert tracker.getJobIdsForGroup() == before
    assert Scan(read(spark, tmp_path, reader="spark"), ["x"]).rows is None


def test_partitions_decimals_and_pandas_times(spark, tmp_path):
    noon = datetime.datetime(2024, 1, 31, 12)
    frame = pd.DataFrame({"day": [1, 2, 3], "x": decimal.Decimal("1.25"), "at": pd.to_datetime([noon] * 3)})
    frame.to_parquet(tmp_path, partition_cols=["day"])
    df = read(spark, tmp_path / "day={1,2}").df.selectExpr("day", "x", "cast(at as string)")
    assert sorted(map(tuple, df.collect())) == [(day, decimal.Decimal("1.25"), str(noon)) for day in (1, 2)]


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_where_compares_text_input_as_numbers_and_dates(spark, tmp_path, ansi):
    (tmp_path / "a.csv").write_text(
        "id;x;Quantity;at\na;1;0,5;13/01/2024\nb;1;NA;14/01/2024\nc;1;-2;15/01/2024\n"
    )
    where = "Quantity > 0 and at < '2024-01-14'"
    session = spark.newSession()
    session.conf.set("spark.sql.ansi.enabled", ansi)
    df = read(session, tmp_path, where, Wanted(text=("id",), times=("at",)))
    assert [row.id for row in df.where(where).df.collect()] == ["a"]


@pytest.mark.parametrize(
    "mark", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"]
)
def test_a_table_format_is_never_read_as_plain_parquet(spark, tmp_path, mark):
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).write_text("{}")
    (tmp_path / "data").mkdir()
    pq.write_table(TABLE, tmp_path / "data" / "a.parquet")
    for path in (tmp_path, tmp_path / "data", tmp_path / "*" / "*.parquet"):
        for options in ({}, {"format": "parquet"}):
            with pytest.raises(InputError, match=r"removed rows|Delta log"):
                read(spark, path, **options)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("ratings.csv", b"", {}, "is empty"),
        ("ratings.csv", b"id,x\n", {}, "has no rows"),
        ("rating.csv", b"id,x\n", {}, "does not exist.*Did you mean 'rating.csv'"),
        ("ratings.csv", b"PAR1 cut short", {}, "not a whole Parquet file"),
        ("ratings.csv", b"PAR1", {"separator": ";"}, "--separator applies to delimited text"),
        ("ratings.csv", b"PK\x03\x04", {}, "workbook"),
        ("ratings.csv", b'{"id": 1}\n{"id": \n', {}, "one whole object"),
    ],
)
def test_bad_input_is_named(spark, tmp_path, name, content, options, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message), failures_explained():
        read(spark, tmp_path / "ratings.csv", **options).df.collect()


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_csv])
def test_a_glob_keeps_the_partition_column_when_it_matches_one_folder(spark, tmp_path, save):
    (tmp_path / "day=1").mkdir()
    save(TABLE.to_pandas(), tmp_path / "day=1" / "part", index=False)
    assert read(spark, tmp_path / "day=*").columns == ["id", "x", "day"]
