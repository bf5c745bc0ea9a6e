"""Tables on standard output."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from simspark.logs import printable
from simspark.reports.words import in_words

_UNWRAPPED = 10_000


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", stderr: bool = False
) -> None:
    """Cells are shown as text, never read as markup or terminal codes."""
    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        is_number = any(isinstance(row[position], int | float) for row in listed)
        table.add_column(_text(name), justify="right" if is_number else "left", overflow="fold")
    for row in listed:
        table.add_row(*(_text(in_words(cell)) for cell in row))
    console = Console(stderr=stderr)
    if not console.is_terminal:  # one line per row, for grep and for logs
        console.width = _UNWRAPPED
    if title:
        console.print(_text(title), style="bold")
    if header:
        console.print(table)


def _text(text: str) -> Text:
    return Text(printable(text).replace("\n", " "))
