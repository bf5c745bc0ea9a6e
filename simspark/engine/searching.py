"""From blocks to a neighbour table with its counts."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from simspark.commands.neighbors.options import NeighborsOptions
from simspark.engine.keyed import Keyed
from simspark.engine.long import CONSTANT, NO_SHARED_USER, TOO_FEW_USERS
from simspark.engine.plan import Plan
from simspark.engine.table import all_pairs, named_pairs, neighbor_table
from simspark.engine.tiles import Blocks, find_lists
from simspark.errors import InputError
from simspark.measures.catalog import Measure
from simspark.scoring.search import Search

log = logging.getLogger(__name__)

NO_PAIR_PASSED = "unlisted_no_pair_passed"
EXCUSES = {
    TOO_FEW_USERS: "have fewer users than --min-support",
    NO_SHARED_USER: "share no user with another item",
    CONSTANT: "have one value throughout, so no correlation",
    NO_PAIR_PASSED: "have no candidate with a defined score that passes the filters",
}


@dataclass(frozen=True)
class Neighbors:
    """The lists are computed, and wait on the executors' disks until `release`."""

    table: DataFrame
    counts: Mapping[str, int]
    measure: Measure
    plan: Plan
    details: Mapping[str, Any]
    release: Callable[[], None]


def score_blocks(mine: Keyed, its: Keyed, blocks: Blocks, options: NeighborsOptions) -> Neighbors:
    least = -np.inf if options.min_score is None else options.min_score
    search = Search(blocks.scorer, options.k, least, one_table=options.against is None)
    if options.pairs is not None:
        pairs, held = named_pairs(options.pairs, mine, its)
        search = replace(search, pairs=held)
    found = find_lists(mine.df.sparkSession, blocks, search)
    try:
        tally: Counter[str] = sum(found.notes(), Counter())
    except BaseException:
        found.release()
        raise
    table = neighbor_table(found, mine, its, blocks.scorer, options.chosen.is_distance)
    counts = dict(blocks.counts) | {"pairs": tally["pairs"]}
    if options.pairs is not None:
        if not tally["pairs"]:
            found.release()
            raise InputError(
                "No pair in --pairs has both ids in the input. Check that they are written alike."
            )
        table = all_pairs(pairs, table)
    else:
        tally[NO_PAIR_PASSED] = tally["queries"] - tally["listed"] - sum(tally[name] for name in EXCUSES)
        counts |= {"queries": tally["queries"], "listed": tally["listed"]}
        counts |= {name: tally[name] for name in EXCUSES if tally[name]}
    return Neighbors(table, counts, options.chosen, blocks.plan, blocks.details, found.release)


def losses(counts: Mapping[str, int]) -> dict[str, int]:
    """The counts of rows that were left out, merged or sampled."""
    words = ("without", "merged", "sampled")
    return {name: count for name, count in counts.items() if count and any(word in name for word in words)}


def log_losses(counts: Mapping[str, int]) -> None:
    for name, count in losses(counts).items():
        log.info("%s: %s", name.replace("_", " ").capitalize(), f"{count:,}")
