"""The rows listed, read, left out and written must add up before anything is published."""

from collections.abc import Iterator, Mapping

from simspark.command.result import Result

_UNUSABLE = ("rows_without_", "rows_outside_")
_LEFT_OUT = (*_UNUSABLE, "repeats_merged", "events_merged", "ratings_sampled_out", "ratings_not_positive")
# The first of these that a result has counts the rows that went into it.
_USED = ("ratings", "scored_rows", "items")


def usable_rows(counts: Mapping[str, int]) -> int:
    """Those read, less those that lack a needed cell or lie outside --window. Every manifest has these."""
    return counts["input_rows"] - sum(count for name, count in counts.items() if name.startswith(_UNUSABLE))


def check_rows(result: Result, written: Mapping[str, int]) -> None:
    """`written` has the rows of each table, as counted in its files."""
    if faults := list(_faults(result, written)):
        raise RuntimeError(
            f"The rows do not add up, so nothing is published: {'; '.join(faults)}. "
            "Did the input change during the job?"
        )


def _faults(result: Result, written: Mapping[str, int]) -> Iterator[str]:
    call, counts = result._call, result.counts
    read, given = counts["input_rows"], call.options.given_values()
    if (listed := call.input.listed_rows) is not None:
        may_lose = result._computed.is_filtered or call.input.is_filtered
        may_gain = "group" in given and "items" in given  # a row counts in each of its item's groups
        if (read < listed and not may_lose) or (read > listed and not may_gain):
            yield f"the files list {listed:,} and {read:,} were read"
    used = next((counts[name] for name in _USED if name in counts), None)
    left_out = sum(count for name, count in counts.items() if name.startswith(_LEFT_OUT))
    if used is not None and used + left_out != read:
        yield f"{read:,} were read, but {used:,} used and {left_out:,} left out"
    for name, expected in result._computed.rows.items():
        if written[name] != expected:
            yield f"{expected:,} were computed and {written[name]:,} were written"
