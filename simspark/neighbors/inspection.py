"""Looking at a written neighbour table, in one scan whose result has a bounded size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from simspark.search import keys
from simspark.search.keyed import id_column
from simspark.spark.columns import column, resolve
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table
from simspark.storage.read.frames import table_of

MOST_TITLES = 5_000_000
_SAMPLED_ROWS, _COUNTED_NEIGHBORS = 50_000, 50_000
_INSPECTED = (keys.GROUP, keys.ID, keys.ACTION, "neighbor", "rank", "score", "support", "source")


@dataclass(frozen=True)
class Inspection:
    """Ids are text here, so that tables of two nights compare whatever their types."""

    sample: pd.DataFrame  # whole lists, chosen by the hash of their id
    share: float  # of the lists that are in the sample
    appearances: pd.Series  # the neighbours in the most lists; at least so many, past _COUNTED_NEIGHBORS

    def churn_since(self, earlier: "Inspection") -> float | None:
        """The share of the earlier pairs that are no longer listed."""
        if earlier.sample.empty:
            return None
        pair = [
            name
            for name in (keys.GROUP, keys.ID, keys.ACTION, "neighbor")
            if name in self.sample and name in earlier.sample
        ]
        before, now = (each.sample[pair].drop_duplicates() for each in (earlier, self))
        return 1 - len(before.merge(now)) / len(before)


def list_columns(table: DataFrame) -> dict[str, str]:
    """Each column's own name, by the one that it has in items' lists. Renaming would hide the files."""
    of_users = {} if "neighbor" in table.columns else {"over": keys.ID, keys.ID: "neighbor"}
    return {of_users.get(name, name): name for name in table.columns}


def sampled_share(pairs: int) -> float:
    return min(1.0, _SAMPLED_ROWS / pairs)


def inspect(table: DataFrame, share: float, *more: str) -> Inspection:
    stored = list_columns(table)
    names = [name for name in (*_INSPECTED, *more) if name in stored]

    def look(tables: Tables) -> tuple[list[pa.Table], pa.Table | None]:
        sample, counts = [], None
        for rows in (each.rename_columns(names) for each in tables):
            codes, ids = keys.encode(rows.select([keys.ID]))
            chosen = keys.id_hashes(pa.table({keys.ID: as_text(ids[keys.ID])})) <= share * 2.0**64
            sample.append(rows.filter(chosen[codes]))
            own = _appearances(rows.select(["neighbor"]))
            counts = _most_frequent([own] if counts is None else [counts, own])
        return sample, counts

    parts = Scan(table_of(table), [stored[name] for name in names]).summarize(look)
    sample = pa.concat_tables(rows for own, _ in parts for rows in own)
    counts = _most_frequent([own for _, own in parts if own is not None])[:100]
    texts = {
        name: as_text(sample[name]) if name in (keys.GROUP, keys.ID, "neighbor") else sample[name]
        for name in names
    }
    appearances = pd.Series(counts["counts"].to_numpy(), as_text(counts["values"]).to_pylist())
    return Inspection(pa.table(texts).to_pandas(), share, appearances)


def _appearances(neighbors: pa.Table) -> pa.Table:
    codes, distinct = keys.encode(neighbors)
    counts = np.bincount(codes)
    kept = np.argsort(-counts, kind="stable")[:_COUNTED_NEIGHBORS]
    return pa.table({"values": distinct[0].take(kept), "counts": counts[kept]})


def _most_frequent(tables: list[pa.Table]) -> pa.Table:
    totals = pa.concat_tables(tables).group_by("values").aggregate([("counts", "sum")])
    totals = totals.rename_columns({"counts_sum": "counts"}).select(["values", "counts"])
    order = pc.sort_indices(totals, [("counts", "descending"), ("values", "ascending")])
    return totals.take(order[:_COUNTED_NEIGHBORS])


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_binary(cells.type):
        return pa.chunked_array([[cell.hex() for cell in cells.to_pylist()]], pa.string())
    return cells.cast(pa.string())


def title_table(items: Table | None, id_name: str, title: str | None) -> DataFrame | None:
    """`id` and `title`, checked but not yet read."""
    if not (items and title):
        return None
    own_id, own_title = id_column(items, id_name, "--items"), resolve(items, [title], "--items")[title]
    return items.df.select(column(own_id).alias(keys.ID), column(own_title).cast("string").alias("title"))


def read_titles(titles: DataFrame) -> pa.Table:
    """One title for each id: where the table has several, the one that it uses most."""
    counted = titles.dropna().groupBy(keys.ID, "title").count()
    usual = counted.groupBy(keys.ID).agg(F.min(F.struct(-F.col("count"), "title"))["title"].alias("title"))
    return Scan(usual.limit(MOST_TITLES), usual.columns).collect()
