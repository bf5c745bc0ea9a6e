"""Fitting an outlier model on the complete rows of each group."""

from dataclasses import replace

import numpy as np

from simspark.commands.outliers import passes
from simspark.commands.outliers.measured import Rows
from simspark.commands.outliers.options import OutliersOptions
from simspark.errors import InputError
from simspark.fitting.scales import fit_scale
from simspark.moments import robust
from simspark.moments.distances import Ellipsoids, in_slices
from simspark.moments.model import OutlierModel, chi_square_limits
from simspark.moments.regularising import ledoit_wolf_shrinkage, shrunk
from simspark.spark.scan import Scan

_MANY_GROUPS = 200


def fit(scan: Scan, rows: Rows, options: OutliersOptions) -> OutlierModel:
    keys: list[str | None] = [None]
    sizes = np.array([np.iinfo(np.int64).max])
    if rows.group is not None:
        found, sizes = passes.find_groups(Scan(scan.df, [rows.group]), rows.group, len(rows.columns))
        if not len(found):
            raise InputError(
                f"The input has no rows with a value of {rows.group!r}. Check --group and --where."
            )
        rows, keys = replace(rows, keys=found), found.to_pylist()
    rows = replace(rows, scale=fit_scale(scan, rows.values, options.scale, options.seed))

    fitted = (_robust if options.method == "robust" else _classical)(scan, rows, sizes, options)
    enough = fitted.count >= fewest_rows(rows, options)
    if not enough.any():
        raise InputError(_too_few(rows, options, int(fitted.count.max())))
    ellipsoids = fitted
    if not enough.all():
        ellipsoids = Ellipsoids(fitted.count[enough], fitted.mean[enough], fitted.covariance[enough])
        rows = replace(rows, keys=found.filter(enough))
    if options.cutoff == "empirical":
        limits = passes.empirical_limits(scan, rows, ellipsoids, options.alpha, options.seed)
    else:
        limits = chi_square_limits(ellipsoids.rank, options.alpha)
    return OutlierModel(
        columns=rows.columns,
        method=options.method,
        ledoit_wolf=options.ledoit_wolf,
        cutoff=options.cutoff,
        alpha=options.alpha,
        group=rows.group,
        scale=rows.scale,
        keys=[keys[group] for group in np.flatnonzero(enough)],
        ellipsoids=ellipsoids,
        limits=limits,
        too_small={str(keys[group]): int(fitted.count[group]) for group in np.flatnonzero(~enough)},
    )


def fewest_rows(rows: Rows, options: OutliersOptions) -> int:
    """The complete rows that a fit needs. With columns + 1 of them, all lie equally far out."""
    if options.method == "robust":
        return 5 if options.ledoit_wolf else 2 * len(rows.columns) + 1
    if rows.group is None:
        return 2
    return 3 if options.ledoit_wolf else len(rows.columns) + 2


def _classical(scan: Scan, rows: Rows, sizes: np.ndarray, options: OutliersOptions) -> Ellipsoids:
    moments = passes.gather_moments(scan, rows, len(sizes))
    covariance = moments.covariance
    if options.ledoit_wolf:
        size = _sample_size(rows, sizes)
        for groups, share in passes.fit_on_samples(
            scan, rows, sizes, size, options.seed, ledoit_wolf_shrinkage
        ):
            covariance[groups] = shrunk(covariance[groups], share)
    return Ellipsoids(moments.count, moments.mean, covariance)


def _robust(scan: Scan, rows: Rows, sizes: np.ndarray, options: OutliersOptions) -> Ellipsoids:
    """One pass for a sample to start from, and one to reweight every row."""
    groups, columns = len(sizes), len(rows.columns)
    fewest, ledoit_wolf, seed = fewest_rows(rows, options), options.ledoit_wolf, options.seed
    starts = int(np.clip(20_000 // groups, 4, 500))

    def find_start(samples: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, robust.Start | None]:
        enough = samples.shape[1] >= fewest
        return totals, robust.find_start(samples, totals, ledoit_wolf, starts, seed) if enough else None

    first = Ellipsoids(
        np.zeros(groups, np.int64), np.zeros((groups, columns)), np.zeros((groups, columns, columns))
    )
    reach, least, shrinkage = np.zeros(groups), np.zeros((groups, columns)), np.zeros(groups)
    for own, (totals, start) in passes.fit_on_samples(
        scan, rows, sizes, _sample_size(rows, sizes), seed, find_start
    ):
        first.count[own] = totals
        if start is not None:
            first.mean[own], first.covariance[own] = start.mean, start.covariance
            reach[own], least[own], shrinkage[own] = start.reach, start.least, start.shrinkage
    if first.count.max() < fewest:
        return first

    sides = passes.gather_moments(
        scan, rows, groups, lambda matrix, own: first.distances(matrix, own).squared > reach[own]
    )
    core, rest = sides[0::2], sides[1::2]
    covariance = np.empty_like(first.covariance)
    for some in in_slices(groups, columns):
        covariance[some] = robust.finish(core[some], rest[some], least[some], shrinkage[some])
    return Ellipsoids(first.count, core.mean, covariance)


def _sample_size(rows: Rows, sizes: np.ndarray) -> int:
    columns = len(rows.columns)
    return max(5000 if len(sizes) <= _MANY_GROUPS else 400, 20 * min(columns, 250), 3 * columns)


def _too_few(rows: Rows, options: OutliersOptions, most: int) -> str:
    has = "The input has" if rows.group is None else f"The largest group of {rows.group!r} has"
    fix = "Check --where, and leave columns that are mostly missing out of --columns."
    if most >= 5:
        fix = "Measure fewer --columns, or add --ledoit-wolf."
    return (
        f"{has} {most or 'no'} rows without a missing cell, and a {options.method} fit of "
        f"{len(rows.columns)} columns needs {fewest_rows(rows, options)}. {fix}"
    )
