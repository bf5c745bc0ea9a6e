"""Rows that Python tasks hold as Arrow batches, written to Parquet by those tasks.

Spark's writer takes Arrow's columns apart into rows and puts them together again, at several times the cost.
"""

import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, takewhile
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSystem, LocalFileSystem
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.spark.cluster import driver_limit, is_classic, task_number
from simspark.spark.columns import column, types_within
from simspark.spark.parquet import SPARK_SCHEMA
from simspark.spark.private import arrow_schema_in_utc
from simspark.spark.scan import gathered
from simspark.spark.table import TIMES

Batches = Iterable[pa.RecordBatch]
# Runs a table's tasks with one more step at their end, whose rows have the given Spark schema.
Maker = Callable[[Callable[[Batches], Batches], T.StructType | str], DataFrame]

_GROUP_ROWS, _SHUFFLED_ROWS = 500_000, 50_000
_SPARKS_DEFAULTS = {"spark.sql.parquet.compression.codec": "snappy", "spark.sql.files.maxRecordsPerFile": "0"}
_TIME_FORMAT = "spark.sql.parquet.outputTimestampType"
_STORED_ALIKE = (T.NumericType, T.BooleanType, T.BinaryType, T.StructType, T.ArrayType, *TIMES)
_COPIES_ON_DRIVER = 8  # of a file, as it passes from the JVM to Python and back
_CELL_BYTES = 3  # in a file of lists, as a rule
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_SHUFFLED, _FILES = "part long, task long, serial long, rows binary", "part long, name string, rows long"


@dataclass(frozen=True)
class BatchTable:
    """A table that Python tasks make as Arrow batches, so that they can also write it themselves."""

    df: DataFrame
    maker: Maker
    on_driver: pa.Table | None = None  # the same rows, which are then written without a job
    in_one_task: Maker | None = None  # where that repeats no work, and so spares one file a shuffle

    @classmethod
    def of(cls, table: "OutputTable") -> "BatchTable":
        if isinstance(table, BatchTable):
            return table
        plain = table.toDF(*(f"c{at}" for at in range(len(table.columns))))  # a dot would be misread
        return cls(table, lambda then, types: plain.mapInArrow(lambda batches: iter(then(batches)), types))


OutputTable = DataFrame | BatchTable


def as_frame(table: OutputTable) -> DataFrame:
    return table.df if isinstance(table, BatchTable) else table


