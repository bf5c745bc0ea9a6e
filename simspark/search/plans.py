"""The plans: which blocks meet in which task, how their lists merge, and what that costs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product
from typing import ClassVar

import numpy as np
import pyarrow as pa

from simspark.names import counted
from simspark.search import keys
from simspark.search.lists import Lists, merge
from simspark.search.tile import Block
from simspark.search.tiling import Search
from simspark.search.workload import INTERPRETER_BYTES, Cluster, Workload
from simspark.spark.chunks import Chunk, Chunks

# Core-seconds: to start a task; to bring a byte into it and lay it out; to list an entry; to merge one.
_TASK_SECONDS, _BYTE_SECONDS, _ENTRY_SECONDS, _MERGE_SECONDS = 0.1, 3.5e-8, 1.5e-7, 3e-7
# A mirrored list is offered its neighbours in no good order, so it takes in several for each that stays.
_MIRRORED_ENTRY_SECONDS = 6e-7
# A tied pair is judged in full, and in a mirrored list it also displaces the one before it.
_TIE_SECONDS, _MIRRORED_TIE_SECONDS = 6e-9, 6e-8
# To build a byte's worth of input into a block on the driver, and on the executors; to write a row.
_GATHER_SECONDS, _BUILD_SECONDS, _WRITE_SECONDS = 5e-8, 2e-7, 1.2e-6
_STAGE_SECONDS = 0.3
_SENT_ENTRY_BYTES = 18


@dataclass(frozen=True)
class Plan(ABC):
    workload: Workload
    cluster: Cluster

    kind: ClassVar[str]
    mirrored: ClassVar[bool] = False  # whether a pair is scored once, for both lists

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @property
    @abstractmethod
    def blocks(self) -> tuple[int, int]:
        """How many blocks of queries and of candidates it needs; 0 for one block on the driver."""

    @property
    @abstractmethod
    def block_bytes(self) -> float:
        """What all tasks together receive."""

    @property
    @abstractmethod
    def held(self) -> float:
        """The bytes of blocks and lists in one task."""

    @property
    def handled_bytes(self) -> float:
        """Of the blocks in all tiles."""
        return self.block_bytes

    @property
    def parts_per_list(self) -> int:
        return 1

    @property
    def work(self) -> float:
        return self.workload.work / (2 if self.mirrored else 1)

    @abstractmethod
    def run(self, queries: Chunks[Block], candidates: Chunks[Block], search: Search) -> Chunks[Lists]:
        """From blocks under their numbers to chunks of finished `Lists`."""

    @property
    def entries(self) -> float:
        return min(self.workload.entries * self.parts_per_list, self.workload.work)

    @property
    def input_bytes(self) -> float:
        queries, candidates = self.workload.queries, self.workload.candidates
        return queries.sent + candidates.sent * (queries is not candidates)

    @property
    def traffic(self) -> float:
        """Of the whole job: into blocks, into tasks, parts of lists, and finished lists."""
        entries = self.entries * (self.parts_per_list > 1) + self.workload.entries
        entry_bytes = _SENT_ENTRY_BYTES + self.workload.detail_bytes / 4
        return 2 * self.input_bytes + self.block_bytes + entries * entry_bytes

    @property
    def seconds(self) -> float:
        """An estimate for scoring and merging, by which plans are compared."""
        scoring = self.handled_bytes * _BYTE_SECONDS + self.work / self.workload.work * self.workload.seconds
        scoring += self.workload.tied_pairs * (_MIRRORED_TIE_SECONDS if self.mirrored else _TIE_SECONDS)
        listing = self.entries * (_MIRRORED_ENTRY_SECONDS if self.mirrored else _ENTRY_SECONDS)
        task = _TASK_SECONDS + (scoring + listing) / self.tasks
        merging = _STAGE_SECONDS + self.entries * _MERGE_SECONDS / min(self.tasks, self.cluster.slots)
        return math.ceil(self.tasks / self.cluster.slots) * task + merging * (self.parts_per_list > 1)

    @property
    def job_seconds(self) -> float:
        """With reading and writing, on a started Spark."""
        per_byte, stages = (_BUILD_SECONDS, 10) if any(self.blocks) else (_GATHER_SECONDS, 4)
        rows = self.workload.entries * (1 + self.workload.detail_bytes / 100)
        others = self.workload.read_seconds + self.input_bytes * per_byte + rows * _WRITE_SECONDS
        return self.seconds + stages * _STAGE_SECONDS + others / min(self.tasks, self.cluster.slots)

    def estimates(self) -> dict[str, int]:
        # What is counted for each user applies only to those in the task's own blocks.
        memory = INTERPRETER_BYTES + min(self.workload.task_bytes, 2 * self.held) + self.held
        return {"seconds": round(self.job_seconds), "task_bytes": int(memory), "traffic": int(self.traffic)}

    def forecast(self) -> str:
        seconds, memory, traffic = self.estimates().values()
        return (
            f"Estimate: {seconds:,} s on {self.cluster.slots:,} cores, {memory >> 20:,} MiB in a task, and "
            f"{traffic / 1e6:,.0f} MB of traffic."
        )

    def describe(self) -> str:
        layout = f"{max(self.blocks):,} blocks" if self.kind == "tiles" else "one broadcast block"
        once = ", each pair scored once" if self.mirrored else ""
        tasks = f"{counted(self.tasks, 'task')} planned for {self.cluster.memory / 2**20:,.0f} MiB"
        count = self.workload.queries.items  # of long input, a large one is an estimate
        items = f"{count:,}" if count < 2000 else f"about {float(f'{count:.2g}'):,.0f}"
        items += f" {self.workload.query_name}"
        return f"Plan: {items} in {layout}{once}; {tasks}; about {self.work:.1e} steps of work."

    def to_json(self) -> dict[str, object]:
        layout = {"tasks": self.tasks, "blocks": max(1, *self.blocks), "mirrored": self.mirrored}
        sizes = {"memory": self.cluster.memory, "items": self.workload.queries.items, "work": self.work}
        return {"kind": self.kind, **sizes, **layout, "estimates": self.estimates()}

    def _merged(self, partial_lists: Chunks, keys: int, k: int) -> Chunks:
        """Lists under the same key are of the same queries."""
        tasks = min(keys, self.cluster.tasks_for(self.entries * _SENT_ENTRY_BYTES, self.workload.list_bytes))
        return partial_lists.shuffle(tasks, lambda parts: [Chunk(merge([each.value for each in parts], k))])


@dataclass(frozen=True)
class Broadcast(Plan):
    """Every task takes its share of the queries past all candidates. Nothing merges."""

    shares: int
    holds_queries: bool = True  # otherwise each share is a block on the executors

    kind = "broadcast"

    @property
    def tasks(self) -> int:
        return self.shares

    @property
    def blocks(self) -> tuple[int, int]:
        return (0 if self.holds_queries else self.shares), 0

    @property
    def block_bytes(self) -> float:
        return self.workload.candidates.sent * self.shares

    @property
    def held(self) -> float:
        queries = self.workload.queries.held / (1 if self.holds_queries else self.shares)
        lists = self.workload.list_bytes * self.parts_per_list / self.shares
        return queries + self.workload.candidates.held + lists

    def run(self, queries: Chunks[Block], candidates: Chunks[Block], search: Search) -> Chunks[Lists]:
        others, shares = _whole(candidates).only(keys.IS_CANDIDATE), self.shares

        def score(block: Block) -> Iterator[Chunk]:
            return map(Chunk, search.across(block, [others]))

        if not self.holds_queries:
            return self.cluster.spread(queries).shuffle(
                shares, lambda one: score(next(one).value.only(keys.IS_QUERY))
            )
        block = _whole(queries).only(keys.IS_QUERY)

        def work(task: int) -> Iterator[Chunk]:
            # Dealing them out by size gives every task its part of the heavy items.
            rows = np.sort(np.argsort(-block.sizes, kind="stable")[task::shares])
            return score(block if shares == 1 else block.take(rows))

        return self.cluster.run_tasks(shares, work)


@dataclass(frozen=True)
class MirroredBroadcast(Broadcast):
    """Every task gets all items and a share of the pairs, so each finds a part of every list."""

    mirrored = True

    @property
    def parts_per_list(self) -> int:
        return self.shares

    def run(self, queries: Chunks[Block], candidates: Chunks[Block], search: Search) -> Chunks[Lists]:
        block, shares = _whole(queries), self.shares
        if shares == 1:
            return self.cluster.run_tasks(1, lambda task: [Chunk(search.within(block))])

        def work(task: int) -> Iterator[Chunk]:
            runs = search.within(block, task, shares).runs(math.ceil(len(block) / shares))
            return (Chunk(lists, key) for key, lists in enumerate(runs))

        return self._merged(self.cluster.run_tasks(shares, work), shares, search.k)


@dataclass(frozen=True)
class Grid(Plan):
    """The task in row r and column c keeps block r of the queries, while share c of the candidates passes."""

    rows: int
    columns: int
    candidate_blocks: int
    together: int = 1  # so many blocks of candidates are joined for one tile

    kind = "tiles"

    @property
    def tasks(self) -> int:
        return self.rows * self.columns

    @property
    def blocks(self) -> tuple[int, int]:
        return self.rows, self.candidate_blocks

    @property
    def block_bytes(self) -> float:
        return self.workload.queries.sent * self.columns + self.workload.candidates.sent * self.rows

    @property
    def handled_bytes(self) -> float:
        tiles = self.columns * math.ceil(self.candidate_blocks / self.columns / self.together)
        return self.workload.queries.sent * tiles + self.workload.candidates.sent * self.rows

    @property
    def held(self) -> float:
        passing = self.workload.candidates.held * min(1, self.together / self.candidate_blocks)
        return (self.workload.queries.held + self.workload.list_bytes) / self.rows + passing

    @property
    def parts_per_list(self) -> int:
        return self.columns

    def run(self, queries: Chunks[Block], candidates: Chunks[Block], search: Search) -> Chunks[Lists]:
        columns, together, tasks = self.columns, self.together, self.tasks

        def to_rows(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            return (Chunk(block.only(keys.IS_QUERY), key * columns, -1) for block, key, _ in chunks)

        def to_columns(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            return (Chunk(block.only(keys.IS_CANDIDATE), key % columns, key) for block, key, _ in chunks)

        def joined(chunks: Iterator[Chunk]) -> Iterator[Block]:
            while blocks := [chunk.value for chunk in islice(chunks, together)]:
                blocks = [search.scorer.join(blocks)]
                yield blocks.pop()

        def score(chunks: Iterator[Chunk]) -> Iterable[Chunk]:
            block, task, order = next(chunks)
            found = search.across(block, joined(chunks)) if order < 0 else ()
            return (Chunk(lists, task // columns) for lists in found)

        by_row = self.cluster.spread(queries).map(to_rows).copies(range(columns), tasks)
        by_column = self.cluster.spread(candidates).map(to_columns).copies(range(0, tasks, columns), tasks)
        found = by_row.union(by_column).shuffle(tasks, score)
        return found if columns == 1 else self._merged(found, self.rows, search.k)


@dataclass(frozen=True)
class Triangles(Plan):
    """Blocks are the points of a projective plane and tasks its lines, so two blocks meet in just one task.

    A task scores all pairs among its order + 1 blocks, each pair for both lists. P tasks then need about
    sqrt(P) copies of the data, which is the least possible. Only the pairs inside a block are repeated.
    """

    order: int  # a prime

    kind = "tiles"
    mirrored = True

    @property
    def tasks(self) -> int:
        return self.order**2 + self.order + 1

    @property
    def blocks(self) -> tuple[int, int]:
        return self.tasks, self.tasks

    @property
    def block_bytes(self) -> float:
        return self.workload.queries.sent * self.parts_per_list

    @property
    def held(self) -> float:
        return (2 * self.workload.queries.held + self.workload.list_bytes) * self.parts_per_list / self.tasks

    @property
    def parts_per_list(self) -> int:
        return self.order + 1

    @property
    def work(self) -> float:
        return super().work * self.parts_per_list**2 / self.tasks

    def run(self, queries: Chunks[Block], candidates: Chunks[Block], search: Search) -> Chunks[Lists]:
        lines = self.cluster.spread(queries).copies(difference_set(self.order), self.tasks)
        return self._merged(lines.shuffle(self.tasks, partial(_triangle, search)), self.tasks, search.k)


def _triangle(search: Search, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """A part of the lists of each block, under the block's number."""
    blocks = {number: block for block, _, number in chunks}
    sizes = {number: len(block) for number, block in blocks.items()}
    members = pa.concat_tables(keys.identity(block.items) for block in blocks.values())
    joined = search.scorer.join([blocks.pop(number) for number in sizes])
    lists, rows = search.within(joined), keys.locate(members, keys.identity(joined.items))
    for number, part in zip(sizes, np.split(rows, np.cumsum(list(sizes.values()))[:-1]), strict=True):
        yield Chunk(lists.take(part), number)


@cache
def difference_set(order: int) -> list[int]:
    """Numbers whose differences, modulo order^2 + order + 1, take every value but 0 once.

    They are the places of the zeros in a suitable linear recurrence modulo the prime (Singer, 1938).
    """
    size = order**2 + order + 1
    for a, b, c in product(range(order), range(1, order), range(1, order)):
        terms = [0, 0, 1]
        while len(terms) < size:
            terms.append((a * terms[-1] + b * terms[-2] + c * terms[-3]) % order)
        zeros = [place for place, term in enumerate(terms) if not term]
        if len(zeros) == order + 1 and len({(x - y) % size for x in zeros for y in zeros}) == size:
            return zeros
    raise ValueError(f"{order} is not a prime")


def _whole(blocks: Chunks) -> Block:
    return blocks.values()[0]
