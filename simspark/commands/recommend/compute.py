"""Each user's best unseen items: the sums of the neighbour scores of the items that they have."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.commands.product import Product, Result, Review, as_dataframe
from simspark.commands.recommend.options import RecommendOptions
from simspark.engine.histories import EventColumns, read_histories
from simspark.engine.keyed import Keyed
from simspark.engine.links import cross, read_links, refuse_distances
from simspark.engine.plan import LIST_ENTRY_BYTES, Budget
from simspark.engine.searching import log_losses
from simspark.engine.tiles import ENTRIES_PER_PARCEL
from simspark.errors import InputError
from simspark.options.base import named
from simspark.scoring.events import EventRules
from simspark.scoring.keys import ID
from simspark.scoring.recommending import Recommender, reasons, user_block
from simspark.scoring.search import Search
from simspark.scoring.tile import Block
from simspark.spark.columns import filtered, resolve
from simspark.spark.packed import NOTE, Parcel
from simspark.spark.private import to_arrow_schema


def compute(df: DataFrame, options: RecommendOptions) -> Result:
    df, k = filtered(df, options.where), options.k
    names = resolve(df, named(options.id, options.over, options.value, options.time))
    keyed = Keyed.by(df, {ID: names[options.id]})
    columns = EventColumns(names[options.over], None, None)  # an item is seen even where its value is missing
    rules = EventRules(options.id, options.over, "error" if options.repeats == "error" else "max")
    budget = Budget.of(df.sparkSession, options.memory)
    schema = _schema(df.schema[columns.over].dataType, keyed.type_of(ID))
    exact_types, search = to_arrow_schema(schema), Search(Recommender(), k, one_table=False)
    refuse_distances(options.neighbors)

    with ExitStack() as cleanup:
        links = read_links(options.neighbors, keyed.type_of(ID), budget.halved(), cleanup)
        histories = read_histories(keyed, columns, rules, budget.halved())
        cleanup.callback(histories.release)
        log_losses(histories.counts)
        users = histories.census.users.total()
        lists = users * k * (LIST_ENTRY_BYTES + 32 * search.scorer.detail_count)
        each = -(-min(users, budget.in_waves(4 * lists / budget.usable)) // histories.buckets)

        def split(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
            for merged, bucket, _ in parcels:
                block = user_block(merged)
                for part in range(min(each, len(block))):
                    yield Parcel(block.take(np.arange(part, len(block), each)), bucket * each + part)

        def recommend(mine: Block, link_blocks: Iterable[Block]) -> Iterator[Parcel]:
            for found in search.across(mine, link_blocks):
                yield Parcel(
                    Counter(listed=int(np.count_nonzero(found.sizes)), pairs=int(found.sizes.sum())), NOTE
                )
                for part in found.parts(max(1, ENTRIES_PER_PARCEL // k)):
                    assert part.details is not None
                    over = part.queries[ID].combine_chunks().take(part.query_rows)
                    scores = np.ascontiguousarray(part.found.entries["merit"])
                    cells = [over, part.neighbor_ids, part.ranks, scores, reasons(part.details, mine.rows)]
                    yield Parcel(pa.record_batch(cells, names=exact_types.names).cast(exact_types))

        found = cross(df.sparkSession, histories.parts.map(split), links, histories.buckets * each, recommend)
        tally: Counter[str] = sum(found.notes(), Counter())
    if not tally["pairs"]:
        found.release()
        raise InputError(
            f"Nothing can be recommended: --neighbors leads from no {options.id} of the input to an unseen "
            "one. Check that it was built with the same --id, and that the ids are written alike."
        )
    counts = {**histories.counts, "users": users, **tally}
    table, listed = found.unpack(lambda batch: batch, schema), tally["listed"]
    headline, review = (
        f"{listed:,} of {users:,} users have a list.",
        Review(figures={"coverage": listed / users}),
    )
    return as_dataframe(
        Product({"": table}, counts, headline, {"": tally["pairs"]}, review=lambda staged: review)
    )


def _schema(over: T.DataType, item: T.DataType) -> T.StructType:
    reason = T.StructType().add(ID, item).add("score", T.DoubleType())
    ranked = (
        T.StructType()
        .add("over", over)
        .add(ID, item)
        .add("rank", T.IntegerType())
        .add("score", T.DoubleType())
    )
    return ranked.add("reasons", T.ArrayType(reason))
