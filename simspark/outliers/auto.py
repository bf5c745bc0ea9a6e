"""Fitting the default method, and the default cutoff of the other methods. Both work on samples.

Under a named method, faults may widen the fit and close the gap that sets them apart. The cutoff then comes
down towards the faults that a trimmed fit finds, though the classical and local methods still miss a large
crowd of like faults. A group has its own cutoff from 400 rows, and smaller ones share one.
"""

import logging
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from simspark.errors import InputError
from simspark.names import listed
from simspark.numerics.columns import check_spread
from simspark.numerics.joint import complete_rows
from simspark.outliers import passes, tails, treatment
from simspark.outliers.distances import LEAST_SPREAD, Ellipsoids
from simspark.outliers.measured import Measured
from simspark.outliers.model import Fit, chi_square_limits
from simspark.outliers.options import OutliersOptions
from simspark.outliers.regularising import centre_and_unit, ledoit_wolf_shrinkage
from simspark.outliers.tails import MANY_FAULTS, MOST_FAULTS, Tails
from simspark.outliers.trimmed import TrimmedFits, judging, toward_left_out, trimmed_fit
from simspark.spark.scan import Scan

log = logging.getLogger(__name__)

_MOST_SAMPLED, _SAMPLED_CELLS = 20_000, 1_000_000
_PLAIN_SHARE_OF_ALPHA = 0.3  # the log scale gets the rest
_NAMES_LOGGED = 12
_ONE_GROUP = np.array([np.iinfo(np.int64).max])


@dataclass(frozen=True)
class TableSample:
    columns: list[str]  # those to measure
    rows: np.ndarray  # of those columns, with their missing cells
    table_rows: int
    left_out: list[str]  # the other columns, in words


def sample_table(scan: Scan, measured: Measured, options: OutliersOptions) -> TableSample:
    """Leave out codes and nearly empty columns, unless the user named them."""
    whole = replace(measured, group=None, keeps_incomplete=True)
    size = _sample_size(measured, _ONE_GROUP)
    found = passes.fit_on_samples(scan, whole, _ONE_GROUP, size, options.seed, lambda *stack: stack[:2])
    none = np.empty((1, 0, len(measured.columns))), np.zeros(1, np.int64)
    (sample,), (rows,) = next((stack for _, stack in found), none)
    names = np.array(measured.columns, object)
    optional = (names != measured.target) & (not options.columns)
    codes = optional & list(map(treatment.is_code, measured.columns, sample.T))
    if codes.all():
        raise InputError(
            f"The numeric columns look like codes: {listed(names)}. To measure them, give --columns."
        )
    sparse = np.zeros_like(codes)
    sparse[~codes] = optional[~codes] & treatment.too_often_missing(sample[:, ~codes])
    left_out = [
        *_said("left out as codes", names[codes]),
        *_said("left out as too often missing", names[sparse]),
    ]
    kept = ~codes & ~sparse
    return TableSample(list(compress(measured.columns, kept)), sample[:, kept], int(rows), left_out)


