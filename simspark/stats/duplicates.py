"""The share of rows that repeat another, without a shuffle."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.numerics.hashing import hash_rows

_KEPT = 32_768
_ODD = np.uint64(0x9E3779B97F4A7C15)


class RowHashes:
    """Takes in a table's columns one by one."""

    def __init__(self, rows: int) -> None:
        self.values = np.zeros(rows, np.uint64)

    def add_numbers(self, values: np.ndarray, cells: pa.ChunkedArray) -> None:
        is_long = pa.types.is_int64(cells.type) and np.fmax.reduce(np.abs(values)) >= 2**53
        self.values += (cells.fill_null(0).to_numpy() if is_long else values).view(np.uint64)
        self._mix()

    def add_texts(self, cells: pa.ChunkedArray) -> None:
        distinct = pc.unique(cells)
        self.values += hash_rows(pa.table({"text": distinct}))[pc.index_in(cells, distinct).to_numpy()]
        self._mix()

    def _mix(self) -> None:
        self.values ^= self.values >> np.uint64(32)
        self.values *= _ODD


@dataclass(frozen=True)
class Duplicates:
    """The distinct rows with the smallest hashes, each with all its copies. That is a random sample."""

    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    copies: np.ndarray = field(default_factory=lambda: np.empty(0))

    def with_rows(self, hashes: np.ndarray) -> "Duplicates":
        if len(self.hashes) == _KEPT:
            hashes = hashes[hashes <= self.hashes[-1]]
        distinct, copies = np.unique(hashes, return_counts=True)
        return self + Duplicates(distinct[:_KEPT], copies[:_KEPT])

    def __add__(self, other: "Duplicates") -> "Duplicates":
        hashes, places = np.unique(np.r_[self.hashes, other.hashes], return_inverse=True)
        return Duplicates(hashes[:_KEPT], np.bincount(places, np.r_[self.copies, other.copies])[:_KEPT])

    @property
    def share(self) -> float:
        return float(1 - len(self.hashes) / self.copies.sum()) if len(self.hashes) else 0.0
