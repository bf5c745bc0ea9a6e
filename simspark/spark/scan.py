"""Rows into Python: by the tasks themselves where they can read the files, else through Spark's scan."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from simspark.spark.cluster import task_numbers, task_slots
from simspark.spark.columns import column
from simspark.spark.conditions import Condition
from simspark.spark.parquet import RowGroup, read_row_groups
from simspark.spark.table import Piece, Table

Summary = TypeVar("Summary")
Schema = T.StructType | str
Tables = Iterator[pa.Table]

_CELLS_PER_TABLE = 3_000_000
_DIRECT_SECONDS, _THROUGH_SPARK_SECONDS = (2e-8, 2e-7), (2e-7, 7e-7)  # for a number, and for a text
_CELLS_PER_TASK = 100_000_000
_BYTES_PER_ROW = 2048  # a batch has 10,000 rows
# Up to here the driver reads the files sooner than it could start a job.
_DRIVER_ROWS, DRIVER_BYTES = 2_000_000, 16 << 20


class Scan:
    """Some columns of a table, handed to a function on the executors as Arrow tables.

    The tables carry the columns' own names and hold a few million cells at most.
    """

    def __init__(self, source: Table | DataFrame, columns: Sequence[str]) -> None:
        self.table = source if isinstance(source, Table) else Table.through_spark(source)
        self.columns = list(dict.fromkeys(columns))
        direct = self.table.direct
        self._direct = direct if direct and set(self.columns) <= set(direct.columns) else None

    @property
    def rows(self) -> int | None:
        """The number of rows, where the files give it for free."""
        return None if self._direct is None or self.table.is_filtered else self.table.listed_rows

    @property
    def most_rows(self) -> int | None:
        """The rows of the pieces that `--where` leaves, where the files give them for free."""
        direct = self.table.direct
        return sum(piece.rows for piece in direct.pieces) if direct else self.table.listed_rows

    @property
    def row_seconds(self) -> float:
        """The core-seconds to bring one row into Python, for estimates."""
        is_direct = self._direct and not self._direct.fetch
        number, text = _DIRECT_SECONDS if is_direct else _THROUGH_SPARK_SECONDS
        return sum(
            text if self.table.schema[name].dataType == T.StringType() else number for name in self.columns
        )

    def on_driver(self) -> Tables | None:
        """The tables, where the files are too small to be worth a job."""
        if self._direct is None or (self.most_rows or 0) > _DRIVER_ROWS:
            return None
        pieces = self._direct.pieces
        return None if sum(piece.size for piece in pieces) > DRIVER_BYTES else self._reader()(pieces)

    def sample(self, rows: int) -> pa.Table:
        """About so many rows on the driver, from the first and the last files where there is a choice."""
        if self._direct is None:  # fewer, as each becomes an object
            first = self.table.df.select(list(map(column, self.columns))).limit(rows // 10).collect()
            return pa.Table.from_pylist([row.asDict() for row in first], self._types)
        pieces, read = self._direct.pieces, self._reader(rows // 2)
        halves = pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :][::-1]
        return pa.concat_tables(next(read(half), self._types.empty_table()) for half in halves)

    def map(
        self,
        function: Callable[[Tables], Iterable[pa.RecordBatch]],
        schema: Schema,
        most_tasks: int | None = None,
    ) -> DataFrame:
        """Call the function once per task. It must yield exactly the types of the Spark schema."""
        if self._direct is None:
            return self._through_spark(function, schema, most_tasks)
        pieces, slots = self._direct.pieces, task_slots(self.table.spark)
        if self._direct.fetch is None:
            read = self._reader()
            waves = 1 + (self.most_rows or 0) * len(self.columns) // (_CELLS_PER_TASK * slots)
            tasks = min(slots * waves, most_tasks or len(pieces))
            return map_shares(self.table.spark, pieces, tasks, lambda own: function(read(own)), schema)
        of_file = {path: list(own) for path, own in groupby(pieces, lambda piece: piece.path)}
        if not of_file or (files := self._direct.fetch(self._types_read.names, of_file)) is None:
            return self._through_spark(function, schema, most_tasks)
        read = self._reader(read=partial(_read_fetched, of_file))
        files = _spaced(files).coalesce(
            min(
                most_tasks or len(of_file),
                max(slots, (self.most_rows or 0) * len(self.columns) // _CELLS_PER_TASK),
            )
        )
        return files.mapInArrow(lambda batches: iter(function(read(batches))), schema)

    def _through_spark(
        self, function: Callable[[Tables], Iterable[pa.RecordBatch]], schema: Schema, most_tasks: int | None
    ) -> DataFrame:
        names, table_rows = self.columns, self._table_rows
        # Arrow UDFs cannot look up a name with a dot.
        plain = self.table.df.select([column(name).alias(f"c{at}") for at, name in enumerate(names)])
        plain = plain.coalesce(most_tasks) if most_tasks else plain

        def take_given(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            tables = (pa.table(batch.columns, names) for batch in batches)
            return iter(function(gathered(tables, table_rows)))

        return plain.mapInArrow(take_given, schema)

    def summarize(self, function: Callable[[Tables], Summary]) -> list[Summary]:
        """Run the function once per task, and bring its small results to the driver."""
        if self.table.spark is None and self._direct:
            return [function(self._reader()([piece])) for piece in self._direct.pieces]
        if (tables := self.on_driver()) is not None:
            return [function(tables)]
        # Few tasks, so that what reaches the driver does not grow with the rows.
        return summaries(partial(self.map, most_tasks=max(64, 2 * task_slots(self.table.spark))), function)

    def collect(self) -> pa.Table:
        """All the rows, on the driver."""
        tables = [table for part in self.summarize(list) for table in part]
        return pa.concat_tables(tables) if tables else self._types.empty_table()

    @property
    def _table_rows(self) -> int:
        return max(1000, _CELLS_PER_TABLE // len(self.columns))

    @property
    def _types(self) -> pa.Schema:
        return self.table.arrow_types(self.columns)

    @property
    def _types_read(self) -> pa.Schema:
        tested = self.table.condition.columns if self.table.condition else []
        return self.table.arrow_types(list(dict.fromkeys(self.columns + tested)))

    def _reader(
        self, rows: int | None = None, read: Callable[..., Tables] | None = None
    ) -> Callable[[object], Tables]:
        assert self._direct is not None
        read, rows = read or self._direct.read, rows or self._table_rows
        return partial(_read, read, self._types_read, self.columns, self.table.condition, rows)


def _read(
    read: Callable[..., Tables],
    types: pa.Schema,
    names: list[str],
    condition: Condition | None,
    rows: int,
    pieces: object,
) -> Tables:
    tables = read(pieces, types, rows)
    if condition:
        tables = (table.select(names).filter(condition.mask(table)) for table in tables)
    return gathered(tables, rows)


def _spaced(files: DataFrame) -> DataFrame:
    """Each file, and then an empty row for every few kilobytes of it.

    Spark 3.5 bounds a batch by its rows alone, so all of a task's files would reach Python at once.
    """
    gap = f"array_repeat(cast(null as binary), cast(length / {_BYTES_PER_ROW} as int))"
    rows = files.selectExpr("path", f"explode(concat(array(content), {gap})) as content")
    return rows.selectExpr("if(content is null, null, path) as path", "content")


def _read_fetched(
    of_file: Mapping[str, Sequence[RowGroup]], files: Iterable[pa.RecordBatch], types: pa.Schema, rows: int
) -> Tables:
    for batch in files:
        for at in batch["content"].is_valid().to_numpy(zero_copy_only=False).nonzero()[0]:
            opened = partial(_opened, batch["content"][at].as_buffer())
            yield from read_row_groups(opened, of_file[batch["path"][at].as_py()], types, rows)


def _opened(content: pa.Buffer, path: str) -> pa.BufferReader:
    return pa.BufferReader(content)


def map_shares(
    spark: SparkSession,
    pieces: Sequence[Piece],
    tasks: int,
    function: Callable[[list[Piece]], Iterable[pa.RecordBatch]],
    schema: Schema,
) -> DataFrame:
    """Deal the pieces to so many tasks at most, and call the function on each task's own."""
    tasks = max(1, min(tasks, len(pieces)))

    def of_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        numbers = [number for batch in batches for number in batch["id"].to_pylist()]
        return iter(function([piece for number in numbers for piece in pieces[number::tasks]]))

    return task_numbers(spark, tasks).mapInArrow(of_task, schema)


def summaries(
    run: Callable[[Callable[[Piece], Iterable[pa.RecordBatch]], str], DataFrame],
    function: Callable[[Piece], Summary],
) -> list[Summary]:
    """What the function returns in each task. `run` maps a function over the tasks, as `Scan.map` does."""

    def pickled(own: Piece) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"summary": pa.array([pickle.dumps(function(own))], pa.binary())})

    return [pickle.loads(row.summary) for row in run(pickled, "summary binary").collect()]


def gathered(tables: Iterable[pa.Table], table_rows: int) -> Tables:
    """Join small tables, so that Python's cost per table is spread over many rows."""
    held: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        held.append(table)
        rows, size = rows + table.num_rows, size + table.nbytes
        if rows >= table_rows or size >= 8 * _CELLS_PER_TABLE:
            yield pa.concat_tables(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.concat_tables(held)
