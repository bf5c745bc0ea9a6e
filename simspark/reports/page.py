"""Filling a report's template. Everything that is not a chart is escaped."""

import base64
import datetime
import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from simspark.options.describing import as_flags
from simspark.reports.columns import histograms, median, most_correlated
from simspark.reports.words import in_words

if TYPE_CHECKING:
    from simspark.numerics.columns import ColumnSummary


def number(value: float | None, digits: int = 4) -> str:
    """For reading: whole numbers in full, others to a few digits, and a dash for none."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if math.isinf(value):
        return "\N{INFINITY}"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0:,.{digits}g}"


def in_units(value: float | None, column: "ColumnSummary") -> str:
    """To three digits of its column's spread. Years, codes and ids go without thousands separators."""
    spread = column.shape.std
    if value is None or not spread or not 1e-6 < spread < 1e15:
        return number(None) if value is None else f"{value + 0:.7g}"
    decimals = max(0, 2 - math.floor(math.log10(spread)))
    separator = "," if spread >= 10_000 and not column.is_id else ""
    return f"{round(value, decimals) + 0:{separator}.15g}"


def percent(share: float) -> str:
    """Nearly all is not shown as all."""
    return f"{number(100 * (min(share, 0.999) if share < 1 else share), 3)}%"


def reasons_of_pair(reasons: Iterable[Mapping[str, Any] | str]) -> str:
    """The words that two items share, or else the two features in which they differ most."""
    features = [reason for reason in reasons if not isinstance(reason, str)]
    words = [reason for reason in reasons if isinstance(reason, str)]
    words += [word for reason in features if reason.get("words") is not None for word in reason["words"]]
    differing = [reason["feature"] for reason in features if reason["distance"]][:2]
    return f"share {', '.join(words)}" if words else f"differ in {', '.join(differing)}" if differing else ""


def clipped(text: object, length: int = 80) -> str:
    """Users' text at a length that keeps the page small."""
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def cell(value: object, length: int = 40) -> str:
    """A user's cell as it would be typed. Separators would spoil years and codes."""
    if isinstance(value, float):
        value = None if math.isnan(value) else f"{value:.0f}" if 1e7 <= abs(value) < 1e15 else f"{value:.7g}"
    if isinstance(value, datetime.datetime):
        value = str(value).removesuffix("+00:00").removesuffix(" 00:00:00")
    return "" if value is None else clipped(value, length)


def without(warnings: Iterable[str], said: Iterable[str]) -> list[str]:
    """Those that repeat nothing that the verdict has said."""
    return [warning for warning in warnings if not any(each in warning for each in said)]


def script(name: str) -> dict[str, Markup]:
    """One of our scripts, with the hash by which the page's content policy lets it, and no other, run."""
    text = (files("simspark.reports") / "templates" / name).read_text()
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": Markup(f"sha256-{digest}")}


_TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader("simspark.reports"), PackageLoader("simspark", ".")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = (as_flags, cell, clipped, histograms, in_units, in_words, median, number, percent, reasons_of_pair)
_TEMPLATES.filters.update({each.__name__: each for each in (*_FILTERS, without)})
_TEMPLATES.globals.update(most_correlated=most_correlated)


def as_approved(report: bytes, when: str) -> bytes:
    """The report of a held output, with another verdict. Users' text is escaped, and so holds no comment."""
    words = f"Held back by a gate, then approved and published on {when[:10]}."
    verdict = f'<div id="gates" class="verdict approved"><b>{words}</b>'
    return re.sub(rb"(?s)<!--verdict-->.*?<!--/verdict-->", verdict.encode(), report, count=1)


def fill(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def render(template: str, manifest: Mapping[str, Any], **values: object) -> bytes:
    """A template that extends `page.html`, whose verdicts, warnings and footer come from the manifest."""
    return fill(template, manifest=manifest, **values).encode()
