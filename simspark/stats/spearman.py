"""Exact Spearman correlations, each pair ranked among the rows that have both columns.

A column is cut into slices of values. One scan counts each slice, which gives the ranks below it.
A first shuffle brings each slice together to be ranked; a second takes the ranks back to their
block of rows, where they are multiplied. A column is ranked once for each *subset*: all rows,
and the rows of each column that has missing cells.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from simspark.numerics.cells import to_matrix
from simspark.numerics.columns import ColumnSummary
from simspark.spark.chunks import Chunk, SparkChunks
from simspark.spark.cluster import task_number
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table

# The ranks, over all subsets, of one slice or of one block of rows.
_RANKS_AT_ONCE = 4_000_000
_MOST_SLICES = 1024
_TIE_KEYS = 64


@dataclass(frozen=True)
class _Cells:
    """The cells of one block of rows that fall in one slice of one column."""

    block: int
    column: int
    slice: int
    rows: np.ndarray
    values: np.ndarray
    in_subset: np.ndarray  # (cells, subsets)


@dataclass(frozen=True)
class _Cuts:
    """Slice 2i + 1 of a column is its edge i alone, so a much repeated value is never gathered."""

    names: list[str]
    edges: list[np.ndarray]
    incomplete: np.ndarray  # the columns that have missing cells

    def cut(self, tables: Tables) -> Iterator[_Cells]:
        block = task_number() << 32
        for matrix in self._blocks(tables):
            block += 1
            present = ~np.isnan(matrix)
            in_subset = np.hstack([np.ones((len(matrix), 1), bool), present[:, self.incomplete]])
            for column, edges in enumerate(self.edges):
                rows = np.flatnonzero(present[:, column]).astype(np.int32)
                rows = rows[matrix[rows, column].argsort()]
                values = matrix[rows, column]
                bounds = np.stack([values.searchsorted(edges), values.searchsorted(edges, "right")], axis=1)
                bounds = np.concatenate([[0], bounds.ravel(), [len(rows)]])
                for at in np.flatnonzero(np.diff(bounds)):
                    own = slice(bounds[at], bounds[at + 1])
                    yield _Cells(block, column, int(at), rows[own], values[own], in_subset[rows[own]])

    def count(self, tables: Tables) -> np.ndarray:
        """(columns, slices, subsets)."""
        counts = np.zeros(
            (len(self.edges), 2 * max(map(len, self.edges)) + 1, len(self.incomplete) + 1), np.int64
        )
        for cells in self.cut(tables):
            counts[cells.column, cells.slice] += cells.in_subset.sum(axis=0)
        return counts

    def _blocks(self, tables: Iterator[pa.Table]) -> Iterator[np.ndarray]:
        rows = max(100, _RANKS_AT_ONCE // (len(self.names) * (len(self.incomplete) + 1)))
        for table in tables:
            for start in range(0, table.num_rows, rows):
                yield to_matrix(table.slice(start, rows), self.names)


def spearman_matrix(table: Table, columns: list[ColumnSummary]) -> np.ndarray:
    if not columns:
        return np.empty((0, 0))
    incomplete = np.flatnonzero([column.missing for column in columns])
    ranks = (columns[0].count + columns[0].missing) * (len(incomplete) + 1)
    slices = min(_MOST_SLICES, 1 + ranks // _RANKS_AT_ONCE)
    shares = np.arange(1, slices) / slices
    edges = [np.unique(column.quantiles.at(shares)) if column.count else np.empty(0) for column in columns]
    cuts = _Cuts([column.name for column in columns], edges, incomplete)
    scan = Scan(table, cuts.names)
    counts = np.sum(scan.summarize(cuts.count), axis=0)
    width, places = len(columns), counts.shape[1]
    # Ranks are centred, so their means are zero.
    below = counts.cumsum(axis=1) - counts - counts.sum(axis=1, keepdims=True) / 2
    subset = np.zeros(width, np.int64)
    subset[incomplete] = 1 + np.arange(len(incomplete))

    def to_slices(tables: Tables) -> Iterator[Chunk]:
        for cells in cuts.cut(tables):
            key = cells.column * places + cells.slice
            yield Chunk(cells, _TIE_KEYS + key if cells.slice % 2 == 0 else (key + cells.block) % _TIE_KEYS)

    def to_blocks(key: int, parts: Iterator[_Cells]) -> Iterator[Chunk]:
        for cells, ranked in _rank_ties(parts, counts) if key < _TIE_KEYS else _rank(list(parts)):
            ranked = (ranked + below[cells.column, cells.slice]) * cells.in_subset
            yield Chunk((cells.column, cells.rows, ranked), cells.block)

    def multiply(_: int, parts: Iterator[tuple[int, np.ndarray, np.ndarray]]) -> Iterator[Chunk]:
        yield Chunk(_rank_products(list(parts), subset))

    blocks = 1 + ranks * width // _RANKS_AT_ONCE
    products = (
        SparkChunks.scanned(scan, to_slices).by_key(slices * width, to_blocks).by_key(blocks + 1, multiply)
    )
    if blocks > 64:
        products = products.by_key(1, lambda _, parts: [Chunk(sum(parts))])
    cross, squares = np.sum(products.values() or [np.zeros((2, width, width))], axis=0)
    squares[squares == 0] = np.nan
    return np.clip(cross / np.sqrt(squares * squares.T), -1, 1)


def _rank(parts: list[_Cells]) -> Iterator[tuple[_Cells, np.ndarray]]:
    """Each cell's average rank within its slice, less a half, for every subset."""
    _, levels = np.unique(np.concatenate([cells.values for cells in parts]), return_inverse=True)
    in_subset = np.concatenate([cells.in_subset for cells in parts])
    ties = np.stack([np.bincount(levels, subset) for subset in in_subset.T], axis=1)
    ranks = (ties.cumsum(axis=0) - ties / 2)[levels]
    return zip(parts, np.split(ranks, np.cumsum([len(cells.rows) for cells in parts])[:-1]), strict=True)


def _rank_ties(parts: Iterator[_Cells], counts: np.ndarray) -> Iterator[tuple[_Cells, np.ndarray]]:
    return ((cells, counts[cells.column, cells.slice] / 2) for cells in parts)


def _rank_products(parts: list[tuple[int, np.ndarray, np.ndarray]], subset: np.ndarray) -> np.ndarray:
    """For each pair [a, b], the sums of a's rank times b's, and of a's squared, within one block."""
    ranks = np.zeros((subset.max() + 1, len(subset), 1 + max(rows.max() for _, rows, _ in parts)))
    for column, rows, ranked in parts:
        ranks[:, column, rows] = ranked.T
    cross = np.zeros((len(subset), len(subset)))
    whole, incomplete = subset == 0, np.flatnonzero(subset)
    cross[np.ix_(whole, whole)] = ranks[0, whole] @ ranks[0, whole].T
    for column in incomplete.tolist():
        cross[column] = cross[:, column] = np.einsum("cr,cr->c", ranks[subset, column], ranks[subset[column]])
    return np.stack([cross, np.einsum("acr,acr->ca", ranks, ranks)[:, subset]])
