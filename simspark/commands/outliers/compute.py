"""Mahalanobis outliers: fit a model or take an earlier one, and score every row against it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from simspark.commands.outliers import findings
from simspark.commands.outliers.fit import fit
from simspark.commands.outliers.measured import choose_rows
from simspark.commands.outliers.options import OutliersOptions
from simspark.commands.outliers.report import outlier_report
from simspark.commands.outliers.scoring import scored_table
from simspark.commands.outliers.survey import Survey, take_survey
from simspark.commands.product import Product, Result, Review, Staged
from simspark.errors import InputError, refuse
from simspark.moments.cautions import listed
from simspark.moments.model import MODEL_FILE, OutlierModel, chi_square_limits
from simspark.names import folded
from simspark.options.base import flag
from simspark.spark.columns import filtered, resolve
from simspark.spark.scan import Scan

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class OutliersResult(Result):
    table: DataFrame
    model: OutlierModel


def compute(df: DataFrame, options: OutliersOptions) -> OutliersResult:
    """`options.model` is an OutlierModel, a stored output or None."""
    df = filtered(df, options.where)
    resolve(df, df.columns)  # every column is carried along, so none may be ambiguous
    model = None if options.model is None else _adopt(OutlierModel.load(options.model), options)
    rows = choose_rows(df, options, model)
    if model is None:
        log.info("Fitting a %s model on %s.", options.method, listed(rows.columns, most=30))
        others = [name for name in df.columns if name not in (*rows.columns, rows.id, rows.group)]
        if others and options.columns is None:
            log.info("Not numeric, so kept but not measured: %s.", listed(others))
        model = fit(Scan(df, rows.needed), rows, options)
    rows = replace(rows, keys=pa.array(model.keys, pa.string()))

    survey = take_survey(df, rows, model, options.seed)
    if not survey.counts["input_rows"]:
        raise InputError("The input has no rows. Check its path and --where.")
    if not survey.counts["scored_rows"]:
        unknown = f" or a {model.group} that --model does not know" if model.group else ""
        raise InputError(f"No row can be scored: each has only missing numbers{unknown}. Check the input.")
    for warning in findings.warnings(model, survey):
        log.warning("%s", warning)
    counts = dict(survey.counts)
    if model.group is not None:
        counts |= {"groups": len(model.keys), "groups_too_small": len(model.too_small)}
    table = scored_table(df, rows, model, options.only_outliers, options.top)
    product = Product(
        {"": table}, counts, findings.headline(model, survey), review=partial(_review, model, survey)
    )
    return OutliersResult(product, table, model)


def _review(model: OutlierModel, survey: Survey, staged: Staged) -> Review:
    figures = {
        "outlier_share": survey.counts["outliers"] / survey.counts["scored_rows"],
        "expected_outliers": findings.expected_outliers(model, survey),
    }
    return Review({MODEL_FILE: model.to_json().encode()}, figures, partial(outlier_report, model, survey))


def _adopt(model: OutlierModel, options: OutliersOptions) -> OutlierModel:
    """An earlier model. Only its chi-square cutoff can be changed without fitting again."""
    refuse(_conflicts(model, options))
    alpha = options.alpha if options.given("alpha") else model.alpha
    if (options.cutoff if options.given("cutoff") else model.cutoff) == "empirical":
        return model
    return replace(model, cutoff="chi2", alpha=alpha, limits=chi_square_limits(model.ellipsoids.rank, alpha))


def _conflicts(model: OutlierModel, options: OutliersOptions) -> Iterator[str]:
    def compared(value: object) -> object:
        if isinstance(value, list):
            return {compared(each) for each in value}
        return folded(value) if isinstance(value, str) else value

    fixed = {name: getattr(model, name) for name in ("columns", "group", "method", "ledoit_wolf")}
    fixed["scale"] = model.scale.kind
    if not (options.given("cutoff") and options.cutoff == "chi2"):
        fixed |= {"cutoff": model.cutoff} | ({"alpha": model.alpha} if model.cutoff == "empirical" else {})
    for option, own in fixed.items():
        if options.given(option) and compared(asked := getattr(options, option)) != compared(own):
            yield f"{flag(option)} is {asked!r}, but --model was fitted with {own!r}. Drop it, or refit."
