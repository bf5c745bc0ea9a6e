"""`--measure auto`: tune each measure in a task of its own, on a sample if need be, and choose among them."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from simspark.errors import InputError
from simspark.evaluate import holdout, metrics, trials
from simspark.evaluate.holdout import Split
from simspark.evaluate.options import EvaluateOptions
from simspark.neighbors import tuning
from simspark.neighbors.options import NeighborsOptions
from simspark.neighbors.tuning import Ladders, Setting, Tried
from simspark.options.describing import as_flags
from simspark.search import keys
from simspark.search.event_options import EventOptions
from simspark.search.ratings.events import UserBucket
from simspark.search.ratings.histories import Histories
from simspark.search.workload import Cluster
from simspark.spark.chunks import Chunk, LocalChunks

log = logging.getLogger(__name__)

_FEWEST_TEST_USERS, _FEWEST_HITS = 100, 30
# Tuning takes about fifteen searches for each measure, so it sees no more than this.
_MOST_RATINGS, _MOST_WORK = 500_000, 3e8
_MOST_ITEMS = 6000  # of a sample, in which a search costs more for its lists than for its ratings
_FINALISTS = 2


def choose(histories: Histories, options: NeighborsOptions, cluster: Cluster) -> dict[str, Any]:
    """The manifest's account of the choice. Its `setting` holds the options to search with."""
    shared = {name: getattr(options, name) for name in (*EventOptions.model_fields, "min_support", "pool")}
    judging = EvaluateOptions.parse(
        {name: shared[name] for name in filter(options.given, shared)} | {"k": options.k}
    )
    starts, earlier = list(tuning.starts(judging)), _earlier(options, judging)
    stated = earlier or {name: starts[0][0][name] for name in ("measure", "weighting", "pool")}
    if options.dry_run:
        log.info("A dry run holds no events out. This plan is for %s, without the search.", as_flags(stated))
        return {"setting": stated}
    with suppress(_TooLittle):
        return _judged(_split(histories, judging, cluster), starts, earlier, judging, cluster)
    summary = (
        f"There is too little data to compare measures, so auto {'keeps' if earlier else 'takes'} "
        f"{as_flags(stated)}. Comparing needs {_FEWEST_TEST_USERS} values of {options.over} with two items "
        f"or more, and a held-out item found for {_FEWEST_HITS} of them."
    )
    log.warning("%s", summary)
    return {"setting": stated, "reason": "too_little_data", "summary": summary}


class _TooLittle(Exception):
    pass


def _earlier(options: NeighborsOptions, judging: EvaluateOptions) -> Setting | None:
    """The choice of the previous output, if tonight's options allow it."""
    if options.previous and not hasattr(options.previous, "manifest"):
        raise InputError("previous must be a published output: its path, or what simspark.load returns.")
    match options.previous and options.previous.manifest:
        case {"choice": {"setting": {"measure": str(name)} as setting}} if name != "auto":
            setting = {
                **setting,
                **({"pool": options.pool} if "pool" in setting and options.given("pool") else {}),
            }
            return setting if tuning.is_allowed(setting, judging) else None
    return None


def _split(histories: Histories, options: EvaluateOptions, cluster: Cluster) -> Split:
    with suppress(InputError):
        if len((split := holdout.by_user(histories, options, cluster)).users) >= _FEWEST_TEST_USERS:
            return split
    raise _TooLittle


def _judged(
    split: Split,
    starts: list[tuple[Setting, Ladders]],
    earlier: Setting | None,
    options: EvaluateOptions,
    cluster: Cluster,
) -> dict[str, Any]:
    census = split.training.census
    share = float(min(1, _MOST_RATINGS / census.ratings.sum(), _MOST_WORK / census.work.sum()))
    log.info("Tuning %d measures on %s values of %s.", len(starts), f"{len(split.users):,}", options.over)
    climbs = _tuned(
        starts + [(earlier, {})] * (share == 1) if earlier else starts,
        _sampled(split, share, options, cluster),
        options,
        cluster,
    )
    tried = sorted((climb[0] for climb in climbs if climb), key=lambda each: -each.ndcg)
    if share < 1:
        finalists = [each.setting for each in tried[:_FINALISTS]]
        finalists += [earlier] if earlier and earlier not in finalists else []
        log.info("That was on %.3g%% of the users. Trying the best on all.", 100 * share)
        tried = [each for setting in finalists if (each := tuning.attempt(setting, split, options, cluster))]
    tried = sorted({as_flags(each.setting): each for each in tried}.values(), key=lambda each: -each.ndcg)
    if not tried or np.count_nonzero(tried[0].users) < _FEWEST_HITS:
        raise _TooLittle
    kept = next((each for each in tried if each.setting == earlier), None)
    winner = kept if kept and metrics.gap(tried[0].users, kept.users)["ndcg_gap_low"] <= 0 else tried[0]
    offers, _ = trials.baseline(split, options.at, cluster)
    popular = Tried(
        {"measure": trials.BASELINE}, metrics.per_user(offers, split.held_out, options.at)["ndcg"]
    )
    rivals = [each for each in tried if each is not winner]
    choice = {
        "setting": winner.setting,
        "reason": "kept" if winner is kept else "best",
        "summary": " ".join(_sentences(winner, rivals, popular, kept, options.at)),
        "at": options.at,
        "test_users": len(split.users),
        "settings_tried": sum(map(len, climbs)),
        "tuned_on_share": share,
        "rivals": [
            {"setting": each.setting, "ndcg": each.ndcg, **metrics.gap(each.users, winner.users)}
            for each in (winner, *rivals, popular)
        ],
    }
    log.info("%s", choice["summary"])
    if popular.ndcg >= winner.ndcg:
        log.warning(
            "No measure predicts the held-out events better than offering the most popular items does."
        )
    return choice


