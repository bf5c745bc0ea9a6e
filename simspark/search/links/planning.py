"""Recommending: blocks of users are the queries, and a neighbour table's links make the candidates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.numerics.cells import to_numbers
from simspark.search.keyed import as_type, is_present, leave_out, refuse_empty
from simspark.search.keys import ID, id_hashes, normalized
from simspark.search.links.plan import Lookup
from simspark.search.links.scorer import link_block, link_piece
from simspark.search.lists import Lists
from simspark.search.matrix import Index, Pieces, each_table, read_pieces
from simspark.search.planner import choose_plan
from simspark.search.plans import Plan
from simspark.search.table import IS_DISTANCE
from simspark.search.tile import Block
from simspark.search.tiling import Search
from simspark.search.workload import Cluster, Size, Workload
from simspark.spark.chunks import Chunk, Chunks, note
from simspark.spark.columns import column, resolve
from simspark.spark.scan import Scan
from simspark.spark.table import Table

# On the way and in a task, for an item of a user's and for a link.
_HISTORY_BYTES, _LINK_BYTES = np.array([5, 20]), np.array([13, 40])
_SAMPLED_LISTS = 256


@dataclass(frozen=True)
class Links:
    """The rows of a neighbour table, in pieces whose items are those with the lists."""

    pieces: Chunks[Block]
    count: int
    length: float  # of a long list, as those of popular items are

    @classmethod
    def read(cls, table: Table, ids: T.DataType, cluster: Cluster) -> "Links":
        names = resolve(table, [ID, "neighbor", "score"], "--neighbors")
        for name in (names[ID], names["neighbor"]):
            if table.schema[name].dataType != ids:
                table = table.with_column(name, as_type(name, ids))

        def pack(rows: pa.Table) -> Iterator[Chunk]:
            cells = {name: normalized(rows[spelled]) for name, spelled in names.items()}
            links = pa.table(cells | {"score": to_numbers(cells["score"], names["score"])})
            kept, counts = leave_out(len(links), {name: is_present(links[name]) for name in names})
            links, lengths = links if kept is None else links.take(kept), None
            if len(links):
                piece = link_piece(links[ID], links["neighbor"], links["score"].to_numpy())
                # The same lists are sampled in every piece, so their parts add up.
                lengths = pd.Series(np.diff(piece.rows.matrix.indptr), id_hashes(piece.items))
                lengths = lengths.sort_index().head(_SAMPLED_LISTS)
                yield Chunk(piece)
            yield note((counts + Counter(usable=len(links)), lengths))

        pieces, notes = read_pieces(Scan(table, list(names.values())), each_table(pack), cluster)
        counts: Counter[str] = sum((each[0] for each in notes), Counter())
        refuse_empty(counts, counts["usable"], "--neighbors")
        lengths = pd.concat(each[1] for each in notes).groupby(level=0).sum().head(_SAMPLED_LISTS)
        return cls(pieces, counts["usable"], lengths.quantile(0.9))

    @classmethod
    def of_lists(cls, lists: Chunks[Lists], tally: Counter[str], k: int) -> "Links":
        """The first k of each list that a search found."""

        def cut(part: Lists) -> Chunk:
            kept = part.ranks <= k
            ids, scores = part.queries[ID].take(part.query_rows[kept]), part.found.entries["merit"][kept]
            return Chunk(link_piece(ids, part.neighbor_ids.filter(kept), scores))

        pieces = lists.map(lambda chunks: (cut(each.value) for each in chunks if each.value.sizes.any()))
        return cls(pieces, min(tally["pairs"], tally["listed"] * k), k)

    def plan(self, users: int, ratings: int, search: Search, cluster: Cluster) -> Plan:
        queries, candidates = (
            Size(users, *ratings * _HISTORY_BYTES),
            Size(self.count, *self.count * _LINK_BYTES),
        )
        scorer, work = search.scorer, float(ratings * self.length)
        workload = Workload(
            queries,
            candidates,
            search.k,
            work,
            scorer.cost(work, work),
            scorer.detail_bytes,
            query_name="users",
        )
        return choose_plan(workload, cluster, Lookup.of(workload, cluster))

    def index(self, plan: Plan, users: Chunks[Block], search: Search) -> Index:
        """`users` holds whole histories."""
        histories = Pieces(users, lambda pieces: (search.scorer.join(pieces), None))
        return Index.build(plan, histories, Pieces(self.pieces, lambda pieces: (link_block(pieces), None)))


def refuse_distances(table: Table) -> None:
    """Their sums would put the worst items first."""
    if any(
        field.name == "score" and IS_DISTANCE in field.metadata for field in table.schema
    ) or _scores_rise_with_rank(table):
        raise InputError(
            "The scores in --neighbors are lowest for the best, so they are distances, and recommend adds up "
            "similarities. Use a measure such as cosine, or replace score with 1 / (1 + score)."
        )


def _scores_rise_with_rank(table: Table) -> bool:
    if not {ID, "rank", "score"} <= set(table.columns):
        return False
    lists = [name for name in ("group", ID) if name in table.columns]
    names = [*lists, "rank", "score"]
    head = pd.DataFrame(table.df.select([*map(column, names)]).head(1000), columns=names)
    head = head.sort_values("rank", key=pd.to_numeric)
    return bool((pd.to_numeric(head["score"]).groupby([head[name] for name in lists]).diff() > 0).any())
