"""An input as a value: its files, schema and filter, and a DataFrame on demand."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.spark.conditions import Condition, translated
from simspark.spark.parquet import Footer, Opener, Partitions, RowGroup, read_row_groups
from simspark.spark.private import conjuncts, from_arrow_schema, to_arrow_type

if TYPE_CHECKING:
    from simspark.storage.read.listing import DataFile

Piece = TypeVar("Piece")

TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)

_SAME_IN_ARROW = (T.NumericType, T.StringType, T.BooleanType, T.BinaryType, *TIMES)


@dataclass(frozen=True)
class Direct(Generic[Piece]):
    """How Python reads some of a table's columns itself, in pieces that each have `rows` and a `size`."""

    columns: Collection[str]
    pieces: Sequence[Piece]
    read: Callable[[Sequence[Piece], pa.Schema, int], Iterator[pa.Table]]  # in tables of at most so many rows
    extremes: Callable[[Piece, pa.Schema], pa.Table] = lambda piece, types: pa.table({})
    # Where only Spark's connector reaches the files, `read` works on the driver alone. For some columns and
    # paths this then gives each file's `path`, `length` and `content`, or None if Spark's reader is quicker.
    fetch: Callable[[Sequence[str], Collection[str]], DataFrame | None] | None = None

    @staticmethod
    def of_parquet(
        columns: Collection[str],
        footers: Mapping[str, Footer],
        partitions: Partitions,
        open: Opener,
    ) -> "Direct[RowGroup]":
        groups = [
            group
            for path, each in footers.items()
            for group in each.row_groups(path, partitions.get(path, {}))
        ]
        return Direct(
            columns,
            groups,
            partial(read_row_groups, open),
            lambda group, types: footers[group.path].extremes(group, types),
        )


@dataclass(frozen=True)
class Table:
    """`Scan` reads the columns of `direct` from the files, and any others through Spark."""

    spark: SparkSession
    schema: T.StructType
    load: Callable[[], DataFrame]
    files: Sequence["DataFile"] = ()  # as they were listed, where we listed them
    listed_rows: int | None = None  # None where unknown, or where a row has become several
    decided: Collection[int] = ()  # the conjuncts of --where that chose the files, and that all rows pass
    is_filtered: bool = False  # whether some rows of the files may be left out
    direct: Direct | None = None
    condition: Condition | None = None  # what is left of --where, for rows that are read directly
    # For a table that was named by a path: the manifest of the output there, or an empty one.
    manifest: Callable[[], Mapping[str, Any]] | None = None

    @classmethod
    def through_spark(cls, df: DataFrame) -> "Table":
        return cls(df.sparkSession, df.schema, lambda: df)

    @classmethod
    def in_memory(cls, rows: pa.Table, pieces: int = 1) -> "Table":
        """Without Spark: `Scan.summarize` runs a task for each piece, in this process."""
        step = max(1, -(-len(rows) // pieces))
        slices = [_Slice(part := rows.slice(start, step), len(part)) for start in range(0, len(rows), step)]
        absent: Any = None
        direct = Direct(rows.column_names, slices, _read_slices)
        return cls(
            absent, from_arrow_schema(rows.schema), lambda: absent, listed_rows=len(rows), direct=direct
        )

    @property
    def df(self) -> DataFrame:
        return self.load()

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    def where(self, where: str | None) -> "Table":
        """The rows that pass `--where`."""
        if where is None:
            return self
        load, condition = cache(lambda: self.df.where(where)), None
        try:
            parts = conjuncts(self.spark, where)
            undecided = [part.column for at, part in enumerate(parts) if at not in self.decided]
            if parts and not undecided:
                return replace(self, load=load, decided=())
            if parts and self.direct:
                types = self.arrow_types([name for name in self.columns if name in self.direct.columns])
                condition = translated(self.spark, self.schema, types, undecided)
            if not condition:
                load().schema  # noqa: B018  (Connect analyses lazily)
        except (AnalysisException, ParseException) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"--where {where!r} is not a valid SQL condition on the input: {reason}"
            ) from None
        table = replace(self, load=load, decided=(), is_filtered=True, direct=None, condition=None)
        if not (condition and self.direct):
            return table
        tested = self.arrow_types(list(dict.fromkeys(condition.columns)))
        pieces = [
            each for each in self.direct.pieces if condition.may_pass(self.direct.extremes(each, tested))
        ]
        condition = Condition("And", (self.condition, condition)) if self.condition else condition
        return replace(table, direct=replace(self.direct, pieces=pieces), condition=condition)

    def with_column(self, name: str, cells: Column) -> "Table":
        """The same rows, whose other columns may still be read directly."""
        df, direct = self.df.withColumn(name, cells), self.direct
        direct = direct and replace(direct, columns=set(direct.columns) - {name})
        return replace(self, schema=df.schema, load=lambda: df, direct=direct)

    def arrow_types(self, names: Sequence[str]) -> pa.Schema:
        """As Spark's reader hands them to Python."""
        own = {field.name: field.dataType for field in self.schema}
        return pa.schema(
            (name, pa.timestamp("us", self.spark and self.spark.conf.get("spark.sql.session.timeZone")))
            if own[name] == T.TimestampType()
            else (name, to_arrow_type(own[name]))
            for name in names
        )


@dataclass(frozen=True)
class _Slice:
    cells: pa.Table
    rows: int
    size: int = 0


def _read_slices(slices: Sequence[_Slice], types: pa.Schema, *_: object) -> Iterator[pa.Table]:
    return (each.cells.select(types.names) for each in slices)


def direct_columns(schema: T.StructType, old_calendar: bool) -> set[str]:
    """The columns of a Parquet table that mean the same to Arrow as to Spark."""

    def is_same(kind: T.DataType) -> bool:
        kind = kind.elementType if isinstance(kind, T.ArrayType) else kind
        return isinstance(kind, _SAME_IN_ARROW) and not (old_calendar and isinstance(kind, TIMES))

    return {field.name for field in schema if is_same(field.dataType)}
