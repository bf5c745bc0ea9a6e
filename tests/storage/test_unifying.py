"""Files that differ in their types, and what lies among them."""

import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from simspark.errors import InputError
from simspark.options.base import Wanted
from simspark.spark.failures import failures_explained
from simspark.spark.scan import Scan
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

X = Wanted(numbers=("x",))


def opened(spark, folder, files, wanted=X, where=None):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path, store_decimal_as_integer=True)
        else:
            path.write_text(content)
    return read_input(spark, str(folder), ReadOptions(), wanted, where).where(where)


def test_both_readers_widen_and_decode_alike(spark, tmp_path):
    key = uuid.UUID(int=2**127 + 10)
    columns = {
        "cents": ([1], pa.array([Decimal("2.50")], pa.decimal128(18, 2))),
        "hash": ([-1], pa.array([2**63 + 5], pa.uint64())),
        "count": (pa.array([-1], pa.int32()), pa.array([3 * 10**9], pa.uint32())),
        "half": (np.float16([-6e-8]), np.float16([65504])),
        "key": (pa.nulls(1), pa.array([key.bytes], pa.uuid())),
    }
    files = {f"{at}.parquet": {name: pair[at] for name, pair in columns.items()} for at in (0, 1)}
    table = opened(spark, tmp_path, files, Wanted(infer_others=True))
    expected = [(1, -1, -1, -(2.0**-24), None), (Decimal("2.5"), 2**63 + 5, 3 * 10**9, 65504, str(key))]
    assert sorted(map(tuple, table.df.collect())) == expected
    assert [
        tuple(row.values()) for row in next(Scan(table, table.columns).on_driver()).to_pylist()
    ] == expected


def test_a_number_that_a_float_cannot_hold_is_refused_by_both_readers(spark, tmp_path):
    table = opened(spark, tmp_path, {"a.parquet": {"x": [2**53 + 1]}, "b.parquet": {"x": [0.5]}})
    for read in (table.df.collect, Scan(table, ["x"]).collect):
        with pytest.raises(InputError, match=r"'x' of \S+a\.parquet"), failures_explained():
            read()


def test_only_what_the_job_uses_needs_a_common_type(spark, tmp_path):
    files = {
        "a.parquet": {"x": [1], "product": [{"id": 1, "size": 2}]},
        "b.parquet": {"x": ["a"], "product": [{"id": 2, "size": "XL"}]},
    }
    with pytest.raises(InputError, match=r"'x' is bigint in \S+a\.parquet but string in \S+b\.parquet"):
        opened(spark, tmp_path, files)
    table = opened(spark, tmp_path, files, Wanted(text=("product.id",)))
    assert sorted(row.product.id for row in table.df.collect()) == [1, 2]


def test_json_fields_match_in_any_case(spark, tmp_path):
    table = opened(spark, tmp_path, {"a.json": '{"x": 1}', "b.json": '{"X": 2.5}'})
    assert sorted(row[0] for row in table.df.collect()) == [1, 2.5]


def test_a_condition_opens_only_its_folders(spark, tmp_path):
    files = {
        f"shop={shop}/day=2025-01-0{day}/a.parquet": {"x": [day]} for shop in ("07", "7") for day in (1, 2)
    }
    files["shop=7/day=2025-01-01/a.parquet"] = "PAR1"
    scan = Scan(opened(spark, tmp_path, files, where="day > '2025-01-01' and x > 0"), ["shop", "x"])
    assert next(scan.on_driver()).to_pydict() == {"shop": ["07", "7"], "x": [2, 2]}
    with pytest.raises(InputError, match=r"shop=7/day=2025-01-01/a\.parquet is not a whole Parquet file"):
        opened(spark, tmp_path, {})


@pytest.mark.parametrize("pattern", ["k={}", "2025/{at}/k={}", "k={}/late"])
def test_both_readers_find_the_same_folder_values(spark, tmp_path, pattern):
    values = {
        "a b+c": "a b+c",
        "a%2Fb%3D": "a/b=",
        "50%": "50%",
        "é": "é",
        "__HIVE_DEFAULT_PARTITION__": None,
    }
    files = {f"{pattern.format(name, at=at)}/a.parquet": {"x": [at]} for at, name in enumerate(values)}
    table, expected = opened(spark, tmp_path, files), list(enumerate(values.values()))
    assert sorted(map(tuple, table.df.collect())) == expected
    assert sorted(tuple(row.values()) for row in Scan(table, table.columns).collect().to_pylist()) == expected


def test_a_callers_own_read_has_the_rows_that_spark_gives_it(spark, tmp_path):
    opened(spark, tmp_path, {"old.parquet": {"x": [1]}, "day=2/a.parquet": {"x": [2]}})
    table = spark.read.parquet(str(tmp_path))
    assert Scan(table, ["x"]).collect()["x"].to_pylist() == [row.x for row in table.collect()]


@pytest.mark.parametrize(
    ("ids", "named"),
    [
        (["10", "10.0"], "'10.0'"),
        (["4.00638E+12", "5"], "'4.00638E+12'"),
        (["caf\xe9", "Cafe\u0301"], r"'Cafe\u0301' and 'caf\xe9'"),
        (["['a', 'b']", "['c']"], "several"),
        (["1.0", "1.5", "2E5", "a"], None),
    ],
)
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_damaged_ids_are_named(spark, tmp_path, caplog, format, ids, named):
    content = {"id": ids} if format == "parquet" else "id;x\n" + "".join(f"{each};1\n" for each in ids)
    opened(spark, tmp_path, {f"a.{format}": content}, Wanted(text=("id",), ids=("id",)))
    assert named in " ".join(caplog.messages) if named else not caplog.records
