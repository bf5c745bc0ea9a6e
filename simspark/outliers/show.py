"""`simspark show` for outliers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from simspark.command.views import View
from simspark.errors import InputError
from simspark.names import folded

if TYPE_CHECKING:
    from simspark.storage.lookup import Lookup


def show(output: "Lookup", id: str | None, most: int) -> Iterator[View]:
    own = {folded(name): name for row in output.first(1) for name in row}
    if not own:
        yield View([], "No row is flagged.")
        return
    named = [folded(output.manifest["options"].get(option, "")) for option in ("id", "group")]
    key, group = (own.get(f"input_{name}", own.get(name)) for name in named)
    if id is None:
        title, rows = "The oddest rows", output.largest("distance", most)
    elif key is None:
        raise InputError(f"{output.path} was written without --id, so no row is named {id!r}. Leave ID out.")
    else:
        title, rows = "", output.required(key, id)[:most]
    # Earlier releases gave way to an input column of that name.
    status = own.get("simspark_outlier_status", own.get("outlier_status"))
    p_value = "p_value" if any(row["p_value"] is not None for row in rows) else None
    columns = [key or next(iter(own.values())), group, "distance", p_value, "is_outlier", status, "reasons"]
    yield View([{column: row[column] for column in columns if column} for row in rows], title)
