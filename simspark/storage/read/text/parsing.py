"""Part of a text file as tables of text cells, by Arrow's reader."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simspark.errors import InputError
from simspark.numerics.cells import Cells
from simspark.storage.read.options import TextOptions
from simspark.storage.read.text.blocks import BLOCK_BYTES, delimited, delimiter, not_text, whole_lines
from simspark.storage.read.text.layout import LONGEST_CELL, Layout

_QUOTED = '"(?:[^"]|"")*'


@dataclass(frozen=True)
class Part:
    """A whole file, or the lines that begin in a range of its bytes."""

    path: str
    layout: Layout
    options: TextOptions
    partition: Mapping[str, str | None]
    start: int = 0
    stop: int | None = None  # None for the whole file
    rows: int = 0  # these two are known once it has been read
    size: int = 0


Opened = Iterable[tuple[Part, Iterable[bytes]]]


def trimmed(cells: Cells) -> Cells:
    return pc.utf8_trim(cells, " \t\n\xa0\ufeff")


def tables_of(part: Part, chunks: Iterable[bytes]) -> Iterator[pa.Table]:
    """Every row that is not blank or a header, with its cells untrimmed."""
    layout, encoding, held, above = part.layout, part.options.encoding, b"", 0
    skipped = 0 if part.start else layout.lines_above_rows
    try:
        for block, following in pairwise(chain(whole_lines(chunks, encoding, BLOCK_BYTES), [None])):
            assert block is not None
            if above < skipped:
                *titles, block = block.split(b"\n", skipped - above)
                above += len(titles)
            held += delimited(block.removeprefix(b"\xef\xbb\xbf"), layout.separator)
            text, unpaired = _with_standard_quotes(held, delimiter(layout.separator))
            runs_on = unpaired and _matches(unpaired, _QUOTED)
            if runs_on and following and len(unpaired) < LONGEST_CELL:
                continue
            # Files with tabs or `::` seldom quote: there, `"Weird Al" Yankovic` is a cell as it stands.
            if unpaired and (layout.separator in (",", ";", " ") or (runs_on and part.stop is not None)):
                number, cells = text.count(b"\n") - unpaired.count(b"\n") + 1, unpaired.partition(b"\n")[0]
                raise InputError(
                    f"Line {above + number} of {part.path} has unpaired quotes: {cells.decode()[:80]!r}. "
                    "Inside a quoted cell, a quote is written twice."
                )
            if text.strip():
                table = _parsed(held if unpaired else text, part, above, has_quoting=not unpaired)
                yield from filter(len, [_without_blanks_and_headers(table, layout)])
            above, held = above + held.count(b"\n"), b""
    except UnicodeError as error:
        raise not_text(part.path, encoding, error) from None
    if above < skipped and part.stop is not None:
        raise InputError(f"The header of {part.path} lies beyond its first part.")


def _with_standard_quotes(text: bytes, mark: str) -> tuple[bytes, bytes]:
    """The text quoted as Arrow expects, and its rest from the first quote that has no pair.

    Arrow would take such a quote for the start of one long cell, and lose the rows that follow.
    """
    ends = rf"\x{ord(mark):02x}\n"
    whole_cells = rf'(?:(?:{_QUOTED}"| *(?:[^" {ends}][^{ends}]*)?)[{ends}])*'
    if b'"' not in text or _matches(text, whole_cells):
        return text, b""
    rest = _rest(text, whole_cells)
    # Spark and MySQL write a quote as \", and people put spaces around a quoted cell.
    mended = re.sub(rb'\\(\\(?=\\*"))|\\(")', rb"\1\2\2", text)
    mended = re.sub(rf'(?<![^{ends}]) +(?="(?!"[^{ends}]))|(?<=") +(?=[{ends}])'.encode(), b"", mended)
    mended_rest = _rest(mended, whole_cells)
    return (text, rest) if mended_rest and _matches(rest, _QUOTED) else (mended, mended_rest)


def _matches(text: bytes, pattern: str) -> bool:
    return pc.match_substring_regex(pa.scalar(text), rf"\A{pattern}\z").as_py()


def _rest(text: bytes, pattern: str) -> bytes:
    return pc.replace_substring_regex(pa.array([text]), rf"\A{pattern}", "")[0].as_py()


def _parsed(text: bytes, part: Part, above: int, has_quoting: bool) -> pa.Table:
    layout, mark = part.layout, delimiter(part.layout.separator)
    misfits: list[pyarrow.csv.InvalidRow] = []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        misfits.extend([row] if row.text.strip(f"{mark} \t") else [])
        return "skip"

    if not text.isascii():
        text.decode()  # Arrow's own error does not say that the encoding is at fault
    table = pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=layout.columns),
        pyarrow.csv.ParseOptions(
            delimiter=mark, quote_char=has_quoting and '"', newlines_in_values=True, invalid_row_handler=skip
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.columns, pa.string()), check_utf8=False),
    )
    for row in misfits:
        number = above + (b"\n" + text).partition(f"\n{row.text}\n".encode())[0].count(b"\n") + 1
        source = "the header has" if layout.header else f"{part.options.names_flag} gives"
        raise InputError(
            f"Line {number} of {part.path} has {row.actual_columns} cells where {source} "
            f"{row.expected_columns}: {row.text.replace(mark, layout.separator)[:80]!r}. Mend it. "
            + part.options.advice(f"If {layout.separator!r} does not separate the cells, give --separator.")
        )
    columns = table.columns if has_quoting else list(map(_unquoted, table.columns))
    if mark != layout.separator and b'"' in text:
        columns = [pc.replace_substring(cells, mark, layout.separator) for cells in columns]
    return pa.table(columns, layout.columns)


def _unquoted(cells: Cells) -> Cells:
    """So that a quoted cell reads the same whether or not a stray quote is near it."""
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(cells, f'^{_QUOTED}"$'), inside, cells)


def _without_blanks_and_headers(table: pa.Table, layout: Layout) -> pa.Table:
    """Files that were joined end to end repeat their header."""
    unwanted = [row for row in ([""] * table.num_columns, layout.header) if row]
    if pc.any(pc.is_in(trimmed(table[0]), pa.array(row[0] for row in unwanted))).as_py():
        cells = list(map(trimmed, table.columns))
        same = (reduce(pc.and_, map(pc.equal, cells, row)) for row in unwanted)
        return table.filter(pc.invert(reduce(pc.or_, same)))
    return table
