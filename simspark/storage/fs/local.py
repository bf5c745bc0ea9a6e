"""Locations on a disk of this machine."""

import ctypes
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

from simspark.storage.fs.base import Listed, Location, is_side_file

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class LocalLocation(Location):
    def __init__(self, path: str | Path) -> None:
        self.path = str(path)
        self.file = Path(path)

    def _at(self, path: str) -> Self:
        return type(self)(path)

    @property
    def address(self) -> str:
        return f"file://{self.path}"

    def _walk(self, side_files: bool) -> Iterator[Listed]:
        try:
            status = self.file.stat()
        except (FileNotFoundError, NotADirectoryError):
            return
        if not stat.S_ISDIR(status.st_mode):
            yield Listed(self, status.st_size, status.st_mtime_ns)
            return
        for child in self.children():
            if side_files or not is_side_file(child.name):
                yield from child._walk(side_files)

    def exists(self) -> bool:
        return self.file.exists()

    def is_folder(self) -> bool:
        return self.file.is_dir()

    def is_mount(self) -> bool:
        return os.path.ismount(self.file)

    def children(self) -> list[Self]:
        try:
            return [self / name for name in sorted(child.name for child in self.file.iterdir())]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def open(self) -> BinaryIO:
        return self.file.open("rb")

    def write_bytes(self, content: bytes) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        (unfinished := self.file.with_name(f".{self.name}.tmp")).write_bytes(content)
        unfinished.replace(self.file)

    def make_folder(self) -> None:
        self.file.mkdir(parents=True, exist_ok=True)

    def rename(self, target: Self) -> None:
        self.file.rename(target.file)

    overwrite = rename

    def for_arrow(self) -> "tuple[FileSystem, str]":
        from pyarrow.fs import LocalFileSystem

        return LocalFileSystem(), self.path

    def remove(self) -> None:
        if self.is_folder():
            shutil.rmtree(self.file, ignore_errors=True)
        else:
            self.file.unlink(missing_ok=True)

    def take_permissions(self, other: Self) -> None:
        with suppress(OSError):
            shutil.chown(self.file, group=other.file.stat().st_gid)
            shutil.chown(self.file, user=other.file.stat().st_uid)
        with suppress(OSError):
            shutil.copystat(other.file, self.file)  # also copies the access lists
            self.file.chmod(self.file.stat().st_mode | stat.S_IRWXU)
            os.utime(self.file)

    def exchange(self, other: Self) -> bool:
        libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
        if libc is None or not hasattr(libc, "renameat2"):
            return False
        if not libc.renameat2(_AT_FDCWD, bytes(self.file), _AT_FDCWD, bytes(other.file), _RENAME_EXCHANGE):
            return True
        code = ctypes.get_errno()
        if code in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EXDEV):
            return False
        raise OSError(code, os.strerror(code), other.path)
