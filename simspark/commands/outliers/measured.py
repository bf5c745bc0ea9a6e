"""Which columns are measured, and how a table of them becomes numbers and group numbers."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.cells import to_matrix
from simspark.commands.outliers.options import OutliersOptions
from simspark.errors import InputError, refuse
from simspark.moments.columns import check_magnitude
from simspark.moments.joint import complete_rows
from simspark.moments.model import OutlierModel
from simspark.options.base import named
from simspark.scales import Scale
from simspark.spark.columns import resolve

MOST_COLUMNS = 1000

_NUMBERS = (T.NumericType, T.BooleanType, T.StringType, T.NullType)


@dataclass(frozen=True)
class Rows:
    """Names are in the input's own spelling."""

    columns: list[str]
    id: str | None
    group: str | None
    scale: Scale = field(default_factory=Scale)
    keys: pa.Array | None = None  # the groups that have a number, in order

    @property
    def needed(self) -> list[str]:
        return [*self.columns, *named(self.group)]

    def values(self, table: pa.Table) -> np.ndarray:
        matrix = to_matrix(table, self.columns)
        for name, values in zip(self.columns, matrix.T, strict=True):
            check_magnitude(name, max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)))
        return matrix

    def groups(self, table: pa.Table) -> np.ndarray:
        """Each row's group number, or -1."""
        if self.group is None:
            return np.zeros(table.num_rows, np.int64)
        numbers = pc.index_in(group_keys(table, self.group), self.keys)
        return numbers.fill_null(-1).to_numpy().astype(np.int64)

    def training(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The complete rows that have a group, scaled, and those groups."""
        matrix, groups = self.scale.apply(self.values(table)), self.groups(table)
        usable = complete_rows(matrix) & (groups >= 0)
        return (matrix, groups) if usable.all() else (matrix[usable], groups[usable])


def group_keys(table: pa.Table, group: str) -> pa.ChunkedArray:
    # As text, a shop of a stored model is the same shop whether today's file has it as 7 or "7".
    return table[group].cast(pa.string())


def choose_rows(df: DataFrame, options: OutliersOptions, model: OutlierModel | None) -> Rows:
    """Check every column before any scan."""
    wanted, group = (model.columns, model.group) if model else (options.columns or [], options.group)
    own = resolve(df, [*wanted, *named(options.id, group)])
    id_, group = own.get(options.id or ""), own.get(group or "")
    columns = list(dict.fromkeys(own[name] for name in wanted)) or [
        each.name
        for each in df.schema
        if isinstance(each.dataType, T.NumericType) and each.name not in (id_, group)
    ]
    mistakes = [
        f"Column {name!r} is of type {kind.simpleString()}, but --columns must hold numbers. Leave it out."
        for name in columns
        if not isinstance(kind := df.schema[name].dataType, _NUMBERS)
    ]
    mistakes += [
        f"Column {name!r} is of type {kind.simpleString()}, but --id and --group take text, numbers or dates."
        for name in named(id_, group)
        if not isinstance(kind := df.schema[name].dataType, T.AtomicType)
    ]
    refuse(mistakes)
    if not columns:
        raise InputError("The input has no numeric column to measure. Name some with --columns.")
    if len(columns) > MOST_COLUMNS:
        raise InputError(
            f"Up to {MOST_COLUMNS:,} columns can be measured, not {len(columns):,}. Use --columns."
        )
    return Rows(columns, id_, group)