def fit_trimmed(
    scan: Scan, measured: Measured, sizes: np.ndarray, options: OutliersOptions, table: TableSample
) -> tuple[TrimmedFits, np.ndarray]:
    """The fits and their cutoffs. One complete table needs no other pass than that of `sample_table`."""
    sample, rows = measured.scale.apply(table.rows), table.table_rows
    groups, width = len(sizes), len(measured.columns)
    present = treatment.present_values(sample)
    check_spread(measured.columns, np.array([np.abs(each).max() for each in present]), LEAST_SPREAD)
    target = None if measured.target is None else measured.columns.index(measured.target)
    units = np.zeros(width) if options.given("scale") else treatment.log_units(present, target)
    treated = "; ".join([*_treatments(measured.columns, present, units), *table.left_out])
    log.info("Columns %s.", treated)

    # For each fit: the columns' log units, its share of alpha, and the most faults that it withstands.
    # On a log scale, the zeros of an ordinary column can look like a crowd of faults.
    views = [(units, options.alpha, MOST_FAULTS)]
    if units.any():
        plain = options.alpha * _PLAIN_SHARE_OF_ALPHA
        views = [(units, options.alpha - plain, MANY_FAULTS), (0 * units, plain, MOST_FAULTS)]
    resolutions = [treatment.resolutions(treatment.on_log_scale(sample, own)) for own, _, _ in views]
    rank, ledoit_wolf = width if target is None else 1, options.ledoit_wolf

    def fit_stack(samples: np.ndarray, totals: np.ndarray, own: np.ndarray) -> list[tuple[Ellipsoids, Tails]]:
        fits = []
        for (log_units, alpha, most_faults), resolution in zip(views, resolutions, strict=True):
            scaled = treatment.on_log_scale(samples, log_units)
            fit, inside = trimmed_fit(
                scaled, resolution, most_faults, _shrinkage(scaled, totals) if ledoit_wolf else 0
            )
            squared = toward_left_out(_distances(judging(fit, target), scaled, np.arange(len(own))), inside)
            fits.append(
                (replace(fit, count=totals), Tails.of(own, squared, groups, rank, alpha, most_faults))
            )
        return fits

    complete = sample[complete_rows(sample)]
    if measured.group is None and len(complete) and len(sample) in (rows, len(complete)):
        own, total = np.zeros(1, np.int64), np.array([rows * len(complete) // len(sample)])
        stacks = [(own, fit_stack(complete[None], total, own))]
    else:
        size = _sample_size(measured, sizes)
        stacks = list(passes.fit_on_samples(scan, measured, sizes, size, options.seed, fit_stack))

    fits, limits = [Ellipsoids.empty(groups, width) for _ in views], []
    for at, (fit, (_, alpha, most_faults)) in enumerate(zip(fits, views, strict=True)):
        for own, found in stacks:
            fit[own] = found[at][0]
        limit = tails.group_limits((found[at][1] for _, found in stacks), groups, rank, alpha, most_faults)
        limits.append(np.maximum(limit, tails.gaussian_limit(fit.count, rank, alpha)))
    return TrimmedFits(units, fits[0], fits[-1], limits[0] / limits[-1], target), limits[0]


def tail_limits(scan: Scan, measured: Measured, fit: Fit, options: OutliersOptions) -> np.ndarray:
    """Each group's cutoff under a method that the user named."""
    groups, rank, alpha, method = len(fit.count), int(np.median(fit.rank)), options.alpha, options.method
    if method == "local" and measured.target is None:
        rank = 2  # its distance is no single residual

    def of_stack(samples: np.ndarray, _: np.ndarray, own: np.ndarray) -> Tails:
        squared = _distances(fit, samples, own)
        found = Tails.of(own, squared, groups, rank, alpha, MOST_FAULTS)
        if measured.target is None and found.limits is not None:
            lowest = [_below_masked_faults(*each, alpha) for each in zip(samples, squared, strict=True)]
            return replace(found, limits=np.minimum(found.limits, lowest))
        return found

    size = _sample_size(measured, fit.count)
    stacks = passes.fit_on_samples(scan, measured, fit.count, size, options.seed, of_stack)
    limits = tails.group_limits((found for _, found in stacks), groups, rank, alpha, MOST_FAULTS)
    return limits if method == "local" else np.maximum(limits, chi_square_limits(fit.rank, alpha))


def _below_masked_faults(sample: np.ndarray, squared: np.ndarray, alpha: float) -> float:
    """Gross faults can widen a fit until no gap lies before them. A trimmed fit shows which they are.

    The cutoff comes down to meet them, but not past more than alpha of the other rows.
    """
    fit, _ = trimmed_fit(sample[None], treatment.resolutions(sample), MOST_FAULTS)
    trimmed = _distances(fit, sample[None], np.zeros(1, np.int64))[0]
    gross = trimmed > tails.tail_limit(trimmed, sample.shape[1], min(alpha, tails.GAP_ALPHA) / 10)
    return max(0.999 * squared[gross].min(initial=np.inf), np.quantile(squared[~gross], 1 - alpha))


def _distances(fit: Fit, samples: np.ndarray, groups: np.ndarray) -> np.ndarray:
    rows, columns = samples.shape[1:]
    return fit.distances(samples.reshape(-1, columns), groups.repeat(rows)).squared.reshape(-1, rows)


def _shrinkage(samples: np.ndarray, totals: np.ndarray) -> np.ndarray:
    centre, unit, _ = centre_and_unit(samples)
    return ledoit_wolf_shrinkage(((samples - centre[:, None]) / unit[:, None]).clip(-4, 4), totals)


def _sample_size(measured: Measured, sizes: np.ndarray) -> int:
    room = _SAMPLED_CELLS // (len(sizes) * len(measured.columns))
    return max(passes.sample_size(measured, sizes), min(room, _MOST_SAMPLED))


def _treatments(columns: list[str], present: list[np.ndarray], units: np.ndarray) -> list[str]:
    names, flags = np.array(columns, object), np.array(list(map(treatment.is_yes_or_no, present)))
    return [
        *_said("measured as they are", names[(units == 0) & ~flags]),
        *_said("measured on a log scale too", names[units > 0]),
        *_said("taken as yes or no", names[flags]),
    ]


def _said(treatment: str, names: np.ndarray) -> list[str]:
    return [f"{treatment}: {listed(names, _NAMES_LOGGED)}"] if len(names) else []
