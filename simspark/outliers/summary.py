"""One pass under the finished model, for the counts, the warnings and the report.

It reads the input, not the written table, which `--top` and `--only-outliers` cut short.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.numerics.columns import ColumnSummary
from simspark.numerics.joint import complete_rows
from simspark.options.base import named
from simspark.outliers.distances import Ellipsoids
from simspark.outliers.measured import Measured, as_keys
from simspark.outliers.scoring import Scorer, Scores
from simspark.outliers.status import FLAGGED, MOST_FOLLOWED, row_hashes
from simspark.outliers.trimmed import TrimmedFits
from simspark.spark.cluster import task_random
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table

MOST_LISTED, _COLUMNS_LISTED = 1000, 30
GONE, ORDINARY, ACCEPTED, STILL_FLAGGED = range(4)
_SAMPLED = 1500
_FARTHEST = 300


@dataclass(frozen=True)
class Points:
    """Complete rows as the report draws them: those of the highest `priority`."""

    priority: np.ndarray = field(default_factory=lambda: np.empty(0))
    squared: np.ndarray = field(default_factory=lambda: np.empty(0))
    flags: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    places: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # in standard deviations

    @classmethod
    def of(cls, scores: Scores, rows: np.ndarray, priority: np.ndarray, most: int) -> "Points":
        kept = np.argpartition(-priority, most)[:most] if len(rows) > most else slice(None)
        rows, fit = rows[kept], scores.scorer.model.fit
        places = np.zeros((len(rows), 2))
        if isinstance(fit, Ellipsoids | TrimmedFits):
            places = fit.on_first_axes(scores.scaled[rows], scores.groups[rows])
        return cls(priority[kept], scores.distances.squared[rows], scores.flags[rows], places)

    def merged(self, other: "Points", most: int) -> "Points":
        both = [np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)]
        kept = np.argsort(-both[0])[:most]
        return Points(*(values[kept] for values in both))


@dataclass
class ScoreSummary:
    columns: list[ColumnSummary]
    shown: list[str]  # the input's columns that the report lists with each row
    by_group: np.ndarray  # (3, groups): the scored, flagged and new rows
    earlier: np.ndarray  # what became of each row that was flagged last time, from GONE to STILL_FLAGGED
    counts: Counter[str] = field(default_factory=Counter)
    by_reason: Counter[tuple[str, bool]] = field(default_factory=Counter)  # by first reason, and if new
    listed: pa.Table | None = None  # flagged rows: the new ones first, then the farthest
    flagged: pa.Table | None = field(default_factory=FLAGGED.empty_table)  # None if too many
    sample: Points = field(default_factory=Points)
    farthest: Points = field(default_factory=Points)

    def add(self, scores: Scores, rng: np.random.Generator) -> None:
        for column, values in zip(self.columns, scores.values.T, strict=True):
            column.add_numbers(values, rng)
        squared, flags = scores.distances.squared, scores.flags
        scored, new = ~np.isnan(squared), flags & (scores.earlier < 0)
        complete = np.flatnonzero(scored & complete_rows(scores.values))
        counts = {
            "input_rows": len(squared),
            "scored_rows": scored.sum(),
            "outliers": flags.sum(),
            "rows_with_missing_cells": scored.sum() - len(complete),
            "rows_breaking_a_relation": np.isinf(squared).sum(),
            "rows_without_numbers": (~scored & (scores.groups >= 0)).sum(),
            "rows_without_model": (scores.groups < 0).sum(),
        }
        if scores.scorer.history.is_written:
            counts |= {
                "new_outliers": new.sum(),
                "continuing_outliers": (flags & ~new).sum(),
                "accepted_rows": scores.accepted.sum(),
            }
        self.counts.update({name: int(count) for name, count in counts.items()})
        for total, rows in zip(self.by_group, (scored, flags, new), strict=True):
            total += np.bincount(scores.groups[rows], minlength=len(total))
        known = scores.earlier >= 0
        states = np.select([flags, scores.accepted, scored], [STILL_FLAGGED, ACCEPTED, ORDINARY], GONE)
        np.maximum.at(self.earlier, scores.earlier[known], states[known])
        self._add_flagged(scores, new)
        self._keep_points(
            Points.of(scores, complete, rng.random(len(complete)), _SAMPLED),
            Points.of(scores, complete, squared[complete], _FARTHEST),
        )

    def merge(self, other: "ScoreSummary") -> None:
        for column, more in zip(self.columns, other.columns, strict=True):
            column.merge(more)
        self.counts.update(other.counts)
        self.by_reason.update(other.by_reason)
        self.by_group += other.by_group
        self.earlier = np.maximum(self.earlier, other.earlier)
        self._keep_rows(other.listed, other.flagged)
        self._keep_points(other.sample, other.farthest)

    def _add_flagged(self, scores: Scores, new: np.ndarray) -> None:
        flags, id_ = scores.flags, scores.scorer.measured.id
        table, reasons = scores.table.filter(flags), scores.reasons(flags).filter(flags)
        ids = as_keys(table, id_) if id_ else pa.chunked_array([pa.nulls(len(table), pa.string())])
        rows = pa.table(
            {
                "id": ids,
                "first_flagged": scores.scorer.history.first_flagged(scores.earlier[flags]),
                "row_hash": row_hashes(ids, scores.values[flags]),
                "is_new": new[flags],
                "squared": scores.distances.squared[flags],
                "group": scores.groups[flags],
                "reasons": reasons,
                **{str(at): table[name] for at, name in enumerate(self.shown)},
            }
        )
        explained = rows.filter(pc.greater(reasons.value_lengths(), 0))
        first = pc.struct_field(pc.list_element(explained["reasons"], 0), "column")
        counted = pa.table({"column": first, "is_new": explained["is_new"]}).group_by(
            ["column", "is_new"], use_threads=False
        )
        for each in counted.aggregate([([], "count_all")]).to_pylist():
            self.by_reason[each["column"], each["is_new"]] += each["count_all"]
        self._keep_rows(rows, rows.select(FLAGGED.names) if id_ else None)

    def _keep_rows(self, listed: pa.Table | None, flagged: pa.Table | None) -> None:
        if listed is not None:
            both = listed if self.listed is None else pa.concat_tables([self.listed, listed])
            order = pc.sort_indices(
                both, [("is_new", "descending"), ("squared", "descending"), ("id", "ascending")]
            )
            self.listed = both.take(order[:MOST_LISTED])
        if self.flagged is None or flagged is None or len(self.flagged) + len(flagged) > MOST_FOLLOWED:
            self.flagged = None
        else:
            self.flagged = pa.concat_tables([self.flagged, flagged])

    def _keep_points(self, sample: Points, farthest: Points) -> None:
        self.sample = self.sample.merged(sample, _SAMPLED)
        self.farthest = self.farthest.merged(farthest, _FARTHEST)


def summarize_scores(source: Table, scorer: Scorer, seed: int) -> ScoreSummary:
    measured, shown = scorer.measured, _shown(scorer.measured)

    def empty() -> ScoreSummary:
        columns = [ColumnSummary(name, "number") for name in measured.columns]
        by_group = np.zeros((3, len(scorer.model.keys)), np.int64)
        return ScoreSummary(columns, shown, by_group, np.zeros(len(scorer.history.earlier), np.int8))

    def of_task(tables: Tables) -> ScoreSummary:
        summary, rng = empty(), task_random(seed)
        for table in tables:
            summary.add(scorer.score(table), rng)
        return summary

    total = empty()
    for summary in Scan(source, [*measured.needed, *named(measured.id)]).summarize(of_task):
        total.merge(summary)
    return total


def _shown(measured: Measured) -> list[str]:
    """The target and the measured columns. Nothing tells which colours are rare, so they are left out."""
    encoders = measured.features.encoders if measured.features else []
    colors = {each.column for each in encoders if each.feature.type == "color"}
    names = dict.fromkeys([*named(measured.target), *measured.sources])
    return [name for name in names if name not in (measured.id, measured.group, *colors)][:_COLUMNS_LISTED]
