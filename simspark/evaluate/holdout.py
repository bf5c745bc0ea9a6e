"""Taking some events away from the training data: part of each test user's, or all from one moment on."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from simspark.errors import InputError
from simspark.evaluate.options import EvaluateOptions
from simspark.numerics.hashing import scramble
from simspark.search import keys
from simspark.search.links.scorer import user_block
from simspark.search.ratings.events import EventRules, Events, UserBucket, merge_events
from simspark.search.ratings.histories import Histories
from simspark.search.sequences.events import Sequences
from simspark.search.tile import Block
from simspark.search.workload import Cluster
from simspark.spark.chunks import Chunk, Chunks, V

SAMPLE_SEED = 3  # apart from those that choose among a user's items
_RATINGS_SAMPLED = 200_000
_LEAST_EPOCH = 1e8

Part = TypeVar("Part", UserBucket, Sequences)


@dataclass(frozen=True)
class Split:
    """The test users are on the driver, numbered from 0 in the column `over`."""

    training: Histories
    users: Block  # with the items that they have in training
    held_out: pd.DataFrame
    groups: pd.DataFrame  # each user's, from training; without --group there is one
    moment: float | None = None  # the first that is held out, if it is one for all users

    @property
    def seen(self) -> pd.DataFrame:
        edges = self.users.rows
        over = np.repeat(edges.ids[keys.ID].to_numpy(), np.diff(edges.matrix.indptr))
        return pa.table({"over": over, "id": edges.items[keys.ID].take(edges.matrix.indices)}).to_pandas()


def by_user(histories: Histories, options: EvaluateOptions, cluster: Cluster) -> Split:
    seed, share, by_time = options.seed, options.holdout, options.time is not None
    trouble = "have two items or more, so there is too little to hold out. Check --id and --over."
    is_tested = sampled_users(
        histories.parts, lambda merged: merged.block.rows.user_items >= 2, options, trouble
    )

    def split(merged: UserBucket) -> tuple[UserBucket, pa.Table]:
        tested, counts = is_tested(merged), merged.block.rows.user_items.astype(np.int64)
        taken = np.clip(np.rint(counts * share), 1, np.maximum(counts - 1, 1)).astype(np.int64)
        hidden = merged.beyond(counts - tested * taken, seed, by_time)
        # Without roles, every item has a list and may be listed.
        plain = replace(merged, block=replace(merged.block, items=keys.identity(merged.block.items)))
        return plain.without(hidden), _rows_of(merged, tested, hidden)

    return _split(*histories.changed(split, cluster))


def by_time(
    histories: Histories, options: EvaluateOptions, read_before: Callable[[float], Histories]
) -> Split:
    """The training data is read anew, since later repeats have changed the values of earlier pairs."""
    times = sampled_ratings(histories, lambda bucket: np.asarray(bucket.times))
    moment = float(np.quantile(times, 1 - options.holdout, method="higher"))

    def late(merged: UserBucket) -> np.ndarray:
        assert merged.times is not None
        return np.flatnonzero(merged.times >= moment)

    def straddles(merged: UserBucket) -> np.ndarray:
        ratings = merged.block.rows
        later = np.bincount(ratings.matrix.indices[late(merged)], minlength=len(ratings.users))
        return (later > 0) & (later < ratings.user_items)

    trouble = (
        f"have items both before and after {moment_in_words(moment)}, as --split time needs. "
        "For baskets or sessions, use --split user."
    )
    is_tested = sampled_users(histories.parts, straddles, options, trouble)
    tables = _from_each(histories, lambda merged: _rows_of(merged, is_tested(merged), late(merged)))
    return replace(_split(read_before(moment), tables), moment=moment)


def moment_in_words(moment: float) -> str:
    if abs(moment) < _LEAST_EPOCH:
        return f"step {moment:g}"
    return f"{datetime.datetime.fromtimestamp(moment, datetime.UTC):%Y-%m-%d %H:%M:%S} UTC"


def _from_each(histories: Histories, look: Callable[[UserBucket], V]) -> list[V]:
    return histories.parts.map(lambda chunks: (Chunk(look(each.value)) for each in chunks)).values()


def sampled_ratings(histories: Histories, cells: Callable[[UserBucket], np.ndarray]) -> np.ndarray:
    """The cells, such as values or times, of a sample of the ratings that no plan changes."""
    share = _RATINGS_SAMPLED / histories.census.ratings.sum()

    def sample(bucket: UserBucket) -> np.ndarray:
        ratings = bucket.block.rows
        items = np.repeat(keys.id_hashes(bucket.block.items, 1), ratings.counts)
        hashes = scramble(items + keys.id_hashes(bucket.users)[ratings.matrix.indices])
        return cells(bucket)[hashes < share * 2.0**64]

    return np.concatenate(_from_each(histories, sample))


def sampled_users(
    parts: Chunks[Part], can_test: Callable[[Part], np.ndarray], options: EvaluateOptions, trouble: str
) -> Callable[[Part], np.ndarray]:
    """A function that tells which of a bucket's users are tested."""
    seed, most = options.seed + SAMPLE_SEED, options.test_users
    lowest = parts.map_values(
        lambda part: np.unique(keys.id_hashes(part.users, seed)[can_test(part)])[:most]
    ).values()
    drawn = np.unique(np.concatenate(lowest))[:most]
    if len(drawn) < 2:
        raise InputError(f"Fewer than two values of {options.over!r} {trouble}")
    last = drawn[-1]
    return lambda merged: can_test(merged) & (keys.id_hashes(merged.users, seed) <= last)


