"""The report of `outliers`."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup
from scipy.special import chdtri

from simspark.features.encoders import Category, Ordinal
from simspark.numerics.joint import diagonal, outer
from simspark.outliers import features, findings
from simspark.outliers.distances import Ellipsoids
from simspark.outliers.model import OutlierModel
from simspark.outliers.scoring import Scorer
from simspark.outliers.summary import GONE, MOST_LISTED, ORDINARY, ScoreSummary
from simspark.outliers.trimmed import TrimmedFits
from simspark.reports.charts import BLUE, GREY, RED, chart, plain_ticks
from simspark.reports.page import clipped, render, script
from simspark.reports.words import reason_in_words
from simspark.storage.outputs import Manifest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOTALS_LISTED = 12
_LABELLED = ("category", "binary", "ordinal", "postal")
_DOTS: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 3, "markeredgewidth": 0}


def outlier_report(scorer: Scorer, summary: ScoreSummary, manifest: Manifest) -> bytes:
    model, history = scorer.model, scorer.history
    rank, limit = int(np.median(model.fit.rank)), float(np.median(model.limits))
    has_covariance = model.method != "local"
    drawable = has_covariance and rank > 0 and np.isfinite(summary.sample.squared).any()
    # A histogram of a category's codes would say nothing.
    coded = (
        [isinstance(each, Category | Ordinal) for each in features.encoders(model.features)]
        if model.features
        else repeat(False)
    )
    numbers = [column for column, is_coded in zip(summary.columns, coded, strict=False) if not is_coded]
    return render(
        "outliers/report.html",
        manifest,
        headline=manifest["headline"],
        script=script("table.js"),
        model=model,
        id=scorer.measured.id,
        since=history.since,
        counts=Counter(manifest["counts"]),
        rank=rank,
        logged=list(compress(model.columns, model.fit.log_units))
        if isinstance(model.fit, TrimmedFits)
        else [],
        limit=limit,
        shown=summary.shown,
        rows=list(_listed_rows(scorer, summary)),
        most_listed=MOST_LISTED,
        cleared=history.earlier.filter(summary.earlier == ORDINARY)[:MOST_LISTED].to_pylist(),
        gone=history.earlier.filter(summary.earlier == GONE)[:MOST_LISTED].to_pylist(),
        totals_listed=_TOTALS_LISTED,
        by_reason=_by_reason(summary),
        by_group=_by_group(model, summary),
        against_chi_square=_against_chi_square(summary, rank, limit) if drawable else None,
        on_axes=_on_axes(model, summary, limit) if drawable and rank > 1 else None,
        correlation=_correlation(model.ellipsoids) if has_covariance else None,
        columns=numbers,
        notes=list(findings.notes(model, summary)),
        keys=[key or features.RARE for key in model.shown_keys],
    )


def _listed_rows(scorer: Scorer, summary: ScoreSummary) -> Iterator[dict[str, Any]]:
    seen = {}
    for at, column in enumerate(summary.columns):
        ends = [column.low, column.high] * bool(column.count) + (
            scorer.model.ranges[at] if scorer.model.ranges else []
        )
        seen[column.name] = min(ends, default=0), max(ends, default=0)

    encoders = scorer.measured.features.encoders if scorer.measured.features else []
    labels = {
        each.column: set(features.common_labels(each)) for each in encoders if each.feature.type in _LABELLED
    }

    def shown(column: str, cell: object) -> object:
        is_rare = column in labels and isinstance(cell, str) and cell.strip() not in labels[column]
        return features.RARE if is_rare else cell

    def in_words(reason: dict[str, Any], is_exact: bool) -> str:
        reason |= {key: shown(reason["column"], reason.get(key)) for key in ("value_text", "expected_text")}
        # A straight line may predict what no row has, such as a year of -100.
        if not is_exact and reason["expected"] is not None:
            reason["expected"] = float(np.clip(reason["expected"], *seen[reason["column"]]))
        return clipped(reason_in_words(reason | {"column": clipped(reason["column"], 30)}), 120)

    for row in summary.listed.to_pylist() if summary.listed else ():
        yield row | {
            "reasons": [in_words(reason, np.isinf(row["squared"])) for reason in row["reasons"]],
            "cells": [shown(name, row[str(at)]) for at, name in enumerate(summary.shown)],
        }


def _by_reason(summary: ScoreSummary) -> list[tuple[str, int, int, None]]:
    counted = summary.by_reason
    totals = [
        (name, counted[name, True] + counted[name, False], counted[name, True], None)
        for name in {name for name, _ in counted}
    ]
    return sorted(totals, key=lambda total: (-total[1], total[0]))


def _by_group(model: OutlierModel, summary: ScoreSummary) -> list[tuple[str, int, int, int]]:
    scored, flagged, new = summary.by_group
    order = np.argsort(-flagged, kind="stable")[: np.count_nonzero(flagged)] if model.group else ()
    return [
        (model.shown_keys[group] or features.RARE, flagged[group], new[group], scored[group])
        for group in order
    ]


def _against_chi_square(summary: ScoreSummary, rank: int, limit: float) -> Markup:
    """The share of rows beyond each distance: exact for the farthest rows, sampled for the others."""
    rows = summary.counts["scored_rows"] - summary.counts["rows_with_missing_cells"]
    far, sample = summary.farthest, summary.sample
    order = np.argsort(-sample.squared)
    nearer = order[sample.squared[order] < far.squared[-1]]
    beyond_far = (np.arange(len(far.squared)) + 0.5) / rows
    beyond = np.concatenate([beyond_far, np.linspace(len(beyond_far) / rows, 1, len(nearer) + 2)[1:-1]])
    found = np.sqrt(np.concatenate([far.squared, sample.squared[nearer]]))
    flags = np.concatenate([far.flags, sample.flags[nearer]])
    gaussian = np.sqrt(chdtri(rank, beyond))

    def draw(axes: "Axes") -> None:
        axes.plot(gaussian[~flags], found[~flags], color=BLUE, alpha=0.6, **_DOTS)
        axes.plot(gaussian[flags], found[flags], color=RED, alpha=0.7, label="flagged", **_DOTS)
        axes.plot(gaussian, gaussian, color="black", linewidth=1, label="Gaussian rows")
        axes.axhline(limit**0.5, color=GREY, linestyle="--", linewidth=1, label="cutoff")
        top = found[np.isfinite(found)].max(initial=max(limit**0.5, gaussian[0]))
        axes.set_ylim(0, 1.05 * top)
        if top > 15 * gaussian[0]:
            axes.set_yscale("symlog", linthresh=1, linscale=0.3)
            axes.set_ylim(0, 1.3 * top)
            plain_ticks(axes.yaxis)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, handletextpad=0.4)

    return chart(draw, "distance expected from chi-square", "distance found")


def _on_axes(model: OutlierModel, summary: ScoreSummary, limit: float) -> Markup:
    spread, labels = np.ones(2), ["first axis, in standard deviations", "second axis"]
    if model.group is None:
        variances = model.ellipsoids.whitening(0).variances
        spread, shares = np.sqrt(variances[:2]), variances / variances.sum()
        labels = [f"axis {at + 1}: {shares[at]:.0%} of the variance" for at in range(2)]
    turn = np.linspace(0, 2 * np.pi, 200)
    ellipse = limit**0.5 * spread[:, None] * np.stack([np.cos(turn), np.sin(turn)])

    def draw(axes: "Axes") -> None:
        sample, far = summary.sample, summary.farthest
        flagged = np.vstack([far.places[far.flags], sample.places[sample.flags]]) * spread
        axes.plot(*(sample.places[~sample.flags] * spread).T, color=BLUE, alpha=0.4, **_DOTS)
        axes.plot(*np.unique(flagged, axis=0).T, color=RED, alpha=0.6, **_DOTS)
        axes.plot(*ellipse, color="black", linestyle="--", linewidth=1)

    return chart(draw, labels[0], labels[1])


def _correlation(ellipsoids: Ellipsoids) -> np.ndarray:
    """Within groups, where there are any."""
    pooled = np.tensordot(ellipsoids.count - 1.0, ellipsoids.covariance, 1)
    variances = diagonal(pooled)
    return pooled / outer(np.sqrt(np.where(variances > 0, variances, np.nan)))
