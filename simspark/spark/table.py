"""An input as a value: its files, schema and filter, and a DataFrame on demand."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from urllib.parse import unquote, urlparse

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.spark.cluster import is_classic
from simspark.spark.conditions import Condition, translated
from simspark.spark.parquet import Footer, read_row_groups
from simspark.spark.private import conjuncts, from_arrow_schema, plain_parquet_columns, to_arrow_type

TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)

_SAME_IN_ARROW = (T.NumericType, T.StringType, T.BooleanType, T.BinaryType, *TIMES)
# Of a caller's own DataFrame, which Spark has listed already.
_MOST_FILES = 10_000


@dataclass(frozen=True)
class Table:
    """`Scan` reads its `direct_columns` from the files, and any others through Spark."""

    spark: SparkSession
    schema: T.StructType
    load: Callable[[], DataFrame]
    files: Sequence[Any] = ()  # as they were listed, where we listed them
    listed_rows: int | None = None  # None where unknown, or where a row has become several
    decided: Collection[int] = ()  # the conjuncts of --where that chose the files, and that all rows pass
    is_filtered: bool = False  # whether some rows of the files may be left out
    # The direct read: of these columns, by pieces that each have `rows` and a `size` in bytes.
    direct_columns: Collection[str] = ()
    pieces: Sequence[Any] = ()
    read: Callable[[Sequence[Any], pa.Schema, int, Condition | None], Iterator[pa.Table]] = read_row_groups
    condition: Condition | None = None

    @classmethod
    def of(cls, source: "DataFrame | Table") -> "Table":
        """A bare `read.parquet` from a mounted disk is still read directly."""
        return source if isinstance(source, Table) else _with_row_groups(cls.through_spark(source))

    @classmethod
    def through_spark(cls, df: DataFrame) -> "Table":
        return cls(df.sparkSession, df.schema, lambda: df)

    @classmethod
    def in_memory(cls, rows: pa.Table, pieces: int = 1) -> "Table":
        """Without Spark: `Scan.summarize` runs a task for each piece, in this process."""
        step = max(1, -(-len(rows) // pieces))
        slices = [_Slice(rows.slice(start, step)) for start in range(0, len(rows), step)]
        spark: Any = None
        return cls(
            spark,
            from_arrow_schema(rows.schema),
            lambda: spark,
            (),
            len(rows),
            (),
            False,
            rows.column_names,
            slices,
            _read_slices,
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
            if parts and self.direct_columns:
                types = self.arrow_types([name for name in self.columns if name in self.direct_columns])
                condition = translated(self.spark, self.schema, types, undecided)
            if not condition:
                load().schema  # noqa: B018  (Connect analyses lazily)
        except (AnalysisException, ParseException) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"--where {where!r} is not a valid SQL condition on the input: {reason}"
            ) from None
        if condition and self.condition:
            condition = Condition("And", (self.condition, condition))
        direct = self.direct_columns if condition else ()
        return replace(
            self, load=load, decided=(), is_filtered=True, condition=condition, direct_columns=direct
        )

    def with_column(self, name: str, cells: Column) -> "Table":
        """The same rows, whose other columns may still be read directly."""
        df, direct = self.df.withColumn(name, cells), set(self.direct_columns) - {name}
        return replace(self, schema=df.schema, load=lambda: df, direct_columns=direct)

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
    size: int = 0


def _read_slices(slices: Sequence[_Slice], types: pa.Schema, *_: object) -> Iterator[pa.Table]:
    return (each.cells.select(types.names) for each in slices)


def direct_columns(schema: T.StructType, old_calendar: bool) -> set[str]:
    """The columns of a Parquet table that mean the same to Arrow as to Spark."""

    def is_same(kind: T.DataType) -> bool:
        kind = kind.elementType if isinstance(kind, T.ArrayType) else kind
        return isinstance(kind, _SAME_IN_ARROW) and not (old_calendar and isinstance(kind, TIMES))

    return {field.name for field in schema if is_same(field.dataType)}


def _with_row_groups(table: Table) -> Table:
    df = table.df
    if not is_classic(df) or df.is_cached or not (inside := plain_parquet_columns(df)):
        return table
    addresses = [urlparse(address) for address in sorted(df.inputFiles())]
    if len(addresses) > _MOST_FILES or any(address.scheme != "file" for address in addresses):
        return table
    paths = [unquote(address.path) for address in addresses]
    if len(inside) < len(df.columns) and not all("=" in path for path in paths):
        return table  # Spark lists a file beside partition folders, and then does not read it
    try:
        with ThreadPoolExecutor() as pool:
            footers = list(pool.map(Footer.of, paths, paths))
    except FileNotFoundError:
        return table
    # The caller chose the types, and a cast to them could turn the id "007" into 7.
    stored = [set(zip(each.schema.names, each.schema.types, strict=True)) for each in footers]
    alike = {name for name, _ in set.intersection(*stored or [set()])}
    columns = direct_columns(df.schema, any(each.old_calendar for each in footers)) & alike & set(inside)
    groups = [group for path, each in zip(paths, footers, strict=True) for group in each.row_groups(path, {})]
    return replace(
        table, listed_rows=sum(group.rows for group in groups), direct_columns=columns, pieces=groups
    )
