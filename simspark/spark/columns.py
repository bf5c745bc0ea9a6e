"""Finding the user's columns, whatever their case, dots, spaces or backticks."""

from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from simspark.errors import InputError
from simspark.names import spellings
from simspark.spark.source import source_of, with_source


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column of exactly this name: a dot is no struct access."""
    return F.col(quoted(name))


def resolve(df: DataFrame, names: Iterable[str], table: str = "the input") -> dict[str, str]:
    """Each name's own spelling in the table."""
    return spellings(df.columns, names, table)


def filtered(df: DataFrame, where: str | None) -> DataFrame:
    """Apply `--where`, and explain a condition that Spark rejects."""
    from pyspark.errors import AnalysisException, ParseException

    if where is None:
        return df
    try:
        kept = df.where(where)
        kept.schema  # noqa: B018  (Connect analyses lazily)
    except (AnalysisException, ParseException) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"--where {where!r} is not a valid SQL condition on the input: {reason}") from None
    source = source_of(df)
    return with_source(kept, source and source.where(df, where))
