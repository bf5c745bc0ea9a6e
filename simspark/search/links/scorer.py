"""Recommendations as tiles: a block of users against the items that some neighbour lists mention."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.reports.words import HAD_BEFORE
from simspark.search import csr, keys
from simspark.search.csr import CSR
from simspark.search.links.kernel import REASONS, strongest_links, sum_links
from simspark.search.ratings.events import UserBucket
from simspark.search.ratings.matrix import drop_unused_columns
from simspark.search.tile import Block, Scorer, Tile
from simspark.search.topk import Found, finish


@dataclass(frozen=True)
class Edges:
    """For each of `ids` some of `items`: those that a user has, or those in an item's list."""

    matrix: CSR
    ids: pa.Table
    items: pa.Table

    def take(self, rows: np.ndarray) -> "Edges":
        matrix, used = drop_unused_columns(csr.take_rows(self.matrix, rows), self.items.num_rows)
        return Edges(matrix, self.ids.take(rows), self.items.take(used))


def join_edges(parts: Sequence[Edges]) -> Edges:
    ids, rows = keys.unify([part.ids for part in parts], keys.id_order)
    items, columns = keys.unify([part.items for part in parts], keys.id_order)
    return Edges(csr.join([part.matrix for part in parts], rows, columns), ids, items)


def user_block(bucket: UserBucket, weights: np.ndarray | None = None) -> Block:
    """Without a weight for each rating, all count 1."""
    matrix = bucket.block.rows.matrix
    present = matrix._replace(data=np.ones(len(matrix.indices), np.int8) if weights is None else weights)
    by_user = csr.transpose(present, bucket.users.num_rows)
    return Block(bucket.users, Edges(by_user, bucket.users, bucket.block.items))


def link_piece(lists: pa.Table, neighbors: pa.Array, scores: np.ndarray) -> Block:
    """Rows of a neighbour table, under the keys of their lists."""
    (rows, sources), (columns, listed) = keys.encode(lists), keys.encode(pa.table({keys.ID: neighbors}))
    starts = csr.starts_of(csr.count_values(rows, sources.num_rows))
    order = csr.counting_order(rows, starts)
    return Block(sources, Edges(CSR(starts, columns[order], scores[order]), sources, listed))


def link_block(pieces: list[Block]) -> Block:
    """A pair that several groups list gets its mean."""
    links = join_edges([piece.rows for piece in pieces])
    by_neighbor = csr.transpose(links.matrix, links.items.num_rows)
    if csr.first_repeat(by_neighbor)[0] >= 0:
        merged = csr.merge_repeats(by_neighbor, np.empty(0), csr.MEAN)
        links = Edges(csr.transpose(merged, links.ids.num_rows), links.ids, links.items)
    return as_candidates(links)


def as_candidates(links: Edges) -> Block:
    return Block(links.items, links)


@dataclass(frozen=True)
class Recommender(Scorer[Edges]):
    detail_bytes: int = 64 * REASONS  # or 0, for lists without reasons
    predict: str | None = None  # only an item with this action counts as seen
    offers_seen: bool = False
    relation: str | None = None  # for lists from sequences, the `why` of a link in the table

    @property
    def offers_own(self) -> bool:
        """Whether a user may be offered an item of their own history."""
        return self.offers_seen or self.predict is not None

    def top_k(self, tile: Tile[Edges]) -> Found:
        users, links, best = tile.queries, tile.candidates, tile.new_top_k()
        lists, seen_as = (
            keys.locate(users.items, links.ids),
            keys.locate(keys.item_keys(users.items), links.items),
        )
        seen_as[self.offers_seen | ~keys.has_action(users.items, self.predict)] = -1
        sum_links(best, users.matrix, lists, seen_as, links.matrix, links.items.num_rows)
        found = finish(best)
        if not np.isfinite(found.entries["merit"]).all():
            raise InputError("The scores in --neighbors add up to more than a float holds. Scale them down.")
        return found

    def cost(self, steps: float, pairs: float) -> float:
        return 1e-8 * steps

    def join_rows(self, parts: Sequence[Edges], places: Sequence[np.ndarray]) -> Edges:
        return join_edges(parts)

    def details(self, tile: Tile[Edges], queries: np.ndarray, candidates: np.ndarray) -> pa.Array:
        """The column `reasons`."""
        users, links = tile.queries, tile.candidates
        lists = keys.locate(users.items, links.ids)
        found = strongest_links(queries, candidates, users.matrix, lists, links.matrix, links.items.num_rows)
        items, scores = found[:, :REASONS], found[:, REASONS:]
        present = items >= 0
        sources = users.items.take(items[present].astype(np.int64)).combine_chunks()
        fields = {keys.ID: sources[keys.ID], "score": scores[present]}
        if self.relation:
            fields["why"] = pc.if_else(sources[keys.OWN], HAD_BEFORE, self.relation)
        if self.predict is not None:
            fields[keys.ACTION] = sources[keys.ACTION]
        cells = pa.table(fields).to_struct_array().combine_chunks()
        return pa.ListArray.from_arrays(csr.starts_of(present.sum(axis=1)).astype(np.int32), cells)

    def columns(self, entries: np.ndarray, details: pa.Array | None) -> Sequence[pa.Array]:
        return [details]
