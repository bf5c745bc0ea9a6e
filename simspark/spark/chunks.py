"""Blocks of arrays on their way through Spark, as a few large values and not as rows.

A parcel is pickled and cut into short binary rows, so that no Arrow batch outgrows the JVM's heap under
any Spark version's defaults. Parcels live only inside one application: nothing stored is a pickle.
"""

import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.spark.cluster import is_classic, task_number, task_numbers, task_slots
from simspark.spark.private import over_shuffle_files
from simspark.spark.scan import Scan, Tables
from simspark.spark.writing import Batches, BatchTable

NOTE = -1  # the key of a small parcel for the driver

_ROW_BYTES, _BATCH_ROWS = 4096, 2048
_KEYS_PER_TASK = 8
_TASK_SHIFT = 40  # a row's serial number starts with that of the task that cut it
_SCHEMA = T.StructType(
    [T.StructField(name, T.LongType()) for name in ("key", "order", "serial", "size")]
    + [T.StructField("data", T.BinaryType())]
)


class Parcel(NamedTuple):
    value: Any
    key: int = 0  # a shuffle brings parcels of one key together
    order: int = 0  # and in this order


Step = Callable[[Iterator[Parcel]], Iterable[Parcel]]
Task = Callable[[int], Iterable[Parcel]]


@dataclass(frozen=True)
class Held:
    """Parcels on the driver, where each step runs at once. The methods mean what those of Packed do."""

    parcels: list[Parcel]

    @classmethod
    def of_tasks(cls, tasks: int, work: Task) -> "Held":
        return cls([parcel for task in range(tasks) for parcel in work(task)])

    def map(self, step: Step) -> "Held":
        return Held(list(step(iter(self.parcels))))

    def copies(self, offsets: Sequence[int], keys: int) -> "Held":
        return Held([each._replace(key=(each.key + by) % keys) for each in self.parcels for by in offsets])

    def union(self, other: Any) -> "Held":
        return Held(self.parcels + other.parcels)

    def shuffle(self, tasks: int, step: Step) -> "Held":
        return Held(sorted(self.parcels, key=lambda parcel: parcel[1:])).map(partial(_each_key, step))

    def gather(self) -> "Held":
        return self

    def values(self) -> list[Any]:
        return [parcel.value for parcel in self.parcels]

    def compute(self, cleanup: ExitStack | None = None) -> tuple["Held", list[Any]]:
        notes = [parcel.value for parcel in self.parcels if parcel.key == NOTE]
        return Held([parcel for parcel in self.parcels if parcel.key != NOTE]), notes

    finish = compute


