"""A sample of each group's rows that no order or partitioning changes: those of the smallest hashes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simspark.outliers.kernel import mix_into


def hash_matrix(matrix: np.ndarray, seed: int) -> np.ndarray:
    hashes = np.full(len(matrix), seed, np.uint64)
    for column in matrix.T:
        mix_into(hashes, (column + 0.0).view(np.uint64))
    return hashes


def places_in_group(groups: np.ndarray) -> np.ndarray:
    """Count from 0 within each run of sorted groups."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def in_lasting_order(matrix: np.ndarray, seed: int) -> np.ndarray:
    """Shuffled so that a few more or fewer rows leave the first ones much the same. Copies are spread out."""
    hashes = hash_matrix(matrix, seed)
    order = hashes.argsort()
    keys = hashes[order]
    mix_into(keys, places_in_group(keys).astype(np.uint64))
    return matrix[order[keys.argsort()]]


@dataclass(frozen=True)
class RowSample:
    """Copies of a row share its hash, so they are held once and counted."""

    groups: np.ndarray
    hashes: np.ndarray
    copies: np.ndarray
    rows: np.ndarray

    def __getitem__(self, kept: slice | np.ndarray) -> "RowSample":
        return RowSample(self.groups[kept], self.hashes[kept], self.copies[kept], self.rows[kept])

    @classmethod
    def merged(cls, parts: Sequence["RowSample"], size: int) -> "RowSample":
        """The first `size` distinct rows of each group, in order of group and hash."""
        whole = cls(
            *(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True))
        )
        order = whole.hashes.argsort()
        order = order[whole.groups[order].argsort(kind="stable")]
        groups, hashes = whole.groups[order], whole.hashes[order]
        is_first = np.ones(len(order), bool)
        is_first[1:] = (groups[1:] != groups[:-1]) | (hashes[1:] != hashes[:-1])
        first = np.flatnonzero(is_first)
        copies = np.add.reduceat(whole.copies[order], first)
        kept = places_in_group(groups[first]) < size
        return cls(groups[first][kept], hashes[first][kept], copies[kept], whole.rows[order[first[kept]]])

    def tighten(self, bounds: np.ndarray, size: int) -> None:
        """Lower each full group's bound to its last hash: no larger one can enter."""
        last = self[places_in_group(self.groups) == size - 1]
        bounds[last.groups] = np.minimum(bounds[last.groups], last.hashes)

    def stacks(self, totals: np.ndarray, size: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Groups that get as many rows, with those rows shuffled, as (groups, rows, columns).

        `totals` has every group's number of rows. Rows are repeated in proportion to their copies.
        """
        present, starts, owners = np.unique(self.groups, return_index=True, return_inverse=True)
        # Where rows were left out, one that is much repeated and got in by luck must not swamp the rest.
        usual = np.exp(np.bincount(owners, np.log(self.copies)) / np.bincount(owners))
        is_whole = np.bincount(owners, self.copies) == totals[present]
        weights = np.minimum(self.copies, np.where(is_whole, np.inf, 10 * usual)[owners]).astype(np.int64)

        through = weights.cumsum()
        before, weight = (through - weights)[starts], np.add.reduceat(weights, starts)
        lengths = np.minimum(weight, size)
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            turns = np.random.default_rng(seed).permutation(length)
            places = before[alike, None] + turns * weight[alike, None] // length
            yield present[alike], self.rows[through.searchsorted(places, "right")]
