"""Long input as compressed rows: one row for each item, one column for each user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simspark.kernels import csr
from simspark.kernels.pairs import Sparse
from simspark.scoring import keys

# Stars, half stars and clicks travel as one byte each, which counts halves. Other values are float64.
HALVES = np.dtype([("halves", np.int8)])


def compact(values: np.ndarray) -> np.ndarray:
    """The values as HALVES, if that loses nothing."""
    if values.dtype == HALVES:
        return values
    halves = np.empty(len(values), np.int8)
    return halves.view(HALVES) if csr.to_halves(np.require(values, None, ["C", "W"]), halves) else values


def expand(values: np.ndarray) -> np.ndarray:
    return values["halves"] * 0.5 if values.dtype == HALVES else values


def ones(count: int) -> np.ndarray:
    return np.full(count, 2, np.int8).view(HALVES)


def alike(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The parts in one representation."""
    return list(parts if all(part.dtype == HALVES for part in parts) else map(expand, parts))


def drop_unused_columns(matrix: Sparse, width: int) -> tuple[Sparse, np.ndarray]:
    """The matrix without its empty columns, and the numbers that the others had."""
    if 20 * len(matrix.columns) < width:
        used, columns = np.unique(matrix.columns, return_inverse=True)
    else:
        present = np.zeros(width, bool)
        present[matrix.columns] = True
        used, columns = np.flatnonzero(present), (np.cumsum(present, dtype=np.uint32) - 1)[matrix.columns]
    return matrix._replace(columns=columns.astype(np.uint32, copy=False)), used


@dataclass(frozen=True)
class Ratings:
    matrix: Sparse
    users: np.ndarray  # a rising number for each column, the same in every block
    user_items: np.ndarray | None = None  # how many items each has in the whole input, until weighted
    population: np.ndarray | None = None  # for each item, the users of its group, once weighted

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.matrix.starts)

    def with_values(self, values: np.ndarray) -> "Ratings":
        return replace(self, matrix=self.matrix._replace(values=values))

    def take(self, rows: np.ndarray) -> "Ratings":
        """These items, with only their users."""
        matrix, used = drop_unused_columns(csr.take_rows(self.matrix, rows), len(self.users))
        user_items = None if self.user_items is None else self.user_items[used]
        population = None if self.population is None else self.population[rows]
        return Ratings(matrix, self.users[used], user_items, population)

    @classmethod
    def join(cls, parts: Sequence["Ratings"], rows: Sequence[np.ndarray]) -> "Ratings":
        """Parts that hold different items, or successive runs of users. `rows` has the items' places."""
        users = np.sort(np.concatenate([part.users for part in parts]), kind="stable")
        users = users[np.diff(users, prepend=-1) > 0]
        columns = [np.searchsorted(users, part.users).astype(np.uint32) for part in parts]
        values = alike([part.matrix.values for part in parts])
        matrices = [part.matrix._replace(values=each) for part, each in zip(parts, values, strict=True)]
        user_items = _placed([part.user_items for part in parts], columns)
        population = _placed([part.population for part in parts], rows)
        return cls(csr.join(matrices, rows, columns), users, user_items, population)


def _placed(parts: Sequence[np.ndarray | None], places: Sequence[np.ndarray]) -> np.ndarray | None:
    given = [part for part in parts if part is not None]
    return np.concatenate(given)[keys.source_rows(places)] if given else None
