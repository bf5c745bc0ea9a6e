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
TIMESTAMP = pa.timestamp("us", "UTC")
DAY_AND_MONTH = r"^\d\d?([./-]\d\d?[./-]\d{4}\b|[./]\d\d?[./]\d\d($|\s))"
# Without a year and something beside it, pandas would make up the rest.
_HAS_YEAR_AND_MONTH = r"^\d{8}($|T| )|\d{4}[-./ ]\w|[A-Za-z].*\d{4}"
_COMPACT = {r"^(\d{8})(\d{4}|\d{6})$": r"\1T\2"}
_CENTURIES = {
    r"^(\d\d?[./]\d\d?[./])([7-9]\d)($|\s)": r"\119\2\3",
    r"^(\d\d?[./]\d\d?[./])(\d\d)($|\s)": r"\120\2\3",
}
_YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-](\d{4})\b"
_AS_ISO = {
    None: _COMPACT,
    "dmy": {**_COMPACT, **_CENTURIES, _YEAR_LAST: r"\3-\2-\1"},
    "mdy": {**_COMPACT, **_CENTURIES, _YEAR_LAST: r"\3-\1-\2"},
}
# A vector as text: what stands around its numbers, and between them. NumPy prints them with spaces alone.
AROUND_VECTOR, WITHIN_VECTOR = r"^[\s\[({]+|[\s\])},]+$", r"\s*[,;]\s*|\s+"


def without_missing(cells: Cells) -> Cells:
    """Text cells, with null for each usual spelling of a missing number."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(_MISSING_NUMBERS)), None, cells)


def to_numbers(cells: Cells, column: str) -> np.ndarray:
    """Float64 values, NaN where missing. Infinities and other text are errors that name the column."""
    if is_text(cells):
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


def to_amounts(cells: Cells, column: str) -> np.ndarray:
    """Numbers as they are, and dates, timestamps or ISO text as seconds since 1970; NaN where missing."""
    if is_text(cells) and pc.any(pc.match_substring_regex(cells, _LIKE_A_DATE)).as_py():
        text = without_missing(pc.utf8_trim_whitespace(cells))
        cells = parse_times(text)
        if len(faults := text.filter(pc.is_null(cells)).drop_null()):
            raise InputError(
                f"Column {column!r} must hold dates such as 2024-01-31, and holds {faults[0].as_py()!r}."
            )
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(cells.type):
        micros = cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(pa.int64())
        return to_numbers(micros, column) / 1e6
    return to_numbers(cells, column)


def is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def parse_times(cells: Cells, order: str | None = None) -> pa.Array:
    """Text as timestamps, in UTC unless a cell names its offset; null where a cell is no date.

    A date such as 01/02/2024 is one only under an `order`, dmy or mdy.
    """
    import pandas as pd

    encoded = pc.dictionary_encode(cells)
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    text = encoded.dictionary
    for pattern, iso in _AS_ISO[order].items():
        text = pc.replace_substring_regex(text, pattern, iso)
    is_date = pc.match_substring_regex(text, _HAS_YEAR_AND_MONTH)
    is_date = pc.and_not(is_date, pc.match_substring_regex(text, DAY_AND_MONTH))
    series = pc.if_else(is_date, text, None).to_pandas()
    times = pd.to_datetime(series, format="ISO8601", utc=True, errors="coerce")
    in_words = series[times.isna() & series.notna()]
    if len(in_words := in_words[in_words.str.contains("[A-Za-z]{2}")]):
        times[in_words.index] = pd.to_datetime(in_words, format="mixed", utc=True, errors="coerce")
    return pa.Array.from_pandas(times).cast(TIMESTAMP, safe=False).take(encoded.indices)
