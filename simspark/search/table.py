"""Finished lists as the rows of a neighbour table."""

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.search.keyed import Keyed, as_type, pair_columns
from simspark.search.keys import ACTION, GROUP, ID, identity
from simspark.search.lists import Lists
from simspark.search.tile import Scorer
from simspark.spark.chunks import Chunks, SparkChunks
from simspark.spark.columns import column
from simspark.spark.private import from_arrow_type, to_arrow_schema
from simspark.spark.scan import Scan
from simspark.spark.table import Table
from simspark.spark.writing import BatchTable

MOST_PAIRS = 1_000_000
IS_DISTANCE = "simspark.is_distance"  # in the metadata of `score`, which Spark keeps in Parquet


def neighbor_table(
    lists: Chunks, queries: Keyed, candidates: Keyed, scorer: Scorer, about_score: Mapping[str, object]
) -> BatchTable:
    types = {role: queries.type_of(role) for role in (GROUP, ID, ACTION) if role in queries.keys.names}
    types["neighbor"] = candidates.type_of(ID)
    more = {field.name: from_arrow_type(field.type) for field in scorer.fields}
    return list_table(lists, types, more, scorer, about_score)


def list_table(
    lists: Chunks,
    ids: dict[str, T.DataType],
    more: dict[str, T.DataType],
    scorer: Scorer,
    about_score: Mapping[str, object] | None = None,
) -> BatchTable:
    """A row for each entry: the query's keys and the neighbour (`ids`), rank, score and `more`."""
    types = ids | {"rank": T.IntegerType(), "score": T.DoubleType()} | more
    schema = T.StructType([T.StructField(*field) for field in types.items()])
    schema["score"].metadata = dict(about_score or {})
    is_distance = IS_DISTANCE in schema["score"].metadata
    exact_types = to_arrow_schema(schema)

    def rows(part: Lists) -> pa.RecordBatch:
        entries, queries = part.found.entries, part.query_rows
        columns = [cells.combine_chunks().take(queries) for cells in identity(part.queries).columns]
        # Adding 0 turns -0.0 into 0.0.
        scores = pa.array(entries["merit"] * (-1 if is_distance else 1) + 0.0, from_pandas=True)
        columns += [part.neighbor_ids, part.ranks, scores, *scorer.columns(entries, part.details)]
        return pa.record_batch(columns, names=exact_types.names).cast(exact_types)

    assert isinstance(lists, SparkChunks)
    return lists.unpack(rows, schema)


def named_pairs(pairs: Table, queries: Keyed, candidates: Keyed) -> tuple[DataFrame, pa.Table]:
    """The distinct pairs in the ids' given types: on Spark, and on the driver."""
    first, second = pair_columns(pairs)
    typed = pairs.df.select(
        as_type(first, queries.type_of(ID)).alias(ID),
        as_type(second, candidates.type_of(ID)).alias("neighbor"),
    )
    typed = typed.distinct()
    held = Scan(typed.limit(MOST_PAIRS + 1), typed.columns).collect()
    if not 0 < held.num_rows <= MOST_PAIRS:
        found = "more" if held.num_rows else "none"
        raise InputError(f"--pairs takes 1 to {MOST_PAIRS:,} pairs, and has {found}. Check it, or split it.")
    for name, given, side in ((ID, first, queries), ("neighbor", second, candidates)):
        if held[name].null_count:
            odd = (
                pairs.df.where(as_type(given, side.type_of(ID)).isNull()).select(column(given)).head(1)[0][0]
            )
            raise InputError(
                f"Column {given!r} of --pairs holds {odd!r}, but the ids are "
                f"{side.type_of(ID).simpleString()}. Remove that row."
            )
    return typed, held


def all_pairs(pairs: DataFrame, scored: DataFrame) -> DataFrame:
    """A row for every named pair, also where an id is not in the input."""
    joined = pairs.join(scored, [ID, "neighbor"], "left")
    if "support" in scored.columns:
        joined = joined.withColumn("support", F.coalesce("support", F.lit(0)))
    return joined.select([name for name in scored.columns if name != "rank"])
