"""Column statistics, covariance and principal axes: one scan, and no shuffle but for Spearman."""

import copy
import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.command.result import Computed, Result, Review, Staged
from simspark.errors import NO_ROWS, InputError
from simspark.names import counted, folded, without_saved_index
from simspark.numerics.columns import Kind, check_spread
from simspark.options.base import named
from simspark.spark.cluster import task_random
from simspark.spark.columns import resolve
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table
from simspark.spark.writing import BatchTable
from simspark.stats import drift, merging, report, tables
from simspark.stats.moments import MOMENTS_FILE, TableSummary
from simspark.stats.moving_on import is_named_id
from simspark.stats.options import StatsOptions
from simspark.stats.profiles import stored_groups
from simspark.stats.spearman import spearman_matrix

log = logging.getLogger(__name__)

MOST_PAIRED_COLUMNS = 2000
MOST_SPEARMAN_COLUMNS = 200
_LEAST_SPREAD = 1e-70  # whose fourth power float64 still holds

_NESTED = (T.ArrayType, T.MapType, T.StructType, T.UserDefinedType, T.BinaryType)


@dataclass(eq=False, repr=False)
class StatsResult(Result):
    """A table is None under `columns_only`, or without `previous` or `group`, as it applies."""

    columns: DataFrame
    covariance: DataFrame | None
    axes: DataFrame | None
    moments: TableSummary
    drift: DataFrame | None
    groups: DataFrame | None


def compute(source: Table, options: StatsOptions) -> StatsResult:
    """`options.merge` is a TableSummary, a stored output or None."""
    files = merging.file_fingerprints(source)
    earlier = None if options.merge is None else TableSummary.load(options.merge)
    kinds = kinds_of(source, options, earlier)
    _check_width(kinds, options)
    if earlier is not None:
        merging.check_mergeable(earlier, kinds, options)
        merging.check_new(earlier, files)

    summary = summarize(source, kinds, options)
    if not summary.rows:
        raise InputError(NO_ROWS)
    spreads = {column.name: column.high - column.low for column in summary.numeric if column.count}
    check_spread(list(spreads), np.array(list(spreads.values())), _LEAST_SPREAD)
    drifts = drift.compare(source, summary, options.previous) if options.previous else None
    profile = drift.night_profile(summary, {folded(name): kind for name, kind in source.dtypes}, drifts or [])
    duplicate_share = summary.duplicates.share
    counts = {"input_rows": summary.rows, "duplicate_rows": round(duplicate_share * summary.rows)}
    summary.inputs = [merging.cells_fingerprint(summary), *files]
    if earlier is not None:
        merging.check_new(earlier, summary.inputs)
        today, summary = summary, replace(copy.deepcopy(earlier), groups=None, stored_groups=None)
        summary.merge(today)
        counts["total_rows"] = summary.rows
        log.info("Merged %s into the earlier %s.", counted(today.rows, "row"), counted(earlier.rows, "row"))
    summary = summary.without_rare_text()

    found = {"columns": tables.columns_table(source, summary)}
    if summary.pairs is not None:
        names = [column.name for column in summary.numeric]
        ranked = spearman_matrix(source, summary.numeric) if options.spearman else None
        found["covariance"] = tables.covariance_table(names, summary.pairs, ranked)
        found["axes"] = tables.axes_table(names, summary.pairs)
    if summary.groups and options.group:
        is_text = source.schema[resolve(source, [options.group])[options.group]].dataType == T.StringType()
        found["groups"] = tables.groups_table(summary.groups, summary.columns, is_text)
        counts["groups"] = len(summary.groups.names)
    if drifts is not None:
        found["drift"] = drift.drift_table(drifts)
        counts["drifted_columns"] = sum(each.drifted for each in drifts)

    def review(staged: Staged) -> Review:
        return Review(
            {MOMENTS_FILE: summary.to_json().encode()},
            {"duplicate_share": duplicate_share} | ({"drift": drifts[0].drift} if drifts else {}),
            partial(report.stats_report, summary, drifts),
            findings={"drift": report.largest_drift(drifts[0])} if drifts else {},
            changes=[each.finding for each in drifts or () if each.finding],
            profile=profile,
            trends=[each.trend for each in drifts or () if each.drifted and each.trend],
        )

    frames = {name: tables.as_frame(source.spark, table) for name, table in found.items()}
    computed = Computed(
        {
            name: replace(BatchTable.of(frame.coalesce(1)), on_driver=found[name])
            for name, frame in frames.items()
        },
        counts,
        report.headline(summary, drifts, counts["duplicate_rows"]),
        rows={name: len(table) for name, table in found.items()},
        review=review,
    )
    return StatsResult(
        computed,
        frames["columns"],
        frames.get("covariance"),
        frames.get("axes"),
        summary,
        frames.get("drift"),
        frames.get("groups"),
    )


def kinds_of(table: Table, options: StatsOptions, earlier: TableSummary | None) -> dict[str, Kind]:
    if earlier is not None and options.columns is None:
        own = resolve(table, [column.name for column in earlier.columns])
        if added := [name for name in without_saved_index(table.columns) if name not in own.values()]:
            log.warning(
                "Left out, as the output of --merge lacks them: %s. Start a new history to add them.",
                ", ".join(added),
            )
    else:
        own = resolve(
            table, [*(options.columns or without_saved_index(table.columns)), *named(options.group)]
        )
    if earlier is None:
        return {name: _kind(table.schema[name].dataType) for name in own.values()}
    # A text file's types are guessed anew each day, so the earlier ones stand.
    known = {folded(column.name): column.kind for column in earlier.columns}
    by_folded = {folded(name): name for name in own.values()}
    kinds = {by_folded[name]: kind for name, kind in known.items() if name in by_folded}
    return kinds | {name: "text" for name in own.values() if name not in kinds}


def _kind(data_type: T.DataType) -> Kind:
    if isinstance(data_type, T.NumericType | T.BooleanType):
        return "number"
    return "nested" if isinstance(data_type, _NESTED) else "text"


def _check_width(kinds: dict[str, Kind], options: StatsOptions) -> None:
    numbers = list(kinds.values()).count("number")
    if options.spearman and numbers > MOST_SPEARMAN_COLUMNS:
        raise InputError(
            f"--spearman takes up to {MOST_SPEARMAN_COLUMNS} numeric columns, not {numbers:,}. "
            "Choose some with --columns."
        )
    if not options.columns_only and numbers > MOST_PAIRED_COLUMNS:
        raise InputError(
            f"Covariance takes up to {MOST_PAIRED_COLUMNS:,} numeric columns, not {numbers:,}. "
            "Choose some with --columns, or skip it with --columns-only."
        )


def summarize(source: Table, kinds: dict[str, Kind], options: StatsOptions) -> TableSummary:
    pairs, seed = not options.columns_only, options.seed
    group = options.group and resolve(source, [options.group])[options.group]
    if group and kinds[group] == "nested":
        raise InputError(
            f"--group {group} is {source.schema[group].dataType.simpleString()}. Name a plain column."
        )

    def of_task(tables: Tables) -> TableSummary:
        rng = task_random(seed)
        summary = TableSummary.empty(kinds, pairs)
        for table in tables:
            summary.add(table, rng, group)
        return summary

    total = TableSummary.empty(kinds, pairs)
    for summary in Scan(source, list(kinds)).summarize(of_task):
        total.merge(summary)
    if group and total.groups:
        measured = [
            column.name for column in total.numeric if column.name != group and not is_named_id(column.name)
        ]
        total.stored_groups = stored_groups(total.groups, group, list(kinds), measured)
    return total
