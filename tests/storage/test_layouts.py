"""A table split into files, in random layouts and with harmless changes of type, reads as it was."""

import datetime
import decimal
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from simspark.options.base import Wanted
from simspark.spark.scan import Scan
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

WANTED = Wanted(text=("item",), numbers=("row", "day", "rating"), times=("at",))
CONDITIONS = {
    "day >= 2 and rating > 2.5": "day >= 2 and rating > 2.5",
    "`day` % 2 = 1 and item in ('007', 'b')": "day % 2 == 1 and item in ('007', 'b')",
    "at < '2025-01-20' or rating is null": "at < '2025-01-20' or rating != rating",
    "row between 5 and 40 and not day = 3": "5 <= row <= 40 and day != 3",
    "length(item) = 1 and day < 4": "item.str.len() == 1 and day < 4",
}
FOLDERS = ["", "day={day}", "2025/01/0{day}", "Day={day}/hour=0", "backfill.parquet", "day={day}/late"]
TYPES = {
    "row": [pa.int8(), pa.int32(), pa.int64(), pa.uint32()],
    "item": [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
    "rating": [pa.float16(), pa.float32(), pa.float64(), pa.int64(), pa.decimal128(24, 2)],
    "at": [pa.timestamp("ms"), pa.timestamp("us", "UTC"), pa.timestamp("ns")],
}
DEBRIS = {
    "_SUCCESS": b"",
    "000000_0": b"",
    "day=1_$folder$": b"",
    "manifest.json": b'{"a": 1}',
    "_tmp/a": b"x",
}


def clean_table(rng):
    rows = np.arange(48)
    return pd.DataFrame(
        {
            "row": rows,
            "day": rows // 12 + 1,
            "item": rng.choices(["007", "7", "b"], k=48),
            "rating": [
                None if row // 6 == 2 else rng.randint(2, 10) // (1 + row % 12 // 6) / (2 - row % 12 // 6)
                for row in rows
            ],
            "at": pd.Timestamp("2025-01-01") + pd.to_timedelta(rows * 13, "h"),
        }
    )


def save(part, path, format, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    if format == "csv":
        return part.to_csv(path, index=False, sep=rng.choice(",;\t"))
    if format == "json":
        return part.astype({"at": str}).to_json(path, orient="records", lines=rng.random() < 0.6)
    columns = {}
    for name, cells in zip(part.columns, pa.Table.from_pandas(part).columns, strict=False):
        kinds = [kind for kind in TYPES.get(name, [cells.type]) if format == "parquet" or is_in_orc(kind)]
        if cells.null_count == len(cells):
            columns[name] = pa.nulls(
                len(cells), pa.string() if format == "orc" else rng.choice([None, pa.bool_()])
            )
        elif name == "rating" and (part[name] % 1).any():
            columns[name] = cells.cast(rng.choice([kind for kind in kinds if kind != pa.int64()]))
        else:
            columns[name] = cells.cast(rng.choice(kinds))
    columns |= {"unused": pa.repeat(rng.choice([1, "a", datetime.date.min, decimal.Decimal(1)]), len(part))}
    if format == "orc":
        return pyarrow.orc.write_table(pa.table(columns), path)
    return pq.write_table(pa.table(columns), path, row_group_size=rng.choice([2, 100]))


def is_in_orc(kind):
    return kind not in (pa.float16(), pa.uint32(), pa.timestamp("us", "UTC")) and not pa.types.is_dictionary(
        kind
    )


def comparable(frame):
    times = pd.to_datetime(frame["at"], utc=True).astype("datetime64[us, UTC]")
    frame = frame.assign(at=times).astype({"row": int, "day": int, "rating": float, "item": str})
    return frame.sort_values("row", ignore_index=True)


SEEDS = [
    pytest.param(seed, format, marks=() if seed in (0, 7) else pytest.mark.slow)
    for seed, format in enumerate([*["parquet"] * 5, "orc", "json", "csv", "csv"])
]


@pytest.mark.parametrize(("seed", "format"), SEEDS)
def test_any_layout_gives_the_clean_table(spark, tmp_path, seed, format):
    rng = random.Random(seed)
    clean = clean_table(rng)
    for number, part in clean.groupby(clean.row // 6):
        folder = rng.choice(FOLDERS).format(day=part.day.iloc[0])
        columns = [name for name in rng.sample(list(clean), 5) if name != "day" or "=" not in folder]
        save(part[columns], tmp_path / folder / f"part-{number}.{format}", format, rng)
    save(clean[:0], tmp_path / f"a quiet day.{format}", format, rng)
    for name, content in DEBRIS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)

    condition = list(CONDITIONS)[seed % len(CONDITIONS)]
    for where, expected in ((None, clean), (condition, clean.query(CONDITIONS[condition], engine="python"))):
        for reader in ("auto", "spark"):
            df = read_input(spark, str(tmp_path), ReadOptions(reader=reader), WANTED, where).where(where)
            names = sorted(set(df.columns) - {"hour"}, key=lambda name: list(clean).index(name.lower()))
            found = Scan(df, names).collect().rename_columns(list(clean)).to_pandas()
            pd.testing.assert_frame_equal(comparable(found), comparable(expected))
