"""The sparse product for a query that meets few of many candidates, most of them through one user.

Such a query's *steps*, one for each user and candidate, are first laid end to end. They are added into a
small table in which candidates may collide, so a cell can only overstate a pair's bound. Even so few steps
can reach the list, and only those are summed pair by pair, in their own order.
"""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, lean_kernel
from simspark.numerics.machine import MASK_BITS, lowest_bit, mask_at_least
from simspark.search.pairs import Rule, Slots, SparseTile, close_slots, new_slots, slot_of
from simspark.search.ratings.kernels.ranking import Shortlist, Totals, admit, rank
from simspark.search.topk import TopK

_CELLS_PER_STEP, _MOST_CELLS = 4, 1 << 16
_TAKEN = np.float32(np.nan)  # reaches no cut
_EPSILON, _TINY = float(np.finfo(np.float32).eps), float(np.finfo(np.float32).tiny)


class Steps(NamedTuple):
    candidates: np.ndarray
    products: np.ndarray
    bounds: np.ndarray
    cells: np.ndarray
    slots: Slots
    sums: np.ndarray  # the support and product of each slot


def new_steps(size: int) -> Steps:
    steps = np.empty(size, np.uint32), np.empty(size), np.empty(size + MASK_BITS, np.float32)
    return Steps(*steps, np.zeros(_MOST_CELLS, np.float32), new_slots(size), np.zeros((size, 2)))


@inlined
def _power_of_two(least: int) -> int:
    size = 64
    while size < least:
        size *= 2
    return size


@lean_kernel
def _fill_bounds(totals: Totals, query: int, steps: Steps, count: int) -> None:
    """All steps of a candidate get the same bound, so a cut by bounds never splits a pair."""
    cells, shift = steps.cells[: _power_of_two(_CELLS_PER_STEP * count)], np.uint64(totals.coarseness)
    # The margins cover whatever float32 rounds away.
    mask, factor = np.uint32(len(cells) - 1), totals.as_query[query] * (1 + (count + 2) * _EPSILON)
    for at in range(count):
        share = max(steps.products[at], 0.0) * factor * totals.as_neighbor[steps.candidates[at] >> shift]
        steps.bounds[at] = share + _TINY if share < np.inf else np.inf
    for at in range(count):
        cells[steps.candidates[at] & mask] += steps.bounds[at]
    for at in range(count):
        steps.bounds[at] = cells[steps.candidates[at] & mask]
    cells[:] = 0


@lean_kernel
def _cut(bounds: np.ndarray, wanted: int, threshold: float) -> float:
    """A bound over `threshold` that `wanted` steps reach, and not many more; or else `threshold`."""
    low, high = max(threshold, 0.0), 0.0
    for at in range(0, len(bounds), 8):
        high = bounds[at] if bounds[at] > high else high
    for _ in range(6):
        middle, reach = np.float32(0.6 * low + 0.4 * high), np.int32(0)
        for at in range(len(bounds)):
            reach = np.int32(reach + (bounds[at] >= middle))
        if reach < wanted or middle <= threshold:
            high = float(middle)
        else:
            threshold = low = float(middle)
            if reach < wanted * 1.2:
                break
    return threshold


@lean_kernel
def _take(steps: Steps, count: int, cut: float, slots: Slots) -> int:
    """Sum the steps that reach the cut, and say how many slots they fill."""
    used = np.int64(0)
    steps.bounds[count : count + MASK_BITS] = _TAKEN
    for first in range(0, count, MASK_BITS):
        chosen = mask_at_least(steps.bounds, first, np.float32(cut))
        while chosen:
            at, chosen = np.uint64(first) + lowest_bit(chosen), chosen & (chosen - 1)
            slot, used = slot_of(slots, used, steps.candidates[at])
            steps.sums[slot, 0] += 1
            steps.sums[slot, 1] += steps.products[at]
            steps.bounds[at] = _TAKEN
    return close_slots(slots, used, 0)


@lean_kernel
def rank_steps(
    best: TopK,
    rule: Rule,
    tile: SparseTile,
    totals: Totals,
    query: int,
    shortlist: Shortlist,
    steps: Steps,
    count: int,
) -> None:
    """Take the highest bounds first, until the list's threshold is above all that are left."""
    sums, wanted = steps.sums, 3 * best.entries.shape[1] // 2
    # A mirrored pair may be wanted for the candidate's list alone.
    if tile.mirrored or count <= wanted:
        steps.bounds[:count], wanted = np.inf, count + 1
    else:
        _fill_bounds(totals, query, steps, count)
    while True:
        cut = _cut(steps.bounds[:count], wanted, best.thresholds[query])
        # A small hash table stays in the cache.
        buckets = steps.slots.buckets[: _power_of_two(max(16 * min(wanted, count), count // 4))]
        slots, admitted = Slots(steps.slots.candidates, buckets, steps.slots.chain), np.int64(0)
        for slot in range(_take(steps, count, cut, slots)):
            admitted = admit(
                rule, tile, query, shortlist, admitted, slots.candidates[slot], sums[slot, 0], sums[slot, 1]
            )
            sums[slot, 0] = sums[slot, 1] = 0
        rank(best, rule, tile, totals, query, shortlist, admitted)
        if cut <= best.thresholds[query]:
            return
        wanted *= 2
