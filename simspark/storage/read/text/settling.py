"""From what a column's cells hold to the one way in which all of them are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from simspark.errors import InputError, refuse
from simspark.names import folded
from simspark.numerics.cells import MISSING_TEXT, TIMESTAMP, Cells, parse_times
from simspark.storage.read.options import TextOptions
from simspark.storage.read.roles import Roles, refuse_stray_text
from simspark.storage.read.text import readings
from simspark.storage.read.text.profile import Traits


@dataclass(frozen=True)
class Reading:
    type: pa.DataType
    convert: Callable[[Cells], Cells]


def settle(columns: Mapping[str, Traits], options: TextOptions, roles: Roles) -> dict[str, Reading]:
    has_commas = any("only ," in traits and "not number" not in traits for traits in columns.values())
    settled, mistakes = {}, []
    for name, traits in columns.items():
        if name.startswith("_c") and "cell" not in traits:  # made by a separator at the end of each line
            continue
        try:
            settled[name] = _reading(name, traits, roles, options, has_commas)
        except InputError as error:
            mistakes.append(str(error))
    refuse(mistakes)
    return settled


def _reading(name: str, traits: Traits, roles: Roles, options: TextOptions, has_commas: bool) -> Reading:
    role = roles.of(name)
    is_inferred = "cell" in traits and (
        role == "inferred" or (role == "carried" and "respelled" not in traits)
    )
    # As text, 31/01/2024 would compare wrongly. That matters only where the job names the column.
    is_dated = is_inferred and "not day and month" not in traits and (options.date_order or roles.asks(name))
    if role == "times" or is_dated:
        if traits.times.column(name, needs_unit=False).meaning == "dates":
            # --where writes its times in the session's zone. Only a type without a zone compares as it reads.
            kind = pa.timestamp("us") if roles.filters(name) and "offset" not in traits else TIMESTAMP
            order = _date_order(name, traits, options)
            return Reading(kind, lambda cells: parse_times(cells, order).cast(kind))
        role, has_commas = "numbers", False
    contrary = options.decimal and f"only {',' if options.decimal == '.' else '.'}"
    fault = next((trait for trait in ("not number", contrary) if trait and trait in traits), None)
    if role == "numbers" and fault:
        fix = "Mend the cell, or empty it." if fault == "not number" else "Check --decimal."
        raise InputError(f"Column {name!r} must hold numbers, and holds {traits[fault]!r}. {fix}")
    if is_inferred and "not truth" not in traits:
        return Reading(pa.bool_(), readings.as_truth)
    if role == "numbers" or (is_inferred and not fault and "code" not in traits):
        if "cell" in traits and "not whole" not in traits:
            return Reading(pa.int64(), readings.as_whole)
        decimal = options.decimal or _decimal_mark(name, traits, has_commas)
        return Reading(pa.float64(), partial(readings.as_number, decimal=decimal))
    if fault and roles.infers(name) and "code" not in traits:
        refuse_stray_text(name, traits.rows["cell"], traits.rows[fault], traits[fault], traits.widths)
    return Reading(pa.string(), _as_text(name, traits, roles))


def _as_text(name: str, traits: Traits, roles: Roles) -> Callable[[Cells], Cells]:
    # Among two-letter codes NA is Namibia or North America.
    missing = MISSING_TEXT if "cell" in traits and "not a code" not in traits else (*MISSING_TEXT, "NA")
    if folded(name) in roles.ids:
        drops_point = "whole as float" in traits and "fraction" not in traits  # sizes 1.0 and 1.5 are meant
        return lambda cells: readings.as_id(readings.as_text(cells, missing), drops_point)
    return partial(readings.as_text, missing=("",) if roles.keeps_text(name) else missing)


def _decimal_mark(name: str, traits: Traits, has_commas: bool) -> str:
    """`has_commas`: some column of the file has decimal commas, so 1.500 may be fifteen hundred."""
    marks = [mark for mark in ".," if f"only {mark}" in traits]
    doubtful = ["comma in comma-separated"]
    if len(marks) != 1:
        doubtful += ["either ,", "either ."] if has_commas else ["either ,"]
    for trait in filter(traits.__contains__, doubtful):
        raise InputError(
            f"Column {name!r} holds {traits[trait]!r}, which is ambiguous: is that a decimal mark? "
            "Give --decimal ',' or --decimal '.'."
        )
    return "," if marks == [","] else "."


def _date_order(name: str, traits: Traits, options: TextOptions) -> str:
    shown = [order for order in ("dmy", "mdy") if f"only {order}" in traits]
    order = options.date_order or (shown[0] if shown else "dmy")
    for other in set(shown) - {order}:
        raise InputError(
            f"Column {name!r} must hold one kind of date, and {traits[f'only {other}']!r} is not {order}. "
            "Write all of its dates one way, and check --date-order if you gave it."
        )
    if not (options.date_order or shown) and "either order" in traits:
        raise InputError(
            f"Column {name!r} holds {traits['either order']!r}, which is ambiguous. "
            "Give --date-order dmy or mdy."
        )
    return order
