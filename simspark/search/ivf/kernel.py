"""The loops of approximate search: which regions a query probes, and its best candidates in them."""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.numerics.machine import lowest_bit, prefetch
from simspark.search.ivf.quantized import (
    LANES,
    NO_KEY,
    NUMBER_MASK,
    ROWS,
    Points,
    distances,
    fill_panels,
    key_of,
    lanes_within,
    new_panels,
    square_of,
)
from simspark.search.topk import Found, TopK, insert
from simspark.search.vectors.kernel import VectorTile, dense_merit

STRIP_CANDIDATES, STRIP_QUERIES = 256, 2048
SPILL_ROOM = 2 * STRIP_CANDIDATES * STRIP_QUERIES  # the most that one strip can spill


class Shortlists(NamedTuple):
    """Each query's k nearest by quantized distance, and those others that rounding may have wronged."""

    points: Points
    keys: np.ndarray  # (queries, k), ascending
    radii: np.ndarray  # a candidate at a greater squared distance is certainly not among the k best
    slacks: np.ndarray  # a radius is (the k-th distance * growth + slack) squared
    growth: float
    spill: np.ndarray  # rows of query and key
    spilled: np.ndarray  # its one cell counts them


@inlined
def _smallest(keys: np.ndarray, count: int, out: np.ndarray) -> None:
    """The least of `count` distinct keys, in order. Counting has no branches, and so beats sorting."""
    for at in range(count):
        key, place = keys[at], 0
        for other in range(count):
            place += keys[other] < key
        if place < len(out):
            out[place] = key


