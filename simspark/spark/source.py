"""What is known of the files behind a DataFrame, which lets Python read them itself and count their rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote, urlparse

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.spark.cluster import is_classic
from simspark.spark.conditions import Condition, conjuncts, translated
from simspark.spark.parquet import Footer, read_row_groups
from simspark.spark.private import plain_parquet_columns, to_arrow_type

TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)

_ATTRIBUTE = "_simspark_source"
_SAME_IN_ARROW = (T.NumericType, T.StringType, T.BooleanType, T.BinaryType, *TIMES)
# Of a caller's own DataFrame, which Spark has listed already.
_MOST_FILES = 10_000


@dataclass(frozen=True)
class Source:
    files: Sequence[Any] = ()  # as the lake listed them, where it did
    listed_rows: int | None = None  # None where unknown, or where a row has become several
    decided: Collection[str] = ()  # the parts of --where that chose these files, and that all their rows pass
    is_filtered: bool = False
    # The direct read: of these columns, by pieces that each have `rows` and a `size` in bytes.
    columns: Collection[str] = ()
    pieces: Sequence[Any] = ()
    read: Callable[[Sequence[Any], pa.Schema, int, Condition | None], Iterator[pa.Table]] = read_row_groups
    condition: Condition | None = None

    def is_whole(self, where: str | None) -> bool:
        """Whether every row of the files is known to pass."""
        return not self.is_filtered and (where is None or set(conjuncts(where)) <= set(self.decided))

    def where(self, df: DataFrame, where: str) -> "Source":
        """The source of `df.where(where)`."""
        undecided = " and ".join(f"({part}\n)" for part in conjuncts(where) if part not in self.decided)
        if not undecided:
            return self
        condition = None
        if self.columns and is_classic(df) and not self.is_filtered:
            types = arrow_types(df, [name for name in df.columns if name in self.columns])
            condition = translated(df.sparkSession, df.schema, types, undecided)
        return replace(self, is_filtered=True, condition=condition, columns=self.columns if condition else ())


def with_source(df: DataFrame, source: Source | None) -> DataFrame:
    """Only this very object has the source. Whatever is made from it goes through Spark's reader."""
    vars(df)[_ATTRIBUTE] = source
    return df


def source_of(df: DataFrame) -> Source | None:
    return vars(df)[_ATTRIBUTE] if _ATTRIBUTE in vars(df) else _plain_parquet(df)


def arrow_types(df: DataFrame, names: Sequence[str]) -> pa.Schema:
    """As Spark's reader hands them to Python."""
    own = {field.name: field.dataType for field in df.schema}
    return pa.schema(
        (name, pa.timestamp("us", df.sparkSession.conf.get("spark.sql.session.timeZone")))
        if own[name] == T.TimestampType()
        else (name, to_arrow_type(own[name]))
        for name in names
    )


def direct_columns(schema: T.StructType, old_calendar: bool) -> set[str]:
    """The columns of a Parquet table that mean the same to Arrow as to Spark."""

    def is_same(kind: T.DataType) -> bool:
        kind = kind.elementType if isinstance(kind, T.ArrayType) else kind
        return isinstance(kind, _SAME_IN_ARROW) and not (old_calendar and isinstance(kind, TIMES))

    return {field.name for field in schema if is_same(field.dataType)}


def _plain_parquet(df: DataFrame) -> Source | None:
    """Of a caller's own `read.parquet` from a mounted disk."""
    if not is_classic(df) or df.is_cached or not (inside := plain_parquet_columns(df)):
        return None
    addresses = [urlparse(address) for address in sorted(df.inputFiles())]
    if len(addresses) > _MOST_FILES or any(address.scheme != "file" for address in addresses):
        return None
    paths = [unquote(address.path) for address in addresses]
    if len(inside) < len(df.columns) and not all("=" in path for path in paths):
        return None  # Spark lists a file beside partition folders, and then does not read it
    try:
        with ThreadPoolExecutor() as pool:
            footers = list(pool.map(Footer.of, paths, paths))
    except FileNotFoundError:
        return None
    # The caller chose the types, and a cast to them could turn the id "007" into 7.
    stored = [set(zip(each.schema.names, each.schema.types, strict=True)) for each in footers]
    alike = {name for name, _ in set.intersection(*stored or [set()])}
    columns = direct_columns(df.schema, any(each.old_calendar for each in footers)) & alike & set(inside)
    groups = [group for path, each in zip(paths, footers, strict=True) for group in each.row_groups(path, {})]
    return Source(listed_rows=sum(group.rows for group in groups), columns=columns, pieces=groups)
