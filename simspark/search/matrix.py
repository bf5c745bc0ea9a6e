"""The one pipeline of every input shape: scanned pieces become a block matrix, which a plan searches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from simspark.search import keys
from simspark.search.lists import Lists
from simspark.search.plans import Plan
from simspark.search.tile import Block
from simspark.search.tiling import Search
from simspark.search.workload import BUCKETS, Cluster, Size, deal
from simspark.spark.chunks import Chunk, Chunks, LocalChunks, Notes, SparkChunks, V, note
from simspark.spark.scan import Scan, Tables

_ENTRIES_PER_CHUNK = 250_000


def read_pieces(
    scan: Scan, pack: Callable[[Tables], Iterable[Chunk[V]]], cluster: Cluster, is_small: bool = False
) -> tuple[Chunks[V], Notes]:
    """Bring the rows into Python. The driver holds the chunks if they are known to be small."""
    if cluster.block_items is None and (tables := scan.on_driver()) is not None:
        return LocalChunks(list(pack(tables))).finish()
    scanned = SparkChunks.scanned(scan, pack)
    return (scanned.collect() if is_small else scanned).compute(cluster.cleanup)


def each_table(pack: Callable[[pa.Table], Iterable[Chunk[V]]]) -> Callable[[Tables], Iterable[Chunk[V]]]:
    return lambda tables: chain.from_iterable(map(pack, tables))


@dataclass(frozen=True)
class Pieces:
    """A table on its way to blocks. A piece is a Block with some of the data of some items, in any order."""

    parts: Chunks[Block]
    assemble: Callable[[list[Block]], tuple[Block, Any]]  # a block from all its pieces, and a note on it


@dataclass(frozen=True)
class BlockMatrix:
    """Items in blocks that are ready to score, each with its number as key and order."""

    blocks: Chunks[Block]
    notes: Notes = field(default_factory=list)

    @classmethod
    def build(cls, source: Pieces, size: Size, count: int, cluster: Cluster) -> "BlockMatrix":
        """So many blocks, for one shuffle; or if `count` is 0, one block on the driver."""
        assemble, block_of = source.assemble, deal(size.loads, count or 1)

        def split(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for piece, _, order in chunks:
                for number, rows in keys.split(block_of[keys.buckets(piece.items, BUCKETS)]):
                    yield Chunk(piece if len(rows) == len(piece) else piece.take(rows), number, order)

        def join(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            pieces, (number, *_), _ = zip(*chunks, strict=True)
            block, remark = assemble(list(pieces))
            del pieces
            yield from (Chunk(block, number, number), note(remark))

        tasks = min(count or 1, cluster.tasks_for(size.sent, size.held))
        pieces = source.parts if count else source.parts.collect()
        return cls(*pieces.map(split).shuffle(tasks, join).compute(cluster.cleanup))

    def changed(self, change: Callable[[Block], Block], cluster: Cluster) -> "BlockMatrix":
        blocks = self.blocks.map_values(change)
        return BlockMatrix(blocks.compute(cluster.cleanup)[0], self.notes)


@dataclass(frozen=True)
class Searched:
    plan: Plan  # as it was run
    lists: Chunks[Lists]
    tally: Counter[str]  # of queries, lists and pairs, and of the reasons for having no list
    details: dict[str, object] = field(default_factory=dict)  # for the manifest


@dataclass(frozen=True)
class Index:
    """Two block matrices, or one twice, cut as the plan needs them. They can serve several searches."""

    plan: Plan
    queries: BlockMatrix
    candidates: BlockMatrix

    @staticmethod
    def build(plan: Plan, queries: Pieces, candidates: Pieces) -> "Index":
        workload, cluster = plan.workload, plan.cluster
        matrix = BlockMatrix.build(queries, workload.queries, plan.blocks[0], cluster)
        if candidates is queries:
            return Index(plan, matrix, matrix)
        return Index(
            plan, matrix, BlockMatrix.build(candidates, workload.candidates, plan.blocks[1], cluster)
        )

    def lists(self, search: Search) -> Chunks[Lists]:
        """They are yet to be computed."""
        return self.plan.run(self.queries.blocks, self.candidates.blocks, search)

    def search(self, search: Search) -> Searched:
        """Compute the lists, and count them."""
        queries_each = max(1, _ENTRIES_PER_CHUNK // search.k)

        def counted(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            counts: Counter[str] = Counter()
            for lists in chain.from_iterable(chunk.value.runs(queries_each) for chunk in chunks):
                sizes = lists.sizes
                counts.update(queries=len(sizes), listed=int(np.count_nonzero(sizes)), pairs=int(sizes.sum()))
                if keys.UNLISTED in lists.queries.column_names:
                    counts.update(lists.queries[keys.UNLISTED].filter(sizes == 0).drop_null().to_pylist())
                yield Chunk(lists)
            yield note(counts)

        lists, notes = self.lists(search).map(counted).finish()
        return Searched(self.plan, lists, sum(notes, Counter()))
