"""`simspark show` for recommendations."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from simspark.command.views import View, plain
from simspark.reports.words import HAD_BEFORE

if TYPE_CHECKING:
    from simspark.storage.lookup import Lookup


def show(output: "Lookup", id: str | None, most: int) -> Iterator[View]:
    rows = next(plain(output, id, most)).rows
    titles = output.titles([reason["id"] for row in rows for reason in row["reasons"]])
    for row in rows:
        reasons = [reason | {"id": titles.get(str(reason["id"]), reason["id"])} for reason in row["reasons"]]
        row["reasons"] = "; ".join(map(in_words, reasons)) if "why" in reasons[0] else reasons
    yield View(output.titled(rows, "id"))


def in_words(reason: Mapping[str, object]) -> str:
    """Such as "follows Milk (view)"."""
    why = reason.get("why", "goes with")
    said = why if why == HAD_BEFORE else f"{why} {reason['id']}"
    return f"{said} ({reason['action']})" if "action" in reason else str(said)
