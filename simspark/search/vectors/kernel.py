"""Exact scores of dense and sparse vectors, for all pairs or for those that pass a float32 screen."""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.search.csr import CSR
from simspark.search.pairs import Rule, evaluate
from simspark.search.sums import sign_sums
from simspark.search.topk import TopK, offer

PRODUCTS, SIGNS, SQUARES, WHITENED, ABSOLUTE, LARGEST, POWERS = range(7)

_RUN = 64
_LEAST_SQUARES = 1e-290  # a smaller sum may have lost terms


class Side(NamedTuple):
    rows: CSR  # dense rows have no columns
    squares: np.ndarray
    sums: np.ndarray


class VectorTile(NamedTuple):
    rule: Rule
    kind: int
    length: int
    whitening: np.ndarray  # (rank, length)
    queries: Side
    candidates: Side
    self_rows: np.ndarray
    mirrored: bool


@inlined
def _term(kind: int, x: float, y: float) -> float:
    if kind == PRODUCTS:
        return x * y
    return (x - y) * (x - y) if kind == SQUARES else abs(x - y)


@inlined
def _total(kind: int, xs: np.ndarray, ys: np.ndarray) -> float:
    """Four running sums, for speed, in an order that is the same on every processor."""
    a = b = c = d = 0.0
    for quad in range(len(xs) // 4):
        a += _term(kind, xs[4 * quad], ys[4 * quad])
        b += _term(kind, xs[4 * quad + 1], ys[4 * quad + 1])
        c += _term(kind, xs[4 * quad + 2], ys[4 * quad + 2])
        d += _term(kind, xs[4 * quad + 3], ys[4 * quad + 3])
    for at in range(len(xs) // 4 * 4, len(xs)):
        a += _term(kind, xs[at], ys[at])
    return (a + b) + (c + d)


@inlined
def _product_merit(tile: VectorTile, query: int, candidate: int, xy: float) -> float:
    left, right = tile.queries, tile.candidates
    sums = (xy, left.squares[query], right.squares[candidate], left.sums[query], right.sums[candidate])
    return evaluate(tile.rule, (float(tile.length), *sums))


@inlined
def _negated_distance(tile: VectorTile, xs: np.ndarray, ys: np.ndarray, threshold: float) -> float:
    total, unit = 0.0, 1.0
    if tile.kind == SQUARES:
        total = _total(SQUARES, xs, ys)
    elif tile.kind == ABSOLUTE:
        total = _total(ABSOLUTE, xs, ys)
    elif tile.kind == WHITENED:
        # Whitening the difference, not the rows, keeps near-duplicates exact.
        for axis in range(len(tile.whitening)):
            along = 0.0
            for at in range(len(xs)):
                along += tile.whitening[axis, at] * (xs[at] - ys[at])
            total += along * along
    if tile.kind in (LARGEST, POWERS) or (tile.kind == SQUARES and not _LEAST_SQUARES < total < np.inf):
        # In units of the largest difference, no power overflows or vanishes.
        total = unit = 0.0
        for at in range(len(xs)):
            unit = max(unit, abs(xs[at] - ys[at]))
        if -unit < threshold:
            return np.nan
        if tile.kind == LARGEST:
            total = unit
        elif unit > 0:
            for at in range(len(xs)):
                total += (abs(xs[at] - ys[at]) / unit) ** tile.rule.p
    return -evaluate(tile.rule, (float(tile.length), total, 0.0, 0.0, unit, unit))


@inlined
def _threshold(best: TopK, tile: VectorTile, query: int, candidate: int) -> float:
    return (
        min(best.thresholds[query], best.thresholds[candidate]) if tile.mirrored else best.thresholds[query]
    )


@inlined
def _offer_both(best: TopK, tile: VectorTile, query: int, candidate: int, merit: float) -> None:
    if merit >= best.thresholds[query]:
        offer(best, query, candidate, merit)
    if tile.mirrored and merit >= best.thresholds[candidate]:
        offer(best, candidate, query, merit)


@inlined
def _row(side: Side, row: int) -> np.ndarray:
    return side.rows.data[side.rows.indptr[row] : side.rows.indptr[row + 1]]


@inlined
def dense_merit(
    tile: VectorTile, query: int, candidate: int, xs: np.ndarray, ys: np.ndarray, threshold: float
) -> float:
    """Of two rows in float64. It may be NaN if it is below the threshold."""
    if tile.kind == PRODUCTS:
        return _product_merit(tile, query, candidate, _total(PRODUCTS, xs, ys))
    return _negated_distance(tile, xs, ys, threshold)


@inlined
def _score_dense(best: TopK, tile: VectorTile, query: int, candidate: int) -> None:
    xs, ys = _row(tile.queries, query), _row(tile.candidates, candidate)
    merit = dense_merit(tile, query, candidate, xs, ys, _threshold(best, tile, query, candidate))
    _offer_both(best, tile, query, candidate, merit)


@lean_kernel
def score_dense(best: TopK, tile: VectorTile, strips: np.ndarray) -> None:
    """Every pair of each strip: a row of first query, query stop, first candidate and candidate stop."""
    step = max(1, 4096 // max(1, tile.length))  # so many candidates stay in the first cache
    for strip in strips:
        for first in range(strip[2], strip[3], step):
            for query in range(strip[0], strip[1]):
                for candidate in range(first, min(first + step, query if tile.mirrored else strip[3])):
                    if candidate != tile.self_rows[query]:
                        _score_dense(best, tile, query, candidate)


@kernel
def score_dense_signs(best: TopK, tile: VectorTile, strips: np.ndarray) -> None:
    for strip in strips:
        for query in range(strip[0], strip[1]):
            for candidate in range(strip[2], query if tile.mirrored else strip[3]):
                if candidate != tile.self_rows[query]:
                    sums = sign_sums(_row(tile.queries, query), _row(tile.candidates, candidate), 0)
                    _offer_both(best, tile, query, candidate, evaluate(tile.rule, sums))


@inlined
def _cutoff(threshold: float, squared: bool, unit: float) -> np.float32:
    """A threshold in the screen's terms, rounded down."""
    cutoff = (-threshold * threshold if squared else threshold) / unit
    return np.float32(cutoff - abs(cutoff) * 1e-6)


@lean_kernel
def score_screened(
    best: TopK, tile: VectorTile, bounds: np.ndarray, top: int, start: int, unit: float, cutoffs: np.ndarray
) -> None:
    """Score the pairs whose bound reaches a threshold. bounds[0, 0] is query `top` with candidate `start`."""
    squared = tile.kind != PRODUCTS
    for at in range(bounds.shape[1]):
        cutoffs[at] = _cutoff(best.thresholds[start + at], squared, unit) if tile.mirrored else np.inf
    for row in range(len(bounds)):
        query = top + row
        cutoff = _cutoff(best.thresholds[query], squared, unit)
        width = min(bounds.shape[1], query - start) if tile.mirrored else bounds.shape[1]
        for first in range(0, width, _RUN):
            run, run_cutoffs = bounds[row, first : min(first + _RUN, width)], cutoffs[first:]
            hits = np.int32(0)
            for at in range(len(run)):
                hits = np.int32(hits + ((run[at] >= cutoff) | (run[at] >= run_cutoffs[at])))
            for at in range(len(run) if hits else 0):
                candidate = start + first + at
                if (run[at] >= cutoff or run[at] >= run_cutoffs[at]) and candidate != tile.self_rows[query]:
                    _score_dense(best, tile, query, candidate)
                    cutoff = _cutoff(best.thresholds[query], squared, unit)
                    if tile.mirrored:
                        run_cutoffs[at] = _cutoff(best.thresholds[candidate], squared, unit)


@lean_kernel
def _align(left: CSR, query: int, right: CSR, candidate: int, xs: np.ndarray, ys: np.ndarray) -> int:
    """Write both rows over the positions that either uses, and return how many those are."""
    a, a_end = left.indptr[query], left.indptr[query + 1]
    b, b_end = right.indptr[candidate], right.indptr[candidate + 1]
    used = 0
    while a < a_end or b < b_end:
        in_a = b == b_end or (a < a_end and left.indices[a] <= right.indices[b])
        in_b = a == a_end or (b < b_end and right.indices[b] <= left.indices[a])
        xs[used], ys[used] = left.data[a] if in_a else 0.0, right.data[b] if in_b else 0.0
        a, b, used = a + in_a, b + in_b, used + 1
    return used


@kernel
def score_sparse(best: TopK, tile: VectorTile, strips: np.ndarray, by_position: CSR) -> None:
    """Like `score_dense`: rows that share no position are scored too. `by_position` turns the candidates."""
    left, right = tile.queries.rows, tile.candidates.rows
    longest = np.diff(left.indptr).max() + np.diff(right.indptr).max()
    xs, ys, products = np.empty(longest), np.empty(longest), np.zeros(len(right.indptr))
    for strip in strips:
        for query in range(strip[0], strip[1]):
            stop = query if tile.mirrored else strip[3]
            if tile.kind == PRODUCTS or tile.kind == SQUARES:
                _multiply(left, query, by_position, strip[2], stop, products)
            for candidate in range(strip[2], stop):
                xy, products[candidate] = products[candidate], 0.0
                if candidate == tile.self_rows[query]:
                    continue
                if tile.kind == PRODUCTS:
                    _offer_both(best, tile, query, candidate, _product_merit(tile, query, candidate, xy))
                    continue
                threshold = _threshold(best, tile, query, candidate)
                squares = tile.queries.squares[query] + tile.candidates.squares[candidate]
                if (
                    tile.kind == SQUARES
                    and squares * (1 - 1e-8) - 2 * xy > threshold * threshold + _LEAST_SQUARES
                ):
                    continue
                used = _align(left, query, right, candidate, xs, ys)
                if tile.kind == SIGNS:
                    merit = evaluate(tile.rule, sign_sums(xs[:used], ys[:used], tile.length - used))
                else:
                    merit = _negated_distance(tile, xs[:used], ys[:used], threshold)
                _offer_both(best, tile, query, candidate, merit)


@lean_kernel
def _multiply(left: CSR, query: int, by_position: CSR, first: int, stop: int, into: np.ndarray) -> None:
    for entry in range(left.indptr[query], left.indptr[query + 1]):
        start, end = by_position.indptr[left.indices[entry]], by_position.indptr[left.indices[entry] + 1]
        for at in range(start + np.searchsorted(by_position.indices[start:end], first), end):
            if by_position.indices[at] >= stop:
                break
            into[by_position.indices[at]] += left.data[entry] * by_position.data[at]
