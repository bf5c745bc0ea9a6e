"""`simspark show` for recommendations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from simspark.command.views import View, plain

if TYPE_CHECKING:
    from simspark.storage.lookup import Lookup


def show(output: "Lookup", id: str | None, most: int) -> Iterator[View]:
    rows = next(plain(output, id, most)).rows
    reasons = [reason for row in rows for reason in row["reasons"]]
    titles = output.titles([reason["id"] for reason in reasons])
    for reason in reasons:
        reason["id"] = titles.get(str(reason["id"]), reason["id"])
    yield View(output.titled(rows, "id"))
