"""Choosing a plan: a broadcast where it fits, and otherwise the quickest tiles that do."""

import math
from collections.abc import Iterator
from itertools import chain

from simspark.errors import TooLargeError
from simspark.search.plans import Broadcast, Grid, MirroredBroadcast, Plan, Triangles
from simspark.search.workload import BUCKETS, Cluster, Workload

MOST_BLOCKS = BUCKETS // 4

_PRIMES = [number for number in range(2, 62) if all(number % factor for factor in range(2, number))]
_SECONDS_WORTH_A_TASK = 0.03


def choose_plan(workload: Workload, cluster: Cluster, tiles: Plan | None = None) -> Plan:
    """`tiles` takes the place of the grids and triangles."""
    others = [tiles] if tiles else chain(_grids(workload, cluster), _triangles(workload, cluster))
    plans = list(_broadcasts(workload, cluster)) or list(others)
    if not (allowed := [plan for plan in plans if max(plan.blocks) <= MOST_BLOCKS]):
        fewest, cause = (
            min(max(plan.blocks) for plan in plans),
            "--block-items" if cluster.block_items else "--memory",
        )
        raise TooLargeError(
            f"This would take {fewest:,} blocks, and {MOST_BLOCKS:,} is the limit. Raise {cause}."
        )
    return min(allowed, key=lambda plan: plan.seconds)


def _broadcasts(workload: Workload, cluster: Cluster) -> Iterator[Plan]:
    queries, candidates = workload.queries, workload.candidates
    one_table = queries is candidates
    held = queries.held + candidates.held + workload.task_bytes
    worthwhile = min(cluster.slots, queries.items, workload.seconds / _SECONDS_WORTH_A_TASK)
    if cluster.allows_broadcast(candidates.sent + queries.sent * (not one_table), held):
        shares = workload.list_bytes / (cluster.usable - held)
        yield Broadcast(workload, cluster, cluster.in_waves(min(queries.items, max(int(worthwhile), shares))))
        if workload.symmetric and shares <= 1:
            yield MirroredBroadcast(workload, cluster, max(1, int(worthwhile)))
    elif not one_table and cluster.allows_broadcast(candidates.sent, candidates.held):
        shares = (queries.held + workload.list_bytes) / (cluster.usable - candidates.held)
        yield Broadcast(
            workload, cluster, cluster.in_waves(max(int(worthwhile), shares)), holds_queries=False
        )


def _room(workload: Workload, cluster: Cluster) -> float:
    return max(cluster.usable - workload.task_bytes, cluster.usable / 2)


def _grids(workload: Workload, cluster: Cluster) -> Iterator[Plan]:
    queries, candidates, room = workload.queries, workload.candidates, _room(workload, cluster)
    if cluster.block_items:
        rows, blocks = (math.ceil(side.items / cluster.block_items) for side in (queries, candidates))
        yield Grid(workload, cluster, rows, 1, blocks)
        return
    # A row of the grid costs a copy of the candidates, so the queries and their lists get most of the room.
    kept, one_table = queries.held + workload.list_bytes, queries is candidates
    fewest = (kept + candidates.held) / room if one_table else kept / (0.75 * room)
    for columns in range(1, 1 + (math.isqrt(4 * cluster.slots) if workload.merges else 1)):
        for tasks in (fewest * columns, max(fewest * columns, cluster.slots)):
            rows = max(math.ceil(fewest), cluster.in_waves(tasks) // columns)
            spare = room - kept / rows
            blocks = rows if one_table else max(columns, math.ceil(candidates.held / spare))
            if blocks >= columns:
                yield Grid(
                    workload, cluster, rows, columns, blocks, max(1, int(spare * blocks / candidates.held))
                )


def _triangles(workload: Workload, cluster: Cluster) -> Iterator[Plan]:
    for order in _PRIMES if workload.symmetric else ():
        plan = Triangles(workload, cluster, order)
        items = workload.queries.items * plan.parts_per_list / plan.tasks
        if items <= cluster.block_items if cluster.block_items else plan.held <= _room(workload, cluster):
            yield plan
