"""Delimited text as a Table.

Spark's own CSV reader replaces undecodable bytes, matches columns by position and cannot skip a title.
So Arrow's parses, and Spark at most fetches the lines.

Text is read a few megabytes at a time. One task reads a whole file if it is `.gz`, `.zst` or UTF-16, or if a
quoted line break falls on the border between two tasks. Before Spark 4.1, a `.zst` file that Spark fetches is
held in memory in its compressed form, which may be 2 GB at most.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from simspark.errors import InputError
from simspark.names import columns_behind, folded, spellings
from simspark.options.base import Wanted
from simspark.spark.in_memory import to_spark
from simspark.spark.private import from_arrow_schema
from simspark.spark.scan import gathered
from simspark.spark.table import Direct, Table
from simspark.storage.fs.locations import in_parallel
from simspark.storage.read.absent_columns import check_columns
from simspark.storage.read.doubtful_ids import refuse_damaged_ids
from simspark.storage.read.listing import DataFile, no_rows
from simspark.storage.read.options import TextOptions
from simspark.storage.read.partitions import folder_values, pruned
from simspark.storage.read.roles import Roles
from simspark.storage.read.text.blocks import decompressed, not_text, whole_lines
from simspark.storage.read.text.fetching import Fetcher, from_disk
from simspark.storage.read.text.layout import Layout, find_layout
from simspark.storage.read.text.parsing import Opened, Part, tables_of, trimmed
from simspark.storage.read.text.profile import Profile, Traits
from simspark.storage.read.text.settling import Reading, settle
from simspark.storage.read.text.totals import rows_of_totals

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
    spellings(present, () if wanted.query else needed, files[0].path)  # a typo must not cost a pass

    # A line feed is one byte, and no part of another character, in all encodings but the wide ones.
    unsplittable = {file.path for file in files if "\n".encode(options.encoding) != b"\n"}
    fetcher, profile = _profiled(Fetcher(spark, wholes, is_direct, unsplittable), roles, options.decimal)
    if not (parts := [part for part, _ in profile.parts]):
        raise no_rows(files[0])
    for key in values.keys() - of_folders.keys():
        profile.columns[folded(key)].add(_folder_traits(values[key], roles.of(key)))
    traits = {name: profile.columns[key] for key, name in headings.items() if key in profile.columns}
    listed = {file.path: file for file in files}
    columns = {part.path: part.layout.columns for part in parts}
    check_columns(((listed[path], names) for path, names in columns.items()), roles)
    readings = settle(traits, options, roles) | of_folders
    types = pa.schema([(name, reading.type) for name, reading in readings.items()])
    for part, last, name in rows_of_totals(profile, options.decimal):
        row = _converted(readings, _with_folders(pa.Table.from_pylist([last]), part, types), types)
        if where is None or Table.through_spark(to_spark(spark, row)).where(where).df.count():
            raise InputError(
                f"The last row of {part.path} is the sum of the others: its {name} is {last[name].strip()}. "
                "Remove it, or leave it out with --where."
            )

    df = fetcher.map(
        lambda opened: chain.from_iterable(each.to_batches() for each in _typed(readings, opened, types)),
        from_arrow_schema(types),
    )
    table = replace(
        Table.through_spark(df),
        files=files,
        listed_rows=sum(part.rows for part in parts),
        decided=decided,
        direct=Direct(set(readings), parts, lambda own, types, _: _typed(readings, from_disk(own), types))
        if is_direct
        else None,
    )
    for name, own in traits.items():
        if "doubtful id" in own or ("whole as float" in own and "fraction" in own):
            refuse_damaged_ids(table, name, where)
    return table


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
    roles = roles.of_folders(values)
    return settle(
        {key: _folder_traits(texts, roles.of(key)) for key, texts in values.items()}, options, roles
    )


def _folder_traits(texts: pa.Array, role: str) -> Traits:
    distinct, files = pc.value_counts(texts.drop_null()).flatten()
    (traits := Traits()).note(distinct, files.to_numpy(), role)
    return traits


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
                advice = options.advice("Give --skip-rows.")
                raise InputError(f"{file.path} begins with over {_HEAD_LINES} blank lines. {advice}")
            return None
        if layout.header and layout.lines_above_rows == 1:
            by_header[head[0]] = layout
        return file, Part(file.path, layout, options, file.partition)

    return list(filter(None, in_parallel(whole, files, files[0].location)))


def _typed(readings: Mapping[str, Reading], opened: Opened, types: pa.Schema) -> Iterator[pa.Table]:
    def texts(part: Part, chunks: Iterable[bytes]) -> Iterator[pa.Table]:
        rows = 0
        for table in tables_of(part, chunks):
            rows += table.num_rows
            yield _with_folders(table, part, types)
        if part.rows and rows != part.rows:
            raise RuntimeError(f"{part.path} changed during the job.")

    for table in gathered(chain.from_iterable(texts(*each) for each in opened), _TABLE_ROWS):
        yield _converted(readings, table, types)


def _with_folders(table: pa.Table, part: Part, types: pa.Schema) -> pa.Table:
    """The wanted columns as text: the file's own, else its folder's, else empty."""
    of_folders = {folded(key): text for key, text in part.partition.items()}
    inside = dict(zip(map(folded, table.column_names), table.columns, strict=True))
    columns = [
        inside[name] if name in inside else pa.repeat(of_folders.get(name) or "", table.num_rows)
        for name in map(folded, types.names)
    ]
    return pa.table(columns, types.names)


def _converted(readings: Mapping[str, Reading], texts: pa.Table, types: pa.Schema) -> pa.Table:
    columns = [readings[name].convert(trimmed(texts[name]).combine_chunks()) for name in types.names]
    return pa.table(columns, types.names).cast(types)
