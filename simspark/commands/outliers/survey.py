"""One pass under the finished model, for the counts, the warnings and the report.

It reads the input, not the written table, which `--top` and `--only-outliers` cut short.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from simspark.commands.outliers.measured import Rows
from simspark.commands.outliers.scoring import Scores
from simspark.moments.columns import ColumnSummary
from simspark.moments.joint import complete_rows
from simspark.moments.model import OutlierModel
from simspark.options.base import named
from simspark.spark.cluster import task_random
from simspark.spark.scan import Scan, Tables

_WORST = 12
_SAMPLED = 1500
_FARTHEST = 300


@dataclass(frozen=True)
class FarRow:
    id: str | None
    group: str | None
    squared: float
    flagged: bool
    reasons: list[dict[str, Any]]

    def order(self) -> tuple[float, str]:
        return -self.squared, self.id or ""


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
        rows = rows[kept]
        places = scores.model.ellipsoids.on_first_axes(scores.scaled[rows], scores.groups[rows])
        return cls(priority[kept], scores.distances.squared[rows], scores.flags[rows], places)

    def merged(self, other: "Points", most: int) -> "Points":
        both = [np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)]
        kept = np.argsort(-both[0])[:most]
        return Points(*(values[kept] for values in both))


@dataclass
class Survey:
    columns: list[ColumnSummary]
    counts: Counter[str] = field(default_factory=Counter)
    worst: list[FarRow] = field(default_factory=list)
    causes: Counter[str] = field(default_factory=Counter)  # flagged rows, by their first reason
    examples: dict[str, FarRow] = field(default_factory=dict)  # the farthest row of each cause
    sample: Points = field(default_factory=Points)
    farthest: Points = field(default_factory=Points)

    def add(self, table: pa.Table, rows: Rows, model: OutlierModel, rng: np.random.Generator) -> None:
        scores = Scores.of(table, rows, model)
        for column, values in zip(self.columns, scores.values.T, strict=True):
            column.add_numbers(values, rng)
        squared = scores.distances.squared
        scored = ~np.isnan(squared)
        complete = np.flatnonzero(scored & complete_rows(scores.values))
        counts = {
            "input_rows": len(squared),
            "scored_rows": scored.sum(),
            "outliers": scores.flags.sum(),
            "rows_with_missing_cells": scored.sum() - len(complete),
            "rows_breaking_a_relation": np.isinf(squared).sum(),
            "rows_without_numbers": (~scored & (scores.groups >= 0)).sum(),
            "rows_without_model": (scores.groups < 0).sum(),
        }
        found = Survey(
            [],
            Counter({name: int(count) for name, count in counts.items()}),
            *_far_rows(table, rows, scores),
            Points.of(scores, complete, rng.random(len(complete)), _SAMPLED),
            Points.of(scores, complete, squared[complete], _FARTHEST),
        )
        self.merge(found)

    def merge(self, other: "Survey") -> None:
        for own, theirs in zip(self.columns, other.columns, strict=False):
            own.merge(theirs)
        self.counts.update(other.counts)
        self.worst = sorted(self.worst + other.worst, key=FarRow.order)[:_WORST]
        self.causes.update(other.causes)
        for cause, row in other.examples.items():
            self.examples[cause] = min(row, self.examples.get(cause, row), key=FarRow.order)
        self.sample = self.sample.merged(other.sample, _SAMPLED)
        self.farthest = self.farthest.merged(other.farthest, _FARTHEST)


def take_survey(df: DataFrame, rows: Rows, model: OutlierModel, seed: int) -> Survey:
    def empty() -> Survey:
        return Survey([ColumnSummary(name, "number") for name in rows.columns])

    def of_task(tables: Tables) -> Survey:
        survey, rng = empty(), task_random(seed)
        for table in tables:
            survey.add(table, rows, model, rng)
        return survey

    total = empty()
    for survey in Scan(df, [*rows.needed, *named(rows.id)]).summarize(of_task):
        total.merge(survey)
    return total


def _far_rows(
    table: pa.Table, rows: Rows, scores: Scores
) -> tuple[list[FarRow], Counter[str], dict[str, FarRow]]:
    """The worst rows; the flagged ones counted by their first reason; and each such reason's worst row."""
    squared = scores.distances.squared
    explained = scores.flags | scores.farthest(_WORST) & (squared > 0)
    reasons = scores.reasons(explained)
    places = np.flatnonzero(explained)
    places = places[np.argsort(-squared[places], kind="stable")]

    def far_row(place: int) -> FarRow:
        id_ = table[rows.id][place].as_py() if rows.id else None
        group, flagged = scores.model.keys[scores.groups[place]], bool(scores.flags[place])
        name = None if id_ is None else str(id_)[:200]
        return FarRow(name, group, float(squared[place]), flagged, reasons[place].as_py())

    flagged = places[(scores.flags & (reasons.value_lengths().to_numpy() > 0))[places]]
    causes = pc.list_element(reasons.take(flagged), 0).field("column").dictionary_encode()
    _, first, counts = np.unique(causes.indices.to_numpy(), return_index=True, return_counts=True)
    names = causes.dictionary.to_pylist()
    return (
        [far_row(place) for place in places[:_WORST]],
        Counter(dict(zip(names, counts.tolist(), strict=True))),
        dict(zip(names, map(far_row, flagged[first]), strict=True)),
    )
