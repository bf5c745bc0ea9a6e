"""`simspark.run`, `publish` and `load`. Each imports Spark only when it is called."""

import datetime
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from simspark.errors import InputError
from simspark.jobs.dates import JobContext, parse_dates
from simspark.jobs.job_file import JobFile, read_job_file
from simspark.jobs.options import PublishOptions
from simspark.jobs.output import Output
from simspark.jobs.parsing import parse_job, publish_model, with_plain_paths
from simspark.jobs.registry import COMMANDS
from simspark.options.base import EarlierOutput, Options, SideTable, all_tables, each_table, marked
from simspark.options.describing import docstring, signature
from simspark.storage.outputs import open_output

if TYPE_CHECKING:
    from simspark.command.result import Call, Result

Path = str | os.PathLike[str]
Date = str | datetime.date | None


def run(job: Path | Mapping[str, object], *, date: Date = None, only: str | None = None) -> Any:
    """Run a job file, or one job given as a dict with the same keys.

    Returns the `Output` of a dict's job, and a list of them for a file or a range of dates. The first job
    to fail ends the run with its InputError or GateError. `date` is what `{date}` stands for: one date,
    or "FIRST..LAST". `only` names the one job to run::

        simspark.run("nightly.toml", date="2025-01-31")
        simspark.run({"kind": "stats", "input": "lake/houses", "output": "lake/house_stats"})
    """
    file = JobFile([parse_job(job)], {}) if isinstance(job, Mapping) else read_job_file(job)
    file, dates = file.only(only) if only else file, parse_dates(date)

    from simspark.jobs.runs import run_all
    from simspark.spark.session import current_session

    outputs = []
    for outcome in run_all(current_session(file.spark, file.local_defaults), file.jobs, dates):
        if outcome.error:
            raise outcome.error
        if outcome.written:
            outputs.append(Output(outcome.written.manifest, outcome.written.stored))
    return outputs[0] if isinstance(job, Mapping) and ".." not in str(date) else outputs


def publish(result: "Result", output: Path, *, date: Date = None, **options: object) -> Output:
    """Store a result as a job would: with its manifest, report and model, and only if the gates pass.

    A gate that fails raises GateError, and the earlier output stands. `date` is what `{date}` stands for::

        similar = simspark.neighbors(ratings, id="movie", over="user")
        simspark.publish(similar, "lake/similar/{date}", min_coverage=0.9, max_churn=0.3)
    """
    from simspark.command.result import Result
    from simspark.jobs.publication import publication

    if not isinstance(result, Result):
        raise InputError(
            f"publish takes what a simspark function returned, not a {type(result).__name__} made from it. "
            "Write any other table with its own `write`."
        )
    call = result._call
    options.setdefault("time", getattr(call.options, "time", None))
    if not result._computed.tables:
        raise InputError("A dry run has only a plan, so there is nothing to publish. Drop dry_run.")
    publishing = publish_model(call.kind).parse(with_plain_paths({"output": output, **options}))
    recorded = _recorded(call.options) | publishing.model_dump(
        mode="json", exclude={"output"}, exclude_unset=True
    )
    day, *more = parse_dates(date)
    if more:
        raise InputError(f"publish stores one result, and date is the range {date}. Give one date.")
    with publication(JobContext(call.input.spark, day), call.kind, publishing, _inputs(call)) as staging:
        has_not_compared = staging.previous.output and not getattr(call.options, "previous", True)
        if has_not_compared and (gates := publishing.gates_in_function()):
            raise InputError(
                f"simspark.{call.kind} measures what {gates[0]} judges. Give it previous=, or drop that gate."
            )
        done = staging.publish(
            result, {"input": "a DataFrame", "input_as_given": "INPUT", "options": recorded}
        )
    return Output(done.manifest, done.stored)


def load(output: Path) -> Output:
    """Open a published output: its `table` or `tables`, `manifest`, `counts` and `report`.

    In a notebook it shows its report. It can be given wherever an earlier output or a table is asked for::

        odd = simspark.load("lake/odd_houses")
        odd.table.where("is_outlier").show()
        simspark.outliers(new_houses, id="house", model=odd)
    """
    from simspark.spark.session import current_session

    stored = open_output(current_session(), output)
    return Output(stored.manifest, stored)


def _recorded(options: Options) -> dict[str, object]:
    """The options as a manifest keeps them: of a table or a model, only the path."""
    objects = {*marked(type(options), SideTable), *marked(type(options), EarlierOutput)}
    plain = options.model_dump(mode="json", exclude=objects, exclude_unset=True)
    return plain | {
        name: each_table(getattr(options, name), _path_of) for name in filter(options.given, objects)
    }


def _path_of(table: object) -> str:
    return os.fspath(table) if isinstance(table, str | os.PathLike) else "in memory"


def _inputs(call: "Call") -> list[str]:
    """What the result was read from, which publishing must leave alone: folders of parts, or single files."""
    seconds = all_tables(getattr(call.opened, name) for name in marked(type(call.opened), SideTable))
    files = (file for each in (call.input, *seconds) if each is not None for file in each.df.inputFiles())
    one_of_each = dict(unquote(file).rsplit("/", 1) for file in files)
    return [
        folder if name.startswith("part-") else f"{folder}/{name}" for folder, name in one_of_each.items()
    ]


PUBLISH_FIELDS = PublishOptions.model_fields | {
    name: field for command in COMMANDS.values() for name, field in command.gates.model_fields.items()
}
publish.__doc__ = docstring(publish.__doc__ or "", PUBLISH_FIELDS)
publish.__signature__ = signature(publish, PUBLISH_FIELDS)  # type: ignore[attr-defined]
