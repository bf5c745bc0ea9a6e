"""The result of an outlier run in sentences, for the log, the terminal and the report."""

from collections.abc import Iterator

from simspark.names import listed
from simspark.outliers.model import OutlierModel
from simspark.outliers.options import OutliersOptions
from simspark.outliers.scoring import Scorer
from simspark.outliers.summary import ScoreSummary
from simspark.reports.notes import about_cells, about_relations

_ROWS_PER_COLUMN = 5


def expected_outliers(model: OutlierModel, summary: ScoreSummary) -> float:
    return model.alpha * summary.counts["scored_rows"]


def headline(scorer: Scorer, summary: ScoreSummary, options: OutliersOptions) -> str:
    model, counts = scorer.model, summary.counts
    verb = "is" if counts["outliers"] == 1 else "are"
    flagged = f"{counts['outliers']:,} of {counts['scored_rows']:,} rows {verb} flagged"
    if since := scorer.history.since:
        new = counts["new_outliers"]
        news = f"{new:,} outliers are" if new > 1 else f"{new or 'No'} outlier is"
        return f"{news} new since {since}. In all, {flagged}."
    if model.cutoff == "auto":
        return f"{flagged}."
    if model.cutoff == "empirical" and options.model is None:
        return f"{flagged}: those that lie farthest out."
    if model.cutoff == "empirical":
        return f"{flagged}, by a cutoff that {100 * model.alpha:g}% of the model's training rows exceed."
    expected = expected_outliers(model, summary)
    by_chance = f"about {expected:,.0f} were" if expected >= 1.5 else "at most 1 was"
    return f"{flagged}, where {by_chance} expected."


def warnings(model: OutlierModel, summary: ScoreSummary, options: OutliersOptions) -> Iterator[str]:
    counts, expected = summary.counts, expected_outliers(model, summary)
    if model.cutoff != "auto" and counts["outliers"] > 3 * expected + 20:
        times = f"{counts['outliers'] / expected:,.0f} times as many rows as --alpha allows"
        fix = "Run" if options.model is None else "Fit the model"
        yield (
            f"The data does not fit the chi-square cutoff, which assumes Gaussian columns: it flags {times}. "
            f"{fix} without --cutoff, for one that follows the data."
            if model.cutoff == "chi2"
            else f"The data has changed since the model was fitted: its cutoff flags {times}."
        )
    if left := counts["rows_without_model"]:
        small = f" Too small to fit: {listed(model.shown_too_small)}." if model.shown_too_small else ""
        yield f"Rows left unscored, because their {model.group} is missing or has no model: {left:,}.{small}"
    if blank := counts["rows_without_numbers"]:
        lacking = f"their {model.target} is" if model.target else "all their numbers are"
        yield f"Rows left unscored, because {lacking} missing: {blank:,}."
    thin = (model.fit.count < _ROWS_PER_COLUMN * len(model.columns)).sum()
    if thin and model.cutoff == "chi2" and not model.ledoit_wolf:
        what = f"{thin:,} groups have" if model.group else "The fit has"
        yield (
            f"{what} under {_ROWS_PER_COLUMN} complete rows per column, so p-values are rough. "
            "Use --ledoit-wolf, or fewer --columns."
        )


def notes(model: OutlierModel, summary: ScoreSummary) -> Iterator[str]:
    """For the report alone, since none calls for action."""
    if broken := summary.counts["rows_breaking_a_relation"]:
        yield f"Rows infinitely far, as they break a relation that held in every training row: {broken:,}."
    if partial := summary.counts["rows_with_missing_cells"]:
        yield f"Rows with missing cells, scored on the columns that they have: {partial:,}."
    yield from about_cells(summary.columns)
    if model.method in ("classical", "robust") and model.fit.count.max() > len(model.columns):
        yield from about_relations(model.columns, model.ellipsoids.whitening(int(model.fit.count.argmax())))
