"""Locations on HDFS and object stores: through the driver's JVM, or through Arrow where there is none."""

import io
import json
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from simspark.errors import InputError
from simspark.storage.fs.base import Listed, Location
from simspark.storage.fs.s3a import Java, s3a_settings

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem
    from pyspark.sql import SparkSession

    from simspark.spark.access import Access

ARROW_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "gs": "gs", "abfs": "abfs", "abfss": "abfss"}

# What Hadoop's connectors, Arrow and deltalake say when trying again cannot help, and the fix.
_REFUSALS = {
    r"UnknownStoreException|NoSuchBucket|NO_SUCH_BUCKET": "The bucket does not exist. Check its name",
    r"InvalidAccessKeyId|SignatureDoesNotMatch|NoAuthWithAWSException|INVALID_ACCESS_KEY_ID"
    r"|SIGNATURE_DOES_NOT_MATCH": "The store does not accept the keys. Check them",
    r"AccessDenied|AccessControlException|ACCESS_DENIED|403 Forbidden|PermissionError": (
        "Permission denied. Check the keys, and what this user may read and write"
    ),
    r"Received redirect without LOCATION": (
        "The bucket is in another region. Name it in spark.hadoop.fs.s3a.endpoint.region or AWS_REGION"
    ),
    r"UnsupportedFileSystemException|ClassNotFoundException: Class \S+FileSystem": (
        "Spark has no connector for this store. Check the scheme, or add the connector"
    ),
}
_CONDITIONAL = "fs.option.create.conditional.overwrite"
_BUFFER = 1 << 16


class AccessError(InputError):
    """A store refuses: no such bucket, wrong keys or no permission."""


