"""What `--merge` may fold together: the same columns, and rows that it has not seen."""

import hashlib
import re
from urllib.parse import quote

from simspark.errors import InputError
from simspark.names import folded
from simspark.numerics.columns import Kind
from simspark.spark.cluster import is_classic
from simspark.spark.private import is_bare_read
from simspark.spark.table import Table
from simspark.stats.moments import TableSummary
from simspark.stats.options import StatsOptions
from simspark.storage.fs.locations import Listed, LocalLocation
from simspark.storage.read.fingerprints import input_files


def cells_fingerprint(summary: TableSummary) -> str:
    """The same for the same cells, under any name, format, row order or partitioning."""
    return "cells:" + _digest([(column.count, column.missing, column.checksum) for column in summary.columns])


def file_fingerprints(table: Table) -> list[str]:
    """One for each file that is read whole, to catch a day that a glob already took."""
    is_known = table.files or table.direct or (is_classic(table.spark) and is_bare_read(table.df))
    is_whole = is_known and not table.is_filtered
    return ["file:" + _digest(_identity(file)) for file in input_files(table)] if is_whole else []


def _identity(file: Listed) -> tuple[str, int, int]:
    if isinstance(file.location, LocalLocation):  # stored moments have the path as Spark's URIs spell it
        return re.sub(r'[ "#%<>?[\\\]^`{|}]', lambda sign: quote(sign[0]), file.location.path), *file[1:]
    # A store tells a listing the milliseconds, and a request for one file only the seconds.
    return file.location.path.partition(":")[2], file.size, file.modified // 10**9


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
