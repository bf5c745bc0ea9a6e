"""Cells to numbers: the one place that says what is a number and what is missing."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError

Cells: TypeAlias = pa.Array | pa.ChunkedArray

# As spelled here, which only programs do: in a column of names, `None`, `Nan` and `NA` may be meant.
MISSING_TEXT = ("", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N")
# In any case.
_MISSING_NUMBERS = sorted({spelling.lower() for spelling in MISSING_TEXT} | {"na", "none"})
_LIKE_A_DATE = r"^\s*(\d{4}-\d|\d{8}T|\d+[./]\d+[./]\d{2,4}\b)"
# A vector as text: what stands around its numbers, and between them. NumPy prints them with spaces alone.
AROUND_VECTOR, WITHIN_VECTOR = r"^[\s\[({]+|[\s\])},]+$", r"\s*[,;]\s*|\s+"


def without_missing(cells: Cells) -> Cells:
    """Text cells, with null for each usual spelling of a missing number."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(_MISSING_NUMBERS)), None, cells)


def to_numbers(cells: Cells, column: str) -> np.ndarray:
    """Float64 values, NaN where missing. Infinities and other text are errors that name the column."""
    if _is_text(cells):
        cells = without_missing(pc.utf8_trim_whitespace(cells))
    try:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Column {column!r} must hold numbers: {error}") from None
    if np.isinf(values).any():
        raise InputError(f"Column {column!r} holds an infinite value. Drop such rows with --where.")
    return values


def refuse_no_data_mark(extreme: float, column: str) -> None:
    """Rasters and C programs mark no data with the largest float, of either width. It would set any scale."""
    if abs(extreme) > 8e307 or 3.4e38 <= abs(extreme) <= 3.403e38:
        raise dwarfing(extreme, column)


def dwarfing(value: float, column: str) -> InputError:
    return InputError(
        f"Column {column!r} holds {value:.3g}, beside which all its other values are alike. "
        "If it stands for a missing value, drop such rows with --where."
    )


def to_matrix(table: pa.Table, columns: list[str]) -> np.ndarray:
    """The columns as a (rows, columns) float64 array in column-major order."""
    matrix = np.empty((table.num_rows, len(columns)), order="F")
    for position, column in enumerate(columns):
        matrix[:, position] = to_numbers(table[column], column)
    return matrix


def to_seconds(cells: Cells, column: str) -> np.ndarray:
    """Dates, timestamps, ISO text or epoch times as float64 seconds since 1970, NaN where missing.

    Each number shows its unit by its size: 1e11 is the year 5138 in seconds, and 1973 in milliseconds.
    """
    values = to_amounts(cells, column)
    if pa.types.is_temporal(cells.type):
        return values
    if (dates := _compact_dates(values)) is not None:
        return to_amounts(dates, column)
    milli_micro_nano = [1e11, 1e14, 1e17]
    return values / 1000.0 ** np.digitize(np.abs(values), milli_micro_nano)


def to_amounts(cells: Cells, column: str) -> np.ndarray:
    """Numbers as they are, and dates, timestamps or ISO text as seconds since 1970; NaN where missing."""
    if _is_text(cells) and pc.any(pc.match_substring_regex(cells, _LIKE_A_DATE)).as_py():
        cells = _iso_times(without_missing(pc.utf8_trim_whitespace(cells)), column)
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(cells.type):
        micros = cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(pa.int64())
        return to_numbers(micros, column) / 1e6
    return to_numbers(cells, column)


def _compact_dates(values: np.ndarray) -> pa.Array | None:
    """The numbers as times, if all of them read like 20240131 or like 20240131235959."""
    present = values[~np.isnan(values)]
    for scale, pattern in ((1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")):
        if len(present) and present.min() > 19e6 * scale and present.max() < 21e6 * scale:
            digits = pa.array(values, from_pandas=True).dictionary_encode()
            text = digits.dictionary.cast(pa.int64(), safe=False).cast(pa.string())
            times = pc.strptime(text, pattern, "s", error_is_null=True)
            if not (times.null_count or (present % 1).any()):
                return times.take(digits.indices)
    return None


def _is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _iso_times(cells: Cells, column: str) -> pa.Array:
    import pandas as pd

    text = cells.to_pandas()
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if len(faults := text[times.isna() & text.notna()]):
        raise InputError(
            f"Column {column!r} must hold dates such as 2024-01-31, and holds {faults.iloc[0]!r}."
        )
    return pa.Array.from_pandas(times)
