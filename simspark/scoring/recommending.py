"""Recommendations as tiles: a block of users against a block of the items that neighbour lists mention."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from simspark.kernels import csr
from simspark.kernels.best import Found, finish
from simspark.kernels.pairs import Sparse
from simspark.kernels.recommending import REASONS, strongest_links, sum_links
from simspark.scoring import keys
from simspark.scoring.events import UserBucket
from simspark.scoring.ratings import drop_unused_columns
from simspark.scoring.tile import Block, Scorer, Tile


@dataclass(frozen=True)
class Edges:
    """For each of `ids` some of `items`: those that a user has, or those whose lists hold a neighbour."""

    matrix: Sparse
    ids: pa.Table
    items: pa.Table

    def take(self, rows: np.ndarray) -> "Edges":
        matrix, used = drop_unused_columns(csr.take_rows(self.matrix, rows), self.items.num_rows)
        return Edges(matrix, self.ids.take(rows), self.items.take(used))

    @cached_property
    def by_item(self) -> Sparse:
        return csr.transpose(self.matrix, self.items.num_rows)


def user_block(bucket: UserBucket) -> Block:
    matrix = bucket.block.rows.matrix
    present = matrix._replace(values=np.zeros(len(matrix.columns), np.int8))
    by_user = csr.transpose(present, bucket.users.num_rows)
    return Block(bucket.users, Edges(by_user, bucket.users, bucket.block.items))


def link_block(pieces: list[Block]) -> Block:
    """From neighbours with their rows of id and score. A pair that several groups list gets its mean."""
    links = pa.concat_tables(piece.rows for piece in pieces)
    items, [columns] = keys.unify([links.select([keys.ID])], keys.id_order)
    neighbors, [rows] = keys.unify([pa.concat_tables(piece.items for piece in pieces)], keys.id_order)
    starts = csr.starts_of(csr.count_values(columns, items.num_rows))
    order = csr.counting_order(columns, starts)
    matrix = csr.transpose(Sparse(starts, rows[order], links["score"].to_numpy()[order]), neighbors.num_rows)
    if csr.first_repeat(matrix)[0] >= 0:
        matrix = csr.merge_repeats(matrix, np.empty(0), csr.MEAN)
    return Block(neighbors, Edges(matrix, neighbors, items))


@dataclass(frozen=True)
class Recommender(Scorer):
    detail_bytes: int = 64 * REASONS  # or 0, for lists without reasons

    def score(self, tile: Tile) -> Found:
        users, links, best = tile.queries, tile.candidates, tile.new_best()
        lists, seen_as = (keys.locate(users.items, among) for among in (links.items, links.ids))
        sum_links(best, users.matrix, lists, seen_as, links.by_item, links.ids.num_rows)
        return finish(best)

    def join_rows(self, parts: Sequence[Edges], places: Sequence[np.ndarray]) -> Edges:
        items, columns = keys.unify([part.items for part in parts], keys.id_order)
        ids = pa.concat_tables(part.ids for part in parts).take(keys.source_rows(places))
        return Edges(csr.join([part.matrix for part in parts], places, columns), ids, items)

    def details(self, tile: Tile, queries: np.ndarray, candidates: np.ndarray) -> pa.Array:
        """The column `reasons`."""
        users, links = tile.queries, tile.candidates
        lists = keys.locate(users.items, links.items)
        found = strongest_links(queries, candidates, users.matrix, lists, links.by_item, links.ids.num_rows)
        items, scores = found[:, :REASONS], found[:, REASONS:]
        present = items >= 0
        ids = users.items[keys.ID].combine_chunks().take(items[present].astype(np.int64))
        cells = pa.StructArray.from_arrays([ids, pa.array(scores[present])], [keys.ID, "score"])
        return pa.ListArray.from_arrays(csr.starts_of(present.sum(axis=1)).astype(np.int32), cells)

    def columns(self, entries: np.ndarray, details: pa.Array | None) -> Sequence[pa.Array]:
        return [details]
