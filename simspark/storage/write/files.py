"""A table as files in a folder that no other run writes, checked to hold every row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from simspark.errors import InputError
from simspark.spark.writing import (
    BatchTable,
    Buckets,
    OutputTable,
    as_frame,
    as_one_file,
    can_write_batches,
    part_name,
    write_batches,
)
from simspark.storage.fs.locations import Location, in_parallel
from simspark.storage.write.text import TEXT_FORMATS, text_writer

_BUCKET = "simspark_bucket"
_ROWS_IN_ONE_TEXT_FILE = 1_000_000
_ON_OBJECT_STORES = {
    # Each task moves its own file into place, where version 1 has the driver copy them one by one.
    "mapreduce.fileoutputcommitter.algorithm.version": "2",
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    # A site's staging committer may be set to `replace` or `fail`, and the folder may hold another table.
    "fs.s3a.committer.staging.conflict-mode": "append",
}


class Part(NamedTuple):
    location: Location
    size: int
    number: int  # of its bucket, where the table has buckets
    rows: int = 0  # known for Parquet


@dataclass(frozen=True)
class Written:
    spark: SparkSession
    schema: StructType
    rows: int
    parts: Sequence[Part] = ()
    parquet: Sequence[Part] = ()  # of a table in text, which loses the types: a copy to read in its place
    catalog: str = ""  # the table that has the rows, in place of files

    @cached_property
    def table(self) -> DataFrame:
        """As read back."""
        if self.catalog:
            return self.spark.table(self.catalog)
        paths = (part.location.pattern for part in self.parquet or self.parts)
        return self.spark.read.schema(self.schema).parquet(*paths)


def write_files(
    table: OutputTable,
    folder: Location,
    format: str,
    scratch: Location | None = None,
    copy: Location | None = None,
    buckets: Buckets | None = None,
) -> Written:
    """With `scratch`, which takes the tasks' attempts, the folder is one for readers to list.

    Without it, readers go by a list of files. Those have no suffix, so that not even a pattern such as
    `**/*.parquet` finds them. A table in text is first written as Parquet, to the folder `copy`.
    """
    if format not in TEXT_FORMATS:
        return _write_parquet(table, folder, scratch, buckets)
    assert copy
    written = _write_parquet(table, copy / "parquet", None, None)
    rows = written.table
    if not written.rows or (buckets.count == 1 if buckets else written.rows <= _ROWS_IN_ONE_TEXT_FILE):
        rows, buckets = rows.coalesce(1), None
    count, parts = _write_by_spark(rows, copy / "text", format, buckets)
    check_count(written.rows, count if parts else None, folder)
    suffix = f".{format}" if scratch else ""
    parts = moved(parts, lambda part: folder / f"part-{part.number:05}{suffix}")
    (copy / "text").remove()
    return replace(written, parts=parts, parquet=written.parts)


def _write_parquet(
    table: OutputTable,
    folder: Location,
    scratch: Location | None,
    buckets: Buckets | None,
    is_empty: bool = False,
) -> Written:
    df, attempts = as_frame(table), scratch or folder
    suffix = ".snappy.parquet" if scratch else ""
    if small := _for_the_driver(table, attempts, buckets):
        content, count = small
        (file := folder / part_name(0, suffix)).write_bytes(content)
        return Written(df.sparkSession, df.schema, count, [Part(file, len(content), 0, count)])
    # On an object store, Spark's committer costs more than handing a DataFrame's rows to Arrow.
    is_worth_it = isinstance(table, BatchTable) or (folder.on_object_store and not is_empty)
    if is_worth_it and (direct := attempts.for_arrow()) and can_write_batches(df, buckets):
        told = write_batches(BatchTable.of(table), *direct, suffix, buckets)
        found = {file.location.name: file for file in attempts.walk()}
        count = sum(file.rows for file in told)
        parts = [Part(*found[name][:2], number, rows) for number, name, rows in told if name in found]
        parts = moved(parts, lambda part: folder / part.location.name) if scratch else parts
    else:
        count, parts = _write_by_spark(df, folder, "parquet", buckets)
        parts = in_parallel(lambda part: part._replace(rows=_rows_in(part.location)), parts, folder)
        parts = parts if scratch else moved(parts, lambda part: folder / f"part-{part.number:05}")
    if not count and not parts and not is_empty:  # readers need one file for the columns
        return _write_parquet(df.sparkSession.createDataFrame([], df.schema), folder, scratch, None, True)
    check_count(count, sum(part.rows for part in parts) if parts else None, folder)
    return Written(df.sparkSession, df.schema, count, parts)


def _for_the_driver(
    table: OutputTable, folder: Location, buckets: Buckets | None
) -> tuple[bytes, int] | None:
    """A file whose rows the driver has already, or which a task could store only through Spark's writer."""
    if not isinstance(table, BatchTable) or (buckets and buckets.count > 1):
        return None
    is_quicker = table.on_driver or (buckets and not folder.for_arrow())
    cells = buckets.cells if buckets else 0
    return as_one_file(table, cells) if is_quicker and can_write_batches(table.df) else None


def _write_by_spark(
    df: DataFrame, folder: Location, format: str, buckets: Buckets | None
) -> tuple[int, list[Part]]:
    """The rows that the tasks wrote, and the files that the driver finds."""
    options: dict[str, str] = {**(_ON_OBJECT_STORES if folder.on_object_store else {})}
    options |= {"maxRecordsPerFile": "0"} if buckets or format in TEXT_FORMATS else {}
    is_split = buckets is not None and buckets.count > 1
    if buckets and is_split:
        df = df.withColumn(_BUCKET, buckets.of_rows()).repartition(buckets.count, _BUCKET)
    elif buckets:
        df = df.repartition(1)

    def save(rows: DataFrame) -> None:
        writer = text_writer(rows, format) if format in TEXT_FORMATS else rows.write.format(format)
        writer.save(folder.address, mode="append", partitionBy=_BUCKET if is_split else None, **options)

    count = counted(df, save)
    return count, [
        Part(at, size, int(at.ancestors[0].name.removeprefix(f"{_BUCKET}=")) if is_split else number)
        for number, (at, size, _) in enumerate(folder.walk())
    ]


def moved(parts: Sequence[Part], place: Callable[[Part], Location]) -> list[Part]:
    def move(part: Part) -> Part:
        part.location.rename(target := place(part))
        return part._replace(location=target)

    if not parts:
        return []
    place(parts[0]).ancestors[0].make_folder()
    return in_parallel(move, parts, parts[0].location)


def counted(df: DataFrame, write: Callable[[DataFrame], None]) -> int:
    """How many rows Spark's tasks gave to the writer."""
    observation = Observation()
    write(df.observe(observation, F.count(F.lit(1)).alias("rows")))
    return observation.get["rows"]


def check_count(written: int, found: int | None, place: object) -> None:
    if found != written:
        raise InputError(
            f"Spark's workers wrote {written:,} rows to {place}, where the driver finds {found or 0:,}, so "
            "nothing is published. Write to storage that they all share, not to one machine's disk."
        )


def sizes(parts: Sequence[Part], folder: Location) -> Mapping[str, int]:
    return {part.location.below(folder): part.size for part in parts}


def _rows_in(file: Location) -> int:
    with file.open() as opened:
        return pq.read_metadata(opened).num_rows
