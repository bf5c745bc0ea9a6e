"""The head of a text file: its separator, its header and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simspark.errors import InputError
from simspark.names import folded
from simspark.storage.read.options import TextOptions
from simspark.storage.read.text.blocks import UNIT_SEPARATOR, UnpairedQuote, delimiter, standard

_BY_PREFERENCE = f"\t{UNIT_SEPARATOR};,|"
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
LONGEST_CELL = 2**24

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))


@dataclass(frozen=True)
class Layout:
    separator: str
    columns: list[str]
    header: list[str] | None  # as the file has it
    lines_above_rows: int


def find_layout(head: list[str], file: str, options: TextOptions, named: Sequence[str]) -> Layout | None:
    """None for a file with nothing in it."""
    if any("\0" in line for line in head):
        raise InputError(f"{file} is not {options.encoding} text. Give --encoding (utf-16?) or --format.")
    skipped = options.skip_rows or 0
    lines = head[skipped:]
    separator = options.separator or _sniff(lines, file, () if options.names else named)
    rows = list(_filled_rows(lines, separator, skipped))
    if not rows:
        return None
    if options.names:
        return _named_layout(rows, separator, file, options.names, options.skip_rows)

    row = rows[0] if options.skip_rows is not None else _header(rows, file, named)
    columns: list[str] = []
    for position, cell in enumerate(row.cells):
        name = " ".join(cell.splitlines()).strip() or f"_c{position}"
        if folded(name) in map(folded, columns):
            if folded(name) in map(folded, named):
                raise InputError(f"{file} has two columns named {name!r}. Rename them: --names, --skip-rows.")
            name = f"{name}_{position}"
        columns.append(name)
    return Layout(separator, columns, row.cells, row.end)


def _sniff(lines: list[str], file: str, named: Sequence[str]) -> str:
    sample, marks = _sample("".join(lines).replace("::", UNIT_SEPARATOR), named)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(marks)
    try:
        return sniffer.sniff("\n".join(sample), marks).delimiter.replace(UNIT_SEPARATOR, "::")
    except csv.Error:
        if sample and set(sample[0]) & set(_BY_PREFERENCE):
            raise InputError(
                f"The first rows of {file} differ in their number of cells. Mend them, or give --separator."
            ) from None
        return UNIT_SEPARATOR  # one column, which nothing separates


def _sample(text: str, named: Sequence[str]) -> tuple[list[str], str]:
    """The line that holds the named columns, else those below any title; and the possible separators."""
    for marks in (_BY_PREFERENCE, _BY_PREFERENCE + " ") if named else ():
        cells = [rf'(?:^|[{marks}])[ "]*{re.escape(name.strip())}[ "]*(?:$|[{marks}])' for name in named]
        for line in text.split("\n"):
            if all(re.search(cell, line, re.IGNORECASE) for cell in cells):
                return _unquoted(line), marks
    lines = _unquoted(text)
    like_rows = (
        at
        for at, line in enumerate(lines)
        if any(line.count(mark) == lines[len(lines) // 2].count(mark) > 0 for mark in _BY_PREFERENCE)
    )
    return lines[next(like_rows, 0) :], _BY_PREFERENCE + " "


def _unquoted(text: str) -> list[str]:
    plain = re.sub(r"""(?<![^\s,;|\x1f])"[^"]*(?:""[^"]*)*"|["']""", "x", text)
    return [re.sub(" +", " ", line.strip(" ")) for line in plain.split("\n") if line.strip()]


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int  # lines above it
    end: int

    @property
    def numbers(self) -> list[bool]:
        return [bool(_NUMBER.fullmatch(cell)) for cell in self.cells]


def _filled_rows(lines: list[str], separator: str, skipped: int) -> Iterator[_Row]:
    start = 0
    while start < len(lines):
        # A title with quotes is one cell, as is a fault that reading the rows will name.
        cells, end = [lines[start]], start + 1
        for stop in range(end, len(lines) + 1):
            try:
                text = standard("".join(lines[start:stop]).encode(), separator, is_last=False).decode()
                cells, end = next(csv.reader([text], delimiter=delimiter(separator))), stop
            except UnpairedQuote as error:
                if error.may_close_later:
                    continue
            break
        if any(cells := [cell.strip() for cell in cells]):
            yield _Row(cells, skipped + start, skipped + end)
        start = end


def _below_titles(rows: list[_Row]) -> list[_Row]:
    """A title fills few of the table's cells, though a spreadsheet pads it with separators."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    used = max(len(cells) - cells.count("") for cells in (row.cells for row in rows) if len(cells) == width)
    for position, row in enumerate(rows):
        filled = len(row.cells) - row.cells.count("")
        if row.numbers[0] or (len(row.cells) >= width and (filled > used / 2 or not row.cells[0])):
            return rows[position:]
    return rows


def _header(rows: list[_Row], file: str, named: Sequence[str]) -> _Row:
    wanted = set(map(folded, named))
    for row in rows if wanted else ():
        if wanted <= set(map(folded, row.cells)):
            return row
    first = _below_titles(rows)[0]
    if any(first.numbers):
        raise InputError(
            f"{file} seems to have no header: line {first.start + 1} is {' | '.join(first.cells)[:80]!r}. "
            f"Name its {len(first.cells)} columns with --names, or give --skip-rows {first.start} if that "
            "line is the header."
        )
    return first


def _named_layout(rows: list[_Row], separator: str, file: str, names: list[str], skip: int | None) -> Layout:
    for row in rows:
        if list(map(folded, row.cells)) == list(map(folded, names)):
            return Layout(separator, names, row.cells, row.end)
    first, *others = rows
    if skip is None and others and not any(first.numbers) and all(any(row.numbers) for row in others):
        raise InputError(
            f"--names is for a file without a header, and line {first.start + 1} of {file} looks like one: "
            f"{' | '.join(first.cells)[:80]!r}. Give --skip-rows {first.end} to drop it, or 0 to keep it."
        )
    return Layout(separator, names, None, first.start)
