"""Comparing settings by how well their neighbours foresee held-out history."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from simspark.command.result import Computed, Result, Review, Staged, as_dataframe
from simspark.evaluate import events, holdout, metrics, trials
from simspark.evaluate.options import EvaluateOptions
from simspark.evaluate.report import printed, report
from simspark.names import counted
from simspark.search.long import read_log, read_long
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
    at = options.at
    with Cluster.of(source.spark, options.memory, options.block_items) as cluster:
        judge = _by_events if options.follows_events else _by_pairs
        offers, held_out, moment, counts = judge(source, options, cluster)
        judged = [
            (own, metrics.per_user(rows, held_out, at), rows["id"].nunique() / counts["items"])
            for own, rows in offers
        ]
    tried = sorted(judged, key=lambda each: -each[1]["ndcg"].mean())
    rows = [_row(*each, best=tried[0][1]) for each in tried]
    schema = ", ".join(f"`{name}` {_SETTING_COLUMNS.get(name, 'double')}" for name in rows[0])
    table = source.spark.createDataFrame([tuple(row.values()) for row in rows], schema).coalesce(1)
    counts |= {"test_users": held_out["over"].nunique(), "held_out": len(held_out)}
    headline = f"The best NDCG@{at} is {rows[0]['ndcg']:.4f}, by {rows[0]['measure']}."
    details = {} if moment is None else {"held_out_from": holdout.moment_in_words(moment)}
    winner = next(setting for setting, *_ in tried if isinstance(setting, SearchOptions))

    def review(staged: Staged) -> Review:
        page = partial(report, headline, rows, options, winner)
        return Review(report=page, printed=printed(rows, options, winner, staged.manifest))

    return as_dataframe(Computed({"": table}, counts, headline, {"": len(rows)}, details, review))


class _Tested(NamedTuple):
    offers: Iterable[trials.Tried]
    held_out: pd.DataFrame
    moment: float | None  # from which all events are held out
    counts: dict[str, int]


def _by_pairs(table: Table, options: EvaluateOptions, cluster: Cluster) -> _Tested:
    histories, split = _read(table, options, cluster)
    popular, items = trials.baseline(split, options.at, cluster)
    _announce(options, len(split.users))
    offers = trials.offers(
        split, options.settings(), options.at, cluster, not (options.measure or options.weighting)
    )
    return _Tested(
        chain(offers, [(trials.BASELINE, popular)]),
        split.held_out,
        split.moment,
        {**histories.counts, "items": items},
    )


def _by_events(table: Table, options: EvaluateOptions, cluster: Cluster) -> _Tested:
    _, whole = read_log(table, _reading(options), cluster, keeps_times=options.split == "time")
    log_losses(whole.counts, options)
    split = events.split(whole, options, cluster)
    _announce(options, split.held_out["over"].nunique())
    offers, items = events.offers(split, options, cluster)
    return _Tested(offers, split.held_out, split.moment, {**whole.counts, "items": items})


def _announce(options: EvaluateOptions, users: int) -> None:
    settings = counted(len(options.settings()), "setting")
    log.info("Testing %s on %s values of %s.", settings, f"{users:,}", options.over)


def _reading(options: EvaluateOptions) -> SearchOptions:
    """With the times even where only the split needs them."""
    return options.settings()[0].model_copy(update={"time": options.time, "date": options.date})


def _read(table: Table, options: EvaluateOptions, cluster: Cluster) -> tuple[Histories, holdout.Split]:
    reading = _reading(options)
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
    setting: SearchOptions | str, users: pd.DataFrame, coverage: float, best: pd.DataFrame
) -> dict[str, Any]:
    described: tuple[object, ...] = (setting, None, None, None, None)
    if isinstance(setting, SearchOptions):
        missing = "skip" if setting.skips_missing else "zero"
        described = (setting.chosen.name, setting.k, setting.shrinks_by, setting.weighting, missing)
    return {
        **dict(zip(_SETTING_COLUMNS, described, strict=True)),
        **metrics.summary(users),
        "coverage": coverage,
        **metrics.gap(users["ndcg"], best["ndcg"]),
        "penalty": setting.penalty
        if isinstance(setting, SearchOptions) and setting.measure == "ridge"
        else None,
    }
