"""The rows that get an embedding: one for each id."""

import logging

from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.names import counted
from simspark.spark.columns import column
from simspark.spark.table import Table
from simspark.spark.times import seconds_of

log = logging.getLogger(__name__)

_RANK, _AT = "__simspark_rank", "__simspark_at"


def one_row_per_id(
    table: Table, id_column: str, time: str | None, used: list[str]
) -> tuple[Table, dict[str, int]]:
    """Leave out rows without an id or a `time`, and refuse a repeated id unless `time` picks its last row."""
    key, rows = F.col("key"), F.col("count")
    df = whole = table.df
    if isinstance(df.schema[id_column].dataType, T.FloatType | T.DoubleType):
        df = df.withColumn(id_column, F.when(~F.isnan(column(id_column)), column(id_column)))
    moment = F.lit(0) if time is None else seconds_of(table, time)
    is_timed = moment.isNotNull()
    timed = F.col("timed")
    found = (
        df.select(column(id_column).alias("key"), is_timed.alias("timed"))
        .groupBy(key, timed)
        .count()
        .agg(
            F.sum(rows).alias("rows"),
            F.count(F.when(timed, key)).alias("ids"),
            F.sum(F.when(key.isNull(), rows).otherwise(0)).alias("without_id"),
            F.sum(F.when(key.isNotNull() & ~timed, rows).otherwise(0)).alias("without_time"),
            F.min(F.when(rows > 1, key)).alias("repeated"),
        )
        .collect()[0]
    )
    if not found.ids and found.without_time:
        raise InputError(f"No row with an id has a time in the column {time!r}. Name another with --time.")
    if not found.ids:
        raise InputError(f"No row has a value in the id column {id_column!r}. Name another with --id.")
    repeats = found.rows - found.without_id - found.without_time - found.ids
    if repeats and time is None:
        raise InputError(
            f"The id {found.repeated!r} is repeated ({repeats:,} rows repeat an id). "
            "Add --repeats last --time COLUMN to keep each id's last row."
        )
    if found.without_id:
        log.warning("Left out %s with no %s.", counted(found.without_id, "row"), id_column)
        df = df.where(column(id_column).isNotNull())
    counts = {"items": found.ids, "rows_without_id": found.without_id, "repeats_merged": repeats}
    if time is None:
        return (table if df is whole else Table.through_spark(df)), counts
    if found.without_time:
        log.warning("Left out %s with no %s.", counted(found.without_time, "row"), time)
        df = df.where(is_timed)
    if repeats:
        log.info("Left out %s of repeated ids.", counted(repeats, "earlier row"))
        # The cells' hash settles equal times, so that row order does not.
        order = [F.desc(_AT), F.xxhash64(*map(column, [id_column, *used])).desc()]
        ranked = df.withColumn(_AT, moment).withColumn(
            _RANK, F.row_number().over(Window.partitionBy(column(id_column)).orderBy(*order))
        )
        df = ranked.where(F.col(_RANK) == 1).drop(_RANK, _AT)
    return Table.through_spark(df), counts | {"rows_without_time": found.without_time}
