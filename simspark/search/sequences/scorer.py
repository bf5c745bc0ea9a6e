"""Tiles of `next`: a block of sources against a block of targets.

A user adds to the pair (source, item) the weight of their closest two such events, as `Transitions` defines
it. Events with the same time count as the mean of forward and backward. The score is
(sum / (the source's users + 5) / the item's users ** popularity_exponent) ** 0.75.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from simspark.search import csr, keys
from simspark.search.ratings.matrix import Ratings
from simspark.search.sequences.events import actions_of
from simspark.search.sequences.kernel import Steps, Sums, count_marks, sum_transitions
from simspark.search.sequences.recipe import Transitions
from simspark.search.tile import Block, Scorer, Tile
from simspark.search.topk import Found, finish

RETURN_RATE = "return_rate"
_USUAL_USERS = 10  # who return as often as the action's users do in general, and steady a rare item's rate


def return_rates(
    sources: pa.Table, users: np.ndarray, returns: np.ndarray, usual: Mapping[str, float]
) -> np.ndarray:
    codes, names = actions_of(sources)
    return (returns + _USUAL_USERS * np.array([usual[name] for name in names])[codes]) / (
        users + _USUAL_USERS
    )


@dataclass(frozen=True)
class Sources:
    """The rows of a block: all the events of each source, by step."""

    steps: Ratings
    return_rates: np.ndarray

    @staticmethod
    def block(pieces: Sequence[Block[Ratings]], usual: Mapping[str, float]) -> "Block[Sources]":
        """From `Sequences.by_source` of successive buckets."""
        items, places = keys.unify_rows([piece.items for piece in pieces])
        steps = Ratings.join([piece.rows for piece in pieces], places) if pieces[1:] else pieces[0].rows
        users, returns = count_marks(steps.matrix)
        return Block(items, Sources(steps, return_rates(items, users, returns, usual)))

    @property
    def counts(self) -> np.ndarray:
        return self.steps.counts

    def take(self, rows: np.ndarray) -> "Sources":
        return Sources(self.steps.take(rows), self.return_rates[rows])


@dataclass(frozen=True)
class NextScorer(Scorer[Sources]):
    transitions: Transitions
    min_support: int = 1
    detail_bytes: int = 8

    fields = (
        pa.field("raw_score", pa.float64()),
        pa.field("support", pa.int64()),
        pa.field(RETURN_RATE, pa.float64()),
    )

    def top_k(self, tile: Tile[Sources]) -> Found:
        queries, targets, rule = tile.queries.steps, tile.candidates.steps, self.transitions
        assert queries.user_items is not None and targets.user_items is not None
        # Python's own power, since NumPy's can differ in the last bit between the body and tail of an array.
        weights = [max(1, distance) ** -rule.decay for distance in range(rule.reach + 1)]
        users, places = np.unique(count_marks(targets.matrix)[0], return_inverse=True)
        popularity = np.array([count**rule.popularity_exponent for count in users.tolist()])[places]
        sum_transitions(
            best := tile.new_top_k(),
            Sums.of(len(popularity)),
            queries.matrix,
            Steps(queries.users, queries.user_items),
            np.searchsorted(targets.users, queries.users),
            csr.transpose(targets.matrix, len(targets.users)),
            Steps(targets.users, targets.user_items),
            np.outer([1, (1 + rule.backward) / 2, rule.backward], weights),
            popularity,
            tile.self_rows,
            self.min_support,
        )
        return finish(best)

    def cost(self, steps: float, pairs: float) -> float:
        return 6e-9 * steps + 1e-8 * min(steps, pairs)

    def join_rows(self, parts: Sequence[Sources], places: Sequence[np.ndarray]) -> Sources:
        rates = np.concatenate([part.return_rates for part in parts])[keys.source_rows(places)]
        return Sources(Ratings.join([part.steps for part in parts], places), rates)

    def details(self, tile: Tile[Sources], queries: np.ndarray, candidates: np.ndarray) -> pa.Array:
        return pa.array(tile.queries.return_rates[queries])

    def columns(self, entries: np.ndarray, details: pa.Array | None) -> Sequence[pa.Array]:
        return (
            pa.array(np.ascontiguousarray(entries["raw"])),
            pa.array(entries["support"].astype(np.int64)),
            details,
        )
