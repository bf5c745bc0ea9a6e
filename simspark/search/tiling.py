"""Scoring one block against another: the best k for each query, or just some named pairs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from simspark.search import keys
from simspark.search.csr import starts_of
from simspark.search.lists import Lists, merge
from simspark.search.tile import Block, Scorer, Tile, shared_groups, unscored
from simspark.search.topk import Found

_PAIRS_AT_ONCE, _WORTH_A_MERGE = 256, 0.4
_MOST_KEPT = 0.75  # to drop fewer copies is not worth scoring each pair twice


@dataclass(frozen=True)
class Search:
    scorer: Scorer
    k: int
    least: float = -np.inf
    one_table: bool = True  # a query may be among the candidates, and must not list itself
    pairs: pa.Table | None = None  # id and neighbor, to score in place of the best k

    def across(self, queries: Block, candidate_blocks: Iterable[Block]) -> Iterator[Lists]:
        """Meet one block after another. Each tile starts from the cutoffs that the earlier ones left."""
        parts: list[Lists] = []  # the first has the best of all that were merged so far
        for block in candidate_blocks:
            candidates = self._without_copies(block) if self.pairs is None else block
            tile = self._tile(queries, candidates)
            if self.pairs is not None:
                yield self._lists(tile, self._named_pairs(queries, candidates), queries, candidates)
            else:
                tile = replace(tile, cutoffs=parts[0].cutoffs(self.k)) if parts else tile
                parts.append(self._lists(tile, self._best(tile, queries, candidates), queries, candidates))
                # Later tiles add little, and a merge copies every list.
                merged, *waiting = (len(part.found.entries) for part in parts)
                if waiting and sum(waiting) >= _WORTH_A_MERGE * merged:
                    parts = [merge(parts[::-1], self.k)]
                elif waiting:
                    parts[-1] = parts[-1].compacted()
            del block, candidates, tile  # before the next block arrives
        if parts:
            yield merge(parts[::-1], self.k) if parts[1:] else parts[0]

    def within(self, block: Block, task: int = 0, tasks: int = 1) -> Lists:
        """One task's share of the pairs inside a block, each scored once: partial lists for all items."""
        candidates = self._without_copies(block)
        tile = replace(self._tile(block, candidates), mirrored=candidates is block, task=task, tasks=tasks)
        return self._lists(tile, self._best(tile, block, candidates), block, candidates)

    def _without_copies(self, block: Block) -> Block:
        """Ties go to the smaller id, so of identical items only the first k + 1 can ever be listed."""
        if (contents := self.scorer.contents(block.rows)) is None or len(block) <= self.k:
            return block
        codes, _ = keys.encode(
            keys.identity(block.items).drop_columns(keys.ID).append_column("cells", contents)
        )
        order = np.argsort(codes, kind="stable")
        copy_numbers = np.arange(len(codes)) - starts_of(np.bincount(codes))[codes[order]]
        kept = np.sort(order[copy_numbers <= self.k])
        return block.take(kept) if len(kept) < _MOST_KEPT * len(block) else block

    def _tile(self, queries: Block, candidates: Block) -> Tile:
        if queries is candidates:
            self_rows = np.arange(len(queries), dtype=np.int32)
        elif self.one_table:
            self_rows = keys.locate(keys.item_keys(queries.items), keys.item_keys(candidates.items))
        else:
            self_rows = np.full(len(queries), -1, np.int32)
        groups, cutoffs = shared_groups(queries.items, candidates.items), np.full(len(queries), -np.inf)
        k = max(1, min(self.k, len(candidates)))
        return Tile(queries.rows, candidates.rows, self_rows, groups, k, self.least, cutoffs)

    def _best(self, tile: Tile, queries: Block, candidates: Block) -> Found:
        if len(queries) and len(candidates):
            return self.scorer.top_k(tile)
        return Found(np.zeros(len(queries) + 1, np.int64), unscored(0))

    def _lists(self, tile: Tile, found: Found, queries: Block, candidates: Block) -> Lists:
        lists = Lists(queries.items, found, candidates.items.select([keys.ID]))
        if not self.scorer.detail_bytes:
            return lists
        neighbors = np.ascontiguousarray(found.entries["neighbor"])
        return replace(lists, details=self.scorer.details(tile, lists.query_rows, neighbors))

    def _named_pairs(self, queries: Block, candidates: Block) -> Found:
        """The pairs that lie in this tile, once for each group that holds both members."""
        assert self.pairs is not None
        rows = keys.identity(queries.items).append_column("left", pa.array(np.arange(len(queries))))
        columns = keys.identity(candidates.items).rename_columns({keys.ID: "neighbor"})
        names = columns.column_names
        columns = columns.append_column("right", pa.array(np.arange(len(candidates))))
        found = self.pairs.join(rows, keys.ID, join_type="inner").join(columns, names, join_type="inner")
        found = found.sort_by("left")
        left, right = found["left"].to_numpy().copy(), found["right"].to_numpy().copy()
        entries = unscored(len(left))
        for first in range(0, len(left), _PAIRS_AT_ONCE):
            run = slice(first, first + _PAIRS_AT_ONCE)
            entries[run] = self.scorer.score_pairs(queries.rows, left[run], candidates.rows, right[run])
        entries["neighbor"] = right
        return Found(starts_of(np.bincount(left, minlength=len(queries))), entries)
