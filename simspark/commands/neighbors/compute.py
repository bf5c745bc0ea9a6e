"""Exact top-k neighbour tables. docs/architecture.md follows a job from here."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from pyspark.sql import DataFrame

from simspark.commands.neighbors.inspection import title_table
from simspark.commands.neighbors.options import NeighborsOptions
from simspark.commands.neighbors.review import headline, review
from simspark.commands.product import Product, Result, as_dataframe
from simspark.engine.long import long_blocks, read_long
from simspark.engine.plan import Budget
from simspark.engine.rows import row_blocks
from simspark.engine.searching import EXCUSES, log_losses, score_blocks
from simspark.errors import InputError
from simspark.options.base import flag
from simspark.spark.columns import filtered

log = logging.getLogger(__name__)

_FILTERS = ("min_support", "min_score", "queries", "candidates", "group")


def compute(df: DataFrame, options: NeighborsOptions) -> Result:
    titles = title_table(options.items, options.id, options.title) if options.title else None
    df = filtered(df, options.where)
    budget = Budget.of(df.sparkSession, options.memory, options.block_items)
    with ExitStack() as cleanup:
        if options.shape == "long":
            mine, histories = read_long(df, options, budget)
            cleanup.callback(histories.release)
            its, blocks = mine, long_blocks(histories, options, budget, cleanup)
        else:
            mine, its, blocks = row_blocks(df, options, budget, cleanup)
        log_losses(blocks.counts)
        log.info("%s", blocks.plan.describe())
        found = score_blocks(mine, its, blocks, options)
    if options.pairs is None and not found.counts["pairs"]:
        found.release()
        raise InputError(_why_empty(found.counts, options))
    details = {"measure": found.measure.name, "plan": found.plan.to_json(), **found.details}
    rows = {"": found.counts["pairs"]} if options.pairs is None else {}
    reviewed = partial(review, options, found.counts, found.plan.describe(), titles)
    return as_dataframe(
        Product({"": found.table}, dict(found.counts), headline(found.counts), rows, details, reviewed)
    )


def _why_empty(counts: Mapping[str, int], options: NeighborsOptions) -> str:
    if not counts["queries"]:
        return "No pair was found: no id in --queries is in the input. Check that they are written alike."
    reasons = "; ".join(f"{counts[name]:,} {excuse}" for name, excuse in EXCUSES.items() if name in counts)
    filters = [flag(name) for name in _FILTERS if options.given(name)]
    fix = f"Loosen {' or '.join(filters)}." if filters else "Check the columns, or try another --measure."
    return f"No pair was found. Of {counts['queries']:,} items, {reasons}. {fix}"
