"""Finding the user's columns, whatever their case, dots, spaces or backticks."""

from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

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
