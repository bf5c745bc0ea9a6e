"""The failures that a user can mend, as opposed to bugs."""

import difflib
from collections.abc import Iterable
from typing import Any

from simspark.logs import redacted

NO_ROWS = "The input has no rows. Check its path and --where."


class InputError(ValueError):
    """Bad options or bad input. The message names the value, what was expected and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class TooLargeError(InputError):
    """The work does not fit the plan's limits. It is never a reason to pass a setting over."""


class DamagedError(InputError):
    """A file of an earlier output is absent or cannot be read."""


class GateError(RuntimeError):
    """A quality gate held the output back."""

    _held: Any = None  # what the runner kept aside, for the table that ends a run


class LostRaceError(RuntimeError):
    """Another run took the output. Nothing is wrong with the job, so it may be tried again."""


def refuse(mistakes: Iterable[str]) -> None:
    """Raise one InputError with every mistake, if there are any."""
    if listed := list(dict.fromkeys(mistakes)):
        raise InputError("\n".join(listed))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, led by a space; empty when none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
