"""Every input row with its distance, flag and reasons."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.commands.outliers.measured import Rows
from simspark.moments.distances import Distances
from simspark.moments.model import OutlierModel
from simspark.spark.private import from_arrow_type
from simspark.spark.scan import Scan, Tables

_MOST_REASONS = 3
# A column that gives less of the distance than this is no reason, unless it is the first.
_LEAST_SHARE = 0.05
_REASON = pa.struct(
    [("column", pa.string()), *((name, pa.float64()) for name in ("share", "value", "expected"))]
)
_ADDED = pa.schema(
    [
        *((name, pa.float64()) for name in ("distance", "distance_squared", "p_value")),
        ("is_outlier", pa.bool_()),
        ("reasons", pa.list_(_REASON)),
    ]
)


@dataclass(frozen=True)
class Scores:
    """One table's rows under a model."""

    model: OutlierModel
    names: list[str]
    values: np.ndarray
    scaled: np.ndarray
    groups: np.ndarray
    distances: Distances
    flags: np.ndarray

    @classmethod
    def of(cls, table: pa.Table, rows: Rows, model: OutlierModel) -> "Scores":
        values, groups = rows.values(table), rows.groups(table)
        scaled = model.scale.apply(values)
        distances = model.ellipsoids.distances(scaled, groups)
        return cls(model, rows.columns, values, scaled, groups, distances, model.flags(distances, groups))

    def farthest(self, count: int) -> np.ndarray:
        """Which rows are among so many farthest, with all that tie for the last place."""
        squared = self.distances.squared
        scored = squared[~np.isnan(squared)]
        return squared >= (np.partition(scored, -count)[-count] if len(scored) > count else 0)

    def reasons(self, explained: np.ndarray) -> pa.ListArray:
        """A list for every row, which is empty but for the `explained` ones."""
        rows = np.flatnonzero(explained)
        broken = np.isinf(self.distances.squared[rows])
        shares, expected = self.model.ellipsoids.explain(self.scaled[rows], self.groups[rows], broken)
        # Rounded, so that columns of equal share keep their order.
        order = np.argsort(-shares.round(9), axis=1, kind="stable")[:, :_MOST_REASONS]
        listed = np.take_along_axis(shares, order, axis=1) >= [1e-9, *[_LEAST_SHARE] * (order.shape[1] - 1)]
        owner, column = np.nonzero(listed)[0], order[listed]
        fields = [
            pa.array(self.names).take(column),
            shares[owner, column],
            self.values[rows[owner], column],
            self.model.scale.undo(expected)[owner, column],
        ]
        offsets = rows[owner].searchsorted(np.arange(len(explained) + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, fields=list(_REASON)))

    def added_columns(self, wanted: np.ndarray) -> pa.Table:
        squared = self.distances.squared
        unscored = np.isnan(squared)
        p_value = np.full(len(squared), np.nan)
        p_value[wanted] = Distances(squared[wanted], self.distances.freedom[wanted]).p_value
        plain = [
            pa.array(values, mask=unscored) for values in (np.sqrt(squared), squared, p_value, self.flags)
        ]
        return pa.table([*plain, self.reasons(self.flags & wanted)], schema=_ADDED)


def scored_table(
    df: DataFrame, rows: Rows, model: OutlierModel, only_outliers: bool, top: int | None
) -> DataFrame:
    def score(tables: Tables) -> Iterator[pa.RecordBatch]:
        for table in tables:
            scores = Scores.of(table, rows, model)
            wanted = scores.flags if only_outliers else np.ones(table.num_rows, bool)
            if top is not None:
                wanted = wanted & scores.farthest(top)
            scored = pa.table([*table.columns, *scores.added_columns(wanted).columns], names=plain)
            yield from (scored if wanted.all() else scored.filter(wanted)).to_batches(20_000)

    types = [*(field.dataType for field in df.schema), *map(from_arrow_type, _ADDED.types)]
    plain = [f"c{at}" for at in range(len(types))]
    schema = T.StructType([T.StructField(name, kind) for name, kind in zip(plain, types, strict=True)])
    scored = Scan(df, df.columns).map(score, schema)
    if top is not None:
        ties = [rows.id] if rows.id else rows.columns
        order = [
            F.col(plain[len(df.columns) + 1]).desc(),
            *(F.col(plain[df.columns.index(name)]) for name in ties),
        ]
        scored = scored.orderBy(*order).limit(top)
    return scored.toDF(*_kept_names(df.columns), *_ADDED.names)


def _kept_names(names: list[str]) -> list[str]:
    """An input column with the name of an added one is kept as `input_NAME`."""
    taken = {name.casefold() for name in (*names, *_ADDED.names)}
    kept = []
    for name in names:
        if name.casefold() in _ADDED.names:
            while name.casefold() in taken:
                name = f"input_{name}"
            taken.add(name.casefold())
        kept.append(name)
    return kept
