"""One pass over all cells, which settles how each column is read: a sample would miss the odd cell."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from simspark.cells import Cells, without_missing
from simspark.errors import InputError
from simspark.lake.text import readings
from simspark.lake.text.rows import TextFile, read_cells
from simspark.names import folded, spellings
from simspark.options.base import Wanted
from simspark.options.reading import TextOptions

log = logging.getLogger(__name__)

_MOSTLY = 3


@dataclass(frozen=True)
class Reading:
    type: pa.DataType
    convert: Callable[[Cells], Cells]


@dataclass(frozen=True)
class Roles:
    """What the job wants of each column."""

    wanted: Wanted
    where: str = ""

    def of(self, column: str) -> str:
        for role in ("text", "times", "numbers", "inferred"):
            if folded(column) in map(folded, getattr(self.wanted, role)):
                return role
        in_where = folded(column).replace("`", "``") in self.where.casefold()
        return "inferred" if self.wanted.infer_others or in_where else "text"


@dataclass
class Traits:
    """Of one column: an example of each kind of cell, and roughly how many distinct ones there are."""

    examples: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)

    def __contains__(self, trait: str) -> bool:
        return trait in self.examples

    def __getitem__(self, trait: str) -> str:
        return self.examples[trait]

    def note(self, trait: str, example: str, count: int) -> None:
        self.examples.setdefault(trait, example)
        self.counts[trait] = self.counts.get(trait, 0) + count


@dataclass
class Survey:
    file: str
    rows: int = 0
    columns: dict[str, Traits] = field(default_factory=dict)


def survey_file(file: TextFile, options: TextOptions, roles: Roles) -> Survey:
    survey = Survey(file.path)
    for layout, table in read_cells(file, options, roles.wanted.names):
        spellings(table.column_names, roles.wanted.names, file.path)  # a typo must not cost a pass
        survey.rows += table.num_rows
        for column in table.column_names:
            traits, role = survey.columns.setdefault(column, Traits()), roles.of(column)
            if role == "text" and "not a code" in traits:
                continue
            cells = without_missing(pc.unique(table[column])).drop_null()
            masks = [("not a code", pc.invert(pc.match_substring_regex(cells, "^[A-Z]{2}$")))]
            masks += [("cell", pc.is_valid(cells))]
            masks += readings.number_traits(cells) if role != "text" else ()
            is_dated = role == "inferred" and pc.all(readings.is_day_and_month(cells), min_count=0).as_py()
            masks += [("not day and month", pc.is_valid(cells))] * (not is_dated)
            masks += readings.time_traits(cells) if role == "times" or (is_dated and len(cells)) else ()
            for trait, mask in masks:
                if len(found := cells.filter(mask)):
                    traits.note(trait, found[0].as_py()[:80], len(found))
            if layout.separator == "," and "only ," in traits:
                traits.note("comma in comma-separated", traits["only ,"], 1)
    return survey


def settle(surveys: Iterable[Survey], options: TextOptions, roles: Roles) -> dict[str, Reading]:
    """How to read each column. Files may order their columns differently, but must have the same ones."""
    columns = _merged([survey for survey in surveys if survey.columns])
    has_commas = any("only ," in traits and "not number" not in traits for traits in columns.values())
    settled, mistakes = {}, []
    for name, traits in columns.items():
        if name.startswith("_c") and "cell" not in traits:  # made by a separator at the end of each line
            continue
        try:
            settled[name] = _reading(name, traits, roles.of(name), options, has_commas)
        except InputError as error:
            mistakes.append(f"Column {name!r} {error}")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return settled


def _merged(surveys: list[Survey]) -> dict[str, Traits]:
    spelling = {folded(name): name for survey in surveys[:1] for name in survey.columns}
    merged = {name: Traits() for name in spelling.values()}
    for survey in surveys:
        if different := set(spelling).symmetric_difference(map(folded, survey.columns)):
            raise InputError(
                f"{survey.file} and {surveys[0].file} differ in columns: {', '.join(sorted(different))}. "
                "Name only the files of one table, with a glob."
            )
        for name, traits in survey.columns.items():
            for trait, example in traits.examples.items():
                merged[spelling[folded(name)]].note(trait, example, traits.counts[trait])
    return merged


def _reading(name: str, traits: Traits, role: str, options: TextOptions, has_commas: bool) -> Reading:
    if role == "times":
        return _time_reading(name, traits, options)
    if role == "inferred" and "cell" in traits and "not day and month" not in traits:
        if options.date_order:
            return _time_reading(name, traits, options)
        log.warning("Column %r is read as text. For dates like %r, give --date-order.", name, traits["cell"])
    contrary = options.decimal and f"only {',' if options.decimal == '.' else '.'}"
    fault = next((trait for trait in ("not number", contrary) if trait and trait in traits), None)
    if role == "numbers" and fault:
        fix = "Mend the cell, or empty it." if fault == "not number" else "Check --decimal."
        raise InputError(f"must hold numbers, and holds {traits[fault]!r}. {fix}")
    if role == "inferred" and "cell" in traits and "not truth" not in traits:
        return Reading(pa.bool_(), readings.as_truth)
    if role == "numbers" or (role == "inferred" and "cell" in traits and not fault and "code" not in traits):
        if "cell" in traits and "not whole" not in traits:
            return Reading(pa.int64(), readings.as_whole)
        decimal = options.decimal or _decimal_mark(traits, has_commas)
        return Reading(pa.float64(), partial(readings.as_number, decimal=decimal))
    if role == "inferred" and fault and traits.counts.get("number", 0) >= _MOSTLY * traits.counts[fault]:
        log.warning("Column %r is mostly numbers, but is read as text: it holds %r.", name, traits[fault])
    # Among two-letter codes NA is Namibia or North America.
    na_is_a_code = "cell" in traits and "not a code" not in traits
    return Reading(pa.string(), partial(readings.as_text, na_is_a_code=na_is_a_code))


def _decimal_mark(traits: Traits, has_commas: bool) -> str:
    """`has_commas`: some column of the file has decimal commas, so 1.500 may be fifteen hundred."""
    marks = [mark for mark in ".," if f"only {mark}" in traits]
    doubtful = ["comma in comma-separated"]
    if len(marks) != 1:
        doubtful += ["either ,", "either ."] if has_commas else ["either ,"]
    for trait in doubtful:
        if trait in traits:
            raise InputError(
                f"holds {traits[trait]!r}, which is ambiguous: is that a decimal mark? "
                "Give --decimal ',' or --decimal '.'."
            )
    return "," if marks == [","] else "."


def _time_reading(name: str, traits: Traits, options: TextOptions) -> Reading:
    if "not number" not in traits and ("not yyyymmdd" in traits or "cell" not in traits):
        if "cell" in traits and "not five digits" not in traits:
            log.warning("Column %r is read as seconds. If it counts a spreadsheet's days, save dates.", name)
        return _reading(name, traits, "numbers", options, has_commas=False)
    possible = [order for order in ("dmy", "mdy") if f"not {order}" not in traits]
    order = options.date_order or (possible[0] if possible else "dmy")
    if "epoch" in traits or order not in possible:
        trait = "not number" if "epoch" in traits else "not date" if "not date" in traits else f"not {order}"
        raise InputError(f"must hold epoch seconds or one kind of date, not {traits[trait]!r}.")
    if not options.date_order and len(possible) == 2 and "either order" in traits:
        raise InputError(
            f"holds {traits['either order']!r}, which is ambiguous. Give --date-order dmy or mdy."
        )
    return Reading(readings.TIMESTAMP, partial(readings.as_time, order=order))
