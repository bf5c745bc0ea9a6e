"""Filling a report's template. Everything that is not a chart is escaped."""

import math
from collections.abc import Mapping
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from simspark.reports.words import in_words


def number(value: float | None, digits: int = 4) -> str:
    """For reading: whole numbers in full, others to a few digits, and a dash for none."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if math.isinf(value):
        return "\N{INFINITY}"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0:,.{digits}g}"


def percent(share: float) -> str:
    return f"{number(100 * share, 3)}%"


def clipped(text: object, length: int = 80) -> str:
    """Users' text at a length that keeps the page small."""
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


_TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader("simspark.reports"), PackageLoader("simspark", "commands")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(number=number, percent=percent, clipped=clipped, in_words=in_words)


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def render(template: str, manifest: Mapping[str, Any], **values: Any) -> bytes:
    """A template that extends `page.html`, whose verdicts, warnings and footer come from the manifest."""
    return fill(template, manifest=manifest, **values).encode()
