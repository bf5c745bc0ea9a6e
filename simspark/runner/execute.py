"""One job: read its tables, call its command's function, and publish the result."""

import datetime
import logging
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from simspark.commands.product import Result
from simspark.commands.registry import COMMANDS
from simspark.errors import DamagedError
from simspark.lake.stores import refusals_explained
from simspark.options.base import all_tables
from simspark.options.describing import as_flags
from simspark.options.job import Job
from simspark.options.search import DryRunOptions
from simspark.options.units import today
from simspark.runner.night import Night
from simspark.runner.previous import do_without
from simspark.runner.publication import Published, publication
from simspark.runner.sources import load, table_paths

log = logging.getLogger(__name__)


def run_job(spark: SparkSession, job: Job, date: datetime.date | None = None) -> Published:
    """Raises InputError or GateError; whatever is raised, the earlier output stands."""
    night = Night(spark, date or today())
    with refusals_explained():
        paths = table_paths(night, job)
    if isinstance(job, DryRunOptions) and job.dry_run:  # it must not take the output from a real run
        df, arguments = load(night, job, paths, None)
        product = COMMANDS[job.kind].function(df, **arguments)._product
        told = {"kind": job.kind, "output": job.output, "headline": product.headline, "counts": {}}
        return Published("planned", {**told, **product.details}, product.headline)
    with publication(night, job.kind, job, all_tables(paths.values())) as tonight:
        with tonight.timed("open"):
            df, arguments = load(night, job, paths, tonight.previous.output)
        options = job.model_dump(mode="json", exclude={"kind", "input", "output"}, exclude_unset=True)
        log.info(
            "Running %s on %s, with %s", job.kind, paths["input"], as_flags(options) or "default options"
        )
        with tonight.timed("compute"):
            result = _computed(job, df, arguments)
        origin = {"input": paths["input"], "input_as_given": job.input, "options": options}
        return tonight.publish(result, origin)


def _computed(job: Job, df: DataFrame, arguments: dict[str, Any]) -> Result:
    """Damage inside a file of the previous output shows only when the command reads it."""
    function = COMMANDS[job.kind].function
    try:
        return function(df, **arguments)
    except DamagedError as error:
        if not (previous := arguments.get("previous")):
            raise
        result = function(df, **arguments | {"previous": False})  # raises again if --merge is what is damaged
        do_without(f"In {previous.path}: {error}", job, has_manifest=True)
        return result
