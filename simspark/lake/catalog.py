"""Publishing to `table:NAME`."""

import logging

from pyspark.errors import AnalysisException, ParseException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from simspark.errors import InputError
from simspark.lake.outputs import FORMAT_VERSION

log = logging.getLogger(__name__)

_MARK = "simspark.format_version"


def table_name(name: str, part: str) -> str:
    """`NAME_columns` for the part `columns`."""
    if not part:
        return name
    return f"{name[:-1]}_{part}`" if name.endswith("`") else f"{name}_{part}"


def check_table_replaceable(spark: SparkSession, name: str) -> None:
    """Refuse a table that simspark did not write, after undoing a swap that was interrupted."""
    aside = table_name(name, "simspark_old")
    try:
        # Spark parses the name here, so what goes into SQL below is an identifier and nothing more.
        exists = spark.catalog.tableExists(name)
    except (AnalysisException, ParseException):
        raise InputError(f"{name!r} is not a table name. Quote odd characters with backticks.") from None
    if not exists and spark.catalog.tableExists(aside):
        spark.sql(f"ALTER TABLE {aside} RENAME TO {name}")
        log.warning("Put back the table %s, which an interrupted swap had moved aside.", name)
    if exists and _MARK not in {row.key for row in spark.sql(f"SHOW TBLPROPERTIES {name}").collect()}:
        raise InputError(f"The table {name} exists, and simspark did not write it. Choose another name.")


def replace_table(df: DataFrame, name: str) -> None:
    """One atomic commit in catalogs that have it, such as Delta's and Iceberg's; else two renames."""
    spark = df.sparkSession
    check_table_replaceable(spark, name)
    try:
        df.writeTo(name).tableProperty(_MARK, str(FORMAT_VERSION)).createOrReplace()
        return
    except PySparkException as error:
        if "UNSUPPORTED_FEATURE.TABLE_OPERATION" not in str(error):
            raise
    new, old = table_name(name, "simspark_new"), table_name(name, "simspark_old")
    for debris in (new, old):
        spark.sql(f"DROP TABLE IF EXISTS {debris}")
    # Created empty first: the files of a killed CREATE TABLE AS would block the name for good.
    df.limit(0).writeTo(new).using("parquet").tableProperty(_MARK, str(FORMAT_VERSION)).create()
    df.write.insertInto(new)
    if spark.catalog.tableExists(name):
        spark.sql(f"ALTER TABLE {name} RENAME TO {old}")
    spark.sql(f"ALTER TABLE {new} RENAME TO {name}")
    spark.sql(f"DROP TABLE IF EXISTS {old}")
