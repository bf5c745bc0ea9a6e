"""What `--merge` may fold together: the same columns, and rows that it has not seen."""

import hashlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

from pyspark.sql import DataFrame

from simspark.commands.stats.options import StatsOptions
from simspark.errors import InputError
from simspark.moments.columns import Kind
from simspark.moments.table import TableSummary
from simspark.names import folded
from simspark.spark.cluster import is_classic
from simspark.spark.private import analyzed_plan


def content_fingerprint(summary: TableSummary) -> str:
    """The same for the same cells, under any name, format, row order or partitioning."""
    return "cells:" + _digest([(column.count, column.missing, column.checksum) for column in summary.columns])


def file_fingerprints(df: DataFrame, where: str | None) -> list[str]:
    """One for each file that is read whole from a mounted disk, to catch a day that a glob already took."""
    if where is not None or not _is_bare_read(df):
        return []
    found = []
    for address in map(urlparse, sorted(df.inputFiles())):
        with suppress(OSError):
            if address.scheme == "file":
                status = Path(unquote(address.path)).stat()
                found.append("file:" + _digest((address.path, status.st_size, status.st_mtime_ns)))
    return found


def _is_bare_read(df: DataFrame) -> bool:
    return is_classic(df) and analyzed_plan(df).nodeName() == "LogicalRelation"


def check_new(earlier: TableSummary, fingerprints: list[str]) -> None:
    if seen := set(fingerprints) & set(earlier.inputs):
        what = "These very rows" if any(mark.startswith("cells:") for mark in seen) else "Files of this input"
        raise InputError(
            f"{what} are already in the output of --merge, and would count twice. "
            "Give only new rows, or merge into an output from before them."
        )


def check_mergeable(earlier: TableSummary, kinds: dict[str, Kind], options: StatsOptions) -> None:
    names = [column.name for column in earlier.columns]
    if [folded(name) for name in kinds] != [folded(name) for name in names]:
        raise InputError(
            f"--columns must be those of the output of --merge: {', '.join(names)}. Leave --columns out."
        )
    if options.columns_only != (earlier.pairs is None):
        state, fix = ("with", "Add") if earlier.pairs is None else ("without", "Drop")
        raise InputError(f"The output of --merge was made {state} --columns-only. {fix} it here too.")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
