"""Opening and reading inputs, beside Spark's own readers."""

import datetime
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from benchmarks.harness import OURS, Bench, case
from simspark.options.base import Wanted
from simspark.spark.scan import Scan
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

_RATINGS = Wanted(text=("user", "item"), numbers=("rating",), ids=("user", "item"))
_COLUMNS = ["user", "item", "rating"]


@case("many-files", by_default=False)
def many_files(bench: Bench) -> None:
    """Opening 10,000 Parquet files in a year of daily folders, and reading one week of them."""
    folder, count = bench.folder / f"year{'-small' * bench.small}", 400 if bench.small else 10_000
    for number in () if folder.exists() else range(count):
        day = folder / f"day={datetime.date(2025, 1, 1) + datetime.timedelta(number % 365)}"
        day.mkdir(parents=True, exist_ok=True)
        pq.write_table(_ratings(100, number), day / f"part-{number}.parquet")
    week = "day between '2025-03-01' and '2025-03-07' and rating > 1"
    bench.compare(
        f"Opening {count:,} files under one schema",
        {
            OURS: lambda: _opened(bench, folder).columns,
            "Spark, mergeSchema": lambda: bench.spark.read.parquet(str(folder), mergeSchema=True).columns,
        },
        np.testing.assert_equal,
        once=("Spark, mergeSchema",),
    )
    bench.compare(
        "Opening them and reading one week",
        {
            OURS: lambda: _total(_opened(bench, folder, week)),
            "Spark": lambda: _total(bench.spark.read.parquet(str(folder)).where(week)),
        },
        np.testing.assert_equal,
    )


@case("csv", by_default=False)
def text(bench: Bench) -> None:
    """Typing one CSV file of 10 million ratings from every cell, and bringing its rows into Python."""
    file, rows = bench.folder / f"ratings{'-small' * bench.small}.csv", 10**5 if bench.small else 10**7
    if not file.exists():
        pyarrow.csv.write_csv(_ratings(rows, 0), file)
    contenders: dict[str, Callable[[], float]] = {
        OURS: lambda: _total(_opened(bench, file)),
        "simspark --reader spark": lambda: _total(_opened(bench, file, reader="spark")),
        "Spark, inferSchema": lambda: _total(bench.spark.read.csv(str(file), header=True, inferSchema=True)),
    }
    title = f"Reading {file.stat().st_size / 1e6:.0f} MB of text"
    bench.compare(title, contenders, np.testing.assert_equal, once=("Spark, inferSchema",))


def _ratings(rows: int, seed: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    cells = rng.integers(0, 138_000, rows), rng.integers(0, 27_000, rows), rng.integers(1, 11, rows) / 2
    return pa.table(cells, _COLUMNS)


def _opened(bench: Bench, path: Path, where: str | None = None, **options: str) -> DataFrame:
    return read_input(bench.spark, str(path), ReadOptions.parse(options), _RATINGS, where).where(where)


def _total(df: DataFrame) -> float:
    """Of the ratings, once all three columns have reached Python."""
    return sum(Scan(df, _COLUMNS).summarize(lambda tables: sum(pc.sum(each[2]).as_py() for each in tables)))
