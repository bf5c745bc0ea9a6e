"""Learned embeddings of a mixed table's rows."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.command.result import Computed, Result, Review
from simspark.embed import planning
from simspark.embed.ids import one_row_per_id
from simspark.embed.loading import load_model, require_extra
from simspark.embed.model import EmbeddingModel
from simspark.embed.options import EmbedOptions
from simspark.errors import InputError
from simspark.features.fitting import vectors_as_arrays
from simspark.options.base import named
from simspark.spark.cluster import is_classic, task_slots
from simspark.spark.columns import resolve
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table
from simspark.storage.outputs import StoredOutput

log = logging.getLogger(__name__)

_COLD_RATE = 0.005
_WARM_RATE = 0.0002
_ROWS_PER_FORWARD_PASS = 8192


@dataclass(eq=False, repr=False)
class EmbedResult(Result):
    table: DataFrame  # id, embedding
    model: EmbeddingModel
    features: dict[str, dict[str, Any]]  # each feature's settings, and its missing and unknown cells
    training: dict[str, Any] | None  # epochs and each feature's loss; None with `model`


def compute(source: Table, options: EmbedOptions) -> EmbedResult:
    require_extra(training=options.model is None)
    if isinstance(options.warm_start, StoredOutput) and not options.warm_start.exists:
        log.warning("There is no earlier output at %s, so training starts cold.", options.warm_start.path)
        options = options.model_copy(update={"warm_start": None})
    given = filter(options.given, ("model", "warm_start"))
    options = options.model_copy(update={name: load_model(name, getattr(options, name)) for name in given})
    _check_workers(source, options.workers)
    source = vectors_as_arrays(source)
    own = resolve(source, named(options.id, options.time))
    if options.model is not None:
        model, fitted = planning.for_new_rows(source, options.model, options)
    elif options.warm_start is not None:
        model, fitted = planning.warm_start(source, options.warm_start, options)
    else:
        model, fitted = planning.cold_start(source, options)
    id_column = own[options.id]
    source, counts = one_row_per_id(source, id_column, own.get(options.time or ""), model.encoding.columns)
    training = None
    if options.model is None:
        model, training = _trained(source, id_column, counts["items"], model, options)
    table = _embedded(source, id_column, model.without_labels())
    model, counts = options.model or model, {"input_rows": fitted.rows, **counts}
    headline = f"{counts['items']:,} rows have an embedding of {model.dimensions} numbers."
    details = {"features": fitted.report} | ({"training": training} if training else {})
    computed = Computed(
        {"": table}, counts, headline, {"": counts["items"]}, details, lambda _: Review(model.files())
    )
    return EmbedResult(computed, table, model, fitted.report, training)


def _check_workers(table: Table, workers: int) -> None:
    if workers > 1 and is_classic(table.spark) and workers > (slots := task_slots(table.spark)):
        raise InputError(
            f"--workers is {workers}, but Spark runs {slots} tasks at once, and all workers must. Lower it."
        )


def _trained(
    table: Table, id_column: str, rows: int, model: EmbeddingModel, options: EmbedOptions
) -> tuple[EmbeddingModel, dict[str, Any]]:
    # These import PyTorch, which `model` does without.
    from simspark.embed.feeding import train_on
    from simspark.embed.training import Schedule

    warm = options.warm_start is not None
    rate = options.learning_rate or (_WARM_RATE if warm else _COLD_RATE)
    schedule = Schedule(
        options.epochs, options.patience, options.batch_size, rate, options.seed, options.workers
    )
    network = "predictor" if model.labels else "autoencoder"
    widths = [len(model.layers[0][0]), *(len(biases) for _, biases in model.layers)]
    log.info("Training the %s (%s) on %s rows.", network, "-".join(map(str, widths)), f"{rows:,}")
    layers, record = train_on(table.df, id_column, rows, model, schedule, options.validation)
    start = "warm" if warm else "cold"
    return replace(model, layers=layers), {"network": network, "layers": widths, "start": start, **record}


def _embedded(source: Table, id_column: str, model: EmbeddingModel) -> DataFrame:
    def embed(tables: Tables) -> Iterator[pa.RecordBatch]:
        for table in tables:
            for start in range(0, table.num_rows, _ROWS_PER_FORWARD_PASS):
                rows = table.slice(start, _ROWS_PER_FORWARD_PASS)
                vectors = model.embed(rows)
                offsets = np.arange(0, vectors.size + 1, model.dimensions, dtype=np.int32)
                embeddings = pa.ListArray.from_arrays(offsets, vectors.ravel())
                yield pa.record_batch({"id": rows[id_column].combine_chunks(), "embedding": embeddings})

    schema = (
        T.StructType()
        .add("id", source.schema[id_column].dataType)
        .add("embedding", T.ArrayType(T.FloatType()))
    )
    return Scan(source, [id_column, *model.encoding.columns]).map(embed, schema)
