"""What every sink does: stage tonight's output, commit or hold it, and clear up after dead runs."""

import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Self

from pydantic_core import to_json

from simspark.errors import LostRaceError
from simspark.spark.writing import OutputTable
from simspark.storage.fs.locations import Location
from simspark.storage.fs.stores import refusals_explained
from simspark.storage.outputs import FORMAT_VERSION, MANIFEST, WRITER, Manifest, StoredOutput
from simspark.storage.write.files import Written, sizes

log = logging.getLogger(__name__)

Files = Mapping[str, bytes]


class Sink(ABC):
    """One run's way to one destination. Whatever happens before `commit`, the earlier output stands."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.token = secrets.token_hex(6)
        self.written: dict[str, Written] = {}
        self._is_committed = False

    @contextmanager
    def stage(self) -> Iterator[Self]:
        """Refuses a destination that cannot be replaced, before any work, and clears up at the end."""
        with refusals_explained(), ExitStack() as stack:
            self._claim(stack)
            try:
                yield self
            except Exception:
                if not self._is_committed:
                    self.check_claim()  # the true cause, when files vanished under this run
                raise

    def check_claim(self) -> None:
        if not self._has_claim():
            raise LostRaceError(f"A later run took over {self.name}, so this one has published nothing.")

    @abstractmethod
    def write(self, name: str, table: OutputTable, rows: int = 0, key: str = "") -> Written:
        """One of the output's tables, checked to have every row that Spark wrote.

        It is expected to have about so many `rows`. Those with one value in the column `key` belong together.
        """

    @abstractmethod
    def commit(self, files: Files, manifest: Manifest) -> StoredOutput | None:
        """Replace the output. Returns it, unless no side files are kept."""

    @abstractmethod
    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        """Keep the new output for inspection, in place of any that was held before."""

    @abstractmethod
    def _claim(self, stack: ExitStack) -> None:
        """Check the destination, take it, and put `_clear_up` on the stack."""

    @abstractmethod
    def _has_claim(self) -> bool: ...

    @abstractmethod
    def _clear(self) -> None:
        """Remove what this run and dead ones have left, other than the published output."""

    def _clear_up(self) -> None:
        try:
            self._clear()
        except Exception as error:  # must neither hide the run's own failure nor fail a published one
            log.info("The next run will clear up %s: %s", self.name, str(error).partition("\n")[0])


class FolderSink(Sink):
    """The output is a folder of rows in one format, with a manifest."""

    def __init__(self, output: Location, format: str = "parquet") -> None:
        super().__init__(output.path)
        self.output, self.format = output, format

    def _encoded(self, root: Location, files: Files, manifest: Manifest) -> bytes:
        """The whole manifest, for tables that lie below `root`."""
        whole = {
            "format_version": FORMAT_VERSION,
            "written_by": WRITER,
            **manifest,
            "output_format": self.format,
            "tables": {name: self._described(root, name) for name in self.written},
            "side_files": {name: len(content) for name, content in files.items()},
        }
        return to_json(whole, indent=2, inf_nan_mode="null", fallback=lambda value: value.tolist()) + b"\n"

    def _described(self, root: Location, name: str) -> Manifest:
        each = self.written[name]
        place = {"catalog": each.catalog} if each.catalog else {"files": sizes(each.parts, root / name)}
        copy = {"parquet": sizes(each.parquet, root)} if each.parquet else {}
        return {"schema": each.schema.jsonValue(), "rows": each.rows, **place, **copy}

    def _write_side_files(self, folder: Location, files: Files, manifest: Manifest) -> None:
        for name, content in {**files, MANIFEST: self._encoded(folder, files, manifest)}.items():
            (folder / name).write_bytes(content)
