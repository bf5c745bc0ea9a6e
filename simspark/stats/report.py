"""The report of `stats`."""

from collections.abc import Iterator

import numpy as np

from simspark.names import counted, listed
from simspark.numerics.whitening import Whitening
from simspark.reports import notes
from simspark.reports.page import render
from simspark.stats.drift import ColumnDrift, MovedCorrelation, moved_categories, step
from simspark.stats.moments import TableSummary
from simspark.stats.pairs import principal_axes
from simspark.storage.outputs import Manifest

_LISTED = 8


def headline(summary: TableSummary, drifts: list[ColumnDrift] | None, duplicates: int) -> str:
    missing = sum(column.missing for column in summary.columns)
    cells = counted(missing, "missing cell") if missing else "no missing cell"
    cells += f" and {counted(duplicates, 'duplicate row')}" * bool(duplicates)
    columns = f"{counted(len(summary.columns), 'column')} ({len(summary.numeric):,} numeric)"
    found = f"{counted(summary.rows, 'row')} of {columns}, with {cells}."
    if drifts is None:
        return found
    drifted = sum(each.drifted for each in drifts)
    return f"{found} {drifted or 'No'} column{'s have' if drifted > 1 else ' has'} drifted."


def largest_drift(first: ColumnDrift) -> str:
    if first.drift:
        return f"{first.change}, compared with {first.compared_with}, is a drift of {first.drift:,.2f}"
    return f"no column has drifted, compared with {first.compared_with}"


def stats_report(summary: TableSummary, drifts: list[ColumnDrift] | None, manifest: Manifest) -> bytes:
    names = [column.name for column in summary.numeric]
    of_pairs: dict[str, object] = {}
    if summary.pairs is not None and len(names) > 1:
        correlation = summary.pairs.correlation
        measures = [at for at, column in enumerate(summary.numeric) if not column.is_id] or range(len(names))
        of_pairs = {
            "names": names,
            "correlation": correlation,
            "strongest": list(_strongest(names, correlation)),
            "axes": list(
                _first_axes([names[at] for at in measures], correlation[np.ix_(measures, measures)])
            ),
            "ids": listed(names[at] for at in np.setdiff1d(range(len(names)), measures)),
        }
    return render(
        "stats/report.html",
        manifest,
        headline=manifest["headline"],
        drifts=drifts or [],
        moved_categories=moved_categories,
        step=step,
        groups=summary.stored_groups,
        moved=_moved(drifts or []),
        columns=summary.columns,
        notes=list(_notes(summary)),
        **of_pairs,
    )


def _notes(summary: TableSummary) -> Iterator[str]:
    yield from notes.about_cells(summary.columns)
    # Only among columns without gaps are all covariances over the same rows.
    whole = [at for at, column in enumerate(summary.numeric) if not column.missing]
    if summary.pairs is not None and 1 < len(whole) < summary.rows:
        columns = [summary.numeric[at] for at in whole]
        mean = np.array([column.shape.mean for column in columns])
        whitening = Whitening.of(summary.pairs.covariance[np.ix_(whole, whole)], mean)
        yield from notes.about_relations([column.name for column in columns], whitening)


def _moved(drifts: list[ColumnDrift]) -> list[tuple[str, MovedCorrelation]]:
    pairs = [
        (each.column, other)
        for each in drifts
        for other in each.correlations
        if each.column < other["column"]
    ]
    return sorted(pairs, key=lambda pair: -abs(pair[1]["now"] - pair[1]["previous"]))


def _strongest(names: list[str], correlation: np.ndarray) -> Iterator[tuple[str, str, float]]:
    strength = np.triu(np.nan_to_num(np.abs(correlation)), 1)
    for place in np.argsort(-strength, axis=None, kind="stable")[:_LISTED]:
        a, b = divmod(place, len(names))
        if strength[a, b]:
            yield names[a], names[b], correlation[a, b]


def _first_axes(names: list[str], correlation: np.ndarray) -> Iterator[dict[str, object]]:
    """Of the correlations, since in the columns' own units the widest one would be the first."""
    variances, axes = principal_axes(correlation)
    for variance, axis in zip(variances[variances > 0][:_LISTED], axes.T, strict=False):
        leading = [(names[at], axis[at]) for at in np.argsort(-np.abs(axis))[:3] if abs(axis[at]) >= 0.1]
        yield {"share": variance / variances.sum(), "leading": leading}
