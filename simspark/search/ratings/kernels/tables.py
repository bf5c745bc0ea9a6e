"""Correlations of stars, from how often each two levels occur together in a pair's shared users.

Tables are filled one pair at a time, then finished many at a time, with one vector lane for each pair.
"""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.search.csr import CSR
from simspark.search.pairs import (
    Rule,
    Slots,
    SparseTile,
    candidate_in,
    close_slots,
    first_count,
    has_a_chance,
    judge_pair,
    look_ahead,
    new_slots,
    slot_of,
    span,
)
from simspark.search.ratings.kernels.corated import RANKED, SIGNS
from simspark.search.topk import TopK

_LEVEL_BITS = 4
MOST_LEVELS = 1 << _LEVEL_BITS

_BATCH = 80
_N, _XY, _XX, _YY, _UNTIED, _SPARE = range(6)


class Levelled(NamedTuple):
    """Users' rows. The queries' values are places in `levels`."""

    indptr: np.ndarray
    words: np.ndarray  # candidate << _LEVEL_BITS | the value's place in `levels`
    levels: np.ndarray


def levelled(users: CSR, places: np.ndarray, levels: np.ndarray) -> Levelled:
    """From each value's place in `levels`. The columns are used up."""
    words = users.indices
    words <<= np.uint32(_LEVEL_BITS)
    words |= places
    return Levelled(users.indptr, words, levels)


@kernel
def place_among_levels(starts: np.ndarray, values: np.ndarray, places: np.ndarray) -> bool:
    """Write how many of its row's distinct values are below each. False if a row has over MOST_LEVELS."""
    levels = np.empty(MOST_LEVELS)
    for row in range(len(starts) - 1):
        levels[:], count = np.inf, 0
        for value in values[starts[row] : starts[row + 1]]:
            seen = 0
            for level in range(count):
                seen += levels[level] == value
            if not seen:
                if count == MOST_LEVELS:
                    return False
                levels[count], count = value, count + 1
        for at in range(starts[row], starts[row + 1]):
            below = 0
            for level in range(MOST_LEVELS):
                below += levels[level] < values[at]
            places[at] = below
    return True


class _Batch(NamedTuple):
    candidates: np.ndarray
    cells: np.ndarray  # (x level * levels + y level, pair)
    sums: np.ndarray
    xs: np.ndarray  # (level, pair), like the next
    ys: np.ndarray


@inlined
def _to_scores(
    counts: np.ndarray, levels: np.ndarray, ranked: bool, sums: np.ndarray, squares: int, width: int
) -> None:
    """Replace each level's count by its centred rank or value, scaled to stay whole, and sum the squares."""
    for level in range(0 if ranked else len(levels)):
        for pair in range(width):
            sums[_SPARE, pair] += counts[level, pair] * levels[level]
    for level in range(len(levels)):
        row, value, ns, spare, total = counts[level], levels[level], sums[_N], sums[_SPARE], sums[squares]
        for pair in range(width):
            count, n, running = row[pair], ns[pair], spare[pair]
            score = 2 * running + count - n if ranked else n * value - running
            row[pair], spare[pair] = score, running + count * ranked
            total[pair] += count * score * score
    sums[_SPARE] = 0


@lean_kernel
def _centered_sums(batch: _Batch, levels: np.ndarray, ranked: bool, width: int) -> None:
    size, (_, cells, sums, xs, ys) = len(levels), batch
    for a in range(size):
        for b in range(size):
            for pair in range(width):
                xs[a, pair] += cells[a * size + b, pair]
                ys[b, pair] += cells[a * size + b, pair]
    _to_scores(xs, levels, ranked, sums, _XX, width)
    _to_scores(ys, levels, ranked, sums, _YY, width)
    # Each cell is added together with its mirror image, so that swapping the items changes no bit.
    for a in range(size):
        for b in range(a + 1):
            upper, lower, share = cells[a * size + b], cells[b * size + a], 0.5 if a == b else 1.0
            for pair in range(width):
                both = upper[pair] * (xs[a, pair] * ys[b, pair]) + lower[pair] * (xs[b, pair] * ys[a, pair])
                sums[_XY, pair] += both * share