@kernel
def nearest(
    points: Points, rows: np.ndarray, centroids: Points, count: int, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centroids in order; and if `wanted` names one for each, how many are nearer."""
    total = len(centroids.scales)
    bins = -(-2 * count // LANES) * LANES
    width = -(-total // bins) * bins
    panels = new_panels(centroids, width)
    fill_panels(panels, centroids, np.arange(total))
    found, places = np.empty((len(rows), count), np.int32), np.zeros(len(wanted), np.int32)
    squares, keys = np.full((ROWS, width), np.nan), np.empty(width, np.int64)
    minima, passed, best = np.empty(bins, np.int64), np.empty(width, np.int64), np.empty(count, np.int64)
    batch = np.empty(ROWS, np.int32)
    for top in range(0, len(rows), ROWS):
        for line in range(ROWS):
            batch[line] = rows[min(top + line, len(rows) - 1)]
        for panel in range(-(-total // LANES)):
            distances(points, batch, panels, panel, squares, panel * LANES)
        for line in range(min(ROWS, len(rows) - top)):
            _choose(squares[line], keys, minima, passed, best)
            for place in range(count):
                found[top + line, place] = best[place] & NUMBER_MASK
            if len(wanted):
                places[top + line] = np.count_nonzero(keys < keys[wanted[top + line]])
    return found, places


@lean_kernel
def _choose(
    squares: np.ndarray, keys: np.ndarray, minima: np.ndarray, passed: np.ndarray, best: np.ndarray
) -> None:
    """The least keys. Dealt into bins, n of them are no greater than the n-th least of the bins' minima."""
    for at in range(len(keys)):
        keys[at] = key_of(squares[at], at)
    bins = len(minima)
    minima[:] = NO_KEY | NUMBER_MASK
    for first in range(0, len(keys), bins):
        run = keys[first:]
        for at in range(bins):
            minima[at] = min(minima[at], run[at])
    _smallest(minima, bins, best)
    limit, count = best[-1], 0
    for column in range(bins):
        if minima[column] <= limit:
            for at in range(column, len(keys), bins):
                passed[count] = keys[np.uint32(at)]
                count += keys[np.uint32(at)] <= limit
    _smallest(passed, count, best)


@kernel
def by_region(regions: np.ndarray, first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """For each region from `first` up to `stop`, the rows that name it: starts, and the rows end to end."""
    starts = np.zeros(stop - first + 2, np.int64)
    for region in regions.ravel():
        if first <= region < stop:
            starts[region - first + 2] += 1
    starts = np.cumsum(starts)
    rows = np.empty(starts[-1], np.int32)
    for row in range(len(regions)):
        for region in regions[row]:
            if first <= region < stop:
                rows[starts[region - first + 1]] = row
                starts[region - first + 1] += 1
    return starts[:-1], rows


@lean_kernel
def _shortlist(lists: Shortlists, query: int, candidate: int, square: float) -> None:
    key, keys = key_of(square, candidate), lists.keys[query]
    place, left_out = len(keys) - 1, max(key, keys[-1])
    for at in range(len(keys)):
        if keys[at] == key:  # both have probed the other's region
            return
    if key < left_out:
        while place > 0 and keys[np.uint32(place - 1)] > key:
            keys[np.uint32(place)] = keys[np.uint32(place - 1)]
            place -= 1
        keys[np.uint32(place)] = key
        reach = np.sqrt(square_of(keys[-1])) * lists.growth + lists.slacks[query]
        lists.radii[query] = min(lists.radii[query], reach * reach)
    if left_out < NO_KEY and square_of(left_out) <= lists.radii[query]:
        lists.spill[lists.spilled[0], 0], lists.spill[lists.spilled[0], 1] = query, left_out
        lists.spilled[0] += 1


@lean_kernel
def screen(
    queries: Shortlists,
    candidates: Shortlists,
    probing: np.ndarray,
    members: np.ndarray,
    strips: np.ndarray,
    self_rows: np.ndarray,
    mirrored: bool,
    scratch: tuple[Points, np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Meet each strip's run of `probing` with its run of `members`, until a spill is full: how many were."""
    panels, radii, squares, batch = scratch
    for done, strip in enumerate(strips):
        if max(queries.spilled[0], candidates.spilled[0]) + SPILL_ROOM > len(queries.spill):
            return done
        bottom, rows = strip[1], members[strip[2] : strip[3]]
        fill_panels(panels, candidates.points, rows)
        for place, row in enumerate(rows):
            radii[place] = candidates.radii[row] if mirrored else -np.inf
        for top in range(strip[0], bottom, ROWS):
            for line in range(ROWS):
                batch[line] = probing[min(top + line, bottom - 1)]
                _fetch(queries, probing[min(top + ROWS + line, bottom - 1)])
            for first in range(0, len(rows), LANES):
                distances(queries.points, batch, panels, first // LANES, squares, 0)
                for line in range(min(ROWS, bottom - top)):
                    query = batch[line]
                    mask = lanes_within(squares[line], queries.radii[query], radii[first:])
                    while mask:
                        lane = np.int64(lowest_bit(mask))
                        mask &= mask - 1
                        square, candidate = squares[line, lane], rows[first + lane]
                        if square <= queries.radii[query] and candidate != self_rows[query]:
                            _shortlist(queries, query, candidate, square)
                        if square <= radii[first + lane]:
                            _shortlist(candidates, candidate, query, square)
                            radii[first + lane] = candidates.radii[candidate]
    return len(strips)


@inlined
def _fetch(lists: Shortlists, row: int) -> None:
    width = lists.points.codes.shape[1]
    for at in range(0, width, 16):
        prefetch(lists.points.codes, row * width + at)
    prefetch(lists.points.scales, row)
    prefetch(lists.points.squares, row)
    prefetch(lists.radii, row)
    prefetch(lists.keys, row * lists.keys.shape[1])


@inlined
def _is_listed(best: TopK, query: int, neighbor: int) -> bool:
    listed = False
    for place in range(best.sizes[query]):
        listed |= best.entries[query, place]["neighbor"] == neighbor
    return listed


@lean_kernel
def rescore(
    best: TopK, tile: VectorTile, lists: Shortlists, queries: np.ndarray, keys: np.ndarray, pair: np.ndarray
) -> None:
    """List by their exact scores the candidates in each row of keys that still pass their query's radius."""
    xs, ys, length, others = pair[0], pair[1], tile.length, tile.candidates.rows.data
    for line, query in enumerate(queries):
        _widen(tile.queries.rows.data[query * length :], xs)
        for place, key in enumerate(keys[line]):
            coming = keys[line, place + 1] if place + 1 < keys.shape[1] else keys[(line + 1) % len(keys), 0]
            for at in range(0, length, 16):
                prefetch(others, (coming & NUMBER_MASK) * length + at)
            candidate = key & NUMBER_MASK
            if (
                key < NO_KEY
                and square_of(key) <= lists.radii[query]
                and not _is_listed(best, query, candidate)
            ):
                _widen(others[candidate * length :], ys)
                merit = dense_merit(tile, query, candidate, xs, ys, -np.inf)
                insert(best, query, candidate, merit, merit, 0)


@inlined
def _widen(values: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = values[at]


@lean_kernel
def absorb(best: TopK, found: Found, queries: np.ndarray, neighbors: np.ndarray) -> None:
    """Add the lists of some queries, given the new numbers of those and of their neighbours."""
    for row, query in enumerate(queries):
        for entry in found.entries[found.starts[row] : found.starts[row + 1]]:
            merit, neighbor = entry["merit"], neighbors[entry["neighbor"]]
            if merit >= best.thresholds[query] and not _is_listed(best, query, neighbor):
                insert(best, query, neighbor, merit, merit, entry["support"])
