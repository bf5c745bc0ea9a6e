"""The share of rows that repeat another, without a shuffle."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from simspark.numerics.compiling import kernel
from simspark.numerics.kernels import splitmix

_KEPT = 32_768


@kernel
def mix_in(hashes: np.ndarray, keys: np.ndarray) -> None:
    """Take one more column into the rows' hashes."""
    for at in range(len(hashes)):
        hashes[at] = splitmix(hashes[at] + keys[at])


def number_keys(values: np.ndarray, cells: pa.ChunkedArray) -> np.ndarray:
    """Long integers stand for themselves, since float64 cannot tell them apart."""
    if pa.types.is_int64(cells.type):
        values = (cells.fill_null(-(2**63)) if cells.null_count else cells).to_numpy()
    return values.view(np.uint64)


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
        hashes, copies = np.r_[self.hashes, other.hashes], np.r_[self.copies, other.copies]
        order = hashes.argsort(kind="stable")  # which merges two sorted runs in linear time
        is_first = np.diff(hashes[order], prepend=~hashes[order[:1]]) != 0
        summed = np.bincount(is_first.cumsum() - 1, copies[order])
        return Duplicates(hashes[order[is_first][:_KEPT]], summed[:_KEPT])

    @property
    def share(self) -> float:
        return float(1 - len(self.hashes) / self.copies.sum()) if len(self.hashes) else 0.0
