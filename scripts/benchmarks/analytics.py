"""A seeded table of numbers for `stats` and `outliers`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench

_ROW_GROUP = 250_000
_STRAY_EVERY = 50


def measurements(bench: Bench, rows: int, columns: int, precision: type = np.float64) -> Path:
    """Correlated Gaussian columns x0, x1, ... in which every 50th row is a stray."""
    path = bench.folder / f"measurements-{rows}x{columns}.parquet"
    if not path.exists():
        rng = np.random.default_rng(0)
        mixing = np.eye(columns) + rng.normal(size=(columns, columns)) / (2 * columns**0.5)
        schema = pa.schema([(f"x{at}", pa.from_numpy_dtype(precision)) for at in range(columns)])
        with pq.ParquetWriter(unfinished := path.with_suffix(".part"), schema) as writer:
            for start in range(0, rows, _ROW_GROUP):
                block = rng.normal(size=(columns, min(_ROW_GROUP, rows - start)))
                block[:, ::_STRAY_EVERY] += 4
                writer.write_table(pa.table(list((mixing @ block).astype(precision)), schema=schema))
        unfinished.rename(path)
    return path
