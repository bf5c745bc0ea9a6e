"""Choosing and opening the sink for a destination."""

import logging
import re
from collections.abc import Iterable

from pyspark.sql import SparkSession

from simspark.errors import InputError
from simspark.storage.fs.locations import locate
from simspark.storage.fs.stores import refusals_explained
from simspark.storage.outputs import CATALOG_PREFIX, StoredOutput
from simspark.storage.read.listing import input_locations
from simspark.storage.write.catalog import CatalogSink, CatalogTable, same_table
from simspark.storage.write.delta_sink import DeltaSink
from simspark.storage.write.object_store import ObjectStoreSink
from simspark.storage.write.options import WriteOptions
from simspark.storage.write.ownership import check_apart
from simspark.storage.write.renaming import RenamingSink
from simspark.storage.write.sink import FolderSink, Sink

log = logging.getLogger(__name__)

_TEXT_FILE = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|xlsx?)(\.gz)?/*$", re.I)


@refusals_explained()
def open_sink(
    spark: SparkSession, destination: WriteOptions, kind: str, inputs: Iterable[str], main_table: str = ""
) -> Sink:
    """`destination` has its dates filled in. `inputs` are the paths and tables that the job reads."""
    inputs = list(inputs)
    paths = [path for path in inputs if not path.startswith(CATALOG_PREFIX)]
    if not destination.output.startswith(CATALOG_PREFIX):
        is_file_name = _TEXT_FILE.search(destination.output) and not destination.given("output_format")
        if is_file_name and not StoredOutput(locate(spark, destination.output)).exists:
            raise InputError(
                f"OUTPUT {destination.output} is named like a text file, but an output is a folder of "
                "Parquet files. Say which is meant: --output-format csv, jsonl or parquet."
            )
        return _folder_sink(spark, destination.output, kind, paths, destination.output_format)
    table = destination.output.removeprefix(CATALOG_PREFIX)
    if any(same_table(spark, table, read.removeprefix(CATALOG_PREFIX)) for read in {*inputs} - {*paths}):
        raise InputError(f"The table {table} is both read and written by this job. Choose another OUTPUT.")
    if not destination.artifacts:
        log.info("Without --artifacts, no manifest, model or report is kept for the table %s.", table)

    def side_sink() -> FolderSink:
        return _folder_sink(spark, side_path(spark, destination), kind, paths, "parquet")

    return CatalogSink(CatalogTable.named(spark, table), main_table, side_sink, bool(destination.artifacts))


def side_path(spark: SparkSession, destination: WriteOptions) -> str:
    """The folder beside which an output is held. A table without one borrows the warehouse."""
    table = destination.output.removeprefix(CATALOG_PREFIX)
    return destination.side_folder or f"{spark.conf.get('spark.sql.warehouse.dir')}/_simspark/{table}"


def _folder_sink(spark: SparkSession, path: str, kind: str, inputs: list[str], format: str) -> FolderSink:
    folder = locate(spark, path)
    check_apart(folder, (location for path in inputs for location in input_locations(spark, path)))
    if manifest := StoredOutput(folder).whole_manifest:
        if manifest["kind"] != kind:
            raise InputError(
                f"{folder} holds the output of {manifest['kind']}, which {kind} would delete. "
                "Choose another folder, or remove this one."
            )
        if (written := manifest.get("output_format", "parquet")) != format:
            raise InputError(
                f"{folder} was written with --output-format {written}, which its readers expect. "
                "Keep to that format, or choose another folder."
            )
    if format == "delta":
        return DeltaSink(folder, format)
    return (ObjectStoreSink if folder.on_object_store else RenamingSink)(folder, format)
