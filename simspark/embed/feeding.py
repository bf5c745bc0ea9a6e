"""Bringing the rows to the training loop: streamed to the driver, or dealt out among executors."""

import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from simspark.embed import spool
from simspark.embed.model import EmbeddingModel, Layer
from simspark.embed.training import Schedule, train
from simspark.errors import InputError
from simspark.spark.columns import column
from simspark.spark.scan import Scan, Tables

_KEY = "__simspark_order"
_SPLIT_STEPS = 1_000_003
# The driver holds one partition at a time.
_CELLS_PER_PARTITION = 8_000_000


def train_on(
    df: DataFrame, id_column: str, rows: int, model: EmbeddingModel, schedule: Schedule, validation: float
) -> tuple[list[Layer], dict[str, Any]]:
    """One shuffle orders the rows by their ids' hashes: at random, yet alike for any partitioning."""
    names = list(dict.fromkeys([id_column, *model.encoding.columns]))
    key = F.xxhash64(F.lit(schedule.seed), column(id_column).cast("string"))
    keyed = df.select(*map(column, names), key.alias(_KEY))
    if schedule.workers > 1:
        spread = keyed.repartition(schedule.workers, _KEY)
    else:
        cells = rows * (model.layout.numbers + 4 * len(model.layout.class_slots))
        spread = keyed.repartitionByRange(1 + cells // _CELLS_PER_PARTITION, _KEY)

    def pack(tables: Tables) -> Iterator[pa.RecordBatch]:
        # TorchDistributor refuses a partition that yields nothing.
        yield pa.record_batch({"piece": pa.array([b""], pa.binary())})
        for table in tables:
            # By the id alone, so that a warm start validates on rows that no earlier night trained on.
            held_out = table[_KEY].to_numpy() % _SPLIT_STEPS < validation * _SPLIT_STEPS
            yield pa.record_batch(
                {"piece": pa.array([spool.pack(model.examples(table), held_out)], pa.binary())}
            )

    ordered = spread.sortWithinPartitions(_KEY, column(id_column))
    pieces = Scan(ordered, [_KEY, *model.encoding.columns]).map(pack, "piece binary")
    if schedule.workers == 1:
        return train(model, (row.piece for row in pieces.toLocalIterator() if row.piece), schedule)

    from pyspark.ml.torch.distributor import TorchDistributor

    distributor = TorchDistributor(schedule.workers, local_mode=False, use_gpu=False)
    # The public `run` hands no data over. This is the method that Spark's own estimators use, from 3.5 on.
    outcome = distributor._train_on_dataframe(
        _train_as_worker, pieces, model, schedule, logging.getLogger("simspark").getEffectiveLevel()
    )
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def _train_as_worker(
    model: EmbeddingModel, schedule: Schedule, log_level: int
) -> tuple[list[Layer], dict[str, Any]] | InputError:
    """Runs in a process of its own on each executor, where the task has left its partition in a file."""
    from pyspark.ml.torch.distributor import SPARK_PARTITION_ARROW_DATA_FILE
    from torch import distributed

    distributed.init_process_group("gloo")
    try:
        level = log_level if distributed.get_rank() == 0 else logging.ERROR
        logging.basicConfig(stream=sys.stdout, level=level, format="%(message)s")
        with pa.OSFile(os.environ[SPARK_PARTITION_ARROW_DATA_FILE]) as file:
            pieces = (piece for batch in pa.ipc.open_stream(file) for piece in batch[0].to_pylist() if piece)
            return train(model, pieces, schedule)
    except InputError as error:
        # All workers meet it in the same step; as a result it reaches the driver without torchrun's noise.
        return error
    finally:
        distributed.destroy_process_group()
