"""What a search needs, and what the cluster offers for it: all that a plan is chosen from."""

import heapq
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from pyspark.sql import SparkSession

from simspark.spark.chunks import Chunks, LocalChunks, SparkChunks, Task, V
from simspark.spark.cluster import driver_limit, task_memory, task_slots

log = logging.getLogger(__name__)

# Items are hashed into this many buckets, which are then dealt to blocks.
BUCKETS = 16_384

INTERPRETER_BYTES = 350 << 20
# A list's entry is held while it is scored, merged and sent on.
_ENTRY_BYTES = 72
_SPREADING_TASKS = 4  # each is sent all that the driver holds


@dataclass(frozen=True)
class Cluster:
    memory: int  # of one task
    slots: int
    driver: int  # the bytes that may pass through the driver
    block_items: int | None
    run_tasks: Callable[[int, Task], Chunks]
    cleanup: ExitStack = field(default_factory=ExitStack)  # frees what waits on the executors' disks

    @classmethod
    @contextmanager
    def of(
        cls,
        spark: SparkSession,
        mebibytes: float | None,
        block_items: int | None = None,
    ) -> Iterator["Cluster"]:
        memory = int(mebibytes * 2**20) if mebibytes else task_memory(spark)
        run_tasks = partial(SparkChunks.of_tasks, spark)
        cluster = cls(memory, task_slots(spark), driver_limit(spark), block_items, run_tasks)
        if (needed := cluster.usable + INTERPRETER_BYTES) > memory:
            log.warning(
                "A Python worker takes about %d MiB before it holds any data, so tasks will use about %d "
                "MiB, which is more than the %d of --memory.",
                *(size >> 20 for size in (INTERPRETER_BYTES, needed, memory)),
            )
        with cluster.cleanup:
            yield cluster

    @property
    def usable(self) -> int:
        """What a task has left for data."""
        return max(self.memory - INTERPRETER_BYTES, self.memory // 4)

    def allows_broadcast(self, sent: float, held: float) -> bool:
        """Whether so many bytes may pass the driver, to take up so many in a task beside its lists."""
        return self.block_items is None and sent <= self.driver and held <= 0.8 * self.usable

    def in_waves(self, tasks: float) -> int:
        """At least so many tasks; if they are more than the cores, the same number for every core."""
        return max(1, math.ceil(tasks)) if tasks <= self.slots else self.slots * math.ceil(tasks / self.slots)

    def tasks_for(self, sent: float, held: float = 0) -> int:
        """For one pass over data. Starting a task costs as much as a few megabytes of it."""
        return self.in_waves(max(held / self.usable, min(self.slots, 2 + sent // 8e6)))

    def spread(self, values: Chunks[V]) -> Chunks[V]:
        """The same chunks, on the executors."""
        if not isinstance(values, LocalChunks):
            return values
        chunks, tasks = values.chunks, min(_SPREADING_TASKS, self.slots)
        return self.run_tasks(tasks, lambda task: chunks[task::tasks])

    def union(self, first: Chunks[V], second: Chunks[V]) -> Chunks[V]:
        """On the driver if both are."""
        if isinstance(first, LocalChunks) and isinstance(second, LocalChunks):
            return first.union(second)
        return self.spread(first).union(self.spread(second))


@dataclass(frozen=True)
class Size:
    """Of the queries or the candidates."""

    items: int
    sent: float  # bytes, on the way
    held: float  # and in a task
    loads: np.ndarray = field(default_factory=lambda: np.ones(BUCKETS))  # each bucket's, in any unit


@dataclass(frozen=True)
class Workload:
    queries: Size
    candidates: Size  # the same object, unless they come from a second table
    k: int
    work: float  # multiply-adds or their like, over all pairs
    seconds: float  # that they take one core
    detail_bytes: int = 0
    task_bytes: float = 0.0  # what a task needs whatever its blocks' size
    symmetric: bool = False  # every item is both a query and a candidate
    merges: bool = True  # several tasks may find parts of one list
    tied_pairs: float = 0.0  # that score alike, so that no threshold turns them away
    read_seconds: float = 0.0  # that one core takes to read the input
    query_name: str = "items"

    @property
    def entries(self) -> float:
        """Of the finished lists, at most."""
        return min(self.queries.items * min(self.k, self.candidates.items), self.work)

    @property
    def list_bytes(self) -> float:
        return self.queries.items * min(self.k, self.candidates.items) * (_ENTRY_BYTES + self.detail_bytes)


def deal(loads: np.ndarray, blocks: int) -> np.ndarray:
    """Each bucket's block: the heaviest bucket first, each to the lightest block."""
    block_of, totals = np.zeros(len(loads), np.int32), [(0.0, block) for block in range(blocks)]
    for bucket in np.argsort(-loads, kind="stable")[: np.count_nonzero(loads) * (blocks > 1)].tolist():
        total, block = totals[0]
        block_of[bucket] = block
        heapq.heapreplace(totals, (total + loads[bucket], block))
    return block_of