@contextmanager
def refusals_explained(place: object = None) -> Iterator[None]:
    """Makes one line of a store's refusal. Given a `place`, any other failure there is an OSError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        text = f"{type(error).__name__}: {error}"
        for pattern, fix in _REFUSALS.items():
            if found := re.search(pattern, text):
                said = text[found.start() :].splitlines()[0]
                raise AccessError(
                    f"{f'Cannot use {place}. ' if place else ''}{fix}. ({said[:200]})"
                ) from None
        if place is None or not hasattr(error, "java_exception"):
            raise
        reason = str(error.java_exception).splitlines()[0]
        kind = FileNotFoundError if _is_missing_file(error.java_exception) else OSError
        raise kind(f"Cannot use {place}: {reason[:400]}") from None


def _is_missing_file(thrown: Java) -> bool:
    """Whether a Java exception, or one that it wraps, is a FileNotFoundException."""
    missing = thrown.getClass().forName("java.io.FileNotFoundException")
    while thrown is not None and not missing.isInstance(thrown):
        thrown = thrown.getCause()
    return thrown is not None


@dataclass(frozen=True, eq=False)
class HadoopLocation(Location):
    """Reached with the cluster's own connectors and credentials."""

    path: str
    _spark: "SparkSession" = field(repr=False)
    _files: Java = field(repr=False)
    _class: Java = field(repr=False)  # Hadoop's Path: finding it takes five calls to the JVM
    _direct: Callable[[], "Access | None"] = field(repr=False)  # found when it is first needed
    _listing: tuple[Java, int] | None = field(default=None, repr=False)  # from `walk`: statuses, which

    @classmethod
    def of(cls, spark: "SparkSession", path: str) -> Self:
        from simspark.spark.access import direct_access
        from simspark.spark.private import hadoop_settings, jvm

        java_class = jvm(spark).org.apache.hadoop.fs.Path
        with refusals_explained(path):
            given = java_class(path)
            files = given.getFileSystem(hadoop_settings(spark))
            path = files.makeQualified(given).toString()
        return cls(path, spark, files, java_class, cache(partial(direct_access, spark, path)))

    def _at(self, path: str) -> Self:
        return replace(self, path=path, _listing=None)

    @property
    def _java(self) -> Java:
        from simspark.spark.private import jvm

        return jvm(self._spark)

    def _call(self, method: str, *arguments: object) -> Java:
        with refusals_explained(self):
            return getattr(self._files, method)(self._class(self.path), *arguments)

    def _list(self, method: str, *arguments: object) -> Iterator[Listed]:
        with suppress(FileNotFoundError), refusals_explained(self):
            iterator = self._call(method, *arguments)
            statuses = self._java.org.apache.hadoop.util.functional.RemoteIterators.toList(iterator)
            for number, (path, size, time) in enumerate(zip(*self._fields(statuses), strict=True)):
                yield Listed(replace(self, path=path, _listing=(statuses, number)), size, time * 10**6)

    def _fields(self, statuses: Java) -> Iterator[list[Any]]:
        """Paths, sizes and times, each in one call to the JVM: asking for each file's takes seconds."""
        collect, getter, to_json = _collectors(self._java)
        for methods in (["getPath", "toString"], ["getLen"], ["getModificationTime"]):
            values = statuses
            for method in methods:
                values = collect(values, getter(method))
            yield json.loads(to_json(values))

    def _walk(self, side_files: bool) -> Iterator[Listed]:
        return self._list("listFiles", True)

    def exists(self) -> bool:
        return self._call("exists")

    def is_folder(self) -> bool:
        return self._call("isDirectory")

    def children(self) -> list[Self]:
        paths = sorted(child.location.path for child in self._list("listStatusIterator"))
        return [self._at(path) for path in paths if path != self.path]

    def open(self) -> BinaryIO:
        with refusals_explained(self):
            status = self._listing[0].get(self._listing[1]) if self._listing else self._call("getFileStatus")
            # Given the status, an object store is not asked for it again.
            stream = self._call("openFile").withFileStatus(status).build().get()
        return io.BufferedReader(_HadoopFile(self, stream, status.getLen()), _BUFFER)

    def write_bytes(self, content: bytes) -> None:
        target = self if self.on_object_store else self.beside(f".{self.name}.tmp")
        stream = target._call("create", True)
        with refusals_explained(self):
            stream.write(bytearray(content))
            stream.close()  # not after a failure: an object store would publish the part written
        if target is not self:
            target._rename(self, "OVERWRITE")

    def for_arrow(self) -> "tuple[FileSystem, str] | None":
        access = self._direct()
        return (access.filesystem, access.key(self.path)) if access and access.filesystem else None

    def copy(self, target: Self) -> None:
        if (source := self.for_arrow()) and (copy := target.for_arrow()):
            # The store copies it, up to 5 GB. Hadoop then tells a missing source from other failures.
            with suppress(OSError):
                return source[0].copy_file(source[1], copy[1])
        # Hadoop has no copy, so the bytes pass through the driver. A connector that has conditional
        # writes, as S3A does from 3.4.2, refuses them if the target has changed meanwhile.
        builder = target._call("createFile").recursive().overwrite(True)
        if target._call("hasPathCapability", f"{_CONDITIONAL}.etag"):
            try:
                builder.opt(f"{_CONDITIONAL}.etag", target._call("getFileStatus").getEtag())
            except FileNotFoundError:
                builder.opt(_CONDITIONAL, "true")
        stream = self._call("open")
        with refusals_explained(target), closing(stream):
            self._java.org.apache.commons.io.IOUtils.copyLarge(stream, written := builder.build())
            written.close()  # not after a failure: an object store would publish the part written

    def overwrite(self, target: Self) -> None:
        self.copy(target) if self.on_object_store else self._rename(target, "OVERWRITE")

    def make_folder(self) -> None:
        self._call("mkdirs")

    def rename(self, target: Self) -> None:
        # FileSystem.rename would move a folder into an existing one, and so mix two outputs.
        self._rename(target, "NONE")

    def _rename(self, target: Self, option: str) -> None:
        from simspark.spark.private import java_array

        package = self._java.org.apache.hadoop.fs
        choices = getattr(package, "Options$Rename")
        options = java_array(self._spark, choices, 1)
        options[0] = getattr(choices, option)
        with refusals_explained(self):
            package.FileUtil.rename(self._files, self._class(self.path), self._class(target.path), options)

    def remove(self) -> None:
        self._call("delete", True)

    def take_permissions(self, other: Self) -> None:
        if self.on_object_store:
            return
        status = other._call("getFileStatus")
        with suppress(OSError, AccessError):
            self._call("setOwner", None, status.getGroup())
        if status.hasAcl():
            self._call("modifyAclEntries", other._call("getAclStatus").getEntries())
        mode = f"{status.getPermission().toShort() | stat.S_IRWXU:o}"
        self._call("setPermission", self._java.org.apache.hadoop.fs.permission.FsPermission(mode))

    def s3_settings(self) -> dict[str, str]:
        with refusals_explained(self):
            return s3a_settings(self._files)


