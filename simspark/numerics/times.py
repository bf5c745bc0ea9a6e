"""What a --time column means. All of its cells vote on that, so no one cell or batch can change it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.numerics.cells import Cells, is_text, parse_times, to_amounts, to_numbers, without_missing

# Below this, which is 1973 in seconds, a number may count steps, days or anything else.
_LEAST_EPOCH = 1e8
# 1e11 is the year 5138 in seconds, and 1973 in milliseconds.
_MILLI_MICRO_NANO = [1e11, 1e14, 1e17]
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# What databases write where they have no date.
_NO_DATE_TEXT, _NO_DATE_NUMBERS = r"^(0000|0001|9999)-\d\d-\d\d", [0, -1, 99991231, 99991231235959]
_MOST_MISFITS = 0.01


@dataclass(frozen=True)
class TimeColumn:
    name: str
    # `order`: numbers that only put the rows in order, so that any of them will do.
    meaning: Literal["dates", "epoch", "order"] = "dates"
    horizon: float = field(default_factory=lambda: _horizon())  # fixed once, for all tasks


def _horizon() -> float:
    """A later time is a mistake. Clocks, zones and dates without an hour may be a day ahead."""
    return time.time() + 2 * 86_400


def to_seconds(cells: Cells, column: TimeColumn) -> np.ndarray:
    """Float64 seconds since 1970; NaN where a cell is missing, does not fit or lies in the future."""
    seconds = _seconds(cells, column)
    is_ahead = (seconds > column.horizon) & (column.meaning != "order")
    return np.where(is_ahead, np.nan, seconds) if is_ahead.any() else seconds


def _seconds(cells: Cells, column: TimeColumn) -> np.ndarray:
    if pa.types.is_temporal(cells.type):
        return to_amounts(cells, column.name)
    numbers, text = _numbers_and_text(cells, column.name)
    if column.meaning == "dates":
        compact = _compact_dates(numbers)
        return compact if text is None else np.fmax(compact, to_amounts(parse_times(text), column.name))
    if column.meaning == "order":
        return numbers
    is_epoch = (numbers >= _LEAST_EPOCH) & ~np.isin(numbers, _NO_DATE_NUMBERS)
    return _in_seconds(np.where(is_epoch, numbers, np.nan))


def _in_seconds(numbers: np.ndarray) -> np.ndarray:
    return numbers / (1000.0 ** np.arange(4))[np.digitize(np.abs(numbers), _MILLI_MICRO_NANO)]


@dataclass
class TimeVotes:
    """The rows of each form, with an example. Those of separate batches add up."""

    rows: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    past_epochs: int = 0

    @classmethod
    def of(
        cls, cells: Cells, name: str, rows: np.ndarray | None = None, orders: Sequence[str | None] = (None,)
    ) -> "TimeVotes":
        """Each cell may stand for several `rows`. `orders` are those in which 01/02/2024 is a date."""
        numbers, text = _numbers_and_text(cells, name)
        has_vote = ~np.isnan(numbers) & ~np.isin(numbers, _NO_DATE_NUMBERS)
        is_compact = ~np.isnan(_compact_dates(numbers))
        forms = {
            "compact date": is_compact,
            "epoch": has_vote & ~is_compact & (numbers >= _LEAST_EPOCH),
            "small number": has_vote & ~is_compact & (numbers < _LEAST_EPOCH),
        }
        if text is not None:
            is_date = np.any([_is_present(parse_times(text, order)) for order in orders], axis=0)
            forms |= {"date": is_date, "other text": _is_present(text) & ~is_date}
        forms = {form: mask for form, mask in forms.items() if mask.any()}
        return cls(
            Counter(
                {form: int((mask if rows is None else rows[mask]).sum()) for form, mask in forms.items()}
            ),
            {form: str(cells[int(mask.argmax())])[:80] for form, mask in forms.items()},
            int(np.count_nonzero(forms.get("epoch", False) & (_in_seconds(numbers) < _horizon()))),
        )

    def __add__(self, other: "TimeVotes") -> "TimeVotes":
        return TimeVotes(
            self.rows + other.rows, other.examples | self.examples, self.past_epochs + other.past_epochs
        )

    def column(self, name: str, needs_unit: bool) -> TimeColumn:
        """`needs_unit`: the job measures spans of time, and does not only put rows in order."""
        dates = self.rows["date"] + self.rows["compact date"]
        epochs, small = self.rows["epoch"], self.rows["small number"]
        if dates and dates >= max(epochs, small):
            column, fitting = TimeColumn(name, "dates"), ["date", "compact date"]
        elif not needs_unit and not (epochs and self.past_epochs >= (1 - _MOST_MISFITS) * self.rows.total()):
            column, fitting = TimeColumn(name, "order"), ["epoch", "small number"]
            fitting += ["compact date"] * (small > epochs)  # a counter passes 20240131 too
        elif small > epochs:
            raise InputError(
                f"Column {name!r} holds numbers such as {self.examples['small number']}, which may count "
                "steps, seconds or a spreadsheet's days. --half-life, --window and --max-age need to know "
                "the unit: save the column as dates, or as seconds since 1970."
            )
        else:
            column, fitting = TimeColumn(name, "epoch"), ["epoch"]
        misfits = Counter({form: rows for form, rows in self.rows.items() if form not in fitting})
        if misfits.total() > _MOST_MISFITS * self.rows.total():
            [(form, _)] = misfits.most_common(1)
            raise InputError(
                f"Column {name!r} must hold one kind of time, such as 2024-01-31 or seconds since 1970. "
                f"{misfits.total():,} of its {self.rows.total():,} times do not fit, such as "
                f"{self.examples[form]!r}. Mend those cells, or empty them."
            )
        return column


def _numbers_and_text(cells: Cells, name: str) -> tuple[np.ndarray, Cells | None]:
    if not is_text(cells):
        return to_numbers(cells, name), None
    cells = without_missing(pc.utf8_trim_whitespace(cells))
    is_number = pc.match_substring_regex(cells, _NUMBER)
    is_no_text = pc.or_(is_number, pc.match_substring_regex(cells, _NO_DATE_TEXT))
    numbers = pc.if_else(is_number, cells, None).cast(pa.float64())
    return to_numbers(numbers, name), pc.if_else(is_no_text, None, cells)


def _compact_dates(numbers: np.ndarray) -> np.ndarray:
    """The seconds of those that read like 20240131, 202401312359 or 20240131235959, else NaN."""
    seconds = np.full(len(numbers), np.nan)
    for scale in (1, 1e4, 1e6):
        if len(at := np.flatnonzero((numbers > 19e6 * scale) & (numbers < 21e6 * scale))):
            digits = pa.array(numbers[at].astype(np.int64), mask=numbers[at] % 1 > 0).dictionary_encode()
            times = parse_times(digits.dictionary.cast(pa.string())).take(digits.indices)
            seconds[at] = to_amounts(times, "")
    return seconds


def _is_present(cells: Cells) -> np.ndarray:
    return pc.is_valid(cells).to_numpy(zero_copy_only=False)
