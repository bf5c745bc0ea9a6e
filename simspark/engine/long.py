"""Long input, from buckets of users to weighted blocks of items: the second shuffle."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from simspark.commands.neighbors.options import NeighborsOptions
from simspark.engine.histories import (
    Census,
    EventColumns,
    Histories,
    advise_on_heavy_users,
    read_histories,
)
from simspark.engine.keyed import Keyed, keyed_input, with_roles
from simspark.engine.plan import BUCKETS, LIST_ENTRY_BYTES, Budget, plan_broadcast, plan_tiles
from simspark.engine.tiles import Blocks
from simspark.kernels import layout
from simspark.kernels.tables import MOST_LEVELS
from simspark.measures.catalog import Sums
from simspark.options.base import named
from simspark.scoring import keys
from simspark.scoring.events import EventRules
from simspark.scoring.long import LongScorer, distinct_halves
from simspark.scoring.ratings import join_users
from simspark.scoring.tile import Block
from simspark.scoring.weighting import Corpus, weigh_by_item, weigh_by_user
from simspark.spark.packed import NOTE, Held, Parcel

# Why an item can have no list, as counted in the manifest.
TOO_FEW_USERS, NO_SHARED_USER, CONSTANT = (
    "unlisted_too_few_users",
    "unlisted_no_shared_user",
    "unlisted_constant",
)

_USER_BYTES = 64


def read_long(
    df: DataFrame, options: NeighborsOptions, budget: Budget, keeps_times: bool = False
) -> tuple[Keyed, Histories]:
    keyed, names = keyed_input(df, options, named(options.over, options.value, options.time))
    keyed = with_roles(keyed, options, (keys.IS_QUERY, keys.IS_CANDIDATE))
    value, time = (name and names[name] for name in (options.value, options.time))
    reading = keyed, EventColumns(names[str(options.over)], value, time), EventRules.of(options, keeps_times)
    histories = read_histories(*reading, budget)
    # How many items and users the rows hold shows only once they are read.
    if isinstance(histories.parts, Held) and _held_bytes(histories.census, options) > 0.8 * budget.usable:
        histories.release()
        histories = read_histories(*reading, budget, may_hold=False)
    advise_on_heavy_users(histories.census, options)
    return keyed, histories


def long_blocks(
    histories: Histories, options: NeighborsOptions, budget: Budget, cleanup: ExitStack
) -> Blocks:
    census, options = histories.census, options.without_tables()
    assigned = None
    if isinstance(histories.parts, Held):
        items = histories.parts.values()[0].block.items
        can_mirror = not {keys.IS_QUERY, keys.IS_CANDIDATE} & set(items.column_names)
        work = float(census.work.sum())
        held = _held_bytes(census, options)
        plan = plan_broadcast(budget, items.num_rows, held, work, LIST_ENTRY_BYTES, options.k, can_mirror)
    else:
        per_rating, per_item = _unit_bytes(census, options)
        per_item += min(options.k, census.items) * LIST_ENTRY_BYTES
        occupied = census.ratings > 0
        memory = census.ratings * per_rating + occupied * census.items / occupied.sum() * per_item
        plan, assigned = plan_tiles(
            budget, census.items, census.work, memory, census.users.total() * _USER_BYTES
        )

    def split(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        for merged, bucket, _ in parcels:
            block = replace(merged.block, rows=weigh_by_user(merged.block.rows, options))
            if assigned is None:
                yield Parcel(block)
                continue
            for number, rows in keys.split(assigned[keys.buckets(block.items, BUCKETS)]):
                yield Parcel(block.take(rows), number, bucket)

    def join(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        if own := list(parcels):
            block, number = (
                own[0].value if len(own) == 1 else join_users([each.value for each in own]),
                own[0].key,
            )
            del own
            yield Parcel(_with_excuses(block, options), number)
            yield Parcel(
                (len(block), distinct_halves(block.rows.matrix.values), Corpus.of(block, options)), NOTE
            )

    joined = histories.parts.map(split).regroup(plan.blocks).map(join)
    cleanup.callback(joined.release)
    sizes, halves, corpora = zip(*joined.notes(), strict=True)
    corpus, users = Corpus(), census.users
    for each in corpora:
        corpus.absorb(each)

    def weigh(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        for block, number, _ in parcels:
            yield Parcel(replace(block, rows=weigh_by_item(block, options, users, corpus)), number)

    weighted = joined.map(weigh)
    scorer = LongScorer.of(options, None if None in halves else frozenset().union(*halves))
    counts = histories.counts + Counter(
        items=sum(sizes), users=users.total(), ratings=int(census.ratings.sum())
    )
    return Blocks(weighted, weighted, scorer, replace(plan, items=sum(sizes)), counts)


def _unit_bytes(census: Census, options: NeighborsOptions) -> tuple[int, int]:
    """What a rating and an item take up in a task, as a query and as a candidate together."""
    measure = options.chosen
    tabled = options.skips_missing and measure.sums != Sums.PRODUCTS
    plain = not (options.skips_missing or measure.is_correlation or measure.shared_among_items)
    as_they_are = census.is_compact and options.weighting == "none" and (plain or tabled)
    return (40 if as_they_are else 72) + 16 * tabled, 300 + 4 * MOST_LEVELS**2 * tabled


def _held_bytes(census: Census, options: NeighborsOptions) -> float:
    per_rating, per_item = _unit_bytes(census, options)
    return (
        float(census.ratings.sum()) * per_rating
        + census.items * per_item
        + census.users.total() * _USER_BYTES
    )


def _with_excuses(block: Block, options: NeighborsOptions) -> Block:
    ratings, values = block.rows, block.rows.matrix.values
    constant = np.zeros(len(block), bool)
    if (
        options.skips_missing and options.chosen.sums != Sums.PRODUCTS
    ) or options.chosen.centered_by == "item":
        firsts = ratings.matrix.starts[:-1]
        constant = np.minimum.reduceat(values, firsts) == np.maximum.reduceat(values, firsts)
    alone = ~layout.has_company(ratings.matrix, ratings.user_items)
    codes = np.select([ratings.counts < options.min_support, alone, constant], [0, 1, 2], -1).astype(np.int8)
    excuses = pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=codes < 0), [TOO_FEW_USERS, NO_SHARED_USER, CONSTANT]
    )
    return replace(block, items=block.items.append_column(keys.EXCUSE, excuses))
