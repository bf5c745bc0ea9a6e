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

from simspark.kernels import picking

Batches = Iterable[pa.RecordBatch]


@dataclass
class Lists:
    k: int
    cap: int
    short: DataFrame  # id, item, category and, after the first round, list
    short_count: int
    empty_count: int
    tally: np.ndarray  # offers by source and fate
    full: list[DataFrame] = field(default_factory=list)

    def extend(self, offers: DataFrame) -> int:
        """Take from the judged offers what the short lists have room for. Returns how many there were."""
        arrays = T.StructType(
            [T.StructField(own.name, T.ArrayType(own.dataType)) for own in offers.schema.fields[1:]]
        )
        runs = offers.mapInArrow(
            _as_runs, T.StructType().add("id", offers.schema["id"].dataType).add("run", arrays)
        )
        short = self.short if self.full else self.short.withColumn("list", F.lit(None).cast(arrays))
        offered = short.join(runs.groupBy("id").agg(F.collect_list("run").alias("runs")), "id", "left")
        schema = T.StructType(short.schema.fields[:]).add("tally", T.ArrayType(T.LongType()))
        step = partial(_extended, self.k, self.cap, self.tally.size)
        # Each round reads the last one twice, so without a checkpoint the plan would double every time.
        grown = offered.mapInArrow(step, schema).localCheckpoint(eager=False)
        tallies = [row.tally for row in grown.select("tally").dropna().collect()]
        self.short_count, self.empty_count, *fates = np.sum(tallies, axis=0).tolist()
        self.tally += np.reshape(fates, self.tally.shape)
        is_full = F.size("list.neighbor") == self.k
        self.full.append(grown.where(is_full).select("id", "list"))
        self.short = grown.where(~is_full).drop("tally")
        return sum(fates)

    def table(self) -> DataFrame:
        """`id` and `list`, which is a struct of arrays."""
        return reduce(DataFrame.union, self.full).union(self.short.select("id", "list"))


def settle(items: np.ndarray, offers: pa.StructArray, k: int, cap: int) -> tuple[np.ndarray, np.ndarray]:
    """The offers' positions by item and place, and their fates in that order. `items` numbers their lists."""
    keys, values, places, fates = (
        offers.field(name).to_numpy() for name in ("key", "value", "place", "fate")
    )
    order = np.lexsort((places, items))
    if ((np.diff(places[order]) == 0) & (np.diff(items[order]) == 0)).any():  # as in a table with groups
        order = np.lexsort((offers.field("score").to_numpy(False), fates, keys, places, items))
    starts, fates = np.append(0, np.cumsum(np.bincount(items))), fates[order]
    picking.pick(starts, keys[order], values[order], fates, cap, np.empty(k, np.int64))
    return order, fates


def _as_runs(batches: Batches) -> Iterator[pa.RecordBatch]:
    """One row for each run of offers to the same item."""
    for batch in filter(len, batches):
        ids = batch["id"]
        ends = np.flatnonzero(pc.not_equal(ids[:-1], ids[1:]).to_numpy(False)) + 1
        starts = np.concatenate([[0], ends, [len(ids)]])
        run = _cut(batch.drop_columns("id").to_struct_array(), starts)
        yield pa.record_batch({"id": ids.take(starts[:-1]), "run": run})


def _cut(offers: pa.StructArray, starts: np.ndarray) -> pa.StructArray:
    arrays = [pa.ListArray.from_arrays(starts.astype(np.int32), cells) for cells in offers.flatten()]
    return pa.StructArray.from_arrays(arrays, [own.name for own in offers.type])


def _extended(k: int, cap: int, tally_size: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    """The first row of each batch also carries the batch's tally."""
    for batch in filter(len, batches):
        runs = pa.concat_arrays([batch["list"], batch["runs"].flatten().cast(batch["list"].type)])
        owners = np.append(np.arange(len(batch)), np.repeat(np.arange(len(batch)), _lengths(batch["runs"])))
        arrays = runs.flatten()
        items = np.repeat(owners, _lengths(arrays[0]))
        offers = pa.StructArray.from_arrays(
            [each.flatten() for each in arrays], [own.name for own in runs.type]
        )
        order, fates = settle(items, offers, k, cap)

        is_new = offers.field("fate").to_numpy()[order] != picking.TAKEN
        cells = (offers.field("place").to_numpy()[order] >> picking.RANK_BITS) * picking.FATES + fates
        taken = order[fates == picking.TAKEN]
        sizes = np.bincount(items[taken], minlength=len(batch))
        tally = [(sizes < k).sum(), (sizes == 0).sum(), *np.bincount(cells[is_new], minlength=tally_size)]
        *kept, _ = offers.take(taken).flatten()
        marks = pa.array(np.full(len(taken), picking.TAKEN, np.int8))
        listed = pa.StructArray.from_arrays([*kept, marks], fields=list(offers.type))
        yield (
            batch.drop_columns(["list", "runs"])
            .append_column("list", _cut(listed, np.append(0, np.cumsum(sizes))))
            .append_column("tally", pa.array([tally, *[None] * (len(batch) - 1)], pa.list_(pa.int64())))
        )


def _lengths(arrays: pa.Array) -> np.ndarray:
    return pc.list_value_length(arrays).fill_null(0).to_numpy()
