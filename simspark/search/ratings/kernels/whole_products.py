"""The sparse product of stars and clicks.

Whole numbers sum exactly in any order, so this gives the bits of `products.score_products`, with narrower
numbers and with vector instructions over the popular items.
"""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.numerics.machine import LANES, MASK_BITS, Whole, add_lanes, lowest_bit, prefetch
from simspark.search.csr import CSR
from simspark.search.pairs import MOST_SCATTERED, Rule, SparseTile, is_scattered, span
from simspark.search.ratings.kernels.ranking import (
    Shortlist,
    Totals,
    admit,
    is_due,
    new_shortlist,
    rank,
    run_at,
)
from simspark.search.ratings.kernels.scattered import Steps, new_steps, rank_steps
from simspark.search.topk import TopK

# A dense byte costs about this many times less than a sparse entry.
_DENSE_GAIN = 14
_LONGEST_HEAD = 8192
_LINES_AHEAD = 32

Scales = tuple[float, float]  # from a product to its bound: in the query's list, and in the candidate's


class UserRows(NamedTuple):
    """Each user's row: a dense head over the most popular candidates, then a sparse tail."""

    indptr: np.ndarray  # in words: user u's head starts at [2u], and the tail at [2u + 1]
    words: np.ndarray  # a tail's word is candidate << 8 | value
    cells: np.ndarray  # the same memory as bytes: a head's values, 0 where absent
    top: int  # the largest value, in queries too
    unit: float  # what a product of 1 stands for


def user_rows(users: CSR, top: int, unit: float) -> UserRows:
    """Values must lie in 1..top."""
    starts = _choose_heads(users)
    words = np.zeros(starts[-1], np.uint32)
    rows = UserRows(starts, words, words.view(np.uint8), top, unit)
    _fill(users, rows)
    return rows


