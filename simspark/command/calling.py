"""The one way into every command: open its tables, shape and filter the input, and compute."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pyspark.sql import SparkSession

from simspark.command.query import queried
from simspark.command.result import Call, Result
from simspark.errors import InputError
from simspark.logs import recorded_warnings
from simspark.options.base import CommonOptions, EarlierOutput, Options, SideTable, each_table, marked
from simspark.spark.cluster import check_connect
from simspark.spark.failures import failures_explained
from simspark.spark.in_memory import is_id_list, is_in_memory, is_spark_table, to_spark
from simspark.spark.session import current_session
from simspark.spark.shaping import shaped
from simspark.spark.table import Table
from simspark.storage.outputs import open_output
from simspark.storage.read.frames import table_of
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

if TYPE_CHECKING:
    from simspark.command.declaration import Command


def call_from_python(command: "Command", df: object, arguments: Mapping[str, object]) -> Result:
    if not (is_spark_table(df) or is_in_memory(df)):
        raise InputError(
            f"The first argument is a {_kind(df)}. Give a Spark or pandas DataFrame, or an Arrow table; "
            "simspark.run takes paths."
        )
    options = command.options.parse(arguments)
    spark = df.sparkSession if is_spark_table(df) else current_session()
    check_connect(spark)
    with failures_explained():
        return call(command, table_of(to_spark(spark, df)), options)


def call(command: "Command", table: Table, options: CommonOptions) -> Result:
    with recorded_warnings() as warnings, failures_explained():
        opened = options.model_copy(update=_opened(table.spark, options))
        if options.sql is None:
            table = shaped(table, opened).where(options.where)
        else:
            table = shaped(queried(table.where(options.where), options.sql), opened)
        result = command.compute(table, opened)
    result._call = Call(command.name, table, options, opened, warnings)
    return result


def _opened(spark: SparkSession, options: Options) -> dict[str, object]:
    """Tables for the options that hold second tables, and stored outputs for the paths of earlier ones."""
    opened: dict[str, object] = {
        name: each_table(getattr(options, name), partial(_second_table, spark, options, name))
        for name in filter(options.given, marked(type(options), SideTable))
    }
    for name in marked(type(options), EarlierOutput):
        if isinstance(path := getattr(options, name), str | os.PathLike):
            opened[name] = open_output(spark, path)
    return opened


def _second_table(spark: SparkSession, options: Options, name: str, given: object) -> Table:
    if isinstance(given, Table):
        table = given
    elif is_spark_table(given) or is_in_memory(given) or is_id_list(given):
        table = table_of(to_spark(spark, given))
    elif hasattr(type(given), "table"):  # what `simspark.load` returns
        table = replace(table_of(given.table), manifest=lambda: given.manifest)  # type: ignore[attr-defined]
    elif isinstance(given, str | os.PathLike):
        table = read_input(spark, os.fspath(given), ReadOptions(), options.wanted(name))
    else:
        raise InputError(
            f"{name} is a {_kind(given)}. Give a DataFrame, an Arrow table, a path or a list of ids."
        )
    return replace(shaped(table, options, name), manifest=table.manifest)


def _kind(value: object) -> str:
    return f"{type(value).__module__.partition('.')[0]} {type(value).__name__}".removeprefix("builtins ")
