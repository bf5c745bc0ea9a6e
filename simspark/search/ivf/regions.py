"""Vectors as points in one space, which k-means divides into regions. Each group has its own regions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from simspark.search import csr, keys
from simspark.search.ivf.kernel import nearest
from simspark.search.ivf.quantized import Points, quantize
from simspark.search.measures import MEASURES
from simspark.search.tile import Block
from simspark.search.vectors.scorer import VectorScorer

LISTABLE = "listable"  # a column of the keys: whether the item is a candidate that some list may hold
_ROUNDS = 3  # of k-means; more cost more than they save
_UNWANTED = np.empty(0, np.int32)


class Rows(NamedTuple):
    """Readied vectors, in float32 where that loses nothing."""

    values: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    homes: np.ndarray  # once routed: a candidate's region, or -1, in one column
    probes: np.ndarray  # and the regions that a query probes, nearest first, filled up with -1

    @classmethod
    def of(cls, values: np.ndarray) -> "Rows":
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32, copy=False)
        values = narrow if narrow is values or np.array_equal(narrow, values) else values
        totals = csr.row_totals(np.arange(len(values) + 1) * values.shape[1], values.reshape(-1))
        return cls(values, *totals, *np.empty((2, len(values), 0), np.int32))

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(array.take(rows, axis=0) for array in self))


def joined(blocks: Sequence[Block]) -> Block:
    """Blocks of different items as one, in id order."""
    items = pa.concat_tables(block.items for block in blocks)
    order = keys.id_order(items)
    places = np.split(np.argsort(order), np.cumsum([len(block) for block in blocks])[:-1])
    arrays = []
    for parts in zip(*(block.rows for block in blocks), strict=True):
        arrays.append(np.empty((len(order), *parts[0].shape[1:]), np.result_type(*{p.dtype for p in parts})))
        for part, rows in zip(parts, places, strict=True):
            arrays[-1][rows] = part
    return Block(items.take(order), Rows(*arrays))


def has_role(block: Block, role: str) -> np.ndarray:
    return block.items[role].to_numpy()


def first_copies(block: Block, count: int) -> np.ndarray:
    """A mask of the candidates, with only the first so many of each group's identical ones."""
    mask, values = has_role(block, keys.IS_CANDIDATE).copy(), block.rows.values
    prints = np.einsum("ij,j->i", values, np.random.default_rng(0).random(values.shape[1], values.dtype))
    rows = np.flatnonzero(mask)
    rows = rows[np.argsort(prints[rows], kind="stable")]
    groups, prints = keys.groups(block.items)[0][rows], prints[rows]
    repeats = np.zeros(len(rows), bool)
    suspects = 1 + np.flatnonzero((prints[1:] == prints[:-1]) & (groups[1:] == groups[:-1]))
    for run in np.array_split(suspects, 1 + len(suspects) // 1024):
        repeats[run] = (values[rows[run]] == values[rows[run - 1]]).all(axis=1)
    places = np.arange(len(rows))
    mask[rows[places - np.maximum.accumulate(places * ~repeats) >= count]] = False
    return mask


@dataclass(frozen=True)
class Space:
    """Makes points such that the nearer candidate has the better score.

    For an angle they have length 1. For the dot product the queries have, and the candidates keep their
    proportions and reach length 1 with one more number (Bachrach and others, RecSys 2014).
    """

    scorer: VectorScorer
    center: np.ndarray  # quantizing loses least near it
    longest: float  # of the candidates

    @classmethod
    def around(cls, scorer: VectorScorer, sample: Rows, longest: float) -> "Space":
        space, some = cls(scorer, np.zeros(scorer.source.length), longest or 1.0), slice(0, 101)
        factors = np.nan_to_num(space._factors(sample.squares[some], as_queries=False))
        return replace(space, center=np.median(sample.values[some] * factors[:, None], axis=0))

    @property
    def is_spherical(self) -> bool:
        return MEASURES[self.scorer.measure].offset is None

    @property
    def is_symmetric(self) -> bool:
        """Whether an item is the same point as a query and as a candidate."""
        return self.scorer.measure != "dot"

    def points(self, rows: Rows, as_queries: bool = False) -> Points:
        values, center, factors = rows.values, self.center, self._factors(rows.squares, as_queries)
        if (whitening := self.scorer.whitening) is not None:
            values, center = (values - center) @ whitening, np.zeros(whitening.shape[1])
        extras = np.zeros(len(values))
        if not (self.is_symmetric or as_queries):
            extras = np.sqrt(np.maximum(0, 1 - rows.squares * factors * factors))
        return quantize(values, factors, center, extras)

    def _factors(self, squares: np.ndarray, as_queries: bool) -> np.ndarray:
        """NaN for a vector of zeros, where that has no score."""
        if not self.is_spherical:
            return np.ones(len(squares))
        power, lengths = 0.0 if self.is_symmetric else self.scorer.parameters[0], np.sqrt(squares)
        wanted = 1.0 if as_queries else (lengths / self.longest) ** power
        return np.divide(
            wanted, lengths, np.full(len(lengths), np.nan if power < 1 else 0.0), where=lengths > 0
        )


def train(points: Points, count: int) -> Points:
    """At most so many centroids by k-means, which starts from the first points."""
    centroids, rows = points.take(slice(0, count)), np.arange(len(points.scales), dtype=np.int32)
    values = points.codes.view(np.int16).astype(np.float32)
    unit = points.scales.max() or 1.0
    for _ in range(_ROUNDS):
        homes = nearest(points, rows, centroids, 1, _UNWANTED)[0][:, 0]
        _, homes, sizes = np.unique(homes, return_inverse=True, return_counts=True)
        weights = (points.scales / unit / sizes[homes]).astype(np.float32)
        means = sparse.csr_array((weights, (homes, rows))) @ values
        extras = means[:, -1].astype(np.float64) * unit
        centroids = quantize(
            means[:, :-1].copy(), np.full(len(means), unit), np.zeros(len(means.T) - 1), extras
        )
    return _in_spatial_order(centroids)


@dataclass(frozen=True)
class Regions:
    """Group i has the regions from starts[i] up to starts[i + 1]: one, unless it has centroids."""

    groups: pa.Table | None
    starts: np.ndarray
    centroids: dict[int, Points]

    @classmethod
    def of(cls, groups: pa.Table | None, centroids: dict[int, Points]) -> "Regions":
        counts = np.ones(1 if groups is None else groups.num_rows, np.int64)
        counts[list(centroids)] = [len(each.scales) for each in centroids.values()]
        return cls(groups, csr.starts_of(counts), centroids)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def group_numbers(self, items: pa.Table) -> np.ndarray:
        if self.groups is None:
            return np.zeros(items.num_rows, np.int32)
        return keys.locate(items.select([keys.GROUP]), self.groups)

    def nearest(self, points: Points, groups: np.ndarray, count: int, mask: np.ndarray) -> np.ndarray:
        """The nearest regions of each point in the mask, filled up with -1."""
        found = np.full((len(groups), count), -1, np.int32)
        found[mask, 0] = self.starts[groups[mask]]
        for first, centroids, rows in self._divided(np.where(mask, groups, -1)):
            width = min(count, len(centroids.scales))
            found[rows, :width] = first + nearest(points, rows, centroids, width, _UNWANTED)[0]
        return found

    def places(
        self, points: Points, groups: np.ndarray, regions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many regions are nearer to each point than the one given for it, and which is the nearest."""
        places, homes = np.zeros(len(groups), np.int32), self.starts[groups].astype(np.int32)
        for first, centroids, rows in self._divided(groups):
            found, places[rows] = nearest(points, rows, centroids, 1, regions[rows] - np.int32(first))
            homes[rows] += found[:, 0]
        return places, homes

    def _divided(self, groups: np.ndarray) -> Iterator[tuple[int, Points, np.ndarray]]:
        order = np.argsort(groups, kind="stable").astype(np.int32)
        ordered = groups[order]
        for group, centroids in self.centroids.items():
            if len(rows := order[slice(*np.searchsorted(ordered, np.array([group, group + 1], np.int32)))]):
                yield int(self.starts[group]), centroids, rows


def _in_spatial_order(points: Points) -> Points:
    """Halved again and again along their widest axis, so that a query's regions lie in few tasks."""
    values = points.codes.view(np.int16) * (points.scales / (points.scales.max() or 1))[:, None]

    def ordered(rows: np.ndarray) -> np.ndarray:
        if len(rows) <= 16:
            return rows
        centered = values[rows] - values[rows].mean(axis=0)
        along = centered[:, centered.var(axis=0).argmax()]
        for _ in range(4):
            along = centered @ (along @ centered / (along @ along or 1))
        return np.concatenate([ordered(half) for half in np.array_split(rows[np.argsort(along)], 2)])

    return points.take(ordered(np.arange(len(values))))
