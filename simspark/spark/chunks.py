"""Blocks of arrays on their way through Spark, as a few large values and not as rows.

A chunk is pickled and cut into short binary rows, so that no Arrow batch outgrows the JVM's heap under
any Spark version's defaults. Chunks live only inside one application: nothing stored is a pickle.
"""

import pickle
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.spark.cluster import is_classic, task_number, task_numbers, task_slots
from simspark.spark.private import over_shuffle_files, to_arrow_schema
from simspark.spark.scan import Scan, Tables
from simspark.spark.writing import Batches, BatchTable, Maker

_NOTE = -1

_ROW_BYTES, _BATCH_ROWS = 4096, 2048
_KEYS_PER_TASK = 8
_TASK_SHIFT = 40  # a row's serial number starts with that of the task that cut it
_SCHEMA = T.StructType(
    [T.StructField(name, T.LongType()) for name in ("key", "order", "serial", "size")]
    + [T.StructField("data", T.BinaryType())]
)


V = TypeVar("V")
W = TypeVar("W")


class Chunk(NamedTuple, Generic[V]):
    value: V
    key: int = 0  # a shuffle brings chunks of one key together
    order: int = 0  # and in this order


Step: TypeAlias = Callable[[Iterator[Chunk[V]]], Iterable[Chunk[W]]]
Task: TypeAlias = Callable[[int], Iterable[Chunk[V]]]
Notes: TypeAlias = list[Any]


def note(value: object) -> Chunk[Any]:
    """Something small for the driver, which `compute` and `finish` hand over beside the chunks."""
    return Chunk(value, _NOTE)


class Chunks(ABC, Generic[V]):
    """Values spread over tasks. Only `collect`, `values`, `compute` and `finish` start a job."""

    @abstractmethod
    def map(self, step: Step[V, W]) -> "Chunks[W]":
        """Run the step once in each task."""

    @abstractmethod
    def shuffle(self, tasks: int, step: Step[V, W]) -> "Chunks[W]":
        """Run the step once for each key's chunks. Key i goes to task i modulo `tasks`."""

    @abstractmethod
    def copies(self, offsets: Sequence[int], keys: int) -> "Chunks[V]":
        """Every chunk under its key plus each offset, modulo `keys`."""

    @abstractmethod
    def union(self, other: "Chunks[W]") -> "Chunks[V | W]":
        """Both must be on the driver, or both on the executors."""

    @abstractmethod
    def collect(self) -> "LocalChunks[V]": ...

    @abstractmethod
    def compute(self, cleanup: ExitStack) -> tuple["Chunks[V]", Notes]:
        """The chunks, which are kept until `cleanup`, and the notes among them."""

    @abstractmethod
    def finish(self) -> tuple["Chunks[V]", Notes]:
        """`compute`, for chunks that outlive the call."""

    def map_values(self, change: Callable[[V], W]) -> "Chunks[W]":
        return self.map(lambda chunks: (Chunk(change(value), key, order) for value, key, order in chunks))

    def values(self) -> list[V]:
        return [chunk.value for chunk in self.collect().chunks]


@dataclass(frozen=True)
class LocalChunks(Chunks[V]):
    """In this process, where each step runs at once."""

    chunks: list[Chunk[V]]

    @staticmethod
    def of_tasks(tasks: int, work: Task[W]) -> "LocalChunks[W]":
        return LocalChunks([chunk for task in range(tasks) for chunk in work(task)])

    def map(self, step: Step[V, W]) -> "LocalChunks[W]":
        return LocalChunks(list(step(iter(self.chunks))))

    def shuffle(self, tasks: int, step: Step[V, W]) -> "LocalChunks[W]":
        return LocalChunks(sorted(self.chunks, key=lambda chunk: chunk[1:])).map(partial(_each_key, step))

    def copies(self, offsets: Sequence[int], keys: int) -> "LocalChunks[V]":
        return LocalChunks(
            [each._replace(key=(each.key + by) % keys) for each in self.chunks for by in offsets]
        )

    def union(self, other: Chunks[W]) -> "LocalChunks[V | W]":
        both: list[Chunk[Any]] = [*self.chunks, *other.collect().chunks]
        return LocalChunks(both)

    def collect(self) -> "LocalChunks[V]":
        return self

    def compute(self, cleanup: ExitStack) -> tuple["LocalChunks[V]", Notes]:
        return self.finish()

    def finish(self) -> tuple["LocalChunks[V]", Notes]:
        notes = [chunk.value for chunk in self.chunks if chunk.key == _NOTE]
        return LocalChunks([chunk for chunk in self.chunks if chunk.key != _NOTE]), notes


