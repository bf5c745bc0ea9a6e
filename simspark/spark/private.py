"""Every name of PySpark's that is not public. A new Spark version can break this file, and no other."""

from typing import Any

from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type, to_arrow_schema, to_arrow_type

__all__ = ["from_arrow_schema", "from_arrow_type", "to_arrow_schema", "to_arrow_type"]


def has_context() -> bool:
    return SparkContext._active_spark_context is not None


def attach_to_jvm() -> None:
    """Without this, a SparkConf does not see what spark-submit was given."""
    SparkContext._ensure_initialized()


def analyzed_plan(df: DataFrame) -> Any:
    return df._jdf.queryExecution().analyzed()


def jvm(spark: SparkSession) -> Any:
    """The root of the driver's Java packages."""
    return spark._jvm


def java_array(spark: SparkSession, java_class: Any, length: int) -> Any:
    return spark.sparkContext._gateway.new_array(java_class, length)  # type: ignore[union-attr]


def hadoop_settings(spark: SparkSession) -> Any:
    """The session's own Hadoop configuration, with its `spark.conf` on top."""
    return spark._jsparkSession.sessionState().newHadoopConf()


def default_filesystem(spark: SparkSession) -> str:
    return spark._jsc.hadoopConfiguration().get("fs.defaultFS")
