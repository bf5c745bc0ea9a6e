"""`--measure auto`: choose ridge's settings, or next, on a sample's held-out events, or keep last night's.

A fifth of the items of up to 20,000 users is held out, the latest with `--time`. On the driver, the penalties
and exponents then move one at a time for as long as NDCG@20 rises. Pairs that rest on one user are listed
only if they raise it by 0.5%. An input of over 1.5 million ratings, or with very heavy users, is tuned on a
sample of the users and their 6,000 commonest items, and never lists such pairs.

With `--time`, and unless most users have just one time, next is judged on the same events. It is taken if it
reaches 99% of ridge's NDCG.

An earlier choice is tested again when the input has doubled or halved, and stays unless another is clearly
better. The reported NDCG only compares settings, since the same events chose the winner.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simspark.evaluate import holdout, metrics
from simspark.evaluate.options import EvaluateOptions
from simspark.neighbors.choice import Choice, Setting, reused, still_holds, tuned_for
from simspark.neighbors.options import NeighborsOptions
from simspark.neighbors.tuning import AT, FIRST, IN_PROCESS, Trial, Tuner
from simspark.options.describing import as_flags
from simspark.search import keys
from simspark.search.options import NOT_FOR_NEXT
from simspark.search.ratings.events import UserBucket
from simspark.search.ratings.histories import Histories, RatingCounts
from simspark.search.ratings.matrix import expand
from simspark.search.workload import Cluster
from simspark.spark.chunks import Chunk, Chunks, LocalChunks

log = logging.getLogger(__name__)

_FEWEST_TEST_USERS, _MOST_TEST_USERS, _FEWEST_HITS = 100, 20_000, 30
# Tuning sees no more than this, and of a sample of the users fewer items.
_MOST_RATINGS, _MOST_WORK, _MOST_ITEMS, _MOST_SAMPLED_ITEMS = 1_500_000, 3e8, 80_000, 6000
_WORTH_SINGLE_USERS = 1.005  # what pairs that rest on one user must add to the NDCG, to be listed
_NEARLY = 0.99  # next wins a near tie, since it is quicker and also teaches `recommend` its weights
_RIVALS = 3


def choose(
    histories: Histories, options: NeighborsOptions, cluster: Cluster, earlier: Choice | None
) -> tuple[Choice, Histories]:
    """The choice, and the events that its table is made from."""
    picks = _picks(histories, cluster)
    if earlier and "recipe" not in earlier and still_holds(earlier, picks.counts["ratings"]):
        choice: Choice | None = reused(earlier, f"auto keeps {as_flags(earlier['setting'])}")
    elif picks.census.users.total() < _FEWEST_TEST_USERS:
        choice = None
    elif options.dry_run:
        setting = _fixed(options) | {"min_support": max(2, options.min_support)} | FIRST
        summary = "A dry run tunes nothing. This plan is for ridge, without the time that auto takes first."
        choice = Choice(setting=setting, reason="dry_run", summary=summary)
    else:
        choice = _tuned(picks, options, earlier and earlier["setting"])
    if choice is None:
        summary = (
            "There is too little data to learn from, so auto takes cosine. Learning needs "
            f"{_FEWEST_TEST_USERS} values of {options.over} with two items or more, and a held-out item "
            f"found for {_FEWEST_HITS} of them."
        )
        choice = Choice(setting={"measure": "cosine"}, reason="too_little_data", summary=summary)
        picks = histories
    return choice, picks


def _picks(histories: Histories, cluster: Cluster) -> Histories:
    """A value of 0 or less is a blank, a dislike or a return."""
    if not (dropped := histories.census.not_positive):
        return histories

    def positive(bucket: UserBucket) -> tuple[UserBucket, None]:
        return bucket.only(expand(bucket.block.rows.matrix.data) > 0), None

    picks = histories.changed(positive, cluster)[0]
    counts = picks.counts + Counter(ratings_not_positive=dropped)
    counts["ratings"], counts["users"] = counts["ratings"] - dropped, picks.census.users.total()
    return Histories(_not_empty(picks.parts), picks.census, counts)


def _not_empty(parts: Chunks[UserBucket]) -> Chunks[UserBucket]:
    return parts.map(lambda chunks: (each for each in chunks if len(each.value.block)))


def _fixed(options: NeighborsOptions) -> Setting:
    """What is not tuned. An event counts 1 whatever its value, so that no huge count decides a list."""
    weighting = "none" if not options.value else "log" if options.half_life else "binary"
    return {
        "measure": "ridge",
        "weighting": weighting,
        "pool": options.pool,
        "pool_shrinkage": 5,
        "significance": 3,
    }


def _tuned(picks: Histories, options: NeighborsOptions, earlier: Setting | None) -> Choice | None:
    census, fixed = picks.census, _fixed(options)
    share = float(min(1, _MOST_RATINGS / census.ratings.sum(), _MOST_WORK / census.work.sum()))
    shared = {name: getattr(options, name) for name in ("id", "over", "time", "seed")}
    judging = EvaluateOptions.model_construct(**shared, test_users=_MOST_TEST_USERS)
    sample = _sample(picks, share, options.seed)
    testable = sum(np.count_nonzero(each.block.rows.user_items > 1) for each in sample.parts.values())
    if testable < _FEWEST_TEST_USERS:
        return None
    split = holdout.by_user(sample, judging, IN_PROCESS)
    log.info("Tuning on the held-out events of %s values of %s.", f"{len(split.users):,}", options.over)
    tuner = Tuner(split, options.without_tables().model_copy(update=fixed))
    support = options.min_support if options.given("min_support") else 2
    # In a sample of the users, sound pairs have little support too, so that cannot be judged there.
    if share == 1 and not options.given("min_support"):
        with_single, without = (tuner.without_learning(least).ndcg for least in (1, 2))
        support = 1 if with_single > _WORTH_SINGLE_USERS * without else 2
    best = tuner.climb(fixed | {"min_support": support})
    if options.time and not any(map(options.given, (*NOT_FOR_NEXT, "pool"))) and tuner.has_order():
        following = tuner.attempt({"measure": "next", "min_support": support})
        best = following if following.ndcg >= _NEARLY * best.ndcg else best
    if np.count_nonzero(best.users) < _FEWEST_HITS:
        return None
    kept = tuner.attempt(earlier) if earlier else None
    winner = kept if kept and metrics.gap(best.users, kept.users)["ndcg_gap_low"] <= 0 else best
    rivals = sorted((each for each in tuner.trials if each is not winner), key=lambda each: -each.ndcg)
    popular = tuner.popular()
    return Choice(
        setting=winner.setting,
        reason="kept" if winner is kept else "best",
        summary=" ".join(_sentences(winner, popular, kept, options)),
        tuned_for=tuned_for(options),
        tuned_on_ratings=picks.counts["ratings"],
        tuned_on_share=share,
        at=AT,
        test_users=len(split.users),
        settings_tried=len(tuner.trials),
        rivals=[
            {"setting": each.setting, "ndcg": each.ndcg, **metrics.gap(each.users, winner.users)}
            for each in (winner, *rivals[:_RIVALS], popular)
        ],
    )


def _sample(histories: Histories, share: float, seed: int) -> Histories:
    """That share of the users and their commonest items, on the driver."""

    def of_sample(bucket: UserBucket) -> UserBucket:
        return bucket.of_users(keys.id_hashes(bucket.users, seed + holdout.SAMPLE_SEED) < share * 2.0**64)

    parts = histories.parts.map_values(of_sample) if share < 1 else histories.parts
    chunks = sorted(_not_empty(parts).collect().chunks, key=lambda each: each.key)
    if chunks:
        blocks = [each.value.block for each in chunks]
        _, places = keys.unify([keys.identity(block.items) for block in blocks], keys.id_order)
        users = np.bincount(np.concatenate(places), np.concatenate([block.rows.counts for block in blocks]))
        is_common = np.zeros(len(users), bool)
        is_common[np.argsort(-users, kind="stable")[: _MOST_SAMPLED_ITEMS if share < 1 else _MOST_ITEMS]] = (
            True
        )
        chunks = [
            Chunk(bucket.only(np.repeat(is_common[own], bucket.block.rows.counts)), key)
            for (bucket, key, _), own in zip(chunks, places, strict=True)
        ]
    census = sum((RatingCounts.of(each.value) for each in chunks), RatingCounts())
    return replace(histories, parts=_not_empty(LocalChunks(chunks)), census=census)


def _sentences(winner: Trial, popular: Trial, kept: Trial | None, options: NeighborsOptions) -> Iterator[str]:
    verb = "keeps the earlier choice, since nothing is clearly better:" if winner is kept else "chose"
    yield f"auto {verb} {as_flags(winner.setting)}."
    yield (
        f"Its NDCG@{AT} on held-out events is {winner.ndcg:.4f}, and that of the most popular items "
        f"{popular.ndcg:.4f}."
    )
    if kept and kept is not winner:
        yield f"It replaces the earlier choice, which reaches {kept.ndcg:.4f}."
    if winner.setting["min_support"] == 1 and not options.given("min_support"):
        yield f"Pairs that rest on one {options.over} are listed, since they help to predict here."
