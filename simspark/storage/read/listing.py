"""The one list of an input's files, which every reader takes."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from simspark.errors import InputError, did_you_mean
from simspark.names import listed
from simspark.spark.cluster import task_slots
from simspark.storage.fs.locations import Listed, Location, in_parallel, is_side_file, locate
from simspark.storage.fs.stores import AccessError, refusals_explained
from simspark.storage.outputs import current_files

log = logging.getLogger(__name__)

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_SUFFIX = re.compile(r"(\.[a-z_][a-z_0-9]*)??(\.gz|\.bz2|\.zst)?$")
_JSON = (".json", ".jsonl", ".ndjson")
_KNOWN_SIDE_FILE = re.compile(
    r"(readme|notes|license|manifest|metadata|schema|success|thumbs|desktop)(\.(?!csv|tsv|parquet|orc|jsonl)\w+)?"
    r"|.*\.(md|crc|md5|sha1|sha256|avsc|yml|yaml|toml|sql|py|ipynb|html|pdf|png|jpg|done|success|manifest)|~\$.*"
)
_LEFTOVER = re.compile(r".*(\.(tmp|temp|bak|log|part|partial|inprogress|crdownload|_copying_)|~)")
_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"
_TABLE_MARKS = {"delta": "/_delta_log/", "hudi": r"/\.hoodie/", "iceberg": r"/metadata/[^/]*\.metadata\.json"}


class DataFile(NamedTuple):
    location: Location
    size: int
    modified: int  # nanoseconds since 1970
    partition: dict[str, str | None]  # from the `key=value` folders above it

    @property
    def path(self) -> str:
        return self.location.path


def input_locations(spark: SparkSession, path: str) -> list[Location]:
    location = locate(spark, path)
    if location.exists():
        return [location]
    if matches := [match for match in location.matches() if not is_side_file(match.name)]:
        return matches
    # Another day's folder is no spelling of this one.
    stem = re.sub(r"\d", "", location.name)
    others = [at.name for at in location.ancestors[0].children() if re.sub(r"\d", "", at.name) != stem]
    where = "" if str(location) == path else f" (looked for {location})"
    raise InputError(f"The input {path} does not exist{where}.{did_you_mean(location.name, others)}")


def table_format(locations: list[Location], asked: str | None) -> str | None:
    """Delta, Iceberg and Hudi folders keep removed files, so no part of one is plain Parquet."""
    above = (at for location in locations for at in location.ancestors[:-1] if "=" not in at.name)
    for folder in {at.path: at for at in (*locations[: len(locations) == 1], *above)}.values():
        if format := _format_of_root(folder):
            if [location.path for location in locations] == [folder.path] and asked in (None, format):
                return format
            raise _part_of_a_table(folder.path, format)
    return None


def _format_of_root(folder: Location) -> str | None:
    # Credentials often reach a table but not the folders above it.
    with suppress(PermissionError, AccessError), refusals_explained():
        if (folder / "_delta_log").exists():
            return "delta"
        if (folder / ".hoodie").exists():
            return "hudi"
        if any(".metadata.json" in file.name for file in (folder / "metadata").children()):
            return "iceberg"
    return None


def _part_of_a_table(root: str, format: str) -> InputError:
    return InputError(
        f"{root} is a {format.title()} table, whose files include removed rows. "
        "Name the whole table, with no --format, and choose rows with --where."
    )


def list_files(spark: SparkSession, path: str, locations: list[Location]) -> list[DataFile]:
    """Every file with something in it, at any depth, but for those whose name or folder marks them hidden."""
    base = locate(spark, path)
    if [location.path for location in locations] != [base.path]:
        # A glob over partition folders keeps their columns, however many it matches tonight.
        base = next(at for at in base.ancestors if not re.search(r"[*?[{]", at.path) and "=" not in at.name)
    walks = in_parallel(lambda at: at.walk(side_files=True), locations, base)
    walked = {file.location.path: file for walk in walks for file in walk}
    below = "\n".join(file.location.path for file in walked.values())
    for format, mark in _TABLE_MARKS.items():
        if found := re.search(mark, below):
            raise _part_of_a_table(below[: found.start()].rpartition("\n")[2], format)
    shown = [
        file for file in walked.values() if not any(map(is_side_file, file.location.below(base).split("/")))
    ]
    shown = current_files(locations, walked.values(), shown)
    if f"{base}/_spark_metadata/" in below:  # a streaming query, whose log says which files it finished
        finished = {plain_path(unquote(at)) for at in spark.read.text(base.pattern).inputFiles()}
        shown = [file for file in shown if plain_path(file.location.path) in finished]
    # Hive and Spark write an empty part so. An empty Parquet or ORC file by that name would have a footer.
    empty = [file.location for file in shown if not (file.size or file.location.name.endswith("$folder$"))]
    if cut := [file for file in empty if file.name.endswith((".parquet", ".orc"))]:
        log.warning("Skipped %s, of zero bytes. If a writer died there, its rows are missing.", listed(cut))
    if parts := [file for file in empty if not file.name.endswith((".parquet", ".orc"))]:
        log.info("Read as empty: %s, of zero bytes.", listed(parts))
    if files := with_partitions((file for file in shown if file.size), base):
        return files
    raise InputError(f"The input {path} is empty. The earlier output, if any, is unchanged.")


def no_rows(file: DataFile) -> InputError:
    return InputError(f"The input {file.path} has no rows. The earlier output, if any, is unchanged.")


def with_partitions(files: Iterable[Listed], base: Location) -> list[DataFile]:
    spelled: dict[str, str] = {}

    def partition(file: Location) -> dict[str, str | None]:
        pairs = (
            map(unquote, name.split("=", 1)) for name in file.below(base).split("/")[:-1] if "=" in name[1:]
        )
        return {
            spelled.setdefault(key.casefold(), key): value.replace(NULL_FOLDER, "") or None
            for key, value in pairs
        }

    return [DataFile(*file, partition(file.location)) for file in files]


def of_one_format(files: list[DataFile], asked: str | None) -> tuple[str, list[DataFile]]:
    """The table's format and its files, without the side files that lie among them."""
    for pattern in (_KNOWN_SIDE_FILE, _LEFTOVER):
        if others := [file for file in files if not pattern.fullmatch(file.location.name.lower())]:
            files = _skipping(files, others)
    # One file of each family speaks for it.
    firsts = {_family(file): file for file in reversed(files)}
    formats = {family: _format_of_file(file) for family, file in firsts.items()}
    plain_json = not any(suffix(file.path)[0] in (".csv", ".tsv") for file in firsts.values())
    order = ["parquet", "orc", *(["json", "csv"] if plain_json else ["csv", "json"]), "workbook"]
    format = asked or min(formats.values(), key=order.index)
    if format == "workbook":
        raise InputError(
            f"{files[0].path} is a workbook or a zip archive. Unpack it, or save the sheet as CSV."
        )
    own = [file for file in files if formats[_family(file)] == format] or files
    for family, file in firsts.items():
        if not asked and formats[family] != format:
            raise InputError(
                f"{file.path} is not a whole {format} file, as {own[0].path} is. Remove or rewrite it, "
                f"or read the {format} files alone with a glob or --format {format}."
            )
    return format, _skipping(files, own)


