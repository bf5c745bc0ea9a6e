"""Fitting an outlier model on the complete rows of each group."""

from dataclasses import replace

import numpy as np

from simspark.errors import InputError
from simspark.numerics.columns import check_spread
from simspark.numerics.joint import diagonal
from simspark.outliers import auto, passes, robust
from simspark.outliers.distances import LEAST_SPREAD, Ellipsoids, in_slices
from simspark.outliers.features import feature_weights
from simspark.outliers.local import LocalDistance, LocalFits
from simspark.outliers.measured import Measured
from simspark.outliers.model import Fit, OutlierModel, chi_square_limits
from simspark.outliers.options import OutliersOptions
from simspark.outliers.regularising import ledoit_wolf_shrinkage, shrunk
from simspark.outliers.sampling import in_lasting_order
from simspark.outliers.target import LinearRegressions, LocalRegression
from simspark.spark.scales import fit_scale
from simspark.spark.scan import Scan

_REFERENCE_CELLS = 2_000_000


def fit(scan: Scan, measured: Measured, options: OutliersOptions) -> OutlierModel:
    """The default method may measure fewer columns than it is offered; the model names them."""
    sample = auto.sample_table(scan, measured, options) if options.method == "auto" else None
    if sample is not None and sample.columns != measured.columns:
        measured = replace(measured, columns=sample.columns)
        scan = Scan(scan.table, measured.needed)
    keys: list[str | None] = [None]
    sizes = np.array([np.iinfo(np.int64).max])
    if (group := measured.group) is not None:
        found, sizes = passes.find_groups(
            Scan(scan.table, [group]), group, len(measured.columns), options.method
        )
        if not len(found):
            raise InputError(f"The input has no rows with a value of {group!r}. Check --group and --where.")
        measured, keys = replace(measured, keys=found), found.to_pylist()
    if measured.features is None:
        measured = replace(measured, scale=fit_scale(scan, measured.values, options.scale, options.seed))

    limits = None
    fitted: Fit
    if sample is not None:
        fitted, limits = auto.fit_trimmed(scan, measured, sizes, options, sample)
    elif options.method == "local":
        fitted = _local(scan, measured, sizes, options)
    else:
        fitted = (_classical if options.method == "classical" else _robust)(scan, measured, sizes, options)
    count = fitted.count
    enough = count >= fewest_rows(measured, options)
    if not enough.any():
        raise InputError(_too_few(measured, options, int(count.max())))
    if not enough.all():
        measured, fitted = replace(measured, keys=found.filter(enough)), fitted[np.flatnonzero(enough)]
    if measured.target is not None and isinstance(fitted, Ellipsoids):
        fitted = LinearRegressions(fitted, measured.columns.index(measured.target))
    if options.cutoff == "empirical":
        limits = passes.empirical_limits(scan, measured, fitted, options.alpha, options.seed)
    elif options.cutoff == "chi2":
        limits = chi_square_limits(fitted.rank, options.alpha)
    else:
        limits = auto.tail_limits(scan, measured, fitted, options) if limits is None else limits[enough]
    return OutlierModel(
        columns=measured.columns,
        method=options.method,
        ledoit_wolf=options.ledoit_wolf,
        cutoff=options.cutoff,
        alpha=options.alpha,
        group=measured.group,
        scale=measured.scale,
        keys=[keys[group] for group in np.flatnonzero(enough)],
        fit=fitted,
        limits=limits,
        too_small={str(keys[group]): int(count[group]) for group in np.flatnonzero(~enough)},
        target=measured.target,
        features=measured.features,
    )


def fewest_rows(measured: Measured, options: OutliersOptions) -> int:
    """The complete rows that a fit needs. With columns + 1 of them, all lie equally far out."""
    if options.method == "local":
        return 5 if measured.target is None else 2 * len(measured.columns) + 1
    if options.method == "robust":
        return 5 if options.ledoit_wolf else 2 * len(measured.columns) + 1
    if measured.group is None:
        return 2
    return 3 if options.ledoit_wolf or options.method == "auto" else len(measured.columns) + 2


