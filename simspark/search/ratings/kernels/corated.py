"""The kernels that compare two items over the users who have both."""

import numpy as np

from simspark.numerics.compiling import kernel, lean_kernel
from simspark.search.csr import CSR, average_ranks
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
from simspark.search.sums import centered_sums, sign_sums
from simspark.search.topk import TopK

CENTERED, RANKED, SIGNS = range(3)


def score_corated_products(best: TopK, rule: Rule, tile: SparseTile, users: CSR) -> None:
    """The cosines: four running sums for each candidate."""
    _score_products(best, rule, tile, users, new_slots(len(tile.labels)), np.zeros((len(tile.labels), 4)))


@lean_kernel
def _score_products(
    best: TopK, rule: Rule, tile: SparseTile, users: CSR, slots: Slots, sums: np.ndarray
) -> None:
    for query in tile.query_rows:
        start, stop, limit = span(tile, query)
        used = first_count(tile, query, users.indptr)
        for entry in range(start, stop):
            look_ahead(tile.queries.indices, entry, stop, users.indptr, users.indices)
            user, x = tile.queries.indices[entry], tile.queries.data[entry]
            for at in range(np.uint64(users.indptr[user]), np.uint64(users.indptr[user + 1])):
                if users.indices[at] >= limit:
                    break
                (slot, used), y = slot_of(slots, used, users.indices[at]), users.data[at]
                sums[slot, 0] += 1
                sums[slot, 1] += x * y
                sums[slot, 2] += x * x
                sums[slot, 3] += y * y
        for place in range(close_slots(slots, used, limit)):
            other = np.int64(candidate_in(slots, used, place))
            n, xy, xx, yy = sums[place, 0], sums[place, 1], sums[place, 2], sums[place, 3]
            sums[place, 0] = sums[place, 1] = sums[place, 2] = sums[place, 3] = 0
            if has_a_chance(best, rule, tile, query, other, int(n)):
                judge_pair(best, rule, tile, query, other, int(n), (n, xy, xx, yy, 0.0, 0.0))


@kernel
def score_gathered(best: TopK, rule: Rule, tile: SparseTile, users: CSR, kind: int) -> None:
    """Correlations of continuous values: count each pair's users, then lay their values side by side."""
    touched = np.empty(len(tile.labels) + 1, np.uint32)
    supports, ends = np.zeros(len(tile.labels), np.uint32), np.zeros(len(tile.labels), np.uint64)
    xs, ys = np.empty(0), np.empty(0)
    for query in tile.query_rows:
        start, stop, limit = span(tile, query)
        count = 0
        for entry in range(start, stop):
            look_ahead(tile.queries.indices, entry, stop, users.indptr, users.indices)
            user = tile.queries.indices[entry]
            for candidate in users.indices[users.indptr[user] : users.indptr[user + 1]]:
                if candidate >= limit:
                    break
                touched[np.uint32(count)] = candidate
                count += supports[candidate] == 0
                supports[candidate] += 1
        needed = 0
        for candidate in touched[:count]:
            ends[candidate] = needed
            needed += int(supports[candidate])
        if needed > len(xs):
            xs, ys = np.empty(needed), np.empty(needed)
        for entry in range(start, stop):
            user, x = tile.queries.indices[entry], tile.queries.data[entry]
            for at in range(np.uint64(users.indptr[user]), np.uint64(users.indptr[user + 1])):
                candidate = users.indices[at]
                if candidate >= limit:
                    break
                xs[ends[candidate]], ys[ends[candidate]] = x, users.data[at]
                ends[candidate] += 1
        for candidate in touched[:count]:
            n, end = np.int64(supports[candidate]), np.int64(ends[candidate])
            supports[candidate] = 0
            if n > 1 and has_a_chance(best, rule, tile, query, candidate, n):
                left, right = xs[end - n : end], ys[end - n : end]
                if kind == SIGNS:
                    sums = sign_sums(left, right, 0)
                elif kind == RANKED:
                    sums = centered_sums(average_ranks(left), average_ranks(right))
                else:
                    sums = centered_sums(left, right)
                judge_pair(best, rule, tile, query, np.int64(candidate), n, sums)
