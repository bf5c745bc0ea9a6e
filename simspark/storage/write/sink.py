"""What every sink does: stage tonight's output, commit or hold it, and clear up after dead runs."""

import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow.parquet as pq
from pydantic_core import to_json
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from simspark.errors import InputError, LostRaceError
from simspark.spark.writing import BatchTable, OutputTable, as_frame, can_write_directly, write_directly
from simspark.storage.fs.locations import Listed, LocalLocation, Location, in_parallel
from simspark.storage.fs.stores import refusals_explained
from simspark.storage.outputs import MANIFEST, WRITER, Manifest, StoredOutput

log = logging.getLogger(__name__)

Files = Mapping[str, bytes]

_ON_OBJECT_STORES = {
    # Each task moves its own file into place, where version 1 has the driver copy them one by one.
    "mapreduce.fileoutputcommitter.algorithm.version": "2",
    # A site's staging committer may be set to `replace`, which deletes the published files first.
    "fs.s3a.committer.staging.conflict-mode": "append",
}


@dataclass(frozen=True)
class Written:
    table: DataFrame  # as read back
    rows: int
    files: Mapping[Listed, int] = field(default_factory=dict)  # with the rows of each
    copy: Mapping[str, int] = field(default_factory=dict)  # of text files, as Parquet: paths and sizes


class Sink(ABC):
    """One run's way to one destination. Whatever happens before `commit`, the earlier output stands."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.token = secrets.token_hex(6)
        self.written: dict[str, Written] = {}

    @contextmanager
    def stage(self) -> Iterator[Self]:
        """Refuses a destination that cannot be replaced, before any work, and clears up at the end."""
        with refusals_explained(), ExitStack() as stack:
            self._claim(stack)
            try:
                yield self
            except Exception:
                self.check_claim()  # the true cause, when files or the whole store vanished under this run
                raise

    def check_claim(self) -> None:
        if not self._has_claim():
            raise LostRaceError(f"A later run took over {self.name}, so this one has published nothing.")

    @abstractmethod
    def write(self, name: str, table: OutputTable) -> Written:
        """One of the output's tables, checked to have every row that Spark wrote."""

    @abstractmethod
    def commit(self, files: Files, manifest: Manifest) -> StoredOutput | None:
        """Replace the output. Returns it, unless no side files are kept."""

    @abstractmethod
    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        """Keep the new output for inspection, in place of any that was held before."""

    @abstractmethod
    def _claim(self, stack: ExitStack) -> None:
        """Check the destination, take it, and put `_clear_up` on the stack."""

    @abstractmethod
    def _has_claim(self) -> bool: ...

    @abstractmethod
    def _clear(self) -> None:
        """Remove what this run and dead ones have left, other than the published output."""

    def _clear_up(self) -> None:
        try:
            self._clear()
        except Exception as error:  # must neither hide the run's own failure nor fail a published one
            log.warning("The next run will clear up %s: %s", self.name, str(error).partition("\n")[0])


class FolderSink(Sink):
    """The output is a folder of rows with a manifest."""

    def __init__(self, output: Location, format: str = "parquet") -> None:
        super().__init__(output.path)
        self.output, self.format = output, format
        self.catalog_tables: dict[str, Any] = {}  # the manifest's account of rows that are kept elsewhere

    def _encoded(self, manifest: Manifest, files: Files, root: Location | None = None) -> bytes:
        """The whole manifest. Without a `root`, each table's files lie directly in its folder."""
        tables = {
            name: {
                "schema": each.table.schema.jsonValue(),
                "rows": each.rows,
                "files": {(at.below(root / name) if root else at.name): size for at, size, _ in each.files},
                **({"parquet": each.copy} if each.copy else {}),
            }
            for name, each in self.written.items()
        }
        sizes = {name: len(content) for name, content in files.items()}
        stored: dict[str, Any] = {"tables": tables or self.catalog_tables, "side_files": sizes}
        if self.format != "parquet":  # release 0.1.0 would read it as plain Parquet, but refuses version 2
            stored |= {"format_version": 2, "output_format": self.format}
        return encoded({"format_version": 1, "written_by": WRITER, **manifest, **stored})

    def _write_side_files(self, folder: Location, files: Files, manifest: Manifest) -> None:
        for name, content in {**files, MANIFEST: self._encoded(manifest, files)}.items():
            (folder / name).write_bytes(content)


def encoded(manifest: Manifest) -> bytes:
    return to_json(manifest, indent=2, inf_nan_mode="null", fallback=lambda value: value.tolist()) + b"\n"


def counted(df: DataFrame, write: Callable[[DataFrame], None]) -> int:
    """How many rows Spark's tasks gave to the writer."""
    observation = Observation()
    write(df.observe(observation, F.count(F.lit(1)).alias("rows")))
    return observation.get["rows"]


def save_parquet(df: DataFrame, folder: Location, options: Mapping[str, str] = {}) -> int:
    if folder.on_object_store:
        options = {**_ON_OBJECT_STORES, **options}
    return counted(df, lambda rows: rows.write.options(**options).mode("append").parquet(folder.address))


def write_folder(table: OutputTable, folder: Location) -> Written:
    """Into a folder that no other run writes."""
    df = as_frame(table)
    if isinstance(table, BatchTable) and isinstance(folder, LocalLocation) and can_write_directly(df):
        rows = write_directly(table, Path(folder.path))
    else:
        rows = save_parquet(df, folder)
    files = folder.walk()
    counts = dict(zip(files, (each.num_rows for each in in_parallel(footer, files, folder)), strict=True))
    check_count(rows, sum(counts.values()) if counts else None, folder)
    return Written(df.sparkSession.read.schema(df.schema).parquet(folder.pattern), rows, counts)


def check_count(written: int, found: int | None, place: object) -> None:
    if found != written:
        raise InputError(
            f"Spark's workers wrote {written:,} rows to {place}, where the driver finds {found or 0:,}, so "
            "nothing is published. Write to storage that they all share, not to one machine's disk."
        )


def footer(file: Listed) -> pq.FileMetaData:
    with file.location.open() as opened:
        return pq.read_metadata(opened)
