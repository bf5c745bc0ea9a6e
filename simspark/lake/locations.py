"""Paths on a local disk or on any filesystem that Spark has, behind one small interface."""

import ctypes
import errno
import glob
import os
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from simspark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
_OBJECT_STORES = frozenset(
    ["abfs", "abfss", "cos", "cosn", "gs", "obs", "oci", "oss", "s3", "s3a", "s3n", "swift", "wasb", "wasbs"]
)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class Location(ABC):
    """A file or folder, which need not exist."""

    path: str

    def __str__(self) -> str:
        return self.path

    def __truediv__(self, name: str) -> Self:
        return self._at(f"{self.path.rstrip('/')}/{name}") if name else self

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def address(self) -> str:
        """The path as Spark's writers take it."""
        return self.path

    @property
    def pattern(self) -> str:
        """The path as Spark's readers take it: they would treat brackets as a glob."""
        return re.sub(r"([\[\]{}*?\\])", r"\\\1", self.address)

    @property
    def on_object_store(self) -> bool:
        return self.address.partition(":")[0] in _OBJECT_STORES

    @property
    def ancestors(self) -> list[Self]:
        """From the parent up to the root."""
        root = re.match(r"([^/]+://[^/]*|[^/]*)", self.path)[0]  # type: ignore[index]
        parts = self.path[len(root) :].strip("/").split("/")
        return [self._at(f"{root}/{'/'.join(parts[:depth])}") for depth in reversed(range(len(parts)))]

    def beside(self, name: str) -> Self:
        return self.ancestors[0] / name

    def holds(self, other: "Location") -> bool:
        return f"{other.address}/".startswith(f"{self.address.rstrip('/')}/")

    def data_files(self) -> Iterator[Self]:
        """The non-empty files at or below here, in order, without those that Spark's readers skip."""
        if not self.is_folder():
            yield from [self] if self.size() else []
            return
        for child in self.children():
            if not is_side_file(child.name):
                yield from child.data_files()

    def exchange(self, other: Self) -> bool:
        """Swap two folders in one atomic step; False where the filesystem has no such step."""
        return False

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Make this file in a new folder and, where the filesystem can, lock it until the block ends."""
        self.write_bytes(b"")
        yield

    def is_claimed(self) -> bool:
        """Whether a living process is known to hold it."""
        return False

    def is_mount(self) -> bool:
        return False

    @abstractmethod
    def _at(self, path: str) -> Self: ...
    @abstractmethod
    def exists(self) -> bool: ...
    @abstractmethod
    def is_folder(self) -> bool: ...
    @abstractmethod
    def size(self) -> int: ...
    @abstractmethod
    def children(self) -> list[Self]:
        """By name; none if this is no folder."""

    @abstractmethod
    def matches(self) -> list[Self]:
        """What exists under this path, read as a glob."""

    @abstractmethod
    def read_bytes(self, most: int = -1) -> bytes: ...
    @abstractmethod
    def write_bytes(self, content: bytes) -> None:
        """Also makes the folders above."""

    @abstractmethod
    def rename(self, target: Self) -> None:
        """Raises OSError rather than move into, or over, a folder that holds something."""

    @abstractmethod
    def remove(self) -> None:
        """With all below it; quiet if absent."""


def is_side_file(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


class LocalLocation(Location):
    def __init__(self, path: str | Path) -> None:
        self.path = str(path)
        self.file = Path(path)

    def _at(self, path: str) -> Self:
        return type(self)(path)

    @property
    def address(self) -> str:
        return f"file://{self.path}"

    def exists(self) -> bool:
        return self.file.exists()

    def is_folder(self) -> bool:
        return self.file.is_dir()

    def is_mount(self) -> bool:
        return os.path.ismount(self.file)

    def size(self) -> int:
        return self.file.stat().st_size

    def children(self) -> list[Self]:
        try:
            return [self / name for name in sorted(child.name for child in self.file.iterdir())]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def matches(self) -> list[Self]:
        # Hadoop's globs, unlike Python's, have {a,b}.
        if choice := re.search(r"\{([^{}]*)\}", self.path):
            paths = [self.path.replace(choice[0], part, 1) for part in choice[1].split(",")]
            return [match for path in paths for match in self._at(path).matches()]
        return [self._at(path) for path in sorted(glob.glob(self.path))]  # noqa: PTH207

    def read_bytes(self, most: int = -1) -> bytes:
        with self.file.open("rb") as file:
            return file.read(most)

    def write_bytes(self, content: bytes) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_bytes(content)

    def rename(self, target: Self) -> None:
        self.file.rename(target.file)

    def remove(self) -> None:
        if self.is_folder():
            shutil.rmtree(self.file, ignore_errors=True)
        else:
            self.file.unlink(missing_ok=True)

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

    @contextmanager
    def claimed(self) -> Iterator[None]:
        # The folder takes its name only once locked, or another run could clear it away as a dead one's.
        folder = self.file.parent
        unnamed = folder.with_name(f".{folder.name}")
        unnamed.mkdir(parents=True)
        with (unnamed / self.name).open("wb") as file:
            _try_lock(file)
            unnamed.rename(folder)
            yield

    def is_claimed(self) -> bool:
        try:
            with self.file.open("r+b") as file:
                return not _try_lock(file)
        except FileNotFoundError:
            return False


def _try_lock(file: BinaryIO) -> bool:
    """False only if another holds the lock, which ends when its file is closed or its process dies."""
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (ImportError, OSError):  # a system or mount without locks
        pass
    return True


class HadoopLocation(Location):
    """Reached through the driver's JVM, with the cluster's own connectors and credentials."""

    def __init__(self, spark: Any, path: str) -> None:
        from simspark.spark import private

        self._spark, self._private = spark, private
        self._hadoop = private.jvm(spark).org.apache.hadoop
        given = self._hadoop.fs.Path(path)
        self._files = given.getFileSystem(private.hadoop_settings(spark))
        self._path = self._files.makeQualified(given)
        self.path = self._path.toString()

    def _at(self, path: str) -> Self:
        return type(self)(self._spark, path)

    def exists(self) -> bool:
        return self._files.exists(self._path)

    def is_folder(self) -> bool:
        return self._files.isDirectory(self._path)

    def size(self) -> int:
        return self._files.getFileStatus(self._path).getLen()

    def children(self) -> list[Self]:
        return self._listed(self._files.listStatus(self._path)) if self.is_folder() else []

    def matches(self) -> list[Self]:
        return self._listed(self._files.globStatus(self._path) or [])

    def _listed(self, statuses: Any) -> list[Self]:
        return [self._at(path) for path in sorted(status.getPath().toString() for status in statuses)]

    def read_bytes(self, most: int = -1) -> bytes:
        size = self.size() if most < 0 else min(most, self.size())
        stream = self._files.open(self._path)
        try:
            return bytes(self._private.jvm(self._spark).org.apache.commons.io.IOUtils.readFully(stream, size))
        finally:
            stream.close()

    def write_bytes(self, content: bytes) -> None:
        stream = self._files.create(self._path, True)
        try:
            stream.write(bytearray(content))
        finally:
            stream.close()

    def rename(self, target: Self) -> None:
        from py4j.protocol import Py4JJavaError

        # FileSystem.rename would move a folder into an existing one, and so mix two outputs.
        refusing = getattr(self._hadoop.fs, "Options$Rename")
        options = self._private.java_array(self._spark, refusing, 1)
        options[0] = refusing.NONE
        try:
            self._hadoop.fs.FileUtil.rename(self._files, self._path, target._path, options)
        except Py4JJavaError as error:
            raise OSError(f"Cannot rename {self} to {target}: {error.java_exception}") from None

    def remove(self) -> None:
        self._files.delete(self._path, True)


def locate(spark: "SparkSession | None", path: str | os.PathLike[str]) -> Location:
    """A path without a scheme is on the session's default filesystem; with no JVM at hand, on this disk."""
    path = os.fspath(path)
    jvm: Any = None
    if spark is not None:
        from simspark.spark.cluster import is_classic

        jvm = spark if is_classic(spark) else None
    scheme = found[1] if (found := _SCHEME.match(path)) else None
    if scheme is None and jvm is not None:
        from simspark.spark.private import default_filesystem

        scheme = default_filesystem(jvm).partition(":")[0]
    if scheme in (None, "file"):
        return LocalLocation(Path(re.sub(r"^file:/+", "/", path)).expanduser().resolve())
    if jvm is None:
        raise InputError(
            f"{path} is not on this machine's disk, and there is no JVM here to read it. Copy it."
        )

    from py4j.protocol import Py4JJavaError

    try:
        return HadoopLocation(jvm, path)
    except Py4JJavaError as error:
        reason = error.java_exception.getMessage()
        raise InputError(f"Spark cannot open {path}: {reason}. Check the scheme and its connector.") from None
