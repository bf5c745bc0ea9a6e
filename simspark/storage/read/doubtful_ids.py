"""What pandas and spreadsheets do to ids."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from simspark.names import counted
from simspark.numerics.cells import Cells

log = logging.getLogger(__name__)

_MOST_IDS = 200_000


def doubtful_ids(*parts: Cells) -> pa.Array:
    """The distinct ids that are more than digits, up to a limit, and one of those that are not."""
    distinct = pc.unique(pa.chunked_array(parts)).drop_null()
    is_whole = pc.ascii_is_decimal(distinct)
    return pa.concat_arrays([distinct.filter(is_whole)[:1], distinct.filter(pc.invert(is_whole))[:_MOST_IDS]])


def warn_of_damaged_ids(column: str, ids: pa.Array) -> None:
    def like(pattern: str) -> list[str]:
        return ids.filter(pc.match_substring_regex(ids, pattern))[:1].to_pylist()

    for cell in like(r"^\d([.,]\d+E\+?|E\+)\d\d$") + like(r"^\d[.,]\d+e\+\d\d$"):
        log.warning(
            "Column %r holds %r: that id has lost its last digits, as a spreadsheet shortens long numbers, "
            "and different ids have become one. Export the column as text.",
            *(column, cell),
        )
    # Sizes such as 1.0 and 1.5 are meant.
    for cell in like(r"^-?\d+[.,]0+$") if like(r"^\d+$") or not like(r"^-?\d+[.,]\d*[1-9]") else ():
        log.warning(
            "Column %r holds %r, which is another id than %r. pandas writes whole numbers so once a cell "
            "is empty: save the column as text or Int64.",
            *(column, cell, cell.rstrip("0")[:-1]),
        )
    for cell in like(r"^\[.*,.*\]$"):
        log.warning(
            "Column %r holds %r, which counts as one id. If it lists several, save the table as Parquet or "
            "JSON, which have arrays.",
            *(column, cell[:80]),
        )
    alike = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(ids, "NFKC")))
    counts = pc.value_counts(alike)
    if len(twins := counts.field(0).filter(pc.greater(counts.field(1), 1))):
        one, other, *_ = sorted(ids.filter(pc.equal(alike, pc.min(twins))).to_pylist())
        log.warning(
            "Column %r holds %a and %a, which differ only in case, spaces or Unicode form, and count as two "
            "ids. It has %s like this. If they are one, spell it one way.",
            *(column, one, other, counted(len(twins), "case")),
        )
