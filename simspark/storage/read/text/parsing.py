"""Part of a text file as tables of text cells, by Arrow's reader."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simspark.errors import InputError
from simspark.numerics.cells import Cells
from simspark.storage.read.text.blocks import (
    BLOCK_BYTES,
    UnpairedQuote,
    delimiter,
    not_text,
    standard,
    whole_lines,
)
from simspark.storage.read.text.layout import LONGEST_CELL, Layout


@dataclass(frozen=True)
class Part:
    """A whole file, or the lines that begin in a range of its bytes."""

    path: str
    layout: Layout
    encoding: str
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
    layout, held, above = part.layout, b"", 0
    skipped = 0 if part.start else layout.lines_above_rows
    try:
        for block, following in pairwise(chain(whole_lines(chunks, part.encoding, BLOCK_BYTES), [None])):
            assert block is not None
            if above < skipped:
                *titles, block = block.split(b"\n", skipped - above)
                above += len(titles)
            held += block.removeprefix(b"\xef\xbb\xbf")
            try:
                text = standard(held, layout.separator, following is None and part.stop is None)
            except UnpairedQuote as error:
                if error.may_close_later and following and len(held) - error.position < LONGEST_CELL:
                    continue
                lines = held.replace(layout.separator.encode(), delimiter(layout.separator).encode())
                number = lines.count(b"\n", 0, error.position)
                line = held.split(b"\n", number + 1)[number].decode(errors="replace")
                raise InputError(
                    f"Line {above + number + 1} of {part.path} has unpaired quotes: {line.strip()[:80]!r}. "
                    "Inside a quoted cell, a quote is written twice."
                ) from None
            if (table := _without_blanks_and_headers(_parsed(text, part, above), layout)).num_rows:
                yield table
            above, held = above + held.count(b"\n"), b""
    except UnicodeError as error:
        raise not_text(part.path, part.encoding, error) from None
    if above < skipped and part.stop is not None:
        raise InputError(f"The header of {part.path} lies beyond its first part.")


def _parsed(text: bytes, part: Part, above: int) -> pa.Table:
    layout, mark = part.layout, delimiter(part.layout.separator)
    with suppress(pa.ArrowInvalid):
        return pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=layout.columns),
            pyarrow.csv.ParseOptions(delimiter=mark),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.columns, pa.string())),
        )
    # Arrow takes no row with spare empty cells, and does not know a fault's line.
    reader, rows, width = csv.reader(io.StringIO(text.decode()), delimiter=mark), [], len(layout.columns)
    for cells in reader:
        if len(cells) >= width and not "".join(cells[width:]).strip():
            rows.append(cells[:width])
        elif "".join(cells).strip():
            line = layout.separator.join(cells)
            source = "the header has" if layout.header else "--names gives"
            number = above + reader.line_num - line.count("\n")
            raise InputError(
                f"Line {number} of {part.path} has {len(cells)} cells where {source} {width}: "
                f"{line.strip()[:80]!r}. Mend it, or give --separator if that is not {layout.separator!r}."
            )
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pa.table([pa.array(cells, pa.string()) for cells in columns], layout.columns)


def _without_blanks_and_headers(table: pa.Table, layout: Layout) -> pa.Table:
    """Files that were joined end to end repeat their header."""
    unwanted = [row for row in ([""] * table.num_columns, layout.header) if row]
    if pc.any(pc.is_in(trimmed(table[0]), pa.array(row[0] for row in unwanted))).as_py():
        cells = list(map(trimmed, table.columns))
        same = (reduce(pc.and_, map(pc.equal, cells, row)) for row in unwanted)
        return table.filter(pc.invert(reduce(pc.or_, same)))
    return table
