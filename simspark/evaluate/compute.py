"""Comparing settings by how well their neighbours foresee held-out history."""

import logging
import math
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from simspark.command.result import Computed, Result, Review, Staged, as_dataframe
from simspark.evaluate import holdout, metrics, trials
from simspark.evaluate.options import EvaluateOptions
from simspark.evaluate.report import printed, report
from simspark.search.long import read_long
from simspark.search.losses import log_losses
from simspark.search.options import SearchOptions
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import Histories
from simspark.search.workload import Cluster
from simspark.spark.table import Table

log = logging.getLogger(__name__)

_SETTING_COLUMNS = {
    "measure": "string",
    "k": "int",
    "shrinkage": "double",
    "weighting": "string",
    "missing": "string",
}


def compute(source: Table, options: EvaluateOptions) -> Result:
    settings, at = options.settings(), options.at
    with Cluster.of(source.spark, options.memory, options.block_items) as cluster:
        histories, split = _read(source, options, cluster)
        popular, items = trials.baseline(split, at, cluster)
        trial = f"{len(settings)} settings" if len(settings) > 1 else "one setting"
        log.info("Testing %s on %s values of %s.", trial, f"{len(split.users):,}", options.over)

        def judged(
            setting: SearchOptions | None, offers: pd.DataFrame
        ) -> tuple[SearchOptions | None, pd.DataFrame, float]:
            return setting, metrics.per_user(offers, split.held_out, at), offers["id"].nunique() / items

        may_skip = not (options.measure or options.weighting)
        tried = [judged(*each) for each in trials.offers(split, settings, at, cluster, may_skip)]
    tried = sorted([*tried, judged(None, popular)], key=lambda each: -each[1]["ndcg"].mean())
    rows = [_row(*each, best=tried[0][1]) for each in tried]
    schema = ", ".join(f"`{name}` {_SETTING_COLUMNS.get(name, 'double')}" for name in rows[0])
    table = source.spark.createDataFrame([tuple(row.values()) for row in rows], schema).coalesce(1)
    counts = {
        **histories.counts,
        "items": items,
        "test_users": len(split.users),
        "held_out": len(split.held_out),
    }
    headline = f"The best NDCG@{at} is {rows[0]['ndcg']:.4f}, by {rows[0]['measure']}."
    details = {} if split.moment is None else {"held_out_from": holdout.moment_in_words(split.moment)}
    winner = next(setting for setting, *_ in tried if setting)

    def review(staged: Staged) -> Review:
        page = partial(report, headline, rows, options, winner)
        return Review(report=page, printed=printed(rows, at, winner, staged.manifest))

    return as_dataframe(Computed({"": table}, counts, headline, {"": len(rows)}, details, review))


def _read(table: Table, options: EvaluateOptions, cluster: Cluster) -> tuple[Histories, holdout.Split]:
    # With the times even where only the split needs them.
    reading = options.settings()[0].model_copy(update={"time": options.time, "date": options.date})
    _, histories = read_long(table, reading, cluster, EventRules.of(reading, options.time is not None))
    log_losses(histories.counts, options)
    if options.split == "user":
        return histories, holdout.by_user(histories, options, cluster)

    def read_before(moment: float) -> Histories:
        log.info("Holding out all events from %s on.", holdout.moment_in_words(moment))
        span = options.span[0] if options.span else -math.inf, moment
        return read_long(table, reading, cluster, replace(EventRules.of(reading), span=span))[1]

    return histories, holdout.by_time(histories, options, read_before)


def _row(
    setting: SearchOptions | None, users: pd.DataFrame, coverage: float, best: pd.DataFrame
) -> dict[str, Any]:
    described: tuple[object, ...] = (trials.BASELINE, None, None, None, None)
    if setting:
        missing = "skip" if setting.skips_missing else "zero"
        described = (setting.chosen.name, setting.k, setting.shrinks_by, setting.weighting, missing)
    return {
        **dict(zip(_SETTING_COLUMNS, described, strict=True)),
        **metrics.summary(users),
        "coverage": coverage,
        **metrics.gap(users["ndcg"], best["ndcg"]),
        "penalty": setting.penalty if setting and setting.measure == "ridge" else None,
    }
