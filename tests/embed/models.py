"""Models built and trained without Spark."""

from dataclasses import replace

import numpy as np

from simspark.embed import spool
from simspark.embed.layout import Layout
from simspark.embed.model import EmbeddingModel
from tests.features.tables import fitted, towns


def untrained(table, specs, labels=(), hidden=(8,), dimensions=3, min_count=1):
    layout = Layout(fitted(table, specs, towns(), min_count=min_count))
    numbers = layout.raw_numbers(layout.encoding.encode(table))
    scaling = (np.nanmean(numbers, axis=0), layout.spreads(np.nanvar(numbers, axis=0)))
    return EmbeddingModel(layout.encoding, list(labels), list(hidden), dimensions, *scaling).initialized(0)


def trained(model, table, pieces=1, **settings):
    from simspark.embed.training import Schedule, train

    examples, held_out = model.examples(table), np.arange(table.num_rows) % 5 == 0
    parts = np.array_split(np.arange(table.num_rows), pieces)
    schedule = replace(Schedule(epochs=15, patience=3, batch_size=64, learning_rate=0.01, seed=0), **settings)
    layers, record = train(model, [spool.pack(examples[part], held_out[part]) for part in parts], schedule)
    return replace(model, layers=layers), record
