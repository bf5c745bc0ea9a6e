"""Blocks of arrays on their way through Spark, as a few large values and not as rows.

A parcel is pickled and cut into short binary rows, so that no Arrow batch outgrows the JVM's heap under
any Spark version's defaults. Parcels live only inside one application: nothing stored is a pickle.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.spark.cluster import task_number, task_numbers, task_slots
from simspark.spark.scan import Scan, Tables

NOTE = -1  # the key of a small parcel for the driver

_ROW_BYTES, _BATCH_ROWS = 4096, 2048
_KEYS_PER_TASK = 8
_SCHEMA = T.StructType(
    [T.StructField(name, T.LongType()) for name in ("key", "order", "serial", "size")]
    + [T.StructField("data", T.BinaryType())]
)


class Parcel(NamedTuple):
    value: Any
    key: int = 0  # after `regroup`, the partition that holds it
    order: int = 0  # and its place there


Step = Callable[[Iterator[Parcel]], Iterable[Parcel]]


@dataclass(frozen=True)
class Held:
    """Parcels on the driver, where each step runs at once."""

    parcels: list[Parcel]

    def map(self, step: Step) -> "Held":
        return Held(list(step(parcel for parcel in self.parcels if parcel.key != NOTE)))

    def regroup(self, partitions: int) -> "Held":
        return self

    def notes(self) -> list[Any]:
        return [parcel.value for parcel in self.parcels if parcel.key == NOTE]

    def gather(self) -> "Held":
        return self

    def values(self) -> list[Any]:
        return [parcel.value for parcel in self.parcels if parcel.key != NOTE]

    def release(self) -> None:
        self.parcels.clear()


@dataclass(frozen=True)
class Packed:
    """Parcels on the executors, where each step runs once in every partition."""

    df: DataFrame

    @classmethod
    def scanned(cls, scan: Scan, pack: Callable[[Tables], Iterable[Parcel]]) -> "Packed":
        return cls(scan.map(lambda tables: _cut(pack(tables)), _SCHEMA))

    @classmethod
    def of_tasks(cls, spark: SparkSession, tasks: int, work: Callable[[int], Iterable[Parcel]]) -> "Packed":
        """Run the function once for each task number. Spark broadcasts what it captures."""

        def run(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            parcels = (parcel for frame in frames for task in frame["id"].tolist() for parcel in work(task))
            return map(pa.RecordBatch.to_pandas, _cut(parcels))

        return cls(task_numbers(spark, tasks).mapInPandas(run, _SCHEMA))

    def map(self, step: Step) -> "Packed":
        def run(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            return map(pa.RecordBatch.to_pandas, _cut(step(_joined(frames))))

        return Packed(self._payload().mapInPandas(run, _SCHEMA))

    def ordered(self, order: int) -> "Packed":
        return Packed(self._payload().withColumn("order", F.lit(order).cast("long")))

    def copies(self, keys: int) -> "Packed":
        """Every parcel under each of so many keys."""
        return Packed(self._payload().withColumn("key", F.expr(f"explode(sequence(0L, {keys - 1}L))")))

    def union(self, other: "Packed") -> "Packed":
        return Packed(self._payload().unionByName(other._payload()))

    def regroup(self, partitions: int) -> "Packed":
        """One shuffle: partition i gets the parcels with key i, by their order."""
        route = F.expr(f"array({','.join(map(str, routes(partitions)))})[cast(key as int)]")
        shuffled = self._payload().repartition(partitions, route)
        return Packed(shuffled.sortWithinPartitions("order", "serial"))

    def by_key(self, keys: int, work: Callable[[int, Iterator[Any]], Iterable[Parcel]]) -> "Packed":
        """One shuffle, for about so many keys of any size. `work` gets each with a stream of its values."""

        def step(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
            for key, own in groupby(parcels, lambda parcel: parcel.key):
                yield from work(key, (parcel.value for parcel in own))

        tasks = max(min(keys, task_slots(self.df.sparkSession)), keys // _KEYS_PER_TASK)
        return Packed(self._payload().repartition(tasks, "key").sortWithinPartitions("key", "serial")).map(
            step
        )

    def notes(self) -> list[Any]:
        """Compute the parcels, keep them on the executors' disks, and fetch the notes among them."""
        self.df.persist(StorageLevel.DISK_ONLY)
        return Packed(self.df.where(F.col("key") == NOTE)).gather().notes()

    def gather(self) -> Held:
        if hasattr(self.df, "toArrow"):
            return Held(list(_joined(self.df.toArrow().to_batches())))
        return Held(list(_joined([pd.DataFrame(self.df.collect(), columns=_SCHEMA.names)])))

    def unpack(self, to_rows: Callable[[Any], pa.RecordBatch], schema: T.StructType) -> DataFrame:
        return self._payload().mapInArrow(
            lambda batches: (to_rows(p.value) for p in _joined(batches)), schema
        )

    def release(self) -> None:
        self.df.unpersist()

    def _payload(self) -> DataFrame:
        return self.df.where(F.col("key") != NOTE)


Parts = Held | Packed


def gather_scan(scan: Scan, pack: Callable[[Tables], Iterable[Parcel]]) -> Held:
    tables = scan.on_driver()
    return Packed.scanned(scan, pack).gather() if tables is None else Held(list(pack(tables)))


@cache
def routes(partitions: int) -> list[int]:
    """For each partition an integer that Spark hashes to it. Keys hashed as they are would collide."""

    def rotated(bits: np.ndarray, by: int) -> np.ndarray:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    # Murmur3 of one 32-bit word, with Spark's seed.
    bits = np.arange(40 * partitions, dtype=np.uint32) * np.uint32(0xCC9E2D51)
    bits = rotated(rotated(bits, 15) * np.uint32(0x1B873593) ^ np.uint32(42), 13)
    bits = (bits * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ bits >> np.uint32(shift)) * np.uint32(factor)
    return np.unique(bits.view(np.int32) % partitions, return_index=True)[1].tolist()


def _cut(parcels: Iterable[Parcel]) -> Iterator[pa.RecordBatch]:
    serial = task_number() << 40
    for parcel in parcels:
        data, labels = pa.py_buffer(pickle.dumps(parcel.value, protocol=5)), (parcel.key, parcel.order)
        del parcel
        for first in range(0, data.size, _ROW_BYTES * _BATCH_ROWS):
            piece = data[first : first + _ROW_BYTES * _BATCH_ROWS]
            ends = np.append(np.arange(0, piece.size, _ROW_BYTES), piece.size).astype(np.int32)
            rows = len(ends) - 1
            key, order, size = (np.full(rows, label, np.int64) for label in (*labels, data.size))
            cells = pa.Array.from_buffers(pa.binary(), rows, [None, pa.py_buffer(ends), piece])
            yield pa.record_batch([key, order, serial + np.arange(rows), size, cells], names=_SCHEMA.names)
            serial += rows
        del data, piece, cells


def _joined(batches: Iterable[pd.DataFrame | pa.RecordBatch]) -> Iterator[Parcel]:
    held: list[memoryview] = []
    filled = 0
    for batch in batches:
        columns = (np.asarray(batch[name]).tolist() for name in ("key", "order", "size", "data"))
        for key, order, size, data in zip(*columns, strict=True):
            held = held or [np.empty(size, np.uint8).data]
            held[0][filled : filled + len(data)] = data
            filled = (filled + len(data)) % size
            if not filled:
                yield Parcel(pickle.loads(held.pop()), key, order)  # no name keeps the bytes alive
