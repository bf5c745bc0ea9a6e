"""Neighbour lists on their way from tiles to the output table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from simspark.search import keys
from simspark.search.csr import starts_of
from simspark.search.topk import Found, mentioned, merge_found, renumber


@dataclass(frozen=True)
class Lists:
    queries: pa.Table
    found: Found
    neighbors: pa.Table  # the ids that the entries' neighbour numbers stand for
    details: pa.Array | None = None

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.found.starts)

    @property
    def query_rows(self) -> np.ndarray:
        """The query of each entry."""
        return np.repeat(np.arange(self.queries.num_rows, dtype=np.int32), self.sizes)

    @property
    def neighbor_ids(self) -> pa.Array:
        return (
            self.neighbors[keys.ID]
            .combine_chunks()
            .take(np.ascontiguousarray(self.found.entries["neighbor"]))
        )

    @property
    def ranks(self) -> np.ndarray:
        before = np.repeat(self.found.starts[:-1], self.sizes)
        return (np.arange(1, len(before) + 1) - before).astype(np.int32)

    def cutoffs(self, k: int) -> np.ndarray:
        """The merit to reach for a place in each list."""
        cutoffs, full = np.full(self.queries.num_rows, -np.inf), self.sizes == k
        cutoffs[full] = self.found.entries["merit"][self.found.starts[1:][full] - 1]
        return cutoffs

    def take(self, rows: np.ndarray) -> "Lists":
        """The lists of these queries, with only the ids that they mention."""
        firsts = self.found.starts[rows]
        sizes = self.found.starts[rows + 1] - firsts
        starts = starts_of(sizes)
        chosen = np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1])
        details = None if self.details is None else self.details.take(chosen)
        found = Found(starts, self.found.entries.take(chosen))
        return Lists(self.queries.take(rows), found, self.neighbors, details).trimmed()

    def only(self, kept: np.ndarray) -> "Lists":
        """With just these entries. For lists without details."""
        return replace(self, found=Found(starts_of(kept)[self.found.starts], self.found.entries[kept]))

    def runs(self, queries: int) -> Iterator["Lists"]:
        for first in range(0, self.queries.num_rows, queries):
            yield self.take(np.arange(first, min(first + queries, self.queries.num_rows)))

    def compacted(self) -> "Lists":
        """Without the room that full lists would have taken."""
        return replace(self, found=self.found._replace(entries=self.found.entries.copy())).trimmed()

    def trimmed(self) -> "Lists":
        """Drop the ids that no entry mentions. The entries are renumbered in place."""
        used = mentioned(self.found.entries, self.neighbors.num_rows)
        renumber(self.found.entries, np.cumsum(used, dtype=np.uint32) - np.uint32(1))
        return replace(self, neighbors=self.neighbors.filter(used))


def merge(parts: Sequence[Lists], k: int) -> Lists:
    """The best k of several lists for each of the same queries. The parts are used up."""
    neighbors, places = keys.unify([part.neighbors for part in parts], keys.id_order)
    for part, numbers in zip(parts, places, strict=True):
        renumber(part.found.entries, numbers)
    found, details = parts[0].found, parts[0].details
    for part in parts[1:]:
        found, chosen = merge_found(found, part.found, k)
        details = None if details is None else pa.concat_arrays([details, part.details]).take(chosen)
    return Lists(parts[0].queries, found, neighbors, details).trimmed()
