"""Recommending from sequences, with the engine of `search/links`.

A user's own item is offered through a list of its own, which holds just that item. So a history has two
entries for each source, and OWN in the keys tells the two kinds of list apart.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from simspark.numerics.cells import to_numbers
from simspark.search import csr, keys
from simspark.search.keyed import as_key
from simspark.search.links.planning import Links, Recommending, with_ids_as
from simspark.search.links.scorer import Edges, Recommender, link_piece
from simspark.search.matrix import each_table, read_pieces
from simspark.search.sequences.events import Sequences, actions_of
from simspark.search.sequences.kernel import FIRST, RETURNED, weigh_events
from simspark.search.sequences.log import EventLog
from simspark.search.sequences.recipe import Weights
from simspark.search.sequences.scorer import RETURN_RATE, return_rates
from simspark.search.tile import Block
from simspark.search.tiling import Search
from simspark.search.workload import Cluster
from simspark.spark.chunks import Chunk, Chunks
from simspark.spark.scan import Scan
from simspark.spark.table import Table

LEAST_SCORE = 1e-300  # only a positive score is offered
_TALLY_BYTES = 64


def user_block(part: Sequences, weights: Weights) -> Block[Edges]:
    """An action that the weights lack counts for nothing."""
    codes, names = actions_of(part.sources)
    factors = np.array([[weights.lists.get(name, 0), weights.own.get(name, 0)] for name in names], float)[
        codes
    ]
    factors[:, 1] *= keys.has_role(part.sources, keys.IS_CANDIDATE)
    fading = np.array([0.5 ** (1 / weights.half_life), 0.5 ** (1 / weights.own_half_life)])
    entries = np.arange(2 * part.sources.num_rows)
    twice = keys.identity(part.sources).take(entries // 2).append_column(keys.OWN, pa.array(entries % 2 == 1))
    return Block(part.users, Edges(weigh_events(part.events, factors, fading), part.users, twice))


def as_others_lists(piece: Block[Edges]) -> Block[Edges]:
    """A piece of a neighbour table, under the keys that `user_block` asks for."""
    sources = piece.items.append_column(keys.OWN, pa.array(np.zeros(len(piece), bool)))
    return Block(sources, replace(piece.rows, ids=sources))


def own_lists(sources: pa.Table, rates: np.ndarray) -> Block[Edges]:
    """An item that few come back for counts less, by the fourth root of its rate."""
    owners = keys.identity(sources).append_column(keys.OWN, pa.array(np.ones(len(rates), bool)))
    return link_piece(owners, sources[keys.ID], np.sqrt(np.sqrt(rates)))


@dataclass(frozen=True)
class Offering:
    """A neighbour table, with all else that turns users' events into their recommendations."""

    links: Links
    weights: Weights
    everyone: EventLog  # gives the return rates that are not stored
    stored_rates: Chunks[pa.Table] | None = None

    def to(self, users: EventLog, recommender: Recommender, k: int, cluster: Cluster) -> Recommending:
        links = replace(self.links, pieces=self.links.pieces.map_values(as_others_lists))
        if recommender.offers_own:
            links = _with_own_lists(links, self.everyone, self.stored_rates, cluster)
        return Recommending(
            replace(links, length=links.length / 2),  # every other entry of a history is for an own list
            users.parts.map_values(partial(user_block, weights=self.weights)),
            users=users.census.sources.users.total(),
            entries=2 * users.census.firsts.total(),
            search=Search(recommender, k, LEAST_SCORE, one_table=False),
        )


def stored_rates(table: Table, ids: T.DataType, cluster: Cluster) -> Chunks[pa.Table]:
    """The sources of a table of `next`, each with its RETURN_RATE."""
    names = [name for name in (keys.ID, keys.ACTION) if name in table.columns]

    def pack(rows: pa.Table) -> Iterator[Chunk]:
        cells = {name: as_key(name, rows[name]) for name in names}
        rates = pa.table(cells | {RETURN_RATE: to_numbers(rows[RETURN_RATE], RETURN_RATE)}).drop_null()
        highest = rates.group_by(names, use_threads=False).aggregate([(RETURN_RATE, "max")])
        yield Chunk(highest.rename_columns({f"{RETURN_RATE}_max": RETURN_RATE}))

    scan = Scan(with_ids_as(table, [keys.ID], ids), [*names, RETURN_RATE])
    return read_pieces(scan, each_table(pack), cluster)[0]


def _with_own_lists(links: Links, log: EventLog, known: Chunks[pa.Table] | None, cluster: Cluster) -> Links:
    usual, sources = log.census.return_rates, log.census.sources.items
    tasks = cluster.tasks_for(_TALLY_BYTES * sources, 8 * _TALLY_BYTES * sources)

    def split(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for table in (chunk.value for chunk in chunks):
            yield from (Chunk(table.take(rows), key) for key, rows in keys.split(keys.buckets(table, tasks)))

    tallies = log.parts.map_values(_tallies)
    tallies = tallies if known is None else cluster.union(tallies, known)
    own = tallies.map(split).shuffle(tasks, partial(_rated, usual))
    return replace(links, pieces=cluster.union(links.pieces, own), count=links.count + sources)


def _tallies(part: Sequences) -> pa.Table:
    tallies = keys.identity(part.sources)
    for name, mark in (("users", FIRST), ("returns", RETURNED)):
        counts = csr.count_values(part.events.indices[part.marks >= mark], tallies.num_rows)
        tallies = tallies.append_column(name, pa.array(counts))
    return tallies.append_column(RETURN_RATE, pa.nulls(tallies.num_rows, pa.float64()))


def _rated(usual: Mapping[str, float], chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    rows = pa.concat_tables([chunk.value for chunk in chunks], promote_options="default")
    if "users" not in rows.column_names:  # only sources that no user has
        return
    sums = [("users", "sum"), ("returns", "sum"), (RETURN_RATE, "max")]
    totals = rows.group_by(keys.identity(rows).column_names, use_threads=False).aggregate(sums)
    totals = totals.filter(totals["users_sum"].is_valid())
    counted = return_rates(totals, totals["users_sum"].to_numpy(), totals["returns_sum"].to_numpy(), usual)
    known = totals[f"{RETURN_RATE}_max"].to_numpy()
    yield Chunk(own_lists(totals, np.where(np.isnan(known), counted, known)))
