"""Where a folder cannot be swapped: each run writes under its own name, and the manifest says which counts.

OUTPUT/_unfinished          the token of the run at work; a later run takes over by writing its own
OUTPUT/_run-TOKEN/          that run's side files, copied to their usual names once it has committed
OUTPUT/_run-TOKEN/_commit   its manifest, until it is committed
OUTPUT/_manifest.json       overwritten with `_commit` in one step, which is the commit

A run writes `_commit` and then checks its claim. A run that takes over writes its claim and then deletes
every `_commit`. So a run that stalls just before its commit finds nothing left to commit.
"""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace

from simspark.spark.writing import OutputTable
from simspark.storage.fs.locations import Location, in_parallel
from simspark.storage.outputs import MANIFEST, UNFINISHED, Manifest, StoredOutput
from simspark.storage.write.files import Part, Written, moved
from simspark.storage.write.ownership import SUCCESS, check_replaceable, contents, held_folder
from simspark.storage.write.sink import Files, FolderSink

RUN_PREFIX, _COMMIT = "_run-", "_commit"


class VersionedSink(FolderSink):
    def __init__(self, output: Location, format: str = "parquet") -> None:
        super().__init__(output, format)
        self._run = output / f"{RUN_PREFIX}{self.token}"
        self._names: list[str] = []
        self._in_flight = False  # whether a task or a request may still change the folder
        self._follows_unfinished = False

    @abstractmethod
    def _write_rows(self, name: str, table: OutputTable, rows: int, key: str) -> Written: ...

    @abstractmethod
    def _remove_runs(self, folders: list[Location]) -> None:
        """Remove the `_run-TOKEN` folders of runs that are not the published one, and their rows."""

    @abstractmethod
    def _update_copies(self, stored: StoredOutput, present: list[Location]) -> None:
        """Bring the files that are `present` under their usual names in line with the manifest."""

    def _commit_rows(self) -> None:
        """For a format that has a log of its own."""

    def write(self, name: str, table: OutputTable, rows: int = 0, key: str = "") -> Written:
        self._names.append(name)
        self._in_flight = True
        self.written[name] = self._write_rows(name, table, rows, key)
        self._in_flight = False
        return self.written[name]

    def commit(self, files: Files, manifest: Manifest) -> StoredOutput:
        whole = self._encoded(self.output, files, {**manifest, "side_folder": self._run.name})
        own = {**files, _COMMIT: whole}
        in_parallel(lambda name: (self._run / name).write_bytes(own[name]), own, self.output)
        self.check_claim()
        held_folder(self.output).remove()
        self._in_flight = True
        self._commit_rows()
        (self._run / _COMMIT).overwrite(self.output / MANIFEST)
        self._in_flight, self._is_committed = False, True
        stored = StoredOutput(self.output)
        try:
            self._tidy(stored)
        except OSError as error:
            self.check_claim()
            raise OSError(
                f"{self.output} is committed, but readers that only list it may still find earlier rows. "
                f"Run the job again. {error}"
            ) from None
        return stored

    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        self.check_claim()
        (held := held_folder(self.output)).remove()
        suffix = "parquet" if self.format == "delta" else self.format

        def move(parts: Iterable[Part], folder: Location, suffix: str) -> list[Part]:
            return moved(list(parts), lambda part: folder / f"part-{part.number:05}{suffix}")

        for name, each in self.written.items():
            parts = move(each.parts, held / name, f".{suffix}")
            copy = move(each.parquet, held / self._run.name / name, "")
            self.written[name] = replace(each, parts=parts, parquet=copy)
            (held / name / SUCCESS).write_bytes(b"")
        self._write_side_files(held, files, manifest)
        held.take_permissions(self.output)
        return StoredOutput(held)

    def _claim(self, stack: ExitStack) -> None:
        check_replaceable(self.output, delta=self.format == "delta")
        self._follows_unfinished = (self.output / UNFINISHED).exists()
        (self.output / UNFINISHED).write_bytes(self.token.encode())
        stack.callback(self._clear_up)
        rivals = [at for at in self.output.children() if at.name.startswith(RUN_PREFIX)]
        self.check_claim()  # or one of them could be a later run's
        in_parallel(lambda run: (run / _COMMIT).remove(), rivals, self.output)

    def _has_claim(self) -> bool:
        with suppress(FileNotFoundError):
            return (self.output / UNFINISHED).read_bytes() == self.token.encode()
        return False

    def _clear(self) -> None:
        if not self._is_committed:
            self._tidy(StoredOutput(self.output))

    def _tidy(self, stored: StoredOutput) -> None:
        # Listed before the claim is checked, so that none of it can be a later run's.
        ours, _ = contents(stored, self._names)
        has_claim, manifest = self._has_claim(), stored.whole_manifest or {}
        if has_claim and self._in_flight:
            return
        runs = [
            at for at in ours if at.name.startswith(RUN_PREFIX) and at.name != manifest.get("side_folder")
        ]
        if not has_claim or (stored.exists and not manifest):
            self._remove_runs([at for at in runs if at.name == self._run.name])
            return
        self._remove_runs(runs)  # first, so that a stalled run has nothing left to copy over ours
        # An earlier run may have died between its commit and its copies.
        if "side_folder" in manifest and (self._is_committed or self._follows_unfinished):
            self._update_copies(stored, [at for at in ours if not at.name.startswith(RUN_PREFIX)])
        # Without a manifest, only this file tells that a Delta log here is ours.
        if (manifest or not self.output.walk()) and self._has_claim():
            (self.output / UNFINISHED).remove()

    def _remove(self, places: Iterable[Location]) -> None:
        gone = set(places)
        # S3A would put a removed folder back, as an empty one, on removing a file of it.
        in_parallel(lambda at: at.remove(), [at for at in gone if at.ancestors[0] not in gone], self.output)

    def _copy(self, copies: dict[Location, Location]) -> None:
        in_parallel(lambda target: copies[target].copy(target), copies, self.output)
