"""A text file's bytes as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from simspark.errors import InputError
from simspark.spark.parquet import damage_named
from simspark.storage.read.listing import suffix

# Stands for a separator that Arrow cannot take: one of several bytes.
UNIT_SEPARATOR = "\x1f"
BLOCK_BYTES = 4 << 20
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def decompressed(source: BinaryIO | pa.Buffer, path: str, size: int = BLOCK_BYTES) -> Iterator[bytes]:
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
    return separator if len(separator.encode()) == 1 else UNIT_SEPARATOR


def delimited(lines: bytes, separator: str) -> bytes:
    """With one `delimiter(separator)` between cells."""
    if separator == " " and any(gap in b"\n" + lines for gap in (b"  ", b" \n", b"\n ")):
        return re.sub(rb"(?m)^ +| +(?= |$)", b"", lines)
    return lines.replace(separator.encode(), delimiter(separator).encode())
