"""What a written neighbour table shows: coverage, churn, warnings and the report."""

import io
import logging
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.feather as feather
from pyspark.sql import DataFrame

from simspark.command.result import Review, Staged
from simspark.neighbors.inspection import Inspection, inspect, list_columns, read_titles, sampled_share
from simspark.neighbors.options import NeighborsOptions
from simspark.neighbors.report import LIST_LENGTH, LISTS, lists_to_read, neighbor_report
from simspark.reports.page import percent
from simspark.storage.outputs import TITLES_FILE

log = logging.getLogger(__name__)


def headline(counts: Mapping[str, int], has_actions: bool) -> str:
    if "listed" not in counts:
        return f"{counts['pairs']:,} pairs have both ids in the input."
    listed, queries = counts["listed"], counts["queries"]
    share, rows = percent(listed / queries), counts["pairs"]
    owners = "pairs of an item and an action" if has_actions else "items"
    return f"{listed:,} of {queries:,} {owners} have neighbours ({share}), in {rows:,} rows."


def review(
    options: NeighborsOptions, counts: Mapping[str, int], plan: str, named: DataFrame | None, staged: Staged
) -> Review:
    titles, files = stored_titles(named)
    if options.pairs is not None:
        return Review(files)
    seen, figures = coverage_and_churn(staged, counts)
    if recall := staged.manifest.get("recall"):
        figures |= {"recall": recall["measured"], "recall_interval": recall["interval"]}
    for warning in _warnings(options, counts, seen):
        log.warning("%s", warning)
    shown, table = seen, staged.table()
    if "reasons" in table.columns:  # the widest column by far, so only the first lists' are read
        shown = inspect(table.where(table["rank"] <= LIST_LENGTH).limit(LISTS * LIST_LENGTH), 1, "reasons")
    report = partial(
        neighbor_report,
        headline(counts, bool(options.action)),
        options,
        plan,
        seen,
        lists_to_read(shown),
        titles,
    )
    return Review(files, figures, report)


def stored_titles(named: DataFrame | None) -> tuple[pa.Table | None, dict[str, bytes]]:
    """The titles, and the side file that keeps them for `show`."""
    if named is None:
        return None, {}
    feather.write_feather(titles := read_titles(named), stored := io.BytesIO())
    return titles, {TITLES_FILE: stored.getvalue()}


def coverage_and_churn(
    staged: Staged,
    counts: Mapping[str, int],
    *more: str,
    as_rows: Callable[[DataFrame], DataFrame] = lambda table: table,
) -> tuple[Inspection, dict[str, float]]:
    """A sample of tonight's lists, and the figures that `NeighborGates` judge."""
    seen = inspect(as_rows(staged.table()), sampled_share(counts["pairs"]), *more)
    figures = {"coverage": counts["listed"] / counts["queries"]}
    earlier = as_rows(staged.previous()) if staged.previous else None
    if earlier is not None and {"id", "neighbor", "rank"} <= list_columns(earlier).keys():
        churn = seen.churn_since(inspect(earlier, seen.share))
        figures |= {} if churn is None else {"churn": churn, "churn_sample_share": seen.share}
    return seen, figures


def _warnings(options: NeighborsOptions, counts: Mapping[str, int], seen: Inspection) -> Iterator[str]:
    is_unshrunk = (
        "support" in seen.sample and not options.shrinks_by and options.measure not in ("ridge", "next")
    )
    if is_unshrunk and (thin := (seen.sample["support"] <= 2).mean()) > 0.25:
        yield (
            f"{percent(thin)} of the listed pairs rest on only one or two shared values of {options.over}, "
            "so they may be chance. Add --shrinkage 20 or --min-support 3."
        )
    is_short = counts["pairs"] < 0.9 * options.k * counts["listed"]
    if options.measure == "ridge" and is_short and options.pool < counts["items"] - 1:
        share = min(1, options.candidates.df.count() / counts["items"]) if options.candidates else 1
        if options.pool * share < options.k:
            yield (
                f"Lists have {counts['pairs'] / counts['listed']:.1f} of {options.k} neighbours on average, "
                f"since a pool of {options.pool} items holds only about {options.pool * share:.0f} that may "
                "be listed. Raise --pool, or use a measure without pools, such as rp3beta."
            )
