"""Cells and reasons as people would say them. Imports nothing heavy, for the sake of `simspark show`."""

import math
from collections.abc import Mapping
from typing import Any

HAD_BEFORE = "had before"  # why a user's own item is recommended
_REASONS_LISTED, _NUMBERS_LISTED = 3, 8


def in_words(cell: object) -> str:
    """Any cell of an output, with its numbers rounded and its lists cut short."""
    if hasattr(cell, "asDict"):  # a Spark Row
        cell = cell.asDict()
    if isinstance(cell, dict):
        return reason_in_words(cell) if "expected" in cell else " ".join(map(in_words, cell.values()))
    if isinstance(cell, list):
        is_reasons = bool(cell) and isinstance(cell[0], dict | tuple)
        most, between = (_REASONS_LISTED, "; ") if is_reasons else (_NUMBERS_LISTED, ", ")
        return between.join([*map(in_words, cell[:most]), *["..."] * (len(cell) > most)])
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1e5 <= abs(cell) < 1e15 else f"{cell:.5g}"
    return "" if cell is None else str(cell)


def reason_in_words(reason: Mapping[str, Any]) -> str:
    """Such as "bedrooms 33, expected about 3"."""
    value, expected = reason["value"], reason["expected"]
    if value is None:
        return f"{reason['column']} {reason['value_text']}, expected {reason['expected_text']}"
    if value == expected:
        return f"{reason['column']} {_plain(value)}"
    # Two digits of the surprise are enough, as long as a small expected value keeps one of its own.
    gap = abs(value - expected)
    if 0 < gap < math.inf:
        finest = min(gap / 10, max(abs(expected), gap / 10_000))
        expected = round(expected, -math.floor(math.log10(finest))) + 0.0
    return f"{reason['column']} {_plain(value)}, expected about {_plain(expected)}"


def _plain(value: float) -> str:
    # Without a separator, years stay years.
    return f"{value:,.12g}" if abs(value) >= 10_000 else f"{value:.12g}"
