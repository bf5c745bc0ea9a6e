"""Running the plan: every block of queries against every block of candidates, in pandas UDFs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

from simspark.engine.plan import Plan
from simspark.scoring import keys
from simspark.scoring.lists import Lists, merge
from simspark.scoring.search import Search
from simspark.scoring.tile import Block, Scorer
from simspark.spark.packed import NOTE, Held, Packed, Parcel, Parts, Step

ENTRIES_PER_PARCEL = 250_000

Strip = Callable[[Block, Iterable[Block]], Iterable[Parcel]]


@dataclass(frozen=True)
class Blocks:
    """Blocks ready to score, each under its number as the key."""

    queries: Parts
    candidates: Parts  # the same object, unless they come from a second table
    scorer: Scorer
    plan: Plan
    counts: Counter[str]
    details: dict[str, Any] = field(default_factory=dict)


def find_lists(spark: SparkSession, blocks: Blocks, search: Search) -> Packed:
    """Parcels of finished `Lists`, with a note of counts for each."""
    queries, candidates = blocks.queries, blocks.candidates
    if isinstance(queries, Packed) and isinstance(candidates, Packed):
        queries, candidates = queries.map(_only(keys.IS_QUERY)), candidates.map(_only(keys.IS_CANDIDATE))
        return in_strips(
            queries, candidates, blocks.plan.blocks, lambda *sides: _finished(search.across(*sides), search.k)
        )
    assert isinstance(queries, Held)
    assert isinstance(candidates, Held)
    if blocks.plan.mirrored:
        return _mirrored(spark, queries.values()[0], blocks.plan.tasks, search)
    return _broadcast(spark, queries.values()[0], candidates.values()[0], blocks.plan.tasks, search)


def _broadcast(spark: SparkSession, mine: Block, others: Block, tasks: int, search: Search) -> Packed:
    """Each task takes its share of the queries past all candidates. Nothing is shuffled or merged."""
    queries, candidates = mine.only(keys.IS_QUERY), others.only(keys.IS_CANDIDATE)

    def work(task: int) -> Iterator[Parcel]:
        # Dealing them out by size gives every task its part of the heavy items.
        share = (
            queries
            if tasks == 1
            else queries.take(np.sort(np.argsort(-queries.sizes, kind="stable")[task::tasks]))
        )
        return _finished(search.across(share, [candidates]), search.k)

    return Packed.of_tasks(spark, tasks, work)


def _mirrored(spark: SparkSession, block: Block, tasks: int, search: Search) -> Packed:
    """Half the work, for one shuffle of tasks x items x k entries."""
    if tasks == 1:
        return Packed.of_tasks(spark, 1, lambda task: _finished([search.within(block, 0, 1)], search.k))
    queries_each = -(-len(block) // tasks)

    def work(task: int) -> Iterable[Parcel]:
        parts = search.within(block, task, tasks).parts(queries_each)
        return (Parcel(part, key) for key, part in enumerate(parts))

    def merged(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        for first in parcels:
            lists = reduce(partial(merge, k=search.k), (parcel.value for parcel in parcels), first.value)
            yield from _finished([lists], search.k)

    return Packed.of_tasks(spark, tasks, work).regroup(tasks).map(merged)


def in_strips(queries: Packed, candidates: Packed, blocks: int, work: Strip) -> Packed:
    """A task keeps one block of queries while every block of candidates streams past.

    The shuffle carries the candidates once for each block. Partial lists merge inside the task.
    """

    def strip(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        first = next(parcels, None)
        if first is not None and first.order == -1:
            yield from work(first.value, map(_value, parcels))

    return queries.ordered(-1).union(candidates.copies(blocks)).regroup(blocks).map(strip)


def _only(role: str) -> Step:
    return lambda parcels: (Parcel(block.only(role), number) for block, number, _ in parcels)


def _value(parcel: Parcel) -> Block:
    return parcel.value


def _finished(found: Iterable[Lists], k: int) -> Iterator[Parcel]:
    counts: Counter[str] = Counter()
    for lists in chain.from_iterable(each.parts(max(1, ENTRIES_PER_PARCEL // k)) for each in found):
        sizes = lists.sizes
        counts.update(queries=len(sizes), listed=int(np.count_nonzero(sizes)), pairs=int(sizes.sum()))
        if keys.EXCUSE in lists.queries.column_names:
            counts.update(lists.queries[keys.EXCUSE].filter(sizes == 0).drop_null().to_pylist())
        yield Parcel(lists)
    yield Parcel(counts, NOTE)
