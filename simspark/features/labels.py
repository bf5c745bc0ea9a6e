"""Cells as labels: the text by which categories, members of sets, codes and colours are compared."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.numerics.cells import MISSING_TEXT, Cells


def is_list(data_type: pa.DataType) -> bool:
    return pa.types.is_list(data_type) or pa.types.is_large_list(data_type)


def whole(cells: Cells) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def to_labels(cells: Cells, column: str, levels: Sequence[str] = ()) -> pa.Array:
    """Trimmed text, null where missing; 7 and 7.0 are one label. A listed level is never missing."""
    if pa.types.is_floating(cells.type):
        cells = pc.add(cells, pa.scalar(0, cells.type))  # -0.0 is 0.0
    try:
        text = pc.utf8_trim_whitespace(whole(cells).cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"Column {column!r} holds {cells.type}, but its feature takes one value a row. "
            "Use the type set or vector for an array."
        ) from None
    missing = [spelling for spelling in MISSING_TEXT if spelling not in levels]
    return pc.if_else(pc.is_in(text, pa.array(missing, pa.string())), None, text)


def to_members(cells: Cells, column: str, separator: str) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """Sets as (row of each member, its label, whether each row has a set), without repeats in a row.

    A null or `N/A` is no set at all. An empty array or an empty text is the empty set.
    """
    lists = whole(cells)
    if is_list(lists.type):
        known = lists.is_valid()
    else:
        text = to_labels(lists, column, levels=[""])
        lists, known = pc.split_pattern(text, separator), text.is_valid()
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())
    members = pa.table({"row": rows, "label": to_labels(lists.flatten(), column)}).drop_null()
    members = members.group_by(["row", "label"], use_threads=False).aggregate([])
    return members["row"].to_numpy(), whole(members["label"]), known.to_numpy(zero_copy_only=False)


def count_labels(labels: pa.Array) -> Counter[str]:
    counted = pc.value_counts(labels.drop_null())
    return Counter(dict(zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True)))


def look_up(labels: pa.Array, find: Callable[[str], Sequence[float] | None], width: int) -> np.ndarray:
    """The numbers that each label stands for, NaN where there are none. Each distinct label is asked once."""
    coded = labels.dictionary_encode()
    nothing = [np.nan] * width
    found = np.array([*(find(label) or nothing for label in coded.dictionary.to_pylist()), nothing], float)
    return found[coded.indices.fill_null(-1).to_numpy()]
