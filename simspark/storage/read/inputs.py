"""INPUT to a Table: a file, folder or glob in any format, or `table:NAME`."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from simspark.errors import InputError, refuse
from simspark.names import folded
from simspark.options.base import Wanted, flag
from simspark.spark.cluster import is_classic
from simspark.spark.private import causes, from_arrow_schema
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table, direct_columns
from simspark.storage import delta
from simspark.storage.fs.locations import LocalLocation, Location
from simspark.storage.outputs import CATALOG_PREFIX, Manifest, open_output
from simspark.storage.read import partitions
from simspark.storage.read.absent_columns import check_columns
from simspark.storage.read.columnar import open_orc, open_parquet
from simspark.storage.read.doubtful_ids import doubtful_ids, refuse_damaged_ids
from simspark.storage.read.frames import table_of
from simspark.storage.read.json_files import check_json_files, open_json
from simspark.storage.read.listing import (
    DataFile,
    input_locations,
    list_files,
    no_rows,
    of_one_format,
    table_format,
    with_partitions,
)
from simspark.storage.read.options import ReadOptions, TextOptions
from simspark.storage.read.roles import Roles
from simspark.storage.read.text.reader import read_text
from simspark.storage.read.unifying import spark_table, unified

_ROWS_CHECKED_WHOLE, _ROWS_SAMPLED = 2_000_000, 100_000
_OF_A_CATALOG = re.compile(r"\d+-.*\.metadata\.json.*")  # a table that needs none has v1.metadata.json
_NO_CONNECTOR = {"DATA_SOURCE_NOT_FOUND", "DELTA_CONFIGURE_SPARK_SESSION_WITH_EXTENSION_AND_CATALOG"}


def read_input(
    spark: SparkSession,
    path: str,
    options: ReadOptions,
    wanted: Wanted,
    where: str | None = None,
    shared: Collection[str] = (),
) -> Table:
    """`where` is not applied, but the folders that it rules out are not opened.

    The `shared` options may be meant for another table, so they are not refused here.
    """
    return replace(
        _read(spark, path, options, wanted, where, shared), manifest=partial(_manifest, spark, path)
    )


def _manifest(spark: SparkSession, path: str) -> Manifest:
    try:
        return open_output(spark, path).manifest
    except InputError:
        return {}


def _read(
    spark: SparkSession,
    path: str,
    options: ReadOptions,
    wanted: Wanted,
    where: str | None,
    shared: Collection[str],
) -> Table:
    for_text = [option for option in TextOptions.model_fields if option not in shared]
    if path.startswith(CATALOG_PREFIX):
        _refuse_given(options, [*for_text, "format"], path, "a table")
        df = _read_table(spark, path.removeprefix(CATALOG_PREFIX))
        return Table.through_spark(df) if options.reader == "spark" else table_of(df)
    locations = input_locations(spark, path)
    format, declared = table_format(locations, options.format) or options.format, None
    if format in ("delta", "iceberg", "hudi"):
        _refuse_given(options, for_text, path, format)
        if (through_connector := _through_connector(spark, locations[0], format)) is not None:
            return Table.through_spark(through_connector)
        snapshot = delta.snapshot(locations[0])
        if not snapshot.files:
            return Table.through_spark(spark.createDataFrame([], snapshot.schema))
        format, files, declared = "parquet", with_partitions(snapshot.files, snapshot.root), snapshot.schema
    else:
        format, files = of_one_format(list_files(spark, path, locations), format)
    is_direct = options.reader != "spark" and isinstance(locations[0], LocalLocation)
    if format == "csv":
        return read_text(spark, files, options, wanted, where, is_direct)
    _refuse_given(options, for_text, path, format)
    table = _read_typed(
        spark, files, format, wanted, where, options.reader != "spark" and is_classic(spark), declared
    )
    _check_ids(table, wanted, where)
    return table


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


def _through_connector(spark: SparkSession, root: Location, format: str) -> DataFrame | None:
    """None for a Delta table that Spark has no connector for."""
    if format == "iceberg" and any(_OF_A_CATALOG.fullmatch(at.name) for at in (root / "metadata").children()):
        raise InputError(
            f"{root} is an Iceberg table of a catalog such as Hive or Glue, and only that catalog knows "
            "which of its versions is current. Give it as table:NAME, such as table:glue.shop.sales."
        )
    try:
        df = spark.read.format(format).load(root.address)
        df.schema  # noqa: B018  (Connect analyses lazily)
        return df
    except Exception as error:
        if not _NO_CONNECTOR & causes(error).keys():
            raise
    if format == "delta":
        return None
    raise InputError(
        f"{root} is a {format.title()} table, and this Spark has no connector for it. Add the "
        "connector (spark.jars.packages): read as plain Parquet, it would include removed rows."
    )


def _read_typed(
    spark: SparkSession,
    files: list[DataFile],
    format: str,
    wanted: Wanted,
    where: str | None,
    is_direct: bool,
    declared: T.StructType | None,
) -> Table:
    """A file of these formats says what its columns are. A Delta log has `declared` them for all."""
    texts = partitions.folder_values(files)
    values = {
        key: each if declared and declared[key].dataType == T.StringType() else partitions.typed(each)
        for key, each in texts.items()
    }
    of_folders = from_arrow_schema(pa.table(values).schema)
    folder_types = {own.name: (declared or of_folders)[own.name].dataType for own in of_folders}
    files, decided = partitions.pruned(spark, files, texts, where, folder_types)
    rows, direct = None, None
    if format == "parquet":
        groups, direct, old_calendar = open_parquet(spark, files)
        rows = sum(piece.rows for piece in direct.pieces)
    elif format == "orc":
        groups, rows = open_orc(spark, files)
    else:
        groups = open_json(spark, files)
    roles = Roles.among({own.name for group in groups for own in group.fields} | set(values), wanted, where)
    schema = declared or unified(groups, of_folders, roles)
    if not schema:
        raise no_rows(files[0])
    if format == "json":
        rows = check_json_files(spark, groups, roles)
    elif not declared:
        stored = ((file, [own.name for own in group.fields]) for group in groups for file in group.files)
        check_columns(stored, roles)
    table = Table(
        spark, schema, cache(partial(spark_table, spark, format, groups, schema)), files, rows, decided
    )
    if is_direct and direct:
        # The text of a time in a folder's name is in the session's zone, which only Spark applies.
        of_times = {
            own.name for own in schema if own.name in values and "timestamp" in own.dataType.typeName()
        }
        columns = direct_columns(schema, old_calendar) - of_times
        table = replace(table, direct=replace(direct, columns=columns))
    return table


def _check_ids(table: Table, wanted: Wanted, where: str | None) -> None:
    """A pass over a large table's ids costs as much as the job, so there a sample must show cause."""
    ids = Roles.among(table.columns, wanted, where).ids
    texts = [own.name for own in table.schema if folded(own.name) in ids and own.dataType == T.StringType()]
    if texts and (table.listed_rows or math.inf) > _ROWS_CHECKED_WHOLE:
        sample = Scan(table, texts).sample(_ROWS_SAMPLED)
        texts = [name for name in texts if doubtful_ids(sample[name])]
    elif texts:
        found = Scan(table, texts).summarize(partial(_with_doubtful_ids, texts))
        texts = [name for name in texts if any(name in names for names in found)]
    # With baskets as arrays, --where is meant for their items.
    has_baskets = any(
        folded(own.name) in ids and isinstance(own.dataType, T.ArrayType) for own in table.schema
    )
    for name in texts:
        refuse_damaged_ids(table, name, None if has_baskets else where)


def _with_doubtful_ids(names: list[str], tables: Tables) -> set[str]:
    return {name for rows in tables for name in names if doubtful_ids(rows[name])}
