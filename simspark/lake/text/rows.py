"""A text file's bytes to tables of trimmed text cells, a block of lines at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simspark.errors import InputError
from simspark.lake.text.layout import UNIT_SEPARATOR, Layout, find_layout, split_row
from simspark.options.reading import TextOptions

_HEAD_LINES = 100
_BLOCK_CHARACTERS = 4_000_000
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


@dataclass(frozen=True)
class TextFile:
    path: str
    folders: str = ""  # below the input, where `key=value` names are columns
    content: bytes | None = field(default=None, repr=False)  # where Spark has read it

    @contextmanager
    def lines(self, encoding: str) -> Iterator[io.TextIOWrapper]:
        source = self.path if self.content is None else pa.py_buffer(self.content)
        compression = _COMPRESSIONS.get(PurePosixPath(self.path).suffix.lower())
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        try:
            with io.TextIOWrapper(pa.input_stream(source, compression), codec) as text:
                yield text
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not {encoding} text ({error}). "
                "Name its encoding with --encoding, such as cp1252, latin-1 or utf-16."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error}.") from None

    @property
    def partition(self) -> dict[str, str]:
        pairs = [unquote(folder).split("=", 1) for folder in self.folders.split("/") if "=" in folder]
        return {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


def read_cells(
    file: TextFile, options: TextOptions, named: Sequence[str]
) -> Iterator[tuple[Layout, pa.Table]]:
    """Every row that is not blank. A file with a header gives at least one table, if an empty one."""
    partition = file.partition
    with file.lines(options.encoding) as text:
        head = list(islice(text, _HEAD_LINES + (options.skip_rows or 0)))
        layout = find_layout(head, file.path, options, [name for name in named if name not in partition])
        if layout is None:
            if any(line.strip() for line in text):
                raise InputError(f"{file.path} begins with over {_HEAD_LINES} blank lines. Give --skip-rows.")
            return
        above = layout.lines_above_rows
        block = head[above:] + text.readlines(_BLOCK_CHARACTERS)
        while True:
            table, taken = _parse_plain(block, layout), len(block)
            if table is None:
                table, taken = _parse_by_row(block, text, layout, file.path, above)
            table = _without_blanks_and_headers(table, layout)
            for key, value in partition.items():
                if key not in layout.columns:
                    table = table.append_column(key, pa.repeat(value, table.num_rows))
            yield layout, table
            above += taken
            if not (block := text.readlines(_BLOCK_CHARACTERS)):
                return


def _parse_plain(block: list[str], layout: Layout) -> pa.Table | None:
    """Arrow's parser, several times faster, for a block with no quotes and no faults."""
    text, separator = "".join(block), layout.separator
    if '"' in text or (
        separator == " " and ("  " in text or " \n" in text or "\n " in text or text[:1] == " ")
    ):
        return None
    if len(separator.encode()) > 1:
        text, separator = text.replace(separator, UNIT_SEPARATOR), UNIT_SEPARATOR
    with suppress(pa.ArrowInvalid):
        return pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=layout.columns),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.columns, pa.string())),
        )
    return None


def _parse_by_row(
    block: list[str], rest: Iterator[str], layout: Layout, file: str, above: int
) -> tuple[pa.Table, int]:
    """Also gives the lines taken: a quoted cell may run on past the block."""
    lines, width = iter(block), len(layout.columns)

    def following() -> Iterator[str]:
        while line := next(lines, None) or next(rest, None):
            yield line

    rows, number = [], above
    for line in lines:
        try:
            cells, taken = split_row(line, following(), layout.separator)
        except csv.Error as error:
            raise InputError(
                f"Line {number + 1} of {file} has unpaired quotes ({error}): {line.strip()[:80]!r}. "
                "Inside a quoted cell, a quote is written twice."
            ) from None
        if len(cells) >= width and not "".join(cells[width:]).strip():
            rows.append(cells[:width])
        elif "".join(cells).strip():
            source = "the header has" if layout.header else "--names gives"
            raise InputError(
                f"Line {number + 1} of {file} has {len(cells)} cells where {source} {width}: "
                f"{line.strip()[:80]!r}. Mend it, or give --separator if that is not {layout.separator!r}."
            )
        number += taken
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pa.table([pa.array(cells, pa.string()) for cells in columns], layout.columns), number - above


def _without_blanks_and_headers(table: pa.Table, layout: Layout) -> pa.Table:
    """Files that were joined end to end repeat their header."""
    table = pa.table([pc.utf8_trim(cells, " \t\n\xa0\ufeff") for cells in table.columns], table.column_names)
    for unwanted in filter(None, ([""] * table.num_columns, layout.header)):
        if pc.any(pc.equal(table.column(0), unwanted[0])).as_py():
            same = reduce(pc.and_, map(pc.equal, table.columns, unwanted))
            table = table.filter(pc.invert(same))
    return table
