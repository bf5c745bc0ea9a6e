"""The ways to read a column of text cells: as text, whole numbers, decimals, truth values or times."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simspark.numerics.cells import MISSING_TEXT, Cells, without_missing

TIMESTAMP = pa.timestamp("us", "UTC")

_WHOLE = r"^[+-]?\d{1,18}$"
_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4})\b"
_SHORT_YEAR = r"^(\d{1,2}[./]\d{1,2}[./])(\d\d)($|\s)"


def _number_pattern(decimal: str) -> str:
    groups = "[" + ("," if decimal == "." else ".") + " '\xa0\u202f]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+)"
    return rf"(?i)^[+-]?(({digits}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def as_text(cells: Cells, na_is_a_code: bool) -> Cells:
    missing = MISSING_TEXT if na_is_a_code else (*MISSING_TEXT, "NA")
    return pc.if_else(pc.is_in(cells, pa.array(missing)), None, cells)


def as_spelled(cells: Cells) -> Cells:
    return pc.if_else(pc.equal(cells, ""), None, cells)


def as_whole(cells: Cells) -> Cells:
    return pc.utf8_ltrim(without_missing(cells), "+").cast(pa.int64())


def as_truth(cells: Cells) -> Cells:
    return pc.equal(pc.utf8_lower(without_missing(cells)), "true")


def as_number(cells: Cells, decimal: str) -> Cells:
    """Cells that read both ways take this decimal mark; the others, the one that fits."""
    cells = without_missing(cells)
    if decimal == "." and not pc.any(pc.match_substring_regex(cells, "[^0-9.eE+-]|\\..*\\.")).as_py():
        return cells.cast(pa.float64())
    own, other = (_with_mark(cells, mark) for mark in (decimal, "," if decimal == "." else "."))
    return pc.if_else(pc.match_substring_regex(cells, _number_pattern(decimal)), own, other).cast(
        pa.float64()
    )


def _with_mark(cells: Cells, decimal: str) -> Cells:
    return pc.replace_substring(pc.replace_substring_regex(cells, f"[^[:alnum:]{decimal}+-]", ""), ",", ".")


def as_time(cells: Cells, order: str) -> pa.Array:
    """UTC unless a cell names its offset; null where a cell is no date."""
    encoded = pc.dictionary_encode(without_missing(cells))
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    text = pc.replace_substring_regex(
        encoded.dictionary, r"^(\d{1,2}[./]\d{1,2}[./])([7-9]\d)($|\s)", r"\119\2\3"
    )
    text = pc.replace_substring_regex(text, _SHORT_YEAR, r"\120\2\3")
    text = pc.replace_substring_regex(text, _DAY_AND_MONTH, r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2")
    series = text.to_pandas()
    # Without a year and something beside it, pandas would make up the rest.
    series = series.where(series.str.contains(r"\d{4}") & (series.str.len() >= 8))
    times = pd.to_datetime(series, format="ISO8601", utc=True, errors="coerce")
    if (in_words := times.isna() & series.str.contains("[A-Za-z]{2}", na=False)).any():
        times[in_words] = pd.to_datetime(series[in_words], format="mixed", utc=True, errors="coerce")
    return pa.Array.from_pandas(times).cast(TIMESTAMP, safe=False).take(encoded.indices)


def number_traits(cells: Cells) -> Iterator[tuple[str, Cells]]:
    """Masks over distinct, present cells, which together settle how a column is read."""
    yield "not whole", pc.invert(pc.match_substring_regex(cells, _WHOLE))
    yield "code", pc.match_substring_regex(cells, r"^(0\d+|\d{19,})$")
    yield "not truth", pc.invert(pc.is_in(pc.utf8_lower(cells), pa.array(["true", "false"])))
    point, comma = (pc.match_substring_regex(cells, _number_pattern(mark)) for mark in ".,")
    yield "number", pc.or_(point, comma)
    yield "not number", pc.invert(pc.or_(point, comma))
    yield "only .", pc.and_not(point, comma)
    yield "only ,", pc.and_not(comma, point)
    for mark in ".,":
        yield f"either {mark}", pc.and_(pc.and_(point, comma), pc.match_substring(cells, mark))


def is_respelled(cells: Cells) -> Cells:
    """Numbers that would not be written back as they are, such as 1.10, +7 or 1,500."""
    plain = r"(?i)^(-?(0|[1-9]\d*)(\.0|\.\d{0,20}[1-9])?|-?\d(\.\d*[1-9])?e[+-]\d\d+|true|false)$"
    return pc.invert(pc.match_substring_regex(cells, plain))


def is_day_and_month(cells: Cells) -> Cells:
    """Dates that do not sort as text."""
    return pc.match_substring_regex(cells, f"{_DAY_AND_MONTH}|{_SHORT_YEAR}")


def time_traits(cells: Cells) -> Iterator[tuple[str, Cells]]:
    yield "not yyyymmdd", pc.invert(pc.match_substring_regex(cells, r"^(19|20)\d\d[01]\d[0-3]\d(\d{6})?$"))
    yield "not five digits", pc.invert(pc.match_substring_regex(cells, r"^\d{5}([.,]\d*)?$"))
    is_epoch = pc.match_substring_regex(cells, r"^-?(\d{1,7}|\d{9,13})(\.\d*)?$")
    yield "epoch", is_epoch
    dates = cells.filter(pc.invert(is_epoch))
    if len(dates) == len(cells):
        day_first, month_first = as_time(dates, "dmy"), as_time(dates, "mdy")
        yield "not date", pc.and_(pc.is_null(day_first), pc.is_null(month_first))
        yield "not dmy", pc.is_null(day_first)
        # Dates with dots have the day first wherever they are written.
        yield "not mdy", pc.or_(pc.is_null(month_first), pc.match_substring_regex(cells, r"^\d\d?\.\d\d?\."))
        yield "either order", pc.not_equal(day_first, month_first)
