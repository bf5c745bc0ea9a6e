"""Long input, from buckets of users to weighted blocks of items."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from simspark.options.base import named
from simspark.search import csr, keys
from simspark.search.keyed import Keyed, keyed_input, with_roles
from simspark.search.matrix import Pieces, PlanChosen, Planned
from simspark.search.measures import Sums
from simspark.search.options import SearchOptions
from simspark.search.plans import Plan
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import (
    Census,
    EventColumns,
    Histories,
    advise_on_heavy_users,
    read_histories,
)
from simspark.search.ratings.kernels.tables import MOST_LEVELS
from simspark.search.ratings.matrix import HALVES, UNITS, expand
from simspark.search.ratings.scorer import LongScorer, as_levels, distinct_halves
from simspark.search.ratings.weighting import Corpus, weigh_by_item, weigh_by_user
from simspark.search.ridge.plan import Ridge, pooling, without_roles
from simspark.search.searching import CONSTANT, NO_SHARED_USER, TOO_FEW_USERS, Prepared, workload_of
from simspark.search.tile import Block
from simspark.search.workload import Cluster, Size
from simspark.spark.chunks import Chunk
from simspark.spark.table import Table

_USER_BYTES = 64
# For each user that a pair shares, and for each pair.
_KERNEL_SECONDS: dict[object, tuple[float, float]] = {
    "whole": (1e-9, 3e-9),
    "floats": (3e-9, 1e-8),
    "tables": (4e-9, 4e-8),
    Sums.CENTERED: (1e-8, 3e-8),
    Sums.RANKED: (8e-8, 1e-7),
    Sums.SIGNS: (8e-8, 1e-7),
}


def read_long(
    table: Table, options: SearchOptions, cluster: Cluster, rules: EventRules | None = None
) -> tuple[Keyed, Histories]:
    keyed, names = keyed_input(table, options, named(options.over, options.value, options.time))
    keyed = with_roles(keyed, options, (keys.IS_QUERY, keys.IS_CANDIDATE))
    value, time = (name and names[name] for name in (options.value, options.time))
    columns = EventColumns(keyed.keys, names[str(options.over)], value, time)
    histories = read_histories(columns.scan(keyed.table), columns, rules or EventRules.of(options), cluster)
    advise_on_heavy_users(histories.census, options)
    return keyed, histories


def prepare_long(histories: Histories, options: SearchOptions, cluster: Cluster) -> Prepared:
    if options.chosen.sums == Sums.LEARNED:
        return _prepare_ridge(histories, options.without_tables(), cluster)
    census, users = histories.census, histories.census.users
    size, step_seconds = _size(census, options)
    workload = workload_of(options, size, size, float(census.work.sum()), step_seconds)
    options = options.without_tables()
    scorer = LongScorer.of(options, None)
    relevels = _only_order_counts(options) and not (
        census.unit == UNITS[HALVES] and options.weighting == "none"
    )

    def by_user(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for bucket, number, _ in chunks:
            yield Chunk(replace(bucket.block, rows=weigh_by_user(bucket.block.rows, options)), order=number)

    def by_item(block: Block, corpus: Corpus) -> Block:
        return replace(block, rows=weigh_by_item(block, options, users, corpus))

    def assemble(pieces: list[Block]) -> tuple[Block, Any]:
        block = _with_unlisted_reasons(scorer.join(pieces), options)
        block = replace(block, rows=as_levels(block.rows)) if relevels else block
        corpus = Corpus.of(block) if options.weighs_by_corpus else Corpus()
        note = len(block), distinct_halves(block.rows.matrix.values), corpus
        return block if options.weighs_by_corpus else by_item(block, corpus), note

    source = Pieces(histories.parts.map(by_user), assemble)
    planned = Planned.of(source, source, replace(workload, task_bytes=users.total() * _USER_BYTES), cluster)
    sizes, halves, corpora = zip(*planned.queries.notes, strict=True)
    if options.weighs_by_corpus:  # which is known only now
        corpus = sum(corpora, Corpus())
        weighted = planned.queries.changed(lambda block: by_item(block, corpus), cluster)
        planned = Planned(planned.plan, weighted, weighted)
    levels = None if None in halves else frozenset().union(*halves)
    return Prepared(planned, LongScorer.of(options, levels), histories.counts + Counter(items=sum(sizes)))


def _prepare_ridge(histories: Histories, options: SearchOptions, cluster: Cluster) -> Prepared:
    def after(pools: Plan) -> Plan:
        return Ridge(pools.workload, cluster, pools, histories, options)

    try:
        pools = prepare_long(without_roles(histories), pooling(options), cluster)
    except PlanChosen as stop:
        raise PlanChosen(after(stop.plan)) from None
    planned = replace(pools.planned, plan=after(pools.planned.plan))
    return Prepared(planned, LongScorer.of(options, None), pools.counts)


def _only_order_counts(options: SearchOptions) -> bool:
    by_ranks = options.skips_missing and options.chosen.sums in (Sums.RANKED, Sums.SIGNS)
    return by_ranks and not options.weighs_by_corpus


def _size(census: Census, options: SearchOptions) -> tuple[Size, float]:
    """The size as queries or as candidates, and the seconds for one step of the kernel."""
    measure, ratings, work = options.chosen, float(census.ratings.sum()), census.work.sum()
    corated = options.skips_missing and measure.sums != Sums.PRODUCTS
    tabled = corated and census.unit == UNITS[HALVES] and options.weighting == "none"
    tabled |= _only_order_counts(options) and census.levels <= MOST_LEVELS
    plain = not (options.skips_missing or measure.is_correlation or measure.shared_among_items)
    unchanged = census.unit > 0 and options.weighting == "none"
    whole = plain and (unchanged or measure.sets or options.weighting == "binary")
    sent = ratings * (3 if whole or tabled else 10) + census.items * 32
    held = ratings * (12 if whole else 20 if tabled else 32 + 8 * corated)
    held += census.items * (150 + 2 * MOST_LEVELS**2 * tabled)
    kernel = "tables" if tabled else measure.sums if corated else "whole" if whole else "floats"
    step, pair = _KERNEL_SECONDS[kernel]
    loads = census.work / work + census.ratings / ratings
    return Size(census.items, sent, held, loads), step + pair * min(1, census.items**2 / work)


def _with_unlisted_reasons(block: Block, options: SearchOptions) -> Block:
    ratings, measure = block.rows, options.chosen
    constant = np.zeros(len(block), bool)
    if (options.skips_missing and measure.sums != Sums.PRODUCTS) or measure.centered_by == "item":
        values, firsts = expand(ratings.matrix.values), ratings.matrix.starts[:-1]
        constant = np.minimum.reduceat(values, firsts) == np.maximum.reduceat(values, firsts)
    alone = csr.row_steps(ratings.matrix, ratings.user_items) == ratings.counts
    codes = np.select([ratings.counts < options.min_support, alone, constant], [0, 1, 2], -1).astype(np.int8)
    reasons = pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=codes < 0), [TOO_FEW_USERS, NO_SHARED_USER, CONSTANT]
    )
    return replace(block, items=block.items.append_column(keys.UNLISTED, reasons))
