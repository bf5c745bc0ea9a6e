"""The options of `blend`."""

import os
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from simspark.names import folded
from simspark.options.base import Names, OptionalTable, SeededOptions, SideTable, Wanted, named

PINNED, CATEGORY, POPULAR = "pinned", "category", "popular"
ROW_COLUMNS = ("id", "neighbor", "rank", "score", "source")
_CAP = re.compile(r"\s*(\S.*?)\s*=\s*([1-9]\d{0,8})\s*")


def _by_source(tables: object) -> object:
    """A table without a name is called after its folder, or else after its place."""
    if isinstance(tables, dict):
        return {name: os.fspath(one) if isinstance(one, os.PathLike) else one for name, one in tables.items()}
    sources = {}
    for place, table in enumerate(tables if isinstance(tables, list | tuple) else [tables], 1):
        name = f"table_{place}"
        if isinstance(table, str | os.PathLike):
            table = os.fspath(table)
            if given := re.fullmatch(r"([\w -]+)=(.+)", table):
                name, table = given.groups()
            else:
                name = [name, *re.findall(r"(?:^|[/:])([^\W\d][\w-]*)(?=$|[/.])", table)][-1]
        if name in sources:
            raise ValueError(f"two tables would be called {name!r}. Write them as NAME=TABLE")
        sources[name] = table
    return sources


def _checked_cap(text: str) -> str:
    if not _CAP.fullmatch(text):
        raise ValueError("write a column and a number from 1 up, such as brand=2")
    return text


class BlendOptions(SeededOptions):
    id: str = Field(description="The column of the catalogue that names the items.")
    neighbors: Annotated[dict[str, Any], SideTable(several=True), BeforeValidator(_by_source)] = Field(
        min_length=1,
        description="A table from `neighbors`, or for users' lists from `recommend`. Repeat the flag for "
        "each, the most trusted first. "
        "NAME is what the source column says; by default it is the folder's name.",
    )
    k: int = Field(10, ge=1, le=200, description="How many neighbours each item gets.")
    popularity: str | None = Field(
        None,
        description="The column, such as last month's sales, by which popular items fill the short lists. "
        "By default, those in the most lists of the first table do.",
    )
    category: str | None = Field(
        None, description="Fill first with the popular items that have the item's own value of this column."
    )
    title: str | None = Field(None, description="The column that the report and `show` print.")
    rule: str | None = Field(
        None,
        description="A SQL condition that every pair must pass, on the catalogue's columns: "
        "'neighbor.in_stock and neighbor.price <= 2 * item.price'.",
    )
    pinned: OptionalTable = Field(
        None, description="A table with the columns id, neighbor and perhaps rank: these pairs come first."
    )
    blocked: OptionalTable = Field(
        None,
        description="A table with the columns id and neighbor: these pairs are never listed. "
        "The id * stands for every item.",
    )
    queries: OptionalTable = Field(
        None, description="For users' lists: a table of the users who get one, also if no table has theirs."
    )
    min_support: int | None = Field(
        None, ge=1, description="The fewest shared users of a pair, in the tables that have a support column."
    )
    cap: Annotated[str, AfterValidator(_checked_cap)] | None = Field(
        None, description="COLUMN=N, such as brand=2: a list holds at most N items with each value."
    )
    layout: Literal["rows", "lists"] = Field(
        "rows", description="rows has a row for each pair, and lists one for each item, with an array."
    )
    columns: Names | None = Field(
        None, description="Columns of the catalogue to write beside the ids: a,b,c."
    )

    @property
    def sources(self) -> list[str]:
        """In order of trust."""
        return [PINNED, *self.neighbors, CATEGORY, POPULAR]

    @property
    def capped(self) -> tuple[str | None, int]:
        """The column, and the most items that a list may have with one of its values."""
        written = _CAP.fullmatch(self.cap or "")
        return (written[1], int(written[2])) if written else (None, self.k)

    def wanted(self, table: str = "input") -> Wanted:
        if table != "input":
            return Wanted(ids=("over", *ROW_COLUMNS[:2]))
        text = named(self.id, self.title)
        others = named(self.category, self.capped[0], *self.columns or ())
        return Wanted(text, named(self.popularity), inferred=others, infer_others=True, ids=text[:1])

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        for name in sorted(self.neighbors.keys() & {PINNED, CATEGORY, POPULAR}):
            yield f"The source {name!r} is blend's own. Give that table another name: --neighbors NAME=TABLE."
        columns = [folded(name) for name in self.columns or ()]
        for name in columns:
            if name in (*ROW_COLUMNS, "neighbors") or columns.count(name) > 1:
                yield f"--columns would give the output two columns named {name!r}. Rename or drop one."
