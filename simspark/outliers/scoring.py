"""Every input row with its distance, flag, reasons and status."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.outliers import features
from simspark.outliers.distances import Distances
from simspark.outliers.measured import Measured, as_keys
from simspark.outliers.model import OutlierModel
from simspark.outliers.status import History
from simspark.spark.private import from_arrow_type
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table
from simspark.spark.writing import Batches, BatchTable, OutputTable

_MOST_REASONS = 3
# A column that gives less of the distance than this is no reason, unless it is the first.
_LEAST_SHARE = 0.05
_REASON = [("column", pa.string()), *((name, pa.float64()) for name in ("share", "value", "expected"))]
_IN_WORDS = [("value_text", pa.string()), ("expected_text", pa.string())]
_SCORES = [
    *((name, pa.float64()) for name in ("distance", "distance_squared", "p_value")),
    ("is_outlier", pa.bool_()),
]
_STATUS = [("outlier_status", pa.string()), ("first_flagged", pa.date32())]


@dataclass(frozen=True)
class Scorer:
    measured: Measured
    model: OutlierModel
    history: History

    @property
    def reason(self) -> pa.StructType:
        return pa.struct(_REASON + _IN_WORDS if self.model.features else _REASON)

    @property
    def added(self) -> pa.Schema:
        return pa.schema([*_SCORES, ("reasons", pa.list_(self.reason)), *_STATUS * self.history.is_written])

    def score(self, table: pa.Table) -> "Scores":
        measured, model = self.measured, self.model
        values, groups = measured.values(table), measured.groups(table)
        scaled = model.scale.apply(values)
        distances = model.fit.distances(scaled, groups)
        far, accepted = model.flags(distances, groups), np.zeros(len(groups), bool)
        earlier = np.full(len(groups), -1)
        if measured.id is not None and self.history.is_written:
            ids = as_keys(table, measured.id)
            accepted[far], earlier = (
                self.history.accepts(ids.filter(far), values[far]),
                self.history.places(ids, values),
            )
        return Scores(self, table, values, scaled, groups, distances, far & ~accepted, accepted, earlier)


@dataclass(frozen=True)
class Scores:
    """One table's rows under a model."""

    scorer: Scorer
    table: pa.Table
    values: np.ndarray
    scaled: np.ndarray
    groups: np.ndarray
    distances: Distances
    flags: np.ndarray
    accepted: np.ndarray  # past the cutoff, and yet not flagged
    earlier: np.ndarray  # each row's place among those flagged last time, or -1

    def farthest(self, count: int, among: np.ndarray) -> np.ndarray:
        """Which of these rows are the farthest so many, with all that tie for the last place."""
        squared = self.distances.squared
        scored = squared[among & ~np.isnan(squared)]
        return among & (squared >= (np.partition(scored, -count)[-count] if len(scored) > count else 0))

    def reasons(self, explained: np.ndarray) -> pa.ListArray:
        """A list for every row, which is empty but for the `explained` ones."""
        model, measured, rows = self.scorer.model, self.scorer.measured, np.flatnonzero(explained)
        broken = np.isinf(self.distances.squared[rows])
        shares, expected = model.fit.explain(self.scaled[rows], self.groups[rows], broken)
        # Rounded, so that columns of equal share keep their order.
        order = np.argsort(-shares.round(9), axis=1, kind="stable")[:, :_MOST_REASONS]
        listed = np.take_along_axis(shares, order, axis=1) >= [1e-9, *[_LEAST_SHARE] * (order.shape[1] - 1)]
        owner, column = np.nonzero(listed)[0], order[listed]
        numbers = np.stack([self.values[rows[owner], column], model.scale.undo(expected)[owner, column]])
        words = np.full(numbers.shape, None)
        for at, encoder in enumerate(features.encoders(measured.features) if measured.features else ()):
            own = column == at
            if text := features.as_text(
                encoder, self.table[encoder.column].take(rows[owner[own]]), numbers[1, own]
            ):
                words[:, own], numbers[:, own] = text, np.nan
        fields = [pa.array(measured.columns).take(column), shares[owner, column]]
        fields += [pa.array(each, from_pandas=True) for each in numbers]
        fields += [pa.array(each, pa.string()) for each in words] if measured.features else []
        offsets = rows[owner].searchsorted(np.arange(len(explained) + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(
            offsets, pa.StructArray.from_arrays(fields, fields=list(self.scorer.reason))
        )

    def added_columns(self, wanted: np.ndarray) -> pa.Table:
        squared, history = self.distances.squared, self.scorer.history
        unscored = np.isnan(squared)
        p_value = np.full(len(squared), np.nan)
        if self.scorer.model.method != "local":
            p_value[wanted] = Distances(squared[wanted], self.distances.freedom[wanted]).p_value
        columns = [pa.array(values, from_pandas=True) for values in (np.sqrt(squared), squared, p_value)]
        columns += [pa.array(self.flags, mask=unscored), self.reasons((self.flags | self.accepted) & wanted)]
        if history.is_written:
            status = np.where(self.accepted, 2, self.earlier >= 0)
            columns += [
                pa.array(["new", "continuing", "accepted"]).take(
                    pa.array(status, mask=~(self.flags | self.accepted))
                ),
                pa.array(history.first_flagged(self.earlier), mask=~self.flags),
            ]
        return pa.table(columns, schema=self.scorer.added)


def scored_table(source: Table, scorer: Scorer, only_outliers: bool, top: int | None) -> OutputTable:
    def score(tables: Tables) -> Iterator[pa.RecordBatch]:
        for table in tables:
            scores = scorer.score(table)
            wanted = scores.flags if only_outliers else np.ones(table.num_rows, bool)
            if top is not None:
                wanted = scores.farthest(top, wanted)
            scored = pa.table([*table.columns, *scores.added_columns(wanted).columns], names=plain)
            yield from (scored if wanted.all() else scored.filter(wanted)).to_batches(20_000)

    types = [*(field.dataType for field in source.schema), *map(from_arrow_type, scorer.added.types)]
    plain = [f"c{at}" for at in range(len(types))]
    schema = T.StructType([T.StructField(name, kind) for name, kind in zip(plain, types, strict=True)])
    scan, names = Scan(source, source.columns), _output_names(source.columns, scorer.added.names)

    def made(then: Callable[[Batches], Batches], types: T.StructType | str) -> DataFrame:
        return scan.map(lambda tables: then(score(tables)), types)

    if top is None:
        return BatchTable(made(iter, schema).toDF(*names), made)
    ties = [scorer.measured.id] if scorer.measured.id else scorer.measured.sources
    order = [
        F.col(plain[len(source.columns) + 1]).desc(),
        *(F.col(plain[source.columns.index(name)]) for name in ties),
    ]
    return made(iter, schema).orderBy(*order).limit(top).toDF(*names)


def _output_names(inputs: list[str], added: list[str]) -> list[str]:
    """An input column named like an added one becomes `input_NAME`."""
    taken = {name.casefold() for name in (*inputs, *added)}

    def free(name: str) -> str:
        while name.casefold() in taken:
            name = f"input_{name}"
        taken.add(name.casefold())
        return name

    return [*(free(name) if name.casefold() in added else name for name in inputs), *added]
