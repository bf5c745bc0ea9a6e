"""Outliers: fit a model or take an earlier one, and score every row against it."""

import datetime
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from simspark.command.result import Computed, Result, Review, Staged
from simspark.errors import NO_ROWS, InputError, refuse
from simspark.names import folded, listed
from simspark.options.base import flag
from simspark.outliers import findings
from simspark.outliers.fit import fit
from simspark.outliers.measured import Measured, choose_columns
from simspark.outliers.model import MODEL_FILE, OutlierModel, chi_square_limits
from simspark.outliers.options import OutliersOptions
from simspark.outliers.report import outlier_report
from simspark.outliers.scoring import Scorer, scored_table
from simspark.outliers.status import FLAGGED_FILE, flagged_file, open_history
from simspark.outliers.summary import GONE, ORDINARY, ScoreSummary, summarize_scores
from simspark.spark.columns import resolve
from simspark.spark.scan import Scan
from simspark.spark.table import Table
from simspark.spark.writing import as_frame

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class OutliersResult(Result):
    table: DataFrame
    model: OutlierModel
    _flagged: pa.Table | None  # with `_date`, what a later call needs of its `previous`
    _date: datetime.date


def compute(source: Table, options: OutliersOptions) -> OutliersResult:
    """`options.model` is an OutlierModel, a stored output or None."""
    resolve(source, source.columns)  # every column is carried along, so none may be ambiguous
    model = None if options.model is None else _adopt(OutlierModel.load(options.model), options)
    measured = choose_columns(source, options, model)
    if model is None:
        model = _fitted(source, measured, options)
        measured = replace(measured, columns=model.columns)
    history = open_history(source, measured, options)
    scorer = Scorer(replace(measured, keys=pa.array(model.keys, pa.string())), model, history)

    summary = summarize_scores(source, scorer, options.seed)
    counts = _counts(scorer, summary)
    if options.model is None:
        model = replace(model, ranges=[[column.low, column.high] for column in summary.columns])
        scorer = replace(scorer, model=model)
    for warning in findings.warnings(model, summary, options):
        log.warning("%s", warning)
    rows = counts["outliers" if options.only_outliers else "scored_rows" if options.top else "input_rows"]
    table = scored_table(source, scorer, options.only_outliers, options.top)
    computed = Computed(
        {"": table},
        counts,
        findings.headline(scorer, summary, options),
        rows={"": min(rows, options.top or rows)},
        review=partial(_review, scorer, summary),
    )
    return OutliersResult(computed, as_frame(table), model, summary.flagged, history.date)


def _fitted(table: Table, measured: Measured, options: OutliersOptions) -> OutlierModel:
    if options.method != "auto":  # which says how it treats each column
        log.info("Fitting a %s model on %s.", options.method, listed(measured.columns, most=30))
    others = [name for name in table.columns if name not in (*measured.needed, measured.id)]
    if others and not options.names_its_numbers:
        log.info("Not numeric, so kept but not measured: %s.", listed(others))
    return fit(Scan(table, measured.needed), measured, options)


def _counts(scorer: Scorer, summary: ScoreSummary) -> dict[str, int]:
    model, counts = scorer.model, dict(summary.counts)
    if not summary.counts["input_rows"]:
        raise InputError(NO_ROWS)
    if not counts["scored_rows"]:
        lacking = f"no {model.target}" if model.target else "only missing numbers"
        unknown = f" or a {model.group} that --model does not know" if model.group else ""
        raise InputError(f"No row can be scored: each has {lacking}{unknown}. Check the input.")
    if model.group is not None:
        counts |= {"groups": len(model.keys), "groups_too_small": len(model.too_small)}
    if scorer.history.is_written:
        counts["no_longer_outliers"] = int((summary.earlier == ORDINARY).sum())
        counts["earlier_outliers_gone"] = int((summary.earlier == GONE).sum())
    return counts


def _review(scorer: Scorer, summary: ScoreSummary, staged: Staged) -> Review:
    figures = {
        "outlier_share": summary.counts["outliers"] / summary.counts["scored_rows"],
        "expected_outliers": findings.expected_outliers(scorer.model, summary),
    }
    files = {MODEL_FILE: scorer.model.to_json().encode()}
    if summary.flagged is not None:
        files[FLAGGED_FILE] = flagged_file(summary.flagged, scorer.history)
    return Review(files, figures, partial(outlier_report, scorer, summary))


def _adopt(model: OutlierModel, options: OutliersOptions) -> OutlierModel:
    """An earlier model. Only its chi-square cutoff can be changed without fitting again."""
    refuse(_conflicts(model, options))
    alpha = options.alpha if options.given("alpha") else model.alpha
    if (options.cutoff if options.given("cutoff") else model.cutoff) != "chi2":
        return model
    return replace(model, cutoff="chi2", alpha=alpha, limits=chi_square_limits(model.fit.rank, alpha))


def _conflicts(model: OutlierModel, options: OutliersOptions) -> Iterator[str]:
    def compared(value: object) -> object:
        if isinstance(value, list):
            return {compared(each) for each in value}
        return folded(value) if isinstance(value, str) else value

    fixed = {name: getattr(model, name) for name in ("columns", "group", "method", "ledoit_wolf", "target")}
    fixed["scale"] = model.scale.kind
    fixed["features"] = (
        {name: own for name, own in model.features.features.items() if name in options.features}
        if model.features
        else {}
    )
    if model.method == "local" or not (options.given("cutoff") and options.cutoff == "chi2"):
        fixed |= {"cutoff": model.cutoff} | ({"alpha": model.alpha} if model.cutoff != "chi2" else {})
    for option, own in fixed.items():
        if options.given(option) and compared(asked := getattr(options, option)) != compared(own):
            yield f"{flag(option)} is {asked!r}, but --model was fitted with {own!r}. Drop it, or refit."