def _rows_of(merged: UserBucket, tested: np.ndarray, hidden: np.ndarray) -> pa.Table:
    users = merged.block.rows.matrix.indices
    entries = np.flatnonzero(tested[users])
    items = _grouped(merged.block.items).take(merged.item_of(entries))
    return items.add_column(0, "over", merged.users[keys.ID].take(users[entries])).append_column(
        "hidden", pa.array(np.isin(entries, hidden))
    )


def _grouped(items: pa.Table) -> pa.Table:
    groups = items[keys.GROUP] if keys.GROUP in items.column_names else np.zeros(items.num_rows, np.int8)
    return pa.table({keys.GROUP: groups, keys.ID: items[keys.ID]})


def _split(training: Histories, tables: list[pa.Table]) -> Split:
    """A user who is in several groups has one history here, as in `recommend`."""
    rows = pa.concat_tables(tables)
    _, [numbers] = keys.unify([pa.table({keys.ID: rows["over"]})], keys.id_order)
    rows = rows.set_column(0, "over", pa.array(numbers))
    hidden = rows["hidden"].to_numpy()
    seen, held_out = (rows.select(["over", "id"]).filter(part) for part in (~hidden, hidden))
    events = Events.of(seen.select([keys.ID]), pa.table({keys.ID: seen["over"]}), None, None)
    users = user_block(merge_events([events], EventRules(keys.ID, "over", "max"), {}))
    groups = rows.select(["over", keys.GROUP]).filter(~hidden).to_pandas().drop_duplicates()
    return Split(training, users, held_out.to_pandas().drop_duplicates(), groups)


def popular_items(
    histories: Histories, count: int, groups: Sequence[object], cluster: Cluster
) -> tuple[pd.DataFrame, int]:
    """So many of each of these groups' items with the most users, in order; and how many ids there are."""
    buckets = cluster.tasks_for(64 * histories.census.items, 256 * histories.census.items)

    def counted(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for block in (chunk.value.block for chunk in chunks):
            table = _grouped(block.items).append_column("users", pa.array(block.rows.counts))
            yield from (
                Chunk(table.take(rows), key) for key, rows in keys.split(keys.buckets(table, buckets))
            )

    def best(table: pa.Table) -> pa.Table:
        table = table.sort_by([("users_sum", "descending"), (keys.ID, "ascending")])
        own = table[keys.GROUP].to_pandas()
        return table.filter((own.isin(groups) & (own.groupby(own).cumcount() < count)).to_numpy())

    def summed(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        table = pa.concat_tables(each.value for each in chunks)
        totals = table.group_by([keys.GROUP, keys.ID]).aggregate([("users", "sum")])
        yield Chunk((best(totals), len(totals[keys.ID].unique())))

    tops, items = zip(*histories.parts.map(counted).shuffle(buckets, summed).values(), strict=True)
    return best(pa.concat_tables(tops)).to_pandas(), sum(items)