@lean_kernel
def _sign_sums(batch: _Batch, size: int, width: int) -> None:
    """Row by row; `ys` counts each y level in the rows before. All counts stay exact below 2^53."""
    _, cells, sums, xs, ys = batch
    concordant, both_tied, smaller = sums[_XY], sums[_UNTIED], sums[_SPARE]
    for a in range(size):
        smaller[:] = 0
        for b in range(size):
            cell, earlier, row = cells[a * size + b], ys[b], xs[a]
            for pair in range(width):
                concordant[pair] += cell[pair] * smaller[pair]
                smaller[pair] += earlier[pair]
            for pair in range(width):
                both_tied[pair] += cell[pair] * cell[pair]
                earlier[pair] += cell[pair]
                row[pair] += cell[pair]
    for level in range(size):
        for pair in range(width):
            sums[_XX, pair] += xs[level, pair] * xs[level, pair]
            sums[_YY, pair] += ys[level, pair] * ys[level, pair]
    for pair in range(width):
        everything, x_tied, y_tied = sums[_N, pair] * sums[_N, pair], sums[_XX, pair], sums[_YY, pair]
        untied = (everything - (x_tied + y_tied) + both_tied[pair]) / 2
        sums[_XY, pair], sums[_UNTIED, pair] = 2 * concordant[pair] - untied, untied
        sums[_XX, pair], sums[_YY, pair] = (everything - x_tied) / 2, (everything - y_tied) / 2


@lean_kernel
def _finish(
    best: TopK,
    rule: Rule,
    tile: SparseTile,
    query: int,
    kind: int,
    levels: np.ndarray,
    batch: _Batch,
    count: int,
) -> None:
    sums, width = batch.sums, (count + 15) // 16 * 16
    sums[_XY:], batch.xs[:], batch.ys[:] = 0, 0, 0
    if kind == SIGNS:
        _sign_sums(batch, len(levels), width)
    else:
        _centered_sums(batch, levels, kind == RANKED, width)
    for pair in range(count):
        n, untied = sums[_N, pair], sums[_UNTIED, pair]
        totals = (n, sums[_XY, pair], sums[_XX, pair], sums[_YY, pair], untied, untied)
        judge_pair(best, rule, tile, query, batch.candidates[pair], int(n), totals)


@lean_kernel
def _score(
    best: TopK,
    rule: Rule,
    tile: SparseTile,
    users: Levelled,
    kind: int,
    tables: np.ndarray,
    scratch: tuple[np.ndarray, Slots, _Batch],
) -> None:
    (supports, slots, batch), size = scratch, len(users.levels)
    for query in tile.query_rows:
        start, stop, limit = span(tile, query)
        used = first_count(tile, query, users.indptr)
        end_word, cells = np.int64(limit) << _LEVEL_BITS, np.uint32(size * size)
        for entry in range(start, stop):
            look_ahead(tile.queries.indices, entry, stop, users.indptr, users.words)
            user, row = tile.queries.indices[entry], tables[tile.queries.data[entry] * size :]
            for word in users.words[users.indptr[user] : users.indptr[user + 1]]:
                if word >= end_word:
                    break
                slot, used = slot_of(slots, used, word >> _LEVEL_BITS)
                supports[slot] += 1
                row[slot * cells + np.uint32(word & (MOST_LEVELS - 1))] += 1
        count = np.int64(0)
        for place in range(close_slots(slots, used, limit)):
            candidate, n = candidate_in(slots, used, place), np.int64(supports[place])
            if n:
                table = tables[place * size * size : (place + 1) * size * size]
                if has_a_chance(best, rule, tile, query, candidate, n) and n > 1:
                    batch.candidates[count], batch.sums[_N, count] = candidate, n
                    for cell in range(len(table)):
                        batch.cells[cell, count] = table[cell]
                    count += 1
                    if count == _BATCH:
                        _finish(best, rule, tile, query, kind, users.levels, batch, count)
                        count = np.int64(0)
                supports[place], table[:] = 0, 0
        if count:
            _finish(best, rule, tile, query, kind, users.levels, batch, count)


def score_tables(best: TopK, rule: Rule, tile: SparseTile, users: Levelled, kind: int) -> None:
    candidates, size = len(tile.labels), len(users.levels)
    parts = (
        np.zeros((size * size, _BATCH)),
        np.zeros((6, _BATCH)),
        np.zeros((size, _BATCH)),
        np.zeros((size, _BATCH)),
    )
    batch = _Batch(np.zeros(_BATCH, np.int64), *parts)
    scratch = np.zeros(candidates, np.uint32), new_slots(candidates), batch
    # No cell can exceed the query's users, and narrow cells keep more tables in the cache.
    widths = np.searchsorted([1 << 8, 1 << 16], np.diff(tile.queries.indptr)[tile.query_rows], "right")
    for width, cell in reversed(list(enumerate((np.uint8, np.uint16, np.uint32)))):
        if len(query_rows := tile.query_rows[widths == width]):
            tables = np.zeros(candidates * size * size, cell)
            _score(best, rule, tile._replace(query_rows=query_rows), users, kind, tables, scratch)
