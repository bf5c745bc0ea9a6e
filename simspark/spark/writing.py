"""Rows out of Python: to Spark as a DataFrame, or on one machine straight into Parquet files.

Spark's writer takes Arrow's columns apart into rows and puts them together again, at several times the cost.
"""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.spark.cluster import is_classic, task_number
from simspark.spark.parquet import SPARK_SCHEMA
from simspark.spark.private import to_arrow_schema
from simspark.spark.scan import gathered

Batches = Iterable[pa.RecordBatch]
# Runs a table's tasks with one more step at their end, whose rows have the given Spark schema.
Maker = Callable[[Callable[[Batches], Batches], Any], DataFrame]

_GROUP_ROWS = 500_000
_SPARKS_DEFAULTS = {"spark.sql.parquet.compression.codec": "snappy", "spark.sql.files.maxRecordsPerFile": "0"}
_STORED_ALIKE = (T.IntegralType, T.FloatType, T.DoubleType, T.BooleanType, T.BinaryType, T.DateType)


@dataclass(frozen=True)
class BatchTable:
    """A table that Python tasks make as Arrow batches, so that they can also write it themselves."""

    df: DataFrame
    maker: Maker


OutputTable = DataFrame | BatchTable


def as_frame(table: OutputTable) -> DataFrame:
    return table.df if isinstance(table, BatchTable) else table


def can_write_directly(df: DataFrame) -> bool:
    """A cluster needs Spark's committer, since it may run two copies of a task at once."""
    spark = df.sparkSession
    return (
        is_classic(spark)
        and re.fullmatch(r"local(\[.*\])?", spark.sparkContext.master or "") is not None
        and not df.is_cached
        and _is_stored_alike(df.schema)
        and all(spark.conf.get(key) == value for key, value in _SPARKS_DEFAULTS.items())
    )


def write_directly(table: BatchTable, folder: Path) -> int:
    """The files that Spark would leave in a new folder, and the count of their rows."""
    df = table.df
    folder.mkdir(parents=True, exist_ok=True)
    write = partial(_write, folder, uuid.uuid4(), to_arrow_schema(df.schema), df.schema.json())
    rows = sum(each.rows for each in table.maker(write, "rows long").collect())
    if not rows:  # readers need one file for the columns
        df.sparkSession.createDataFrame([], df.schema).write.mode("append").parquet(f"file://{folder}")
    (folder / "_SUCCESS").touch()
    return rows


def _write(
    folder: Path, run: uuid.UUID, types: pa.Schema, spark_schema: str, batches: Batches
) -> Iterator[pa.RecordBatch]:
    tables = gathered((pa.table(each.columns, schema=types) for each in batches), _GROUP_ROWS)
    if (first := next(tables, None)) is None:
        return
    # A task that is tried again overwrites its own file.
    path, rows = folder / f"part-{task_number():05}-{run}.snappy.parquet", 0
    repeating = [field.name for field in types if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(
        path, types, use_dictionary=repeating, store_schema=False, write_page_checksum=True
    ) as writer:
        writer.add_key_value_metadata({SPARK_SCHEMA: spark_schema})
        for table in chain([first], tables):
            writer.write_table(table)
            rows += table.num_rows
    yield pa.record_batch({"rows": [rows]})


def _is_stored_alike(kind: T.DataType) -> bool:
    """The session's settings decide how Spark stores times and decimals."""
    if isinstance(kind, T.StructType):
        return all(_is_stored_alike(field.dataType) for field in kind)
    if isinstance(kind, T.ArrayType):
        return _is_stored_alike(kind.elementType)
    return isinstance(kind, _STORED_ALIKE) or kind == T.StringType()
