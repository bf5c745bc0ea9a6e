"""From a table as people keep it to the plain columns that a command's options name."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import getitem

from pyspark.errors import AnalysisException
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.names import columns_behind, folded
from simspark.numerics.cells import AROUND_VECTOR, WITHIN_VECTOR
from simspark.options.base import Options, named
from simspark.spark.columns import column, resolve
from simspark.spark.failures import refusal
from simspark.spark.table import Table


def shaped(table: Table, options: Options, option: str = "input") -> Table:
    """The same object where nothing needs doing. `option` is the one that holds a second table."""
    id_, over, value, time, vector = (
        getattr(options, key, None) for key in ("id", "over", "value", "time", "vector")
    )
    over = over if option == "input" else None
    parts = (
        [part.strip() for part in over.split(",")] if over and "," in over and not _type(table, over) else []
    )
    for name in (*options.wanted(option).names, *parts, *named(id_)):
        table = with_field(table, name)
    if parts:
        table = table.with_column(str(over), _key(table, resolve(table, parts).values()))
    if option in ("input", "against") and _type(table, vector) == T.StringType():
        [own] = resolve(table, named(vector)).values()
        numbers = F.regexp_replace(column(own), AROUND_VECTOR, "")
        table = table.with_column(own, F.when(numbers != "", F.split(numbers, WITHIN_VECTOR)))
    action = getattr(options, "action", None) if option == "input" else None
    arrays = [
        name for name in named(id_, over, value, time, action) if isinstance(_type(table, name), T.ArrayType)
    ]
    if over and {id_, over} & set(arrays):
        table = _one_row_per_item(table, list(resolve(table, arrays).values()))
    return table


def _type(table: Table, name: str | None) -> T.DataType | None:
    return next((own.dataType for own in table.schema if name and folded(own.name) == folded(name)), None)


def with_field(table: Table, name: str) -> Table:
    """A column named `product.id` for the field `id` of `product`."""
    parent, *others = columns_behind(name, table.columns) if "." in name else [name]
    if others or parent == name or isinstance(_type(table, parent), T.AtomicType):
        return table
    cells = reduce(getitem, name[len(parent) + 1 :].split("."), column(resolve(table, [parent])[parent]))
    try:
        table = table.with_column(name, cells)
    except AnalysisException as error:
        raise InputError(f"There is no field {name!r}: {str(error).strip().splitlines()[0]}") from None
    return table


def _key(table: Table, names: Iterable[str]) -> Column:
    """The cells joined by commas, and null where any is missing."""
    texts = []
    for name in names:
        kind, cells = table.schema[name].dataType, column(name)
        if not isinstance(kind, T.AtomicType):
            raise InputError(f"Column {name!r} is {kind.simpleString()}, and cannot be part of --over.")
        if isinstance(kind, T.StringType | T.BinaryType):  # ("a,b", "c") is not ("a", "b,c")
            cells = F.hex(cells) if kind == T.BinaryType() else F.regexp_replace(cells, r"([\\,])", r"\\$1")
        if isinstance(kind, T.FloatType | T.DoubleType):
            cells = F.when(~F.isnan(cells), cells + 0.0)
        texts += [F.lit(","), cells.cast("string")]
    return F.concat(*texts[1:])


def _one_row_per_item(baskets: Table, arrays: list[str]) -> Table:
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
    rows = baskets.df.withColumn("__simspark_item", F.explode_outer(items))
    rows = rows.withColumns({name: F.col("__simspark_item")[str(at)] for at, name in enumerate(arrays)})
    df = rows.drop("__simspark_item")
    return replace(baskets, schema=df.schema, load=lambda: df, listed_rows=None, direct=None)
