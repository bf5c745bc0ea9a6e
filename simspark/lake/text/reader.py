"""Delimited text as a DataFrame. Each file is parsed by one task, in Python.

Spark's own CSV reader replaces undecodable bytes, matches columns by position and cannot skip a title.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from simspark.errors import InputError
from simspark.lake.locations import LocalLocation, Location
from simspark.lake.text.rows import TextFile, read_cells
from simspark.lake.text.survey import Reading, Roles, Survey, settle, survey_file
from simspark.names import folded
from simspark.options.base import Wanted
from simspark.options.reading import ReadOptions, TextOptions
from simspark.spark.cluster import task_numbers, task_slots
from simspark.spark.private import from_arrow_schema

# Up to here the driver surveys the files sooner than it could start a job.
_SURVEYED_BY_DRIVER = 16 * 2**20
# Spark hands over a file as one cell.
_LARGEST_THROUGH_SPARK = 2**31 - 2**20
_BYTES_PER_TASK = 2**27


def read_text(
    spark: SparkSession,
    locations: list[Location],
    base: Location | None,
    options: ReadOptions,
    wanted: Wanted,
    where: str | None,
) -> DataFrame:
    """Folders named `key=value` become columns: those below `base`, or else below each location."""
    # Only these options travel to the executors.
    text = TextOptions.model_construct(**options.model_dump(include=set(TextOptions.model_fields)))
    files = _Files.below(spark, locations, base, through_spark=options.reader == "spark")
    roles = Roles(wanted, where or "")
    surveys = files.surveys(lambda file: survey_file(file, text, roles))
    if not any(survey.rows for survey in surveys):
        raise InputError(f"The input {locations[0]} has no rows. The earlier output, if any, is unchanged.")
    columns = settle(surveys, text, roles)
    schema = from_arrow_schema(pa.schema([(name, reading.type) for name, reading in columns.items()]))
    return files.map(lambda file: typed_batches(file, text, roles, columns), schema)


def typed_batches(
    file: TextFile, options: TextOptions, roles: Roles, columns: dict[str, Reading]
) -> Iterator[pa.RecordBatch]:
    for _, table in read_cells(file, options, roles.wanted.names):
        cells = dict(zip(map(folded, table.column_names), table.columns, strict=True))
        if table.num_rows:
            typed = {name: reading.convert(cells[folded(name)]) for name, reading in columns.items()}
            yield from pa.table(typed).combine_chunks().to_batches()


@dataclass(frozen=True)
class _Files:
    spark: SparkSession
    sizes: dict[TextFile, int]
    patterns: list[str] | None  # for Spark, where the tasks do not open the files themselves

    @classmethod
    def below(
        cls, spark: SparkSession, locations: list[Location], base: Location | None, through_spark: bool
    ) -> "_Files":
        found = [(file, base or at) for at in locations for file in at.data_files()]
        sizes = {TextFile(file.path, _folders(file, at)): file.size() for file, at in found}
        if not through_spark and isinstance(locations[0], LocalLocation):
            return cls(spark, sizes, None)
        for file, size in sizes.items():
            if size > _LARGEST_THROUGH_SPARK:
                raise InputError(
                    f"{file.path} is text of over 2 GB. Split it, gzip it or save it as Parquet."
                )
        return cls(spark, sizes, [file.pattern for file, _ in found])

    def surveys(self, function: Callable[[TextFile], Survey]) -> list[Survey]:
        if self.patterns is None and sum(self.sizes.values()) <= _SURVEYED_BY_DRIVER:
            return list(map(function, self.sizes))

        def pickled(file: TextFile) -> Iterator[pa.RecordBatch]:
            yield pa.record_batch({"survey": pa.array([pickle.dumps(function(file))], pa.binary())})

        rows = self.map(pickled, "survey binary").collect()
        return sorted((pickle.loads(row.survey) for row in rows), key=lambda survey: survey.file)

    def map(self, function: Callable[[TextFile], Iterable[pa.RecordBatch]], schema: Any) -> DataFrame:
        files = sorted(self.sizes, key=self.sizes.__getitem__, reverse=True)
        if self.patterns is None:
            tasks = min(len(files), max(task_slots(self.spark), sum(self.sizes.values()) // _BYTES_PER_TASK))

            def open_own(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
                for number in [number for batch in batches for number in batch["id"].to_pylist()]:
                    for file in files[number::tasks]:
                        yield from function(file)

            return task_numbers(self.spark, tasks).mapInArrow(open_own, schema)

        by_path = {_without_scheme(file.path): file for file in files}

        def take_given(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for path, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
                    file = by_path.get(_without_scheme(path)) or by_path[_without_scheme(unquote(path))]
                    yield from function(TextFile(file.path, file.folders, content.as_py()))

        contents = self.spark.read.format("binaryFile").load(self.patterns)
        return contents.select("path", "content").mapInArrow(take_given, schema)


def _folders(file: Location, named: Location) -> str:
    return file.path[len(named.path) :].rpartition("/")[0]


def _without_scheme(path: str) -> str:
    return path.removeprefix("file:").lstrip("/")
