"""Scales and moments fitted on a whole table, with the same bits for any row order and partitioning."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import cycle
from operator import add
from typing import TypeVar

import numpy as np
import pyarrow as pa

from simspark.errors import InputError
from simspark.numerics.cells import refuse_no_data_mark
from simspark.numerics.exact import Grid
from simspark.numerics.joint import Moments, complete_rows
from simspark.numerics.ranks import Knots, Tally
from simspark.numerics.scales import Scale, ScaleKind
from simspark.spark.scan import Scan, Tables

ToMatrix = Callable[[pa.Table], np.ndarray]
Part = TypeVar("Part")

_LEAST_SPREAD, _MOST_SPREAD = 1e-140, 1e140  # whose squares float64 holds


@dataclass(frozen=True)
class Ranges:
    """Of each column: the cells present, and the smallest and largest, which are NaN without any."""

    count: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __add__(self, other: "Ranges") -> "Ranges":
        return Ranges(self.count + other.count, np.fmin(self.low, other.low), np.fmax(self.high, other.high))


def fit_scale(scan: Scan, to_matrix: ToMatrix, kind: ScaleKind, seed: int = 0) -> Scale:
    """Fit each column on the cells that it has. `none` and `log` read nothing."""
    if kind in ("none", "log"):
        return Scale(kind)
    ranges = fit_ranges(scan, to_matrix)
    for name, low, high in _by_column(scan, ranges):
        if kind != "quantile" or high - low == np.inf:  # ranks care only for the order
            refuse_no_data_mark(max(low, high, key=abs), name)
    if kind == "minmax":
        return Scale(kind, np.nan_to_num(ranges.low), np.nan_to_num(ranges.high - ranges.low))
    if kind == "quantile":
        return Scale(kind, grids=_rank_grids(scan, to_matrix, ranges, seed))
    grid = Grid(ranges.low, ranges.high)
    sums = scan.summarize(lambda tables: grid.add_up(map(to_matrix, tables), pairs=False))
    return Scale(kind, *grid.mean_and_deviation(reduce(add, sums)))


def fixed_order_moments(scan: Scan, to_matrix: ToMatrix) -> Moments:
    """The moments of the complete rows, in two passes."""

    def complete(table: pa.Table) -> np.ndarray:
        matrix = to_matrix(table)
        return matrix[complete_rows(matrix)]

    ranges = fit_ranges(scan, complete)
    for name, low, high in _by_column(scan, ranges):
        refuse_no_data_mark(max(low, high, key=abs), name)
        if high > low and not _LEAST_SPREAD <= high - low <= _MOST_SPREAD:
            raise InputError(
                f"Column {name!r} runs from {low:.3g} to {high:.3g}, and a covariance takes spreads from "
                f"{_LEAST_SPREAD:g} to {_MOST_SPREAD:g}. Change its unit, or add --scale zscore."
            )
    grid = Grid(ranges.low, ranges.high)
    sums = scan.summarize(lambda tables: grid.add_up(map(complete, tables), pairs=True))
    return grid.moments(reduce(add, sums))


def _by_column(scan: Scan, ranges: Ranges) -> Iterable[tuple[str, float, float]]:
    """A vector's one name stands for all of its positions."""
    return zip(cycle(scan.columns), ranges.low.tolist(), ranges.high.tolist())


def fit_ranges(scan: Scan, to_matrix: ToMatrix) -> Ranges:
    def ranges(matrix: np.ndarray) -> Ranges:
        # Adding zero turns -0.0 into 0.0, which would otherwise win or lose by its position.
        low, high = (extreme.reduce(matrix, axis=0, initial=np.nan) + 0.0 for extreme in (np.fmin, np.fmax))
        return Ranges((~np.isnan(matrix)).sum(axis=0), low, high)

    return _folded(scan, to_matrix, ranges, add)


def _rank_grids(
    scan: Scan, to_matrix: ToMatrix, ranges: Ranges, seed: int
) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """Sample distinct values, count the cells between them, and sample again where gaps are crowded.

    Sampling rows by their hash would not do: copies of one row are all taken or all left.
    """
    size = int(np.clip(128_000 // len(ranges.count), 128, 1024))
    knots = [Knots(np.empty(0), np.array([count])) for count in ranges.count]
    while any(column.crowded(size).any() for column in knots):
        tallies = _sample_crowded_gaps(scan, to_matrix, knots, size, seed)
        if all(tally.counts.sum() == count for tally, count in zip(tallies, ranges.count, strict=True)):
            knots = [Knots.whole(tally) for tally in tallies]
            break
        ends = [pair[~np.isnan(pair)] for pair in np.stack([ranges.low, ranges.high], axis=1)]
        values = [
            np.unique(np.concatenate([known.values, tally.values, pair]))
            for known, tally, pair in zip(knots, tallies, ends, strict=True)
        ]
        knots = _count_around(scan, to_matrix, values)
    return tuple(column.grid(size) for column in knots)


def _sample_crowded_gaps(
    scan: Scan, to_matrix: ToMatrix, knots: list[Knots], size: int, seed: int
) -> list[Tally]:
    def merged(left: list[Tally], right: list[Tally]) -> list[Tally]:
        return [one.merged(other, 24 * size, seed) for one, other in zip(left, right, strict=True)]

    def tallies(matrix: np.ndarray) -> list[Tally]:
        pairs = zip(knots, matrix.T, strict=True)
        found = [Tally.of(known.in_crowded_gaps(column, size)) for known, column in pairs]
        return merged(found, [Tally.of(np.empty(0))] * len(found))

    return _folded(scan, to_matrix, tallies, merged)


def _count_around(scan: Scan, to_matrix: ToMatrix, values: list[np.ndarray]) -> list[Knots]:
    return _folded(
        scan,
        to_matrix,
        lambda matrix: list(map(Knots.counted, values, matrix.T)),
        lambda left, right: list(map(add, left, right)),
    )


def _folded(
    scan: Scan, to_matrix: ToMatrix, part: Callable[[np.ndarray], Part], merge: Callable[[Part, Part], Part]
) -> Part:
    def of_task(tables: Tables) -> Part | None:
        parts = (part(matrix) for matrix in map(to_matrix, tables) if len(matrix))
        return None if (first := next(parts, None)) is None else reduce(merge, parts, first)

    if not (totals := [each for each in scan.summarize(of_task) if each is not None]):
        raise InputError("The input has no usable rows. Check its path, --where and its missing cells.")
    return reduce(merge, totals)
