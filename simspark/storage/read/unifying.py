"""Parquet, ORC and JSON files as one table: one schema for all of them, and Spark's reader under it."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.names import folded
from simspark.spark.columns import column
from simspark.storage.read.listing import DataFile, load
from simspark.storage.read.partitions import folder_value, hive_base, key_heights
from simspark.storage.read.roles import Roles
from simspark.storage.read.schemas import matched, only_fields, widened, writable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alike:
    """Files that store the same columns in the same types."""

    fields: list[T.StructField]
    files: list[DataFile]
    options: Mapping[str, str | bool] = field(default_factory=dict)  # of Spark's reader


def without_null_columns(
    groups: list[Alike], null_columns: Callable[[list[DataFile], Collection[str]], list[set[str]]]
) -> list[Alike]:
    """Where files disagree on a type, one that has only nulls there has no say."""
    kinds: dict[str, set[str]] = {}
    for own in (own for group in groups for own in group.fields):
        kind = re.sub(r"\b(tiny|small|big)int|_ntz", "", own.dataType.simpleString()) or "int"
        kinds.setdefault(folded(own.name), set()).update({kind} - {"void"})
    if not (disputed := {name for name, each in kinds.items() if len(each) > 1}):
        return groups
    split = []
    for group in groups:
        by_nulls: dict[frozenset[str], list[DataFile]] = {}
        for file, nulls in zip(group.files, null_columns(group.files, disputed), strict=True):
            by_nulls.setdefault(frozenset(nulls), []).append(file)
        for names, files in by_nulls.items():
            fields = [
                T.StructField(own.name, T.NullType()) if own.name in names else own for own in group.fields
            ]
            split.append(Alike(fields, files, group.options))
    return split


def unified(groups: list[Alike], of_folders: T.StructType, roles: Roles) -> T.StructType:
    """A column that cannot have one type is an error if the job needs it, and otherwise left out."""
    fields: dict[str, T.StructField] = {}
    seen: dict[str, list[tuple[T.DataType, str]]] = {}
    faults: dict[str, str] = {}
    for group in groups:
        path, counts = group.files[0].path, Counter(folded(own.name) for own in group.fields)
        for own in group.fields:
            known = fields.setdefault(name := folded(own.name), T.StructField(own.name, T.NullType()))
            if counts[name] > 1:
                faults[name] = f"occurs twice in {path}"
            kind = only_fields(own.dataType, roles.fields(name))
            try:
                known.dataType = widened(known.dataType, kind)
            except TypeError:
                faults.setdefault(name, _clash(kind, path, seen.get(name, [])))
            seen.setdefault(name, []).append((kind, path))
    for name, fault in faults.items():
        sentence = f"Column {fields[name].name!r} {fault}"
        if roles.needs(name):
            raise InputError(
                f"{sentence}. Give it one name and one type in all files, or name other columns."
            )
        if roles.of(name) == "carried":
            log.warning("%s, so it is not copied to the output.", sentence)
        del fields[name]
    for own in of_folders:
        if fields.setdefault(folded(own.name), own).dataType == T.NullType():
            fields[folded(own.name)] = own
    return writable(T.StructType(list(fields.values())))  # type: ignore[return-value]


def _clash(kind: T.DataType, path: str, earlier: list[tuple[T.DataType, str]]) -> str:
    for other, other_path in reversed(earlier):
        try:
            widened(kind, other)
        except TypeError:
            return f"is {other.simpleString()} in {other_path} but {kind.simpleString()} in {path}"
    return f"is {kind.simpleString()} in {path}, and Spark has no type that holds it with the rest"


def spark_table(spark: SparkSession, format: str, groups: list[Alike], schema: T.StructType) -> DataFrame:
    """Files of one schema, in folders of one pattern, are one plain read of Spark's."""
    wanted, parts = {folded(name) for name in schema.names}, []
    for group in groups:
        by_folders: dict[tuple[tuple[str, int], ...], list[DataFile]] = {}
        for file in group.files:
            by_folders.setdefault(tuple(key_heights(file).items()), []).append(file)
        for files in by_folders.values():
            heights, base = key_heights(files[0]), hive_base(files)
            inside = wanted - set(map(folded, heights))
            stored = [
                own for own in group.fields if folded(own.name) in inside and own.dataType != T.NullType()
            ]
            own = T.StructType([*stored, *(T.StructField(key, T.StringType()) for key in heights)])
            df = load(
                spark,
                files,
                own if base else T.StructType(stored),
                format=format,
                basePath=base,
                **group.options,
            )
            if heights and not base:
                df = df.withColumns({key: folder_value(height) for key, height in heights.items()})
            if own != schema or df.columns != schema.names:
                df = df.select(matched(column, own, schema, files[0].path))
            parts.append(df)
    return reduce(lambda one, other: one.union(other), parts)
