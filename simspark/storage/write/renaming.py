"""A disk or HDFS: the output is written in a hidden folder beside its place, and renamed into it.

.NAME.staging-TOKEN/claim    made first; if it is gone, another run has cleared this one away
.NAME.staging-TOKEN/tasks    what tasks write, of which only the accepted attempts go to `new`
.NAME.staging-TOKEN/new      tonight's output
.NAME.staging-TOKEN/old      last night's, between the two renames of a swap that is not atomic
"""

import errno
import logging
import secrets
from contextlib import ExitStack, suppress

from simspark.errors import InputError
from simspark.spark.writing import OutputTable
from simspark.storage.fs.locations import Location
from simspark.storage.outputs import Manifest, StoredOutput, staging_folders, staging_prefix
from simspark.storage.write.files import Written, write_files
from simspark.storage.write.ownership import SUCCESS, check_replaceable, held_folder
from simspark.storage.write.sink import Files, FolderSink

log = logging.getLogger(__name__)

_LASTING_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG)


class RenamingSink(FolderSink):
    def __init__(self, output: Location, format: str = "parquet") -> None:
        super().__init__(output, format)
        self._folder = output.beside(staging_prefix(output) + self.token)
        self._new = self._folder / "new"

    def write(self, name: str, table: OutputTable, rows: int = 0, key: str = "") -> Written:
        copy = self._new / f"_run-{self.token}" / name
        self.written[name] = write_files(table, self._new / name, self.format, self._folder / "tasks", copy)
        (self._new / name / SUCCESS).write_bytes(b"")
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
        rivals = [folder for folder in staging_folders(self.output) if folder != self._folder]
        self.check_claim()
        self._take_over(rivals)  # which began at the same moment as this run, and did not see it
        held_folder(self.output).remove()

    def _swap(self) -> None:
        if not self.output.exists():
            self._new.rename(self.output)
        elif not self._new.exchange(self.output):
            self.output.rename(self._folder / "old")
            self._new.rename(self.output)

    def _claim(self, stack: ExitStack) -> None:
        try:
            self._take_over(staging_folders(self.output))
            check_replaceable(self.output)
            with suppress(FileNotFoundError):  # a later run has taken the folder already
                (self._folder / "claim").write_bytes(b"")
        except OSError as error:
            if error.errno not in _LASTING_ERRORS:
                raise
            raise InputError(
                f"Cannot write beside {self.output}: {error.strerror}. Choose another."
            ) from None
        stack.callback(self._clear_up)
        if self.output.exists():  # tonight's rows are as private meanwhile, and inherit the same group
            self._folder.take_permissions(self.output)
        self.check_claim()

    def _has_claim(self) -> bool:
        return (self._folder / "claim").exists()

    def _clear(self) -> None:
        self._take_over([self._folder])

    def _take_over(self, folders: list[Location]) -> None:
        """Clear away staging folders, whether their runs are dead or alive."""
        for folder in folders:
            # In one step its run loses the claim, and both renames of the swap.
            taken = folder.beside(staging_prefix(self.output) + secrets.token_hex(6))
            with suppress(FileNotFoundError, PermissionError):
                folder.rename(taken)
                if (taken / "old").exists() and not self.output.exists():
                    (taken / "old").rename(self.output)
                    log.info("Put back %s, which an interrupted swap had moved aside.", self.output)
                taken.remove()
