"""Column names match whatever their case and surrounding spaces."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from simspark.errors import did_you_mean, refuse

log = logging.getLogger(__name__)

# A text that fewer rows have may be a password or a person's address, so it is never stored or shown.
LEAST_ROWS_SHOWN = 5

_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")  # as pandas names one


def folded(name: str) -> str:
    return name.strip().casefold()


def listed(names: Iterable[object], most: int = 8) -> str:
    """Columns or files as a phrase, cut short where there are many."""
    known = list(map(str, names))
    if len(known) > most:
        return f"{', '.join(known[:most])} and {len(known) - most:,} more"
    return " and ".join(filter(None, [", ".join(known[:-1]), *known[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def amount(value: float, beside: float = 0) -> str:
    """To three digits, or as many as tell it from the value beside it. Years keep their spelling."""
    digits = next((digits for digits in range(3, 16) if f"{value:.{digits}g}" != f"{beside:.{digits}g}"), 3)
    if 10**digits <= abs(value) + 0.5 < 1e15:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return f"{value + 0:.{digits}g}"


def without_saved_index(present: Sequence[str]) -> list[str]:
    """The columns for a command to choose from, where the user names none."""
    # A blank heading is read as _c0, but so are all of them where Spark has read no header.
    blank = list(takewhile(re.compile(r"_c\d+").fullmatch, present))
    indexes = [name for name in present if name in blank or _SAVED_INDEX.fullmatch(name)]
    if not indexes or len(indexes) == len(present):
        return list(present)
    log.info("Not measured, as it is a saved index: %s. Name it to use it.", ", ".join(indexes))
    return [name for name in present if name not in indexes]


def columns_behind(name: str, present: Iterable[str]) -> list[str]:
    """The name itself, unless the table lacks it and it joins columns (`a,b`) or is a field (`a.b`)."""
    known = set(map(folded, present))
    if folded(name) in known:
        return [name]
    if "," in name:
        return [column for part in name.split(",") for column in columns_behind(part.strip(), known)]
    parents = [name[: dot.start()] for dot in re.finditer(r"\.", name)]
    return [parent for parent in parents if folded(parent) in known][-1:] or [name]


def spellings(present: Sequence[str], names: Iterable[str], table: str) -> dict[str, str]:
    """Map each name to the table's own spelling of it; all unknown names are reported together."""
    found, mistakes = {}, []
    for name in names:
        matches = [own for own in present if folded(own) == folded(name)]
        if len(matches) == 1:
            found[name] = matches[0]
        elif matches:
            mistakes.append(f"Column {name!r} is ambiguous: {table} has {matches}. Rename one of them.")
        else:
            hint = did_you_mean(name, present)
            mistakes.append(f"Column {name!r} is not in {table}, which has: {listed(present, 20)}.{hint}")
    refuse(mistakes)
    return found
