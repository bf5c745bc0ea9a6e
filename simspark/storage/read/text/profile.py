"""One pass over all cells, which settles how each column is read: a sample would miss the odd cell."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import isclose

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.names import folded, listed
from simspark.numerics.cells import Cells, without_missing
from simspark.storage.read.doubtful_ids import doubtful_ids
from simspark.storage.read.options import TextOptions
from simspark.storage.read.roles import Roles
from simspark.storage.read.text import readings
from simspark.storage.read.text.parsing import Opened, Part, tables_of, trimmed

log = logging.getLogger(__name__)

_MOSTLY = 3
_AS_TEXT = ("text", "unused")
_ROWS_AT_ONCE = 100_000
_LABEL = re.compile(r"(?i)total|\bsum|gesamt|^\s*$")


@dataclass(frozen=True)
class Reading:
    type: pa.DataType
    convert: Callable[[Cells], Cells]


@dataclass
class Traits:
    """Of one column: an example of each kind of cell, and roughly how many distinct ones there are."""

    examples: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    ids: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    sums: Counter[str] = field(default_factory=Counter)  # of its numbers, by file

    def __contains__(self, trait: str) -> bool:
        return trait in self.examples

    def __getitem__(self, trait: str) -> str:
        return self.examples[trait]

    def add(self, other: "Traits") -> None:
        self.examples, self.ids = other.examples | self.examples, doubtful_ids(self.ids, other.ids)
        self.counts.update(other.counts)
        self.sums.update(other.sums)

    def note(self, cells: Cells, role: str, separator: str = "") -> Cells:
        """Of distinct, trimmed cells. Returns those that are numbers."""
        spelled, cells = cells.filter(pc.not_equal(cells, "")), without_missing(cells).drop_null()
        if role == "carried" and len(spelled) > len(cells):  # as a null, N/A would lose its spelling
            self.examples["respelled"] = "N/A"
        masks = {
            "not a code": pc.invert(pc.match_substring_regex(cells, "^[A-Z]{2}$")),
            "cell": pc.is_valid(cells),
        }
        masks |= readings.number_traits(cells) if role not in _AS_TEXT else ()
        is_dated = role == "inferred" and pc.all(readings.is_day_and_month(cells), min_count=0).as_py()
        masks |= {} if is_dated else {"not day and month": masks["cell"]}
        masks |= readings.time_traits(cells) if role == "times" or (is_dated and len(cells)) else ()
        masks |= {"respelled": readings.is_respelled(cells)} if role == "carried" else {}
        if separator == "," and "only ," in masks:
            masks["comma in comma-separated"] = masks["only ,"]
        for trait, mask in masks.items():
            if len(found := cells.filter(mask)):
                self.examples.setdefault(trait, found[0].as_py()[:80])
                self.counts[trait] += len(found)
        return cells.filter(masks["number"]) if role in ("numbers", "inferred") else cells[:0]


@dataclass
class Profile:
    """What some parts hold."""

    columns: dict[str, Traits] = field(default_factory=lambda: defaultdict(Traits))  # by folded name
    parts: list[tuple[Part, dict[str, str]]] = field(default_factory=list)  # those with rows, and their last
    unsplittable: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, parts: Opened, roles: Roles, decimal: str | None) -> "Profile":
        profile, waiting = cls(), 0
        # Looking at cells has a high fixed cost, so those of small files wait for each other.
        counted: dict[tuple[str, str], list[tuple[str, pa.StructArray]]] = {}
        for part, chunks in parts:
            rows = size = 0
            try:
                for table in () if part.path in profile.unsplittable else tables_of(part, chunks):
                    rows, size, waiting = rows + table.num_rows, size + table.nbytes, waiting + table.num_rows
                    for name, cells in zip(map(folded, table.column_names), table.columns, strict=True):
                        traits = profile.columns[name]
                        if "not a code" not in traits or roles.of(name) not in _AS_TEXT or name in roles.ids:
                            own = counted.setdefault((name, part.layout.separator), [])
                            own.append((part.path, pc.value_counts(cells)))
                    if waiting > _ROWS_AT_ONCE:
                        profile._note(counted, roles, decimal)
                        counted, waiting = {}, 0
            except InputError:
                if part.stop is None:
                    raise
                # A quoted cell may run on into the next part. And only a whole file knows its line numbers.
                profile.unsplittable.add(part.path)
            if rows:
                last = {folded(name): cell for name, cell in table[-1:].to_pylist()[0].items()}
                profile.parts.append((replace(part, rows=rows, size=size), last))
        profile._note(counted, roles, decimal)
        return profile

    def _note(self, counted: Mapping[tuple[str, str], list], roles: Roles, decimal: str | None) -> None:
        for (name, separator), found in counted.items():
            traits, (paths, tallies) = self.columns[name], zip(*found, strict=True)
            cells, counts = pa.concat_arrays(tallies).flatten()
            distinct = pc.unique(cells := trimmed(cells))
            if name in roles.ids:
                traits.ids = doubtful_ids(traits.ids, without_missing(distinct))
            if len(numbers := traits.note(distinct, roles.of(name), separator)):
                values = _guessed_numbers(numbers, traits, decimal).take(pc.index_in(cells, numbers))
                amounts = pc.multiply(values, counts).fill_null(0).to_numpy()
                owners = np.repeat(np.arange(len(paths)), list(map(len, tallies)))
                for path, total in zip(paths, np.bincount(owners, amounts).tolist(), strict=True):
                    traits.sums[path] += total

    def add(self, other: "Profile") -> "Profile":
        for name, traits in other.columns.items():
            self.columns[name].add(traits)
        self.parts += other.parts
        self.unsplittable |= other.unsplittable
        return self

    def warn_of_totals(self, decimal: str | None) -> None:
        """A spreadsheet's last row often sums the others."""
        rows: Counter[str] = Counter()
        for part, _ in self.parts:
            rows[part.path] += part.rows
        lasts = {part.path: last for part, last in self.parts if rows[part.path] > 2}
        summed: dict[str, list[str]] = {}
        for name, traits in self.columns.items():
            paths = [path for path in traits.sums if path in lasts]
            cells = trimmed(pa.array([lasts[path][name] for path in paths], pa.string()))
            cells = pc.if_else(dict(readings.number_traits(cells))["number"], cells, None)
            values = _guessed_numbers(cells, traits, decimal).to_pylist()
            for path, cell, value in zip(paths, cells, values, strict=True):
                # A spreadsheet saves its cells rounded as it shows them.
                if value and isclose(traits.sums[path], 2 * value, abs_tol=min(0.5, 1e-4 * abs(value))):
                    summed.setdefault(path, []).append(f"{name} is {cell}")
        for path, found in summed.items():
            is_labelled = any(_LABEL.search(cell) for cell in lasts[path].values())
            # Among a few small numbers, one may be the sum of the others by chance.
            if is_labelled or (rows[path] > 5 and (len(found) > 1 or rows[path] > 20)):
                log.warning(
                    "The last row of %s is the sum of the others (%s), and is read like them. Remove it, "
                    "or leave it out with --where.",
                    *(path, listed(found)),
                )


def _guessed_numbers(cells: Cells, traits: Traits, decimal: str | None) -> Cells:
    return readings.as_number(cells, decimal or ("," if "only ," in traits else "."))


def settle(
    columns: Mapping[str, Traits], options: TextOptions, role_of: Callable[[str], str]
) -> dict[str, Reading]:
    """How to read each column."""
    has_commas = any("only ," in traits and "not number" not in traits for traits in columns.values())
    settled, mistakes = {}, []
    for name, traits in columns.items():
        if name.startswith("_c") and "cell" not in traits:  # made by a separator at the end of each line
            continue
        try:
            settled[name] = _reading(name, traits, role_of(name), options, has_commas)
        except InputError as error:
            mistakes.append(f"Column {name!r} {error}")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return settled


def _reading(name: str, traits: Traits, role: str, options: TextOptions, has_commas: bool) -> Reading:
    if role == "carried" and "respelled" not in traits:
        role = "inferred"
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
    if role == "inferred" and fault and traits.counts["number"] >= _MOSTLY * traits.counts[fault]:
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
