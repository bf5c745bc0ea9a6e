"""A published output, as Python sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from simspark.errors import InputError
from simspark.jobs.registry import COMMANDS
from simspark.storage.outputs import CATALOG_PREFIX, REPORT_FILE, Manifest, StoredOutput

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True, repr=False)
class Output:
    """What `load`, `publish` and `run` return. It serves as the path in `model=`, `merge=` and the like."""

    manifest: Manifest
    _stored: StoredOutput | None  # None for a catalog table that keeps no side files

    @property
    def counts(self) -> Mapping[str, int]:
        return self.manifest["counts"]

    @property
    def tables(self) -> dict[str, "DataFrame"]:
        """The Spark DataFrames by subfolder. The one in the output folder itself has the name ""."""
        from simspark.spark.session import current_session

        if self._stored is None:
            raise InputError("A dry run has no table, and a catalog's is read with spark.table().")
        return self._stored.tables(current_session())

    @property
    def table(self) -> "DataFrame":
        """The main table: for `stats`, that of the columns."""
        return self.tables[COMMANDS[self.manifest["kind"]].main_table]

    @property
    def report(self) -> str | None:
        """The report as HTML, for a command that writes one."""
        if self._stored is None or not self._stored.has(REPORT_FILE):
            return None
        return self._stored.read_bytes(REPORT_FILE).decode()

    def __fspath__(self) -> str:
        return self._stored.path if self._stored else self.manifest["output"]

    def __repr__(self) -> str:
        return f"<simspark.Output of {self.manifest['kind']} in {self.__fspath__()}>"

    def _repr_html_(self) -> str:
        from simspark.reports.notebook import report_html, result_html

        if report := self.report:
            return report_html(report)
        manifest = self.manifest
        headline = manifest.get("headline", f"The output of {manifest['kind']}.")
        tables = {} if not self._stored or self.__fspath__().startswith(CATALOG_PREFIX) else self.tables
        return result_html(headline, tables, self.counts, manifest.get("plan"), manifest.get("warnings", []))
