"""The scans that fit a model. Each holds a bounded state per task, whatever the number of rows.

With one group the tasks' states go straight to the driver. With many, one shuffle takes them to
the task that owns their range of groups.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from simspark.errors import InputError
from simspark.numerics.joint import Moments
from simspark.outliers.kernel import add_rows
from simspark.outliers.local import LocalFits
from simspark.outliers.measured import Measured, as_keys
from simspark.outliers.model import Fit
from simspark.outliers.sampling import RowSample, hash_matrix, places_in_group
from simspark.spark.chunks import Chunk, SparkChunks
from simspark.spark.scan import Scan, Tables

Part = TypeVar("Part")
Folded = TypeVar("Folded")
Tail = tuple[np.ndarray, np.ndarray]  # groups, and squared distances

MOST_GROUPS, MOST_LOCAL_GROUPS = 100_000, 2000
MOST_COVARIANCE_CELLS = 25_600_000

_MANY_GROUPS = 200
_CELLS_PER_RANGE = 400_000
_SAMPLE_CELLS_HELD = 4_000_000
_TAIL_LENGTH = 500_000
# A group needs this many rows beyond its quantile, or its cutoff would be a quota of one or two rows.
_OWN_TAIL = 5
# Local distances are costly, so their quantile comes from this many rows, with at least so many beyond it.
_LOCAL_ROWS, _LOCAL_TAIL = 100_000, 100


def find_groups(scan: Scan, group: str, columns: int, method: str) -> tuple[pa.Array, np.ndarray]:
    """The groups' keys in order, and their numbers of rows."""
    most = min(MOST_LOCAL_GROUPS if method == "local" else MOST_GROUPS, MOST_COVARIANCE_CELLS // columns**2)

    def merged(left: pa.Table, right: pa.Table) -> pa.Table:
        both = pa.concat_tables([left, right]).group_by("key", use_threads=False).aggregate([("rows", "sum")])
        if both.num_rows > most:
            raise InputError(
                f"--group {group} has more than {most:,} values, the limit for this method with {columns} "
                "columns. Group by a coarser column, measure fewer columns, or split the job with --where."
            )
        return pa.table({"key": both["key"], "rows": both["rows_sum"]})

    def tally(table: pa.Table) -> pa.Table:
        counted = pc.value_counts(as_keys(table, group).drop_null())
        return pa.table({"key": counted.field("values"), "rows": counted.field("counts")})

    none = pa.table({"key": pa.array([], pa.string()), "rows": pa.array([], pa.int64())})
    found = reduce(merged, scan.summarize(lambda tables: reduce(merged, map(tally, tables), none)), none)
    found = found.sort_by("key")
    return found["key"].combine_chunks(), found["rows"].to_numpy()


def gather_moments(
    scan: Scan,
    measured: Measured,
    groups: int,
    is_outside: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Moments:
    """The moments of each group. Given a test, of group g's rows inside at 2g and outside at 2g + 1."""
    sides, columns = 1 if is_outside is None else 2, len(measured.columns)
    ranges = _ranges(np.full(groups, sides * columns**2))

    def of_task(tables: Tables) -> Iterator[Chunk]:
        total = Moments.empty(columns, sides * groups)
        for matrix, places in map(measured.training, tables):
            if is_outside is not None:
                places = 2 * places + is_outside(matrix, places)
            if groups > 1:
                add_rows(np.ascontiguousarray(matrix), places, *vars(total).values())
            else:
                for side in range(sides):
                    total[side] += Moments.of(matrix if sides == 1 else matrix[places == side])
        for key, own in enumerate(ranges):
            if (part := total[sides * own.start : sides * own.stop]).count.any():
                yield Chunk(part, key)

    def fold(_: int, parts: Iterator[Moments]) -> Moments:
        return reduce(add, parts)

    total = Moments.empty(columns, sides * groups)
    for key, part in _fold_by_key(scan, len(ranges), of_task, fold):
        total[sides * ranges[key].start : sides * ranges[key].stop] = part
    return total


def sample_size(measured: Measured, sizes: np.ndarray) -> int:
    columns = len(measured.columns)
    return max(5000 if len(sizes) <= _MANY_GROUPS else 400, 20 * min(columns, 250), 3 * columns)


def fit_on_samples(
    scan: Scan,
    measured: Measured,
    sizes: np.ndarray,
    size: int,
    seed: int,
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Folded],
) -> Iterator[tuple[np.ndarray, Folded]]:
    """Call `fit(samples, totals, groups)` on stacks of groups, with up to `size` complete rows of each.

    `sizes` bounds each group's rows. Yields the groups of each stack with its result.
    """
    ranges = _ranges(np.minimum(sizes, size) * len(measured.columns))

    def chunks(sample: RowSample, totals: np.ndarray) -> Iterator[Chunk]:
        for key, own in enumerate(ranges):
            if totals[own].any():
                part = sample[slice(*sample.groups.searchsorted([own.start, own.stop]))]
                yield Chunk((part, totals[own].copy()), key)

    def of_task(tables: Tables) -> Iterator[Chunk]:
        bounds = np.full(len(sizes), np.iinfo(np.uint64).max)
        held: list[RowSample] = []
        totals = np.zeros(len(sizes), np.int64)
        for matrix, groups in map(measured.training, tables):
            totals += np.bincount(groups, minlength=len(sizes))
            hashes = hash_matrix(matrix, seed)
            drawn = RowSample(groups, hashes, np.ones(len(groups), np.int64), matrix)[
                hashes <= bounds[groups]
            ]
            held = [RowSample.merged([*held, drawn], size)]
            held[0].tighten(bounds, size)
            if held[0].rows.size > _SAMPLE_CELLS_HELD:
                yield from chunks(held.pop(), totals)
                totals[:] = 0
        yield from chunks(held[0], totals) if held else ()

    def fold(key: int, parts: Iterator[tuple[RowSample, np.ndarray]]) -> list[tuple[np.ndarray, Folded]]:
        sample, counted = reduce(lambda a, b: (RowSample.merged([a[0], b[0]], size), a[1] + b[1]), parts)
        totals = np.zeros(len(sizes), np.int64)
        totals[ranges[key]] = counted
        # The matrices are small: on the driver, BLAS threads would only wait for one another.
        with threadpool_limits(1):
            return [
                (groups, fit(stack, totals[groups], groups))
                for groups, stack in sample.stacks(totals, size, seed)
            ]

    for _, fitted in _fold_by_key(scan, len(ranges), of_task, fold):
        yield from fitted


def empirical_limits(scan: Scan, measured: Measured, fit: Fit, alpha: float, seed: int) -> np.ndarray:
    """Each group's cutoff. Groups that are too small for a quantile of their own share that of all rows."""
    small = alpha * fit.count < _OWN_TAIL
    own = 0 if small.all() else _quantiles(scan, measured, fit, alpha, seed, pooled=False)
    return np.where(
        small, _quantiles(scan, measured, fit, alpha, seed, pooled=True) if small.any() else 0, own
    )


def _quantiles(scan: Scan, measured: Measured, fit: Fit, alpha: float, seed: int, pooled: bool) -> np.ndarray:
    """The 1 - alpha quantile of the squared distances of each group or of all, as `numpy.quantile` gives it.

    Only the tail is held. Where even that is too long, it is the tail of a seeded sample of the rows.
    """
    sizes = fit.count.sum(keepdims=True) if pooled else fit.count
    groups, longest = len(sizes), max(1000.0, _TAIL_LENGTH // len(sizes))
    if isinstance(fit, LocalFits):
        longest = max(_LOCAL_TAIL, alpha * _LOCAL_ROWS)
    rates = np.minimum(1, longest / (alpha * sizes))
    lengths = (alpha * sizes * rates * np.where(rates < 1, 1.2, 1)).astype(np.int64) + 2
    ranges = _ranges(lengths)

    def farthest(*parts: Tail) -> Tail:
        owners, squared = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((-squared, owners))
        order = order[places_in_group(owners[order]) < lengths[owners[order]]]
        return owners[order], squared[order]

    def of_task(tables: Tables) -> Iterator[Chunk]:
        owners, squared = np.empty(0, np.int64), np.empty(0)
        totals, bounds = np.zeros(groups, np.int64), np.zeros(groups)
        for matrix, fitted in map(measured.training, tables):
            own = np.zeros_like(fitted) if pooled else fitted
            if rates.min() < 1:
                drawn = hash_matrix(matrix, seed) / 2.0**64 <= rates[own]
                matrix, fitted, own = matrix[drawn], fitted[drawn], own[drawn]
            totals += np.bincount(own, minlength=groups)
            found = fit.distances(matrix, fitted).squared
            owners, squared = farthest(
                (owners, squared), (own[found >= bounds[own]], found[found >= bounds[own]])
            )
            last = places_in_group(owners) == lengths[owners] - 1
            bounds[owners[last]] = squared[last]
        for key, part in enumerate(ranges):
            kept = slice(*owners.searchsorted([part.start, part.stop]))
            yield Chunk(((owners[kept], squared[kept]), totals[part]), key)

    def fold(key: int, parts: Iterator[tuple[Tail, np.ndarray]]) -> np.ndarray:
        (owners, squared), totals = reduce(lambda a, b: (farthest(a[0], b[0]), a[1] + b[1]), parts)
        bounds = owners.searchsorted(np.arange(ranges[key].start, ranges[key].stop + 1))
        places = np.minimum(bounds[:-1] + alpha * (totals - 1), bounds[1:] - 1)
        return np.interp(places, np.arange(len(squared)), squared)

    return np.concatenate([limits for _, limits in sorted(_fold_by_key(scan, len(ranges), of_task, fold))])


def _fold_by_key(
    scan: Scan,
    keys: int,
    of_task: Callable[[Tables], Iterator[Chunk]],
    fold: Callable[[int, Iterator[Part]], Folded],
) -> list[tuple[int, Folded]]:
    """Fold each key's values into one, and bring those to the driver."""
    if keys > 1:
        folded = SparkChunks.scanned(scan, of_task).by_key(
            keys, lambda key, parts: [Chunk(fold(key, parts), key)]
        )
        return [(key, value) for value, key, _ in folded.collect().chunks]
    parts = [chunk.value for task in scan.summarize(lambda tables: list(of_task(tables))) for chunk in task]
    return [(0, fold(0, iter(parts)))] if parts else []


def _ranges(cells: np.ndarray) -> list[slice]:
    """Runs of groups that hold about as many cells each."""
    starts = np.unique((cells.cumsum() - cells) // _CELLS_PER_RANGE, return_index=True)[1].tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(cells)], strict=True)]
