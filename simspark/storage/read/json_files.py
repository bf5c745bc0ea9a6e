"""JSON Lines and JSON arrays. Spark infers one schema from all of their records."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import compress
from urllib.parse import unquote

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.spark.columns import column, quoted
from simspark.storage.fs.locations import in_parallel
from simspark.storage.read.absent_columns import check_columns
from simspark.storage.read.listing import DataFile, load, plain_path
from simspark.storage.read.roles import Roles, refuse_stray_text
from simspark.storage.read.text.blocks import decompressed
from simspark.storage.read.unifying import Alike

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


def check_json_files(spark: SparkSession, groups: Sequence[Alike], roles: Roles) -> int | None:
    """Refuse a renamed field, or numbers that a few cells have made text. Counts the rows it reads."""
    rows, columns = 0, list[tuple[DataFile, list[str]]]()
    for group in groups:
        names = [own.name for own in group.fields]
        texts = [
            own.name for own in group.fields if own.dataType == T.StringType() and roles.infers(own.name)
        ]
        if len(groups) == len(group.files) == 1 and not texts:
            return None
        df = load(spark, group.files, T.StructType(group.fields), format="json", **group.options)
        present = F.array(*(F.count(column(name)) for name in names))
        found = df.groupBy("_metadata.file_path").agg(F.count("*"), present, *map(_strays, texts)).collect()
        by_path = {plain_path(file.path): file for file in group.files}
        for address, count, cells, *_ in sorted(found):
            rows += count
            columns.append((by_path[plain_path(unquote(address))], list(compress(names, cells))))
        for at, name in enumerate(texts, 3):
            cells, strays, examples, widths, padded = zip(*(row[at] for row in found), strict=True)
            if any(examples) and not any(padded):
                example = min(filter(None, examples))[:80]
                refuse_stray_text(name, sum(cells), sum(strays), example, set().union(*widths))
    check_columns(filter(lambda each: each[1], columns), roles, omits_nulls=True)
    return rows


def _strays(name: str) -> Column:
    """A column's cells; those that are no numbers, and one of them; the numbers' digits; any leading zero."""
    cells = column(name)
    is_number = F.expr(f"try_cast({quoted(name)} as double)").isNotNull()
    stray, digits = F.when(~is_number, cells), F.when(cells.rlike(r"^\d+$"), F.length(cells)).otherwise(0)
    return F.struct(
        F.count(cells),
        F.count(stray),
        F.min(stray),
        F.collect_set(F.when(is_number, digits)),
        F.bool_or(cells.rlike(r"^0\d+$")),
    )
