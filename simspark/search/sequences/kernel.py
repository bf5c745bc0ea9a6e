"""Putting each user's events in order, and adding up what lies near each of an item's events."""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.numerics.machine import prefetch
from simspark.search.csr import CSR
from simspark.search.topk import TopK, insert

# An event's marks: it is the user's first of its source, and the user came back for its item.
FIRST, RETURNED = 1, 2
AFTER, TOGETHER, BEFORE = range(3)
POWER = 0.75  # flattens a list, so that several weak links can outweigh a strong one
UNSEEN_USERS = 5  # added to a source's own, so that a rare one is trusted less
_NEGLIGIBLE = 1e-9

_CELL = np.dtype([("sum", "f8"), ("best", "f8"), ("user", "u4"), ("users", "u4")], align=True)


class Sums(NamedTuple):
    """Scratch space for one query at a time."""

    cells: np.ndarray
    touched: np.ndarray

    @classmethod
    def of(cls, candidates: int) -> "Sums":
        return cls(np.zeros(candidates, _CELL), np.empty(candidates + 1, np.uint32))


class Steps(NamedTuple):
    """Events with one user and time make a step. Users lie further apart than any reach."""

    firsts: np.ndarray  # the place of its first event, among all events
    sizes: np.ndarray


@kernel
def put_in_order(events: CSR, merges: bool) -> tuple[CSR, np.ndarray]:
    """By time, which is `data`, and then by source; and which events open a step. `events` is used up."""
    starts, opens, kept = np.zeros_like(events.indptr), np.empty(len(events.data), np.bool_), 0
    for user in range(len(starts) - 1):
        own = slice(events.indptr[user], events.indptr[user + 1])
        order = np.argsort(events.data[own], kind="mergesort")
        times, sources, first = events.data[own][order], events.indices[own][order], 0
        for stop in range(1, len(times) + 1):
            if stop < len(times) and times[stop] == times[first]:
                continue
            if stop - first > 1:
                sources[first:stop] = sources[first:stop][np.argsort(sources[first:stop], kind="mergesort")]
            for at in range(first, stop):
                if at == first or not merges or sources[at] != sources[at - 1]:
                    events.indices[kept], events.data[kept], opens[kept] = sources[at], times[at], at == first
                    kept += 1
            first = stop
        starts[user + 1] = kept
    return CSR(starts, events.indices[:kept], events.data[:kept]), opens[:kept]


@kernel
def mark_returns(events: CSR, item_of: np.ndarray, is_target: np.ndarray, has_times: bool) -> np.ndarray:
    """Without times, any other event with the predicted action counts as a return."""
    marks, last_user = np.zeros(len(events.indices), np.int8), np.full(len(item_of), -1)
    latest, count = np.full(len(item_of), -1), np.zeros(len(item_of), np.int64)  # of an item's target events
    for user in range(len(events.indptr) - 1):
        start, stop, step = events.indptr[user], events.indptr[user + 1], 0
        for at in range(start, stop):
            step, item = at if events.data[at] else step, item_of[events.indices[at]]
            if is_target[events.indices[at]]:
                count[item], latest[item] = count[item] + 1 if latest[item] >= start else 1, step
        for at in range(start, stop):
            step, source = at if events.data[at] else step, events.indices[at]
            if last_user[source] != user:
                last_user[source], item = user, item_of[source]
                is_other = latest[item] >= start and count[item] > is_target[source]
                marks[at] = FIRST + RETURNED * (latest[item] > step if has_times else is_other)
    return marks


@kernel
def count_marks(matrix: CSR) -> tuple[np.ndarray, np.ndarray]:
    """Each source's users, and how many of them returned."""
    users, returns = np.zeros(len(matrix.indptr) - 1, np.int64), np.zeros(len(matrix.indptr) - 1, np.int64)
    for row in range(len(users)):
        for marks in matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]:
            users[row] += marks & FIRST
            returns[row] += marks >= RETURNED
    return users, returns


@inlined
def _add_step(sums: Sums, by_step: CSR, step: int, weight: float, user: int, count: int) -> int:
    """A user adds only their strongest pair, so that no robot can make a link by repeating it."""
    at, stop = np.uint64(by_step.indptr[np.uint64(step)]), np.uint64(by_step.indptr[np.uint64(step + 1)])
    while True:  # no step is empty
        own = sums.cells[by_step.indices[at]]
        sums.touched[np.uint64(count)] = by_step.indices[at]
        count += own["users"] == 0
        is_same = own["user"] == user
        earlier = own["best"] * is_same
        own["best"], own["user"] = max(earlier, weight), user
        own["sum"] += own["best"] - earlier
        own["users"] += not is_same
        at += np.uint64(1)
        if at == stop:
            break
    return count


