"""From a job's paths to its command's arguments: the input, second tables and earlier outputs."""

import logging
import re
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from simspark.commands.registry import COMMANDS
from simspark.errors import InputError
from simspark.lake.inputs import read_input
from simspark.lake.locations import Location, locate
from simspark.lake.outputs import CATALOG_PREFIX, StoredOutput, open_output
from simspark.lake.ownership import held_copy
from simspark.options.base import EarlierOutput, SideTable, all_tables, each_table, flag, marked
from simspark.options.job import Job
from simspark.options.reading import ReadOptions
from simspark.runner.freshness import timed
from simspark.runner.night import Night

log = logging.getLogger(__name__)

_SHARED_WITH_SIDE_TABLES = ("encoding", "decimal", "date_order")
_ADVICE_FOR_THE_INPUT_ONLY = r"(, or give|,|\. Give) --(separator|skip-rows).*"


def table_paths(night: Night, job: Job) -> dict[str, Any]:
    """The input and the second tables, by option."""
    options = ["input", *filter(job.given, marked(type(job), SideTable))]
    paths = {option: each_table(getattr(job, option), partial(_path, night, option)) for option in options}
    for path in all_tables(paths.values()):
        if "{previous}" in path:
            raise InputError(f"No complete output before {night.date} matches {path}. Check --date.")
        if not path.startswith(CATALOG_PREFIX):
            _refuse_held(locate(night.spark, path))
    return paths


def load(
    night: Night, job: Job, paths: dict[str, Any], previous: StoredOutput | None
) -> tuple[DataFrame, dict[str, Any]]:
    """The arguments of the command's function, with tables and outputs in place of paths."""
    earlier = [option for option in marked(type(job), EarlierOutput) if option != "previous"]
    loaded: dict[str, Any] = {option: _earlier(night, job, option) for option in filter(job.given, earlier)}
    side_tables = [option for option in paths if option != "input"]
    where = getattr(job, "where", None)
    wanted = job.model_copy(update=loaded).wanted()
    if job.max_age and job.time and not job.uses_time:
        wanted, loaded["time"] = replace(wanted, times=(job.time,)), None  # the gate's, not the command's
    shared = _SHARED_WITH_SIDE_TABLES if side_tables else ()
    df = read_input(night.spark, paths["input"], job, wanted, where and night.dated(where), shared)
    if job.max_age and job.time:
        timed(df, job.time)  # a mistyped column is refused before the work
    loaded |= {
        option: each_table(paths[option], partial(_side_table, night, job, option)) for option in side_tables
    }
    loaded |= {
        option: night.dated(getattr(job, option)) for option in filter(job.given, ("where", "geonames"))
    }
    # False says "a first night", on which a table has the same columns as on later ones.
    arguments = job.given_values() | loaded | {"date": night.date, "previous": previous or False}
    return df, {name: arguments.get(name) for name in COMMANDS[job.kind].options.model_fields}


def _path(night: Night, option: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{flag(option)} is {value!r}: in a job it should be a path.")
    return night.path(value)


def _refuse_held(location: Location) -> None:
    """The path may lead one step into an output, as to the `columns` of stats."""
    if not location.exists() and (held := held_copy(location) or held_copy(location.ancestors[0])):
        findings = " ".join(gate.get("finding", "") for gate in held.manifest["gates"] if not gate["passed"])
        raise InputError(
            f"{location} was held back by a gate, so this job is skipped. {findings} "
            f"Look at {held.path}, and run the job that writes it again."
        )


def _earlier(night: Night, job: Job, option: str) -> StoredOutput | None:
    stored = open_output(night.spark, _path(night, option, getattr(job, option)))
    without = marked(type(job), EarlierOutput)[option].first_night
    if stored.exists or not without:
        _refuse_held(stored.location)
        return stored
    own = locate(night.spark, night.dated(job.side_folder)).path if job.side_folder else None
    # A mistyped path must not start afresh every night.
    if "{previous}" not in stored.path and stored.path != own:
        raise InputError(
            f"{flag(option)} {stored.path} is not a simspark output. Check the path: only the job's own "
            "output, or one with {previous}, may be absent."
        )
    log.warning("There is no earlier output at %s, so %s.", stored.path, without)
    return None


def _side_table(night: Night, job: Job, option: str, path: str) -> DataFrame:
    shared = job.model_dump(include={*_SHARED_WITH_SIDE_TABLES, "reader"})
    reading = ReadOptions.model_construct(set(), names=getattr(job, f"{option}_names"), **shared)
    try:
        return read_input(night.spark, path, reading, job.wanted(option))
    except InputError as error:
        advice = f". {flag(option)} is surest as comma-separated text under one header line."
        message = re.sub(_ADVICE_FOR_THE_INPUT_ONLY, advice, str(error))
        raise InputError(message.replace("--names", f"{flag(option)}-names")) from None
