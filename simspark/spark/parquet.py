"""Parquet files as Python reads them: their footers, and their row groups in the table's own types."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from simspark.errors import InputError
from simspark.names import folded
from simspark.numerics.cells import Cells
from simspark.spark.read_ahead import PrefetchedFile, ahead, coalesced

Opener = Callable[[str], pa.NativeFile]
Partitions = Mapping[str, Mapping[str, str | None]]  # by path, the values of the folders above each file

SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
# Arrow raises OSError for a damaged file as for a store that went away, and only the second may pass.
_OF_THE_STORE = re.compile("^Cannot use|AWS Error|google::cloud|Azure")
_BATCH_BYTES, _BUFFER_BYTES = 64 << 20, 8 << 20
_AHEAD_BYTES, _PAGE_BYTES, _REQUESTS = 32 << 20, 1 << 20, 8
_SIGNATURE_BYTES = 28
_LEAST_BYTES = 4 << 20  # what a file or a row group counts as, so that few are open at once


@dataclass(frozen=True)
class RowGroup:
    path: str
    number: int
    rows: int
    size: int
    partition: Mapping[str, str | None]  # by folded name


@dataclass(frozen=True)
class Footer:
    schema: pa.Schema  # INT96 times show as seconds, which Parquet has no other way to hold
    sizes: list[tuple[int, int]]  # each row group's rows and bytes
    old_calendar: bool  # only Spark can mend such a file's early dates
    metadata: pq.FileMetaData

    @classmethod
    def of(cls, source: pa.NativeFile, path: str) -> "Footer":
        with damage_named(path), pq.ParquetFile(source, coerce_int96_timestamp_unit="s") as file:
            footer, schema = file.metadata, file.schema_arrow
        if pa.binary() in schema.types:
            enums = {each.path for each in footer.schema if each.converted_type == "ENUM"}
            schema = pa.schema(each.with_type(pa.string()) if each.name in enums else each for each in schema)
        notes = footer.metadata or {}
        groups = map(footer.row_group, range(footer.num_row_groups))
        return cls(
            schema.with_metadata({SPARK_SCHEMA: notes.get(SPARK_SCHEMA, b"{}")}),
            [(group.num_rows, group.total_byte_size) for group in groups],
            any(key.startswith(b"org.apache.spark.legacy") for key in notes)
            or notes.get(b"org.apache.spark.version", b"").startswith(b"2."),
            footer,
        )

    def row_groups(self, path: str, partition: Mapping[str, str | None]) -> list[RowGroup]:
        return [RowGroup(path, number, *size, partition) for number, size in enumerate(self.sizes) if size[0]]

    def extremes(self, group: RowGroup, types: pa.Schema) -> pa.Table:
        """The least and the greatest value, as two rows, of those columns for which they are known."""
        chunks, found = self._chunks(group.number), {}
        for field in types:
            with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
                if (name := folded(field.name)) in group.partition:
                    found[field.name] = _of_folder(group, field, 2)
                # Statistics leave out NaN, and writers disagree on the order of text.
                elif name in chunks and (pa.types.is_integer(field.type) or pa.types.is_temporal(field.type)):
                    known, stored = chunks[name].statistics, self.schema.field(chunks[name].path_in_schema)
                    if known and known.has_min_max and known.physical_type != "INT96":
                        found[field.name] = _conformed(
                            pa.array([known.min, known.max], stored.type), field, ""
                        )
        return pa.table(found)

    def share_of(self, names: Iterable[str]) -> float:
        """Of the file's bytes, what these columns take."""
        wanted, sizes = set(map(folded, names)), self._chunks(0).items()
        own = sum(
            chunk.total_compressed_size for name, chunk in sizes if {name, name.partition(".")[0]} & wanted
        )
        return own / max(1, sum(chunk.total_compressed_size for _, chunk in sizes))

    def _chunks(self, number: int) -> dict[str, pq.ColumnChunkMetaData]:
        group = self.metadata.row_group(number)
        return {folded(chunk.path_in_schema): chunk for chunk in map(group.column, range(group.num_columns))}


def read_footers(open: Opener, paths: Sequence[str], threads: int = 16) -> dict[str, Footer]:
    def footer(path: str) -> Footer:
        with open(path) as source:
            found = Footer.of(source, path)
            if path in (paths[0], paths[-1]):  # the check takes a request
                _refuse_encrypted(source, found, path)
            return found

    first = footer(paths[0])  # alone, so that a store that cannot be reached is asked once
    with ThreadPoolExecutor(threads) as pool:
        return dict(zip(paths, [first, *pool.map(footer, paths[1:])], strict=True))


class EncryptedError(InputError):
    """Only Spark's reader can have the keys."""


def _refuse_encrypted(source: pa.NativeFile, footer: Footer, path: str) -> None:
    """A footer in the clear is then signed. Arrow would end the process on looking at such a column."""
    length = int.from_bytes(source.read_at(4, source.size() - 8), "little")
    if length - footer.metadata.serialized_size == _SIGNATURE_BYTES:
        raise EncryptedError(
            f"{path} has encrypted columns. Give it as table:NAME or as a DataFrame, so that Spark reads it."
        )