@dataclass(frozen=True)
class Packed:
    """Parcels on the executors. All the steps between two shuffles run in one call of Python.

    Only `gather`, `compute` and `finish` start a job.
    """

    start: Callable[[Sequence[Step]], DataFrame]  # the parcels' rows after some steps
    tasks: int = 0  # where known
    steps: tuple[Step, ...] = ()
    lease: object = None  # on Connect, finished parcels stay cached for as long as this lives

    @classmethod
    def scanned(cls, scan: Scan, pack: Callable[[Tables], Iterable[Parcel]]) -> "Packed":
        return cls(lambda steps: scan.map(lambda tables: _cut(_through(steps, pack(tables))), _SCHEMA))

    @classmethod
    def of_tasks(cls, spark: SparkSession, tasks: int, work: Task) -> "Packed":
        """Run the function once for each task number. Spark broadcasts what it captures."""

        def made(frames: Iterable[pd.DataFrame]) -> Iterator[Parcel]:
            return (parcel for frame in frames for task in frame["id"].tolist() for parcel in work(task))

        return cls(partial(_in_pandas, task_numbers(spark, tasks), made), tasks)

    @classmethod
    def _of_rows(cls, rows: DataFrame, tasks: int = 0) -> "Packed":
        return cls(lambda steps: _in_pandas(rows, _joined, steps) if steps else rows, tasks)

    def map(self, step: Step) -> "Packed":
        return replace(self, steps=(*self.steps, step))

    def copies(self, offsets: Sequence[int], keys: int) -> "Packed":
        """Every parcel under its key plus each offset, modulo `keys`. The JVM makes the copies."""
        moved = F.expr(f"explode(transform({_array(offsets)}, by -> (key + by) % {keys}))")
        return Packed._of_rows(self._rows().withColumn("key", moved))

    def union(self, other: Any) -> "Packed":
        return Packed._of_rows(self._rows().unionByName(other._rows()))

    def shuffle(self, tasks: int, step: Step) -> "Packed":
        """Run the step once for each key's parcels. Key i goes to task i modulo `tasks`."""
        rows = self._rows()
        return Packed._shuffled(_partitioned(rows, tasks, F.col("key") % tasks), tasks, step)

    def by_key(self, keys: int, work: Callable[[int, Iterator[Any]], Iterable[Parcel]]) -> "Packed":
        """One shuffle, for about so many keys of any size. `work` gets each with a stream of its values."""

        def step(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
            for key, same in groupby(parcels, lambda parcel: parcel.key):
                yield from work(key, (parcel.value for parcel in same))

        rows = self._rows()
        tasks = max(min(keys, task_slots(rows.sparkSession)), keys // _KEYS_PER_TASK)
        return Packed._shuffled(rows.repartition(tasks, "key"), tasks, step)

    @classmethod
    def _shuffled(cls, rows: DataFrame, tasks: int, step: Step) -> "Packed":
        ordered = rows.sortWithinPartitions("key", "order", "serial")
        return cls._of_rows(ordered, tasks).map(partial(_each_key, step))

    def gather(self) -> Held:
        return _gathered(self._rows())

    def compute(self, cleanup: ExitStack) -> tuple["Packed", list[Any]]:
        """The parcels, which stay on the executors' disks until `cleanup`, and the notes among them."""
        rows = self._rows()
        with suppress(PySparkException):  # a server that keeps nothing computes them again for each use
            rows.persist(StorageLevel.DISK_ONLY)
            cleanup.callback(rows.unpersist)
        notes = _gathered(rows.where(F.col("key") == NOTE)).values()
        return Packed._of_rows(rows.where(F.col("key") != NOTE), self.tasks), notes

    def finish(self) -> tuple["Packed", list[Any]]:
        """`compute`, for parcels that outlive the call: they wait in shuffle files, which need no cleanup."""
        rows = self._rows()
        if not is_classic(rows):
            with ExitStack() as cleanup:
                parcels, notes = Packed._of_rows(rows).compute(cleanup)
                lease: set[int] = set()
                weakref.finalize(lease, _close_quietly, cleanup.pop_all()).atexit = False
            return replace(parcels, lease=lease), notes
        place = F.when(F.col("key") == NOTE, self.tasks).otherwise(F.shiftright("serial", _TASK_SHIFT))
        rows, noted = over_shuffle_files(_partitioned(rows, self.tasks + 1, place), self.tasks)
        notes = Held(
            list(_joined([pd.DataFrame(noted, columns=_SCHEMA.names).sort_values("serial")]))
        ).values()
        rows = rows.where(F.col("key") != NOTE).sortWithinPartitions("serial")
        return Packed._of_rows(rows, self.tasks), notes

    def unpack(self, to_rows: Callable[[Any], pa.RecordBatch], schema: T.StructType) -> BatchTable:
        def run(batches: Batches, lease: object = self.lease) -> Batches:
            return (to_rows(parcel.value) for parcel in _joined(batches))

        def made(then: Callable[[Batches], Batches], types: Any) -> DataFrame:
            return self._rows().mapInArrow(lambda batches: iter(then(run(batches))), types)

        return BatchTable(made(iter, schema), made)

    def _rows(self) -> DataFrame:
        return self.start(self.steps)


Parts = Held | Packed


def _through(steps: Sequence[Step], parcels: Iterable[Parcel]) -> Iterable[Parcel]:
    for step in steps:
        parcels = step(iter(parcels))
    return parcels


def _each_key(step: Step, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for _, same in groupby(parcels, lambda parcel: parcel.key):
        yield from step(same)


def _in_pandas(df: DataFrame, read: Callable[[Any], Iterator[Parcel]], steps: Sequence[Step]) -> DataFrame:
    return df.mapInPandas(
        lambda frames: map(pa.RecordBatch.to_pandas, _cut(_through(steps, read(frames)))), _SCHEMA
    )


def _gathered(rows: DataFrame) -> Held:
    if hasattr(rows, "toArrow"):
        return Held(list(_joined(rows.toArrow().to_batches())))
    return Held(list(_joined([pd.DataFrame(rows.collect(), columns=_SCHEMA.names)])))


def _close_quietly(cleanup: ExitStack) -> None:
    with suppress(Exception):  # the session may have ended
        cleanup.close()


_ROUTES: dict[int, list[int]] = {}


def _partitioned(rows: DataFrame, partitions: int, partition: Column) -> DataFrame:
    """Each row in that partition. Before 4.1 Spark partitions only by a hash, so we ask what lands where."""
    if is_classic(rows) and hasattr(type(rows), "repartitionById"):
        return rows.repartitionById(partitions, partition.cast("int"))
    if partitions not in _ROUTES:
        tried = f"transform(sequence(0, {40 * partitions}), each -> pmod(hash(each), {partitions}))"
        landed = rows.sparkSession.sql(f"select {tried} from values (0)").collect()[0][0]  # needs no job
        _ROUTES[partitions] = np.unique(landed, return_index=True)[1].tolist()
    return rows.repartition(partitions, F.expr(_array(_ROUTES[partitions]))[partition.cast("int")])


def _array(numbers: Iterable[int]) -> str:
    return f"array({','.join(map(str, numbers))})"


def _cut(parcels: Iterable[Parcel]) -> Iterator[pa.RecordBatch]:
    serial = task_number() << _TASK_SHIFT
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
