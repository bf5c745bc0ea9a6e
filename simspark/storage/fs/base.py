"""The interface that every kind of path has."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Self

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

# Any other store is taken to rename a folder file by file, as object stores do.
_RENAME_FOLDERS = frozenset(["file", "hdfs", "maprfs", "ofs", "swebhdfs", "viewfs", "webhdfs"])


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

    def copy(self, target: Self) -> None:
        """Readers find the target as it was, or whole. FileNotFoundError if this file is gone."""
        target.write_bytes(self.read_bytes())

    def overwrite(self, target: Self) -> None:
        """Put this file in the target's place, in one step that fails if another process has removed it.

        An object store does that by a copy, and so keeps this file too.
        """
        self.copy(target)

    def for_arrow(self) -> "tuple[FileSystem, str] | None":
        """A filesystem and path for Python tasks, where that is certain to be the access that Spark has."""
        return None

    def make_folder(self) -> None:  # noqa: B027  (an object store needs none)
        """With those above it, so that files can be moved into it."""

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
