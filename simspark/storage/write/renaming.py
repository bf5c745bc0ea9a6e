"""A disk or HDFS: the output is written in a hidden folder beside its place, and renamed into it.

.NAME.staging-TOKEN.lock     locked while the run lives, where the filesystem has locks
.NAME.staging-TOKEN/claim    made first; if it is gone, another run has cleared this one away
.NAME.staging-TOKEN/new      tonight's output
.NAME.staging-TOKEN/old      last night's, between the two renames of a swap that is not atomic
"""

import logging
from contextlib import ExitStack, suppress

from simspark.errors import InputError
from simspark.spark.writing import OutputTable
from simspark.storage.fs.locations import Location
from simspark.storage.outputs import Manifest, StoredOutput, staging_folders, staging_prefix
from simspark.storage.write.ownership import check_replaceable, held_folder
from simspark.storage.write.sink import Files, FolderSink, Written, write_folder

log = logging.getLogger(__name__)


class RenamingSink(FolderSink):
    def __init__(self, output: Location, format: str = "parquet") -> None:
        super().__init__(output, format)
        self._folder = output.beside(staging_prefix(output) + self.token)
        self._new = self._folder / "new"

    def write(self, name: str, table: OutputTable) -> Written:
        self.written[name] = write_folder(table, self._new / name)
        return self.written[name]

    def commit(self, files: Files, manifest: Manifest) -> StoredOutput:
        self._finish(files, manifest)
        check_replaceable(self.output)
        self._swap()
        return StoredOutput(self.output)

    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        self._finish(files, manifest)
        self._new.rename(held_folder(self.output))
        return StoredOutput(held_folder(self.output))

    def _finish(self, files: Files, manifest: Manifest) -> None:
        self._write_side_files(self._new, files, manifest)
        for name in {"", *self.written}:
            if (self.output / name).exists():
                (self._new / name).take_permissions(self.output / name)
        self.check_claim()
        held_folder(self.output).remove()

    def _swap(self) -> None:
        if not self.output.exists():
            try:
                self._new.rename(self.output)
                return
            except OSError:
                if not self.output.exists():  # otherwise another run got there first
                    raise
        if not self._new.exchange(self.output):
            self.output.rename(self._folder / "old")
            self._new.rename(self.output)

    def _claim(self, stack: ExitStack) -> None:
        for folder in staging_folders(self.output):
            with suppress(TimeoutError, PermissionError), _lock(folder).locked(wait=False):
                self._clear_away(folder)
        check_replaceable(self.output)
        try:
            stack.enter_context(_lock(self._folder).locked(wait=True))
        except OSError as error:
            raise InputError(
                f"Cannot write beside {self.output}: {error.strerror}. Choose another."
            ) from None
        (self._folder / "claim").write_bytes(b"")
        stack.callback(self._clear_up)
        if self.output.exists():  # tonight's rows are as private meanwhile, and inherit the same group
            self._folder.take_permissions(self.output)

    def _has_claim(self) -> bool:
        return (self._folder / "claim").exists()

    def _clear(self) -> None:
        self._clear_away(self._folder)

    def _clear_away(self, folder: Location) -> None:
        # Where no lock tells the living from the dead, the owner must lose its claim and its output
        # in one step each, or it could publish a folder that is half deleted.
        (folder / "claim").remove()
        with suppress(FileNotFoundError):
            (folder / "new").rename(folder / f"dropped-{self.token}")
        if (folder / "old").exists() and not self.output.exists():
            (folder / "old").rename(self.output)
            log.warning("Put back %s, which an interrupted swap had moved aside.", self.output)
        folder.remove()


def _lock(folder: Location) -> Location:
    return folder.beside(f"{folder.name}.lock")
