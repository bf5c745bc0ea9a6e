"""Files that lack a column: was it added later, or has it been dropped or renamed?"""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from simspark.errors import InputError
from simspark.names import folded, listed
from simspark.storage.read.listing import DataFile
from simspark.storage.read.roles import Roles

log = logging.getLogger(__name__)

_Order = Callable[[DataFile], list[str]]


def check_columns(
    files: Iterable[tuple[DataFile, Collection[str]]], roles: Roles, omits_nulls: bool = False
) -> None:
    """Given each file with the columns inside it. JSON `omits_nulls`, so there a column may come and go."""
    alike: dict[frozenset[str], list[DataFile]] = {}
    for file, names in files:
        alike.setdefault(frozenset(map(folded, names)), []).append(file)
    for columns, own in alike.items():
        others = [other for other in alike if other != columns]
        if others and not any(columns & other for other in others):
            raise InputError(
                f"{own[0].path} and {alike[others[0]][0].path} have no column in common. "
                "Name only the files of one table, with a glob."
            )
    of_folders = {folded(key) for own in alike.values() for file in own for key in file.partition}
    for name in sorted(filter(roles.needs, frozenset().union(*alike) - of_folders)):
        with_it = [columns for columns in alike if name in columns]
        having = [file for columns in with_it for file in alike[columns]]
        for columns in (columns for columns in alike if name not in columns):
            lacking, instead = alike[columns], sorted(columns.difference(*with_it))
            is_renamed = len(instead) == 1 and (columns - {*instead}) | {name} in alike
            # A copy has new times, and a backfill new names, so either may show the order of the files.
            orders = [_by_time] if instead else [_by_time, *_by_names(lacking + having)]
            is_added = not is_renamed and any(_precede(lacking, having, order) for order in orders)
            if roles.asks(name) and not is_added and (instead or not omits_nulls):
                raise InputError(
                    f"{max(lacking, key=_by_time).path} has no column {name!r}, which {having[0].path} has"
                    + (f", but has {listed(map(repr, instead))}" if instead else "")
                    + ". Give the column one name in all files, or leave those without it out with a "
                    "glob, or with --where on their folders."
                )
            log.info("Column %r is null in %s, which lack it.", name, listed(file.path for file in lacking))


def _precede(earlier: Sequence[DataFile], later: Sequence[DataFile], order: _Order) -> bool:
    first, second = sorted(map(order, earlier)), sorted(map(order, later))
    return first[-1] <= second[0] and first[0] < second[-1]


def _by_time(file: DataFile) -> list[str]:
    return _naturally(str(file.modified))


def _by_names(files: Sequence[DataFile]) -> list[_Order]:
    def by_folder(key: str) -> _Order:
        return lambda file: _naturally(file.partition[key] or "")

    keys = [key for key in files[0].partition if all(key in file.partition for file in files)]
    return [lambda file: _naturally(file.path), *map(by_folder, keys)]


def _naturally(text: str) -> list[str]:
    """So that day 9 comes before day 10."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
