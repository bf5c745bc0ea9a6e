"""Rows into Python: by the tasks themselves where they can read the files, else through Spark's scan."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame

from simspark.spark.cluster import task_numbers, task_slots
from simspark.spark.columns import column
from simspark.spark.conditions import Condition
from simspark.spark.table import Table

Summary = TypeVar("Summary")
Tables = Iterator[pa.Table]

_CELLS_PER_TABLE = 3_000_000
_CELLS_PER_TASK = 100_000_000
# Up to here the driver reads the files sooner than it could start a job.
_DRIVER_ROWS, DRIVER_BYTES = 2_000_000, 16 << 20
_MOST_THREADS = 8


class Scan:
    """Some columns of a table, handed to a function on the executors as Arrow tables.

    The tables carry the columns' own names and hold a few million cells at most.
    """

    def __init__(self, source: Table | DataFrame, columns: Sequence[str]) -> None:
        self.table = Table.of(source)
        self.columns = list(dict.fromkeys(columns))
        self._direct = self.table if set(self.columns) <= set(self.table.direct_columns) else None

    @property
    def rows(self) -> int | None:
        """The number of rows, where the files give it for free."""
        return None if self._direct is None or self._direct.is_filtered else self._direct.listed_rows

    @property
    def most_rows(self) -> int | None:
        """The rows before `--where`, where the files give them for free."""
        return self.table.listed_rows

    def on_driver(self) -> Tables | None:
        """The tables, where the files are too small to be worth a job."""
        if self._direct is None or (self.most_rows or 0) > _DRIVER_ROWS:
            return None
        pieces = self._direct.pieces
        return None if sum(piece.size for piece in pieces) > DRIVER_BYTES else self._reader()(pieces)

    def in_threads(self, function: Callable[[Tables], Summary]) -> list[Summary] | None:
        """Call the function on the driver's own cores, once for each share, if it can read the files."""
        if self._direct is None:
            return None
        pieces, read, threads = self._direct.pieces, self._reader(), min(pa.cpu_count(), _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, (read(pieces[at::threads]) for at in range(threads))))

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
        schema: Any,
        most_tasks: int | None = None,
    ) -> DataFrame:
        """Call the function once per task. It must yield exactly the types of the Spark schema."""
        names, table_rows = self.columns, self._table_rows
        if self._direct is None:
            # Arrow UDFs cannot look up a name with a dot.
            plain = self.table.df.select([column(name).alias(f"c{at}") for at, name in enumerate(names)])
            plain = plain.coalesce(most_tasks) if most_tasks else plain

            def take_given(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
                tables = (pa.table(batch.columns, names) for batch in batches)
                return iter(function(gathered(tables, table_rows)))

            return plain.mapInArrow(take_given, schema)

        pieces, read = self._direct.pieces, self._reader()
        slots = task_slots(self.table.spark)
        waves = 1 + (self.most_rows or 0) * len(names) // (_CELLS_PER_TASK * slots)
        tasks = min(slots * waves, most_tasks or len(pieces))
        return map_shares(self.table.spark, pieces, tasks, lambda own: function(read(own)), schema)

    def summarize(self, function: Callable[[Tables], Summary]) -> list[Summary]:
        """Run the function once per task, and bring its small results to the driver."""
        if self.table.spark is None:
            return [function(self._reader()([piece])) for piece in self.table.pieces]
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

    def _reader(self, rows: int | None = None) -> Callable[[Sequence[Any]], Tables]:
        assert self._direct is not None
        condition = self._direct.condition
        types = self.table.arrow_types(
            list(dict.fromkeys(self.columns + (condition.columns if condition else [])))
        )
        return partial(_read, self._direct.read, types, self.columns, condition, rows or self._table_rows)


def _read(
    read: Any,
    types: pa.Schema,
    names: list[str],
    condition: Condition | None,
    rows: int,
    pieces: Sequence[Any],
) -> Tables:
    tables = read(pieces, types, rows, condition)
    if condition:
        tables = (table.select(names).filter(condition.mask(table)) for table in tables)
    return gathered(tables, rows)


def map_shares(
    spark: Any,
    pieces: Sequence[Any],
    tasks: int,
    function: Callable[[Any], Iterable[pa.RecordBatch]],
    schema: Any,
) -> DataFrame:
    """Deal the pieces to so many tasks at most, and call the function on each task's own."""
    tasks = max(1, min(tasks, len(pieces)))

    def of_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        numbers = [number for batch in batches for number in batch["id"].to_pylist()]
        return iter(function([piece for number in numbers for piece in pieces[number::tasks]]))

    return task_numbers(spark, tasks).mapInArrow(of_task, schema)


def summaries(run: Callable[[Any, str], DataFrame], function: Callable[[Any], Summary]) -> list[Summary]:
    """What the function returns in each task. `run` maps a function over the tasks, as `Scan.map` does."""

    def pickled(own: Any) -> Iterator[pa.RecordBatch]:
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
