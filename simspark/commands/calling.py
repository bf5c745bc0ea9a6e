"""The way into every command: check the options, bring the tables into Spark, and compute."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from simspark.commands.command import Command
from simspark.commands.product import Call, Result
from simspark.errors import InputError
from simspark.lake.inputs import read_input
from simspark.lake.outputs import open_output
from simspark.logs import recorded_warnings
from simspark.options.base import EarlierOutput, Options, SideTable, each_table, marked
from simspark.options.reading import ReadOptions
from simspark.spark.failures import failures_explained
from simspark.spark.session import current_session
from simspark.spark.shaping import shaped
from simspark.spark.tables import is_id_list, is_in_memory, is_spark_table, to_spark


def call(command: Command, df: Any, arguments: Mapping[str, Any]) -> Result:
    if not (is_spark_table(df) or is_in_memory(df)):
        raise InputError(
            f"The first argument is a {_kind(df)}. Give a Spark or pandas DataFrame, or an Arrow table; "
            "simspark.run takes paths."
        )
    options = command.options.parse(arguments)
    spark = df.sparkSession if is_spark_table(df) else current_session()
    with recorded_warnings() as warnings, failures_explained():
        opened = _opened(spark, options)
        df = shaped(to_spark(spark, df), opened)
        result = command.compute(df, opened)
    result._call = Call(command.name, df, options, opened, warnings)
    return result


def _opened(spark: SparkSession, options: Options) -> Options:
    """The options with DataFrames for second tables, and stored outputs for the paths of earlier ones."""
    opened: dict[str, Any] = {
        name: each_table(getattr(options, name), partial(_second_table, spark, options, name))
        for name in filter(options.given, marked(type(options), SideTable))
    }
    for name in marked(type(options), EarlierOutput):
        if isinstance(path := getattr(options, name), str | os.PathLike):
            opened[name] = open_output(spark, path)
    return options.model_copy(update={name: each for name, each in opened.items() if each is not None})


def _second_table(spark: SparkSession, options: Options, name: str, table: Any) -> DataFrame:
    if is_spark_table(table) or is_in_memory(table) or is_id_list(table):
        df = to_spark(spark, table)
    elif hasattr(type(table), "table"):  # what `simspark.load` returns
        df = table.table
    elif isinstance(table, str | os.PathLike):
        df = read_input(spark, os.fspath(table), ReadOptions(), options.wanted(name))
    else:
        raise InputError(
            f"{name} is a {_kind(table)}. Give a DataFrame, an Arrow table, a path or a list of ids."
        )
    return shaped(df, options, name)


def _kind(value: object) -> str:
    return f"{type(value).__module__.partition('.')[0]} {type(value).__name__}".removeprefix("builtins ")
