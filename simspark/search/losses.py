"""The rows that were left out, merged or sampled, told with the user's own column names."""

import logging
from collections.abc import Iterator, Mapping

from simspark.search.event_options import LongOptions

log = logging.getLogger(__name__)


def losses(counts: Mapping[str, int], options: LongOptions) -> Iterator[tuple[int, str]]:
    """Each count with the words that follow it."""
    key = f"{options.id} and {options.over}" if options.over else options.id
    lack = "no feature has a value" if getattr(options, "shape", "") == "features" else "a number is missing"
    words = {
        f"rows_without_{role}": f"rows were left out: no {getattr(options, role, None)}"
        for role in ("id", "over", "value", "group", "action")
    } | {
        "rows_without_time": f"rows were left out: {options.time} is missing, no time, or in the future",
        "rows_without_numbers": f"rows were left out: {lack}",
        "rows_outside_window": f"rows were left out: {options.time} is outside --window",
        "repeats_merged": f"rows were merged with another of the same {key}",
        "events_merged": f"rows were merged with another of the same {key} at the same time",
        "events_in_large_steps": f"rows make no pairs, since their {options.over} has too many "
        + ("at one time" if options.time else "rows"),
        "users_sampled": f"values of {options.over} have more rows than --max-per-user",
        "ratings_sampled_out": "of their rows were left out",
        "ratings_not_positive": f"rows were left out: {options.value} is 0 or less",
    }
    for name, said in words.items():
        if count := counts.get(name):
            yield count, said.replace("rows were", "row was") if count == 1 else said


def log_losses(counts: Mapping[str, int], options: LongOptions) -> None:
    for count, said in losses(counts, options):
        log.info("%s %s.", f"{count:,}", said)
