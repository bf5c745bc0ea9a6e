"""From a query's products to its list, best bounds first: what the kernels for the sparse product share."""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, lean_kernel
from simspark.numerics.machine import MASK_BITS, Whole, float_bits, prefetch
from simspark.search.pairs import Rule, SparseTile, judge
from simspark.search.topk import TopK

USERS, SQUARES, SUM = range(3)
LABEL, KIND = range(2)

_BINS, _AHEAD = 256, 10
# A scan ranks its shortlist at so many times k. The new threshold turns most later candidates away.
_ROUND = 12


class Totals(NamedTuple):
    """A pair's score is at most xy * as_query[query] * as_neighbor[candidate >> coarseness]."""

    queries: np.ndarray  # USERS, SQUARES and SUM of each list
    kinds: np.ndarray  # the same, once for each run of candidates that share them
    candidates: np.ndarray  # LABEL and KIND, which are narrow because they are read at random
    as_query: np.ndarray
    as_neighbor: np.ndarray  # the largest of each run of candidates, so that it stays in the cache
    coarseness: int


class Shortlist(NamedTuple):
    """The candidates that have a chance with one query, and scratch space to order them."""

    candidates: np.ndarray
    supports: np.ndarray
    products: np.ndarray
    bounds: np.ndarray
    order: np.ndarray
    bins: np.ndarray


def new_shortlist(size: int) -> Shortlist:
    whole = np.empty((3, size), np.uint32)
    return Shortlist(
        whole[0], whole[1], np.empty(size), np.empty(size), whole[2], np.empty(_BINS + 1, np.int32)
    )


@inlined
def run_at(best: TopK, turn: int, limit: int) -> Whole:
    """The first candidate of a scan's next run. `turn` counts the candidates of the runs before.

    The best neighbours are as a rule the most popular or the least, so a scan begins with some of the first
    and goes on from the end backwards.
    """
    ahead = (_ROUND * best.entries.shape[1] + MASK_BITS - 1) & -MASK_BITS
    return turn if turn < ahead else ((limit - 1) & -MASK_BITS) + ahead - turn


@inlined
def is_due(best: TopK, count: int, turn: int, limit: int) -> bool:
    """Whether to rank the shortlist after this run."""
    return count >= _ROUND * best.entries.shape[1] or turn + MASK_BITS >= limit


@inlined
def admit(
    rule: Rule,
    tile: SparseTile,
    query: int,
    shortlist: Shortlist,
    count: int,
    candidate: int,
    support: int,
    xy: float,
) -> int:
    if support >= rule.min_support and candidate != tile.self_rows[query]:
        shortlist.candidates[count], shortlist.supports[count], shortlist.products[count] = (
            candidate,
            support,
            xy,
        )
        count += 1
    return count


@inlined
def _bin(top: int, bound: float) -> Whole:
    return np.uint32(min(top - (float_bits(bound) >> 47), _BINS - 1))


@lean_kernel
def _order_by_bound(shortlist: Shortlist, count: int) -> None:
    """Nearly sort, best first: then a list fills by appending, and its threshold is high at once."""
    top = 0
    for at in range(count):
        top = max(top, float_bits(shortlist.bounds[at]) >> 47)
    shortlist.bins[:] = 0
    for at in range(count):
        shortlist.bins[_bin(top, shortlist.bounds[at]) + 1] += 1
    for at in range(_BINS):
        shortlist.bins[at + 1] += shortlist.bins[at]
    for at in range(count):
        slot = _bin(top, shortlist.bounds[at])
        shortlist.order[np.uint32(shortlist.bins[slot])] = at
        shortlist.bins[slot] += 1


@lean_kernel
def rank(
    best: TopK, rule: Rule, tile: SparseTile, totals: Totals, query: int, shortlist: Shortlist, count: int
) -> None:
    left, shift = totals.queries[query], np.uint64(totals.coarseness)
    for at in range(count):
        factor = totals.as_query[query] * totals.as_neighbor[shortlist.candidates[at] >> shift]
        # Without an upper bound even a negative product can score well.
        shortlist.bounds[at] = abs(max(shortlist.products[at], 0.0) * factor) if factor < np.inf else np.inf
    _order_by_bound(shortlist, count)
    for turn in range(min(count, _AHEAD)):
        prefetch(totals.candidates, 2 * shortlist.candidates[shortlist.order[turn]])
    for turn, at in enumerate(shortlist.order[:count]):
        if shortlist.bounds[at] >= best.thresholds[query]:
            prefetch(
                totals.candidates, 2 * shortlist.candidates[shortlist.order[min(turn + _AHEAD, count - 1)]]
            )
            tags = totals.candidates[shortlist.candidates[at]]
            right = totals.kinds[tags[KIND]]
            sums = (left[USERS], shortlist.products[at], left[SQUARES], right[SQUARES], left[SUM], right[SUM])
            judge(best, rule, query, np.int64(tags[LABEL]), np.int64(shortlist.supports[at]), sums)
    for at in range(count if tile.mirrored else 0):
        other = np.int64(shortlist.candidates[at])
        bound = (
            max(shortlist.products[at], 0.0)
            * totals.as_neighbor[np.uint64(query) >> shift]
            * totals.as_query[other]
        )
        if not bound < best.thresholds[other]:
            right = totals.queries[other]
            sums = (
                right[USERS],
                shortlist.products[at],
                right[SQUARES],
                left[SQUARES],
                right[SUM],
                left[SUM],
            )
            judge(best, rule, other, np.int64(tile.labels[query]), np.int64(shortlist.supports[at]), sums)
