"""Taking part of some users' histories away from the training data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from simspark.commands.evaluate.options import EvaluateOptions
from simspark.engine.histories import Histories
from simspark.engine.workload import Cluster
from simspark.errors import InputError
from simspark.scoring import keys
from simspark.scoring.events import EventRules, Events, UserBucket, merge_events
from simspark.scoring.recommending import user_block
from simspark.scoring.tile import Block
from simspark.spark.packed import Parcel

_SAMPLE_SEED = 3  # apart from those that choose among a user's items


@dataclass(frozen=True)
class Split:
    """The test users are on the driver, numbered from 0 in the column `over`."""

    training: Histories
    seen: pd.DataFrame
    held_out: pd.DataFrame
    users: Block


def hold_out(histories: Histories, options: EvaluateOptions, cluster: Cluster) -> Split:
    seed, share, most, by_time = options.seed, options.holdout, options.test_users, options.time is not None

    def draws(merged: UserBucket) -> tuple[np.ndarray, np.ndarray]:
        return keys.id_hashes(merged.users, seed + _SAMPLE_SEED), merged.block.rows.user_items >= 2

    def lowest(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        for hashes, testable in (draws(parcel.value) for parcel in parcels):
            yield Parcel(np.sort(hashes[testable])[:most])

    drawn = np.sort(np.concatenate(histories.parts.map(lowest).gather().values()))[:most]
    if len(drawn) < 2:
        raise InputError(
            f"Only {len(drawn)} values of {options.over!r} have two items or more, so there is too little "
            "to hold out. Check --id and --over."
        )
    last = drawn[-1]

    def split(merged: UserBucket) -> tuple[UserBucket, pa.Table]:
        ratings, (hashes, testable) = merged.block.rows, draws(merged)
        tested, counts = testable & (hashes <= last), ratings.user_items.astype(np.int64)
        taken = np.clip(np.rint(counts * share), 1, np.maximum(counts - 1, 1)).astype(np.int64)
        hidden = merged.beyond(counts - tested * taken, seed, by_time)
        entries = np.flatnonzero(tested[ratings.matrix.columns])
        rows = {
            "over": merged.users[keys.ID].take(ratings.matrix.columns[entries]),
            "id": merged.block.items[keys.ID].take(merged.item_of(entries)),
            "hidden": np.isin(entries, hidden),
        }
        return merged.without(hidden), pa.table(rows)

    training, tables = histories.changed(split, cluster)
    rows = pa.concat_tables(tables)
    _, [numbers] = keys.unify([pa.table({keys.ID: rows["over"]})], keys.id_order)
    rows = rows.set_column(0, "over", pa.array(numbers))
    hidden = rows["hidden"].to_numpy()
    seen, held_out = (rows.select(["over", "id"]).filter(part) for part in (~hidden, hidden))
    events = Events.of(seen.select([keys.ID]), pa.table({keys.ID: seen["over"]}), None, None)
    users = user_block(merge_events([events], EventRules(keys.ID, "over"), {}))
    return Split(training, seen.to_pandas(), held_out.to_pandas(), users)


def popular_items(histories: Histories, count: int, cluster: Cluster) -> tuple[pd.Series, int]:
    """So many of the items with the most users, and how many items there are."""
    buckets = cluster.tasks_for(64 * histories.census.items, 256 * histories.census.items)

    def counted(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        for block in (parcel.value.block for parcel in parcels):
            table = pa.table({keys.ID: block.items[keys.ID], "users": block.rows.counts})
            yield from (
                Parcel(table.take(rows), key) for key, rows in keys.split(keys.buckets(table, buckets))
            )

    def best(table: pa.Table) -> pa.Table:
        order = [("users_sum", "descending"), (keys.ID, "ascending")]
        return table.sort_by(order).take(np.arange(min(count, table.num_rows)))

    def summed(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        totals = (
            pa.concat_tables(each.value for each in parcels).group_by(keys.ID).aggregate([("users", "sum")])
        )
        yield Parcel((best(totals), totals.num_rows))

    tops, items = zip(*histories.parts.map(counted).shuffle(buckets, summed).gather().values(), strict=True)
    return best(pa.concat_tables(tops))[keys.ID].to_pandas(), sum(items)
