"""From a pair's sums to a place in a list: what all the kernels for long input share.

A pair's sums are (n, xy, xx, yy, x, y), as `formulas` describes them.

Each kernel visits one query's users, and each user's candidates, in a fixed order. Candidates are numbered
by falling popularity, so the busiest accumulators share the cache. When queries and candidates are the
same items (`mirrored`), a query meets only the candidates before it and each pair serves both lists.
"""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, lean_kernel
from simspark.numerics.machine import Whole, call_formula, prefetch
from simspark.search.csr import CSR
from simspark.search.topk import TopK, insert

PairSums = tuple[float, float, float, float, float, float]
MOST_CANDIDATES = 1 << 24  # of one block: kernels pack a candidate and a value into 32 bits

MOST_SCATTERED = 1 << 16

_BUCKETS = 1 << 15


class Rule(NamedTuple):
    formula: int  # from machine.formula_address
    p: float
    q: float
    shrinkage: float = 0.0
    min_support: int = 1
    highest: float = np.inf  # that the formula can give


class SparseTile(NamedTuple):
    queries: CSR  # a row for each list; columns are users
    query_rows: np.ndarray  # the lists that this task works on
    self_rows: np.ndarray  # each query's own number among the candidates, or -1
    labels: np.ndarray  # each candidate's neighbour number
    mirrored: bool


@inlined
def evaluate(rule: Rule, sums: PairSums) -> float:
    n, xy, xx, yy, x, y = sums
    return call_formula(rule.formula, (n, xy, xx, yy, x, y, rule.p, rule.q))


@inlined
def swapped(sums: PairSums) -> PairSums:
    n, xy, xx, yy, x, y = sums
    return n, xy, yy, xx, y, x


@inlined
def judge(best: TopK, rule: Rule, query: int, neighbor: int, support: int, sums: PairSums) -> None:
    raw = evaluate(rule, sums)
    merit = raw * (support / (support + rule.shrinkage)) if rule.shrinkage else raw
    if merit >= best.thresholds[query]:
        insert(best, query, neighbor, merit, raw, support)


@lean_kernel
def judge_pair(
    best: TopK, rule: Rule, tile: SparseTile, query: int, candidate: int, support: int, sums: PairSums
) -> None:
    judge(best, rule, query, np.int64(tile.labels[candidate]), support, sums)
    if tile.mirrored:
        judge(best, rule, candidate, np.int64(tile.labels[query]), support, swapped(sums))


@inlined
def has_a_chance(best: TopK, rule: Rule, tile: SparseTile, query: int, candidate: int, support: int) -> bool:
    """Whether even the highest score would survive the shrinkage."""
    threshold = (
        min(best.thresholds[query], best.thresholds[candidate]) if tile.mirrored else best.thresholds[query]
    )
    wanted = support >= rule.min_support and candidate != tile.self_rows[query]
    return rule.highest * support >= threshold * (support + rule.shrinkage) and wanted


@inlined
def span(tile: SparseTile, query: int) -> tuple[int, int, Whole]:
    """Where the query's entries start and stop, and the first candidate that it does not meet."""
    limit = query if tile.mirrored else len(tile.labels)
    return tile.queries.indptr[query], tile.queries.indptr[query + 1], np.uint32(limit)


@inlined
def look_ahead(users: np.ndarray, entry: int, stop: int, starts: np.ndarray, columns: np.ndarray) -> None:
    """Users' rows lie scattered in memory: fetch them while earlier ones are summed."""
    if entry + 10 < stop:
        prefetch(starts, users[entry + 10])
    if entry + 3 < stop:
        for line in range(4):
            prefetch(columns, starts[users[entry + 3]] + 16 * line)


class Slots(NamedTuple):
    """Where a query keeps its running sums.

    As a rule a candidate's slot is its number. A query that meets few of many candidates hands slots out
    in turn, through a small hash table, so that its sums stay in the cache and need no long scan.
    """

    candidates: np.ndarray  # of each slot
    buckets: np.ndarray  # the newest slot of each hash, plus 1
    chain: np.ndarray  # the one before it


def new_slots(size: int) -> Slots:
    return Slots(np.empty(size, np.uint32), np.zeros(_BUCKETS, np.uint32), np.empty(size, np.uint32))


@inlined
def is_scattered(tile: SparseTile, query: int, starts: np.ndarray, step: int) -> bool:
    """Whether the query meets few of many candidates. User u's row starts at starts[step * u]."""
    start, stop, limit = span(tile, query)
    room = min(limit // 4, MOST_SCATTERED)
    for user in tile.queries.indices[start:stop]:
        room -= np.int64(starts[step * (user + 1)]) - np.int64(starts[step * user])
        if room < 0:
            break
    return room >= 0


@inlined
def first_count(tile: SparseTile, query: int, starts: np.ndarray) -> Whole:
    """0 if the query is to hand out slots, else -1."""
    return np.int64(is_scattered(tile, query, starts, 1)) - 1


@inlined
def slot_of(slots: Slots, count: int, candidate: int) -> tuple[Whole, int]:
    """The candidate's slot, and the new count of slots."""
    slot = np.uint32(candidate)
    if count >= 0:
        bucket = np.uint32(candidate & (len(slots.buckets) - 1))
        link = slots.buckets[bucket]
        while link and slots.candidates[np.uint32(link - 1)] != candidate:
            link = slots.chain[np.uint32(link - 1)]
        if link:
            slot = np.uint32(link - 1)
        else:
            slot, count = np.uint32(count), count + 1
            slots.candidates[slot], slots.chain[slot] = candidate, slots.buckets[bucket]
            slots.buckets[bucket] = count
    return slot, count


@inlined
def close_slots(slots: Slots, count: int, limit: int) -> Whole:
    """Ready the hash table for the next query, and say how many slots to visit."""
    for slot in range(count):
        slots.buckets[np.uint32(slots.candidates[slot] & (len(slots.buckets) - 1))] = 0
    return count if count >= 0 else np.int64(limit)


@inlined
def candidate_in(slots: Slots, count: int, slot: int) -> Whole:
    return slots.candidates[np.uint64(slot)] if count >= 0 else np.uint32(slot)
