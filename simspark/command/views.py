"""What a command gives `simspark show` to print. `--help` loads this, so it imports nothing heavy."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from simspark.storage.lookup import Lookup

Row = dict[str, Any]


class View(NamedTuple):
    rows: list[Row]
    title: str = ""
    note: str = ""  # for standard error


# From the output, the ID that was typed, and the most rows to print.
Show = Callable[["Lookup", str | None, int], Iterator[View]]


def plain(output: "Lookup", id: str | None, most: int) -> Iterator[View]:
    """The first column names the rows: an item, a user or a measure."""
    rows = output.first(most)
    if id is not None and rows:
        rows = sorted(output.required(next(iter(rows[0])), id), key=lambda row: row.get("rank", 0))
    yield View(rows[:most])
