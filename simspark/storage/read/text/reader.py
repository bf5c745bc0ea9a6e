"""Delimited text as a Table.

Spark's own CSV reader replaces undecodable bytes, matches columns by position and cannot skip a title.
So Arrow's parses, and Spark at most fetches the lines.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

import pyarrow as pa
from pyspark.sql import SparkSession

from simspark.errors import InputError
from simspark.names import columns_behind, folded, spellings
from simspark.options.base import Wanted
from simspark.spark.private import from_arrow_schema
from simspark.spark.scan import gathered
from simspark.spark.table import Table
from simspark.storage.fs.locations import in_parallel
from simspark.storage.read.doubtful_ids import warn_of_damaged_ids
from simspark.storage.read.listing import DataFile, no_rows
from simspark.storage.read.options import TextOptions
from simspark.storage.read.partitions import folder_values, pruned
from simspark.storage.read.roles import Roles
from simspark.storage.read.text.blocks import decompressed, not_text, whole_lines
from simspark.storage.read.text.fetching import Fetcher, from_disk
from simspark.storage.read.text.layout import Layout, find_layout
from simspark.storage.read.text.parsing import Opened, Part, tables_of, trimmed
from simspark.storage.read.text.profile import Profile, Reading, Traits, settle
from simspark.storage.read.text.readings import as_spelled

_HEAD_LINES = 100
_TABLE_ROWS = 100_000


def read_text(
    spark: SparkSession,
    files: list[DataFile],
    options: TextOptions,
    wanted: Wanted,
    where: str | None,
    is_direct: bool,
) -> Table:
    """`is_direct`: the tasks open the files themselves."""
    values = folder_values(files)
    of_folders = _folder_readings(values, options, Roles.among(values, wanted, where))
    typed_values = {key: of_folders[key].convert(each) for key, each in values.items()}
    files, decided = pruned(spark, files, typed_values, where)
    if not (wholes := _with_layouts(files, options, wanted)):
        raise no_rows(files[0])
    headings: dict[str, str] = {}
    for name in chain.from_iterable(part.layout.columns for _, part in wholes):
        headings.setdefault(folded(name), name)
    # A column inside a file wins over its folder's name, so such a folder decides nothing.
    of_folders = {key: each for key, each in of_folders.items() if folded(key) not in headings}
    decided = decided if len(of_folders) == len(values) else []
    roles = Roles.among(present := [*headings.values(), *of_folders], wanted, where)
    needed = [own for name in wanted.names for own in columns_behind(name, present)]
    spellings(present, needed, files[0].path)  # a typo must not cost a pass

    # A line feed is one byte, and no part of another character, in all encodings but the wide ones.
    unsplittable = {file.path for file in files if "\n".encode(options.encoding) != b"\n"}
    fetcher, profile = _profiled(Fetcher(spark, wholes, is_direct, unsplittable), roles, options.decimal)
    if not (parts := [part for part, _ in profile.parts]):
        raise no_rows(files[0])
    for key in values.keys() - of_folders.keys():
        profile.columns[folded(key)].note(values[key].unique(), roles.of(key))
    traits = {name: profile.columns[key] for key, name in headings.items() if key in profile.columns}
    readings = settle(traits, options, roles.of) | of_folders
    for name in filter(roles.keeps_text, readings):
        if readings[name].type == pa.string():
            readings[name] = Reading(pa.string(), as_spelled)
    _warn(profile, readings, roles, options)

    types = pa.schema([(name, reading.type) for name, reading in readings.items()])
    df = fetcher.map(
        lambda opened: chain.from_iterable(each.to_batches() for each in _typed(readings, opened, types)),
        from_arrow_schema(types),
    )
    return replace(
        Table.through_spark(df),
        files=files,
        listed_rows=sum(part.rows for part in parts),
        decided=decided,
        direct_columns=set(readings) if is_direct else (),
        pieces=parts,
        read=lambda own, types, *_: _typed(readings, from_disk(own), types),
    )


def _profiled(fetcher: Fetcher, roles: Roles, decimal: str | None) -> tuple[Fetcher, Profile]:
    found = fetcher.summarize(partial(Profile.of, roles=roles, decimal=decimal))
    profile = reduce(Profile.add, found, Profile())
    if profile.unsplittable:
        return _profiled(
            replace(fetcher, unsplittable={*fetcher.unsplittable, *profile.unsplittable}), roles, decimal
        )
    profile.parts.sort(key=lambda each: (each[0].path, each[0].start))
    return fetcher, profile


def _folder_readings(
    values: Mapping[str, pa.Array], options: TextOptions, roles: Roles
) -> dict[str, Reading]:
    role = {key: roles.of(key).replace("inferred", "carried") for key in values}
    traits = {key: Traits() for key in values}
    for key, texts in values.items():
        traits[key].note(texts.unique(), role[key])
    return settle(traits, options, role.__getitem__)


def _with_layouts(files: list[DataFile], options: TextOptions, wanted: Wanted) -> list[tuple[DataFile, Part]]:
    by_header: dict[str, Layout] = {}

    def whole(file: DataFile) -> tuple[DataFile, Part] | None:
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
        return file, Part(file.path, layout, options.encoding, file.partition)

    return list(filter(None, in_parallel(whole, files, files[0].location)))


def _warn(profile: Profile, readings: Collection[str], roles: Roles, options: TextOptions) -> None:
    paths: dict[tuple[str, ...], list[str]] = {}
    kept = set(map(folded, readings))
    for part in {part.path: part for part, _ in profile.parts}.values():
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
