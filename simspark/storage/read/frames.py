"""A DataFrame as a Table. One that is a bare read of Parquet files is scanned as those files are."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urlparse

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.spark.cluster import is_classic
from simspark.spark.columns import types_within
from simspark.spark.parquet import EncryptedError, Footer
from simspark.spark.private import plain_parquet_columns, to_arrow_type
from simspark.spark.table import Table, direct_columns
from simspark.storage.fs.locations import is_side_file
from simspark.storage.read.columnar import opened_by_connector, opened_by_tasks
from simspark.storage.read.fingerprints import input_files
from simspark.storage.read.listing import DataFile

_MOST_FILES = 10_000  # Spark has listed them already, and the driver would open each
_PLAIN = (T.StructType, T.ArrayType, T.NumericType, T.StringType, T.BooleanType)


def table_of(df: DataFrame) -> Table:
    table, spark = Table.through_spark(df), df.sparkSession
    if not is_classic(df) or df.is_cached or not (inside := plain_parquet_columns(df)):
        return table
    paths = [unquote(address) for address in sorted(df.inputFiles())]
    if len(paths) > _MOST_FILES or len({urlparse(path)[:2] for path in paths}) != 1:
        return table
    if len(inside) < len(df.columns) and not all("=" in path for path in paths):
        return table  # Spark lists a file beside partition folders, and then does not read it
    if any(is_side_file(path.rpartition("/")[2]) for path in paths):
        return table  # and so it does with a summary such as `_metadata`
    try:
        opened = opened_by_tasks(spark, paths, {})
    except EncryptedError:
        return table
    if not opened and len(files := [DataFile(*file, {}) for file in input_files(table)]) == len(paths):
        with suppress(OSError, InputError):  # Spark's reader may have keys of its own for this table
            opened = opened_by_connector(spark, files, {})
    if not opened:
        return table
    footers, direct = opened
    direct = replace(direct, columns=_read_alike(df.schema, footers) & set(inside))
    return replace(table, listed_rows=sum(group.rows for group in direct.pieces), direct=direct)


def _read_alike(schema: T.StructType, footers: Mapping[str, Footer]) -> set[str]:
    """By Arrow and by Spark. The caller chose the types, and a cast could turn the id "007" into 7."""
    stored = [set(zip(each.schema.names, each.schema.types, strict=True)) for each in footers.values()]
    common = dict(set.intersection(*stored))
    nested = {
        field.name
        for field in schema
        if all(isinstance(kind, _PLAIN) for kind in types_within(field.dataType))
        and common.get(field.name) == to_arrow_type(field.dataType)
    }
    return nested | direct_columns(schema, any(each.old_calendar for each in footers.values())) & set(common)
