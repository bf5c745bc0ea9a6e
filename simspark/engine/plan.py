"""How many blocks and tasks the memory budget and the cores call for."""

import heapq
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from pyspark.sql import SparkSession

from simspark.errors import InputError
from simspark.spark.cluster import driver_limit, task_memory, task_slots

# Items are hashed into this many buckets, which are then dealt to blocks.
BUCKETS = 16_384
# A list entry is held while it is scored, merged and sent on.
LIST_ENTRY_BYTES = 110

_INTERPRETER_BYTES = 350 << 20
# Every block is sent to every task, so more blocks are not made just to fill more cores than this.
_WIDEST_WAVE = 512
_WORK_WORTH_A_TASK = 2e7
# Merging partial lists costs about this many steps of a kernel: for the shuffle, and for each entry.
_WORK_PER_SHUFFLE, _WORK_PER_MERGED_ENTRY = 4e8, 150


@dataclass(frozen=True)
class Budget:
    memory: int  # of one task
    slots: int
    driver: int
    block_items: int | None

    @classmethod
    def of(cls, spark: SparkSession, mebibytes: float | None, block_items: int | None = None) -> "Budget":
        memory = int(mebibytes * 2**20) if mebibytes else task_memory(spark)
        return cls(memory, task_slots(spark), driver_limit(spark), block_items)

    @property
    def usable(self) -> int:
        """What is left for data."""
        return max(self.memory - _INTERPRETER_BYTES, self.memory // 4)

    def allows_broadcast(self, sent: float, held: float) -> bool:
        """Whether so many bytes may pass the driver, to take up so many in a task beside its lists."""
        return self.block_items is None and sent <= self.driver and held <= 0.8 * self.usable

    def in_waves(self, tasks: float) -> int:
        """At least so many tasks, and the same number for every core."""
        wave = min(self.slots, _WIDEST_WAVE)
        return wave * max(1, math.ceil(tasks / wave))

    def halved(self) -> "Budget":
        """For each of two tables that a task holds together."""
        return replace(self, memory=self.memory - self.usable // 2, driver=self.driver // 2)


@dataclass(frozen=True)
class Plan:
    kind: Literal["broadcast", "tiles"]
    memory: int
    items: int
    work: float  # multiply-adds or their like, over all pairs
    tasks: int
    blocks: int = 1
    mirrored: bool = False

    def describe(self) -> str:
        layout = f"{self.blocks} x {self.blocks} tiles" if self.kind == "tiles" else "one broadcast block"
        once = ", each pair scored once" if self.mirrored else ""
        tasks = f"{self.tasks} task{'s' * (self.tasks > 1)} of at most {self.memory / 2**20:,.0f} MiB"
        return f"Plan: {self.items:,} items in {layout}{once}; {tasks}; about {self.work:.1e} steps of work."

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def plan_broadcast(
    budget: Budget, items: int, held: float, work: float, entry_bytes: float, k: int, can_mirror: bool
) -> Plan:
    """Every task gets all candidates, which take up `held` bytes."""
    tasks = max(1, min(budget.slots, items, int(work / _WORK_WORTH_A_TASK)))
    entries = items * min(k, items)
    shares = entries * entry_bytes / max(budget.usable - held, 0.2 * budget.usable)
    merging = 0 if tasks == 1 else _WORK_PER_SHUFFLE + tasks * entries * _WORK_PER_MERGED_ENTRY
    if can_mirror and shares <= 1 and merging < work / 2:
        return Plan("broadcast", budget.memory, items, work / 2, tasks, mirrored=True)
    return Plan(
        "broadcast", budget.memory, items, work, tasks if shares <= tasks else budget.in_waves(shares)
    )


def plan_tiles(
    budget: Budget, items: int, work: np.ndarray, memory: np.ndarray, fixed: float = 0.0
) -> tuple[Plan, np.ndarray]:
    """Deal the buckets to blocks, given each bucket's work and bytes. Returns each bucket's block too.

    `fixed` is what a task needs whatever its blocks' size, unless that is over half of the budget.
    """
    room = max(budget.usable - fixed, budget.usable / 2)
    if budget.block_items:
        blocks = math.ceil(items / budget.block_items)
    else:
        blocks = budget.in_waves(memory.sum() / room)
    if blocks > BUCKETS // 4:
        cause = "--block-items" if budget.block_items else "--memory"
        raise InputError(
            f"This would take {blocks:,} blocks, and {BUCKETS // 4:,} is the limit. Raise {cause}."
        )
    weights = work / max(work.sum(), 1) + memory / max(memory.sum(), 1)
    while True:
        assigned = _deal(weights, blocks)
        # A single item is never split, so the largest bucket sets a floor.
        fits = np.bincount(assigned, memory).max() <= max(room, memory.max() + room / 4)
        if fits or budget.block_items or blocks >= BUCKETS // 4:
            return Plan("tiles", budget.memory, items, float(work.sum()), blocks, blocks), assigned
        blocks = budget.in_waves(blocks * 1.1)


def _deal(weights: np.ndarray, blocks: int) -> np.ndarray:
    """The heaviest first, each to the lightest block."""
    assigned, loads = np.zeros(len(weights), np.int32), [(0.0, block) for block in range(blocks)]
    for bucket in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist():
        load, assigned[bucket] = loads[0]
        heapq.heapreplace(loads, (load + weights[bucket], loads[0][1]))
    return assigned