@lean_kernel
def sum_transitions(
    best: TopK,
    sums: Sums,
    queries: CSR,
    own_steps: Steps,
    nearest: np.ndarray,
    by_step: CSR,
    steps: Steps,
    weights: np.ndarray,
    popularity: np.ndarray,
    self_rows: np.ndarray,
    min_support: int,
) -> None:
    """`weights` is by direction and distance. For each of `own_steps`, `nearest` is the first of the
    candidates' `steps` that is no earlier. Two steps are as far apart as their events could be."""
    reach, user, last_entry = weights.shape[1] - 1, 0, len(queries.indices) - 1
    for query in range(len(self_rows)):
        users_before, count = user, 0
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            _prefetch_own(own_steps, nearest, queries.indices[min(entry + 6, last_entry)])
            _prefetch_near(steps, by_step, nearest[queries.indices[min(entry + 3, last_entry)]])
            own = queries.indices[entry]
            user += queries.data[entry] & FIRST
            first = own_steps.firsts[own]
            for step in range(nearest[own], len(steps.firsts)):
                gap = steps.firsts[np.uint64(step)] - first
                ahead = gap + steps.sizes[np.uint64(step)] - 1
                if ahead > reach:
                    break
                weight = weights[AFTER if gap else TOGETHER, np.uint64(ahead)]
                count = _add_step(sums, by_step, step, weight, user, count)
            last = first + own_steps.sizes[own] - 1
            for step in range(nearest[own] - 1 if weights[BEFORE, 0] else -1, -1, -1):
                behind = last - steps.firsts[np.uint64(step)]
                if behind > reach:
                    break
                count = _add_step(sums, by_step, step, weights[BEFORE, np.uint64(behind)], user, count)
        users, least = user - users_before + UNSEEN_USERS, _before_power(best.thresholds[query])
        for item in sums.touched[:count]:
            share, support = sums.cells[item]["sum"] / (users * popularity[item]), sums.cells[item]["users"]
            sums.cells[item]["sum"], sums.cells[item]["users"] = 0.0, 0
            if share >= least and support >= min_support and item != self_rows[query]:
                insert(best, query, item, share**POWER, share**POWER, support)
                least = _before_power(best.thresholds[query])


@inlined
def _prefetch_own(own_steps: Steps, nearest: np.ndarray, step: int) -> None:
    prefetch(nearest, step)
    prefetch(own_steps.firsts, step)
    prefetch(own_steps.sizes, step)


@inlined
def _prefetch_near(steps: Steps, by_step: CSR, step: int) -> None:
    for near in range(step - 20, step + 28, 8):
        prefetch(steps.firsts, near)
        prefetch(by_step.indptr, near)
    for near in range(step - 20, step + 36, 16):  # right where steps are single events
        prefetch(by_step.indices, near)
    prefetch(steps.sizes, step)
    prefetch(steps.sizes, step + 20)


@inlined
def _before_power(threshold: float) -> float:
    return max(threshold, 0.0) ** (1 / POWER) * (1 - 1e-9)


@kernel
def weigh_events(events: CSR, factors: np.ndarray, fading: np.ndarray) -> CSR:
    """Two entries for each source s of a user: 2s weighs its list, by its latest event, and 2s + 1 its own
    item, by all its events. Each has its `factors`, and shrinks by its `fading` with every later step."""
    starts, size = np.zeros_like(events.indptr), 0
    indices, data = np.empty(2 * len(events.indices), np.uint32), np.empty(2 * len(events.indices))
    places = np.full(len(factors), -1)
    for user in range(len(starts) - 1):
        as_list = as_own = 1.0
        for at in range(events.indptr[user + 1] - 1, events.indptr[user] - 1, -1):
            source = events.indices[at]
            if places[source] < starts[user]:
                places[source], indices[size], indices[size + 1] = size, 2 * source, 2 * source + 1
                data[size], data[size + 1] = as_list * factors[source, 0], 0.0
                size += 2
            data[places[source] + 1] += as_own * factors[source, 1]
            if events.data[at]:
                as_list = as_list * fading[0] if as_list > _NEGLIGIBLE else 0.0
                as_own = as_own * fading[1] if as_own > _NEGLIGIBLE else 0.0
        starts[user + 1] = size
    return CSR(starts, indices[:size], data[:size])
