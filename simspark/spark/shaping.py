"""From a table as people keep it to the plain columns that a command's options name."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.cells import AROUND_VECTOR, WITHIN_VECTOR
from simspark.errors import InputError
from simspark.names import columns_behind, folded, is_saved_index
from simspark.options.base import Options, named
from simspark.spark.columns import column, resolve
from simspark.spark.failures import refusal
from simspark.spark.source import source_of, with_source

log = logging.getLogger(__name__)


def prepared(df: DataFrame, options: Options, table: str = "input") -> DataFrame:
    """The same object where nothing needs doing. `table` is the option that holds a second table."""
    names = options.wanted(table).names
    id_, over, value, time, vector = (
        getattr(options, key, None) for key in ("id", "over", "value", "time", "vector")
    )
    if table == "input":
        mentions = [*names, getattr(options, "where", None) or ""]
        df = _without_saved_index(df, mentions, getattr(options, "carries_columns", False))
    parts = _parts(df, over) if table == "input" and over else []
    df = _with_fields(df, [*names, *parts, *named(id_)])
    if parts:
        df = _changed(df, {str(over): _key(df, resolve(df, parts).values())})
    if table in ("input", "against") and _type(df, vector) == T.StringType():
        own = resolve(df, [str(vector)])[str(vector)]
        numbers = F.regexp_replace(column(own), AROUND_VECTOR, "")
        df = _changed(df, {own: F.when(numbers != "", F.split(numbers, WITHIN_VECTOR))})
    if table == "input" and over and isinstance(_type(df, id_), T.ArrayType):
        arrays = [name for name in named(id_, value, time) if isinstance(_type(df, name), T.ArrayType)]
        df = _one_row_per_item(df, list(resolve(df, arrays).values()))
    return df


def _type(df: DataFrame, name: str | None) -> T.DataType | None:
    return next((own.dataType for own in df.schema if name and folded(own.name) == folded(name)), None)


def _changed(df: DataFrame, columns: dict[str, Column], dropped: Iterable[str] = ()) -> DataFrame:
    """The same rows, whose other columns Python may still read itself."""
    source = source_of(df)
    source = source and replace(source, columns=set(source.columns) - {*columns, *dropped})
    return with_source((df.withColumns(columns) if columns else df).drop(*dropped), source)


def _without_saved_index(df: DataFrame, mentions: list[str], is_carried: bool) -> DataFrame:
    present = df.columns
    indexes = [
        own.name
        for own in df.schema
        if is_saved_index(own.name, present) and isinstance(own.dataType, T.IntegralType)
        if len(present) > 1 and not any(folded(own.name) in mention.casefold() for mention in mentions)
    ]
    if not indexes:
        return df
    log.info("Not measured, as it is a saved index: %s. Name it to use it.", ", ".join(indexes))
    if is_carried:
        return _changed(df, {name: column(name).cast("string") for name in indexes})
    return _changed(df, {}, indexes)


def _parts(df: DataFrame, key: str) -> list[str]:
    return [part.strip() for part in key.split(",")] if "," in key and _type(df, key) is None else []


def _with_fields(df: DataFrame, names: list[str]) -> DataFrame:
    """A column named `product.id` for the field `id` of `product`."""
    for name in names:
        parent, *others = columns_behind(name, df.columns) if "." in name else [name]
        if not others and parent != name and not isinstance(_type(df, parent), T.AtomicType):
            path = name[len(parent) + 1 :].split(".")
            try:
                df = _changed(
                    df,
                    {
                        name: reduce(
                            lambda cells, key: cells[key], path, column(resolve(df, [parent])[parent])
                        )
                    },
                )
                df.schema  # noqa: B018  (Connect analyses lazily)
            except AnalysisException as error:
                raise InputError(
                    f"There is no field {name!r}: {str(error).strip().splitlines()[0]}"
                ) from None
    return df


def _key(df: DataFrame, names: Iterable[str]) -> Column:
    """The cells joined by commas, and null where any is missing."""
    texts = []
    for name in names:
        kind, cells = df.schema[name].dataType, column(name)
        if not isinstance(kind, T.AtomicType):
            raise InputError(f"Column {name!r} is {kind.simpleString()}, and cannot be part of --over.")
        if isinstance(kind, T.StringType | T.BinaryType):  # ("a,b", "c") is not ("a", "b,c")
            cells = F.hex(cells) if kind == T.BinaryType() else F.regexp_replace(cells, r"([\\,])", r"\\$1")
        if isinstance(kind, T.FloatType | T.DoubleType):
            cells = F.when(~F.isnan(cells), cells + 0.0)
        texts += [F.lit(","), cells.cast("string")]
    return F.concat(*texts[1:])


def _one_row_per_item(baskets: DataFrame, arrays: list[str]) -> DataFrame:
    """The first array has the ids, and any other a value for each. An empty basket is a row without an id."""
    ids, *others = map(column, arrays)
    items = F.arrays_zip(*(column(name).alias(str(at)) for at, name in enumerate(arrays)))
    for name, values in zip(arrays[1:], others, strict=True):
        fault = refusal(
            f"A row's arrays {arrays[0]!r} and {name!r} differ in length. Give each item a value."
        )
        items = F.when(
            F.coalesce(F.array_size(ids), F.lit(0)) == F.coalesce(F.array_size(values), F.lit(0)), items
        ).otherwise(fault)
    rows = baskets.withColumn("__simspark_item", F.explode_outer(items))
    rows = rows.withColumns({name: F.col("__simspark_item")[str(at)] for at, name in enumerate(arrays)})
    source = source_of(baskets)
    return with_source(rows.drop("__simspark_item"), source and replace(source, listed_rows=None, columns=()))
