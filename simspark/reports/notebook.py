"""How results and outputs show themselves in a notebook."""

import html
from collections.abc import Mapping

from pyspark.sql import DataFrame

from simspark.reports.page import fill

_ROWS = 10


def result_html(
    headline: str,
    tables: Mapping[str, DataFrame],
    counts: Mapping[str, int],
    plan: Mapping[str, object] | None,
    warnings: list[str],
) -> str:
    heads = {name: (table.columns, table.head(_ROWS)) for name, table in tables.items()}
    return fill("notebook.html", headline=headline, heads=heads, counts=counts, plan=plan, warnings=warnings)


def report_html(report: str) -> str:
    """In a frame of its own, so that its styles stay out of the notebook."""
    page = html.escape(report)
    return f'<iframe sandbox="allow-scripts" srcdoc="{page}" width="100%" height="640"></iframe>'
