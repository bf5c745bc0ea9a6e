"""The plan for recommending from a neighbour table that no task can hold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simspark.search import keys
from simspark.search.links.scorer import as_candidates, join_edges
from simspark.search.plans import Plan
from simspark.search.tiling import Search
from simspark.search.workload import BUCKETS, Cluster, Workload, deal
from simspark.spark.chunks import Chunk, Chunks

_FIRST = -1


@dataclass(frozen=True)
class Lookup(Plan):
    """Each block of users asks for the lists of just its own items, so traffic follows the ratings."""

    user_blocks: int
    link_blocks: int

    kind = "tiles"

    @classmethod
    def of(cls, workload: Workload, cluster: Cluster) -> "Lookup":
        users, links = workload.queries, workload.candidates
        asked = links.held * workload.work / links.items
        user_blocks = cluster.tasks_for(workload.work, users.held + workload.list_bytes + asked)
        return cls(
            workload, cluster, min(users.items, user_blocks), cluster.tasks_for(links.sent, links.held)
        )

    @property
    def tasks(self) -> int:
        return self.user_blocks

    @property
    def blocks(self) -> tuple[int, int]:
        return self.user_blocks, self.link_blocks

    @property
    def copies(self) -> float:
        """How often the neighbour table travels, at most."""
        return min(self.user_blocks, self.work / self.workload.candidates.items)

    @property
    def block_bytes(self) -> float:
        return self.workload.queries.sent + self.workload.candidates.sent * (1 + self.copies)

    @property
    def held(self) -> float:
        users, links = self.workload.queries, self.workload.candidates
        return (users.held + self.workload.list_bytes + links.held * self.copies) / self.user_blocks

    def run(self, queries: Chunks, candidates: Chunks, search: Search) -> Chunks:
        block_of = deal(self.workload.candidates.loads, self.link_blocks)

        def first(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            return (chunk._replace(order=_FIRST) for chunk in chunks)

        def ask(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for users, number, _ in chunks:
                for key, rows in keys.split(block_of[keys.buckets(users.rows.items, BUCKETS)]):
                    yield Chunk(users.rows.items.take(rows), key, number)

        def answer(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            links, _, order = next(chunks)
            for wanted, _, asker in chunks if order == _FIRST else ():
                rows = keys.locate(wanted, links.rows.ids).astype(np.int64)
                if len(rows := rows[rows >= 0]):
                    yield Chunk(links.rows.take(rows), asker)

        def score(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            users = next(chunks).value
            if links := [chunk.value for chunk in chunks]:
                links = [as_candidates(join_edges(links))]
                yield from map(Chunk, search.across(users, links))

        users = self.cluster.spread(queries)
        answers = (
            self.cluster.spread(candidates).map(first).union(users.map(ask)).shuffle(self.link_blocks, answer)
        )
        return users.map(first).union(answers).shuffle(self.user_blocks, score)
