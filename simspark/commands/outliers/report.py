"""The report of `outliers`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from scipy.special import chdtri

from simspark.commands.outliers import findings
from simspark.commands.outliers.survey import Survey
from simspark.moments.joint import diagonal, outer
from simspark.moments.model import OutlierModel
from simspark.reports.charts import BLUE, GREY, RED, chart, plain_ticks
from simspark.reports.columns import column_rows, heat_map
from simspark.reports.page import render
from simspark.reports.words import reason_in_words

_CAUSES = 12
_DOTS = {"linestyle": "", "marker": "o", "markersize": 3, "markeredgewidth": 0}


def outlier_report(model: OutlierModel, survey: Survey, manifest: Mapping[str, Any]) -> bytes:
    rank, limit = int(np.median(model.ellipsoids.rank)), float(np.median(model.limits))
    drawable = rank > 0 and np.isfinite(survey.sample.squared).any()
    return render(
        "outliers/report.html",
        manifest,
        headline=findings.headline(model, survey),
        model=model,
        counts=survey.counts,
        expected=findings.expected_outliers(model, survey),
        rank=rank,
        limit=limit,
        worst=survey.worst,
        causes=[(name, rows, survey.examples[name]) for name, rows in survey.causes.most_common(_CAUSES)],
        in_words=reason_in_words,
        against_chi_square=_against_chi_square(survey, rank, limit) if drawable else None,
        on_axes=_on_axes(model, survey, limit) if drawable and rank > 1 else None,
        heat=heat_map(model.columns, _correlation(model)),
        columns=column_rows(survey.columns),
        column_count=len(survey.columns),
    )


def _against_chi_square(survey: Survey, rank: int, limit: float) -> Markup:
    """The share of rows beyond each distance: exact for the farthest rows, sampled for the others."""
    rows = survey.counts["scored_rows"] - survey.counts["rows_with_missing_cells"]
    far, sample = survey.farthest, survey.sample
    order = np.argsort(-sample.squared)
    nearer = order[sample.squared[order] < far.squared[-1]]
    beyond_far = (np.arange(len(far.squared)) + 0.5) / rows
    beyond = np.concatenate([beyond_far, np.linspace(len(beyond_far) / rows, 1, len(nearer) + 2)[1:-1]])
    found = np.sqrt(np.concatenate([far.squared, sample.squared[nearer]]))
    flags = np.concatenate([far.flags, sample.flags[nearer]])
    gaussian = np.sqrt(chdtri(rank, beyond))

    def draw(axes: Any) -> None:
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


def _on_axes(model: OutlierModel, survey: Survey, limit: float) -> Markup:
    spread, labels = np.ones(2), ["first axis, in standard deviations", "second axis"]
    if model.group is None:
        variances = model.ellipsoids.whitening(0).variances
        spread, shares = np.sqrt(variances[:2]), variances / variances.sum()
        labels = [f"axis {at + 1}: {shares[at]:.0%} of the variance" for at in range(2)]
    turn = np.linspace(0, 2 * np.pi, 200)
    ellipse = limit**0.5 * spread[:, None] * np.stack([np.cos(turn), np.sin(turn)])

    def draw(axes: Any) -> None:
        sample, far = survey.sample, survey.farthest
        flagged = np.vstack([far.places[far.flags], sample.places[sample.flags]]) * spread
        axes.plot(*(sample.places[~sample.flags] * spread).T, color=BLUE, alpha=0.4, **_DOTS)
        axes.plot(*np.unique(flagged, axis=0).T, color=RED, alpha=0.6, **_DOTS)
        axes.plot(*ellipse, color="black", linestyle="--", linewidth=1)

    return chart(draw, labels[0], labels[1])


def _correlation(model: OutlierModel) -> np.ndarray:
    """Within groups, where there are any."""
    pooled = np.tensordot(model.ellipsoids.count - 1.0, model.ellipsoids.covariance, 1)
    variances = diagonal(pooled)
    return pooled / outer(np.sqrt(np.where(variances > 0, variances, np.nan)))
