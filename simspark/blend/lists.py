"""Lists that grow by one round of offers at a time. Offers cross the shuffle as arrays, one for each item."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.blend import picking
from simspark.spark.private import with_short_plan

Batches = Iterable[pa.RecordBatch]


@dataclass
class Lists:
    k: int
    cap: int
    short: DataFrame  # id, item, category and, after the first round, list
    short_count: int
    empty_count: int
    tally: np.ndarray  # offers by source and outcome
    full: list[DataFrame] = field(default_factory=list)

    def extend(self, offers: DataFrame) -> int:
        """Take from the judged offers what the short lists have room for. Returns how many there were."""
        arrays = T.StructType(
            [T.StructField(own.name, T.ArrayType(own.dataType)) for own in offers.schema.fields[1:]]
        )
        runs = offers.mapInArrow(_as_runs, T.StructType(offers.schema.fields[:1]).add("list", arrays))
        # Empty arrays, not nulls: a long run of null arrays takes Spark quadratic time to send to Python.
        nothing = F.struct(*(F.array().cast(own.dataType).alias(own.name) for own in arrays))
        short = self.short if self.full else self.short.withColumn("list", nothing)
        offered = (
            short.unionByName(runs, allowMissingColumns=True).repartition("id").sortWithinPartitions("id")
        )
        schema = T.StructType(offered.schema.fields[:]).add("tally", T.ArrayType(T.LongType()))
        step = partial(_extended, self.k, self.cap, self.tally.size)
        # Each round reads the last one twice, so the whole plan would double every time.
        grown = with_short_plan(offered.mapInArrow(step, schema))
        tallies = [row.tally for row in grown.select("tally").dropna().collect()]
        self.short_count, self.empty_count, *outcomes = np.sum(tallies, axis=0).tolist()
        self.tally += np.reshape(outcomes, self.tally.shape)
        is_full = F.size("list.neighbor") == self.k
        self.full.append(grown.where(is_full).select("id", "list"))
        self.short = grown.where(~is_full).drop("tally")
        return sum(outcomes)

    def table(self) -> DataFrame:
        """`id` and `list`, which is a struct of arrays."""
        return reduce(DataFrame.union, self.full).union(self.short.select("id", "list"))


def settle(items: np.ndarray, offers: pa.StructArray, k: int, cap: int) -> tuple[np.ndarray, np.ndarray]:
    """The offers' positions by item and place, and their outcomes. `items` numbers their lists."""
    neighbors, places, outcomes = (
        offers.field("neighbor"),
        offers.field("place").to_numpy(),
        offers.field("outcome").to_numpy(),
    )
    order = np.lexsort((places, items))
    if ((np.diff(places[order]) == 0) & (np.diff(items[order]) == 0)).any():  # as in a table with groups
        by_id = pc.rank(neighbors, tiebreaker="dense").to_numpy()
        order = np.lexsort((offers.field("score").to_numpy(False), outcomes, by_id, places, items))
    codes = neighbors.dictionary_encode("encode").indices.to_numpy()[order]
    values = offers.field("value").to_numpy()[order] if cap < k else np.full(len(order), picking.NO_VALUE)
    starts, outcomes = np.append(0, np.cumsum(np.bincount(items))), outcomes[order]
    picking.pick(starts, codes, values, outcomes, cap, np.empty(k, np.int64))
    return order, outcomes


def _run_starts(ids: pa.Array) -> np.ndarray:
    return np.concatenate(
        [[0], np.flatnonzero(pc.not_equal(ids[:-1], ids[1:]).to_numpy(False)) + 1, [len(ids)]]
    )


def _as_runs(batches: Batches) -> Iterator[pa.RecordBatch]:
    """One row for each run of offers to the same item."""
    for batch in filter(len, batches):
        starts = _run_starts(batch["id"])
        run = _cut(batch.drop_columns("id").to_struct_array(), starts)
        yield pa.record_batch({"id": batch["id"].take(starts[:-1]), "list": run})


def _cut(offers: pa.StructArray, starts: np.ndarray) -> pa.StructArray:
    arrays = [pa.ListArray.from_arrays(starts.astype(np.int32), cells) for cells in offers.flatten()]
    return pa.StructArray.from_arrays(arrays, [own.name for own in offers.type])


def _whole_items(batches: Batches) -> Iterator[pa.RecordBatch]:
    """The same rows, cut only between items."""
    held: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        [rows] = pa.Table.from_batches([*held, batch]).combine_chunks().to_batches()
        last = _run_starts(rows["id"])[-2]
        yield rows[:last]
        held = [rows[last:]]
    yield from held


def _extended(k: int, cap: int, tally_size: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    """From each item's own row and its runs to its own row. The first of a batch also carries the tally."""
    for batch in filter(len, _whole_items(batches)):
        owners = batch.drop_columns("list").filter(batch["item"].is_valid())
        arrays = batch["list"].flatten()
        owner_of_row = np.repeat(np.arange(len(owners)), np.diff(_run_starts(batch["id"])))
        items = np.repeat(owner_of_row, pc.list_value_length(arrays[0]).to_numpy())
        offers = pa.StructArray.from_arrays(
            [each.flatten() for each in arrays], [own.name for own in batch["list"].type]
        )
        order, outcomes = settle(items, offers, k, cap)

        is_new = offers.field("outcome").to_numpy()[order] != picking.TAKEN
        cells = (offers.field("place").to_numpy()[order] >> picking.RANK_BITS) * picking.OUTCOMES + outcomes
        taken = order[outcomes == picking.TAKEN]
        sizes = np.bincount(items[taken], minlength=len(owners))
        tally = [(sizes < k).sum(), (sizes == 0).sum(), *np.bincount(cells[is_new], minlength=tally_size)]
        *kept, _ = offers.take(taken).flatten()
        marks = pa.array(np.full(len(taken), picking.TAKEN, np.int8))
        listed = pa.StructArray.from_arrays([*kept, marks], fields=list(offers.type))
        tallies = pa.array([tally, *[None] * (len(owners) - 1)], pa.list_(pa.int64()))
        yield owners.append_column("list", _cut(listed, np.append(0, np.cumsum(sizes)))).append_column(
            "tally", tallies
        )
