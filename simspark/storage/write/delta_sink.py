"""Each table is also committed to its Delta log, and the rows of earlier commits are left for VACUUM."""

from contextlib import ExitStack

from simspark.spark.writing import OutputTable, as_frame
from simspark.storage import delta
from simspark.storage.fs.locations import Location
from simspark.storage.outputs import TABLE_NAMES, StoredOutput
from simspark.storage.write.files import Written, write_files
from simspark.storage.write.ownership import SIDE_FILES
from simspark.storage.write.versioned import RUN_PREFIX, VersionedSink


class DeltaSink(VersionedSink):
    def _claim(self, stack: ExitStack) -> None:
        delta.check_writable(self.output)
        for at in self.output.children():
            if at.name in TABLE_NAMES:
                delta.check_writable(at)
        super()._claim(stack)

    def _write_rows(self, name: str, table: OutputTable, rows: int, key: str) -> Written:
        delta.table_schema(self.output / name, as_frame(table).schema)
        (self._run / "_started").write_bytes(b"")  # leads the next run to these rows, if this one dies
        folder = self.output / name / f"run-{self.token}"
        return write_files(table, folder, "parquet", self._run / "tasks")

    def _commit_rows(self) -> None:
        for name, each in self.written.items():
            files = [(part.location, part.size, part.rows) for part in each.parts]
            delta.overwrite(self.output / name, each.schema, files, self.token, self.check_claim)
        for root in (self.output / name for name in {*TABLE_NAMES} - {*self.written}):
            if (root / delta.LOG).exists():  # or its last rows would pass for tonight's
                delta.overwrite(root, delta.snapshot(root).schema, [], self.token, self.check_claim)

    def _remove_runs(self, folders: list[Location]) -> None:
        tokens = {at.name.removeprefix(RUN_PREFIX) for at in folders}
        # Until this run has committed, a stalled one's commit to the log could still succeed.
        for token in tokens if self._is_committed else tokens & {self.token}:
            for root in (self.output / name for name in {"", *TABLE_NAMES, *self._names}):
                if (rows := root / f"run-{token}").exists() and not delta.has_commit(root, token):
                    rows.remove()
            (self.output / f"{RUN_PREFIX}{token}").remove()

    def _update_copies(self, stored: StoredOutput, present: list[Location]) -> None:
        copies = stored.copies()
        self._remove(at for at in present if at.name in SIDE_FILES and not any(map(at.holds, copies)))
        self._copy(copies)
