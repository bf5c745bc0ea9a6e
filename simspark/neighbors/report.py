"""The report of a neighbour table."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from simspark.neighbors.inspection import Inspection, as_text
from simspark.neighbors.options import NeighborsOptions
from simspark.reports.charts import BLUE, GREY, chart, plain_ticks
from simspark.reports.page import clipped, render
from simspark.search.losses import losses
from simspark.search.searching import UNLISTED_REASONS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CROWDING, LISTS, LIST_LENGTH = 10, 8, 6


def neighbor_report(
    headline: str,
    options: NeighborsOptions,
    plan: str,
    seen: Inspection,
    lists: list[pd.DataFrame],
    titles: pa.Table | None,
    manifest: Mapping[str, Any],
) -> bytes:
    counts, sample, measure = manifest["counts"], seen.sample, options.chosen
    crowding = seen.appearances.head(_CROWDING)
    return render(
        "neighbors/report.html",
        manifest,
        headline=headline,
        counts=counts,
        measure=measure,
        churn=manifest["figures"].get("churn"),
        share=seen.share,
        over=options.over,
        shrinkage=options.shrinks_by,
        missing=[*_unlisted(counts, options.over), *losses(counts, options)],
        scores=_scores(sample, measure.name),
        supports=_supports(sample["support"], options.over) if "support" in sample and len(sample) else None,
        crowding=list(crowding.items()),
        lists=[rows.to_dict("records") for rows in lists],
        name=namer(titles, crowding, lists),
        plan=plan,
        timings=[(step, f"{seconds:.1f} s") for step, seconds in manifest["timings"].items()],
    )


def _unlisted(counts: Mapping[str, int], over: str | None) -> Iterator[tuple[int, str]]:
    for name, reason in UNLISTED_REASONS.items():
        if name in counts:
            yield counts[name], f"items without a list {reason.format(over=over)}"


def namer(titles: pa.Table | None, crowding: pd.Series, lists: list[pd.DataFrame]) -> Callable[[str], str]:
    """From the id of an item in the report to its title with that id."""
    if titles is None:
        return str
    shown = {*crowding.index, *(cell for rows in lists for name in ("id", "neighbor") for cell in rows[name])}
    ids = as_text(titles["id"])
    wanted = pc.is_in(ids, pa.array(list(shown), pa.string()))
    known = dict(zip(ids.filter(wanted).to_pylist(), titles["title"].filter(wanted).to_pylist(), strict=True))
    return lambda item: f"{clipped(known[item], 50)} ({item})" if item in known else item


def lists_to_read(seen: Inspection) -> list[pd.DataFrame]:
    """From the best-known item of the sample down to the least."""
    list_key = [name for name in ("group", "id", "action") if name in seen.sample]
    heads = seen.sample[seen.sample["rank"] <= LIST_LENGTH].sort_values([*list_key, "rank"])
    by_list = heads.groupby(list_key)
    known = by_list["support"].sum() if "support" in heads else by_list.size()
    order = np.argsort(-known.to_numpy(), kind="stable")
    places = np.unique(np.geomspace(1, max(1, len(order)), LISTS).astype(int) - 1)[: len(order)]
    numbers = by_list.ngroup()
    return [heads[numbers == order[place]] for place in places]


def _scores(sample: pd.DataFrame, measure: str) -> Markup | None:
    finite = sample[np.isfinite(sample["score"])]
    if finite.empty:
        return None
    scores, best = finite["score"], finite["score"][finite["rank"] == 1]
    # Leaving out the extremes keeps a few huge scores from squeezing the rest into one bar.
    edges = np.histogram_bin_edges(
        scores, 40, (scores.min(), max(scores.quantile(0.995), best.quantile(0.95)))
    )

    def draw(axes: "Axes") -> None:
        axes.stairs(
            100 * np.histogram(scores, edges)[0] / len(scores),
            edges,
            fill=True,
            color=BLUE,
            label="all ranks",
        )
        axes.stairs(
            100 * np.histogram(best, edges)[0] / max(1, len(best)), edges, color=GREY, lw=2, label="rank 1"
        )
        axes.legend()

    return chart(draw, f"score ({measure})", "% of rows", 3.0)


def _supports(supports: pd.Series, over: str | None) -> Markup:
    edges = np.unique(np.geomspace(supports.min(), supports.max() + 1, 24).round())

    def draw(axes: "Axes") -> None:
        axes.stairs(100 * np.histogram(supports, edges)[0] / len(supports), edges, fill=True, color=BLUE)
        axes.set_xscale("log")
        plain_ticks(axes.xaxis)

    return chart(draw, f"shared values of {over}", "% of rows", 3.0)
