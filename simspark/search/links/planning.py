"""Recommending: blocks of users are the queries, and a neighbour table's links make the candidates."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.names import folded
from simspark.numerics.cells import to_numbers
from simspark.search.keyed import as_key, as_type, is_present, leave_out, refuse_empty
from simspark.search.keys import ACTION, GROUP, ID, identity, key_hashes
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
    top_score: float = 1.0  # of a typical list

    @classmethod
    def read(cls, table: Table, ids: T.DataType, cluster: Cluster, has_actions: bool = False) -> "Links":
        list_key = [ID, ACTION] if has_actions else [ID]
        names = resolve(table, [*list_key, "neighbor", "score"], "--neighbors")
        table = with_ids_as(table, [names[ID], names["neighbor"]], ids)

        def pack(rows: pa.Table) -> Iterator[Chunk]:
            cells = {name: as_key(name, rows[spelled]) for name, spelled in names.items()}
            links = pa.table(cells | {"score": to_numbers(cells["score"], names["score"])})
            kept, counts = leave_out(len(links), {name: is_present(links[name]) for name in names})
            links, sample = links if kept is None else links.take(kept), None
            if len(links):
                piece = link_piece(links.select(list_key), links["neighbor"], links["score"].to_numpy())
                starts, _, scores = piece.rows.matrix
                # The same lists are sampled in every piece, so their parts add up.
                figures = {"length": np.diff(starts), "top": np.maximum.reduceat(scores, starts[:-1])}
                sample = pd.DataFrame(figures, key_hashes(piece.items)).sort_index().head(_SAMPLED_LISTS)
                yield Chunk(piece)
            yield note((counts + Counter(usable=len(links)), sample))

        pieces, notes = read_pieces(Scan(table, list(names.values())), each_table(pack), cluster)
        counts: Counter[str] = sum((each[0] for each in notes), Counter())
        refuse_empty(counts, counts["usable"], "--neighbors")
        sample = pd.concat(each[1] for each in notes).groupby(level=0).agg({"length": "sum", "top": "max"})
        sample = sample.head(_SAMPLED_LISTS)
        return cls(pieces, counts["usable"], sample["length"].quantile(0.9), sample["top"].abs().median())

    @classmethod
    def of_lists(cls, lists: Chunks[Lists], tally: Counter[str], k: int) -> "Links":
        """The first k of each list that a search found."""

        def cut(part: Lists) -> Chunk:
            kept = part.ranks <= k
            sources, scores = (
                identity(part.queries).take(part.query_rows[kept]),
                part.found.entries["merit"][kept],
            )
            ids = sources.select([name for name in sources.column_names if name != GROUP])
            return Chunk(link_piece(ids, part.neighbor_ids.filter(kept), scores))

        pieces = lists.map(lambda chunks: (cut(each.value) for each in chunks if each.value.sizes.any()))
        return cls(pieces, min(tally["pairs"], tally["listed"] * k), k)


@dataclass(frozen=True)
class Recommending:
    links: Links
    histories: Chunks[Block]  # of whole users
    users: int
    entries: int  # of all the histories
    search: Search

    def plan(self, cluster: Cluster) -> Plan:
        links, scorer = self.links, self.search.scorer
        queries = Size(self.users, *self.entries * _HISTORY_BYTES)
        candidates = Size(links.count, *links.count * _LINK_BYTES)
        work = float(self.entries * links.length)
        workload = Workload(
            queries,
            candidates,
            self.search.k,
            work,
            scorer.cost(work, work),
            scorer.detail_bytes,
            query_name="users",
        )
        return choose_plan(workload, cluster, Lookup.of(workload, cluster))

    def index(self, plan: Plan) -> Index:
        scorer = self.search.scorer
        histories = Pieces(self.histories, lambda pieces: (scorer.join(pieces), None))
        return Index.build(
            plan, histories, Pieces(self.links.pieces, lambda pieces: (link_block(pieces), None))
        )


def top_score(lists: Chunks[Lists]) -> float:
    """As `Links.read` would find it."""

    def sampled(part: Lists) -> pd.Series:
        tops = part.found.entries["merit"][part.ranks == 1]
        return pd.Series(tops, key_hashes(part.queries)[part.sizes > 0]).sort_index().head(_SAMPLED_LISTS)

    return pd.concat(lists.map_values(sampled).values()).sort_index().head(_SAMPLED_LISTS).abs().median()


def has_values(table: Table, name: str) -> bool:
    """A Hive table keeps, as nulls, the columns that only an earlier night wrote."""
    own = [each for each in table.columns if folded(each) == name]
    return bool(own) and not table.df.where(column(own[0]).isNotNull()).isEmpty()


def check_actions(table: Table, has_actions: bool) -> None:
    """Without --action, the lists of all the actions would be added up as if they were one."""
    if not has_actions and has_values(table, ACTION):
        raise InputError(
            "--neighbors has a list for each item and action. Add the --action and --predict that it was "
            "built with."
        )
    if has_actions and ACTION not in map(folded, table.columns):
        raise InputError(
            "--neighbors has no lists for actions. Build it with the same --action and --predict, or drop "
            "them here."
        )


def with_ids_as(table: Table, names: Sequence[str], ids: T.DataType) -> Table:
    for name in names:
        if table.schema[name].dataType != ids:
            table = table.with_column(name, as_type(name, ids))
    return table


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
    lists = [name for name in (GROUP, ID, ACTION) if name in table.columns]
    names = [*lists, "rank", "score"]
    head = pd.DataFrame(table.df.select([*map(column, names)]).head(1000), columns=names)
    head = head.sort_values("rank", key=pd.to_numeric)
    return bool((pd.to_numeric(head["score"]).groupby([head[name] for name in lists]).diff() > 0).any())
