"""Top-k neighbour tables. docs/architecture.md follows a job from here."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from simspark.command.result import Computed, Result, as_dataframe, dry_run
from simspark.errors import InputError
from simspark.neighbors.choice import Choice
from simspark.neighbors.inspection import title_table
from simspark.neighbors.long import planned_long
from simspark.neighbors.options import NeighborsOptions
from simspark.neighbors.review import headline, review
from simspark.options.base import flag
from simspark.outliers.model import OutlierModel
from simspark.search.losses import log_losses
from simspark.search.searching import UNLISTED_REASONS
from simspark.search.vectors.fitting import FittedWhitening
from simspark.search.wide import read_wide
from simspark.search.workload import Cluster
from simspark.spark.table import Table

log = logging.getLogger(__name__)

_FILTERS = ("min_support", "min_score", "queries", "candidates", "group")


class NeighborsResult(Result):
    @property
    def choice(self) -> Choice | None:
        """What measure="auto" chose or "next" learned, and why, as in the manifest."""
        return self._computed.details.get("choice")

    @property
    def recall(self) -> dict[str, Any] | None:
        """With recall=, whether the table is exact and the recall that was measured, as in the manifest."""
        return self._computed.details.get("recall")


def compute(table: Table, options: NeighborsOptions) -> Result:
    titles = title_table(options.items, options.id, options.title)
    details: dict[str, object] = {}
    with Cluster.of(table.spark, options.memory, options.block_items) as cluster:
        if options.shape == "long":
            queries, planned, choice = planned_long(table, options, cluster)
            candidates = queries
            if choice:
                details["choice"], options = choice, options.model_copy(update=choice["setting"])
        else:
            queries, candidates, planned = read_wide(table, _with_whitening(options), cluster)
        if options.dry_run:
            return dry_run(planned.plan.describe(), planned.plan.forecast(), planned.plan.to_json())
        log.info("%s", planned.plan.describe())
        found = planned.run(queries, candidates, options)
    counts = found.counts
    details |= {"measure": options.chosen.name, "plan": found.plan.to_json(), **found.details}
    log_losses(counts, options)
    if isinstance(recall := details.get("recall"), dict):
        log.info("%s", recall["summary"])
    if options.pairs is None and not counts["pairs"]:
        raise InputError(_why_empty(counts, options))
    rows = {"": counts["pairs"]} if options.pairs is None else {}
    reviewed = partial(review, options, counts, found.plan.describe(), titles)
    computed = Computed(
        {"": found.table}, counts, headline(counts, bool(options.action)), rows, details, reviewed
    )
    return as_dataframe(computed, NeighborsResult)


def _with_whitening(options: NeighborsOptions) -> NeighborsOptions:
    if options.model is None:
        return options
    model = OutlierModel.load(options.model)
    return options.model_copy(
        update={"model": FittedWhitening(model.columns, model.scale, model.whitening()[1])}
    )


def _why_empty(counts: Mapping[str, int], options: NeighborsOptions) -> str:
    if not counts["queries"]:
        return "No pair was found: no id in --queries is in the input. Check that they are written alike."
    reasons = "; ".join(
        f"{counts[name]:,} {reason.format(over=options.over)}"
        for name, reason in UNLISTED_REASONS.items()
        if name in counts
    )
    filters = [flag(name) for name in _FILTERS if options.given(name)]
    fix = "Check the columns, or try another --measure."
    if filters:
        fix = f"Loosen {' or '.join(filters)}."
    elif options.chosen.name == "next":
        fix = f"A pair needs two items close together in one {options.over}. Check --over and --time."
    return f"No pair was found. Of {counts['queries']:,} items, {reasons}. {fix}"
