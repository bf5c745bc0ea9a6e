"""Hashes that are the same in every process. They route, order and sample rows; they never stand for ids."""

import numpy as np
import pyarrow as pa
from pandas.util import hash_array


def scramble(bits: np.ndarray) -> np.ndarray:
    """Spread unsigned 64-bit integers evenly, one to one."""
    return hash_array(bits, categorize=False)


def hash_rows(table: pa.Table, seed: int = 0) -> np.ndarray:
    """An unsigned 64-bit hash of each row's cells."""
    hashes = scramble(np.full(table.num_rows, seed + 1, np.uint64))
    for column in table.columns:
        hashes = scramble(hashes + _hash_cells(column))
    return hashes


def _hash_cells(column: pa.ChunkedArray) -> np.ndarray:
    # Nulls are filled so that a cell's hash does not depend on whether its batch holds any.
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return scramble(column.cast(pa.int64()).fill_null(0).to_numpy().view(np.uint64))
    if pa.types.is_floating(column.type):
        values = column.cast(pa.float64()).to_numpy()
        return scramble(np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64))
    if not (pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)):
        column = column.cast(pa.large_string())
    return hash_array(column.cast(pa.large_binary()).fill_null(b"").to_numpy(), categorize=False)
