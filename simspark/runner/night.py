"""What `{date}` and `{previous}` stand for in one run."""

import datetime
from dataclasses import dataclass

from pyspark.sql import SparkSession

from simspark.errors import InputError
from simspark.lake.outputs import StoredOutput, newest_before, open_output
from simspark.options.job import PublishOptions


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


@dataclass(frozen=True)
class Night:
    spark: SparkSession
    date: datetime.date

    def dated(self, text: str) -> str:
        return text.replace("{date}", self.date.isoformat())

    def path(self, template: str) -> str:
        """The path with its dates filled in. `{previous}` stays where there is no earlier output."""
        path = self.dated(template)
        return (newest_before(self.spark, path, self.date) or path) if "{previous}" in path else path

    def previous(self, kind: str, options: PublishOptions) -> StoredOutput | None:
        """The output to compare with, if there is one."""
        if options.previous:
            stored = open_output(self.spark, path := self.path(options.previous))
            if "{previous}" in path:
                return None
            if stored.manifest["kind"] != kind:
                raise InputError(f"--previous {path} is the output of {stored.manifest['kind']}, not {kind}.")
            return stored
        folder = options.side_folder
        if folder and "{date}" in folder:
            folder = newest_before(self.spark, folder.replace("{date}", "{previous}"), self.date)
        if folder is None:
            return None
        stored = open_output(self.spark, folder)
        return stored if stored.exists and stored.manifest["kind"] == kind else None
