"""INPUT to a DataFrame: a file, folder or glob in any format, or `table:NAME`."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from simspark.errors import InputError, did_you_mean, refuse
from simspark.lake.locations import LocalLocation, Location, is_side_file, locate
from simspark.lake.outputs import CATALOG_PREFIX
from simspark.options.base import Wanted, flag
from simspark.options.reading import ReadOptions, TextOptions
from simspark.spark.columns import quoted
from simspark.spark.private import from_arrow_schema
from simspark.spark.scan import through_spark

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SAME_IN_SPARK = {
    pa.int32(),
    pa.int64(),
    pa.float32(),
    pa.float64(),
    pa.bool_(),
    pa.string(),
    pa.large_string(),
}
# What Spark says when the fault is the input's, and the fix.
_BAD_INPUT = {
    r"[^\n]*is not a Parquet file[^\n]*": "Remove or rewrite that file.",
    r"\[CANNOT_READ_FILE_FOOTER\][^\n]*": "Remove or rewrite that file.",
    r"Malformed records are detected[^\n]*": "Each line of a JSON Lines file is one whole object.",
    r"(\[PARQUET_TYPE_ILLEGAL\] )?Illegal Parquet type[^\n]*": (
        "Spark reads times to the microsecond: from pandas, save with coerce_timestamps='us'."
    ),
    r"\[FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH\][^\n]*": "Give a column one type in all files.",
    r"Parquet column cannot be converted[^\n]*": "Give a column one type in all files.",
    r"\[CAST_INVALID_INPUT\][^\n]*?malformed\.": "In --where, ids and text take quotes: id = '7'.",
}


def read_input(
    spark: SparkSession,
    path: str,
    options: ReadOptions,
    wanted: Wanted,
    where: str | None = None,
    shared: Collection[str] = (),
) -> DataFrame:
    """`wanted` and `where` only tell which columns of delimited text are not text.

    The `shared` options may be meant for another table, so they are not refused here.
    """
    for_text = [option for option in TextOptions.model_fields if option not in shared]
    if path.startswith(CATALOG_PREFIX):
        _refuse_given(options, [*for_text, "format"], path, "a table")
        df = _read_table(spark, path.removeprefix(CATALOG_PREFIX))
    else:
        locations = input_locations(spark, path)
        format = _table_format(locations, options.format) or options.format or _file_format(locations, path)
        base = None if locate(spark, path).exists() else _above_partitions(locations)
        if format == "csv":
            from simspark.lake.text.reader import read_text

            return read_text(spark, locations, base, options, wanted, where)
        _refuse_given(options, for_text, path, format)
        df = _read_files(spark, locations, base, format, path)
    return through_spark(df) if options.reader == "spark" else df


def input_locations(spark: SparkSession, path: str) -> list[Location]:
    location = locate(spark, path)
    if location.exists():
        return [location]
    if matches := [match for match in location.matches() if not is_side_file(match.name)]:
        return matches
    hint = did_you_mean(location.name, [sibling.name for sibling in location.ancestors[0].children()])
    raise InputError(f"The input {path} does not exist (looked for {location}).{hint}")


@contextmanager
def bad_files_explained() -> Iterator[None]:
    """Turn Spark's complaints about the input, which come with a scan, into InputErrors."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        text = str(error)
        for pattern, fix in _BAD_INPUT.items():
            if found := re.search(pattern, text):
                reason = found[0].rpartition("Exception: ")[2]
                raise InputError(f"Bad input: {reason[:400]} {fix}") from None
        raise


def _above_partitions(matches: list[Location]) -> Location | None:
    """A glob over partition folders keeps their columns, however many it matches tonight."""
    first = matches[0]
    if "=" not in first.name + first.ancestors[0].name:
        return None
    base = next(at for at in first.ancestors if "=" not in at.name)
    return base if all(map(base.holds, matches)) else None


def _refuse_given(options: ReadOptions, for_text: list[str], path: str, what: str) -> None:
    given = filter(options.given, for_text)
    refuse(f"{flag(option)} applies to delimited text, and {path} is {what}. Drop it." for option in given)


def _read_table(spark: SparkSession, name: str) -> DataFrame:
    try:
        df = spark.table(name)
        df.schema  # noqa: B018  (Connect analyses lazily)
    except (AnalysisException, ParseException) as error:
        raise InputError(f"Cannot read the table {name}: {str(error).strip().splitlines()[0]}") from None
    return df


