"""Putting each user's events in order, and adding up what lies near each of an item's events."""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel
from simspark.numerics.machine import prefetch
from simspark.search.csr import CSR
from simspark.search.topk import TopK, insert

# An event's marks: it is the user's first of its source, and the user came back for its item.
FIRST, RETURNED = 1, 2
AFTER, TOGETHER, BEFORE = range(3)
POWER = 0.75  # flattens a list, so that several weak links can outweigh a strong one
UNSEEN_USERS = 5  # added to a source's own, so that a rare one is trusted less
_NEGLIGIBLE = 1e-9

_SUM = np.dtype([("sum", "f8"), ("best", "f8"), ("turn", "i8"), ("users", "i8")])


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
def _add_step(
    sums: np.ndarray, items: np.ndarray, weight: float, turn: int, since: int, touched: np.ndarray, count: int
) -> int:
    """A user adds only their strongest pair, so that no robot can make a link by repeating it."""
    for item in items:
        own = sums[item]
        if own["turn"] != turn:
            if own["turn"] <= since:
                own["sum"], own["users"], touched[count] = 0.0, 0, item
                count += 1
            own["turn"], own["best"] = turn, weight
            own["sum"] += weight
            own["users"] += 1
        elif weight > own["best"]:
            own["sum"] += weight - own["best"]
            own["best"] = weight
    return count


@kernel
def sum_transitions(
    best: TopK,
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
    sums, touched = np.zeros(len(popularity), _SUM), np.empty(len(popularity), np.uint32)
    reach, turn, last_entry = weights.shape[1] - 1, 0, len(queries.indices) - 1
    for query in range(len(self_rows)):
        since, count = turn, 0
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            far, soon = (
                queries.indices[min(entry + 8, last_entry)],
                queries.indices[min(entry + 4, last_entry)],
            )
            prefetch(nearest, far)
            prefetch(own_steps.firsts, far)
            prefetch(own_steps.sizes, far)
            prefetch(steps.sizes, nearest[soon])
            for near in range(nearest[soon] - 20, nearest[soon] + 24, 8):
                prefetch(steps.firsts, near)
                prefetch(by_step.indptr, near)
            own = queries.indices[entry]
            turn += queries.data[entry] & FIRST
            first = own_steps.firsts[own]
            for step in range(nearest[own], len(steps.firsts)):
                ahead = steps.firsts[step] + steps.sizes[step] - 1 - first
                if ahead > reach:
                    break
                weight = weights[TOGETHER if steps.firsts[step] == first else AFTER, ahead]
                items = by_step.indices[by_step.indptr[step] : by_step.indptr[step + 1]]
                count = _add_step(sums, items, weight, turn, since, touched, count)
            for step in range(nearest[own] - 1, -1, -1):
                distance = first + own_steps.sizes[own] - 1 - steps.firsts[step]
                if distance > reach or not weights[BEFORE, distance]:
                    break
                items = by_step.indices[by_step.indptr[step] : by_step.indptr[step + 1]]
                count = _add_step(sums, items, weights[BEFORE, distance], turn, since, touched, count)
        users, least = turn - since + UNSEEN_USERS, _before_power(best.thresholds[query])
        for item in touched[:count]:
            share = sums[item]["sum"] / (users * popularity[item])
            if share >= least and sums[item]["users"] >= min_support and item != self_rows[query]:
                insert(best, query, item, share**POWER, share**POWER, sums[item]["users"])
                least = _before_power(best.thresholds[query])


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
