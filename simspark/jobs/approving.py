"""`simspark approve`: a held output's rows and side files go through the sink, as they stand."""

import datetime
import logging
from dataclasses import replace

from pyspark.sql import SparkSession

from simspark.command.history import History
from simspark.errors import InputError
from simspark.jobs.interrupts import stop_if_interrupted
from simspark.jobs.registry import COMMANDS
from simspark.reports.page import as_approved
from simspark.spark.failures import failures_explained
from simspark.storage.fs.locations import locate
from simspark.storage.fs.stores import refusals_explained
from simspark.storage.outputs import (
    CATALOG_PREFIX,
    HISTORY_FILE,
    REPORT_FILE,
    Manifest,
    StoredOutput,
    days_found,
    open_output,
)
from simspark.storage.write.opening import open_sink, side_path
from simspark.storage.write.options import WriteOptions
from simspark.storage.write.ownership import SIDE_FILES, held_copy

log = logging.getLogger(__name__)

_OF_THE_SINK = ("format_version", "written_by", "output_format", "tables", "side_files", "side_folder")


@refusals_explained()
def approve(spark: SparkSession, output: str, artifacts: str | None = None) -> Manifest:
    """Returns the manifest. `output` and `artifacts` are the job's, with their date filled in."""
    destination = WriteOptions.parse({"output": output, "artifacts": artifacts})
    held = _approvable(spark, destination)  # before the sink takes the output from a run that is at work
    manifest, command = held.manifest, COMMANDS[held.manifest["kind"]]
    destination = destination.model_copy(update={"output_format": manifest.get("output_format", "parquet")})
    with (
        open_sink(spark, destination, command.name, [], command.main_table).stage() as sink,
        failures_explained(),
    ):
        if _approvable(spark, destination).manifest != manifest:
            raise InputError(f"Another run has just been held for {output}. Look at that one first.")
        for name, table in held.tables(spark).items():
            rows = manifest["tables"][name].get("rows")
            if rows not in (None, sink.write(name, table, rows or 0, command.key_of(table.columns)).rows):
                raise InputError(
                    f"The rows of {held.path} have changed since it was held. Run its job again."
                )
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        approved = {key: value for key, value in manifest.items() if key not in _OF_THE_SINK} | {
            "approved": now
        }
        stop_if_interrupted()
        sink.commit(_side_files(held, now), approved)
    log.info("Published %s, as it was held on %s.", output, manifest["date"])
    return approved


def _approvable(spark: SparkSession, destination: WriteOptions) -> StoredOutput:
    output, folder = destination.output, side_path(spark, destination)
    held = held_copy(locate(spark, folder))
    for published in _rivals(spark, folder, held):
        if not held or _age(published) > _age(held.manifest):
            fate = "so nothing is held for it" if not held else f"which is newer than {held.path}"
            raise InputError(
                f"{output} has the published output of {published['date']}, written {published['created']}, "
                f"{fate}. It stays as it is."
            )
    if not held:
        also = ", and its --artifacts" if output.startswith(CATALOG_PREFIX) else ""
        raise InputError(
            f"Nothing is held for {output}. Give the job's OUTPUT, with its date filled in{also}."
        )
    meant = held.manifest["output"]
    if meant != output and any(name.startswith(CATALOG_PREFIX) for name in (meant, output)):
        raise InputError(f"{held.path} was held for {meant}. Name that, with --artifacts if it is a table.")
    if damage := held.damage():
        raise InputError(f"{damage} Run its job again.")
    return held


def _rivals(spark: SparkSession, folder: str, held: StoredOutput | None) -> list[Manifest]:
    """What has been published in the same place. A catalog table may keep its side files by date."""
    paths, template = [folder], held.manifest["options"].get("artifacts", "") if held else ""
    if "{date}" in template:
        paths += [template.replace("{date}", day) for day in days_found(spark, template, "{date}")]
    return [manifest for path in paths if (manifest := open_output(spark, path).whole_manifest)]


def _age(manifest: Manifest) -> tuple[str, str]:
    return manifest["date"], manifest["created"]


def _side_files(held: StoredOutput, now: str) -> dict[str, bytes]:
    names = held.manifest.get("side_files") or [  # release 0.1.0 did not list them
        file.location.below(held.location) for name in SIDE_FILES for file in (held.location / name).walk()
    ]
    files = {name: held.read_bytes(name) for name in names}
    if REPORT_FILE in files:
        files[REPORT_FILE] = as_approved(files[REPORT_FILE], now)
    if HISTORY_FILE in files:
        history = History.decoded(files[HISTORY_FILE], datetime.date.fromisoformat(held.manifest["date"]))
        night = [night for night in history.nights if night.date == history.date][-1]
        files[HISTORY_FILE] = history.with_night(replace(night, state="approved")).encoded()
    return files