def _table_format(locations: list[Location], asked: str | None) -> str | None:
    """Delta, Iceberg and Hudi folders keep removed files, so no part of one is plain Parquet."""
    folders = {at.path: at for location in locations for at in (location, *location.ancestors[:-1])}
    for folder in folders.values():
        if format := _format_of_root(folder):
            if [location.path for location in locations] == [folder.path] and asked in (None, format):
                return format
            raise InputError(
                f"{folder} is a {format.title()} table, whose files include removed rows. "
                "Name the whole table, with no --format, and choose rows with --where."
            )
    return None


def _format_of_root(folder: Location) -> str | None:
    try:
        if (folder / "_delta_log").exists():
            return "delta"
        if (folder / ".hoodie").exists():
            return "hudi"
        if any(".metadata.json" in file.name for file in (folder / "metadata").children()):
            return "iceberg"
    except Exception as error:
        # Credentials often reach a table but not the folders above it.
        if not re.search("Permission|Access|Forbidden", f"{type(error).__name__} {error}"):
            raise
    return None


def _first_file(locations: list[Location], path: str) -> Location:
    for location in locations:
        for file in location.data_files():
            return file
    raise InputError(f"The input {path} is empty. The earlier output, if any, is unchanged.")


def _file_format(locations: list[Location], path: str) -> str:
    file = _first_file(locations, path)
    head = file.read_bytes(8)
    if head.startswith(b"PAR1"):
        return "parquet"
    if file.name.endswith(".orc") or re.match(rb"ORC[^\x20-\x7e]", head):
        return "orc"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file} is a workbook or a zip archive. Unpack it, or save the sheet as CSV.")
    is_json = re.search(r"\.(json|jsonl|ndjson)(\.\w+)?$", file.name.lower()) or head.startswith(b'{"')
    return "json" if is_json else "csv"


def _read_files(
    spark: SparkSession, locations: list[Location], base: Location | None, format: str, path: str
) -> DataFrame:
    reader = spark.read.format(format)
    if format in ("delta", "iceberg", "hudi"):
        try:
            return reader.load(locations[0].address)
        except Exception as error:
            if not re.search("DATA_SOURCE_NOT_FOUND|Failed to find (the )?data source", str(error)):
                raise
            raise InputError(
                f"{path} is a {format.title()} table, and this Spark has no connector for it. Add the "
                "connector (spark.jars.packages): read as plain Parquet, it would include removed rows."
            ) from None
    first = _first_file(locations, path)
    if format == "json":
        is_array = first.read_bytes(64).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"[")
        reader = reader.options(mode="FAILFAST", multiLine=is_array)
    footer = _local_footer(first) if format == "parquet" else None
    if footer and (schema := _known_schema(footer)):
        reader = reader.schema(schema)
    if nanoseconds := _nanosecond_columns(footer) if footer else []:
        spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
    if base:
        reader = reader.option("basePath", base.address)
    try:
        df = reader.load([location.pattern for location in locations])
    except AnalysisException as error:
        raise InputError(f"Cannot read {path} as {format}: {str(error).splitlines()[0]}") from None
    times = {name: F.expr(f"timestamp_micros({quoted(name)} div 1000)") for name in nanoseconds}
    return df.withColumns(times) if times else df


def _local_footer(file: Location) -> pq.FileMetaData | None:
    if not isinstance(file, LocalLocation):
        return None
    try:
        return pq.read_metadata(file.path)
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{file} is not a whole Parquet file: {error}") from None


def _nanosecond_columns(footer: pq.FileMetaData) -> list[str]:
    """pandas saves times to the nanosecond, which Spark reads only as numbers."""
    return [
        column.name
        for column in footer.schema
        if column.path == column.name and re.match("Timestamp.*nanoseconds", str(column.logical_type))
    ]


def _known_schema(footer: pq.FileMetaData) -> StructType | None:
    """The schema, where it is beyond doubt: Spark would start a job to find it."""
    if own := (footer.metadata or {}).get(_SPARK_SCHEMA):
        return StructType.fromJson(json.loads(own))
    schema = footer.schema.to_arrow_schema()
    return from_arrow_schema(schema) if set(schema.types) <= _SAME_IN_SPARK else None
