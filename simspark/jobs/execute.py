"""One job: read its tables, call its command's function, and publish the result."""

import datetime
import logging
from dataclasses import replace

from pyspark.sql import SparkSession

from simspark.command.calling import call
from simspark.command.history import History
from simspark.command.result import Result
from simspark.errors import DamagedError
from simspark.jobs.dates import JobContext
from simspark.jobs.options import Job
from simspark.jobs.previous import damage_behind, do_without
from simspark.jobs.publication import Publication, Published, publication
from simspark.jobs.registry import COMMANDS
from simspark.jobs.sources import load, table_paths
from simspark.logs import redacted
from simspark.options.base import CommonOptions, EarlierOutput, all_tables, marked
from simspark.options.describing import as_flags
from simspark.options.units import today
from simspark.search.options import DryRunOptions
from simspark.spark.cluster import check_connect
from simspark.spark.table import Table
from simspark.storage.fs.stores import refusals_explained
from simspark.storage.outputs import StoredOutput

log = logging.getLogger(__name__)


def run_job(spark: SparkSession, job: Job, date: datetime.date | None = None) -> Published:
    """Raises InputError or GateError; whatever is raised, the earlier output stands."""
    check_connect(spark)
    context = JobContext(spark, date or today())
    with refusals_explained():
        paths = table_paths(context, job)
    if isinstance(job, DryRunOptions) and job.dry_run:  # it must not take the output from a real run
        table, given = load(context, job, paths, None)
        computed = call(COMMANDS[job.kind], table, given)._computed
        told = {"kind": job.kind, "output": job.output, "headline": computed.headline, "counts": {}}
        return Published("planned", {**told, **computed.details}, computed.headline)
    with publication(context, job.kind, job, all_tables(paths.values())) as staging:
        with staging.timed("open"):
            table, given = load(context, job, paths, _compared_with(job, staging))
        options = job.model_dump(mode="json", exclude={"kind", "input", "output"}, exclude_unset=True)
        flags = redacted(as_flags(options)) or "default options"
        log.info("Running %s on %s, with %s", job.kind, paths["input"], flags)
        with staging.timed("compute"):
            result = _computed(job, table, given)
        origin = {"input": paths["input"], "input_as_given": job.input, "options": options}
        return staging.publish(result, origin)


def _compared_with(job: Job, staging: Publication) -> StoredOutput | History | None:
    marker = marked(type(job), EarlierOutput).get("previous")
    if marker and marker.or_history and not job.previous:
        return replace(staging.history, output=staging.previous.output)
    return staging.previous.output


def _computed(job: Job, table: Table, options: CommonOptions) -> Result:
    """Damage inside a file of the previous output shows only when the command reads it."""
    command = COMMANDS[job.kind]
    try:
        return call(command, table, options)
    except DamagedError as error:
        previous = getattr(options, "previous", None)
        if not (previous := previous.output if isinstance(previous, History) else previous):
            raise
        # This raises again if --merge is what is damaged.
        result = call(command, table, options.model_copy(update={"previous": False}))
        do_without(damage_behind(error, previous), job, has_manifest=True)
        return result