@dataclass(frozen=True)
class Buckets:
    """A fixed number of files. A row's file is the CRC-32 of its key as text, modulo that number."""

    count: int = 1
    key: str = ""  # needed only for several
    cells: int = 0  # expected, in all of them

    def of_rows(self) -> Column:
        return F.crc32(F.coalesce(column(self.key).cast("string"), F.lit(""))) % self.count

    def split(self, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        """The same numbers as `of_rows`, for keys that are text or whole numbers."""
        if self.count == 1:
            yield 0, table
            return
        keys = table[self.key].combine_chunks().dictionary_encode(null_encoding="encode")
        texts = keys.dictionary.cast(pa.string()).cast(pa.binary()).to_pylist()
        numbers = np.array([zlib.crc32(text or b"") % self.count for text in texts])[keys.indices]
        table, sizes = table.take(np.argsort(numbers, kind="stable")), np.bincount(numbers)
        for number, start in zip(np.flatnonzero(sizes), (np.cumsum(sizes) - sizes)[sizes > 0], strict=True):
            yield int(number), table.slice(start, sizes[number])


class TaskFile(NamedTuple):
    part: int  # the number of its bucket, or else of its task
    name: str
    rows: int


def can_write_batches(df: DataFrame, buckets: Buckets | None = None) -> bool:
    """Whether Arrow would write the files that Spark would."""
    spark = df.sparkSession
    if not is_classic(spark) or df.is_cached:
        return False
    kinds = [*types_within(df.schema)]
    # Arrow has one setting for times with a zone and without.
    has_zones, has_no_zones = (kind in kinds for kind in (T.TimestampType(), T.TimestampNTZType()))
    stored_as = spark.conf.get(_TIME_FORMAT)
    if has_zones and stored_as != "TIMESTAMP_MICROS" and (stored_as != "INT96" or has_no_zones):
        return False
    key = df.schema[buckets.key].dataType if buckets and buckets.count > 1 else T.StringType()
    return (
        all(isinstance(kind, _STORED_ALIKE) or kind == T.StringType() for kind in kinds)
        and isinstance(key, T.StringType | T.IntegralType)
        and all(spark.conf.get(key) == value for key, value in _SPARKS_DEFAULTS.items())
    )


def part_name(number: int, suffix: str) -> str:
    """Each attempt's file has its own."""
    return f"part-{number:05}-{secrets.token_hex(6)}{suffix}"


def as_one_file(table: BatchTable, cells: int) -> tuple[bytes, int] | None:
    """Its content and rows, for the driver to store. None if that takes a shuffle, or is too much for it."""
    types, write_file = arrow_schema_in_utc(table.df.schema), _parquet_writer(table.df)
    if table.on_driver:
        rows = write_file(content := pa.BufferOutputStream(), [table.on_driver.cast(types)])
        return content.getvalue().to_pybytes(), rows
    most = driver_limit(table.df.sparkSession) // _COPIES_ON_DRIVER
    if not table.in_one_task or cells * _CELL_BYTES > most:
        return None

    def encoded(batches: Batches) -> Iterator[pa.RecordBatch]:
        content, groups = pa.BufferOutputStream(), gathered(_typed(batches, types), _GROUP_ROWS)
        rows = write_file(content, takewhile(lambda _: content.tell() <= most, groups))
        if rows and content.tell() <= most:
            yield pa.record_batch({"content": [content.getvalue().to_pybytes()], "rows": [rows]})

    found = table.in_one_task(encoded, "content binary, rows long").collect()
    return (bytes(found[0].content), found[0].rows) if found else None


def _typed(batches: Batches, types: pa.Schema) -> Iterable[pa.Table]:
    return (pa.table(each.columns, schema=types) for each in batches)


def _parquet_writer(
    df: DataFrame, files: FileSystem | None = None
) -> Callable[[object, Iterable[pa.Table]], int]:
    """A function that writes some tables as the row groups of one file, and counts their rows."""
    types = arrow_schema_in_utc(df.schema)
    # Without a version, Spark 3.5 doubts which calendar early dates are in, and refuses them.
    notes = {SPARK_SCHEMA: df.schema.json(), b"org.apache.spark.version": df.sparkSession.version}
    int96 = df.sparkSession.conf.get(_TIME_FORMAT) == "INT96" and T.TimestampType() in types_within(df.schema)

    def write(target: object, groups: Iterable[pa.Table]) -> int:
        rows = 0
        with pq.ParquetWriter(
            target,
            types,
            files,
            use_dictionary=[field.name for field in types if not pa.types.is_floating(field.type)],
            use_deprecated_int96_timestamps=int96,
            store_schema=False,
            write_page_checksum=True,
        ) as writer:
            writer.add_key_value_metadata(notes)
            for group in groups:
                writer.write_table(group)
                rows += group.num_rows
        return rows

    return write


def write_batches(
    table: BatchTable, files: FileSystem, folder: str, suffix: str, buckets: Buckets | None = None
) -> list[TaskFile]:
    """The files of the attempts that Spark accepted. Others may leave files too."""
    types, write_file = arrow_schema_in_utc(table.df.schema), _parquet_writer(table.df, files)

    def write(number: int, tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
        groups = gathered(tables, _GROUP_ROWS)
        if (first := next(groups, None)) is None:
            return
        if isinstance(files, LocalFileSystem):
            files.create_dir(folder)
        name = part_name(number, suffix)
        rows = write_file(f"{folder}/{name}", chain([first], groups))
        yield pa.record_batch({"part": [number], "name": [name], "rows": [rows]})

    if buckets is None:
        written = table.maker(lambda batches: write(task_number(), _typed(batches, types)), _FILES)
    elif buckets.count == 1 and table.in_one_task:
        written = table.in_one_task(lambda batches: write(0, _typed(batches, types)), _FILES)
    else:
        packed = table.maker(lambda batches: _packed(_typed(batches, types), buckets), _SHUFFLED)
        ordered = packed.repartition(buckets.count, "part").sortWithinPartitions("part", "task", "serial")
        written = ordered.mapInArrow(partial(_write_buckets, write), _FILES)
    return sorted(TaskFile(*row) for row in written.collect())


def _packed(tables: Iterable[pa.Table], buckets: Buckets) -> Iterator[pa.RecordBatch]:
    """Each bucket's rows as a few binary values, so that the shuffle does not handle them one by one."""
    pieces = (
        (number, batch)
        for table in gathered(tables, _GROUP_ROWS)
        for number, rows in buckets.split(table)
        for batch in rows.to_batches(_SHUFFLED_ROWS)
    )
    for serial, (number, batch) in enumerate(pieces):
        with pa.ipc.new_stream(
            packed := pa.BufferOutputStream(), batch.schema, options=_COMPRESSED
        ) as stream:
            stream.write_batch(batch)
        rows = pa.array([packed.getvalue().to_pybytes()], pa.binary())
        yield pa.record_batch({"part": [number], "task": [task_number()], "serial": [serial], "rows": rows})


def _write_buckets(
    write: Callable[[int, Iterable[pa.Table]], Batches], batches: Batches
) -> Iterator[pa.RecordBatch]:
    pieces = (piece for each in batches for piece in zip(each["part"].to_pylist(), each["rows"], strict=True))
    for number, own in groupby(pieces, itemgetter(0)):
        yield from write(number, (pa.ipc.open_stream(rows.as_buffer()).read_all() for _, rows in own))
