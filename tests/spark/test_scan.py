import datetime
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption

from simspark.errors import InputError
from simspark.options.base import Wanted
from simspark.spark.scan import Scan
from simspark.storage.read.frames import table_of
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions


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
    direct, by_spark = Scan(table_of(df), df.columns), Scan(table_of(df.where("true")), df.columns)
    assert (direct.rows, by_spark.rows) == (10, None)
    assert (direct.on_driver() is None) == (driver_rows == 9)
    assert scanned(direct) == scanned(by_spark) == cells


def test_structs_are_read_directly_only_in_the_shape_that_the_caller_named(spark, tmp_path):
    cells = {"a.b": [1, 2, 3], "why": [[{"id": "007", "score": 0.5}, {"id": None, "score": 1.0}], [], None]}
    pq.write_table(pa.table(cells), tmp_path / "data.parquet")
    whole = Scan(table_of(spark.read.parquet(str(tmp_path))), list(cells))
    assert whole.rows == 3 and scanned(whole) == cells
    narrowed = spark.read.schema("`a.b` long, why array<struct<ID: string>>").parquet(str(tmp_path))
    by_spark = Scan(table_of(narrowed), list(cells))
    assert by_spark.rows is None and scanned(by_spark)["why"] == [[{"ID": "007"}, {"ID": None}], [], None]


def test_a_summary_file_is_no_part_of_a_callers_own_read(spark, tmp_path):
    rows, footers = pa.table({"a.b": [1, 2]}), []
    pq.write_table(rows, tmp_path / "part.parquet", metadata_collector=footers)
    pq.write_metadata(rows.schema, tmp_path / "_metadata", footers)
    scan = Scan(table_of(spark.read.parquet(str(tmp_path))), ["a.b"])
    assert scan.rows in (None, 2) and scanned(scan) == {"a.b": [1, 2]}


def test_encrypted_columns_are_left_to_spark(spark, tmp_path):
    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    wanted = encryption.EncryptionConfiguration("footer", column_keys={"key": ["pin"]}, plaintext_footer=True)
    keys = encryption.CryptoFactory(lambda settings: Keys())
    secured = keys.file_encryption_properties(encryption.KmsConnectionConfig(), wanted)
    rows = pa.table({"a.b": [1, 2], "pin": [3, 4]})
    pq.write_table(rows, tmp_path / "data.parquet", encryption_properties=secured)
    assert scanned(Scan(table_of(spark.read.parquet(str(tmp_path))), ["a.b"])) == {"a.b": [1, 2]}
    with pytest.raises(InputError, match="has encrypted columns"):
        read_input(spark, str(tmp_path), ReadOptions(), Wanted())


def test_partition_columns_of_a_callers_own_read_are_left_to_spark(spark, tmp_path):
    pq.write_to_dataset(pa.table({"a.b": [1, 2], "day": [7, 8]}), tmp_path, partition_cols=["day"])
    df = spark.read.parquet(str(tmp_path))
    assert scanned(Scan(table_of(df), ["a.b", "day"])) == {"a.b": [1, 2], "day": [7, 8]}
    assert scanned(Scan(table_of(df.where("day = 8")), ["a.b"])) == {"a.b": [2]}


@pytest.fixture(scope="module")
def awkward(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("awkward") / "a.parquet"
    times = [datetime.datetime(2024, 1, day, tzinfo=datetime.UTC) for day in range(1, 6)]
    cells = {
        "a.b": range(6),
        "n": pa.array([1, 2, None, 4, 2**31 - 1, -6], pa.int32()),
        "x": pa.array([0.1, float("nan"), -0.0, None, 3.5, float("inf")], pa.float32()),
        "s": ["a", "B", "é", "", None, "a and b"],
        "ok": [True, False, None, True, True, False],
        "at": [*times, None],
        "on": [None, *(each.date() for each in times)],
        "price": [decimal.Decimal(n) / 4 for n in range(6)],
    }
    pq.write_table(pa.table(cells), path, row_group_size=2)
    return spark.read.parquet(str(path))


@pytest.mark.parametrize(
    "where",
    [
        "x > 0.1",
        "x >= 0 and not x = 3.5",
        "x in (0, 3.5) or n <> 2",
        "n > 1.5 and n < 3e9",
        "n not in (1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12) and n = 4",
        "s >= 'a' and s like '%b' or s is null",
        "not ok or price between 0.5 and 1",
        "to_date(at) = '2024-01-03' or `on` > date '2024-01-06' - 2",
    ],
)
def test_a_condition_keeps_the_direct_read_and_sparks_answer(awkward, where):
    scan = Scan(table_of(awkward).where(where), ["a.b"])
    assert scan.on_driver() is not None and scan.rows is None
    # The limit keeps the condition from Parquet's own filter, to which -0.0 is less than 0.
    assert scanned(scan)["a.b"] == [row[0] for row in awkward.limit(6).where(where).collect()]


@pytest.mark.parametrize("where", ["n % 2 = 0", "n > x", "n in (1, null)", "x = 'NaN'", "rand() < 2 * n"])
def test_other_conditions_are_left_to_spark(awkward, where):
    assert Scan(table_of(awkward).where(where), ["n"]).on_driver() is None
