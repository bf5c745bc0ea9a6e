"""Comparing settings by how well their neighbours foresee held-out history.

The input is read, merged and split once. Blocks are weighted once for all shrinkages, and neighbours are
found once for all list lengths.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from simspark.commands.evaluate.holdout import Split, hold_out, popular_items
from simspark.commands.evaluate.options import EvaluateOptions
from simspark.commands.evaluate.report import BASELINE, printed
from simspark.commands.neighbors.options import NeighborsOptions
from simspark.commands.product import Product, Result, Review, Staged, as_dataframe
from simspark.engine.keyed import Keyed
from simspark.engine.links import cross, read_links
from simspark.engine.long import long_blocks, read_long
from simspark.engine.plan import Budget
from simspark.engine.searching import log_losses, score_blocks
from simspark.errors import InputError
from simspark.scoring import metrics
from simspark.scoring.keys import ID
from simspark.scoring.lists import Lists
from simspark.scoring.long import LongScorer
from simspark.scoring.recommending import Recommender
from simspark.scoring.search import Search
from simspark.scoring.tile import Block
from simspark.spark.columns import filtered
from simspark.spark.failures import input_errors_unwrapped
from simspark.spark.packed import Held, Parcel

log = logging.getLogger(__name__)

_SETTING_COLUMNS = {
    "measure": "string",
    "k": "int",
    "shrinkage": "double",
    "weighting": "string",
    "missing": "string",
}
_NOTHING = pd.DataFrame({"over": [], "id": [], "rank": []})


def compute(df: DataFrame, options: EvaluateOptions) -> Result:
    df, settings = filtered(df, options.where), options.settings()
    budget = Budget.of(df.sparkSession, options.memory, options.block_items)
    with ExitStack() as cleanup:
        # Planned for the hungriest setting, and with the times even where only the split needs them.
        hungriest = max(settings, key=lambda setting: (setting.skips_missing, setting.weighting != "none"))
        reading = hungriest.model_copy(update={"time": options.time})
        keyed, histories = read_long(df, reading, budget, keeps_times=options.time is not None)
        cleanup.callback(histories.release)
        log_losses(histories.counts)
        split = hold_out(histories, options)
        cleanup.callback(split.training.release)
        popular, items = popular_items(
            split.training, options.at + int(split.seen["over"].value_counts().max())
        )
        log.info("Trying %d settings on %s test users.", len(settings), f"{len(split.users):,}")

        def judged(recommended: pd.DataFrame) -> dict[str, float]:
            return metrics.summary(recommended, split.held_out, options.at, items)

        tried = [(setting, judged(lists)) for setting, lists in _try_all(keyed, split, options, budget)]
    tried.sort(key=lambda each: -each[1]["ndcg"])
    rows = [_described(setting) | figures for setting, figures in tried]
    baseline = judged(metrics.most_popular(split.seen, popular, options.at))
    rows.append(dict.fromkeys(_SETTING_COLUMNS) | {"measure": BASELINE} | baseline)
    rows.sort(key=lambda row: -row["ndcg"])
    types = _SETTING_COLUMNS | dict.fromkeys(baseline, "double")
    schema = ", ".join(f"`{name}` {kind}" for name, kind in types.items())
    table = df.sparkSession.createDataFrame([tuple(row.values()) for row in rows], schema).coalesce(1)
    counts = {
        **histories.counts,
        "items": items,
        "test_users": len(split.users),
        "held_out": len(split.held_out),
    }
    headline = f"The best NDCG@{options.at} is {rows[0]['ndcg']:.4f}, by {rows[0]['measure']}."

    def review(staged: Staged) -> Review:
        return Review(printed=printed(rows, options.at, tried[0][0], staged.manifest))

    return as_dataframe(Product({"": table}, counts, headline, {"": len(rows)}, review=review))


def _described(setting: NeighborsOptions) -> dict[str, Any]:
    values = (setting.chosen.name, setting.k, setting.shrinks_by, setting.weighting)
    return dict(zip(_SETTING_COLUMNS, (*values, "skip" if setting.skips_missing else "zero"), strict=True))


def _try_all(
    keyed: Keyed, split: Split, options: EvaluateOptions, budget: Budget
) -> Iterator[tuple[NeighborsOptions, pd.DataFrame]]:
    alike: dict[object, dict[float, list[NeighborsOptions]]] = defaultdict(lambda: defaultdict(list))
    for setting in sorted(options.settings(), key=lambda setting: -setting.k):
        alike[setting.measure, setting.weighting][setting.shrinks_by].append(setting)
    for by_shrinkage in alike.values():
        first = next(iter(by_shrinkage.values()))[0]
        log.info("Trying %s, with weighting %s.", first.measure, first.weighting)
        with ExitStack() as cleanup:
            try:
                with input_errors_unwrapped():
                    blocks = long_blocks(split.training, first, budget, cleanup)
            except InputError as error:
                if options.measure or options.weighting:
                    raise
                log.info("Skipped: %s", error)
                continue
            assert isinstance(blocks.scorer, LongScorer)
            for shrinkage, settings in by_shrinkage.items():
                own = replace(blocks, scorer=replace(blocks.scorer, shrinkage=shrinkage))
                found = score_blocks(keyed, keyed, own, settings[0])
                cleanup.callback(found.release)
                lengths = [setting.k for setting in settings]
                lists = (
                    _recommend(found.table, keyed, split.users, lengths, options.at, budget)
                    if found.counts["pairs"]
                    else {}
                )
                yield from ((setting, lists.get(setting.k, _NOTHING)) for setting in settings)


def _recommend(
    neighbors: DataFrame, keyed: Keyed, users: Block, lengths: list[int], at: int, budget: Budget
) -> dict[int, pd.DataFrame]:
    """The test users' recommendations under each list length."""
    search, tasks = Search(Recommender(detail_count=0), at, one_table=False), min(budget.slots, len(users))

    def work(mine: Block, link_blocks: Iterable[Block]) -> Iterator[Parcel]:
        best: dict[int, Lists] = {}
        for links in link_blocks:
            for k in lengths:
                best[k] = search.improve(best.get(k), mine, replace(links, rows=links.rows.within(k)))
        for k, lists in best.items():
            over = lists.queries[ID].take(lists.query_rows)
            yield Parcel(pa.table({"over": over, ID: lists.neighbor_ids, "rank": lists.ranks}), k)

    shares = Held([Parcel(users.take(np.arange(task, len(users), tasks)), task) for task in range(tasks)])
    with ExitStack() as cleanup:
        links = read_links(neighbors, keyed.type_of(ID), budget, cleanup, ranked=True)
        parcels = cross(neighbors.sparkSession, shares, links, tasks, work).gather().parcels
    return {k: pa.concat_tables(each.value for each in parcels if each.key == k).to_pandas() for k in lengths}
