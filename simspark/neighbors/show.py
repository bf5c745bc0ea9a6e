"""`simspark show` for lists of neighbours."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from simspark.command.views import Row, View
from simspark.errors import InputError
from simspark.names import listed

if TYPE_CHECKING:
    from simspark.storage.lookup import Lookup


def show(output: "Lookup", id: str | None, most: int) -> Iterator[View]:
    if id is None:
        rows = sorted(
            _pairs(output.first(most)), key=lambda row: (row["id"], row.get("action", ""), row.get("rank", 0))
        )
        yield View(output.titled(rows[:most], "id", "neighbor"))
        return
    rows, note = _pairs(output.where("id", id)), ""
    if not rows and not output.titles([id]) and (matches := output.titles_containing(id)):
        id, *others = matches
        rows = _pairs(output.where("id", id))
        if others:
            note = f"Other matches: {listed((f'{matches[other]!r} ({other})' for other in others), 3)}"
    name = f"{title} ({id})" if (title := output.titles([id]).get(id)) else id
    if not rows:
        hint = note or "`simspark show OUTPUT` lists some ids."
        raise InputError(f"{name!r} has no neighbours in {output.path}. {hint}")
    rows.sort(key=lambda row: (str(row.get("group")), row.get("action", ""), row.get("rank", 0)))
    actions = {row.get("action") for row in rows}
    rows = [row for row in rows if row["rank"] <= max(1, most // len(actions))] if len(actions) > 1 else rows
    first = ["rank"] if "rank" in rows[0] else []
    rows = [{key: row[key] for key in (*first, *row) if key != "id"} for row in rows[:most]]
    yield View(output.titled(rows, "neighbor"), f"Neighbours of {name}", note)


def _pairs(rows: list[Row]) -> list[Row]:
    """`blend --layout lists` keeps an item's pairs in an array."""
    return [{"id": row["id"], **pair} for row in rows for pair in row.get("neighbors", [row])]
