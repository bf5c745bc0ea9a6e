"""Parquet and ORC, whose footers give each file's columns and rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from simspark.names import folded
from simspark.spark.access import direct_access
from simspark.spark.cluster import task_memory
from simspark.spark.parquet import SPARK_SCHEMA, Footer, Partitions, damage_named, read_footers
from simspark.spark.table import Direct
from simspark.storage.fs.locations import LocalLocation, in_parallel
from simspark.storage.read.listing import DataFile, load
from simspark.storage.read.schemas import parquet_fields
from simspark.storage.read.unifying import Alike, without_null_columns

Opened: TypeAlias = tuple[dict[str, Footer], Direct]  # the footers by path; a reader as yet without columns
_Source: TypeAlias = BinaryIO | pa.NativeFile
_Found = TypeVar("_Found")

_FILES_IN_MEMORY, _LEAST_SHARE = 8, 0.3


def open_parquet(spark: SparkSession, files: list[DataFile]) -> tuple[list[Alike], Direct, bool]:
    """The files by their schemas; the way to read them, as yet without columns; and whether dates are old."""
    partitions = {file.path: {folded(key): text for key, text in file.partition.items()} for file in files}
    opened = opened_by_tasks(spark, list(partitions), partitions)
    by_path, direct = opened or opened_by_connector(spark, files, partitions)
    footers = list(by_path.values())
    keys = [(each.schema.serialize().to_pybytes(), each.schema.metadata[SPARK_SCHEMA]) for each in footers]
    schemas = dict(zip(keys, (each.schema for each in footers), strict=True))
    rows = [sum(rows for rows, _ in each.sizes) for each in footers]
    groups = [Alike(parquet_fields(schemas[key]), own) for key, own in _grouped(files, keys, rows).items()]
    return (
        without_null_columns(groups, partial(_null_columns, "Parquet", _null_in_parquet)),
        direct,
        any(each.old_calendar for each in footers),
    )


def opened_by_tasks(spark: SparkSession, paths: list[str], partitions: Partitions) -> Opened | None:
    """None unless Python has Spark's own access to the files."""
    if access := direct_access(spark, paths[0]):
        with suppress(OSError):  # Python may lack a route or a certificate that the JVM has
            footers = read_footers(access.open, paths, 16 if access.filesystem else 1)
            return footers, Direct.of_parquet((), footers, partitions, access.open)
    return None


def opened_by_connector(spark: SparkSession, files: list[DataFile], partitions: Partitions) -> Opened:
    locations = {file.path: file.location for file in files}

    def open(path: str) -> pa.NativeFile:
        return pa.PythonFile(locations[path].open(), "r")

    footers = read_footers(open, list(locations))
    direct = Direct.of_parquet((), footers, partitions, open)
    return footers, replace(direct, fetch=partial(_whole_files, spark, files, footers))


def _whole_files(
    spark: SparkSession,
    files: list[DataFile],
    footers: Mapping[str, Footer],
    columns: Sequence[str],
    paths: Collection[str],
) -> DataFrame | None:
    """Bytes cross the JVM far faster than rows, unless most are unwanted or a file would crowd a task."""
    files = [file for file in files if file.path in paths]
    largest = max(files, key=lambda file: file.size)
    if (
        largest.size > task_memory(spark) // _FILES_IN_MEMORY
        or footers[largest.path].share_of(columns) < _LEAST_SHARE
    ):
        return None
    return load(spark, files, format="binaryFile").select("path", "length", "content")


def open_orc(spark: SparkSession, files: list[DataFile]) -> tuple[list[Alike], int]:
    from pyarrow.orc import ORCFile

    def footer(source: _Source, path: str) -> tuple[bytes, int]:
        file = ORCFile(source)
        return file.schema.remove_metadata().serialize().to_pybytes(), file.nrows

    keys, rows = zip(*_of_each(files, "ORC", footer), strict=True)
    groups = [
        Alike(load(spark, own[:1], format="orc").schema.fields, own)
        for own in _grouped(files, keys, rows).values()
    ]
    return without_null_columns(groups, partial(_null_columns, "ORC", _null_in_orc)), sum(rows)


def _of_each(files: list[DataFile], format: str, function: Callable[[_Source, str], _Found]) -> list[_Found]:
    def of_file(file: DataFile) -> _Found:
        is_local = isinstance(file.location, LocalLocation)
        with (
            pa.OSFile(file.path) if is_local else file.location.open() as source,
            damage_named(file.path, format),
        ):
            return function(source, file.path)

    return in_parallel(of_file, files, files[0].location)


def _grouped(
    files: list[DataFile], keys: Sequence[_Found], rows: Sequence[int]
) -> dict[_Found, list[DataFile]]:
    """A file without rows has no say in the schema, unless all are so."""
    groups: dict[_Found, list[DataFile]] = {}
    for file, key, count in zip(files, keys, rows, strict=True):
        if count:
            groups.setdefault(key, []).append(file)
    return groups or {keys[0]: files[:1]}


def _null_columns(
    format: str,
    find: Callable[[_Source, Collection[str]], set[str]],
    files: list[DataFile],
    among: Collection[str],
) -> list[set[str]]:
    return _of_each(files, format, lambda source, path: find(source, among))


def _null_in_parquet(source: _Source, among: Collection[str]) -> set[str]:
    footer = pq.read_metadata(source)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    return {
        own.name
        for at, own in enumerate(footer.schema)
        if own.path == own.name and folded(own.name) in among and not own.max_repetition_level
        if all(getattr(each.column(at).statistics, "null_count", 0) == each.num_rows for each in groups)
    }


def _null_in_orc(source: _Source, among: Collection[str]) -> set[str]:
    from pyarrow.orc import ORCFile

    file = ORCFile(source)

    def is_null(name: str) -> bool:
        stripes = (file.read_stripe(number, [name])[0] for number in range(file.nstripes))
        return all(cells.null_count == len(cells) for cells in stripes)

    return {name for name in file.schema.names if folded(name) in among and is_null(name)}
