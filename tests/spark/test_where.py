"""--where against Spark's own filter on Spark's own read."""

import datetime
import random

import pandas as pd
import pytest

import simspark
from simspark.options.base import Wanted
from simspark.spark.scan import Scan
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

HOURS = (0, 3, 6, 12)
ATOMS = [
    "end > 5",
    "end between 1 and 5",
    "kind = 'x'",
    r"kind = r'a\'",
    "kind = 'a and b'",
    "kind is null",
    "kind like 'a%'",
    "user = 'u1'",
    "x >= 0.5",
    "end in (1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12)",
    "case when end > 5 and x < 0.7 then true else false end",
    "ts >= '2025-01-01 03:00:00'",
    "ts < timestamp'2025-01-01 06:00:00Z'",
    "hour(ts) = 12",
    "to_date(ts) = day",
    "day = '2025-01-01'",
    "day > date'2025-01-01' -- and end = 9\n",
    "at < '2025-01-01 05:00:00'",
    "at > ts",
]
KNOWN = [
    "not (end > 5 and kind='x')",
    r"kind = r'a\' or kind = 'a and b'",
    "ts >= '2025-01-01 03:00:00'",
    "day = '2025-01-02' or user = 'u1'",
]


def condition(rng, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    form = rng.choice(["{} and {}", "{} AND {}", "{} or {}", "not ({} and {})", "({} or {})", "({} and {})"])
    return form.format(condition(rng, depth - 1), condition(rng, depth - 1))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, rng, number = tmp_path_factory.mktemp("where"), random.Random(0), 0
    for day in (1, 2):
        for hour in HOURS:
            rows = pd.DataFrame(
                {
                    "row": range(number := number + 6, number + 6),
                    "end": [rng.choice([1, 5, 9]) for _ in range(6)],
                    "kind": ["x", "y", "a\\", "a and b", None, "x"],
                    "user": [f"u{rng.randrange(3)}" for _ in range(6)],
                    "x": [rng.random() for _ in range(6)],
                    "at": [
                        datetime.datetime(2025, 1, 1, rng.randrange(24), tzinfo=datetime.UTC)
                        for _ in range(6)
                    ],
                }
            )
            (folder := root / f"day=2025-01-0{day}" / f"ts=2025-01-01 {hour:02}%3A00%3A00").mkdir(
                parents=True
            )
            rows.to_parquet(folder / "part.parquet", coerce_timestamps="us", row_group_size=2)
    return str(root)


@pytest.mark.parametrize(
    ("zone", "seed", "count"),
    [
        ("America/New_York", 0, 4),
        pytest.param("Asia/Tokyo", 1, 15, marks=pytest.mark.slow),
        pytest.param("UTC", 2, 15, marks=pytest.mark.slow),
    ],
)
def test_every_route_selects_the_rows_that_spark_does(spark, folders, zone, seed, count):
    rng, key = random.Random(seed), "spark.sql.session.timeZone"
    conditions, before = KNOWN + [condition(rng) for _ in range(count)], spark.conf.get(key)
    spark.conf.set(key, zone)
    try:
        whole = spark.read.parquet(folders)
        passing = whole.selectExpr("row", *(f"({each}\n)" for each in conditions)).collect()
        for at, where in enumerate(conditions, 1):
            if expected := sorted(row[0] for row in passing if row[at]):
                for reader in ("auto", "spark"):
                    table = read_input(spark, folders, ReadOptions(reader=reader), Wanted(), where).where(
                        where
                    )
                    assert sorted(Scan(table, ["row"]).collect()["row"].to_pylist()) == expected, (
                        reader,
                        where,
                    )
    finally:
        spark.conf.set(key, before)


def test_a_time_without_a_zone_is_compared_as_it_reads(spark, tmp_path):
    rows = pd.DataFrame({"at": pd.date_range("2025-01-01", periods=24, freq="h"), "x": range(24)})
    rows.to_parquet(tmp_path / "in.parquet")
    where = "at >= '2025-01-01 20:00:00'"
    assert simspark.stats(rows, where=where).counts["input_rows"] == 4
    for reader in ("auto", "spark"):
        table = read_input(spark, str(tmp_path), ReadOptions(reader=reader), Wanted(), where).where(where)
        assert Scan(table, ["x"]).collect()["x"].to_pylist() == [20, 21, 22, 23]
