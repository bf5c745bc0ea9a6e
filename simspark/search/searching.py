"""A planned search of any input shape, and running it to get a neighbour table with its counts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from simspark.errors import InputError
from simspark.search.keyed import Keyed
from simspark.search.matrix import Index
from simspark.search.options import SearchOptions
from simspark.search.plans import Plan
from simspark.search.table import IS_DISTANCE, all_pairs, named_pairs, neighbor_table
from simspark.search.tile import Scorer
from simspark.search.tiling import Search
from simspark.search.workload import Size, Workload
from simspark.spark.writing import OutputTable

# Why an item can have no list: as counted in the manifest, and in words.
UNLISTED_REASONS = {
    "unlisted_too_few_users": "have fewer values of {over} than --min-support",
    "unlisted_no_shared_user": "share no {over} with another item",
    "unlisted_constant": "have one value throughout, so no correlation",
    "unlisted_no_pair_passed": "have no candidate with a defined score that passes the filters",
}
TOO_FEW_USERS, NO_SHARED_USER, CONSTANT, NO_PAIR_PASSED = UNLISTED_REASONS


@dataclass(frozen=True)
class Prepared:
    """An input of any shape, ready to be searched."""

    index: Index
    scorer: Scorer
    counts: Counter[str]
    details: dict[str, object] = field(default_factory=dict)  # for the manifest
    score_metadata: dict[str, object] = field(default_factory=dict)

    def search_for(self, options: SearchOptions) -> Search:
        least = -np.inf if options.min_score is None else options.min_score
        return Search(self.scorer, options.k, least, one_table=options.against is None)


@dataclass(frozen=True)
class Neighbors:
    table: OutputTable  # whose lists are computed
    counts: dict[str, int]
    plan: Plan  # as it was run
    details: dict[str, object]


@dataclass(frozen=True)
class Planned:
    """The input has been read and counted. A dry run shows `plan`, and a real one goes on to `run`."""

    plan: Plan
    prepare: Callable[[], Prepared]  # builds the blocks

    def run(self, queries: Keyed, candidates: Keyed, options: SearchOptions) -> Neighbors:
        prepared = self.prepare()
        search = prepared.search_for(options)
        if options.pairs is not None:
            pairs, held = named_pairs(options.pairs, queries, candidates)
            search = replace(search, pairs=held)
        found = prepared.index.search(search)
        about_score = {IS_DISTANCE: True} if options.chosen.is_distance else prepared.score_metadata
        table = neighbor_table(found.lists, queries, candidates, prepared.scorer, about_score)
        tally, details = found.tally, prepared.details | found.details
        counts = dict(prepared.counts) | {"pairs": tally["pairs"]}
        if options.pairs is not None:
            if not tally["pairs"]:
                raise InputError(
                    "No pair in --pairs has both ids in the input. Check that they are written alike."
                )
            return Neighbors(all_pairs(pairs, table.df), counts, found.plan, details)
        tally[NO_PAIR_PASSED] = (
            tally["queries"] - tally["listed"] - sum(tally[name] for name in UNLISTED_REASONS)
        )
        counts |= {"queries": tally["queries"], "listed": tally["listed"]}
        counts |= {name: tally[name] for name in UNLISTED_REASONS if tally[name]}
        return Neighbors(table, counts, found.plan, details)


def workload_of(
    options: SearchOptions, scorer: Scorer, queries: Size, candidates: Size, work: float, pairs: float
) -> Workload:
    symmetric = all(
        table is None for table in (options.queries, options.candidates, options.against, options.pairs)
    )
    lists, work = options.pairs is None, max(1.0, work)
    step_seconds = scorer.cost(work, pairs) / work
    work = work if lists else min(work, candidates.sent)  # named pairs cost about a pass over their items
    k, seconds = options.k if lists else 1, work * step_seconds
    return Workload(
        queries, candidates, k, work, seconds, scorer.detail_bytes, symmetric=symmetric, merges=lists
    )
