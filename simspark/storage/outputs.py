"""Opening a published output: its manifest, side files and tables."""

import datetime
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from simspark.errors import DamagedError, InputError
from simspark.storage.fs.locations import Listed, Location, is_side_file, locate

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

MANIFEST, REPORT_FILE, TITLES_FILE = "_manifest.json", "_report.html", "_titles.arrow"
HISTORY_FILE, UNFINISHED = "_history.json.gz", "_unfinished"
# An output has one table in its own folder, or several in subfolders with these names.
TABLE_NAMES = ("axes", "columns", "covariance", "drift", "groups")
FORMAT_VERSION = 3
WRITER = "simspark"
CATALOG_PREFIX = "table:"

Manifest = Mapping[str, Any]


@dataclass
class StoredOutput:
    """An output folder. It `exists` once it is complete, which its manifest shows."""

    location: Location
    is_checked: bool = False  # this run has looked for `damage`, so `tables` need not list the files again
    is_replaced: bool = False  # this run's output will take its place

    @property
    def path(self) -> str:
        return self.location.path

    @cached_property
    def exists(self) -> bool:
        return self._manifest_bytes is not None

    @cached_property
    def _manifest_bytes(self) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.location / MANIFEST).read_bytes()
        return None

    @cached_property
    def whole_manifest(self) -> Manifest | None:
        """None if it is absent or damaged. Raises for another program's, and for a newer format."""
        try:
            manifest = json.loads(self._manifest_bytes or b"")
        except (json.JSONDecodeError, UnicodeDecodeError):
            return None
        if not isinstance(manifest, dict) or manifest.get("written_by") != WRITER:
            raise InputError(f"{self.location / MANIFEST} is not simspark's. Name another folder.")
        if isinstance(version := manifest.get("format_version"), int) and version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this simspark reads up to "
                f"{FORMAT_VERSION}. Upgrade simspark."
            )
        return manifest if {"format_version", "kind", "tables"} <= manifest.keys() else None

    @property
    def manifest(self) -> Manifest:
        if self.whole_manifest is None:
            absent = f"{self.path} is not a simspark output: it has no {MANIFEST}. Check the path."
            raise InputError(f"{self.damage()} Run its job again." if self.exists else absent)
        return self.whole_manifest

    def damage(self, apart_from: Collection[str] = ()) -> str | None:
        """A sentence that names a file which is missing or cut off, other than those side files."""
        if self.whole_manifest is None:
            return f"The manifest {self.location / MANIFEST} is damaged." if self.exists else None
        for name, table in self.manifest["tables"].items():
            if not {"catalog", "files"} & {*table} and (
                damage := _damage_without_sizes(self.location / name)
            ):
                return damage
        found = {file.location.path: file.size for file in self.location.walk(side_files=True)}
        for path, size in self.sizes(apart_from).items():
            if path not in found:
                return f"The file {path} is missing."
            if found[path] != size:
                state = "is cut off" if found[path] < size else "has been changed"
                return (
                    f"The file {path} {state}: it has {found[path]:,} bytes, and was written with {size:,}."
                )
        return None

    def sizes(self, apart_from: Collection[str] = ()) -> dict[str, int]:
        """By path, of every file that the manifest names."""
        side_files = self.manifest.get("side_files", {})
        sizes = {
            self._side_file(name).path: size for name, size in side_files.items() if name not in apart_from
        }
        for name, table in self.manifest["tables"].items():
            sizes |= {(self.location / name / at).path: size for at, size in table.get("files", {}).items()}
            sizes |= {(self.location / at).path: size for at, size in table.get("parquet", {}).items()}
        return sizes

    def copies(self) -> dict[Location, Location]:
        """The files for readers that only list the folder, each with the hidden one that it is a copy of."""
        side_files = self.manifest.get("side_files", ()) if "side_folder" in self.manifest else ()
        copies = {self.location / name: self._side_file(name) for name in side_files}
        for name, table in self.manifest["tables"].items():
            folder = self.location / name
            copies |= {folder / copy: folder / file for copy, file in table.get("copies", {}).items()}
        return copies

    def damage_inside(self) -> str | None:
        """Decodes every row. A store's own failure is raised, since it says nothing about the files."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        stored = (name for name, table in self.manifest["tables"].items() if "catalog" not in table)
        for file in (file for name in stored for file in self.files(name)):
            content = pa.BufferReader(file.read_bytes())
            try:
                pq.ParquetFile(content, page_checksum_verification=True).scan_contents()
            except (pa.ArrowException, OSError) as error:
                return f"The file {file} cannot be decoded: {str(error).splitlines()[0]}"
        return None

    def _side_file(self, name: str) -> Location:
        return self.location / self.manifest.get("side_folder", "") / name

    def has(self, name: str) -> bool:
        return self._side_file(name).exists()

    def read_bytes(self, name: str) -> bytes:
        """A side file, such as `_model/model.json`."""
        size = self.manifest.get("side_files", {}).get(name)
        if size is None and not self.has(name):
            raise DamagedError(f"{self.path} has no {name}: it is the output of {self.manifest['kind']}.")
        try:
            if len(content := self._side_file(name).read_bytes()) == size or size is None:
                return content
        except FileNotFoundError:
            pass
        except OSError as error:  # Arrow raises OSError for damage too, and callers must tell the two apart
            raise ConnectionError(str(error)) from None
        raise DamagedError(f"{self._side_file(name)} is missing or cut off. Run its job again.")

    def files(self, name: str = "") -> list[Location]:
        """The Parquet files of one table."""
        folder, table = self.location / name, self.manifest["tables"][name]
        if "parquet" in table:  # the copy of a table in text
            return [self.location / file for file in table["parquet"]]
        return [folder / file for file in table["files"]] if "files" in table else folder.data_files()

    def tables(self, spark: "SparkSession") -> dict[str, "DataFrame"]:
        """By subfolder. The manifest's schemas save Spark the job of finding them."""
        from pyspark.sql.types import StructType

        if not self.is_checked and (damage := self.damage(apart_from=self.manifest.get("side_files", ()))):
            raise InputError(f"{damage} Run the job that writes {self.path} again.")
        return {
            name: spark.table(table["catalog"])
            if "catalog" in table
            else spark.read.schema(StructType.fromJson(table["schema"])).parquet(
                *(at.pattern for at in (self.files(name) if self._shares_folder else [self.location / name]))
            )
            for name, table in self.manifest["tables"].items()
        }

    @property
    def _shares_folder(self) -> bool:
        """Whether the files of other runs, or of another format, may lie beside this one's."""
        return self.location.on_object_store or self.manifest.get("output_format", "parquet") != "parquet"


