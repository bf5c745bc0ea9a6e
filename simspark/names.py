"""Column names match whatever their case and surrounding spaces."""

import re
from collections.abc import Iterable, Sequence

from simspark.errors import did_you_mean, refuse

_NAMES_LISTED = 20


def folded(name: str) -> str:
    return name.strip().casefold()


def is_saved_index(name: str, present: Sequence[str] = ()) -> bool:
    """As pandas names one. A blank first heading is read as _c0, but so is Spark's for no header at all."""
    is_blank = name == "_c0" and "_c1" not in present
    return is_blank or bool(re.fullmatch(r"__index_level_\d+__|Unnamed: 0(\.\d+)?", name))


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
            listed = ", ".join(present[:_NAMES_LISTED]) + (", ..." if len(present) > _NAMES_LISTED else "")
            hint = did_you_mean(name, present)
            mistakes.append(f"Column {name!r} is not in {table}, which has: {listed}.{hint}")
    refuse(mistakes)
    return found
