"""From a path to its Location: on a local disk, or on any store that Spark has."""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from simspark.errors import InputError
from simspark.logs import redacted
from simspark.storage.fs.base import Listed, Location, is_side_file
from simspark.storage.fs.local import LocalLocation
from simspark.storage.fs.stores import ArrowLocation, HadoopLocation

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["Listed", "LocalLocation", "Location", "in_parallel", "is_side_file", "locate"]

Subject = TypeVar("Subject")
Answer = TypeVar("Answer")

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")


def locate(spark: "SparkSession | None", path: str | os.PathLike[str]) -> Location:
    """A path without a scheme is on the session's default filesystem; with no JVM at hand, on this disk."""
    path = os.fspath(path)
    if redacted(path) != path:  # Spark would repeat it in its plans, its logs and its web pages
        raise InputError(
            f"{path} holds a password or token. Take it out of the path, and give it in Spark's settings "
            "for that store, such as spark.hadoop.fs.s3a.secret.key."
        )
    scheme = found[1] if (found := _SCHEME.match(path)) else None
    if spark is not None:
        from simspark.spark.cluster import is_classic
        from simspark.spark.private import default_filesystem

        spark = spark if is_classic(spark) else None
        if spark is not None and scheme is None:
            scheme = default_filesystem(spark).partition(":")[0]
    if scheme in (None, "file"):
        return LocalLocation(Path(re.sub(r"^file:/+", "/", path)).expanduser().resolve())
    return ArrowLocation.of(path) if spark is None else HadoopLocation.of(spark, path)


def in_parallel(
    request: Callable[[Subject], Answer], subjects: Iterable[Subject], place: Location
) -> list[Answer]:
    """A store answers many requests at once. On a disk, threads would only wait for each other."""
    if isinstance(place, LocalLocation):
        return list(map(request, subjects))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(request, subjects))
