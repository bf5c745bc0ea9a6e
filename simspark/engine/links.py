"""Recommending: blocks of users are the queries, and a neighbour table's links make the candidates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.cells import to_numbers
from simspark.engine.keyed import as_type, is_present, leave_out, refuse_empty
from simspark.engine.matrix import Pieces, Planned, read_pieces
from simspark.engine.table import IS_DISTANCE
from simspark.engine.workload import Cluster, Size, Workload
from simspark.errors import InputError
from simspark.scoring.keys import ID, normalized
from simspark.scoring.recommending import link_block
from simspark.scoring.search import Search
from simspark.scoring.tile import Block
from simspark.spark.columns import column, resolve
from simspark.spark.packed import NOTE, Parcel, Parts
from simspark.spark.scan import Scan

# On the way and in a task, for an item of a user's and for a link.
_HISTORY_BYTES, _LINK_BYTES = np.array([5, 20]), np.array([13, 48])
_USUAL_LIST, _STEP_SECONDS = 30, 5e-9


@dataclass(frozen=True)
class Links:
    """The rows of a neighbour table, in pieces whose items are the neighbours."""

    pieces: Parts
    count: int

    @classmethod
    def read(cls, table: DataFrame, ids: T.DataType, cluster: Cluster, ranked: bool = False) -> "Links":
        names = resolve(table, [ID, "neighbor", "score", *["rank"] * ranked], "--neighbors")
        for name in (names[ID], names["neighbor"]):
            if table.schema[name].dataType != ids:
                table = table.withColumn(name, as_type(name, ids))

        def pack(rows: pa.Table) -> Iterator[Parcel]:
            cells = {name: normalized(rows[spelled]) for name, spelled in names.items()}
            links = pa.table(cells | {"score": to_numbers(cells["score"], names["score"])})
            kept, counts = leave_out(len(links), {name: is_present(links[name]) for name in names})
            links = links if kept is None else links.take(kept)
            yield Parcel(Block(pa.table({ID: links["neighbor"]}), links.drop_columns("neighbor")))
            yield Parcel(counts + Counter(usable=len(links)), NOTE)

        pieces, notes = read_pieces(Scan(table, list(names.values())), pack, cluster)
        counts: Counter[str] = sum(notes, Counter())
        refuse_empty(counts, counts["usable"], "--neighbors")
        return cls(pieces, counts["usable"])

    def within(self, k: int) -> "Links":
        """The first k of each list."""

        def cut(piece: Block) -> Parcel:
            return Parcel(piece.take(pc.indices_nonzero(pc.less_equal(piece.rows["rank"], k))))

        return Links(self.pieces.map(lambda parcels: (cut(parcel.value) for parcel in parcels)), self.count)

    def planned(
        self, users: Parts, user_count: int, ratings: int, search: Search, cluster: Cluster
    ) -> Planned:
        """`users` holds blocks of whole histories."""
        queries, candidates = (
            Size(user_count, *ratings * _HISTORY_BYTES),
            Size(self.count, *self.count * _LINK_BYTES),
        )
        scorer, work = search.scorer, float(ratings * _USUAL_LIST)
        workload = Workload(queries, candidates, search.k, work, _STEP_SECONDS, scorer.detail_bytes)
        histories = Pieces(users, lambda pieces: (scorer.join(pieces), None))
        return Planned.of(
            histories, Pieces(self.pieces, lambda pieces: (link_block(pieces), None)), workload, cluster
        )


def refuse_distances(table: DataFrame) -> None:
    """Their sums would put the worst items first."""
    if any(
        field.name == "score" and IS_DISTANCE in field.metadata for field in table.schema
    ) or _scores_rise_with_rank(table):
        raise InputError(
            "The scores in --neighbors are lowest for the best, so they are distances, and recommend adds up "
            "similarities. Use a measure such as cosine, or replace score with 1 / (1 + score)."
        )


def _scores_rise_with_rank(table: DataFrame) -> bool:
    if not {ID, "rank", "score"} <= set(table.columns):
        return False
    lists = [name for name in ("group", ID) if name in table.columns]
    names = [*lists, "rank", "score"]
    head = pd.DataFrame(table.select([*map(column, names)]).head(1000), columns=names)
    head = head.sort_values("rank", key=pd.to_numeric)
    return bool((pd.to_numeric(head["score"]).groupby([head[name] for name in lists]).diff() > 0).any())
