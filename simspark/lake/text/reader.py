"""Delimited text as a DataFrame.

Spark's own CSV reader replaces undecodable bytes, matches columns by position and cannot skip a title.
So Arrow's parses, and Spark at most fetches the lines.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, groupby
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from simspark.errors import InputError
from simspark.lake.damage import warn_of_damaged_ids
from simspark.lake.listing import DataFile, in_parallel, load, plain_path, suffix
from simspark.lake.partitions import folder_values, pruned
from simspark.lake.roles import Roles
from simspark.lake.text.blocks import decompressed, not_text, whole_lines
from simspark.lake.text.layout import Layout, find_layout
from simspark.lake.text.parsing import Part, tables_of, trimmed
from simspark.lake.text.profile import Profile, Reading, Traits, settle
from simspark.names import columns_behind, folded, spellings
from simspark.options.base import Wanted
from simspark.options.reading import TextOptions
from simspark.spark.cluster import task_slots
from simspark.spark.private import from_arrow_schema
from simspark.spark.scan import DRIVER_BYTES, gathered, map_shares, summaries
from simspark.spark.source import Source, with_source

Opened = Iterable[tuple[Part, Iterable[bytes]]]

_HEAD_LINES = 100
_PART_BYTES, _TASK_BYTES = 16 << 20, 128 << 20
_TABLE_ROWS = 100_000


def read_text(
    spark: SparkSession,
    files: list[DataFile],
    options: TextOptions,
    wanted: Wanted,
    where: str | None,
    is_direct: bool,
) -> DataFrame:
    """`is_direct`: the tasks open the files themselves."""
    values = folder_values(files)
    of_folders = _folder_readings(values, options, Roles.among(values, wanted, where))
    files, decided = pruned(
        spark, files, {key: of_folders[key].convert(each) for key, each in values.items()}, where
    )
    wholes = _with_layouts(files, options, wanted)
    headings = {folded(name): name for part in wholes[::-1] for name in part.layout.columns}
    names = [
        headings[key]
        for key in dict.fromkeys(folded(name) for part in wholes for name in part.layout.columns)
    ]
    of_folders = {key: each for key, each in of_folders.items() if folded(key) not in headings}
    roles = Roles.among(present := [*names, *of_folders], wanted, where)
    if wholes:  # a typo must not cost a pass
        spellings(
            present, [own for name in wanted.names for own in columns_behind(name, present)], wholes[0].path
        )

    reader: Any = _FromDisk(spark, files, wholes) if is_direct else _ThroughSpark(spark, files, wholes)
    look = partial(Profile.of, roles=roles, decimal=options.decimal)
    # A line feed is one byte, and no part of another character, in all encodings but the wide ones.
    unsplittable = {part.path for part in wholes if "\n".encode(options.encoding) != b"\n"}
    profile = reader.profile(look, unsplittable) if wholes else Profile()
    if profile.unsplittable:
        profile = reader.profile(look, unsplittable := profile.unsplittable)
    if not profile.parts:
        raise InputError(f"The input {files[0].path} has no rows. The earlier output, if any, is unchanged.")
    profile.parts.sort(key=lambda each: (each[0].path, each[0].start))
    parts = [part for part, _ in profile.parts]
    for key in values.keys() - of_folders.keys():
        profile.columns.setdefault(folded(key), Traits()).note(
            values[key].unique().drop_null(), roles.of(key)
        )
    traits = {name: profile.columns[folded(name)] for name in names if folded(name) in profile.columns}
    readings = settle(traits, options, roles.of) | of_folders
    _warn(profile, parts, readings, roles, options)

    types = pa.schema([(name, reading.type) for name, reading in readings.items()])
    typed = partial(_typed, readings)
    df = reader.map(
        lambda opened: (
            batch for table in typed(opened, types) for batch in table.combine_chunks().to_batches()
        ),
        from_arrow_schema(types),
        unsplittable,
    )
    # A column inside a file wins over its folder's name, so such a folder decides nothing.
    source = Source(
        files, sum(part.rows for part in parts), decided if len(of_folders) == len(values) else ()
    )
    if is_direct:
        source = replace(
            source,
            columns=set(readings),
            pieces=parts,
            read=lambda own, types, *_: typed(_opened(own), types),
        )
    return with_source(df, source)


def _folder_readings(
    values: Mapping[str, pa.Array], options: TextOptions, roles: Roles
) -> dict[str, Reading]:
    role = {key: roles.of(key).replace("inferred", "carried") for key in values}
    traits = {key: Traits() for key in values}
    for key, texts in values.items():
        traits[key].note(texts.unique().drop_null(), role[key])
    return settle(traits, options, role.__getitem__)


def _with_layouts(files: list[DataFile], options: TextOptions, wanted: Wanted) -> list[Part]:
    by_header: dict[str, Layout] = {}

    def whole(file: DataFile) -> Part | None:
        head, enough = list[str](), _HEAD_LINES + (options.skip_rows or 0)
        try:
            with file.location.open() as source:
                for block in whole_lines(decompressed(source, file.path, 1 << 15), options.encoding, 1):
                    head += [f"{line}\n" for line in block.decode("utf-8-sig").split("\n")[:-1]]
                    if len(head) > enough and any(map(str.strip, head[enough:])):
                        break
        except UnicodeError as error:
            raise not_text(file.path, options.encoding, error) from None
        keys = set(map(folded, file.partition))
        named = [own for name in wanted.names for own in name.split(",") if folded(own) not in keys]
        layout = head and (by_header.get(head[0]) or find_layout(head[:enough], file.path, options, named))
        if not layout:
            if any(map(str.strip, head[enough:])):
                raise InputError(f"{file.path} begins with over {_HEAD_LINES} blank lines. Give --skip-rows.")
            return None
        if layout.header and layout.lines_above_rows == 1:
            by_header[head[0]] = layout
        return Part(file.path, layout, options.encoding, file.partition)

    return list(filter(None, in_parallel(whole, files, files[0].location)))


def _warn(
    profile: Profile, parts: list[Part], readings: Collection[str], roles: Roles, options: TextOptions
) -> None:
    paths: dict[tuple[str, ...], list[str]] = {}
    kept = set(map(folded, readings))
    for part in {part.path: part for part in parts}.values():
        own = tuple(name for name in (*part.layout.columns, *part.partition) if folded(name) in kept)
        paths.setdefault(own, []).append(part.path)
    roles.check_columns(list(paths.items()))
    for name in readings:
        if folded(name) in profile.columns and folded(name) in roles.ids:
            warn_of_damaged_ids(name, profile.columns[folded(name)].ids)
    profile.warn_of_totals(options.decimal)


def _typed(readings: Mapping[str, Reading], opened: Opened, types: pa.Schema) -> Iterator[pa.Table]:
    def texts(part: Part, chunks: Iterable[bytes]) -> Iterator[pa.Table]:
        of_folders, rows = {folded(key): text for key, text in part.partition.items()}, 0
        for table in tables_of(part, chunks):
            inside = dict(zip(map(folded, table.column_names), table.columns, strict=True))
            columns = [
                inside[name] if name in inside else pa.repeat(of_folders.get(name) or "", table.num_rows)
                for name in map(folded, types.names)
            ]
            rows += table.num_rows
            yield pa.table(columns, types.names)
        if part.rows and rows != part.rows:
            raise RuntimeError(f"{part.path} changed during the job.")

    for table in gathered(chain.from_iterable(texts(*each) for each in opened), _TABLE_ROWS):
        columns = [readings[name].convert(trimmed(table[name]).combine_chunks()) for name in types.names]
        yield pa.table(columns, types.names).cast(types)


def _opened(parts: Sequence[Part]) -> Opened:
    return ((part, part.from_disk()) for part in parts)


@dataclass(frozen=True)
class _FromDisk:
    spark: SparkSession
    files: list[DataFile]
    wholes: list[Part]

    def profile(self, look: Callable[[Opened], Profile], unsplittable: Collection[str]) -> Profile:
        if sum(file.size for file in self.files) <= DRIVER_BYTES:
            return look(_opened(self._parts(unsplittable)))
        return reduce(Profile.add, summaries(partial(self.map, unsplittable=unsplittable), look))

    def map(self, function: Callable[[Opened], Any], schema: Any, unsplittable: Collection[str]) -> DataFrame:
        tasks = task_slots(self.spark) * min(
            8, 1 + sum(file.size for file in self.files) // (4 * _TASK_BYTES)
        )
        return map_shares(
            self.spark, self._parts(unsplittable), tasks, lambda own: function(_opened(own)), schema
        )

    def _parts(self, unsplittable: Collection[str]) -> list[Part]:
        sizes, parts = {file.path: file.size for file in self.files}, []
        for part in self.wholes:
            if sizes[part.path] <= _PART_BYTES or suffix(part.path)[1] or part.path in unsplittable:
                parts.append(part)
            else:
                starts = range(0, sizes[part.path], _PART_BYTES)
                parts += [replace(part, start=start, stop=start + _PART_BYTES) for start in starts]
        return parts


@dataclass(frozen=True)
class _ThroughSpark:
    """Only Spark has the store's connector and keys. Its lines, read as bytes, give the file back."""

    spark: SparkSession
    files: list[DataFile]
    wholes: list[Part]

    def profile(self, look: Callable[[Opened], Profile], unsplittable: Collection[str]) -> Profile:
        return reduce(Profile.add, summaries(partial(self.map, unsplittable=unsplittable), look), Profile())

    def map(self, function: Callable[[Opened], Any], schema: Any, unsplittable: Collection[str]) -> DataFrame:
        by_path = {plain_path(part.path): part for part in self.wholes}
        by_route: dict[str, list[DataFile]] = {}
        for file in filter(lambda file: plain_path(file.path) in by_path, self.files):
            # Spark may lack the library for zstd.
            route = (
                "packed"
                if suffix(file.path)[1] == ".zst"
                else "whole"
                if file.path in unsplittable
                else "split"
            )
            by_route.setdefault(route, []).append(file)
        lines = reduce(lambda one, other: one.union(other), (self._lines(*each) for each in by_route.items()))

        def opened(batches: Iterable[pa.RecordBatch]) -> Opened:
            for (address, start), runs in groupby(
                chain.from_iterable(map(_runs, batches)), lambda run: run[0]
            ):
                part, chunks = by_path[plain_path(unquote(address))], (lines for _, lines in runs)
                if suffix(part.path)[1] == ".zst":
                    yield part, decompressed(pa.py_buffer(next(chunks)), part.path, _PART_BYTES)
                else:
                    yield part if start < 0 else replace(part, start=start, stop=start), _joined(chunks)

        return lines.mapInArrow(lambda batches: iter(function(opened(batches))), schema)

    def _lines(self, route: str, files: list[DataFile]) -> DataFrame:
        """Each with its file, and where its part of the file starts: -1 for a whole one."""
        if route == "packed":
            return load(self.spark, files, format="binaryFile").select(
                "_metadata.file_path", F.lit(-1), "content"
            )
        df = load(self.spark, files, format="text", lineSep="\n")
        df = df.select("_metadata.file_path", "_metadata.file_block_start", F.col("value").cast("binary"))
        if route == "split":
            return df
        df = df.withColumn("line", F.monotonically_increasing_id()).repartition("file_path")
        return df.sortWithinPartitions("file_path", "file_block_start", "line").select(
            "file_path", F.lit(-1), "value"
        )


def _runs(batch: pa.RecordBatch) -> Iterator[tuple[tuple[str, int], bytes]]:
    paths, starts, lines = batch.columns
    ends = sorted({end for keys in (paths, starts) for end in pc.run_end_encode(keys).run_ends.to_pylist()})
    joined = pc.binary_join(pa.ListArray.from_arrays([0, *ends], lines), pa.scalar(b"\n", lines.type))
    for end, text in zip(ends, joined.to_pylist(), strict=True):
        yield (paths[end - 1].as_py(), starts[end - 1].as_py()), text


def _joined(runs: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for number, lines in enumerate(runs):
        yield (lines := b"\n" * (number > 0) + lines)
        size += len(lines)
    yield b"\n" * (size % 2)  # Spark drops a last line feed, which in a wide encoding is half a character
