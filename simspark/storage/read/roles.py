"""What a job wants of each column of its input."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from simspark.errors import InputError
from simspark.names import columns_behind, folded, listed
from simspark.options.base import Wanted

log = logging.getLogger(__name__)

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
        return cls(
            named, columns(wanted.ids), (where or "").casefold(), others, as_given, wanted.carry_others
        )

    def of(self, column: str) -> str:
        return self._asked(column) or self.others

    def keeps_text(self, column: str) -> bool:
        """Whether the job only copies the column if it is text, so that even `N/A` stays as it is."""
        return self.carries_others and not self._asked(column)

    def _asked(self, column: str) -> str | None:
        name = folded(column)
        in_where = self.where and re.search(rf"(?<!\w){re.escape(name.replace('`', '``'))}(?!\w)", self.where)
        return self.named.get(name) or ("inferred" if in_where else None)

    def needs(self, column: str) -> bool:
        return self.of(column) in _NAMED_ROLES

    def fields(self, column: str) -> list[list[str]]:
        """The paths to the nested fields that the job uses. An empty one is the whole column."""
        name = folded(column)
        if self.others != "unused" or name in self.as_given or name in self.where:
            return [[]]
        return [each[len(name) + 1 :].split(".") for each in self.as_given if each.startswith(f"{name}.")]

    def check_columns(self, files: Sequence[tuple[Collection[str], Sequence[str]]]) -> None:
        """Given each set of columns with the files that have just those, name the files that lack one."""
        own = [(set(map(folded, columns)), paths) for columns, paths in files]
        for columns, paths in own:
            others = [each for each in own if each[1] is not paths]
            if others and not any(columns & other for other, _ in others):
                raise InputError(
                    f"{paths[0]} and {others[0][1][0]} have no column in common. "
                    "Name only the files of one table, with a glob."
                )
        absent_from: dict[str, list[str]] = {}
        for name in {folded(name): name for columns, _ in files[::-1] for name in columns}.values():
            lacking = sorted(path for columns, paths in own if folded(name) not in columns for path in paths)
            if lacking and self.needs(name):
                absent_from.setdefault(listed(lacking), []).append(repr(name))
        for named_files, names in absent_from.items():
            log.warning(
                "There is no column %s in %s, so it is missing in those rows.", listed(names), named_files
            )
