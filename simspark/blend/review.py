"""What blended lists show: where they came from, what the rules removed, coverage and churn."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from simspark.blend import picking
from simspark.command.result import Review, Staged
from simspark.neighbors.inspection import Inspection
from simspark.neighbors.report import namer
from simspark.neighbors.review import coverage_and_churn, stored_titles
from simspark.reports.page import percent, render
from simspark.storage.outputs import Manifest

_CROWDING, _LISTS, _LIST_LENGTH = 10, 8, 12


class Refusal(NamedTuple):
    name: str  # in the manifest
    reason: str


REFUSALS = {
    picking.UNKNOWN: Refusal("not_in_catalogue", "the neighbour is not in the catalogue"),
    picking.ITSELF: Refusal("itself", "the neighbour is the item itself"),
    picking.BLOCKED: Refusal("blocked", "the pair is blocked"),
    picking.UNSUPPORTED: Refusal("min_support", "the support is below --min-support"),
    picking.RULED_OUT: Refusal("rule", "the pair fails --rule"),
    picking.REPEATED: Refusal("repeated", "the neighbour is listed already"),
    picking.CAPPED: Refusal("cap", "the list has reached --cap"),
}


def headline(counts: Mapping[str, int], k: int) -> str:
    full, items = counts["full"], counts["queries"]
    owners = "users" if "users" in counts else "items"
    return f"{full:,} of {items:,} {owners} have a full list of {k} ({percent(full / items)})."


def review(counts: Mapping[str, int], named: DataFrame | None, staged: Staged) -> Review:
    titles, files = stored_titles(named)
    seen, figures = coverage_and_churn(staged, counts, as_rows=_as_rows)
    return Review(files, figures, partial(_report, seen, titles))


def _as_rows(table: DataFrame) -> DataFrame:
    return table if "rank" in table.columns else table.select(table.columns[0], F.inline(table.columns[-1]))


def _lists_to_read(sample: pd.DataFrame) -> list[pd.DataFrame]:
    """Lists that begin with each source in turn, so that the weak ones are seen too."""
    heads = sample[sample["rank"] == 1].sort_values("id").sample(frac=1, random_state=0)
    chosen = heads.assign(turn=heads.groupby("source").cumcount()).nsmallest(_LISTS, "turn")["id"]
    return [sample[sample["id"] == item].nsmallest(_LIST_LENGTH, "rank") for item in chosen]


def _report(seen: Inspection, titles: pa.Table | None, manifest: Manifest) -> bytes:
    crowding, lists, sources = (
        seen.appearances.head(_CROWDING),
        _lists_to_read(seen.sample),
        manifest["sources"],
    )
    removed = {reason: [source[name] for source in sources.values()] for name, reason in REFUSALS.values()}
    pins = pd.DataFrame(manifest.get("pins_not_honoured", []), columns=["id", "neighbor"])
    name = namer(titles, crowding, [*lists, pins])
    return render(
        "blend/report.html",
        manifest,
        headline=manifest["headline"],
        counts=manifest["counts"],
        share=seen.share,
        removed={reason: pairs for reason, pairs in removed.items() if any(pairs)},
        crowding=list(crowding.items()),
        lists=[rows.to_dict("records") for rows in lists],
        name=name,
        owner=(lambda user: f"user {user}") if "users" in manifest["counts"] else name,
    )