@contextmanager
def damage_named(path: str, format: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if (
            getattr(error, "errno", None)
            or isinstance(error, MemoryError)
            or _OF_THE_STORE.search(str(error))
        ):
            raise
        reason = str(error).partition("\n")[0].rstrip(". ")
        raise InputError(f"{path} is not a whole {format} file: {reason}. Remove or rewrite it.") from None


def read_row_groups(
    open: Opener, groups: Sequence[RowGroup], types: pa.Schema, batch_rows: int
) -> Iterator[pa.Table]:
    """While one row group is decoded, threads open the next files and fetch the next row groups."""
    room = min(_AHEAD_BYTES, 16 * batch_rows * len(types))  # so that a small sample fetches little
    pool = ThreadPoolExecutor(_REQUESTS)
    files = (
        ((pool.submit(_OpenFile.of, open, path), list(of_file)), _LEAST_BYTES)
        for path, of_file in groupby(groups, lambda group: group.path)
    )
    started = (
        file.result().start(group, types, batch_rows, room, pool)
        for file, of_file in ahead(files, room)
        for group in of_file
    )
    try:
        yield from chain.from_iterable(ahead(started, room))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class _OpenFile:
    source: pa.NativeFile
    size: int  # asking a Python file for it would move the position under a thread that reads
    footer: pq.FileMetaData
    spelled: dict[str, str]  # the file's own names, by folded name

    @classmethod
    def of(cls, open: Opener, path: str) -> "_OpenFile":
        source = open(path)
        with damage_named(path):
            file = pq.ParquetFile(source)
            spelled = {folded(name): name for name in file.schema_arrow.names}
            return cls(source, source.size(), file.metadata, spelled)

    def start(
        self, group: RowGroup, types: pa.Schema, batch_rows: int, room: int, pool: Executor
    ) -> tuple[Iterator[pa.Table], int]:
        """The row group's tables, which are yet to be decoded, and the bytes that are fetched for them."""
        footer, inside = self.footer, self.spelled.keys() - group.partition.keys()
        if group.number >= footer.num_row_groups or footer.row_group(group.number).num_rows != group.rows:
            raise RuntimeError(f"{group.path} changed during the job.")
        own = {name: self.spelled[folded(name)] for name in types.names if folded(name) in inside}
        chunks = _chunks_of(footer.row_group(group.number), own.values())
        # A chunk past its share is streamed, unless Arrow would hold all of it anyway, as one page.
        share = max(_PAGE_BYTES, room // max(1, len(chunks)))
        fetched = [_range_of(chunk) for chunk in chunks if chunk.total_compressed_size <= share]
        ranges = coalesced(fetched)
        source = pa.PythonFile(PrefetchedFile(self.source, self.size, ranges, pool), "r")
        buffer = min(_BUFFER_BYTES, 16 * batch_rows) if len(fetched) < len(chunks) else 0
        settings = {"buffer_size": buffer, "pre_buffer": False}
        rows = min(batch_rows, _rows_that_fit(group, chunks))

        def tables() -> Iterator[pa.Table]:
            with damage_named(group.path):
                file = pq.ParquetFile(source, metadata=footer, coerce_int96_timestamp_unit="us", **settings)
                for batch in file.iter_batches(rows, [group.number], [*own.values()], use_threads=False):
                    columns = [
                        _conformed(batch[own[field.name]], field, group.path)
                        if field.name in own
                        else _of_folder(group, field, len(batch))
                        for field in types
                    ]
                    yield pa.table(columns, schema=types)

        return tables(), max(_LEAST_BYTES, sum(map(len, ranges)))


def _chunks_of(group: pq.RowGroupMetaData, names: Iterable[str]) -> list[pq.ColumnChunkMetaData]:
    prefixes = tuple(f"{name}." for name in names)
    chunks = map(group.column, range(group.num_columns))
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]


def _range_of(chunk: pq.ColumnChunkMetaData) -> range:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return range(start, start + chunk.total_compressed_size)


def _of_folder(group: RowGroup, field: pa.Field, rows: int) -> pa.Array:
    """Null where the file lacks the column, and no folder gives it."""
    return pa.repeat(pa.scalar(group.partition.get(folded(field.name))).cast(field.type), rows)


def _rows_that_fit(group: RowGroup, chunks: Iterable[pq.ColumnChunkMetaData]) -> int:
    """One cell may be a long vector or text, so a count of rows does not bound a batch."""
    size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
    return max(1, group.rows * _BATCH_BYTES // max(1, size))


def _conformed(cells: Cells, field: pa.Field, path: str) -> Cells:
    if cells.type == field.type:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), field.type)
    if cells.type == pa.uuid() and field.type == pa.string():
        coded = cells.storage.dictionary_encode()
        return pa.array(str(uuid.UUID(bytes=each)) for each in coded.dictionary.to_pylist()).take(
            coded.indices
        )
    if pa.types.is_decimal(cells.type) and field.type == pa.float64():
        # Arrow's own cast may miss the nearest float.
        cells = cells.cast(pa.string() if cells.type.scale else pa.int64(), safe=True)
    try:
        return cells.cast(options=pc.CastOptions(field.type, allow_time_truncate=True))
    except pa.ArrowInvalid as error:
        raise InputError(
            f"Column {field.name!r} of {path} cannot be read as {field.type}, the type that its table has, "
            f"without loss: {error}. Give it one type in all files."
        ) from None
