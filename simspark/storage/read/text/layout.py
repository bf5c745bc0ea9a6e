"""The head of a text file: its separator, its header and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from simspark.errors import InputError
from simspark.names import folded
from simspark.storage.read.options import TextOptions
from simspark.storage.read.text.blocks import UNIT_SEPARATOR, delimited, delimiter

_BY_PREFERENCE = ("\t", "::", ";", ",", "|")
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
LONGEST_CELL = 2**24

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))


@dataclass(frozen=True)
class Layout:
    separator: str
    columns: list[str]
    header: list[str] | None  # as the file has it
    lines_above_rows: int


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int  # lines above it
    end: int

    @property
    def numbers(self) -> list[bool]:
        return [bool(_NUMBER.fullmatch(cell)) for cell in self.cells]

    def holds(self, names: Sequence[str]) -> bool:
        return bool(names) and set(map(folded, names)) <= set(map(folded, self.cells))

    def __str__(self) -> str:
        return repr(" | ".join(self.cells)[:80])


def find_layout(head: list[str], file: str, options: TextOptions, named: Sequence[str]) -> Layout | None:
    """None for a file with nothing in it."""
    if any("\0" in line for line in head):
        raise InputError(f"{file} is not {options.encoding} text. Give --encoding (utf-16?) or --format.")
    skipped = options.skip_rows or 0
    separator = options.separator or _separator(head, skipped, () if options.names else named)
    if not (rows := _filled_rows(head, skipped, separator)):
        return None
    if options.names:
        return _named_layout(rows, separator, file, options.names, options)

    row = rows[0] if options.skip_rows is not None else _header(rows, file, named, options)
    # Some programs end each row with a separator, but not the header.
    spare = {tuple(each.cells[len(row.cells) :]) for each in rows if each.start >= row.end}
    columns: list[str] = []
    for position, cell in enumerate([*row.cells, *[""] * (spare == {("",)})]):
        name = " ".join(cell.splitlines()).strip() or f"_c{position}"
        if folded(name) in map(folded, columns):
            if folded(name) in map(folded, named):
                raise InputError(f"{file} has two columns named {name!r}. Rename one of them.")
            name = f"{name}_{position}"
        columns.append(name)
    return Layout(separator, columns, row.cells, row.end)


def _filled_rows(head: list[str], skipped: int, separator: str) -> list[_Row]:
    """Arrow reads only rows of one length, which titles and a header need not have."""
    lines = (delimited(line.encode(), separator).decode() for line in head[skipped:])
    reader, rows, start = (
        csv.reader(lines, delimiter=delimiter(separator), skipinitialspace=True),
        [],
        skipped,
    )
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(_Row(cells, start, skipped + reader.line_num))
        start = skipped + reader.line_num
    return rows


def _separator(head: list[str], skipped: int, named: Sequence[str]) -> str:
    """The one that gives the named columns, else the one that gives most rows the same number of cells."""
    split = {each: _filled_rows(head, skipped, each) for each in (UNIT_SEPARATOR, *_BY_PREFERENCE, " ")}
    for separator, rows in split.items():
        if any(row.holds(named) for row in rows):
            return separator

    def even_rows(separator: str) -> int:
        widths = [len(row.cells) for row in split[separator]]
        return widths.count(width) if widths and (width := _usual_width(split[separator])) > 1 else 0

    if even_rows(best := max(_BY_PREFERENCE, key=even_rows)):
        return best
    if split[" "] and even_rows(" ") == len(split[" "]):
        return " "
    in_first_row = (each for each in _BY_PREFERENCE if split[each] and len(split[each][0].cells) > 1)
    return next(in_first_row, UNIT_SEPARATOR)  # or one column, which nothing separates


def _usual_width(rows: list[_Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _below_titles(rows: list[_Row]) -> _Row:
    """A title fills few of the table's cells, though a spreadsheet pads it with separators."""
    width = _usual_width(rows)
    used = max(width - row.cells.count("") for row in rows if len(row.cells) == width)
    for row in rows:
        filled = len(row.cells) - row.cells.count("")
        if row.numbers[0] or (len(row.cells) >= used and (filled > used / 2 or not row.cells[0])):
            return row
    return rows[0]


def _header(rows: list[_Row], file: str, named: Sequence[str], options: TextOptions) -> _Row:
    first = next((row for row in rows if row.holds(named)), None) or _below_titles(rows)
    if any(first.numbers) and not first.holds(named):
        raise InputError(
            f"{file} seems to have no header: line {first.start + 1} is {first}. "
            f"Name its {len(first.cells)} columns with {options.names_flag}. "
            + options.advice(f"If that line is the header, give --skip-rows {first.start}.")
        )
    return first


def _named_layout(
    rows: list[_Row], separator: str, file: str, names: list[str], options: TextOptions
) -> Layout:
    for row in rows:
        if list(map(folded, row.cells)) == list(map(folded, names)):
            return Layout(separator, names, row.cells, row.end)
    first, *others = rows
    is_header = others and not any(first.numbers) and all(any(row.numbers) for row in others)
    if is_header and options.skip_rows is None:
        raise InputError(
            f"{options.names_flag} is for a file without a header, and line {first.start + 1} of {file} "
            f"looks like one: {first}. "
            + options.advice(f"Give --skip-rows {first.end} to drop it, or 0 to keep it.")
        )
    return Layout(separator, names, None, first.start)
