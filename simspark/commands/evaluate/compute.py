"""Comparing settings by how well their neighbours foresee held-out history.

The input is read, merged and split once. Blocks are weighted once for all shrinkages, and neighbours are
found once for all list lengths.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from simspark.commands.evaluate.holdout import Split, hold_out, popular_items
from simspark.commands.evaluate.options import EvaluateOptions
from simspark.commands.evaluate.report import BASELINE, printed
from simspark.commands.losses import log_losses
from simspark.commands.neighbors.options import NeighborsOptions
from simspark.commands.product import Product, Result, Review, Staged, as_dataframe
from simspark.engine.links import Links
from simspark.engine.long import prepare_long, read_long
from simspark.engine.workload import Cluster
from simspark.errors import InputError
from simspark.scoring import metrics
from simspark.scoring.keys import ID
from simspark.scoring.long import LongScorer
from simspark.scoring.recommending import Recommender
from simspark.scoring.search import Search
from simspark.spark.columns import filtered
from simspark.spark.failures import failures_explained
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
    with Cluster.of(df.sparkSession, options.memory, options.block_items) as cluster:
        # With the times even where only the split needs them.
        reading = settings[0].model_copy(update={"time": options.time, "date": options.date})
        _, histories = read_long(df, reading, cluster, keeps_times=options.time is not None)
        log_losses(histories.counts, options)
        split = hold_out(histories, options, cluster)
        popular, items = popular_items(
            split.training, options.at + int(split.seen["over"].value_counts().max()), cluster
        )
        trial = f"{len(settings)} settings" if len(settings) > 1 else "one setting"
        log.info("Testing %s on %s values of %s.", trial, f"{len(split.users):,}", options.over)

        def judged(recommended: pd.DataFrame) -> dict[str, float]:
            return metrics.summary(recommended, split.held_out, options.at, items)

        tried = [(setting, judged(lists)) for setting, lists in _try_all(split, options, cluster)]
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
    split: Split, options: EvaluateOptions, cluster: Cluster
) -> Iterator[tuple[NeighborsOptions, pd.DataFrame]]:
    alike: dict[object, dict[float, list[NeighborsOptions]]] = defaultdict(lambda: defaultdict(list))
    for setting in sorted(options.settings(), key=lambda setting: -setting.k):
        alike[setting.measure, setting.weighting][setting.shrinks_by].append(setting)
    for by_shrinkage in alike.values():
        first = next(iter(by_shrinkage.values()))[0]
        log.info("Trying %s, with weighting %s.", first.measure, first.weighting)
        with ExitStack() as cleanup:
            scope = replace(cluster, cleanup=cleanup)
            try:
                with failures_explained():
                    prepared = prepare_long(split.training, first, scope)
            except InputError as error:
                if options.measure or options.weighting:
                    raise
                log.info("Skipped: %s", error)
                continue
            assert isinstance(prepared.scorer, LongScorer)
            for shrinkage, settings in by_shrinkage.items():
                shrunk = replace(prepared, scorer=replace(prepared.scorer, shrinkage=shrinkage))
                lists, tally = shrunk.planned.search(shrunk.search_for(settings[0]))
                for setting in settings:
                    links = Links.of_lists(lists, tally, setting.k)
                    yield setting, _recommend(links, split, options.at, scope) if links.count else _NOTHING


def _recommend(links: Links, split: Split, at: int, cluster: Cluster) -> pd.DataFrame:
    """The test users' recommendations."""
    search = Search(Recommender(detail_bytes=0), at, one_table=False)
    planned = links.planned(Held([Parcel(split.users)]), len(split.users), len(split.seen), search, cluster)
    tables = [
        pa.table({"over": each.queries[ID].take(each.query_rows), ID: each.neighbor_ids, "rank": each.ranks})
        for each in planned.lists(search).gather().values()
    ]
    return pa.concat_tables(tables).to_pandas() if tables else _NOTHING
