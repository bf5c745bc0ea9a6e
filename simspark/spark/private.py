"""Every name of PySpark's that is not public. A new Spark version can break this file, and no other."""

import re
from base64 import b64decode
from functools import cache
from inspect import signature
from typing import Any, NamedTuple

import pyarrow as pa
from py4j.protocol import BYTES_TYPE, register_output_converter
from pyspark import SparkContext
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type, to_arrow_schema, to_arrow_type
from pyspark.sql.types import StructType

from simspark.spark.cluster import is_classic

__all__ = ["from_arrow_schema", "from_arrow_type", "to_arrow_schema", "to_arrow_type"]

# The same bytes as from Py4J's own decoder, which makes a Python call for each one.
register_output_converter(BYTES_TYPE, lambda encoded, client: b64decode(encoded))


def arrow_schema_in_utc(schema: StructType) -> pa.Schema:
    """Later Sparks must be told the zone of timestamps, and earlier ones take no such argument."""
    zone: dict[str, Any] = {"timezone": "UTC"} if "timezone" in signature(to_arrow_schema).parameters else {}
    return to_arrow_schema(schema, **zone)


def has_context() -> bool:
    return SparkContext._active_spark_context is not None


def attach_to_jvm() -> None:
    """Without this, a SparkConf does not see what spark-submit was given."""
    SparkContext._ensure_initialized()


def spark_home() -> str:
    return _find_spark_home()


def analyzed_plan(df: DataFrame) -> Any:
    return df._jdf.queryExecution().analyzed()


def is_bare_read(df: DataFrame) -> bool:
    return analyzed_plan(df).nodeName() == "LogicalRelation"


def plain_parquet_columns(df: DataFrame) -> list[str]:
    """The columns that a bare `read.parquet` takes from inside its files. Table formats differ in class."""
    if not is_bare_read(df) or _class(relation := analyzed_plan(df).relation()) != "HadoopFsRelation":
        return []
    if (_class(relation.fileFormat()), _class(relation.location())) != (
        "ParquetFileFormat",
        "InMemoryFileIndex",
    ):
        return []
    of_folders = set(relation.partitionSchema().fieldNames())
    return [name for name in df.columns if name not in of_folders]


def _class(java_object: Any) -> str:
    return java_object.getClass().getSimpleName()


class Expression(NamedTuple):
    """A node of Catalyst's, with a column's name, a literal's stored value or a set's members as text."""

    kind: str
    type: str
    children: list["Expression"]
    values: list[str | None]


def optimized_filter(df: DataFrame) -> Expression | None:
    """The condition on top of the plan, with its types settled and its constants folded."""

    def expression(node: Any) -> Expression:
        kind = node.nodeName()
        values: list[str | None] = [node.name()] if kind == "AttributeReference" else []
        if kind == "Literal":
            values = [None if node.value() is None else str(node.value())]
        if kind == "InSet":
            values = [None if each is None else str(each) for each in _items(node.hset().toSeq())]
        below = [expression(child) for child in _items(node.children())]
        return Expression(kind, node.dataType().json(), below, values)

    plan = df._jdf.queryExecution().optimizedPlan()
    return expression(plan.condition()) if plan.nodeName() == "Filter" else None


class Conjunct(NamedTuple):
    column: Column
    names: set[str]  # in lower case: the columns that it mentions


def conjuncts(spark: SparkSession, condition: str) -> list[Conjunct]:
    """The conditions that AND joins at the top, as Spark parses them. None are known on Connect."""
    if not is_classic(spark):
        return []

    def names(node: Any) -> set[str]:
        own = {node.nameParts().head().lower()} if node.nodeName() == "UnresolvedAttribute" else set()
        return own.union(*map(names, _items(node.children())))

    def parts(node: Any) -> list[Conjunct]:
        if node.nodeName() == "And":
            return parts(node.left()) + parts(node.right())
        sql = jvm(spark).org.apache.spark.sql
        wrap = sql.Column if spark.version.startswith("3.") else sql.classic.ExpressionUtils.column
        return [Conjunct(Column(wrap(node)), names(node))]

    return parts(spark._jsparkSession.sessionState().sqlParser().parseExpression(condition))


def is_deterministic(df: DataFrame) -> bool:
    return analyzed_plan(df).deterministic()


def _items(scala_sequence: Any) -> list[Any]:
    items = scala_sequence.toVector()
    return [items.apply(at) for at in range(items.size())]


