"""A sink stages, commits and recovers one kind of destination."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json
from pyspark.sql import DataFrame, SparkSession

from simspark.errors import InputError
from simspark.lake import catalog
from simspark.lake.inputs import input_locations
from simspark.lake.locations import Location, locate
from simspark.lake.outputs import CATALOG_PREFIX, FORMAT_VERSION, MANIFEST, WRITER, StoredOutput
from simspark.lake.publishing import Staging, check_apart, staging
from simspark.options.writing import WriteOptions
from simspark.spark.scan import Scan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Written:
    table: DataFrame  # as read back
    rows: int


@dataclass(frozen=True)
class Stage:
    """Tonight's output, written aside. Nothing that readers see changes before `commit`."""

    sink: "Sink"
    staging: Staging
    tables: dict[str, DataFrame] = field(default_factory=dict)

    def write(self, name: str, df: DataFrame) -> Written:
        folder = self.staging.new / name
        df.write.parquet(folder.address)
        table = self.tables[name] = df.sparkSession.read.schema(df.schema).parquet(folder.pattern)
        return Written(table, Scan(table, table.columns[:1]).rows or table.count())

    def commit(self, files: Mapping[str, bytes], manifest: Mapping[str, Any]) -> StoredOutput | None:
        """Replace the output. Returns it, unless no side files are kept."""
        table, names = self.sink.table, {}
        if table:
            names = {part: catalog.table_name(table, part) for part in self.tables}
            for name in names.values():
                catalog.check_table_replaceable(self.sink.spark, name)
            for part, name in names.items():
                catalog.replace_table(self.tables[part], name)
            self.staging.new.remove()
        self._write_side_files(files, manifest, names)
        if not self.sink.keeps_side_files:
            return None
        self.staging.swap_in()
        return StoredOutput(self.sink.folder)

    def hold(self, files: Mapping[str, bytes], manifest: Mapping[str, Any]) -> StoredOutput:
        """Keep the new output for inspection, and leave the last good one."""
        self._write_side_files(files, manifest, {})
        return StoredOutput(self.staging.hold_back())

    def _write_side_files(
        self, files: Mapping[str, bytes], manifest: Mapping[str, Any], names: Mapping[str, str]
    ) -> None:
        tables = {
            part: {"schema": df.schema.jsonValue()} | ({"catalog": names[part]} if names else {})
            for part, df in self.tables.items()
        }
        whole = {"format_version": FORMAT_VERSION, "written_by": WRITER, **manifest, "tables": tables}
        encoded = to_json(whole, indent=2, inf_nan_mode="null", fallback=lambda value: value.tolist())
        for name, content in {**files, MANIFEST: encoded + b"\n"}.items():
            (self.staging.new / name).write_bytes(content)


@dataclass(frozen=True)
class Sink:
    spark: SparkSession
    folder: Location
    table: str | None
    keeps_side_files: bool

    @contextmanager
    def stage(self) -> Iterator[Stage]:
        """Clears what dead runs left, and refuses a destination that cannot be replaced, before any work."""
        with staging(self.folder) as aside:
            yield Stage(self, aside)


def open_sink(spark: SparkSession, destination: WriteOptions, kind: str, inputs: Iterable[str]) -> Sink:
    """`destination` has its dates filled in. `inputs` are the paths and tables that the job reads."""
    output, inputs = destination.output, list(inputs)
    table = output.removeprefix(CATALOG_PREFIX) if output.startswith(CATALOG_PREFIX) else None
    if table is None:
        folder = locate(spark, output)
    elif output.casefold() in map(str.casefold, inputs):
        raise InputError(f"The table {table} is both read and written by this job. Choose another OUTPUT.")
    else:
        catalog.check_table_replaceable(spark, table)
        if destination.artifacts:
            folder = locate(spark, destination.artifacts)
        else:
            log.info("Without --artifacts, no manifest, model or report is kept for the table %s.", table)
            folder = locate(spark, f"{spark.conf.get('spark.sql.warehouse.dir')}/_simspark/{table}")
    on_disk = [path for path in inputs if not path.startswith(CATALOG_PREFIX)]
    check_apart(folder, (location for path in on_disk for location in input_locations(spark, path)))
    if (stored := StoredOutput(folder)).exists and stored.manifest["kind"] != kind:
        raise InputError(
            f"{folder} holds the output of {stored.manifest['kind']}, which {kind} would delete. "
            "Choose another folder, or remove this one."
        )
    return Sink(spark, folder, table, bool(destination.artifacts or not table))
