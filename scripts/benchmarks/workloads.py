"""Seeded rating logs with heavy users and a long tail of items."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench

_ROWS_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Shape:
    users: int
    items: int
    ratings: int
    skew: float  # an item's popularity falls with its rank to this power


SHAPES = {
    "m1": Shape(6_040, 3_700, 1_000_000, 1.0),
    "m20": Shape(138_000, 27_000, 20_000_000, 1.4),
    "wide": Shape(1_000_000, 500_000, 10_000_000, 0.9),
    "lake20": Shape(400_000, 100_000, 20_000_000, 1.0),
    "lake200": Shape(4_000_000, 1_000_000, 200_000_000, 1.0),
}


def rating_log(bench: Bench, name: str, text_ids: bool = False) -> Path:
    """A Parquet file of user, item and rating, written the first time that it is asked for."""
    path = bench.folder / f"{name}{'-text' * text_ids}{'-small' * bench.small}.parquet"
    if name == "skew":
        pq.write_table(_skewed(*(50_000, 2000) if bench.small else (5_000_000, 200_000)), path, 1_000_000)
        return path
    shape = SHAPES[name]
    if bench.small:
        shape = replace(shape, users=shape.users // 20, items=shape.items // 10, ratings=shape.ratings // 100)
    if not path.exists():
        parts = -(-shape.ratings // _ROWS_AT_ONCE)
        tables = (
            _with_text_ids(_part(shape, part, parts)) if text_ids else _part(shape, part, parts)
            for part in range(parts)
        )
        first = next(tables)
        with pq.ParquetWriter(path.with_suffix(".partial"), first.schema) as writer:
            writer.write_table(first, row_group_size=1_000_000)
            for table in tables:
                writer.write_table(table, row_group_size=1_000_000)
        path.with_suffix(".partial").rename(path)
    return path


def daily_folders(bench: Bench, days: int = 90) -> Path:
    """`m20` as a lake holds it: UUIDs for users, codes for items, times, and a folder for each day."""
    if not (folder := bench.folder / f"lake{'-small' * bench.small}").exists():
        log, rng, unfinished = (
            pq.read_table(rating_log(bench, "m20")),
            np.random.default_rng(0),
            folder.with_suffix(".partial"),
        )
        shape = SHAPES["m20"]
        names = {
            "user": pa.array(str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(shape.users)),
            "item": pa.array(f"SKU-{code:08}" for code in rng.choice(10**8, shape.items, replace=False)),
        }
        size = -(-len(log) // days)
        for day in range(days):
            rows, date = log.slice(day * size, size), np.datetime64("2025-01-01") + day
            times = date + np.sort(rng.integers(86_400 * 10**6, size=len(rows))).astype("m8[us]")
            cells = {name: ids.take(rows[name]) for name, ids in names.items()}
            cells |= {"rating": rows["rating"], "time": pa.array(times, pa.timestamp("us", "UTC"))}
            (unfinished / f"day={date}").mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(cells), unfinished / f"day={date}/part-0.parquet", store_schema=False)
        unfinished.rename(folder)
    return folder


def _part(shape: Shape, part: int, parts: int) -> pa.Table:
    """The half-star ratings of one run of users: each pair once, in random order, from four hidden tastes."""
    of_items, rng = np.random.default_rng(0), np.random.default_rng([1, part])
    users, wanted = shape.users // parts, shape.ratings // parts
    activity = np.cumsum(rng.lognormal(0, 1.1, users))
    popularity = np.cumsum((np.arange(shape.items) + shape.items / 400) ** -shape.skew)

    def draw(weights: np.ndarray, count: int) -> np.ndarray:
        return np.repeat(
            np.arange(len(weights)), rng.multinomial(count, np.diff(weights, prepend=0) / weights[-1])
        )

    cells = np.empty(0, np.int64)
    while (lacking := wanted - len(cells)) > 0:
        count = int(1.4 * lacking) + 1000
        cells = np.append(
            cells, draw(activity, count) * shape.items + rng.permutation(draw(popularity, count))
        )
        cells.sort()
        cells = cells[np.diff(cells, prepend=-1) > 0]
    user, rank = np.divmod(rng.permutation(cells)[:wanted], shape.items)

    stars = rng.normal(3.5, 0.6, wanted) + of_items.normal(0, 0.4, shape.items)[rank]
    for _ in range(4):
        stars += 0.4 * rng.normal(size=users)[user] * of_items.normal(size=shape.items)[rank]
    item = of_items.permutation(shape.items)[rank]
    return pa.table(
        {"user": user + part * users, "item": item, "rating": np.clip(np.rint(2 * stars), 1, 10) / 2}
    )


def _skewed(raters: int, items: int) -> pa.Table:
    """Every user rates the last item and one other, and a robot rates all the others."""
    rng = np.random.default_rng(0)
    user = np.concatenate([np.arange(raters), np.arange(raters), np.full(items, raters)])
    item = np.concatenate([np.full(raters, items), rng.integers(0, items, raters), np.arange(items)])
    table = pa.table({"user": user, "item": item, "rating": rng.integers(1, 11, len(user)) / 2})
    return table.take(rng.permutation(len(user)))


def _with_text_ids(table: pa.Table) -> pa.Table:
    import pyarrow.compute as pc

    ids = {
        name: pc.binary_join_element_wise(name, table[name].cast(pa.string()), "-")
        for name in ("user", "item")
    }
    return pa.table({**ids, "rating": table["rating"]})