@dataclass(frozen=True)
class SparkChunks(Chunks[V]):
    """On the executors. All the steps between two shuffles run in one call of Python."""

    start: Callable[[Sequence[Step]], DataFrame]  # the chunks' rows after some steps
    tasks: int = 0  # where known
    steps: tuple[Step, ...] = ()
    lease: object = None  # on Connect, finished chunks stay cached for as long as this lives

    @staticmethod
    def scanned(scan: Scan, pack: Callable[[Tables], Iterable[Chunk[W]]]) -> "SparkChunks[W]":
        return SparkChunks(
            lambda steps: scan.map(lambda tables: _cut(_through(steps, pack(tables))), _SCHEMA)
        )

    @staticmethod
    def of_tasks(spark: SparkSession, tasks: int, work: Task[W]) -> "SparkChunks[W]":
        """Run the function once for each task number. Spark broadcasts what it captures."""

        def made(batches: Batches) -> Iterator[Chunk[W]]:
            return (chunk for batch in batches for task in batch["id"].to_pylist() for chunk in work(task))

        return SparkChunks(partial(_in_python, task_numbers(spark, tasks), made), tasks)

    def map(self, step: Step[V, W]) -> "SparkChunks[W]":
        return SparkChunks(self.start, self.tasks, (*self.steps, step), self.lease)

    def shuffle(self, tasks: int, step: Step[V, W]) -> "SparkChunks[W]":
        return _shuffled(_partitioned(self._rows(), tasks, F.col("key") % tasks), tasks, step)

    def by_key(self, keys: int, work: Callable[[int, Iterator[V]], Iterable[Chunk[W]]]) -> "SparkChunks[W]":
        """One shuffle, for about so many keys of any size. `work` gets each with a stream of its values."""

        def step(chunks: Iterator[Chunk[V]]) -> Iterator[Chunk[W]]:
            for key, same in groupby(chunks, lambda chunk: chunk.key):
                yield from work(key, (chunk.value for chunk in same))

        rows = self._rows()
        tasks = max(min(keys, task_slots(rows.sparkSession)), keys // _KEYS_PER_TASK)
        return _shuffled(rows.repartition(tasks, "key"), tasks, step)

    def copies(self, offsets: Sequence[int], keys: int) -> "SparkChunks[V]":
        moved = F.expr(f"explode(transform({_array(offsets)}, by -> (key + by) % {keys}))")
        return _of_rows(self._rows().withColumn("key", moved))

    def union(self, other: Chunks[W]) -> "SparkChunks[V | W]":
        assert isinstance(other, SparkChunks)
        return _of_rows(self._rows().unionByName(other._rows()))

    def collect(self) -> LocalChunks[V]:
        return _collected(self._rows())

    def compute(self, cleanup: ExitStack) -> tuple["SparkChunks[V]", Notes]:
        rows = self._rows()
        with suppress(PySparkException):  # a server that keeps nothing computes them again for each use
            rows.persist(StorageLevel.DISK_ONLY)
            cleanup.callback(rows.unpersist)
        notes = _collected(rows.where(F.col("key") == _NOTE)).values()
        return _of_rows(rows.where(F.col("key") != _NOTE), self.tasks), notes

    def finish(self) -> tuple["SparkChunks[V]", Notes]:
        """They wait in shuffle files, which need no cleanup."""
        rows = self._rows()
        if not is_classic(rows):
            with ExitStack() as cleanup:
                chunks, notes = _of_rows(rows).compute(cleanup)
                lease: set[int] = set()
                weakref.finalize(lease, _close_quietly, cleanup.pop_all()).atexit = False
            return replace(chunks, lease=lease), notes
        place = F.when(F.col("key") == _NOTE, self.tasks).otherwise(F.shiftright("serial", _TASK_SHIFT))
        rows, noted = over_shuffle_files(_partitioned(rows, self.tasks + 1, place), self.tasks)
        notes = _of_batches(_as_batches(noted)).values()
        return _of_rows(rows.where(F.col("key") != _NOTE).sortWithinPartitions("serial"), self.tasks), notes

    def unpack(self, to_rows: Callable[[V], pa.RecordBatch], schema: T.StructType) -> BatchTable:
        """For finished chunks, which one task may as well read as several."""

        def run(batches: Batches, lease: object = self.lease) -> Batches:
            return (to_rows(chunk.value) for chunk in _joined(batches))

        def maker(rows: DataFrame) -> Maker:
            return lambda then, types: rows.mapInArrow(lambda batches: iter(then(run(batches))), types)

        rows = self._rows()
        return BatchTable(maker(rows)(iter, schema), maker(rows), in_one_task=maker(rows.coalesce(1)))

    def _rows(self) -> DataFrame:
        return self.start(self.steps)


def _of_rows(rows: DataFrame, tasks: int = 0) -> SparkChunks:
    return SparkChunks(lambda steps: _in_python(rows, _joined, steps) if steps else rows, tasks)


def _shuffled(rows: DataFrame, tasks: int, step: Step[V, W]) -> SparkChunks[W]:
    return _of_rows(rows.sortWithinPartitions("key", "order", "serial"), tasks).map(partial(_each_key, step))


def _through(steps: Sequence[Step], chunks: Iterable[Chunk]) -> Iterable[Chunk]:
    for step in steps:
        chunks = step(iter(chunks))
    return chunks


def _each_key(step: Step, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for _, same in groupby(chunks, lambda chunk: chunk.key):
        yield from step(same)


def _in_python(df: DataFrame, read: Callable[[Batches], Iterator[Chunk]], steps: Sequence[Step]) -> DataFrame:
    return df.mapInArrow(lambda batches: _cut(_through(steps, read(batches))), _SCHEMA)


def _collected(rows: DataFrame) -> LocalChunks:
    return _of_batches(
        rows.toArrow().to_batches() if hasattr(rows, "toArrow") else _as_batches(rows.collect())
    )


def _of_batches(batches: Batches) -> LocalChunks:
    return LocalChunks(list(_joined(batches)))


def _as_batches(rows: Sequence[Sequence[object]]) -> Batches:
    cells = [dict(zip(_SCHEMA.names, row, strict=True)) for row in rows]
    return pa.Table.from_pylist(cells, to_arrow_schema(_SCHEMA)).sort_by("serial").to_batches()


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


def _cut(chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
    serial = task_number() << _TASK_SHIFT
    for chunk in chunks:
        data, labels = pa.py_buffer(pickle.dumps(chunk.value, protocol=5)), (chunk.key, chunk.order)
        del chunk
        for first in range(0, data.size, _ROW_BYTES * _BATCH_ROWS):
            piece = data[first : first + _ROW_BYTES * _BATCH_ROWS]
            ends = np.append(np.arange(0, piece.size, _ROW_BYTES), piece.size).astype(np.int32)
            rows = len(ends) - 1
            key, order, size = (np.full(rows, label, np.int64) for label in (*labels, data.size))
            cells = pa.Array.from_buffers(pa.binary(), rows, [None, pa.py_buffer(ends), piece])
            yield pa.record_batch([key, order, serial + np.arange(rows), size, cells], names=_SCHEMA.names)
            serial += rows
        del data, piece, cells


def _joined(batches: Batches) -> Iterator[Chunk]:
    held: list[np.ndarray] = []
    filled = 0
    for batch in filter(len, batches):
        cells, row = batch["data"].cast(pa.binary()), 0
        ends = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :]
        data = np.frombuffer(cells.buffers()[2], np.uint8)
        keys, orders, sizes = (batch[name].to_numpy() for name in ("key", "order", "size"))
        while row < len(batch):
            size = int(sizes[row])
            stop = min(len(batch), row - (filled - size) // _ROW_BYTES)
            held = held or [np.empty(size, np.uint8)]
            piece = data[ends[row] : ends[stop]]
            held[0][filled : filled + len(piece)] = piece
            filled = (filled + len(piece)) % size
            if not filled:  # no name keeps the bytes alive
                yield Chunk(pickle.loads(held.pop().data), int(keys[row]), int(orders[row]))
            row = stop
