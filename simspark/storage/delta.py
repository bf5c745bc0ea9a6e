"""Delta folders without Spark's connector: `deltalake` reads and writes the log, and Spark the rows."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql.types import StructType, TimestampNTZType

from simspark.errors import InputError, LostRaceError
from simspark.spark.columns import types_within
from simspark.storage.fs.locations import Listed, Location
from simspark.storage.fs.stores import refusals_explained

if TYPE_CHECKING:
    from deltalake import DeltaTable, Schema

LOG = "_delta_log"
# Deletion vectors and column mapping are refused only where they are in use.
_READER_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
# A protocol may name these without their being in use, which `_check_demands` looks at.
_WRITER_FEATURES = _READER_FEATURES | {
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "generatedColumns",
    "invariants",
    "variantType",
}
_COLUMN_RULES = ("generationExpression", "identity.", "invariants")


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
            "Add the connector (spark.jars.packages), with its extension and catalog."
        )
    sizes, times = (added[name].to_pylist() for name in ("size_bytes", "modification_time"))
    files = [
        Listed(root / path, size, modified * 10**6)
        for path, size, modified in sorted(zip(paths, sizes, times, strict=True))
    ]
    schema = StructType.fromJson(json.loads(table.schema().to_json()))
    return Snapshot(root, table.version(), schema, files)


def check_writable(root: Location) -> None:
    """Refuse a table that demands more of a writer than plain Parquet files with the schema's names."""
    with refusals_explained(root):  # Spark's credentials are not always those of `deltalake`
        if not library().DeltaTable.is_deltatable(*reaching(root).values()):
            return
    _check_demands(root, open_log(root))


def _check_demands(root: Location, table: "DeltaTable") -> None:
    settings, schema = table.metadata().configuration, table.schema().to_json()
    features = table.protocol().writer_features or ()
    demands = {
        "column mapping": settings.get("delta.columnMapping.mode", "none") != "none",
        "delta.appendOnly": settings.get("delta.appendOnly", "").lower() == "true",
        "constraints": any(key.startswith("delta.constraints.") for key in settings),
        "generated, identity or checked columns": any(f'"delta.{key}' in schema for key in _COLUMN_RULES),
        "partitions": bool(table.metadata().partition_columns),
    } | {f"the feature {name}": name not in _WRITER_FEATURES for name in features}
    if reason := next(filter(demands.get, demands), None):
        raise InputError(
            f"The Delta table {root} has {reason}, which simspark cannot keep to, so it is left as it is. "
            "Choose another folder, or write it as table:NAME with Spark's Delta connector."
        )


def table_schema(root: Location, schema: StructType) -> "Schema":
    """Refuses the types that would need more of the table's protocol than `overwrite` adds."""
    for field in schema:
        try:
            library().Schema.from_json(StructType([field]).json())
            fits = not {"variant", "void"} & {kind.typeName() for kind in types_within(field.dataType)}
        except ValueError:
            fits = False
        if not fits:
            raise InputError(
                f"The Delta table {root} cannot hold the column {field.name!r}, of type "
                f"{field.dataType.simpleString()}. Leave it out of the input, or write Parquet."
            )
    return library().Schema.from_json(schema.json())


def overwrite(
    root: Location,
    schema: StructType,
    files: Iterable[tuple[Location, int, int]],
    run: str,
    check_claim: Callable[[], None],
) -> None:
    """One commit that makes these files, each with its bytes and rows, the whole table.

    It fails if any other commit comes between the check of the claim and itself.
    """
    deltalake = library()
    from deltalake import transaction

    now = time.time_ns() // 10**6
    added = [
        transaction.AddAction(at.below(root), size, {}, now, True, json.dumps({"numRecords": rows}))
        for at, size, rows in files
    ]
    columns = table_schema(root, schema)
    once = transaction.CommitProperties({"simspark.run": run}, max_commit_retries=0)
    try:
        with refusals_explained(root):
            table = open_log(root) if deltalake.DeltaTable.is_deltatable(*reaching(root).values()) else None
            check_claim()
            if table is None:
                transaction.create_table_with_add_actions(
                    schema=columns, add_actions=added, commit_properties=once, **reaching(root)
                )
                return
            _check_demands(root, table)
            has_feature = "timestampNtz" in (table.protocol().reader_features or ())
            if TimestampNTZType() in types_within(schema) and not has_feature:
                # `deltalake` would change the schema and leave the protocol, which no reader accepts.
                table.alter.add_feature(deltalake.TableFeatures.TimestampWithoutTimezone, True)
                check_claim()
            table.create_write_transaction([*added], "overwrite", columns, commit_properties=once)
    except deltalake.exceptions.CommitFailedError as error:
        raise LostRaceError(f"The Delta table {root} refused tonight's commit: {error}") from None


def has_commit(root: Location, run: str) -> bool:
    if not (root / LOG).walk():
        return False
    table = open_log(root)
    return any(commit.get("simspark.run") == run for commit in table.history()) or run in str(
        table.file_uris()
    )


def library() -> ModuleType:
    try:
        import deltalake
    except ImportError:
        raise InputError("A Delta folder needs the extra `delta`: pip install 'deltalake>=1.0'.") from None
    return deltalake


def open_log(root: Location) -> "DeltaTable":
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
