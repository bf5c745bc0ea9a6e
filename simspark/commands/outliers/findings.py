"""The result of an outlier run in sentences, for the log, the terminal and the report."""

from collections.abc import Iterator

from simspark.commands.outliers.survey import Survey
from simspark.moments import cautions
from simspark.moments.model import OutlierModel

_ROWS_PER_COLUMN = 5


def expected_outliers(model: OutlierModel, survey: Survey) -> float:
    return model.alpha * survey.counts["scored_rows"]


def headline(model: OutlierModel, survey: Survey) -> str:
    flagged, scored = survey.counts["outliers"], survey.counts["scored_rows"]
    expected = expected_outliers(model, survey)
    by_chance = f"about {expected:,.0f} were" if expected >= 1.5 else "at most 1 was"
    verb = "is" if flagged == 1 else "are"
    return f"{flagged:,} of {scored:,} rows {verb} flagged, where {by_chance} expected."


def warnings(model: OutlierModel, survey: Survey) -> Iterator[str]:
    counts, columns = survey.counts, len(model.columns)
    if counts["outliers"] > 3 * expected_outliers(model, survey) + 20:
        yield (
            "Far more rows are flagged than Gaussian data would give. If this data is ordinary, "
            f"a fit with --cutoff empirical flags only its farthest {100 * model.alpha:g}%."
            if model.cutoff == "chi2"
            else "Far more rows are flagged than in the model's training rows: the data has changed."
        )
    if broken := counts["rows_breaking_a_relation"]:
        yield f"Rows infinitely far, as they break a relation that held in every training row: {broken:,}."
    if (thin := model.ellipsoids.count < _ROWS_PER_COLUMN * columns).any():
        what = f"{thin.sum():,} groups have" if model.group else "The fit has"
        fix = "" if model.ledoit_wolf else " Use --ledoit-wolf, or fewer --columns."
        yield f"{what} under {_ROWS_PER_COLUMN} complete rows per column, so p-values are rough.{fix}"
    if model.too_small:
        yield f"Groups too small to fit ({len(model.too_small):,}): {cautions.listed(model.too_small)}."
    if left := counts["rows_without_model"]:
        yield f"Rows left unscored, because their {model.group} is missing or has no model: {left:,}."
    if blank := counts["rows_without_numbers"]:
        yield f"Rows left unscored, because all their numbers are missing: {blank:,}."
    if partial := counts["rows_with_missing_cells"]:
        yield f"Rows with missing cells, scored on the columns that they have: {partial:,}."
    yield from cautions.about_cells(survey.columns)
    largest = int(model.ellipsoids.count.argmax())
    if model.ellipsoids.count[largest] > columns:
        yield from cautions.about_relations(model.columns, model.ellipsoids.whitening(largest))
    if model.scale.kind == "none" and (heavy := cautions.heavy_tailed(survey.columns)):
        yield f"Heavy tails: {cautions.listed(heavy)}. For skewed amounts, try --scale log."
