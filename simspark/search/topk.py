"""The k best neighbours of each query so far.

Kernels rank by *merit*, where higher is better: a similarity, or a negated distance. Equal merits go to
the smaller neighbour number, and neighbours are numbered in the order of their ids.
"""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.numerics.machine import float_bits

ENTRY = np.dtype([("merit", "f8"), ("raw", "f8"), ("neighbor", "i4"), ("support", "i4")], align=True)

_DIGITS = 12
# Rounding can lift a merit by this share at most.
_SLACK = 2e-11
_LOWEST_POWER = -290
_POWERS = np.array([float(f"1e{power}") for power in range(_LOWEST_POWER - 20, 309)])
_ONE = 20 - _LOWEST_POWER


class TopK(NamedTuple):
    entries: np.ndarray  # (queries, k) of ENTRY, best first
    sizes: np.ndarray
    thresholds: np.ndarray  # an unrounded merit below its query's threshold cannot get in
    least: float  # the lowest merit allowed


def new_top_k(cutoffs: np.ndarray, k: int, least: float) -> TopK:
    """Empty lists. `cutoffs` has, for each query, a merit that k neighbours elsewhere are known to reach."""
    thresholds = np.maximum(cutoffs, least)
    sizes = np.zeros(len(thresholds), np.int32)
    return TopK(
        np.empty((len(thresholds), k), ENTRY), sizes, thresholds - np.abs(thresholds) * _SLACK, float(least)
    )


@inlined
def rounded(value: float) -> float:
    """To twelve significant digits, so that noise does not order equal scores."""
    size = abs(value)
    if not 1e-290 < size < 1e290:
        return value + 0.0
    power = (((float_bits(size) >> 52) - 1023) * 78913) >> 18  # the binary exponent times log10(2)
    power += size >= _POWERS[_ONE + power + 1]
    shift = _DIGITS - 1 - power
    if shift >= 0:
        return np.rint(value * _POWERS[_ONE + shift]) / _POWERS[_ONE + shift]
    return np.rint(value / _POWERS[_ONE - shift]) * _POWERS[_ONE - shift]


@inlined
def _beats(merit: float, neighbor: int, entry: np.void) -> bool:
    return merit > entry["merit"] or (merit == entry["merit"] and neighbor < entry["neighbor"])


@inlined
def insert(best: TopK, query: int, neighbor: int, merit: float, raw: float, support: int) -> None:
    """Put a neighbour in its place in the list, if it has one. A NaN merit has none."""
    stored = rounded(merit)
    row, size = best.entries[query], best.sizes[query]
    k = len(row)
    if stored >= best.least and (size < k or _beats(stored, neighbor, row[k - 1])):
        place = min(size, k - 1)
        while place > 0 and _beats(stored, neighbor, row[np.uint32(place - 1)]):
            row[np.uint32(place)] = row[np.uint32(place - 1)]
            place -= 1
        entry = row[np.uint32(place)]
        entry["merit"], entry["neighbor"], entry["support"] = stored, neighbor, support
        entry["raw"] = stored if raw == merit else rounded(raw)
        best.sizes[query] = min(size + 1, k)
        if size + 1 >= k:
            last = row[k - 1]["merit"]
            best.thresholds[query] = max(best.thresholds[query], last - abs(last) * _SLACK)


@lean_kernel
def offer(best: TopK, query: int, neighbor: int, merit: float) -> None:
    """`insert` out of line, for shapes without support. Compare with `best.thresholds[query]` first."""
    insert(best, query, neighbor, merit, merit, 0)


class Found(NamedTuple):
    """Finished lists, end to end: query i has entries[starts[i]:starts[i + 1]], best first."""

    starts: np.ndarray
    entries: np.ndarray


def finish(best: TopK, rows: np.ndarray | None = None) -> Found:
    """The lists of the given rows, or of all of them in order. `best` is used up."""
    sizes = best.sizes if rows is None else best.sizes[rows]
    starts = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    entries = best.entries.reshape(-1) if rows is None else np.empty(starts[-1], ENTRY)
    if rows is not None or len(entries) > starts[-1]:
        _close_gaps(best.entries, np.arange(len(sizes)) if rows is None else rows, starts, entries)
    return Found(starts, entries[: starts[-1]])


@lean_kernel
def _close_gaps(lists: np.ndarray, rows: np.ndarray, starts: np.ndarray, entries: np.ndarray) -> None:
    for query, row in enumerate(rows):
        for place in range(starts[query + 1] - starts[query]):
            entries[starts[query] + place] = lists[row, place]


@kernel
def merge_found(first: Found, second: Found, k: int) -> tuple[Found, np.ndarray]:
    """The merged lists, and each entry's position in the two inputs laid end to end.

    A pair that both lists hold has the same merit in each, and is kept once.
    """
    room = np.minimum(np.diff(first.starts) + np.diff(second.starts), k).sum()
    entries, chosen = np.empty(room, first.entries.dtype), np.empty(room, np.int64)
    starts, place = np.zeros(len(first.starts), np.int64), 0
    for query in range(len(starts) - 1):
        a, a_end = first.starts[query], first.starts[query + 1]
        b, b_end = second.starts[query], second.starts[query + 1]
        while place < starts[query] + k and (a < a_end or b < b_end):
            if b == b_end or (
                a < a_end
                and _beats(first.entries[a]["merit"], first.entries[a]["neighbor"], second.entries[b])
            ):
                entries[place], chosen[place] = first.entries[a], a
                a += 1
            else:
                entries[place], chosen[place] = second.entries[b], len(first.entries) + b
                a += a < a_end and first.entries[a]["neighbor"] == second.entries[b]["neighbor"]
                b += 1
            place += 1
        starts[query + 1] = place
    return Found(starts, entries[:place]), chosen[:place]


@kernel
def mentioned(entries: np.ndarray, neighbors: int) -> np.ndarray:
    """A mask of the neighbours that some entry has."""
    used = np.zeros(neighbors, np.bool_)
    for entry in entries:
        used[entry["neighbor"]] = True
    return used


@lean_kernel
def renumber(entries: np.ndarray, numbers: np.ndarray) -> None:
    for entry in entries:
        entry["neighbor"] = numbers[entry["neighbor"]]
