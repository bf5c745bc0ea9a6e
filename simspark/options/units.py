"""Amounts that are written with a unit, and the date that options default to."""

import datetime
import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field


def today() -> datetime.date:
    """Days begin in UTC, wherever the job runs."""
    return datetime.datetime.now(datetime.UTC).date()


def _with_units(units: Mapping[str, float], example: str) -> BeforeValidator:
    def convert(text: object) -> object:
        if not isinstance(text, str):
            return text
        written = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]*)\s*", text.lower())
        if not written or written[2] not in units:
            raise ValueError(f"write it like {example}")
        return float(written[1]) * units[written[2]]

    return BeforeValidator(convert)


_MEBIBYTES = {
    letter + ending: size
    for letter, size in {"k": 2**-10, "m": 1, "g": 2**10}.items()
    for ending in ("", "b", "ib")
} | {"": 1}
_DAYS = {"": 1, "h": 1 / 24, "d": 1, "w": 7}

Mebibytes = Annotated[float, Field(gt=0), _with_units(_MEBIBYTES, "2g or 512m")]
Days = Annotated[float, Field(gt=0), _with_units(_DAYS, "30, 30d, 12h or 2w")]
