"""Judging with the order and the kinds of events: for `next`, --action and --include-seen.

The last targets of the test users are held out. Each setting then does what `neighbors` and `recommend` would
do with the rest, learning included.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from simspark.errors import InputError
from simspark.evaluate import holdout, trials
from simspark.evaluate.options import EvaluateOptions
from simspark.numerics.hashing import scramble
from simspark.search import keys
from simspark.search.links.planning import Links, top_score
from simspark.search.links.scorer import Recommender
from simspark.search.long import plan_long
from simspark.search.sequences.events import Sequences
from simspark.search.sequences.learning import learn
from simspark.search.sequences.log import EventLog
from simspark.search.sequences.offering import Offering
from simspark.search.sequences.planning import plan_next
from simspark.search.workload import Cluster

log = logging.getLogger(__name__)

OWN = "own"  # a baseline: the items that the user has most often
_SAMPLED_TIMES = 200_000


@dataclass(frozen=True)
class EventSplit:
    training: EventLog
    users: Sequences  # the test users' events in training, on the driver
    held_out: pd.DataFrame  # over and id
    moment: float | None


def split(events: EventLog, options: EvaluateOptions, cluster: Cluster) -> EventSplit:
    share, seed = options.holdout, options.seed
    moment = _moment(events, share, seed) if options.split == "time" else None

    def late(part: Sequences) -> np.ndarray:
        return part.last_targets(share, seed) if moment is None else np.asarray(part.times) >= moment

    trouble = (
        "have an event to hold out and one before it. Check --over and --time, or try the other --split."
    )
    is_tested = holdout.sampled_users(events.parts, lambda part: part.can_test(late(part)), options, trouble)

    def training(part: Sequences) -> Sequences:
        return part.only(~(late(part) & (np.repeat(is_tested(part), part.lengths) | (moment is not None))))

    def tested(part: Sequences) -> tuple[Sequences, pa.Table]:
        own, hidden = np.repeat(is_tested(part), part.lengths), late(part)
        return part.only(own & ~hidden), part.targets(own & hidden)

    histories, answers = zip(*events.parts.map_values(tested).values(), strict=True)
    users, held_out = (
        Sequences.join([each for each in histories if len(each)]),
        pa.concat_tables(answers).to_pandas(),
    )
    held_out = (
        held_out.drop_duplicates() if options.include_seen else _unseen(held_out.drop_duplicates(), users)
    )
    if held_out["over"].nunique() < 2:
        raise InputError(
            "Fewer than two test users have a held-out item that is new to them. Add --include-seen, or "
            "raise --test-users."
        )
    rest = events.changed(training, cluster)
    if not rest.census.events[rest.target]:
        fewer = f"Give a --test-users below {held_out['over'].nunique():,}."
        fix = fewer if moment is None else "Lower --holdout, or use --split user."
        raise InputError(f"Every {options.predict!r} event is held out, so none is left to learn from. {fix}")
    return EventSplit(rest, users, held_out, moment)


def _moment(events: EventLog, share: float, seed: int) -> float:
    drawn = _SAMPLED_TIMES / events.census.events.total()

    def times(part: Sequences) -> np.ndarray:
        draws = np.repeat(keys.id_hashes(part.users, seed), part.lengths)
        places = np.arange(len(part)) - np.repeat(part.events.indptr[:-1], part.lengths)
        return np.asarray(part.times)[scramble(draws + places.astype(np.uint64)) < drawn * 2.0**64]

    return float(
        np.quantile(np.concatenate(events.parts.map_values(times).values()), 1 - share, method="higher")
    )


def _unseen(pairs: pd.DataFrame, users: Sequences) -> pd.DataFrame:
    seen = pd.MultiIndex.from_frame(users.targets(np.ones(len(users), bool)).to_pandas())
    return pairs[~pd.MultiIndex.from_frame(pairs[["over", "id"]]).isin(seen)]


def offers(split: EventSplit, options: EvaluateOptions, cluster: Cluster) -> tuple[list[trials.Tried], int]:
    """Those of every setting and baseline, and how many items there are."""
    histories, users, at = split.training.as_histories(cluster), split.users, options.at
    tried: list[trials.Tried] = []
    learned = cache(lambda k: learn(split.training, k, options.min_support, options.seed).recipe)
    recommender = Recommender(detail_bytes=0, predict=options.predict, offers_seen=options.include_seen)
    for setting in options.settings():
        log.info("Trying %s.", setting.chosen.name)
        recipe, is_next = learned(setting.k), setting.chosen.name == "next"
        with ExitStack() as cleanup:
            own = replace(cluster, cleanup=cleanup)
            prepared = (
                plan_next(split.training, recipe, setting, own)
                if is_next
                else plan_long(histories, setting, own)
            ).prepare()
            found = prepared.index.search(prepared.search_for(setting))
            links = Links.of_lists(found.lists, found.tally, setting.k)
            weights = recipe.weights(options.include_seen, None if is_next else top_score(found.lists))
            job = Offering(links, weights, split.training).to(EventLog.of(users), recommender, at, own)
            tried.append((setting, trials.offered(job, own)))
    longest = 0 if options.include_seen else int(users.lengths.max())
    popular, items = holdout.popular_items(histories, at + longest, [0], cluster)
    if options.action:  # an item that nobody has bought yet may be offered too
        items = prepared.counts["items"]
    return [*tried, *_baselines(users, popular["id"], options)], items


def _baselines(users: Sequences, popular: pd.Series, options: EvaluateOptions) -> Iterator[trials.Tried]:
    def ranked(pairs: pd.DataFrame) -> pd.DataFrame:
        pairs = pairs if options.include_seen else _unseen(pairs, users)
        return pairs.assign(rank=pairs.groupby("over").cumcount() + 1).query(f"rank <= {options.at}")

    over = users.users[keys.ID].to_pandas()
    needed = np.minimum(len(popular), options.at + users.lengths * (not options.include_seen))
    places = np.arange(needed.sum()) - np.repeat(np.cumsum(needed) - needed, needed)
    yield (
        trials.BASELINE,
        ranked(pd.DataFrame({"over": over.repeat(needed).to_numpy(), "id": popular.to_numpy()[places]})),
    )
    if options.include_seen or options.action:
        events = pd.DataFrame(
            {
                "over": over.repeat(users.lengths).to_numpy(),
                "id": users.sources[keys.ID].take(users.events.indices).to_pandas(),
            }
        )
        own = events.reset_index().groupby(["over", "id"])["index"].agg(["size", "max"])
        yield OWN, ranked(own.sort_values(["size", "max"], ascending=False).reset_index())
