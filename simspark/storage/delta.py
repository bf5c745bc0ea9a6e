"""Delta folders without Spark's connector: `deltalake` reads and writes the log, and Spark the rows."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql.types import StructType

from simspark.errors import InputError, LostRaceError
from simspark.storage.fs.locations import Listed, Location
from simspark.storage.fs.stores import refusals_explained

LOG = "_delta_log"
# Deletion vectors and column mapping are refused only where they are in use.
_READER_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}


@dataclass(frozen=True)
class Snapshot:
    """The current version of a table."""

    root: Location
    version: int
    schema: StructType
    files: list[Listed]


def snapshot(root: Location) -> Snapshot:
    """Refuses a table whose rows are not simply those of its current files."""
    table = open_log(root)
    added = pa.table(table.get_add_actions())
    paths = [unquote(path) for path in added["path"].to_pylist()]
    columns = table.metadata().partition_columns
    folders = "".join(f"{re.escape(column)}=[^/]*/" for column in columns)
    features = table.protocol().reader_features or ()
    # An older deltalake does not say which files have deletion vectors.
    told = "deletion_vector" in added.column_names
    vectors = len(added["deletion_vector"].drop_null()) if told else "deletionVectors" in features
    unread = {
        "deletion vectors (REORG TABLE ... APPLY (PURGE) removes them)": vectors,
        "column mapping": table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none",
        "files outside its folder": any(re.match(r"\w+:/|/", path) for path in paths),
        "partitions without folders": columns
        and not all(re.fullmatch(f"{folders}[^/]+", at) for at in paths),
    } | {f"the feature {name}": name not in _READER_FEATURES for name in features}
    if reason := next(filter(unread.get, unread), None):
        raise InputError(
            f"The Delta table {root} has {reason}, which only Spark's Delta connector reads. "
            "Add the connector (spark.jars.packages)."
        )
    sizes, times = (added[name].to_pylist() for name in ("size_bytes", "modification_time"))
    files = [
        Listed(root / path, size, time * 10**6)
        for path, size, time in sorted(zip(paths, sizes, times, strict=True))
    ]
    schema = StructType.fromJson(json.loads(table.schema().to_json()))
    return Snapshot(root, table.version(), schema, files)


def overwrite(root: Location, schema: StructType, files: Mapping[Listed, int], run: str) -> None:
    """One commit that makes these files, with so many rows each, the whole table."""
    deltalake = library()
    from deltalake import transaction

    added = [
        transaction.AddAction(at.below(root), size, {}, time // 10**6, True, json.dumps({"numRecords": rows}))
        for (at, size, time), rows in files.items()
    ]
    columns = deltalake.Schema.from_json(schema.json())
    note: dict[str, Any] = {"commit_properties": transaction.CommitProperties({"simspark.run": run})}
    try:
        with refusals_explained(root):
            if deltalake.DeltaTable.is_deltatable(*reaching(root).values()):
                open_log(root).create_write_transaction(added, "overwrite", columns, **note)
            else:
                transaction.create_table_with_add_actions(
                    schema=columns, add_actions=added, **reaching(root), **note
                )
    except deltalake.exceptions.CommitFailedError as error:
        raise LostRaceError(f"The Delta table {root} refused tonight's commit: {error}") from None


def has_commit(root: Location, run: str) -> bool:
    if not (root / LOG).walk():
        return False
    table = open_log(root)
    return any(commit.get("simspark.run") == run for commit in table.history()) or run in str(
        table.file_uris()
    )


def check_reachable(root: Location) -> None:
    """Spark's credentials are not always those of `deltalake`, so try them before the work."""
    with refusals_explained(root):
        library().DeltaTable.is_deltatable(*reaching(root).values())


def library() -> Any:
    try:
        import deltalake
    except ImportError:
        raise InputError("A Delta folder needs the extra `delta`: pip install 'deltalake>=1.0'.") from None
    return deltalake


def open_log(root: Location) -> Any:
    deltalake = library()
    try:
        with refusals_explained(root):
            return deltalake.DeltaTable(**reaching(root))
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"Cannot read the Delta log of {root}: {str(error).splitlines()[0]}") from None


def reaching(root: Location) -> dict[str, Any]:
    """The arguments with which `deltalake` reaches a folder: it has an S3 client of its own."""
    if not root.path.startswith("s3"):
        return {"table_uri": root.path}
    settings = root.s3_settings()
    if endpoint := settings.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL"):
        settings["AWS_ENDPOINT_URL"] = endpoint if "://" in endpoint else f"https://{endpoint}"
        settings["AWS_ALLOW_HTTP"] = str(endpoint.startswith("http://")).lower()
    return {"table_uri": re.sub("^s3[an]", "s3", root.path), "storage_options": settings}
