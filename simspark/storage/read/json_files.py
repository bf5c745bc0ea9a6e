"""JSON Lines and JSON arrays. Spark infers one schema from all of their records."""

import logging
import re
from collections import deque
from collections.abc import Sequence
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.spark.columns import column, quoted
from simspark.storage.fs.locations import in_parallel
from simspark.storage.read.listing import DataFile, load, plain_path
from simspark.storage.read.roles import Roles
from simspark.storage.read.text.blocks import decompressed
from simspark.storage.read.unifying import Alike

log = logging.getLogger(__name__)

_MALFORMED = "__simspark_malformed"
_KEY = re.compile(rb'"([^"]+)"\s*:')
# One object for the whole table, as pandas writes by column (its default), by index, split or with a schema.
_WHOLE_TABLE = re.compile(
    rb'\{\s*("[^"]*"\s*:\s*\{\s*)?"\d+"\s*:|\{\s*"(columns"\s*:\s*\[|schema"\s*:\s*\{\s*"fields")'
)


def open_json(spark: SparkSession, files: list[DataFile]) -> list[Alike]:
    spelled: dict[bytes, bytes] = {}
    alike: dict[tuple[bool, frozenset[bytes]], list[DataFile]] = {}
    for file, head in zip(files, in_parallel(_head, files, files[0].location), strict=True):
        # Spark takes `ID` and `id` for one column, and then reads only one of the two.
        respelled = {key for key in _KEY.findall(head) if spelled.setdefault(key.lower(), key) != key}
        alike.setdefault((head.startswith(b"["), frozenset(respelled)), []).append(file)
    groups = []
    for (is_array, _), own in alike.items():
        try:
            df = load(spark, own, format="json", multiLine=is_array, columnNameOfCorruptRecord=_MALFORMED)
        except Exception:
            for file in own:  # Spark does not say which compressed file is cut off
                with file.location.open() as source:
                    deque(decompressed(source, file.path), 0)
            raise
        if _MALFORMED in df.columns:
            _refuse_malformed(spark, own, is_array)
        groups.append(Alike(df.schema.fields, own, {"mode": "FAILFAST", "multiLine": is_array}))
    return groups


def _head(file: DataFile) -> bytes:
    with file.location.open() as source:
        head = next(decompressed(source, file.path, 1 << 16), b"").lstrip(b"\xef\xbb\xbf \t\r\n")
    if _WHOLE_TABLE.match(head) and b"\n{" not in head:
        raise InputError(
            f"{file.path} holds the whole table as one object, a layout that is not read. Save an object "
            "for each row: in pandas, to_json(orient='records', lines=True)."
        )
    return head[:2000]


def _refuse_malformed(spark: SparkSession, files: list[DataFile], is_array: bool) -> None:
    schema = f"{_MALFORMED} string, {_MALFORMED}_other string"  # Spark will not read the first alone
    df = load(spark, files, schema, format="json", multiLine=is_array, columnNameOfCorruptRecord=_MALFORMED)
    found = df.where(F.col(_MALFORMED).isNotNull()).select("_metadata.file_path", "*").first()
    place = f"{unquote(found[0])} holds {found[1][:80]!r}" if found else f"{files[0].path} is malformed"
    raise InputError(
        f"{place}, which is cut off or not JSON. Each line of a JSON Lines file is one whole object."
    )


def compare_json_files(spark: SparkSession, groups: Sequence[Alike], roles: Roles) -> int:
    """Name the files that lack a needed column or differ in its type, and count the rows."""
    rows, columns = 0, dict[tuple[str, ...], list[str]]()
    numbers: dict[str, dict[bool, str]] = {}
    for group in groups:
        df: DataFrame = load(spark, group.files, T.StructType(group.fields), format="json", **group.options)
        needed = [own.name for own in group.fields if roles.needs(own.name)]
        texts = [
            name for name in needed if df.schema[name].dataType == T.StringType() and roles.of(name) != "text"
        ]
        counts = [F.count(column(name)) for name in needed]
        counts += [F.count(F.expr(f"try_cast({quoted(name)} as double)")) for name in texts]
        by_path = {plain_path(file.path): file for file in group.files}
        for address, count, *found in sorted(
            df.groupBy("_metadata.file_path").agg(F.count("*"), *counts).collect()
        ):
            file, present = by_path[plain_path(unquote(address))], dict(zip(needed, found, strict=False))
            rows += count
            columns.setdefault(("", *filter(present.get, needed), *file.partition), []).append(file.path)
            for name, numeric in zip(texts, found[len(needed) :], strict=True):
                if present[name]:
                    numbers.setdefault(name, {}).setdefault(numeric == present[name], file.path)
    roles.check_columns(list(columns.items()))
    for name, paths in numbers.items():
        if len(paths) > 1:
            log.warning(
                "Column %r is read as text: it has numbers in %s but text in %s.",
                *(name, paths[True], paths[False]),
            )
    return rows
