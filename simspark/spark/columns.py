"""Finding the user's columns, whatever their case, dots, spaces or backticks."""

from collections.abc import Iterable, Iterator

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.names import spellings
from simspark.spark.table import Table


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column of exactly this name: a dot is no struct access."""
    return F.col(quoted(name))


def resolve(df: DataFrame | Table, names: Iterable[str], table: str = "the input") -> dict[str, str]:
    """Each name's own spelling in the table."""
    return spellings(df.columns, names, table)


def types_within(kind: T.DataType) -> Iterator[T.DataType]:
    """This type, and those of its fields, elements, keys and values at any depth."""
    yield kind
    inner = [field.dataType for field in kind] if isinstance(kind, T.StructType) else []
    inner += [getattr(kind, part) for part in ("elementType", "keyType", "valueType") if hasattr(kind, part)]
    for each in inner:
        yield from types_within(each)
