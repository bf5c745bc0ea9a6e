"""From a table as people keep it to the plain columns that a command's options name."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import getitem

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.cells import AROUND_VECTOR, WITHIN_VECTOR
from simspark.errors import InputError
from simspark.names import columns_behind, folded
from simspark.options.base import Options, named
from simspark.spark.columns import column, resolve
from simspark.spark.failures import refusal
from simspark.spark.source import source_of, with_source


def shaped(df: DataFrame, options: Options, table: str = "input") -> DataFrame:
    """The same object where nothing needs doing. `table` is the option that holds a second table."""
    id_, over, value, time, vector = (
        getattr(options, key, None) for key in ("id", "over", "value", "time", "vector")
    )
    over = over if table == "input" else None
    parts = [part.strip() for part in over.split(",")] if over and "," in over and not _type(df, over) else []
    for name in (*options.wanted(table).names, *parts, *named(id_)):
        df = with_field(df, name)
    if parts:
        df = _changed(df, str(over), _key(df, resolve(df, parts).values()))
    if table in ("input", "against") and _type(df, vector) == T.StringType():
        [own] = resolve(df, named(vector)).values()
        numbers = F.regexp_replace(column(own), AROUND_VECTOR, "")
        df = _changed(df, own, F.when(numbers != "", F.split(numbers, WITHIN_VECTOR)))
    arrays = [name for name in named(id_, over, value, time) if isinstance(_type(df, name), T.ArrayType)]
    if over and {id_, over} & set(arrays):
        df = _one_row_per_item(df, list(resolve(df, arrays).values()))
    return df


def _type(df: DataFrame, name: str | None) -> T.DataType | None:
    return next((own.dataType for own in df.schema if name and folded(own.name) == folded(name)), None)


def _changed(df: DataFrame, name: str, cells: Column) -> DataFrame:
    """The same rows, whose other columns Python may still read itself."""
    source = source_of(df)
    source = source and replace(source, columns=set(source.columns) - {name})
    return with_source(df.withColumn(name, cells), source)


def with_field(df: DataFrame, name: str) -> DataFrame:
    """A column named `product.id` for the field `id` of `product`."""
    parent, *others = columns_behind(name, df.columns) if "." in name else [name]
    if others or parent == name or isinstance(_type(df, parent), T.AtomicType):
        return df
    cells = reduce(getitem, name[len(parent) + 1 :].split("."), column(resolve(df, [parent])[parent]))
    try:
        df = _changed(df, name, cells)
        df.schema  # noqa: B018  (Connect analyses lazily)
    except AnalysisException as error:
        raise InputError(f"There is no field {name!r}: {str(error).strip().splitlines()[0]}") from None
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
    """The first array has the ids, and any other a value for each. An empty one is a row without an id."""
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
