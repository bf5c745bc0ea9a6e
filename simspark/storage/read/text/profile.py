"""One pass over all cells, which notes what each column holds: a sample would miss the odd cell."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.names import folded
from simspark.numerics.cells import DAY_AND_MONTH, Cells, parse_times, without_missing
from simspark.numerics.times import TimeVotes
from simspark.storage.read.doubtful_ids import WHOLE_AS_FLOAT, doubtful_ids
from simspark.storage.read.roles import Roles
from simspark.storage.read.text.parsing import Opened, Part, tables_of, trimmed
from simspark.storage.read.text.readings import as_id, as_number, number_pattern

_AS_TEXT = ("text", "unused")
_ROWS_AT_ONCE = 100_000
# Unlike 1.10, +7 or 1,500, these would be written back as they are.
_PLAINLY_SPELLED = r"(?i)^(-?(0|[1-9]\d*)(\.0|\.\d{0,20}[1-9])?|-?\d(\.\d*[1-9])?e[+-]\d\d+|true|false)$"

# By column and separator: each file's distinct cells, with their counts.
_Counted = dict[tuple[str, str], list[tuple[str, pa.StructArray]]]


@dataclass
class Traits:
    """Of one column: an example of each kind of cell, and the rows of that kind."""

    examples: dict[str, str] = field(default_factory=dict)
    rows: Counter[str] = field(default_factory=Counter)
    widths: set[int] = field(default_factory=set)  # of its whole numbers, and 0 if it has others
    sums: Counter[str] = field(default_factory=Counter)  # of its numbers, by file
    times: TimeVotes = field(default_factory=TimeVotes)

    def __contains__(self, trait: str) -> bool:
        return trait in self.examples

    def __getitem__(self, trait: str) -> str:
        return self.examples[trait]

    def add(self, other: "Traits") -> None:
        self.examples, self.times = other.examples | self.examples, self.times + other.times
        self.widths |= other.widths
        self.rows.update(other.rows)
        self.sums.update(other.sums)

    def note(self, spelled: pa.Array, rows: np.ndarray, role: str, separator: str = "") -> None:
        """Of distinct, trimmed cells, each of which is on so many rows."""
        cells = without_missing(spelled)
        masks = dict(_kinds_of_cell(cells, role))
        if role == "carried":  # as a null, N/A would lose its spelling
            masks["respelled"] = pc.invert(pc.match_substring_regex(spelled, f"{_PLAINLY_SPELLED}|^$"))
        if separator == "," and "only ," in masks:
            masks["comma in comma-separated"] = masks["only ,"]
        for trait, mask in masks.items():
            if len(at := pc.indices_nonzero(mask).to_numpy()):
                self.examples.setdefault(trait, spelled[at[0]].as_py()[:80])
                self.rows[trait] += int(rows[at].sum())
        if role == "inferred":
            widths = pc.if_else(masks["not whole"], 0, pc.utf8_length(cells))
            self.widths.update(widths.filter(masks["number"]).unique().to_pylist())
        if role == "times" or (role == "inferred" and "not day and month" not in self):
            self.times += TimeVotes.of(cells, "", rows, ("dmy", "mdy"))

    def numbers(self, cells: Cells, decimal: str | None) -> Cells:
        """By the decimal mark that seems right so far; null for other cells."""
        is_number = pc.match_substring_regex(cells, f"{number_pattern('.')}|{number_pattern(',')}")
        return as_number(pc.if_else(is_number, cells, None), decimal or ("," if "only ," in self else "."))


def _kinds_of_cell(cells: pa.Array, role: str) -> Iterator[tuple[str, pa.Array]]:
    like = partial(pc.match_substring_regex, cells)
    yield "cell", pc.is_valid(cells)
    yield "not a code", pc.invert(like("^[A-Z]{2}$"))
    if role == "ids":
        yield "whole as float", like(WHOLE_AS_FLOAT)
        yield "fraction", pc.and_not(like(r"^-?\d+[.,]\d+$"), like(WHOLE_AS_FLOAT))
        ids = as_id(cells, drops_point=True)
        yield "doubtful id", pc.is_in(ids, pa.array(doubtful_ids(ids), pa.string()))
    if role in ("ids", *_AS_TEXT):
        return
    point, comma = like(number_pattern(".")), like(number_pattern(","))
    yield "number", pc.or_(point, comma)
    yield "not number", pc.invert(pc.or_(point, comma))
    yield "only .", pc.and_not(point, comma)
    yield "only ,", pc.and_not(comma, point)
    for mark in ".,":
        yield f"either {mark}", pc.and_(pc.and_(point, comma), pc.match_substring(cells, mark))
    yield "not whole", pc.invert(like(r"^[+-]?\d{1,18}$"))
    yield "zero", like("^[0.,]+$")
    yield "code", like(r"^(0\d+|\d{19,})$")
    yield "not truth", pc.invert(like("(?i)^(true|false)$"))
    yield "not day and month", pc.invert(is_dated := like(DAY_AND_MONTH))
    if role == "times" or pc.any(is_dated).as_py():
        yield "offset", like(r"(?i)[:T]\d+(\.\d+)?\s*([ap]m)?\s*([z+-]|utc|gmt)")
    if role != "numbers" and pc.any(is_dated).as_py():
        dmy, mdy = (parse_times(pc.if_else(is_dated, cells, None), order) for order in ("dmy", "mdy"))
        # Dates with dots have the day first wherever they are written.
        yield "only dmy", pc.and_(dmy.is_valid(), pc.or_(mdy.is_null(), like(r"^\d\d?\.\d\d?\.")))
        yield "only mdy", pc.and_(mdy.is_valid(), dmy.is_null())
        yield "either order", pc.not_equal(dmy, mdy)


@dataclass
class Profile:
    """What some parts hold."""

    columns: dict[str, Traits] = field(default_factory=lambda: defaultdict(Traits))  # by folded name
    parts: list[tuple[Part, dict[str, str]]] = field(default_factory=list)  # those with rows, and their last
    unsplittable: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, parts: Opened, roles: Roles, decimal: str | None) -> "Profile":
        # Looking at cells has a high fixed cost, so those of small files wait for each other.
        profile, counted, waiting = cls(), _Counted(), 0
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

    def _note(self, counted: _Counted, roles: Roles, decimal: str | None) -> None:
        for (name, separator), found in counted.items():
            traits, role, (paths, tallies) = self.columns[name], roles.of(name), zip(*found, strict=True)
            cells, counts = pa.concat_arrays(tallies).flatten()
            cells = trimmed(cells).dictionary_encode()
            is_id = name in roles.ids and role in _AS_TEXT
            traits.note(
                cells.dictionary, np.bincount(cells.indices, counts), "ids" if is_id else role, separator
            )
            if role in ("numbers", "inferred") and "number" in traits:
                values = traits.numbers(cells.dictionary, decimal).take(cells.indices)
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
