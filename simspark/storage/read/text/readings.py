"""The ways to read a column of text cells: as text, ids, whole numbers, decimals or truth values."""

import pyarrow as pa
import pyarrow.compute as pc

from simspark.numerics.cells import MISSING_TEXT, Cells, without_missing
from simspark.storage.read.doubtful_ids import WHOLE_AS_FLOAT


def number_pattern(decimal: str) -> str:
    groups = "[" + ("," if decimal == "." else ".") + " '\xa0\u202f]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+)"
    return rf"(?i)^[+-]?(({digits}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def as_text(cells: Cells, missing: tuple[str, ...] = MISSING_TEXT) -> Cells:
    return pc.if_else(pc.is_in(cells, pa.array(missing)), None, cells)


def as_id(cells: Cells, drops_point: bool) -> Cells:
    """pandas writes 10 as 10.0 once a column has an empty cell."""
    cells = pc.replace_substring(cells, "\xa0", " ")
    return pc.replace_substring_regex(cells, WHOLE_AS_FLOAT, r"\1") if drops_point else cells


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
    return pc.if_else(pc.match_substring_regex(cells, number_pattern(decimal)), own, other).cast(pa.float64())


def _with_mark(cells: Cells, decimal: str) -> Cells:
    return pc.replace_substring(pc.replace_substring_regex(cells, f"[^[:alnum:]{decimal}+-]", ""), ",", ".")