def as_subclass(df: DataFrame, mixin: type) -> Any:
    """A new DataFrame of the same plan that is a `mixin` too."""
    frame_class: type = type(df)
    both: Any = object.__new__(_subclass(frame_class, mixin))
    vars(both).update(vars(df.select("*")))
    return both


@cache
def _subclass(frame_class: type, mixin: type) -> type:
    # Classic Spark and Connect have a DataFrame class each, and the module tells which it is.
    own = {"__module__": frame_class.__module__, "__repr__": frame_class.__repr__}
    return type(frame_class.__name__, (mixin, frame_class), own)


def causes(error: Exception) -> dict[str, str]:
    """The error conditions and Java exceptions behind a failure, each with the first line of its message."""
    cause = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
    if cause is None:  # Spark Connect sends the causes only as a stack trace
        named = re.finditer(r"(?=\[([A-Z_.]+)\].*|\b(\w+Exception)\b)", str(error))
        return {
            name: str(error)[each.start() :].partition("\n")[0]
            for each in named
            for name in (each[1] or each[2]).split(".")
        }
    found: dict[str, str] = {}
    while cause is not None:
        has_condition = "getErrorClass" in dir(cause)
        names = [_class(cause), *((has_condition and cause.getErrorClass()) or "").split(".")]
        found |= dict.fromkeys(filter(None, names), (cause.getMessage() or "").partition("\n")[0])
        cause = cause.getCause()
    return found


def over_shuffle_files(shuffled: DataFrame, partition: int) -> tuple[DataFrame, list[list[Any]]]:
    """Run a shuffle once: a DataFrame that reads its files from then on, and one partition's rows."""
    spark, rdd, width = shuffled.sparkSession, shuffled._jdf.javaRDD(), len(shuffled.columns)
    wanted = java_array(spark, jvm(spark).int, 1)
    wanted[0] = partition
    rows = [[row.get(at) for at in range(width)] for row in rdd.collectPartitions(wanted)[0]]
    return DataFrame(spark._jsparkSession.createDataFrame(rdd, shuffled._jdf.schema()), spark), rows


def with_short_plan(df: DataFrame) -> DataFrame:
    """The same rows under a plan of one node, kept on the executors from their first use until unused.

    A local checkpoint also forgets how its rows were made, so that a lost executor would fail the job.
    Here it is told to remember. Spark Connect has no way to say that.
    """
    kept = df.localCheckpoint(eager=False)
    if is_classic(df):
        nothing = jvm(df.sparkSession).scala.Option.empty()
        getattr(kept._jdf.queryExecution().logical().rdd(), "checkpointData_$eq")(nothing)
    return kept


def stop_as_failed(spark: SparkSession, status: int) -> None:
    """Under a driver outside the cluster, YARN would otherwise record the application as a success."""
    spark._jsc.sc().stop(status)


def fail_application_master(status: int, diagnostics: str, retry: bool) -> None:
    """For a driver inside YARN, which Spark would report by its exit status alone, and always run again."""
    java: Any = SparkContext._jvm

    def field(owner: Any, name: str) -> Any:
        found = next(own for own in owner.getClass().getDeclaredFields() if own.getName().endswith(name))
        found.setAccessible(True)
        return found.get(owner)

    master = field(
        getattr(getattr(java.org.apache.spark.deploy.yarn, "ApplicationMaster$"), "MODULE$"), "master"
    )
    if not retry:  # Spark tells YARN of a failure, and so ends the application, only on its last attempt
        field(master, "sparkConf").set("spark.yarn.maxAppAttempts", "1")
    master.finish(java.org.apache.hadoop.yarn.api.records.FinalApplicationStatus.FAILED, status, diagnostics)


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


def connector_settings(
    spark: SparkSession, path: str, prefix: str, key: str
) -> tuple[str, dict[str, str], str]:
    """The class that serves the path, its settings under the prefix that are no defaults, and the key's.

    A credential store may hold any of them, so it counts as a setting.
    """
    hadoop = jvm(spark).org.apache.hadoop
    connector = hadoop.fs.Path(path).getFileSystem(hadoop_settings(spark))
    own, defaults = connector.getConf(), hadoop.conf.Configuration(False)
    defaults.addResource("core-default.xml")
    changed = own.getPropsWithPrefix(prefix)
    changed.entrySet().removeAll(defaults.getPropsWithPrefix(prefix).entrySet())
    settings = dict(changed) | {"credential.store": own.get("hadoop.security.credential.provider.path")}
    settings = {name: value.strip() for name, value in settings.items() if value}
    return connector.getClass().getName(), settings, own.get(prefix + key, "")
