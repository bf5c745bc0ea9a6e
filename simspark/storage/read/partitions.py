"""`key=value` folders: the types of their columns, and the folders that `--where` leaves."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.spark.columns import column
from simspark.spark.in_memory import to_spark
from simspark.spark.private import conjuncts, is_deterministic
from simspark.storage.read.listing import NULL_FOLDER, DataFile

_ROW = "__simspark_folder"


def folder_values(files: Sequence[DataFile]) -> dict[str, pa.Array]:
    """For each key, each file's text."""
    keys = dict.fromkeys(key for file in files for key in file.partition)
    return {key: pa.array([file.partition.get(key) for file in files], pa.string()) for key in keys}


def key_heights(file: DataFile) -> dict[str, int]:
    """For each key, its folder's place from the end of the path, where the file's name is 1."""
    names = file.path.split("/")
    places = {
        unquote(name.partition("=")[0]).casefold(): len(names) - at
        for at, name in enumerate(names[:-1])
        if "=" in name
    }
    return {key: places[key.casefold()] for key in file.partition}


def hive_base(files: Sequence[DataFile]) -> str | None:
    """The one folder below which these files have nothing but their keys' folders, as Spark needs it."""
    folders = "".join(f"/{re.escape(key)}=[^/]+" for key in files[0].partition)
    pattern = re.compile(f"(.*){folders}/[^/]+")
    bases = {found and found[1] for found in (pattern.fullmatch(file.location.address) for file in files)}
    return bases.pop() if folders and len(bases) == 1 else None


def folder_value(height: int) -> Column:
    """From each row's path, for the layouts in which Spark does not find the folders."""
    text = F.regexp_replace(F.element_at(F.split("_metadata.file_path", "/"), -height), "^[^=]*=", "")
    for _ in ("as an address", "as a folder's name"):  # it is escaped twice, and a plus is no space
        text = F.url_decode(
            F.regexp_replace(F.regexp_replace(text, r"%(?!\p{XDigit}{2})", "%25"), r"\+", "%2B")
        )
    return F.when(~text.isin("", NULL_FOLDER), text)


def typed(texts: pa.Array) -> pa.Array:
    """Numbers, dates or times only where each spells back the same: 007 and 1.10 stay text."""
    distinct = texts.unique().drop_null()
    for kind in (
        (pa.int32(), pa.int64(), pa.float64(), pa.date32(), pa.timestamp("us")) if len(distinct) else ()
    ):
        with suppress(pa.ArrowInvalid):
            if list(map(str, distinct.cast(kind).to_pylist())) == distinct.to_pylist():
                return texts.cast(kind)
    return texts


def pruned(
    spark: SparkSession,
    files: list[DataFile],
    values: dict[str, pa.Array],
    where: str | None,
    types: Mapping[str, T.DataType] = {},
) -> tuple[list[DataFile], list[int]]:
    """The files that may hold rows that pass, and the conjuncts of `where` that all of their rows pass.

    Spark casts the values to `types` as it does when it reads, so a time is in the session's zone.
    """
    decided, parts = [], []
    with suppress(PySparkException):  # it is refused when it is applied
        parts = conjuncts(spark, where) if where and values else []
    for number, (part, names) in enumerate(parts):
        keys = [key for key in values if key.lower() in names]
        if not keys or len(keys) < len(names):
            continue
        folders = to_spark(spark, pa.table({key: values[key] for key in keys} | {_ROW: range(len(files))}))
        cells = [column(key).cast(types[key]).alias(key) if key in types else column(key) for key in keys]
        with suppress(PySparkException):
            if not is_deterministic(passing := folders.select(*cells, _ROW).where(part)):
                continue
            # A file outside such folders may hold the column itself.
            outside = {at for at, file in enumerate(files) if not file.partition.keys() >= set(keys)}
            if not (kept := sorted({row[0] for row in passing.select(_ROW).collect()} | outside)):
                raise InputError(f"The input has no rows: none of its folders passes --where {where!r}.")
            decided += [] if outside else [number]
            files, values = [files[at] for at in kept], {key: each.take(kept) for key, each in values.items()}
    return files, decided
