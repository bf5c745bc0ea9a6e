"""`simspark show` for blended lists, which belong to items or to users."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from simspark.command.views import View, plain
from simspark.neighbors.show import show as show_neighbors

if TYPE_CHECKING:
    from simspark.storage.lookup import Lookup


def show(output: "Lookup", id: str | None, most: int) -> Iterator[View]:
    if "users" not in output.manifest["counts"]:
        yield from show_neighbors(output, id, most)
        return
    rows = next(plain(output, id, most)).rows
    entries = [
        {"over": row["over"], **entry} for row in rows for entry in ([row] if "rank" in row else row["items"])
    ]
    yield View(output.titled(entries[:most], "id"))