@kernel
def _choose_heads(users: CSR) -> np.ndarray:
    """Give each user the head that saves the most."""
    starts = np.zeros(2 * len(users.indptr) - 1, np.uint32)
    for user in range(len(users.indptr) - 1):
        columns = users.indices[users.indptr[user] : users.indptr[user + 1]]
        length = held = saving = 0
        for at in range(len(columns)):
            reach = (columns[at] // LANES + 1) * LANES
            if reach > min(_LONGEST_HEAD, _DENSE_GAIN * len(columns)):
                break
            gain = (at + 1) * _DENSE_GAIN - reach - LANES
            if gain > saving:
                length, held, saving = reach, at + 1, gain
        starts[2 * user + 1] = starts[2 * user] + length // 4
        starts[2 * user + 2] = starts[2 * user + 1] + len(columns) - held
    return starts


@lean_kernel
def _fill(users: CSR, rows: UserRows) -> None:
    for user in range(len(users.indptr) - 1):
        head = rows.cells[4 * rows.indptr[2 * user] :]
        tail = rows.words[rows.indptr[2 * user + 1] : rows.indptr[2 * user + 2]]
        split = users.indptr[user + 1] - len(tail)
        for at in range(np.uint64(users.indptr[user]), np.uint64(split)):
            head[users.indices[at]] = users.data[at]
        columns, values = users.indices[split:], users.data[split:]
        for at in range(len(tail)):
            tail[at] = columns[at] << 8 | values[at]


@inlined
def _look_ahead(users: UserRows, columns: np.ndarray, entry: int, lanes: int) -> None:
    """Memory is the bottleneck. Entries run on into the next query's, which often comes next."""
    if entry + 12 < len(columns):
        prefetch(users.indptr, 2 * columns[entry + 12])
        user = np.uint64(2 * columns[entry + 2])
        head, tail, end = (
            users.indptr[user],
            users.indptr[user + np.uint64(1)],
            users.indptr[user + np.uint64(2)],
        )
        for word in range(head, min(tail, head + min(lanes // 4, 16 * _LINES_AHEAD)), 16):
            prefetch(users.words, word)
        for word in range(
            tail, min(end + 15, tail + 8 * _LINES_AHEAD) if 4 * (tail - head) < lanes else 0, 16
        ):
            prefetch(users.words, word)


@lean_kernel
def _add_up(
    tile: SparseTile, query: int, users: UserRows, lanes: tuple[np.ndarray, np.ndarray], sums: np.ndarray
) -> None:
    """Heads are summed in narrow lanes, which are emptied into `sums` before they can overflow."""
    start, stop, limit = span(tile, query)
    columns, (products, supports) = tile.queries.indices, lanes
    whole_lanes, end_word = (limit + LANES - 1) // LANES * LANES, np.uint32(limit << 8)
    run = min(255, 65535 // (users.top * users.top))
    for first in range(start, stop, run):
        reach = 0
        for entry in range(first, min(first + run, stop)):
            _look_ahead(users, columns, entry, whole_lanes)
            bounds, x = users.indptr[2 * columns[entry] :], np.uint16(tile.queries.data[entry])
            head, length = (
                users.cells[4 * bounds[0] :],
                min(4 * (np.int64(bounds[1]) - bounds[0]), whole_lanes),
            )
            for at in range(0, length, LANES):
                add_lanes(products, supports, head, at, x)
            reach = max(reach, length)
            for word in users.words[bounds[1] : bounds[2]]:
                if word >= end_word:
                    break
                sums[np.uint32(word >> 8)] += (np.int64(x) << 32) * np.int64(word & 255) + 1
        for at in range(min(reach, limit)):
            sums[at] += np.int64(products[at]) << 32 | supports[at]
        products[:reach], supports[:reach] = 0, 0


@lean_kernel
def _lay_out(tile: SparseTile, query: int, users: UserRows, steps: Steps) -> int:
    """A scattered query's steps, and their count."""
    (start, stop, limit), columns, count = span(tile, query), tile.queries.indices, 0
    for entry in range(start, stop):
        _look_ahead(users, columns, entry, limit)
        bounds, x = users.indptr[2 * columns[entry] :], tile.queries.data[entry] * users.unit
        head = users.cells[4 * bounds[0] : 4 * bounds[1]][:limit]
        for candidate in range(len(head)):
            steps.candidates[np.uint32(count)], steps.products[np.uint32(count)] = (
                candidate,
                x * head[candidate],
            )
            count += head[candidate] > 0
        tail = users.words[bounds[1] : bounds[2]]
        while tile.mirrored and len(tail) and tail[-1] >> 8 >= limit:
            tail = tail[:-1]
        candidates, products = steps.candidates[count:], steps.products[count:]
        for at in range(len(tail)):
            candidates[at], products[at] = tail[at] >> 8, x * np.int32(tail[at] & 255)
        count += len(tail)
    return count


@inlined
def _promising(
    best: TopK, tile: SparseTile, totals: Totals, query: int, first: int, sums: np.ndarray, scales: Scales
) -> Whole:
    """`products.is_promising` for a run of candidates at once, as a mask."""
    (scale, mirror_scale), threshold, mask = scales, best.thresholds[query], np.uint64(0)
    if tile.mirrored:
        factors, thresholds = totals.as_query[first:], best.thresholds[first:]
        for at in range(np.uint64(len(sums))):
            product = np.float64(np.int32(sums[at] >> 32))
            is_hopeless = (product * scale < threshold) & (
                product * mirror_scale * factors[at] < thresholds[at]
            )
            mask |= np.uint64(not is_hopeless) << at
    else:
        for at in range(np.uint64(len(sums))):
            mask |= np.uint64(not np.int32(sums[at] >> 32) * scale < threshold) << at
    return np.int64(mask)


def _aligned_lanes(kind: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room: np.ndarray = np.zeros(_LONGEST_HEAD + 64, kind)
    return room[-room.ctypes.data % 64 // room.itemsize :]


def score_whole_products(best: TopK, rule: Rule, tile: SparseTile, users: UserRows, totals: Totals) -> None:
    size, lanes = len(tile.labels), (_aligned_lanes(np.uint16), _aligned_lanes(np.uint8))
    steps = new_steps(4 * MOST_SCATTERED)  # a word of a head holds four
    factors = np.repeat(totals.as_neighbor, 1 << totals.coarseness)
    of_runs = users.unit * np.maximum.reduceat(factors, np.arange(0, size, MASK_BITS))
    scratch = new_shortlist(size), steps, lanes, np.zeros(size, np.int64)
    _score(best, rule, tile, users, totals, of_runs, scratch)


@lean_kernel
def _score(
    best: TopK,
    rule: Rule,
    tile: SparseTile,
    users: UserRows,
    totals: Totals,
    run_factors: np.ndarray,
    scratch: tuple[Shortlist, Steps, tuple[np.ndarray, np.ndarray], np.ndarray],
) -> None:
    shortlist, steps, lanes, sums = scratch  # a sum is product << 32 | support
    for query in tile.query_rows:
        if is_scattered(tile, query, users.indptr, 2):
            rank_steps(best, rule, tile, totals, query, shortlist, steps, _lay_out(tile, query, users, steps))
            continue
        _add_up(tile, query, users, lanes, sums)
        limit, count = np.int64(span(tile, query)[2]), np.int64(0)
        mirror_scale = users.unit * totals.as_neighbor[query >> totals.coarseness] if tile.mirrored else 0.0
        for turn in range(0, limit, MASK_BITS):
            first = run_at(best, turn, limit)
            run = sums[first : min(first + MASK_BITS, limit)]
            scales = totals.as_query[query] * run_factors[first // MASK_BITS], mirror_scale
            chosen = _promising(best, tile, totals, query, first, run, scales)
            while chosen:
                at, chosen = lowest_bit(chosen), chosen & (chosen - 1)
                support, product = np.uint32(run[at]), (run[at] >> 32) * users.unit
                count = admit(rule, tile, query, shortlist, count, first + np.int64(at), support, product)
            for at in range(np.uint64(len(run))):
                run[at] = 0
            if is_due(best, count, turn, limit):
                rank(best, rule, tile, totals, query, shortlist, count)
                count = np.int64(0)
