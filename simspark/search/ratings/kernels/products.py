"""The sparse product, for every measure that counts an absent entry as 0."""

import numpy as np

from simspark.numerics.compiling import inlined, lean_kernel
from simspark.numerics.machine import MASK_BITS, Whole, count_and_add, prefetch
from simspark.search.csr import CSR
from simspark.search.pairs import MOST_SCATTERED, Rule, SparseTile, is_scattered, look_ahead, span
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

_ENTRIES_AHEAD = 64


def score_products(best: TopK, rule: Rule, tile: SparseTile, users: CSR, totals: Totals) -> None:
    """For any values."""
    size = len(tile.labels)
    _score(
        best, rule, tile, users, totals, new_shortlist(size), new_steps(MOST_SCATTERED), np.zeros((size, 2))
    )


@inlined
def _add_up(
    tile: SparseTile, query: int, users: CSR, sums: np.ndarray, steps: Steps, scattered: bool
) -> Whole:
    """Into `sums`, or as the steps of a scattered query, which are counted."""
    (start, stop, limit), count = span(tile, query), np.int64(0)
    for entry in range(start, stop):
        look_ahead(tile.queries.indices, entry, stop, users.indptr, users.indices)
        if entry + 1 < stop:  # memory is the bottleneck
            coming = users.indptr[tile.queries.indices[entry + 1] :]
            for at in range(coming[0], min(coming[1], coming[0] + _ENTRIES_AHEAD), 8):
                prefetch(users.data, at)
        user, x = tile.queries.indices[entry], tile.queries.data[entry]
        for at in range(np.uint64(users.indptr[user]), np.uint64(users.indptr[user + 1])):
            candidate, product = users.indices[at], x * users.data[at]
            if candidate >= limit:
                break
            if scattered:
                steps.candidates[np.uint64(count)], steps.products[np.uint64(count)] = candidate, product
                count += 1
            else:
                count_and_add(sums, np.int64(candidate), product)
    return count


@inlined
def is_promising(
    best: TopK, tile: SparseTile, totals: Totals, query: int, candidate: int, product: float
) -> bool:
    """Written with `not`: a measure without an upper bound has infinite factors, and 0 times those is NaN."""
    shift, xy = np.uint64(totals.coarseness), max(product, 0.0)
    if not xy * totals.as_query[query] * totals.as_neighbor[candidate >> shift] < best.thresholds[query]:
        return True
    return tile.mirrored and not (
        xy * totals.as_neighbor[np.uint64(query) >> shift] * totals.as_query[candidate]
        < best.thresholds[candidate]
    )


@lean_kernel
def _score(
    best: TopK,
    rule: Rule,
    tile: SparseTile,
    users: CSR,
    totals: Totals,
    shortlist: Shortlist,
    steps: Steps,
    sums: np.ndarray,
) -> None:
    for query in tile.query_rows:
        if is_scattered(tile, query, users.indptr, 1):
            rank_steps(
                best,
                rule,
                tile,
                totals,
                query,
                shortlist,
                steps,
                _add_up(tile, query, users, sums, steps, True),
            )
            continue
        _add_up(tile, query, users, sums, steps, False)
        limit, count = np.int64(span(tile, query)[2]), np.int64(0)  # a literal would compile `rank` twice
        for turn in range(0, limit, MASK_BITS):
            first = run_at(best, turn, limit)
            for candidate in range(np.uint64(first), np.uint64(min(first + MASK_BITS, limit))):
                support, product = sums[candidate, 0], sums[candidate, 1]
                sums[candidate, 0] = sums[candidate, 1] = 0
                if is_promising(best, tile, totals, query, candidate, product):
                    count = admit(rule, tile, query, shortlist, count, candidate, support, product)
            if is_due(best, count, turn, limit):
                rank(best, rule, tile, totals, query, shortlist, count)
                count = np.int64(0)