def _damage_without_sizes(folder: Location) -> str | None:
    """A manifest of release 0.1.0 names no files, but on a disk each has left a checksum file."""
    files = folder.walk()
    for checksum in folder.children():
        if (named := re.fullmatch(r"\.(part-.*)\.crc", checksum.name)) and not (folder / named[1]).exists():
            return f"The file {folder / named[1]} is missing."
    for file in files:
        with file.location.open() as opened:
            opened.seek(max(0, file.size - 4))
            if opened.read(4) != b"PAR1":
                return f"The file {file.location} is cut off."
    return None if files else f"The part files of {folder} are missing."


def current_files(roots: list[Location], walked: Collection[Listed], shown: list[Listed]) -> list[Listed]:
    """`shown`, but of an output on an object store that a run is replacing, the files in its manifest.

    `walked` is all that lies below the roots, hidden or not.
    """
    if not roots[0].on_object_store:
        return shown
    marks = [
        mark
        for mark in (file.location for file in walked if file.location.name == UNFINISHED)
        # An output may hide inside its job's input.
        if not any(
            is_side_file(name) for at in roots if at.holds(mark) for name in mark.below(at).split("/")[:-1]
        )
    ]
    marks += [at for root in roots if root.name in TABLE_NAMES for at in root.ancestors[0].children()]
    for folder in {mark.ancestors[0] for mark in marks if mark.name == UNFINISHED}:
        with suppress(InputError):  # another program's manifest, or a damaged one
            stored = StoredOutput(folder)
            tables = stored.manifest["tables"] if stored.exists else {}
            named = {folder / name / file for name in tables for file in tables[name].get("files", ())}
            if not stored.exists or "side_files" in stored.manifest:  # release 0.1.0 named no files
                shown = [file for file in shown if not folder.holds(file.location)]
            shown += [file for file in walked if file.location in named]
    return shown


def staging_prefix(output: Location) -> str:
    return f".{output.name}.staging-"


def staging_folders(output: Location) -> list[Location]:
    return [at for at in output.ancestors[0].children() if at.name.startswith(staging_prefix(output))]


def _published(output: Location) -> StoredOutput:
    """Between the two renames of a swap, or after a kill there, that is the output that was moved aside."""
    if not (stored := StoredOutput(output)).exists and not output.on_object_store:
        with suppress(InputError, PermissionError):
            asides = (StoredOutput(folder / "old") for folder in staging_folders(output))
            return next((aside for aside in asides if aside.exists), StoredOutput(output))
    return stored


def open_output(spark: "SparkSession | None", path: str | os.PathLike[str]) -> StoredOutput:
    if os.fspath(path).startswith(CATALOG_PREFIX):
        raise InputError(f"{path} keeps its side files in a folder. Name the one that was its --artifacts.")
    stored = _published(locate(spark, path))
    stored.whole_manifest  # noqa: B018  (a newer format is refused before any side file is read)
    return stored


def days_found(spark: "SparkSession | None", template: str, placeholder: str) -> list[str]:
    """The dates, newest first, that may have an output, or a held one, at the template's path."""
    end = template.rindex(placeholder)
    dated_part = template[:end] + template[end:].partition("/")[0]
    folders = locate(spark, dated_part.replace(placeholder, "????-??-??"))
    matches = folders.matches() + folders.beside(f".{folders.name}.*").matches()  # held, or being swapped
    return sorted({day for at in matches for day in re.findall(r"\d{4}-\d\d-\d\d", at.name)}, reverse=True)


def newest_before(spark: "SparkSession", template: str, date: datetime.date) -> str | None:
    """The path with `{previous}` filled in by the newest earlier date that has a complete output."""
    for day in days_found(spark, template, "{previous}"):
        path = template.replace("{previous}", day)
        location = locate(spark, path)
        # The path may lead one step into an output, as to the `columns` of stats.
        if day < date.isoformat() and (
            _published(location).exists or (location.exists() and StoredOutput(location.ancestors[0]).exists)
        ):
            return path
    return None
