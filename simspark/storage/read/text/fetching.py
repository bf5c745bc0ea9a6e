"""The bytes of text files, brought to Python tasks in parts: from a mounted disk, or as Spark's lines."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, groupby
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.spark.cluster import task_slots
from simspark.spark.scan import DRIVER_BYTES, Summary, map_shares, summaries
from simspark.storage.read.listing import DataFile, load, plain_path, suffix
from simspark.storage.read.text.blocks import BLOCK_BYTES, decompressed
from simspark.storage.read.text.parsing import Opened, Part

_PART_BYTES, _TASK_BYTES = 16 << 20, 512 << 20


@dataclass(frozen=True)
class Fetcher:
    spark: SparkSession
    files: Sequence[tuple[DataFile, Part]]
    is_direct: bool  # else only Spark has the store's connector and keys
    unsplittable: Collection[str]

    def summarize(self, function: Callable[[Opened], Summary]) -> list[Summary]:
        if self.is_direct and self._bytes <= DRIVER_BYTES:
            return [function(from_disk(self._parts()))]
        return summaries(self.map, function)

    def map(
        self, function: Callable[[Opened], Iterable[pa.RecordBatch]], schema: T.StructType | str
    ) -> DataFrame:
        if self.is_direct:
            tasks = task_slots(self.spark) * min(8, 1 + self._bytes // _TASK_BYTES)
            return map_shares(self.spark, self._parts(), tasks, lambda own: function(from_disk(own)), schema)
        by_route: dict[Callable[..., DataFrame], list[DataFile]] = {}
        for file, _ in self.files:
            # Before 4.1, Spark may lack the library for zstd.
            is_packed = suffix(file.path)[1] == ".zst" and self.spark.version < "4.1"
            route = _packed if is_packed else _in_order if file.path in self.unsplittable else _lines
            by_route.setdefault(route, []).append(file)
        lines = reduce(lambda a, b: a.union(b), (route(self.spark, own) for route, own in by_route.items()))
        wholes = {plain_path(part.path): part for _, part in self.files}
        return lines.mapInArrow(lambda batches: iter(function(_from_lines(wholes, batches))), schema)

    @property
    def _bytes(self) -> int:
        return sum(file.size for file, _ in self.files)

    def _parts(self) -> list[Part]:
        parts = []
        for file, whole in self.files:
            starts = range(0, file.size, _PART_BYTES)
            if len(starts) == 1 or suffix(file.path)[1] or file.path in self.unsplittable:
                parts.append(whole)
            else:
                parts += [replace(whole, start=start, stop=start + _PART_BYTES) for start in starts]
        return parts


def from_disk(parts: Sequence[Part]) -> Opened:
    def chunks(part: Part) -> Iterator[bytes]:
        with Path(part.path).open("rb") as file:
            if part.stop is None:
                yield from decompressed(file, part.path)
                return
            if part.start:
                file.seek(part.start - 1)
                file.readline()
            while (left := part.stop - file.tell()) > 0 and (chunk := file.read(min(left, BLOCK_BYTES))):
                yield chunk if chunk.endswith(b"\n") or left > len(chunk) else chunk + file.readline()

    return ((part, chunks(part)) for part in parts)


# Each route gives bytes with their file, and where their part of it starts, or else one of these.
_WHOLE, _PACKED = -1, -2


def _lines(spark: SparkSession, files: list[DataFile]) -> DataFrame:
    df = load(spark, files, format="text", lineSep="\n")
    return df.select("_metadata.file_path", "_metadata.file_block_start", F.col("value").cast("binary"))


def _in_order(spark: SparkSession, files: list[DataFile]) -> DataFrame:
    df = _lines(spark, files).withColumn("line", F.monotonically_increasing_id()).repartition("file_path")
    df = df.sortWithinPartitions("file_path", "file_block_start", "line")
    return df.select("file_path", F.lit(_WHOLE), "value")


def _packed(spark: SparkSession, files: list[DataFile]) -> DataFrame:
    return load(spark, files, format="binaryFile").select("_metadata.file_path", F.lit(_PACKED), "content")


def _from_lines(wholes: dict[str, Part], batches: Iterable[pa.RecordBatch]) -> Opened:
    for (address, start), runs in groupby(chain.from_iterable(map(_runs, batches)), lambda run: run[0]):
        part, chunks = wholes[plain_path(unquote(address))], (lines for _, lines in runs)
        if start == _PACKED:
            yield part, decompressed(pa.py_buffer(next(chunks)), part.path)
        else:
            yield part if start == _WHOLE else replace(part, start=start, stop=start), _joined(chunks)


def _runs(batch: pa.RecordBatch) -> Iterator[tuple[tuple[str, int], bytes]]:
    paths, starts, lines = batch.columns
    ends = sorted({end for keys in (paths, starts) for end in pc.run_end_encode(keys).run_ends.to_pylist()})
    joined = pc.binary_join(pa.ListArray.from_arrays([0, *ends], lines), pa.scalar(b"\n", lines.type))
    for end, text in zip(ends, joined.to_pylist(), strict=True):
        yield (paths[end - 1].as_py(), starts[end - 1].as_py()), text


def _joined(runs: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for number, lines in enumerate(runs):
        yield (lines := b"\n" * (number > 0) + lines)
        size += len(lines)
    yield b"\n" * (size % 2)  # Spark drops a last line feed, which in a wide encoding is half a character
