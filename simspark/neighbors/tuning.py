"""Tuning ridge and next on held-out events, in this process. Similar settings share their steps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
import pandas as pd

from simspark.evaluate import metrics, trials
from simspark.evaluate.holdout import Split
from simspark.neighbors.choice import Setting
from simspark.search.climbing import Place, climb
from simspark.search.links.planning import Links
from simspark.search.links.scorer import Edges, join_edges
from simspark.search.lists import Lists
from simspark.search.options import SearchOptions
from simspark.search.ratings.matrix import expand
from simspark.search.ratings.planning import plan_ratings
from simspark.search.ratings.weighting import weigh_by_user
from simspark.search.ridge.kernel import Gram
from simspark.search.ridge.plan import pool_search
from simspark.search.ridge.regression import Members, as_pools, best_links, solve, sum_products
from simspark.search.sequences.events import Sequences
from simspark.search.sequences.learning import FIRST_TABLE, TABLE_LADDERS
from simspark.search.sequences.log import Census
from simspark.search.sequences.recipe import Transitions
from simspark.search.sequences.scorer import NextScorer, Sources
from simspark.search.tiling import Search
from simspark.search.workload import Cluster
from simspark.spark.chunks import Chunk, LocalChunks

AT = 20
# The same for every job, so that --memory and the cluster change no choice.
IN_PROCESS = Cluster(4 << 30, 1, 4 << 30, None, LocalChunks.of_tasks)

FIRST = {"penalty": 100.0, "popularity_exponent": 0.1, "relative_penalty": 1.0, "user_exponent": 0.5}
_LADDERS: Mapping[str, Sequence[float]] = {
    "penalty": [100 * 2.0**power for power in range(-7, 8)],  # in mean squares of a weighted value
    "popularity_exponent": (0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8),
    "relative_penalty": (0, 1, 3),
    "user_exponent": (0, 0.5, 1),
}
_LEAST_STEPS = 1.5  # of the mean user, for next to be tried
_WITHIN_REACH = 0.75  # of ridge's NDCG, for next to be tuned
# Where items are many, trials take smaller pools.
_MOST_MEMBERS, _LEAST_POOL = 300_000, 30


@dataclass(frozen=True)
class Trial:
    setting: Setting
    users: pd.Series  # each one's NDCG

    @property
    def ndcg(self) -> float:
        return float(self.users.mean())


class Tuner:
    def __init__(self, split: Split, options: SearchOptions) -> None:
        """`options` are those of ridge, with the lowest --min-support that will be tried."""
        self._split, self._options = split, options
        self._buckets = [
            replace(bucket.block, rows=weigh_by_user(bucket.block.rows, options))
            for bucket in split.training.parts.values()
        ]
        search = pool_search(options)
        prepared = plan_ratings(split.training, search, IN_PROCESS).prepare()
        self._nearest = list(prepared.index.lists(prepared.search_for(search)).values())
        self._sums, self._weights = lru_cache(2)(self._summed), lru_cache(2)(self._solved)
        self.trials: list[Trial] = []

    def without_learning(self, min_support: int) -> Trial:
        """The pools themselves as lists, which tells cheaply what pairs of little support are worth."""
        lists = [_first(each, self._options.k, min_support) for each in self._nearest]
        return Trial({"min_support": min_support}, self._judged(lists))

    def popular(self) -> Trial:
        offers, _ = trials.baseline(self._split, AT, IN_PROCESS)
        return Trial({"measure": trials.BASELINE}, metrics.per_user(offers, self._split.held_out, AT)["ndcg"])

    def attempt(self, setting: Setting) -> Trial:
        if earlier := next((each for each in self.trials if each.setting == setting), None):
            return earlier
        users = (
            self._by_next(int(setting["min_support"]))
            if setting["measure"] == "next"
            else self._by_ridge(setting)
        )
        self.trials.append(Trial(setting, users))
        return self.trials[-1]

    def has_order(self) -> bool:
        """Whether most events follow another, as they do not in baskets."""
        return len(self._sequences.step_starts) > _LEAST_STEPS * self._sequences.users.num_rows

    @cached_property
    def _sequences(self) -> Sequences:
        return Sequences.of_ratings(self._split.training.parts.values())

    def _by_next(self, min_support: int) -> pd.Series:
        """With plain sums, as ridge is judged, so that the tables are compared and not their use."""
        census = Census.of(self._sequences)
        block = Sources.block([self._sequences.by_source()], census.return_rates)

        @cache
        def judged(transitions: Transitions) -> pd.Series:
            search = Search(NextScorer(transitions, min_support, detail_bytes=0), self._options.k)
            return self._judged(list(search.across(block, [block])))

        def users(place: Place) -> pd.Series:
            return judged(Transitions(reach=census.reach(), **place))

        if users(FIRST_TABLE).mean() < _WITHIN_REACH * max(each.ndcg for each in self.trials):
            return users(FIRST_TABLE)
        return users(climb(FIRST_TABLE, TABLE_LADDERS, TABLE_LADDERS, lambda place: users(place).mean()))

    def _by_ridge(self, setting: Setting) -> pd.Series:
        options, lists = self._options.model_copy(update=setting), []
        if sums := self._sums(options.min_support, options.user_exponent):
            penalties = options.penalty, options.relative_penalty
            weights = self._weights(options.min_support, options.user_exponent, *penalties)
            inward, outward = sums[1].links(weights, options)
            lists = [best_links(outward.ids, [inward, outward], options.k, -np.inf, 0.0)]
        return self._judged(lists)

    def climb(self, fixed: Setting) -> Trial:
        """Move one option at a time for as long as that helps."""

        def trial(place: Mapping[str, float]) -> Trial:
            penalty = place["penalty"] * self._mean_square(place["user_exponent"])
            return self.attempt({**fixed, **place, "penalty": float(f"{penalty:.2g}")})

        turns = [*_LADDERS, "penalty", "popularity_exponent"]
        return trial(climb(FIRST, _LADDERS, turns, lambda place: trial(place).ndcg))

    def _mean_square(self, user_exponent: float) -> float:
        """Fading and discounting users shrink all sums, and the penalty must follow."""
        squares = [
            expand(rows.matrix.data) ** 2 * (rows.user_items ** -float(user_exponent))[rows.matrix.indices]
            for rows in (block.rows for block in self._buckets)
        ]
        return float(np.concatenate(squares).mean())

    def _pools(self, min_support: int) -> list[Edges]:
        items = sum(int(np.count_nonzero(_first(each, 1, min_support).sizes)) for each in self._nearest)
        size = max(_LEAST_POOL, _MOST_MEMBERS // max(1, items))
        lists = [_first(each, size, min_support) for each in self._nearest]
        return [as_pools(each).take(np.flatnonzero(each.sizes)) for each in lists if each.sizes.any()]

    def _summed(self, min_support: int, user_exponent: float) -> tuple[Gram, Members] | None:
        if not (pools := self._pools(min_support)):
            return None
        return sum_products(
            join_edges(pools), self._buckets, self._split.training.census.users, user_exponent
        )

    def _solved(self, min_support: int, user_exponent: float, penalty: float, relative: float) -> np.ndarray:
        sums = self._sums(min_support, user_exponent)
        assert sums
        return solve(sums[0], penalty, relative)

    def _judged(self, lists: list[Lists]) -> pd.Series:
        pairs = sum(int(each.sizes.sum()) for each in lists)
        links = Links.of_lists(
            LocalChunks([*map(Chunk, lists)]), Counter(pairs=pairs, listed=pairs), self._options.k
        )
        offers = trials.recommended(links, self._split, AT, IN_PROCESS)
        return metrics.per_user(offers, self._split.held_out, AT)["ndcg"]


def _first(lists: Lists, count: int, min_support: int) -> Lists:
    """So many of each list's neighbours that have that support."""
    supported = lists.only(lists.found.entries["support"] >= min_support)
    return supported.only(supported.ranks <= count)