def _classical(scan: Scan, measured: Measured, sizes: np.ndarray, options: OutliersOptions) -> Ellipsoids:
    moments = passes.gather_moments(scan, measured, len(sizes))
    covariance = moments.covariance
    # Where the squares have vanished, the mean's offset from the first row still shows that rows differ.
    check_spread(
        measured.columns, np.maximum(np.sqrt(diagonal(covariance)), np.abs(moments.offset)), LEAST_SPREAD
    )
    if options.ledoit_wolf:
        size = passes.sample_size(measured, sizes)
        for groups, share in passes.fit_on_samples(
            scan, measured, sizes, size, options.seed, lambda *stack: ledoit_wolf_shrinkage(*stack[:2])
        ):
            covariance[groups] = shrunk(covariance[groups], share)
    return Ellipsoids(moments.count, moments.mean, covariance)


def _robust(scan: Scan, measured: Measured, sizes: np.ndarray, options: OutliersOptions) -> Ellipsoids:
    """One pass for a sample to start from, and one to reweight every row."""
    groups, columns = len(sizes), len(measured.columns)
    fewest, ledoit_wolf, seed = fewest_rows(measured, options), options.ledoit_wolf, options.seed
    starts = int(np.clip(20_000 // groups, 4, 500))

    def find_start(
        samples: np.ndarray, totals: np.ndarray, _: np.ndarray
    ) -> tuple[np.ndarray, robust.Start | None]:
        check_spread(measured.columns, np.abs(samples).max(axis=1), LEAST_SPREAD)
        enough = samples.shape[1] >= fewest
        return totals, robust.find_start(samples, totals, ledoit_wolf, starts, seed) if enough else None

    first = Ellipsoids.empty(groups, columns)
    threshold, least, shrinkage = np.zeros(groups), np.zeros((groups, columns)), np.zeros(groups)
    for own, (totals, start) in passes.fit_on_samples(
        scan, measured, sizes, passes.sample_size(measured, sizes), seed, find_start
    ):
        first.count[own] = totals
        if start is not None:
            first.mean[own], first.covariance[own] = start.mean, start.covariance
            threshold[own], least[own], shrinkage[own] = start.threshold, start.least, start.shrinkage
    if first.count.max() < fewest:
        return first

    sides = passes.gather_moments(
        scan, measured, groups, lambda matrix, own: first.distances(matrix, own).squared > threshold[own]
    )
    core, rest = sides[0::2], sides[1::2]
    covariance = np.empty_like(first.covariance)
    for some in in_slices(groups, columns):
        covariance[some] = robust.finish(core[some], rest[some], least[some], shrinkage[some])
    return Ellipsoids(first.count, core.mean, covariance)


def _local(scan: Scan, measured: Measured, sizes: np.ndarray, options: OutliersOptions) -> LocalFits:
    """One pass, for a sample of each group."""
    weights, categories = feature_weights(measured.features, len(measured.columns))
    fewest, target = fewest_rows(measured, options), measured.target
    # Each category needs rows of its own among the references, and a prediction needs close ones.
    wanted = 4096 if target or categories.any() else 512
    kept = int(np.clip(_REFERENCE_CELLS // (len(sizes) * len(weights)), max(128, fewest), wanted))

    def fit_one(sample: np.ndarray) -> LocalDistance | LocalRegression | None:
        if len(sample) < fewest:
            return None
        # Other references each night would make old rows come and go as outliers.
        sample = in_lasting_order(sample, options.seed)
        if target is None:
            return LocalDistance.fitted(sample, kept, weights, categories)
        return LocalRegression.fitted(sample[:kept], measured.columns.index(target), weights, categories)

    count, fits = np.zeros(len(sizes), np.int64), np.full(len(sizes), None)
    for groups, (totals, found) in passes.fit_on_samples(
        scan,
        measured,
        sizes,
        min(8 * kept, 4096),
        options.seed,
        lambda samples, totals, _: (totals, [*map(fit_one, samples)]),
    ):
        count[groups], fits[groups] = totals, found
    return LocalFits(count, fits.tolist())


def _too_few(measured: Measured, options: OutliersOptions, most: int) -> str:
    has = "The input has" if measured.group is None else f"The largest group of {measured.group!r} has"
    fix = "Check --where, and leave columns that are mostly missing out of --columns."
    if most >= 5:
        fix = "Measure fewer --columns" + ("." if options.method == "local" else ", or add --ledoit-wolf.")
    return (
        f"{has} {most or 'no'} rows without a missing cell, and the {options.method} fit of "
        f"{len(measured.columns)} columns needs {fewest_rows(measured, options)}. {fix}"
    )
