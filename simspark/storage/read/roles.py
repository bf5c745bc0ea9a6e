"""What a job wants of each column of its input."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from simspark.errors import InputError
from simspark.names import columns_behind, counted, folded
from simspark.options.base import Wanted

_NAMED_ROLES = ("inferred", "numbers", "times", "text")  # the later wins


@dataclass(frozen=True)
class Roles:
    named: Mapping[str, str]  # by folded name
    ids: Collection[str]
    where: str
    others: str  # inferred, carried or unused
    as_given: Collection[str]  # folded, and with the fields that they name
    carries_others: bool

    @classmethod
    def among(cls, present: Collection[str], wanted: Wanted, where: str | None) -> "Roles":
        def columns(names: Sequence[str]) -> list[str]:
            return [folded(column) for name in names for column in columns_behind(name, present)]

        named = {column: role for role in _NAMED_ROLES for column in columns(getattr(wanted, role))}
        others = "inferred" if wanted.infer_others else "carried" if wanted.carry_others else "unused"
        as_given = [folded(part) for name in wanted.names for part in (name, *name.split(","))]
        # A list of ids may call its only column anything.
        ids = columns(list(present) if wanted.ids and len(present) == 1 else wanted.ids)
        mentioning = f"{where or ''} {wanted.query}".strip().casefold()
        return cls(named, ids, mentioning, others, as_given, wanted.carry_others)

    def of(self, column: str) -> str:
        return self._asked(column) or self.others

    def of_folders(self, keys: Collection[str]) -> "Roles":
        """A folder's value becomes a number only if that keeps its spelling."""
        named = {folded(key): self.of(key).replace("inferred", "carried") for key in keys}
        return replace(self, named=named, carries_others=False)

    def asks(self, column: str) -> bool:
        """Whether an option or --where names the column."""
        return self._asked(column) is not None

    def infers(self, column: str) -> bool:
        """Whether the column's type alone decides what the job does with it."""
        return self.others == "inferred" and folded(column) not in self.named

    def keeps_text(self, column: str) -> bool:
        """Whether the job only copies the column if it is text, so that even `N/A` stays as it is."""
        return self.carries_others and not self._asked(column)

    def filters(self, column: str) -> bool:
        """Whether --where names the column."""
        name = re.escape(folded(column).replace("`", "``"))
        return bool(self.where and re.search(rf"(?<!\w){name}(?!\w)", self.where))

    def _asked(self, column: str) -> str | None:
        return self.named.get(folded(column)) or ("inferred" if self.filters(column) else None)

    def needs(self, column: str) -> bool:
        return self.of(column) in _NAMED_ROLES

    def fields(self, column: str) -> list[list[str]]:
        """The paths to the nested fields that the job uses. An empty one is the whole column."""
        name = folded(column)
        if self.others != "unused" or name in self.as_given or name in self.where:
            return [[]]
        return [each[len(name) + 1 :].split(".") for each in self.as_given if each.startswith(f"{name}.")]


def refuse_stray_text(name: str, cells: int, strays: int, example: str, widths: Collection[int]) -> None:
    """A few cells such as `12kg` must not turn a column of numbers into text, which no job measures.

    `widths` are the digits of its numbers, 0 for a fraction. Five or more in every one make them codes.
    """
    are_codes = len(widths) == 1 and min(widths) >= 5
    if 0 < strays <= max(cells // 10, cells >= 4) and not are_codes:
        raise InputError(
            f"Column {name!r} is numbers but for {counted(strays, 'cell')}, such as {example!r}. Mend or "
            "empty those. If it is meant as text, choose the columns with --columns or --features."
        )