@cache
def _collectors(java: Java) -> tuple[Java, Java, Java]:
    commons = java.org.apache.commons.collections4
    mapper = java.com.fasterxml.jackson.databind.ObjectMapper()
    return (
        commons.CollectionUtils.collect,
        commons.TransformerUtils.invokerTransformer,
        mapper.writeValueAsString,
    )


@cache
def _read_fully(java: Java) -> Java:
    return java.org.apache.commons.io.IOUtils.readFully


class _HadoopFile(io.RawIOBase):
    def __init__(self, file: HadoopLocation, stream: Java, size: int) -> None:
        self._file, self._stream, self._size, self._position = file, stream, size, 0
        self._read = _read_fully(file._java)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = max(0, min(len(buffer), self._size - self._position, 64 * _BUFFER))
        if length:
            with refusals_explained(self._file):
                self._stream.seek(self._position)
                buffer[:length] = self._read(self._stream, length)
        self._position += length
        return length

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(64 * _BUFFER), b""))

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()


@dataclass(frozen=True, eq=False)
class ArrowLocation(Location):
    """For `show` and Spark Connect. The credentials are those of the cloud's own tools on this machine."""

    path: str
    _files: "FileSystem" = field(repr=False)
    _root: str = field(repr=False)  # the scheme and the bucket
    _bucket: str = field(repr=False)  # the root, as Arrow names it

    @classmethod
    def of(cls, path: str) -> Self:
        from pyarrow import fs

        scheme, _, rest = path.partition("://")
        if scheme not in ARROW_SCHEMES:
            raise InputError(
                f"{path} is on a store that a Spark Connect client cannot reach. Use spark-submit."
            )
        bucket = rest.partition("/")[0]
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        with refusals_explained(path):
            if endpoint and ARROW_SCHEMES[scheme] == "s3":
                files, name = fs.S3FileSystem(endpoint_override=endpoint), bucket
            else:
                files, name = fs.FileSystem.from_uri(f"{ARROW_SCHEMES[scheme]}://{bucket}")
        return cls(path.rstrip("/"), files, f"{scheme}://{bucket}", name.rstrip("/"))

    def _at(self, path: str) -> Self:
        return replace(self, path=path)

    @property
    def _key(self) -> str:
        return self._bucket + self.path.removeprefix(self._root).rstrip("/")

    def _call(self, method: str, *arguments: object, **options: object) -> Any:
        with refusals_explained(self):
            return getattr(self._files, method)(self._key, *arguments, **options)

    def _inside(self, recursive: bool) -> list[tuple[Self, "FileInfo"]]:
        from pyarrow.fs import FileSelector

        with refusals_explained(self):
            found = self._files.get_file_info(FileSelector(self._key, True, recursive))
        found.sort(key=lambda info: info.path)
        return [(self._at(self._root + info.path.removeprefix(self._bucket)), info) for info in found]

    def _walk(self, side_files: bool) -> Iterator[Listed]:
        for at, info in self._inside(recursive=True) or [(self, self._call("get_file_info"))]:
            if info.is_file:
                yield Listed(at, info.size, info.mtime_ns)

    def exists(self) -> bool:
        return self._call("get_file_info").type.name != "NotFound"

    def is_folder(self) -> bool:
        return self._call("get_file_info").type.name == "Directory"

    def children(self) -> list[Self]:
        return [at for at, _ in self._inside(recursive=False)]

    def open(self) -> BinaryIO:
        return self._call("open_input_file")

    def write_bytes(self, content: bytes) -> None:
        with refusals_explained(self), self._call("open_output_stream", compression=None) as stream:
            stream.write(content)

    def copy(self, target: Self) -> None:
        self._call("copy_file", target._key)

    def rename(self, target: Self) -> None:
        self._call("move", target._key)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._call("delete_dir" if self.is_folder() else "delete_file")
