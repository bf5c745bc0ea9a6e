"""Long input as compressed rows: one row for each item, one column for each user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simspark.search import csr, keys
from simspark.search.csr import CSR
from simspark.search.ratings.kernels.deltas import from_deltas, to_deltas

# Stars, half stars and clicks travel as one byte each, which counts halves; or quarters, where two repeats
# were averaged. Other values are float64.
HALVES, QUARTERS = np.dtype([("halves", np.int8)]), np.dtype([("quarters", np.int8)])
UNITS = {HALVES: 0.5, QUARTERS: 0.25}


def compact(values: np.ndarray) -> np.ndarray:
    """The values as HALVES or else as QUARTERS, if that loses nothing."""
    if values.dtype == HALVES:
        return values
    if values.dtype == QUARTERS:
        return values if (values["quarters"] & 1).any() else (values["quarters"] >> 1).view(HALVES)
    counts, floats = np.empty(len(values), np.int8), np.require(values, None, ["C", "W"])
    return next(
        (counts.view(kind) for kind in UNITS if csr.to_counts(floats, 1 / UNITS[kind], counts)), values
    )


def expand(values: np.ndarray) -> np.ndarray:
    return values.view(np.int8) * UNITS[values.dtype] if values.dtype in UNITS else values


def ones(count: int) -> np.ndarray:
    return np.full(count, 2, np.int8).view(HALVES)


def alike(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The parts in one representation."""
    kinds = {part.dtype for part in parts}
    if kinds == {HALVES, QUARTERS}:
        halves = [part["halves"] for part in parts if part.dtype == HALVES]
        if all(each.min(initial=0) > -64 and each.max(initial=0) < 64 for each in halves):
            return [(part["halves"] * 2).view(QUARTERS) if part.dtype == HALVES else part for part in parts]
    return list(parts if len(kinds) == 1 else map(expand, parts))


def drop_unused_columns(matrix: CSR, width: int) -> tuple[CSR, np.ndarray]:
    """The matrix without its empty columns, and the numbers that the others had."""
    if 20 * len(matrix.indices) < width:
        used, columns = np.unique(matrix.indices, return_inverse=True)
    else:
        columns, used = keys.renumbered(matrix.indices, width)
    return matrix._replace(indices=columns.astype(np.uint32, copy=False)), used


@dataclass(frozen=True)
class Ratings:
    matrix: CSR
    users: np.ndarray  # a rising number for each column, the same in every block
    user_items: np.ndarray | None = None  # how many items each has in the whole input, until weighted
    population: np.ndarray | None = None  # for each item, the users of its group, once weighted

    def __reduce__(self) -> tuple[object, ...]:
        """Between tasks, the users' numbers travel as differences: less than half the bytes."""
        packed = self.matrix._replace(indices=to_deltas(self.matrix.indices))
        return _unpacked, (packed, to_deltas(self.users), len(self.users), self.user_items, self.population)

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.matrix.indptr)

    def with_values(self, values: np.ndarray) -> "Ratings":
        return replace(self, matrix=self.matrix._replace(data=values))

    def take(self, rows: np.ndarray) -> "Ratings":
        """These items, with only their users."""
        matrix, used = drop_unused_columns(csr.take_rows(self.matrix, rows), len(self.users))
        user_items = None if self.user_items is None else self.user_items[used]
        population = None if self.population is None else self.population[rows]
        return Ratings(matrix, self.users[used], user_items, population)

    @classmethod
    def join(cls, parts: Sequence["Ratings"], rows: Sequence[np.ndarray]) -> "Ratings":
        """Parts that hold different items, or successive runs of users. `rows` has the items' places."""
        users = np.concatenate([part.users for part in parts])
        order, places = np.argsort(users, kind="stable"), np.empty(len(users), np.uint32)
        is_new = np.diff(users := users[order], prepend=-1) > 0
        users, places[order] = users[is_new], np.cumsum(is_new, dtype=np.uint32) - 1
        columns = np.split(places, np.cumsum([len(part.users) for part in parts])[:-1])
        values = alike([part.matrix.data for part in parts])
        matrices = [part.matrix._replace(data=each) for part, each in zip(parts, values, strict=True)]
        user_items = _placed([part.user_items for part in parts], columns)
        population = _placed([part.population for part in parts], rows)
        return cls(csr.join(matrices, rows, columns), users, user_items, population)


def _unpacked(matrix: CSR, users: np.ndarray, user_count: int, *rest: np.ndarray | None) -> Ratings:
    columns = from_deltas(matrix.indices, np.empty(len(matrix.data), np.uint32))
    return Ratings(
        matrix._replace(indices=columns), from_deltas(users, np.empty(user_count, np.int64)), *rest
    )


def _placed(parts: Sequence[np.ndarray | None], places: Sequence[np.ndarray]) -> np.ndarray | None:
    given = [part for part in parts if part is not None]
    return np.concatenate(given)[keys.source_rows(places)] if given else None