def _skipping(files: list[DataFile], kept: list[DataFile]) -> list[DataFile]:
    if skipped := sorted({file.path for file in files} - {file.path for file in kept}):
        log.info("Skipped as no part of the table: %s.", listed(skipped))
    return kept


def suffix(path: str) -> tuple[str, str]:
    """Of the format, and of the compression."""
    return _SUFFIX.search(path.rpartition("/")[2].lower()).groups("")  # type: ignore[union-attr, return-value]


def _family(file: DataFile) -> str:
    return suffix(file.path)[0] or ("numbered" if re.search(r"\d", file.location.name) else file.path)


def _format_of_file(file: DataFile) -> str:
    head, ending = file.location.read_bytes(8), suffix(file.path)[0]
    if head.startswith(b"PAR1") or ending == ".parquet":
        return "parquet"
    if ending == ".orc" or re.match(rb"ORC[^\x20-\x7e]", head):
        return "orc"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    return "json" if ending in _JSON or head.startswith(b'{"') else "csv"


def plain_path(path: str) -> str:
    """The same however Spark spells the scheme of a local file."""
    return path.removeprefix("file:").lstrip("/")


def load(
    spark: SparkSession,
    files: Sequence[DataFile],
    schema: T.StructType | str | None = None,
    *,
    format: str,
    **options: str | bool | None,
) -> DataFrame:
    """Spark's reader over just these files. Only with a `basePath` does it make columns of their folders."""
    # A cluster's own settings may tell Spark to pass over damaged files.
    strict = {"ignoreCorruptFiles": False, "ignoreMissingFiles": False}
    given = {name: value for name, value in options.items() if value is not None}
    reader = spark.read.format(format).options(**given, **strict, recursiveFileLookup="basePath" not in given)
    reader = reader if schema is None else reader.schema(schema)
    # Spark looks each file up again, and by default starts a task for every one.
    tasks = str(spark.conf.get(_LISTING_TASKS))
    spark.conf.set(_LISTING_TASKS, min(int(tasks), 2 * task_slots(spark)))
    try:
        return reader.load([file.location.pattern for file in files])
    finally:
        spark.conf.set(_LISTING_TASKS, tasks)
