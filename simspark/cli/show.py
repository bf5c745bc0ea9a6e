"""`simspark show`: part of any output on the terminal."""

from typing import TYPE_CHECKING

import click

from simspark.cli.terminal import print_table
from simspark.command.views import plain
from simspark.errors import InputError
from simspark.jobs.registry import COMMANDS
from simspark.logs import printable
from simspark.storage.fs.stores import ARROW_SCHEMES
from simspark.storage.lookup import Lookup
from simspark.storage.outputs import MANIFEST, open_output
from simspark.storage.write.ownership import held_copy

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def show_output(path: str, id: str | None, most: int) -> None:
    stored = open_output(_spark_for(path), path)
    if not stored.exists:
        if held := held_copy(stored.location):
            raise InputError(f"{path} was held back by a gate. Look at it with: simspark show {held.path}")
        inner = [child.name for child in stored.location.children() if (child / MANIFEST).exists()]
        hint = f"Did you mean {path.rstrip('/')}/{inner[-1]}?" if inner else "Name a job's OUTPUT folder."
        raise InputError(f"{path} is not a simspark output: it has no {MANIFEST}. {hint}")
    if damage := stored.damage():
        raise InputError(f"{damage} Run the job that writes {path} again.")
    manifest = stored.manifest
    if any("catalog" in table for table in manifest["tables"].values()):
        raise InputError(f"The rows of {path} are in {manifest['output']}, which takes Spark to read.")
    for gate in manifest.get("gates", ()) if "approved" not in manifest else ():
        if not gate["passed"]:
            click.echo(printable(f"Held back: {gate.get('finding', gate['gate'])}"), err=True)
    show = COMMANDS[manifest["kind"]].show if manifest["kind"] in COMMANDS else plain
    for rows, title, note in show(Lookup(stored), id, most):
        if note:
            click.echo(printable(note), err=True)
        print_table(list(rows[0]) if rows else [], [list(row.values()) for row in rows], title)


def _spark_for(path: str) -> "SparkSession | None":
    """Only HDFS and the stores that Arrow lacks take Spark, and the seconds that it needs to start."""
    if "://" not in path or path.partition("://")[0] in ("file", *ARROW_SCHEMES):
        return None
    from simspark.spark.session import current_session

    return current_session()
