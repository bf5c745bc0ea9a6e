"""Rows into Python, once: by the tasks themselves from plain Parquet, else through Spark's scan."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.spark.cluster import is_classic, task_numbers, task_slots
from simspark.spark.columns import column
from simspark.spark.private import analyzed_plan, to_arrow_type

Summary = TypeVar("Summary")
Tables = Iterator[pa.Table]

_CELLS_PER_TABLE = 3_000_000
_CELLS_PER_TASK = 100_000_000
# The driver reads every footer; past this many files Spark's own listing and scan do better.
_MOST_FILES = 10_000
# Up to here the driver reads the files sooner than it could start a job.
_DRIVER_ROWS, _DRIVER_BYTES = 2_000_000, 16 << 20
_SAME_IN_ARROW = (T.NumericType, T.StringType, T.BooleanType, T.BinaryType)


@dataclass(frozen=True)
class _RowGroup:
    path: str
    number: int
    rows: int
    size: int


class Scan:
    """Some columns of a DataFrame, handed to a function on the executors as Arrow tables.

    The tables carry the columns' own names and hold a few million cells at most.
    """

    def __init__(self, df: DataFrame, columns: Sequence[str]) -> None:
        self.df = df
        self.columns = list(dict.fromkeys(columns))

    @property
    def rows(self) -> int | None:
        """The number of rows, where Parquet's footers give it for free."""
        return None if self._row_groups is None else sum(group.rows for group in self._row_groups)

    def on_driver(self) -> Tables | None:
        """The tables, where the files are too small to be worth a job."""
        groups = self._row_groups
        if (
            groups is None
            or (self.rows or 0) > _DRIVER_ROWS
            or sum(each.size for each in groups) > _DRIVER_BYTES
        ):
            return None
        return _gather(_read(groups, self._types, self._table_rows), self.columns, self._table_rows)

    def map(
        self,
        function: Callable[[Tables], Iterable[pa.RecordBatch]],
        schema: Any,
        most_tasks: int | None = None,
    ) -> DataFrame:
        """Call the function once per task. It must yield exactly the types of the Spark schema."""
        names, table_rows = self.columns, self._table_rows
        if self._row_groups is None:
            # Arrow UDFs cannot look up a name with a dot.
            plain = self.df.select([column(name).alias(f"c{at}") for at, name in enumerate(names)])
            plain = plain.coalesce(most_tasks) if most_tasks else plain
            return plain.mapInArrow(
                lambda batches: iter(function(_gather(batches, names, table_rows))), schema
            )

        spark, groups = self.df.sparkSession, self._row_groups
        slots = task_slots(spark)
        waves = 1 + (self.rows or 0) * len(names) // (_CELLS_PER_TASK * slots)
        tasks = max(1, min(len(groups), slots * waves, most_tasks or len(groups)))
        types = self._types

        def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            numbers = [number for batch in batches for number in batch["id"].to_pylist()]
            own = [group for number in numbers for group in groups[number::tasks]]
            return iter(function(_gather(_read(own, types, table_rows), names, table_rows)))

        return task_numbers(spark, tasks).mapInArrow(read, schema)

    def summarize(self, function: Callable[[Tables], Summary]) -> list[Summary]:
        """Run the function once per task, and bring its small results to the driver."""
        if (tables := self.on_driver()) is not None:
            return [function(tables)]

        def pickled(tables: Tables) -> Iterator[pa.RecordBatch]:
            yield pa.record_batch({"summary": pa.array([pickle.dumps(function(tables))], pa.binary())})

        # Few tasks, so that what reaches the driver does not grow with the rows.
        summaries = self.map(pickled, "summary binary", max(64, 2 * task_slots(self.df.sparkSession)))
        return [pickle.loads(row.summary) for row in summaries.collect()]

    def collect(self) -> pa.Table:
        """All the rows, on the driver."""
        tables = [table for part in self.summarize(list) for table in part]
        return pa.concat_tables(tables) if tables else self._types.empty_table()

    @property
    def _table_rows(self) -> int:
        return max(1000, _CELLS_PER_TABLE // len(self.columns))

    @property
    def _types(self) -> pa.Schema:
        return pa.schema([(name, to_arrow_type(self.df.schema[name].dataType)) for name in self.columns])

    @cached_property
    def _row_groups(self) -> list[_RowGroup] | None:
        """The row groups to read, or None where Spark has to scan."""
        types = [self.df.schema[name].dataType for name in self.columns]
        paths = _plain_parquet_files(self.df) if all(map(_same_in_arrow, types)) else None
        if paths is None:
            return None
        with ThreadPoolExecutor() as pool:
            footers = list(pool.map(pq.read_metadata, paths))
        schemas = [footer.schema.to_arrow_schema() for footer in footers]
        if not all(set(self.columns) <= set(schema.names) for schema in schemas):
            return None
        # A cast to the first file's type would turn the id "007" into 7.
        if any(
            schema.field(name).type != schemas[0].field(name).type
            for schema in schemas
            for name in self.columns
        ):
            return None
        return [
            _RowGroup(
                path, number, footer.row_group(number).num_rows, footer.row_group(number).total_byte_size
            )
            for path, footer in zip(paths, footers, strict=True)
            for number in range(footer.num_row_groups)
        ]


def through_spark(df: DataFrame) -> DataFrame:
    """The same rows, in a plan that Scan leaves to Spark's reader."""
    return df.where("true")


def _same_in_arrow(data_type: T.DataType) -> bool:
    # Dates and times are left to Spark, which knows about old calendars and session time zones.
    element = data_type.elementType if isinstance(data_type, T.ArrayType) else data_type
    return isinstance(element, _SAME_IN_ARROW)


def _plain_parquet_files(df: DataFrame) -> list[str] | None:
    """The files behind a bare `read.parquet` of a mounted disk. Table formats have other classes."""
    if not is_classic(df) or df.is_cached:
        return None
    plan = analyzed_plan(df)
    if plan.getClass().getSimpleName() != "LogicalRelation":
        return None
    relation = plan.relation()
    if relation.getClass().getSimpleName() != "HadoopFsRelation":
        return None
    classes = [part.getClass().getSimpleName() for part in (relation.fileFormat(), relation.location())]
    if classes != ["ParquetFileFormat", "InMemoryFileIndex"]:
        return None
    addresses = [urlparse(address) for address in sorted(df.inputFiles())]
    if len(addresses) > _MOST_FILES or any(address.scheme != "file" for address in addresses):
        return None
    return [unquote(address.path) for address in addresses]


def _read(groups: list[_RowGroup], types: pa.Schema, batch_rows: int) -> Iterator[pa.RecordBatch]:
    for group in groups:
        with pq.ParquetFile(group.path) as file:
            for batch in file.iter_batches(batch_rows, [group.number], types.names, use_threads=False):
                yield batch.select(types.names).cast(types)


def _gather(batches: Iterable[pa.RecordBatch], names: list[str], table_rows: int) -> Tables:
    """Join small batches, so that Python's cost per table is spread over many rows."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= table_rows or size >= 8 * _CELLS_PER_TABLE:
            yield pa.Table.from_batches(held).rename_columns(names)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held).rename_columns(names)
