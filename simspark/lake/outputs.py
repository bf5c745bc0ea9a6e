"""Opening a published output: its manifest, side files and tables."""

import datetime
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from simspark.errors import InputError
from simspark.lake.locations import Location, locate

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

MANIFEST, REPORT_FILE, TITLES_FILE = "_manifest.json", "_report.html", "_titles.arrow"
FORMAT_VERSION = 1
WRITER = "simspark"
CATALOG_PREFIX = "table:"


@dataclass(frozen=True)
class StoredOutput:
    """An output folder. It `exists` once it is complete, which its manifest shows."""

    location: Location

    @property
    def path(self) -> str:
        return self.location.path

    @cached_property
    def exists(self) -> bool:
        return (self.location / MANIFEST).exists()

    @cached_property
    def manifest(self) -> Mapping[str, Any]:
        try:
            manifest = json.loads(self.read_bytes(MANIFEST))
        except (json.JSONDecodeError, UnicodeDecodeError):
            manifest = None
        if not isinstance(manifest, dict) or manifest.get("written_by") != WRITER:
            raise InputError(f"{self.location / MANIFEST} is damaged or not simspark's. Name another folder.")
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {manifest['format_version']}, and this simspark reads up to "
                f"{FORMAT_VERSION}. Upgrade simspark."
            )
        return manifest

    def read_bytes(self, name: str) -> bytes:
        """A side file, such as `_model/model.json`."""
        if not self.exists:
            raise InputError(f"{self.path} is not a simspark output: it has no {MANIFEST}. Check the path.")
        if not (file := self.location / name).exists():
            raise InputError(f"{self.path} has no {name}: it is the output of {self.manifest['kind']}.")
        return file.read_bytes()

    def tables(self, spark: "SparkSession") -> dict[str, "DataFrame"]:
        """By subfolder. The manifest's schemas save Spark the job of finding them."""
        from pyspark.sql.types import StructType

        return {
            name: spark.table(table["catalog"])
            if "catalog" in table
            else spark.read.schema(StructType.fromJson(table["schema"])).parquet(
                (self.location / name).pattern
            )
            for name, table in self.manifest["tables"].items()
        }


def open_output(spark: "SparkSession | None", path: str | os.PathLike[str]) -> StoredOutput:
    if os.fspath(path).startswith(CATALOG_PREFIX):
        raise InputError(f"{path} keeps its side files in a folder. Name the one that was its --artifacts.")
    stored = StoredOutput(locate(spark, path))
    if stored.exists:
        stored.manifest  # noqa: B018  (a newer format is refused before any side file is read)
    return stored


def newest_before(spark: "SparkSession", template: str, date: datetime.date) -> str | None:
    """The path with `{previous}` filled in by the newest earlier date that has a complete output."""
    end = template.rindex("{previous}")
    dated_part = template[:end] + template[end:].partition("/")[0]
    days = {
        day
        for match in locate(spark, dated_part.replace("{previous}", "????-??-??")).matches()
        for day in re.findall(r"\d{4}-\d\d-\d\d", match.name)
        if day < date.isoformat()
    }
    for day in sorted(days, reverse=True):
        path = template.replace("{previous}", day)
        location = locate(spark, path)
        # The path may lead one step into an output, as to the `columns` of stats.
        if location.exists() and any((at / MANIFEST).exists() for at in (location, location.ancestors[0])):
            return path
    return None
