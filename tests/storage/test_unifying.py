"""Files that differ in their types, and what lies among them."""

import logging
import os
import re
import uuid
from collections import Counter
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
        "halves": tuple(pa.array([np.float16(each)], pa.list_(pa.float16())) for each in ([0, 1], [-2])),
        "key": (pa.nulls(1), pa.array([key.bytes], pa.uuid())),
    }
    files = {f"{at}.parquet": {name: pair[at] for name, pair in columns.items()} for at in (0, 1)}
    table = opened(spark, tmp_path, files, Wanted(infer_others=True))
    expected = [
        (1, -1, -1, -(2.0**-24), [0, 1], None),
        (Decimal("2.5"), 2**63 + 5, 3 * 10**9, 65504, [-2], str(key)),
    ]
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


IDS = Wanted(text=("id",), ids=("id",))


@pytest.mark.parametrize(
    ("ids", "named"),
    [
        (["10", "10.0", "10.5"], "'10' and '10.0'"),
        (["4.00638E+12", "5"], "'4.00638E+12'"),
        (["caf\xe9", "cafe\u0301"], r"'caf\xe9' and 'cafe\u0301'"),
        (["['a', 'b']", "['c']"], "several"),
    ],
)
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_damaged_ids_are_refused(spark, tmp_path, format, ids, named):
    content = {"id": ids} if format == "parquet" else "id;x\n" + "".join(f"{each};1\n" for each in ids)
    with pytest.raises(InputError, match=re.escape(named)):
        opened(spark, tmp_path, {f"a.{format}": content}, IDS)


def test_a_damaged_id_is_found_anywhere_and_can_be_left_out(spark, tmp_path):
    ids = [*["a", "A", "1.0", "2E5", "[REC], [REC]"] * 30_000, "4.00638E+12", "b"]
    with pytest.raises(InputError, match="--where"):
        opened(spark, tmp_path, {"a.parquet": {"id": ids}}, IDS)
    table = opened(spark, tmp_path, {}, IDS, where="id <> '4.00638E+12'")
    assert Scan(table, ["id"]).collect().num_rows == len(ids) - 1


@pytest.mark.parametrize(
    ("days", "is_refused"),
    [
        (["k", "kx", "kx"], False),
        (["kz", "kxy"], False),
        (["kx", "k"], True),
        (["kx", "k", "kx"], True),
        (["kx", "ky"], True),
        (["ky", "kx"], True),
    ],
)
def test_a_column_may_be_added_but_not_dropped_or_renamed(spark, tmp_path, days, is_refused):
    for day, names in enumerate(days, 9):
        (path := tmp_path / f"day={day}" / "a.parquet").parent.mkdir()
        pq.write_table(pa.table({name: [1] for name in names}), path)
        os.utime(path, (day, day))
    if is_refused:
        with pytest.raises(InputError, match="has no column 'x'"):
            opened(spark, tmp_path, {})
    whole = ", ".join(str(day) for day, names in enumerate(days, 9) if "x" in names)
    table = opened(spark, tmp_path, {}, where=f"day in ({whole})" if is_refused else None)
    expected = [1 if "x" in names else None for names in days if "x" in names or not is_refused]
    assert Counter(Scan(table, ["x"]).collect()["x"].to_pylist()) == Counter(expected)


def test_json_with_a_renamed_field_or_a_stray_cell_is_refused(spark, tmp_path):
    with pytest.raises(InputError, match=r"b\.json has no column 'x'.*but has 'y'"):
        opened(spark, tmp_path / "renamed", {"a.json": '{"k": 1, "x": 1}', "b.json": '{"k": 1, "y": 1}'})
    lines = "".join(f'{{"x": {cell}}}\n' for cell in [*range(9), '"12kg"'])
    with pytest.raises(InputError, match="such as '12kg'"):
        opened(spark, tmp_path / "stray", {"a.json": lines}, Wanted(infer_others=True))


def test_an_empty_part_is_read_and_named(spark, tmp_path, caplog):
    caplog.set_level(logging.INFO, "simspark")
    assert opened(spark, tmp_path, {"a.csv": "x\n1\n", "b.csv": ""}).listed_rows == 1
    assert "b.csv, of zero bytes" in caplog.text
