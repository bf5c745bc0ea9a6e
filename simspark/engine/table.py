"""Finished lists as the rows of a neighbour table."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.engine.keyed import Keyed, as_type, pair_columns
from simspark.errors import InputError
from simspark.scoring.keys import GROUP, ID
from simspark.scoring.lists import Lists
from simspark.scoring.tile import Scorer
from simspark.spark.columns import column
from simspark.spark.packed import Packed
from simspark.spark.private import from_arrow_type, to_arrow_schema
from simspark.spark.scan import Scan

MOST_PAIRS = 1_000_000
IS_DISTANCE = "simspark.is_distance"  # in the metadata of `score`, which Spark keeps in Parquet


def neighbor_table(found: Packed, mine: Keyed, its: Keyed, scorer: Scorer, is_distance: bool) -> DataFrame:
    types = {GROUP: mine.type_of(GROUP)} if GROUP in mine.keys.names else {}
    key_names = [*types, ID]
    types |= {
        ID: mine.type_of(ID),
        "neighbor": its.type_of(ID),
        "rank": T.IntegerType(),
        "score": T.DoubleType(),
    }
    types |= {field.name: from_arrow_type(field.type) for field in scorer.fields}
    schema = T.StructType([T.StructField(*field) for field in types.items()])
    exact_types = to_arrow_schema(schema)

    def rows(lists: Lists) -> pa.RecordBatch:
        entries, queries = lists.found.entries, lists.query_rows
        columns = [lists.queries[name].combine_chunks().take(queries) for name in key_names]
        columns += [lists.neighbor_ids, lists.ranks]
        # Adding 0 turns -0.0 into 0.0.
        columns.append(pa.array(entries["merit"] * (-1 if is_distance else 1) + 0.0, from_pandas=True))
        columns += scorer.columns(entries, lists.details)
        return pa.record_batch(columns, names=exact_types.names).cast(exact_types)

    table = found.unpack(rows, schema)
    return table.withMetadata("score", {IS_DISTANCE: True}) if is_distance else table


def named_pairs(pairs: DataFrame, mine: Keyed, its: Keyed) -> tuple[DataFrame, pa.Table]:
    """The distinct pairs in the ids' own types: on Spark, and on the driver."""
    first, second = pair_columns(pairs)
    typed = pairs.select(
        as_type(first, mine.type_of(ID)).alias(ID), as_type(second, its.type_of(ID)).alias("neighbor")
    )
    typed = typed.distinct()
    held = Scan(typed.limit(MOST_PAIRS + 1), typed.columns).collect()
    if not 0 < held.num_rows <= MOST_PAIRS:
        found = "more" if held.num_rows else "none"
        raise InputError(f"--pairs takes 1 to {MOST_PAIRS:,} pairs, and has {found}. Check it, or split it.")
    for name, own, side in ((ID, first, mine), ("neighbor", second, its)):
        if held[name].null_count:
            odd = pairs.where(as_type(own, side.type_of(ID)).isNull()).select(column(own)).head(1)[0][0]
            raise InputError(
                f"Column {own!r} of --pairs holds {odd!r}, but the ids are "
                f"{side.type_of(ID).simpleString()}. Remove that row."
            )
    return typed, held


def all_pairs(pairs: DataFrame, scored: DataFrame) -> DataFrame:
    """A row for every named pair, also where an id is not in the input."""
    joined = pairs.join(scored, [ID, "neighbor"], "left")
    if "support" in scored.columns:
        joined = joined.withColumn("support", F.coalesce("support", F.lit(0)))
    return joined.select([name for name in scored.columns if name != "rank"])
