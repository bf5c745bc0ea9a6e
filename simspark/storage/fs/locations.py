"""Paths on a local disk or on any store that Spark has, behind one small interface."""

import ctypes
import errno
import os
import re
import shutil
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
# Any other store is taken to rename a folder file by file, as object stores do.
_RENAME_FOLDERS = frozenset(["file", "hdfs", "maprfs", "ofs", "swebhdfs", "viewfs", "webhdfs"])
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class Listed(NamedTuple):
    """A file, as a listing gives it."""

    location: "Location"
    size: int
    modified: int  # nanoseconds since 1970


class Location(ABC):
    """A file or folder, which need not exist."""

    path: str

    def __str__(self) -> str:
        return self.path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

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
        return self.address.partition(":")[0] not in _RENAME_FOLDERS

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

    def below(self, folder: "Location") -> str:
        """The path from a folder that holds this."""
        return self.path[len(folder.path) :].strip("/")

    def walk(self, side_files: bool = False) -> list[Listed]:
        """The files at or below here, in order. Only `side_files` adds those that Spark's readers skip."""
        found = [(file.location.below(self).split("/"), file) for file in self._walk(side_files)]
        found.sort(key=lambda pair: pair[0])
        return [file for names, file in found if side_files or not any(map(is_side_file, names))]

    def data_files(self) -> list["Location"]:
        """The files of `walk` that are not empty."""
        return [file.location for file in self.walk() if file.size]

    def matches(self) -> list[Self]:
        """What exists under this path, read as a glob."""
        if choice := re.search(r"\{([^{}]*)\}", self.path):
            paths = [self.path.replace(choice[0], part, 1) for part in choice[1].split(",")]
            return [match for path in paths for match in self._at(path).matches()]
        if not re.search(r"[*?[]", self.path) or not self.below(self.ancestors[-1]):
            return [self] if self.exists() else []
        folders = self.ancestors[0].matches()
        if not re.search(r"[*?[]", self.name):
            return [at for folder in folders if (at := folder / self.name).exists()]
        pattern = self.name.replace("[^", "[!")
        named = [at for folder in folders for at in folder.children() if fnmatchcase(at.name, pattern)]
        return [at for at in named if self.name.startswith(".") or not at.name.startswith(".")]

    def read_bytes(self, most: int = -1) -> bytes:
        with self.open() as file:
            return file.read(None if most < 0 else most)  # type: ignore[arg-type]

    def exchange(self, other: Self) -> bool:
        """Swap two folders in one atomic step; False where the filesystem has no such step."""
        return False

    @contextmanager
    def locked(self, wait: bool) -> Iterator[None]:
        """Where the filesystem has locks, hold one on this file. TimeoutError if a living process does."""
        yield

    def is_mount(self) -> bool:
        return False

    def take_permissions(self, other: Self) -> None:  # noqa: B027  (an object store's folders have none)
        """The mode, group and access list of another folder, if this user may. The owner can still write."""

    def s3_settings(self) -> dict[str, str]:
        """What Spark was told about this bucket, under the names of AWS's environment variables."""
        return {}

    @abstractmethod
    def _at(self, path: str) -> Self: ...
    @abstractmethod
    def _walk(self, side_files: bool) -> Iterator[Listed]: ...
    @abstractmethod
    def exists(self) -> bool: ...
    @abstractmethod
    def is_folder(self) -> bool: ...
    @abstractmethod
    def children(self) -> list[Self]:
        """By name; none if this is no folder."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """To read and seek, on the driver."""

    @abstractmethod
    def write_bytes(self, content: bytes) -> None:
        """Readers find the file as it was, or whole. Also makes the folders above."""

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

    def rename(self, target: Self) -> None:
        self.file.rename(target.file)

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

    @contextmanager
    def locked(self, wait: bool) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(self.file, blocking=wait):
            try:
                yield
            finally:
                self.remove()


def locate(spark: "SparkSession | None", path: str | os.PathLike[str]) -> Location:
    """A path without a scheme is on the session's default filesystem; with no JVM at hand, on this disk."""
    path = os.fspath(path)
    scheme = found[1] if (found := _SCHEME.match(path)) else None
    if spark is not None:
        from simspark.spark.cluster import is_classic
        from simspark.spark.private import default_filesystem

        spark = spark if is_classic(spark) else None
        if spark is not None and scheme is None:
            scheme = default_filesystem(spark).partition(":")[0]
    if scheme in (None, "file"):
        return LocalLocation(Path(re.sub(r"^file:/+", "/", path)).expanduser().resolve())

    from simspark.storage.fs.stores import ArrowLocation, HadoopLocation

    return ArrowLocation.of(path) if spark is None else HadoopLocation.of(spark, path)


def in_parallel(request: Callable[[Any], Any], subjects: Iterable[Any], place: Location) -> list[Any]:
    """A store answers many requests at once. On a disk, threads would only wait for each other."""
    if isinstance(place, LocalLocation):
        return list(map(request, subjects))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(request, subjects))
