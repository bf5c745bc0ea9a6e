"""Which columns are measured, and how a table of them becomes numbers and group numbers."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from simspark.errors import InputError, refuse
from simspark.features.encoding import Encoding
from simspark.names import without_saved_index
from simspark.numerics.cells import to_matrix
from simspark.numerics.columns import check_magnitude
from simspark.numerics.joint import complete_rows
from simspark.numerics.scales import Scale
from simspark.options.base import named
from simspark.outliers import features
from simspark.outliers.model import OutlierModel
from simspark.outliers.options import OutliersOptions
from simspark.spark.columns import resolve
from simspark.spark.table import Table

MOST_COLUMNS = 1000

_NUMBERS = (T.NumericType, T.BooleanType, T.StringType, T.NullType)


@dataclass(frozen=True)
class Measured:
    """Names are in the input's own spelling."""

    columns: list[str]
    id: str | None
    group: str | None
    target: str | None = None
    features: Encoding | None = None  # if given, `columns` names the numbers that they become
    scale: Scale = field(default_factory=Scale)
    keys: pa.Array | None = None  # the groups that have a number, in order
    keeps_incomplete: bool = False  # whether `training` takes rows with missing cells too

    @property
    def sources(self) -> list[str]:
        """The input's columns behind `columns`."""
        return self.columns if self.features is None else self.features.columns

    @property
    def needed(self) -> list[str]:
        return [*self.sources, *named(self.group)]

    def values(self, table: pa.Table) -> np.ndarray:
        matrix = (
            to_matrix(table, self.columns) if self.features is None else features.values(self.features, table)
        )
        for name, values in zip(self.columns, matrix.T, strict=True):
            check_magnitude(name, max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)))
        return matrix

    def groups(self, table: pa.Table) -> np.ndarray:
        """Each row's group number, or -1."""
        if self.group is None:
            return np.zeros(table.num_rows, np.int64)
        numbers = pc.index_in(as_keys(table, self.group), self.keys, skip_nulls=True)
        return numbers.fill_null(-1).to_numpy().astype(np.int64)

    def training(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The complete rows that have a group, scaled, and those groups."""
        matrix, groups = self.scale.apply(self.values(table)), self.groups(table)
        usable = (self.keeps_incomplete | complete_rows(matrix)) & (groups >= 0)
        return (matrix, groups) if usable.all() else (matrix[usable], groups[usable])


def as_keys(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Groups or ids as text, so that a stored shop is the same whether today's file has it as 7 or "7"."""
    cells = table[name]
    if pa.types.is_floating(cells.type):
        cells = pc.add(cells, pa.scalar(0, cells.type))  # -0.0 becomes 0.0
    return cells.cast(pa.string())


def choose_columns(table: Table, options: OutliersOptions, model: OutlierModel | None) -> Measured:
    """Check every column before any scan. Only features that have yet to be fitted take one."""
    settings = model or options
    wanted = [] if model and model.features else settings.columns or []
    own = resolve(table, [*wanted, *named(options.id, settings.group, settings.target)])
    id_, group, target = (own.get(name or "") for name in (options.id, settings.group, settings.target))
    columns = list(dict.fromkeys(own[name] for name in wanted))
    if not (model or options.names_its_numbers):
        numeric = {each.name for each in table.schema if isinstance(each.dataType, T.NumericType)} - {
            id_,
            group,
        }
        columns = [name for name in without_saved_index(table.columns) if name in numeric]
    columns += [] if model or target in (None, *columns) else named(target)
    mistakes = [
        f"Column {name!r} is of type {kind.simpleString()}, but --columns must hold numbers. Leave it out."
        for name in columns
        if not isinstance(kind := table.schema[name].dataType, _NUMBERS)
    ]
    mistakes += [
        f"Column {name!r} is of type {kind.simpleString()}, but --id and --group take text, numbers or dates."
        for name in named(id_, group)
        if not isinstance(kind := table.schema[name].dataType, T.AtomicType)
    ]
    refuse(mistakes)
    encoding, scale = (model.features, model.scale) if model else (None, Scale())
    if encoding:
        encoding = features.for_new_rows(table, encoding, options)
    elif options.features:
        encoding, scale = features.fit_features(table, columns, options)
    if encoding:
        columns = features.names(encoding)
        features.check_target(encoding, target)
    if not columns:
        raise InputError("The input has no numeric column to measure. Name some with --columns.")
    if len(columns) > MOST_COLUMNS:
        raise InputError(
            f"Up to {MOST_COLUMNS:,} columns can be measured, not {len(columns):,}. Use --columns."
        )
    return Measured(columns, id_, group, target, encoding, scale)
