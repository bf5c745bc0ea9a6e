"""From a job's paths to its command's arguments: the input, second tables and earlier outputs."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

from simspark.command.history import History
from simspark.command.query import wanted_by
from simspark.errors import InputError
from simspark.jobs.dates import JobContext
from simspark.jobs.freshness import timed
from simspark.jobs.options import Job
from simspark.jobs.registry import COMMANDS
from simspark.options.base import (
    CommonOptions,
    EarlierOutput,
    SideTable,
    all_tables,
    each_table,
    flag,
    marked,
)
from simspark.spark.table import Table
from simspark.storage.fs.locations import Location, locate
from simspark.storage.outputs import CATALOG_PREFIX, StoredOutput, open_output
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import SideTableOptions
from simspark.storage.write.ownership import held_copy

log = logging.getLogger(__name__)

_SHARED_WITH_SIDE_TABLES = ("encoding", "decimal", "date_order")


def table_paths(context: JobContext, job: Job) -> dict[str, Any]:
    """The input and the second tables, by option."""
    options = ["input", *filter(job.given, marked(type(job), SideTable))]
    paths = {option: each_table(getattr(job, option), partial(_path, context, option)) for option in options}
    for path in all_tables(paths.values()):
        if "{previous}" in path:
            raise InputError(f"No complete output before {context.date} matches {path}. Check --date.")
        if not path.startswith(CATALOG_PREFIX):
            _refuse_held(locate(context.spark, path))
    return paths


def load(
    context: JobContext, job: Job, paths: dict[str, Any], previous: StoredOutput | History | None
) -> tuple[Table, CommonOptions]:
    """The input, and the command's own options with tables and outputs in place of paths."""
    earlier = [option for option in marked(type(job), EarlierOutput) if option != "previous"]
    loaded: dict[str, Any] = {option: _earlier(context, job, option) for option in filter(job.given, earlier)}
    side_tables = [option for option in paths if option != "input"]
    where = getattr(job, "where", None)
    wanted = job.model_copy(update=loaded).wanted()
    if job.max_age and job.time and not job.uses_time:
        wanted, loaded["time"] = replace(wanted, times=(job.time,)), None  # the gate's, not the command's
    if sql := getattr(job, "sql", None):
        wanted = wanted_by(sql, wanted)
    shared = _SHARED_WITH_SIDE_TABLES if side_tables else ()
    table = read_input(
        context.spark, paths["input"], job.reading, wanted, where and context.dated(where), shared
    )
    if job.max_age and job.time and not sql:
        timed(table, job.time)  # a mistyped column is refused before the work
    loaded |= {
        option: each_table(paths[option], partial(_side_table, context, job, option))
        for option in side_tables
    }
    loaded |= {
        option: context.dated(getattr(job, option))
        for option in filter(job.given, ("where", "sql", "geonames"))
    }
    # False says "a first night", on which a table has the same columns as on later ones.
    arguments = job.given_values() | loaded | {"date": context.date, "previous": previous or False}
    model = COMMANDS[job.kind].options
    own: dict[str, Any] = {
        name: arguments[name] for name in model.model_fields if arguments.get(name) is not None
    }
    return table, model.model_construct(set(own), **own)  # checked already, with the job


def _path(context: JobContext, option: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{flag(option)} is {value!r}: in a job it should be a path.")
    return context.path(value)


def _refuse_held(location: Location) -> None:
    """The path may lead one step into an output, as to the `columns` of stats."""
    if not location.exists() and (held := held_copy(location) or held_copy(location.ancestors[0])):
        findings = " ".join(gate.get("finding", "") for gate in held.manifest["gates"] if not gate["passed"])
        raise InputError(
            f"{location} was held back by a gate, so this job is skipped. {findings} "
            f"Look at {held.path}, and approve it or run its job again."
        )


def _earlier(context: JobContext, job: Job, option: str) -> StoredOutput | None:
    stored = open_output(context.spark, _path(context, option, getattr(job, option)))
    without = marked(type(job), EarlierOutput)[option].first_night
    if stored.exists or not without:
        _refuse_held(stored.location)
        return stored
    own = locate(context.spark, context.dated(job.side_folder)).path if job.side_folder else None
    # A mistyped path must not start afresh every night.
    if "{previous}" not in stored.path and stored.path != own:
        raise InputError(
            f"{flag(option)} {stored.path} is not a simspark output. Check the path: only the job's own "
            "output, or one with {previous}, may be absent."
        )
    log.warning("There is no earlier output at %s, so %s.", stored.path, without)
    return None


def _side_table(context: JobContext, job: Job, option: str, path: str) -> Table:
    shared = job.model_dump(include={*_SHARED_WITH_SIDE_TABLES, "reader"})
    names = job.names.get(option)
    reading = SideTableOptions.model_construct(set(), option=option, names=names, **shared)
    return read_input(context.spark, path, reading, job.wanted(option))
