"""A text file's bytes as blocks of whole lines, in UTF-8 and quoted the standard way."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.spark.parquet import damage_named
from simspark.storage.read.listing import suffix

# Stands for a separator that Arrow cannot take: one of several bytes, or a run of spaces.
UNIT_SEPARATOR = "\x1f"
BLOCK_BYTES = 4 << 20
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Spark's writer and MySQL's put a backslash before a quote. Only those escape: the ones in C:\temp are text.
_ESCAPE = rb'\\(\\(?=\\*")|")'
_QUOTED_CELL = (
    rb'(?<![^|\n]) *+"(?:(?P<plain>(?:[^"\n]|"")*+)" *(?=[|\n])'
    rb'|(?P<escaped>(?:\\\\(?=\\*")|\\"|""|[^"\n])*+)" *(?=[|\n])'
    rb'|(?P<lines>(?:[^"]|"")*+)" *(?=[|\n])|(?P<open>(?=(?:[^"]|"")*+\Z))?[^|\n]*)'
)


class UnpairedQuote(Exception):
    def __init__(self, position: int, may_close_later: bool) -> None:
        self.position, self.may_close_later = position, may_close_later


def decompressed(source: Any, path: str, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    compression = _COMPRESSIONS.get(suffix(path)[1])
    with damage_named(path, compression or "text"):
        yield from iter(partial(pa.input_stream(source, compression).read, size), b"")


def whole_lines(chunks: Iterable[bytes], encoding: str, size: int) -> Iterator[bytes]:
    """Blocks of at least this size but for the last, in which every line ends with a line feed."""

    def plain(lines: bytes) -> bytes:
        return lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in lines else lines

    held = bytearray()
    for chunk in chunks if encoding == "utf-8" else map(str.encode, codecs.iterdecode(chunks, encoding)):
        held += chunk
        if len(held) >= size and (end := held.rfind(b"\n") + 1 or held.rfind(b"\r", 0, -1) + 1):
            yield plain(bytes(held[:end]))
            del held[:end]
    if held:
        yield plain(bytes(held if held.endswith(b"\n") else held + b"\n"))


def not_text(path: str, encoding: str, error: UnicodeError) -> InputError:
    return InputError(
        f"{path} is not {encoding} text ({error}). "
        "Name its encoding with --encoding, such as cp1252, latin-1 or utf-16."
    )


def delimiter(separator: str) -> str:
    return separator if separator != " " and len(separator.encode()) == 1 else UNIT_SEPARATOR


def standard(block: bytes, separator: str, is_last: bool) -> bytes:
    """The same cells as RFC 4180 has them, between `delimiter(separator)`. Raises UnpairedQuote."""
    given, mark = separator.encode(), delimiter(separator).encode()

    def requoted(found: re.Match[bytes]) -> bytes:
        cell = found["plain"] or found["lines"] or b""
        if found["escaped"]:
            cell = re.sub(_ESCAPE + rb'|"(")', rb"\1\2", found["escaped"]).replace(b'"', b'""')
        elif found.lastgroup in (None, "open"):
            # Files with tabs or `::` seldom quote: there, `"Weird Al" Yankovic` is a cell as it stands.
            if separator in (",", ";", " ") or (found.lastgroup and not is_last):
                raise UnpairedQuote(found.start(), found.lastgroup == "open")
            cell = found[0].replace(b'"', b'""')
        return b'"' + cell.replace(mark, given) + b'"'

    block = block if mark == given else block.replace(given, mark)
    if b'"' in block and (mark != given or not _is_standard(block, mark)):
        cells = _QUOTED_CELL.replace(b'" *', b'"') if separator == "\t" else _QUOTED_CELL
        block = re.sub(cells.replace(rb"|\n]", re.escape(mark) + rb"\n]"), requoted, block)
    if separator == " " and (mark * 2 in block or mark + b"\n" in block or b"\n" + mark in b"\n" + block):
        block = re.sub(b"(?m)^\x1f+|\x1f+(?=\x1f|$)", b"", block)
    return block


def _is_standard(block: bytes, mark: bytes) -> bool:
    ends = rf"\x{mark.hex()}\n"
    cells = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{ends}]*)[{ends}])*\z'
    return b'\\"' not in block and pc.match_substring_regex(pa.scalar(block), cells).as_py()
