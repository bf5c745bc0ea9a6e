"""`simspark show` for statistics."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from simspark.command.views import View
from simspark.names import folded, listed

if TYPE_CHECKING:
    from simspark.storage.lookup import Lookup

_SUMMARY = ("column", "type", "count", "missing", "mean", "std", "min", "max")


def show(output: "Lookup", id: str | None, most: int) -> Iterator[View]:
    columns = output.first(sys.maxsize, "columns")
    if id is None:
        drifted = listed((row["column"] for row in output.where("drifted", "true", "drift")), most)
        yield View(
            [{name: row[name] for name in _SUMMARY} for row in columns[:most]],
            f"The first {most} columns (--rows shows more)" if len(columns) > most else "",
            drifted and f"Drifted: {drifted}.",
        )
        return
    id = {folded(row["column"]): row["column"] for row in columns}.get(folded(id), id)
    _, *statistics = output.required("column", id, "columns")[0].items()
    yield View([{"statistic": name, "value": cell} for name, cell in statistics], f"The column {id}")
    if pairs := [row for row in output.where("column_a", id, "covariance") if row["column_b"] != id]:
        pairs.sort(key=lambda row: -abs(row["correlation"] or 0))
        yield View(pairs[:most], "Strongest correlations")
