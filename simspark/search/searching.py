"""From planned blocks to a neighbour table with its counts."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simspark.errors import InputError
from simspark.search.keyed import Keyed
from simspark.search.matrix import Planned
from simspark.search.options import SearchOptions
from simspark.search.table import all_pairs, named_pairs, neighbor_table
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

    planned: Planned
    scorer: Scorer
    counts: Counter[str]
    details: dict[str, Any] = field(default_factory=dict)  # for the manifest

    def search_for(self, options: SearchOptions) -> Search:
        least = -np.inf if options.min_score is None else options.min_score
        return Search(self.scorer, options.k, least, one_table=options.against is None)


def workload_of(
    options: SearchOptions, queries: Size, candidates: Size, work: float, step_seconds: float
) -> Workload:
    symmetric = all(
        table is None for table in (options.queries, options.candidates, options.against, options.pairs)
    )
    lists = options.pairs is None
    work = work if lists else min(work, candidates.sent)  # named pairs cost about a pass over their items
    return Workload(
        queries, candidates, options.k if lists else 1, work, step_seconds, symmetric=symmetric, merges=lists
    )


def find_neighbors(
    queries: Keyed, candidates: Keyed, prepared: Prepared, options: SearchOptions
) -> tuple[OutputTable, dict[str, int]]:
    """The table, whose lists are computed, and its counts."""
    search = prepared.search_for(options)
    if options.pairs is not None:
        pairs, held = named_pairs(options.pairs, queries, candidates)
        search = replace(search, pairs=held)
    lists, tally = prepared.planned.search(search)
    table = neighbor_table(lists, queries, candidates, prepared.scorer, options.chosen.is_distance)
    counts = dict(prepared.counts) | {"pairs": tally["pairs"]}
    if options.pairs is not None:
        if not tally["pairs"]:
            raise InputError(
                "No pair in --pairs has both ids in the input. Check that they are written alike."
            )
        return all_pairs(pairs, table.df), counts
    tally[NO_PAIR_PASSED] = tally["queries"] - tally["listed"] - sum(tally[name] for name in UNLISTED_REASONS)
    counts |= {"queries": tally["queries"], "listed": tally["listed"]}
    return table, counts | {name: tally[name] for name in UNLISTED_REASONS if tally[name]}
