"""The approximate plan: each task holds a run of regions, and the queries that probe them pass through."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from simspark.names import counted
from simspark.search import keys
from simspark.search.ivf.kernel import by_region
from simspark.search.ivf.prober import Prober, merge_any
from simspark.search.ivf.regions import joined
from simspark.search.planner import MOST_BLOCKS
from simspark.search.plans import Plan
from simspark.search.tile import Block
from simspark.search.tiling import Search
from simspark.search.workload import Cluster, Workload
from simspark.spark.chunks import Chunk, Chunks

_MEMBERS, _QUERIES = 0, 1


@dataclass(frozen=True)
class Probing(Plan):
    prober: Prober
    probes: int
    bounds: np.ndarray  # task i holds the regions from bounds[i] up to bounds[i + 1]
    pairs: float
    visits: float  # the tasks that a query goes to, on average
    row_bytes: int
    room: int  # the rows that a task holds of its members, and again of the queries that pass

    kind = "approximate"

    @classmethod
    def of(
        cls,
        workload: Workload,
        cluster: Cluster,
        prober: Prober,
        loads: np.ndarray,
        probed: np.ndarray,
        pairs: float,
        row_bytes: int,
    ) -> "Probing":
        """From the candidates in each region, and the regions that a sample of queries probes."""
        held = held_for_row(row_bytes, workload.k, probed.shape[1])
        room = cluster.block_items or max(1, int(cluster.usable / 2 / held))
        rows = max(workload.queries.items, loads.sum())
        tasks = max(cluster.in_waves(loads.sum() / room), cluster.tasks_for(rows * row_bytes))
        middles = (np.cumsum(loads) - loads / 2) / loads.sum()
        cuts = np.searchsorted(middles, np.arange(1, tasks := min(tasks, MOST_BLOCKS)) / tasks)
        bounds = np.unique([0, *cuts, len(loads)])
        visits = np.mean([len(np.unique(np.searchsorted(bounds, row[row >= 0], "right"))) for row in probed])
        return cls(workload, cluster, prober, probed.shape[1], bounds, pairs, float(visits), row_bytes, room)

    @property
    def tasks(self) -> int:
        return len(self.bounds) - 1

    @property
    def blocks(self) -> tuple[int, int]:
        return self.tasks, self.tasks

    @property
    def block_bytes(self) -> float:
        queries, candidates = self.workload.queries, self.workload.candidates
        return self.row_bytes * (queries.items * self.visits + candidates.items * (queries is not candidates))

    @property
    def held(self) -> float:
        queries = min(self.room, self.workload.queries.items * self.visits / self.tasks)
        rows = self.workload.candidates.items / self.tasks + queries
        return rows * held_for_row(self.row_bytes, self.workload.k, self.probes)

    @property
    def parts_per_list(self) -> int:
        return math.ceil(self.visits)

    @property
    def work(self) -> float:
        return float(self.pairs) * self.prober.space.scorer.width

    def describe(self) -> str:
        return (
            f"Plan: {self.workload.queries.items:,} items each probe {self.probes:,} of "
            f"{len(self.prober.regions):,} regions; {counted(self.tasks, 'task')} planned for "
            f"{self.cluster.memory / 2**20:,.0f} MiB; about {self.work:.1e} steps of work."
        )

    def to_json(self) -> dict[str, object]:
        layout = {
            "regions": len(self.prober.regions),
            "probes": self.probes,
            "mirrored": self.prober.mirrored,
        }
        return super().to_json() | layout

    def run(self, queries: Chunks, candidates: Chunks, search: Search) -> Chunks:
        prober, probes, bounds, room = self.prober, self.probes, self.bounds.tolist(), self.room
        shares = min(
            MOST_BLOCKS, self.cluster.tasks_for(self.workload.list_bytes, 3 * self.workload.list_bytes)
        )
        task_of = np.append(np.repeat(np.arange(self.tasks), np.diff(bounds)), -1).astype(np.int32)

        def route(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for chunk in chunks:
                block = prober.routed(chunk.value, probes)
                homes, visited = task_of[block.rows.homes], np.sort(task_of[block.rows.probes], axis=1)
                visited[:, 1:][visited[:, 1:] == visited[:, :-1]] = -1
                for order, tasks in (
                    (_MEMBERS, homes),
                    (_QUERIES, np.where(visited == homes, -1, visited)),
                ):
                    starts, rows = by_region(tasks, 0, len(bounds) - 1)
                    for task in np.flatnonzero(np.diff(starts)).tolist():
                        for first in range(starts[task], starts[task + 1], step := 1 + room // 8):
                            yield Chunk(
                                block.take(rows[first : min(first + step, starts[task + 1])]), task, order
                            )

        def search_regions(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            first = next(chunks)
            blocks = _batches(chain([first], chunks), room)
            span, nobody = (bounds[first.key], bounds[first.key + 1]), first.value.take(np.empty(0, int))
            for lists in prober.search_regions(
                span, next(blocks) if first.order == _MEMBERS else nobody, blocks
            ):
                for share, rows in keys.split(keys.buckets(lists.queries, shares)):
                    yield Chunk(lists.take(rows), share)

        def merge(parts: Iterator[Chunk]) -> Iterator[Chunk]:
            yield Chunk(merge_any((part.value for part in parts), prober.k))

        routed = self.cluster.spread(queries).map(route)
        if candidates is not queries:
            routed = routed.union(self.cluster.spread(candidates).map(route))
        return routed.shuffle(self.tasks, search_regions).shuffle(shares, merge)


def held_for_row(row_bytes: int, k: int, probes: int) -> float:
    """A row as it arrived, joined to others and quantized, with its lists and its probes."""
    return 2.6 * row_bytes + 100 * k + 24 * probes + 300


def _batches(chunks: Iterator[Chunk], room: int) -> Iterator[Block]:
    """All members as one block, and then the queries in blocks of about `room` rows."""
    for order, same in groupby(chunks, lambda chunk: chunk.order):
        waiting: list[Block] = []
        rows = 0
        for chunk in same:
            waiting.append(chunk.value)
            if order == _QUERIES and (rows := rows + len(chunk.value)) >= 0.9 * room:
                waiting, rows = [joined(waiting)], 0
                yield waiting.pop()
        if waiting:
            waiting = [joined(waiting)]
            yield waiting.pop()
