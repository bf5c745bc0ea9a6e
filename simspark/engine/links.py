"""A neighbour table as blocks, and every block of users against all of them."""

from collections.abc import Iterator
from contextlib import ExitStack

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from simspark.engine.histories import EventColumns, read_histories
from simspark.engine.keyed import Keyed, as_type
from simspark.engine.plan import Budget
from simspark.engine.table import IS_DISTANCE
from simspark.engine.tiles import Strip, in_strips
from simspark.errors import InputError
from simspark.scoring.events import EventRules
from simspark.scoring.keys import ID
from simspark.scoring.recommending import link_block
from simspark.spark.columns import column, resolve
from simspark.spark.packed import Held, Packed, Parcel, Parts


def read_links(
    table: DataFrame, ids: T.DataType, budget: Budget, cleanup: ExitStack, ranked: bool = False
) -> Parts:
    """Blocks by neighbour, so that each holds whole sums for its items."""
    names = resolve(table, [ID, "neighbor", "score", *["rank"] * ranked], "--neighbors")
    for name in (names[ID], names["neighbor"]):
        if table.schema[name].dataType != ids:
            table = table.withColumn(name, as_type(name, ids))
    columns = EventColumns(names["neighbor"], names["score"], names.get("rank"))
    rules = EventRules(ID, "neighbor", "mean", keeps_times=ranked)  # a pair can be listed in several groups
    read = read_histories(Keyed.by(table, {ID: names[ID]}), columns, rules, budget, table="--neighbors")
    cleanup.callback(read.release)
    return read.parts.map(lambda parcels: (Parcel(link_block(parcel.value)) for parcel in parcels))


def refuse_distances(table: DataFrame) -> None:
    """Their sums would put the worst items first."""
    if any(
        field.name == "score" and IS_DISTANCE in field.metadata for field in table.schema
    ) or _scores_rise_with_rank(table):
        raise InputError(
            "The scores in --neighbors are lowest for the best, so they are distances, and recommend adds up "
            "similarities. Use a measure such as cosine, or replace score with 1 / (1 + score)."
        )


def _scores_rise_with_rank(table: DataFrame) -> bool:
    if not {ID, "rank", "score"} <= set(table.columns):
        return False
    lists = [name for name in ("group", ID) if name in table.columns]
    names = [*lists, "rank", "score"]
    head = pd.DataFrame(table.select([*map(column, names)]).head(1000), columns=names)
    head = head.sort_values("rank", key=pd.to_numeric)
    return bool((pd.to_numeric(head["score"]).groupby([head[name] for name in lists]).diff() > 0).any())


def cross(spark: SparkSession, users: Parts, links: Parts, blocks: int, work: Strip) -> Packed:
    """Links that the driver holds are broadcast; others are shuffled to every block of users."""
    if isinstance(links, Held):
        held = links.values()
        if isinstance(users, Held):
            own = users.values()
            return Packed.of_tasks(spark, len(own), lambda task: work(own[task], held))

        def step(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
            for parcel in parcels:
                yield from work(parcel.value, held)

        return users.map(step)
    if isinstance(users, Held):
        parcels = users.parcels
        users = Packed.of_tasks(spark, len(parcels), lambda task: [parcels[task]])
    return in_strips(users, links, blocks, work)