def _sampled(split: Split, share: float, options: EvaluateOptions, cluster: Cluster) -> Split:
    """With the training events of that share of the users on the driver; of a sample, only popular items."""
    seed, training = options.seed + holdout.SAMPLE_SEED, split.training

    def sample(bucket: UserBucket) -> tuple[UserBucket, None]:
        return bucket.of_users(keys.id_hashes(bucket.users, seed) < share * 2.0**64), None

    training = training.changed(sample, cluster)[0] if share < 1 else training
    training = _on_driver(training)
    if share < 1 and training.census.ratings.any():
        training = _on_driver(_of_popular_items(training, cluster))
    return replace(split, training=training)


def _on_driver(training: Histories) -> Histories:
    buckets = (each for each in training.parts.collect().chunks if len(each.value.block))
    return replace(training, parts=LocalChunks(sorted(buckets, key=lambda each: each.key)))


def _of_popular_items(training: Histories, cluster: Cluster) -> Histories:
    blocks = [bucket.block for bucket in training.parts.values()]
    items, places = keys.unify([keys.identity(block.items) for block in blocks], keys.id_order)
    users = np.bincount(np.concatenate(places), np.concatenate([block.rows.counts for block in blocks]))
    popular = items.take(np.argsort(-users, kind="stable")[:_MOST_ITEMS])

    def trimmed(bucket: UserBucket) -> tuple[UserBucket, None]:
        is_rare = keys.locate(keys.identity(bucket.block.items), popular) < 0
        bucket = bucket.without(np.flatnonzero(np.repeat(is_rare, bucket.block.rows.counts)))
        return bucket.of_users(bucket.block.rows.user_items > 0), None

    return training.changed(trimmed, cluster)[0]


def _tuned(
    starts: list[tuple[Setting, Ladders]], split: Split, options: EvaluateOptions, cluster: Cluster
) -> list[list[Tried]]:
    memory = cluster.memory

    def climb(task: int) -> Iterator[Chunk]:
        alone = Cluster(memory, 1, memory, None, LocalChunks.of_tasks)
        yield Chunk(tuning.climb(*starts[task], split, options, alone), task)

    if not split.training.census.ratings.any():  # the sample is empty, so the first settings stand
        return [[Tried(first, split.held_out["over"] * 0.0)] for first, _ in starts]
    return [
        chunk.value
        for chunk in sorted(cluster.run_tasks(len(starts), climb).collect().chunks, key=lambda each: each.key)
    ]


def _sentences(
    winner: Tried, rivals: list[Tried], popular: Tried, kept: Tried | None, at: int
) -> Iterator[str]:
    def against(other: Tried) -> str:
        if not other.ndcg:
            return "better than the 0"
        ratio = winner.ndcg / other.ndcg - 1
        return f"{abs(ratio):.1%} {'above' if ratio >= 0 else 'below'} the {other.ndcg:.4f}"

    verb = "keeps the earlier choice, since nothing is clearly better:" if winner is kept else "chose"
    yield f"auto {verb} {as_flags(winner.setting)}."
    others = [f"{against(each)} of the best other setting ({each.setting['measure']})" for each in rivals[:1]]
    others.append(f"{against(popular)} of the most popular items")
    yield f"Its NDCG@{at} on held-out events is {winner.ndcg:.4f}: {', and '.join(others)}."
    if kept and kept is not winner:
        yield f"It replaces the earlier choice, which reaches {kept.ndcg:.4f}."
