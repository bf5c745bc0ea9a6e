"""A tile is a block of query items against a block of candidates. Each input shape has a Scorer for it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from simspark.numerics.machine import formula_address
from simspark.search import keys
from simspark.search.formulas import Pair
from simspark.search.measures import Measure
from simspark.search.pairs import Rule
from simspark.search.topk import ENTRY, Found, TopK, new_top_k

STRIP_QUERIES = 1024


class _Takes(Protocol):
    def take(self, rows: np.ndarray) -> Self: ...


Rows = TypeVar("Rows", bound=_Takes)  # a block's numbers, in the form that its Scorer wants


@dataclass(frozen=True)
class Block(Generic[Rows]):
    """Items in `keys.id_order`, and their numbers."""

    items: pa.Table
    rows: Rows

    def __len__(self) -> int:
        return self.items.num_rows

    @property
    def sizes(self) -> np.ndarray:
        """Each item's ratings; 1 in the other shapes."""
        return getattr(self.rows, "counts", np.ones(len(self), np.int64))

    def take(self, rows: np.ndarray) -> "Block[Rows]":
        return Block(self.items.take(rows), self.rows.take(rows))

    def only(self, role: str) -> "Block[Rows]":
        """The items that are queries, or candidates."""
        if role not in self.items.column_names:
            return self
        return self.take(np.flatnonzero(self.items[role].to_numpy()))


@dataclass(frozen=True)
class Tile(Generic[Rows]):
    queries: Rows
    candidates: Rows
    self_rows: np.ndarray  # each query's own row among the candidates, or -1
    groups: np.ndarray  # for each group on both sides: first query, query stop, first candidate, stop
    k: int
    least: float  # the lowest merit allowed
    cutoffs: np.ndarray  # for each query, a merit that k neighbours in other tiles already reach
    # Queries and candidates are the same items, and each pair is scored once for both lists.
    # The pairs are then shared among `tasks`, whose partial lists are merged.
    mirrored: bool = False
    task: int = 0
    tasks: int = 1

    @classmethod
    def of_pairs(cls, queries: Rows, candidates: Rows, count: int) -> "Tile[Rows]":
        """Query i against candidate i."""
        rows = np.arange(count)
        diagonal, nobody = np.column_stack([rows, rows + 1, rows, rows + 1]), np.full(count, -1, np.int32)
        return cls(queries, candidates, nobody, diagonal, count, -np.inf, np.full(count, -np.inf))

    def new_top_k(self) -> TopK:
        return new_top_k(self.cutoffs, self.k, self.least)

    def in_share(self, turns: np.ndarray) -> np.ndarray:
        """Deal turns back and forth, since in a mirrored tile each costs more than the one before."""
        place = turns % (2 * self.tasks)
        return np.minimum(place, 2 * self.tasks - 1 - place) == self.task

    def strips(self) -> np.ndarray:
        """This task's work, as `groups` cut into runs of queries. A mirrored query stops at itself."""
        height = max(1, min(STRIP_QUERIES, len(self.self_rows) // (8 * self.tasks)))
        counts = -((self.groups[:, 0] - self.groups[:, 1]) // height)
        strips = np.repeat(self.groups, counts, axis=0)
        strips[:, 0] += height * (np.arange(len(strips)) - np.repeat(np.cumsum(counts) - counts, counts))
        strips[:, 1] = np.minimum(strips[:, 1], strips[:, 0] + height)
        if self.mirrored:
            strips[:, 3] = strips[:, 1]
        return strips[self.in_share(np.arange(len(strips)))]


class Scorer(ABC, Generic[Rows]):
    """Travels to every task, so it holds only what was fitted once on the whole table."""

    fields: Sequence[pa.Field] = ()  # the output columns after `score`
    detail_bytes = 0  # what `details` adds to a list's entry

    @abstractmethod
    def top_k(self, tile: Tile[Rows]) -> Found:
        """The best k candidates of each query."""

    @abstractmethod
    def cost(self, steps: float, pairs: float) -> float:
        """Core-seconds for so many multiply-adds or their like, among at most so many pairs."""

    @abstractmethod
    def join_rows(self, parts: Sequence[Rows], places: Sequence[np.ndarray]) -> Rows:
        """The rows of several blocks as one's, given the new place of each."""

    def join(self, blocks: Sequence[Block]) -> Block:
        if len(blocks := [block for block in blocks if len(block)] or blocks[:1]) == 1:
            return blocks[0]
        items, places = keys.unify_rows([block.items for block in blocks])
        return Block(items, self.join_rows([block.rows for block in blocks], places))

    def score_pairs(self, queries: Rows, left: np.ndarray, candidates: Rows, right: np.ndarray) -> np.ndarray:
        """An entry for each query left[i] and candidate right[i], with a NaN merit if it has no score."""
        found = self.top_k(Tile.of_pairs(queries.take(left), candidates.take(right), len(left)))
        entries = unscored(len(left))
        entries[found.entries["neighbor"]] = found.entries
        return entries

    def contents(self, rows: Rows) -> pa.Array | None:
        """A cell for each item, equal where items score alike. Only for a `top_k` that follows `strips`."""
        return None

    def details(self, tile: Tile[Rows], queries: np.ndarray, candidates: np.ndarray) -> pa.Array | None:
        """A cell for each listed pair, which `columns` gets back."""
        return None

    def columns(self, entries: np.ndarray, details: pa.Array | None) -> Sequence[pa.Array]:
        """The values of `fields`."""
        return ()


class RowScorer(Scorer[Rows]):
    """For the shapes with one input row for each item."""

    width: int  # how many numbers an encoded item has, for the estimates of memory and work

    def cost(self, steps: float, pairs: float) -> float:
        return 5e-10 * steps

    @abstractmethod
    def encode(self, table: pa.Table) -> tuple[Rows, np.ndarray]:
        """All rows of a table with the scanned columns, and a mask of those that can be compared."""


def rule_of(measure: Measure, p: float = 0, q: float = 0, shrinkage: float = 0, min_support: int = 1) -> Rule:
    address = formula_address(measure.formula, Pair)
    return Rule(address, float(p), float(q), float(shrinkage), min_support, measure.highest)


def unscored(count: int) -> np.ndarray:
    entries = np.zeros(count, ENTRY)
    entries["merit"] = entries["raw"] = np.nan
    return entries


def shared_groups(queries: pa.Table, candidates: pa.Table) -> np.ndarray:
    """`Tile.groups` for two blocks' keys."""
    if keys.GROUP not in queries.column_names:
        return np.array([[0, queries.num_rows, 0, candidates.num_rows]])
    names, places = keys.unify([side.select([keys.GROUP]) for side in (queries, candidates)], keys.id_order)
    left, right = (np.searchsorted(side, np.arange(names.num_rows + 1)) for side in places)
    spans = np.column_stack([left[:-1], left[1:], right[:-1], right[1:]])
    return spans[(np.diff(left) > 0) & (np.diff(right) > 0)]
