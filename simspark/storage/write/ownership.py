"""What may be replaced or removed: only what simspark wrote."""

import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from simspark.errors import InputError
from simspark.storage.fs.locations import Location, is_side_file, locate
from simspark.storage.outputs import (
    HISTORY_FILE,
    MANIFEST,
    REPORT_FILE,
    TABLE_NAMES,
    TITLES_FILE,
    UNFINISHED,
    StoredOutput,
    days_found,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

SUCCESS = "_SUCCESS"
_RUN = r"run-[0-9a-f]{12}"
SIDE_FILES = (HISTORY_FILE, REPORT_FILE, TITLES_FILE, "_model")
# The rows, and what Spark's committers, NFS and macOS leave beside them.
_WRITTEN_WITH_THEM = re.compile(
    rf"part-|_?{_RUN}$|_delta_log$|_SUCCESS$|_temporary$|__magic|_committed|_started"
    r"|_(common_)?metadata$|\..*\.(crc|tmp)$|\.nfs|\._|\.DS_Store$"
)


def contents(published: StoredOutput, tables: Iterable[str] = ()) -> tuple[list[Location], list[Location]]:
    """What an output and its tables' folders hold: that which simspark writes, and the rest."""
    output, manifest = published.location, published.whole_manifest or {}
    stored = manifest.get("tables", ())
    tables = {*tables, *stored, *(() if "" in stored else TABLE_NAMES)}
    side_files = [name.partition("/")[0] for name in manifest.get("side_files", ())]
    named = {MANIFEST, UNFINISHED, *SIDE_FILES, *side_files, *tables}
    ours: list[Location] = []
    others: list[Location] = []
    for child in output.children():
        inside = child.children() if child.name in tables else []
        foreign = [file for file in inside if not _WRITTEN_WITH_THEM.match(file.name)]
        ours += [file for file in inside if file not in foreign]
        if foreign or not (child.name in named or _WRITTEN_WITH_THEM.match(child.name)):
            others += foreign or [child]
        else:
            ours.append(child)
    return ours, others


def check_replaceable(output: Location, delta: bool = False) -> None:
    """Refuse an output whose replacement would lose something that simspark did not write."""
    if not output.is_folder():
        if not output.exists():
            return
        raise InputError(f"OUTPUT {output} is a file, and an output is a folder. Choose another path.")
    if output.is_mount() and not delta:
        raise InputError(
            f"OUTPUT {output} is a mount point, which cannot be swapped. Name a folder inside it."
        )
    ours, others = contents(StoredOutput(output))
    if not any(file.name in (MANIFEST, UNFINISHED) for file in ours):
        others += [
            file.location
            for file in output.walk(side_files=True)
            if file.location.name != f".{UNFINISHED}.tmp"
        ]
    elif delta:
        return  # other tools may add files to a Delta table, and none is deleted
    elif any(file.name == "_delta_log" for file in ours):
        raise InputError(f"OUTPUT {output} is a Delta table. Give --output-format delta, or another folder.")
    if others:
        raise InputError(
            f"OUTPUT {output} holds {others[0].below(output)!r}, which simspark did not write and would "
            "delete. Choose a new or empty folder."
        )


def check_apart(output: Location, inputs: Iterable[Location]) -> None:
    for source in inputs:
        if output.holds(source):
            raise InputError(
                f"OUTPUT {output} holds the input {source}, which would be lost. Choose another."
            )
        if source.holds(output) and not any(map(is_side_file, output.below(source).split("/"))):
            raise InputError(f"OUTPUT {output} is inside the input {source}, so the next run would read it.")


def held_folder(output: Location) -> Location:
    return output.beside(f".{output.name}.held")


def held_copy(output: Location) -> StoredOutput | None:
    """What a gate held back from this output, unless a later run has published."""
    return held if (held := StoredOutput(held_folder(output))).exists else None


def keep_newest(
    spark: "SparkSession | None", template: str, count: int, spare: str | None = None
) -> list[str]:
    """Remove what is older than the newest whole outputs of a `{date}` template, and return its paths.

    `spare` is never removed, nor a folder that holds anything of another's, nor another command's output.
    """
    spared = StoredOutput(locate(spark, spare)) if spare else None
    kind = (spared.whole_manifest or {}).get("kind") if spared else None
    days, removed = days_found(spark, template, "{date}"), []
    # A date may be a link to the folder of another.
    for folder in dict.fromkeys(locate(spark, template.replace("{date}", day)) for day in days):
        published, held = StoredOutput(folder), StoredOutput(held_folder(folder))
        if count > 0:
            count -= _is_of_kind(published, kind) and published.damage() is None
        elif published != spared:
            removed += [each.path for each in (published, held) if _is_of_kind(each, kind) and _remove(each)]
    return removed


def _is_of_kind(stored: StoredOutput, kind: str | None) -> bool:
    try:
        return kind in (None, stored.manifest["kind"])
    except InputError:  # the manifest is absent, damaged, another program's or a newer simspark's
        return False


def _remove(stored: StoredOutput) -> bool:
    ours, others = contents(stored)
    if others := others or _unnamed_files(stored):
        log.warning("Kept %s: simspark did not write %r.", stored.path, others[0].below(stored.location))
        return False
    # The manifest goes last, so that a folder half removed is still known as ours.
    for file in sorted(ours, key=lambda file: file.name == MANIFEST):
        file.remove()
    stored.location.remove()
    return True


def _unnamed_files(stored: StoredOutput) -> list[Location]:
    """Files with a name or place like those of ours, such as the parts that another job has appended."""
    folder, manifest = stored.location, stored.manifest
    # A dead run's rows and a Delta table's earlier ones are ours too, and no manifest names them.
    if "side_files" not in manifest or (folder / UNFINISHED).exists():
        return []
    named = {*stored.sizes(), *(at.path for at in stored.copies())}
    files = [file.location for file in [*folder.walk(), *(folder / "_model").walk()]]
    return [at for at in files if at.path not in named and not re.search(_RUN, at.below(folder))]
