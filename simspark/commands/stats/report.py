"""The report of `stats`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simspark.moments import cautions
from simspark.moments.pairs import principal_axes
from simspark.moments.table import TableSummary
from simspark.moments.whitening import Whitening
from simspark.reports.columns import column_rows, heat_map
from simspark.reports.page import render

_LISTED = 8


def headline(summary: TableSummary) -> str:
    missing = sum(column.missing for column in summary.columns)
    cells = f"{missing:,} missing cell{'' if missing == 1 else 's'}" if missing else "no missing cell"
    columns = f"{len(summary.columns):,} columns ({len(summary.numeric):,} numeric)"
    return f"{summary.rows:,} rows of {columns}, with {cells}."


def stats_report(summary: TableSummary, manifest: Mapping[str, Any]) -> bytes:
    names = [column.name for column in summary.numeric]
    of_pairs: dict[str, Any] = {"heat": None}
    if summary.pairs is not None and len(names) > 1:
        correlation = summary.pairs.correlation
        of_pairs = {
            "heat": heat_map(names, correlation),
            "strongest": list(_strongest(names, correlation)),
            "axes": list(_first_axes(names, summary.pairs.covariance)),
        }
    return render(
        "stats/report.html",
        manifest,
        headline=headline(summary),
        columns=column_rows(summary.columns),
        column_count=len(summary.columns),
        **of_pairs,
    )


def warnings(summary: TableSummary) -> Iterator[str]:
    yield from cautions.about_cells(summary.columns)
    # Only among columns without gaps are all covariances over the same rows.
    whole = [at for at, column in enumerate(summary.numeric) if not column.missing]
    if summary.pairs is not None and 1 < len(whole) < summary.rows:
        columns = [summary.numeric[at] for at in whole]
        mean = np.array([column.shape.mean for column in columns])
        whitening = Whitening.of(summary.pairs.covariance[np.ix_(whole, whole)], mean)
        yield from cautions.about_relations([column.name for column in columns], whitening)
    if heavy := cautions.heavy_tailed(summary.numeric):
        yield f"Heavy tails, where a few rows decide the variance: {cautions.listed(heavy)}."


def _strongest(names: list[str], correlation: np.ndarray) -> Iterator[tuple[str, str, float]]:
    strength = np.triu(np.nan_to_num(np.abs(correlation)), 1)
    for place in np.argsort(-strength, axis=None, kind="stable")[:_LISTED]:
        a, b = divmod(place, len(names))
        if strength[a, b]:
            yield names[a], names[b], correlation[a, b]


def _first_axes(names: list[str], covariance: np.ndarray) -> Iterator[dict[str, Any]]:
    variances, axes = principal_axes(covariance)
    for variance, axis in zip(variances[variances > 0][:_LISTED], axes.T, strict=False):
        leading = [(names[at], axis[at]) for at in np.argsort(-np.abs(axis))[:3] if abs(axis[at]) >= 0.1]
        yield {"variance": variance, "share": variance / variances.sum(), "leading": leading}
