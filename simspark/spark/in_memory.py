"""Tables that a Python user holds in memory, as Spark DataFrames."""

from collections.abc import Iterable
from typing import TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from simspark.errors import InputError
from simspark.spark.private import from_arrow_schema


def is_spark_table(value: object) -> TypeGuard[DataFrame]:
    # On Spark 3.5, a Connect DataFrame is no instance of DataFrame.
    return hasattr(type(value), "mapInArrow")


def is_in_memory(value: object) -> bool:
    return isinstance(value, pd.DataFrame | pa.Table)


def is_id_list(value: object) -> bool:
    return isinstance(value, list | tuple | set | range | np.ndarray | pd.Series | pd.Index)


def to_spark(spark: SparkSession, table: object) -> DataFrame:
    if is_spark_table(table):
        return table
    try:
        rows = _to_arrow(table)
        rows = rows.cast(pa.schema([(field.name, _for_spark(field.type)) for field in rows.schema]), False)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"Cannot bring this table into Spark: {error}. Give each column one type.") from None
    schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
    if hasattr(DataFrame, "toArrow"):  # from Spark 4.0
        return spark.createDataFrame(rows, schema)
    return spark.createDataFrame(rows.to_pandas(integer_object_nulls=True), schema)


def _to_arrow(table: pa.Table | pd.DataFrame | Iterable[object]) -> pa.Table:
    if isinstance(table, pa.Table):
        return table
    if not isinstance(table, pd.DataFrame):
        ids = list(table)
        is_pairs = bool(ids) and isinstance(ids[0], list | tuple | np.ndarray)
        table = pd.DataFrame(ids, columns=["id", "neighbor"] if is_pairs else ["id"])
    # An index with a name is data, often the ids. One without is only the rows' positions.
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    return pa.Table.from_pandas(table.reset_index(levels) if levels else table, preserve_index=False)


def _for_spark(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _for_spark(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_for_spark(kind.value_type))
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20) if kind == pa.uint64() else pa.int64()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    text = dict.fromkeys([pa.large_string(), pa.string_view(), pa.null()], pa.string())
    return {pa.float16(): pa.float32(), **text}.get(kind, kind)
