"""Learning a Recipe: hold out the last targets of a sample's users, and climb towards the best NDCG.

It all runs in this process on a bounded sample, so neither the cluster nor --memory changes what is learned.
A place of the climb holds a recipe's numbers flat: `lists:view` is `Weights.lists["view"]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np
import pyarrow as pa

from simspark.search import keys
from simspark.search.climbing import Place, climb
from simspark.search.csr import CSR
from simspark.search.links.scorer import Edges, Recommender, as_candidates, join_edges
from simspark.search.lists import Lists
from simspark.search.sequences.events import Sequences
from simspark.search.sequences.log import Census, EventLog
from simspark.search.sequences.offering import LEAST_SCORE, as_others_lists, own_lists, user_block
from simspark.search.sequences.planning import with_targets_as_candidates
from simspark.search.sequences.recipe import Recipe, Transitions, Weights
from simspark.search.sequences.scorer import NextScorer, Sources
from simspark.search.tile import Block
from simspark.search.tiling import Search

AT, FEWEST_TEST_USERS = 20, 100
_SAMPLED_EVENTS, _TESTED_EVENTS, _MOST_TEST_USERS, _LONGEST_LIST = 1_200_000, 400_000, 30_000, 50
_HELD_OUT, _FEWEST_ANSWERS = 0.05, 30
_USUAL_TOP_SCORE = 0.1
_SAMPLE_SEED = 3

TABLE_LADDERS = {
    "backward": (0, 0.1, 0.25, 0.5, 1),
    "decay": (0, 0.5, 1, 2, 3),
    "popularity_exponent": (0, 0.25, 0.5, 0.75),
}
FIRST_TABLE = {"backward": 0.5, "decay": 0.5, "popularity_exponent": 0}
_FACTORS = [4.0**power for power in range(-6, 8)]
_HALF_LIVES = [2.0**power for power in range(-1, 11)]


@dataclass(frozen=True)
class Learned:
    recipe: Recipe
    test_users: int = 0  # 0 where there were too few, and the recipe is the usual one

    def describe(self, over: str) -> str:
        if not self.test_users:
            return (
                "There is too little data to learn how much each event counts, so the usual weights apply. "
                f"Learning needs {FEWEST_TEST_USERS} values of {over} that have an event to hold out, "
                "another before it, and no more than a few thousand in all."
            )
        tested = f"{self.test_users:,} values of {over}"
        return f"How much each event counts was learned on the held-out events of {tested}."


def usual_recipe(log: EventLog) -> Recipe:
    """Where the climb starts."""
    return _recipe(log, _start(log), _start(log), _USUAL_TOP_SCORE)


def learn(log: EventLog, k: int, min_support: int = 1, seed: int = 0) -> Learned:
    sample = log.sample(_SAMPLED_EVENTS, seed + _SAMPLE_SEED)
    trials = sample and _Trials.of(
        sample, log.census.reach(log.has_times), min(k, _LONGEST_LIST), min_support, seed
    )
    if not trials:
        return Learned(usual_recipe(log))
    ladders: dict[str, Sequence[float]] = dict.fromkeys(_start(log), _FACTORS)
    ladders |= {"half_life": _HALF_LIVES, "own_half_life": _HALF_LIVES, **TABLE_LADDERS}
    unseen = with_seen = _start(log)
    if trials.has_answers(with_seen=False):
        unseen = with_seen = climb(unseen, ladders, _turns(log), partial(trials.ndcg, with_seen=False))
    if trials.has_answers(with_seen=True):
        own = f"own:{log.target}"
        turns = [own, "own_half_life", "half_life", own] if log.has_times else [own]
        with_seen = climb(unseen, ladders, turns, partial(trials.ndcg, with_seen=True))
    recipe = _recipe(log, unseen, with_seen, trials.top_score(unseen))
    return Learned(recipe, trials.users.users.num_rows)


def _turns(log: EventLog) -> list[str]:
    """The numbers that matter where only unseen items are offered, in the order in which they move."""
    others = [name for name in log.census.return_rates if name != log.target]
    own, lists = ([f"{kind}:{name}" for name in others] for kind in ("own", "lists"))
    if not log.has_times:
        return [*own, *lists, "decay", "popularity_exponent", *own]
    half_lives = ["half_life", "own_half_life"] if others else ["half_life"]
    return [*own, *half_lives, *lists, *TABLE_LADDERS, *own]


def _nearest(ladder: list[float], value: float) -> float:
    return min(ladder, key=lambda rung: abs(np.log(rung / value)))


def _start(log: EventLog) -> Place:
    census = log.census
    length = census.events.total() / census.sources.users.total()
    place: Place = {**FIRST_TABLE, "half_life": _nearest(_HALF_LIVES, length**0.5 / 2)}
    place["own_half_life"] = _nearest(_HALF_LIVES, length**0.5)
    for action, rate in census.return_rates.items():
        place |= {f"lists:{action}": 1.0, f"own:{action}": _nearest(_FACTORS, 4 * rate**0.75)}
    return place


def _transitions(place: Place, reach: int) -> Transitions:
    return Transitions(reach=reach, **{name: place[name] for name in TABLE_LADDERS})


def _weights(place: Place) -> Weights:
    lists, own = (
        {name.removeprefix(kind): value for name, value in place.items() if name.startswith(kind)}
        for kind in ("lists:", "own:")
    )
    return Weights(lists=lists, half_life=place["half_life"], own=own, own_half_life=place["own_half_life"])


def _recipe(log: EventLog, unseen: Place, with_seen: Place, top_score: float) -> Recipe:
    return Recipe(
        predict=log.predict,
        transitions=_transitions(unseen, log.census.reach(log.has_times)),
        unseen=_weights(unseen),
        with_seen=_weights(with_seen),
        top_score=top_score,
    )


class _Trials:
    """The test users' recommendations under a place's numbers. Users and items are numbered from 0."""

    def __init__(
        self, sample: Sequences, hidden: np.ndarray, tested: np.ndarray, reach: int, k: int, min_support: int
    ) -> None:
        is_tested, training = np.repeat(tested, sample.lengths), sample.only(~hidden)
        self.users = sample.only(is_tested & ~hidden)
        self._reach, self._k, self._min_support = reach, k, min_support
        answers, seen = (_cells(*sample.targets(is_tested & each).columns) for each in (hidden, ~hidden))
        # By whether seen items may be offered.
        self._answers = {True: np.unique(answers), False: np.setdiff1d(answers, seen)}
        block = Sources.block([training.by_source()], Census.of(training).return_rates)
        self._targets = with_targets_as_candidates(block, sample.predict).only(keys.IS_CANDIDATE)
        self._queries = block.take(keys.locate(self.users.sources, block.items).astype(np.int64))
        self._own = own_lists(self._queries.items, self._queries.rows.return_rates).rows
        self._lists, self._ndcg = lru_cache(3)(self._searched), cache(self._judged)

    @classmethod
    def of(cls, sample: Sequences, reach: int, k: int, min_support: int, seed: int) -> "_Trials | None":
        hidden = sample.last_targets(_HELD_OUT, seed)
        tested = sample.can_test(hidden)
        is_target = sample.is_target[sample.events.indices]
        answers = np.bincount(sample.user_of[hidden & is_target], minlength=len(tested))
        # Where users buy only once, some purchases must stay to learn the table from.
        limits = (sample.lengths, _TESTED_EVENTS), (1, _MOST_TEST_USERS), (answers, is_target.sum() / 2)
        for cost, most in limits:
            tested &= np.cumsum(tested * cost) <= most
        if np.count_nonzero(tested) < FEWEST_TEST_USERS:
            return None
        _, [items] = keys.unify([keys.item_keys(sample.sources)], keys.id_order)
        sources = pa.table({keys.ID: items.astype(np.int64)})
        if sample.predict is not None:
            sources = sources.append_column(keys.ACTION, sample.sources[keys.ACTION])
        numbered = replace(sample, users=pa.table({keys.ID: np.arange(len(tested))}), sources=sources)
        return cls(numbered, hidden & np.repeat(tested, sample.lengths), tested, reach, k, min_support)

    def has_answers(self, with_seen: bool) -> bool:
        """Enough to learn from: of unseen items, or of items that the users had before."""
        count = len(self._answers[False])
        return (len(self._answers[True]) - count if with_seen else count) >= _FEWEST_ANSWERS

    def ndcg(self, place: Place, with_seen: bool) -> float:
        return self._ndcg(tuple(place.items()), with_seen)

    def top_score(self, place: Place) -> float:
        lists, _ = self._lists(_transitions(place, self._reach))
        tops = lists.found.entries["merit"][lists.ranks == 1]
        return float(np.median(tops)) if len(tops) else _USUAL_TOP_SCORE

    def _searched(self, transitions: Transitions) -> tuple[Lists, Block[Edges]]:
        search = Search(NextScorer(transitions, self._min_support, detail_bytes=0), self._k)
        [lists] = search.across(self._queries, [self._targets])
        found, own = lists.found, self._own
        matrix = CSR(found.starts, found.entries["neighbor"].astype(np.uint32), found.entries["merit"].copy())
        others = as_others_lists(
            Block(self._queries.items, Edges(matrix, self._queries.items, lists.neighbors))
        )
        return lists, as_candidates(join_edges([others.rows, own]))

    def _judged(self, numbers: tuple[tuple[str, float], ...], with_seen: bool) -> float:
        place, answers = dict(numbers), self._answers[with_seen]
        recommender = Recommender(detail_bytes=0, predict=self.users.predict, offers_seen=with_seen)
        _, links = self._lists(_transitions(place, self._reach))
        search = Search(recommender, AT, LEAST_SCORE, one_table=False)
        [offers] = search.across(user_block(self.users, _weights(place)), [links])
        cells = _cells(offers.queries[keys.ID].take(offers.query_rows), offers.neighbor_ids)
        is_hit = np.isin(cells, answers, assume_unique=True)
        gains, wanted = 1 / np.log2(np.arange(AT) + 2), np.bincount(answers >> 32)
        ideal = np.cumsum(gains)[np.minimum(wanted[cells[is_hit] >> 32], AT) - 1]
        return float((gains[offers.ranks[is_hit] - 1] / ideal).sum() / max(1, np.count_nonzero(wanted)))


def _cells(users: pa.ChunkedArray, items: pa.ChunkedArray) -> np.ndarray:
    """One number for each pair of a user and an item."""
    return users.to_numpy() << 32 | items.to_numpy()
