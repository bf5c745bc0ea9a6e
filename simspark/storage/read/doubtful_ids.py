"""Ids that a spreadsheet has cut short, lists taken for ids, and one id in two spellings.

Every id is checked in delimited text, and in other files of up to 2 million rows in all. In a larger table or
a single JSON file, that is done only if a sample has a doubtful one: about 100,000 rows where the tasks open
the files, and otherwise the first 10,000.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.numerics.cells import Cells
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table

WHOLE_AS_FLOAT = r"^(-?\d+)[.,]00?$"

_ELEMENT = r"""\s*(-?\d+|'[^']*'|"[^"]*")\s*"""
_DAMAGE = {
    r"^\d([.,]\d+E\+?|E\+|[.,]\d+e\+)\d\d$": (
        "which has lost its last digits, as a spreadsheet shortens long numbers, so different ids have "
        "become one. Export the column again as text"
    ),
    rf"^\[{_ELEMENT}(,{_ELEMENT})+\]$": (
        "which is a list of several ids. Save the table as Parquet or JSON, which have arrays"
    ),
}
_MAYBE_RESPELLED = rf"[^ -~]|^ | $|{WHOLE_AS_FLOAT}"
_MOST_IDS = 200_000  # of the doubtful ones, that a task remembers


def doubtful_ids(cells: Cells) -> list[str]:
    """The distinct ids that are damaged, or that may be another's spelling."""
    distinct = pc.unique(cells)
    unusual = distinct.filter(pc.match_substring_regex(distinct, _MAYBE_RESPELLED)).to_pylist()
    damaged = distinct.filter(pc.match_substring_regex(distinct, "|".join(_DAMAGE))).to_pylist()
    return damaged + [each for each in unusual if _usual_spelling(each) != each]


def refuse_damaged_ids(table: Table, name: str, where: str | None) -> None:
    """Of all the rows that pass `where`. Ids that differ in case are different ids."""
    table = table.where(where)
    doubtful = _found(table, name, doubtful_ids)
    for pattern, damage in _DAMAGE.items():
        for cell in filter(re.compile(pattern).match, doubtful):
            raise InputError(
                f"Column {name!r} holds {cell[:80]!r}, {damage}, or leave such rows out with --where."
            )
    if not doubtful:
        return
    usual = pa.array(set(map(_usual_spelling, doubtful)), pa.string())
    present = _found(table, name, lambda cells: pc.unique(cells.filter(pc.is_in(cells, usual))).to_pylist())
    spellings: dict[str, str] = {}
    for cell in (*present, *doubtful):
        if (other := spellings.setdefault(_usual_spelling(cell), cell)) != cell:
            raise InputError(
                f"Column {name!r} holds {other[:80]!a} and {cell[:80]!a}, which look like one id in two "
                "spellings. Spell it one way or, if they are two ids, tell them apart by more than that."
            )


def _usual_spelling(cell: str) -> str:
    return re.sub(WHOLE_AS_FLOAT, r"\1", unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip())


def _found(table: Table, name: str, find: Callable[[Cells], Iterable[str]]) -> Collection[str]:
    def of_task(tables: Tables) -> set[str]:
        found: set[str] = set()
        for rows in tables:
            found.update(find(rows[name]) if len(found) < _MOST_IDS else ())
        return found

    return sorted(set().union(*Scan(table, [name]).summarize(of_task)))
