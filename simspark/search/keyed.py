"""The input with its ids, groups and roles found and checked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.names import folded
from simspark.search.keys import ACTION, GROUP, ID, IS_CANDIDATE, IS_QUERY, normalized
from simspark.search.options import SearchOptions
from simspark.spark.columns import column, quoted, resolve
from simspark.spark.table import Table

_OURS = "__simspark_"


@dataclass(frozen=True)
class KeyColumns:
    """The input column behind each column of a key table."""

    names: Mapping[str, str]

    def of(self, table: pa.Table) -> pa.Table:
        return pa.table({role: as_key(role, table[name]) for role, name in self.names.items()})


def as_key(role: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Actions are text, as --predict is."""
    return cells.cast(pa.string()) if role == ACTION else normalized(cells)


@dataclass(frozen=True)
class Keyed:
    table: Table
    keys: KeyColumns

    @classmethod
    def by(cls, table: Table, names: Mapping[str, str]) -> "Keyed":
        for name in names.values():
            check_key_type(table, name)
        return cls(table, KeyColumns(names))

    @property
    def has_joined_groups(self) -> bool:
        """Then an id has a row for each of its groups."""
        return self.keys.names.get(GROUP) == _OURS + GROUP

    def type_of(self, role: str) -> T.DataType:
        return T.StringType() if role == ACTION else self.table.schema[self.keys.names[role]].dataType

    def with_role(self, role: str, ids: DataFrame) -> "Keyed":
        """Mark the rows whose id is in the table's one column."""
        marked = ids.select(as_type(ids.columns[0], self.type_of(ID)).alias(ID)).distinct()
        joined = self._joined(marked.withColumn(_OURS + role, F.lit(True)), role)
        return replace(joined, table=joined.table.with_column(_OURS + role, F.col(_OURS + role).isNotNull()))

    def with_groups(self, items: Table, id_name: str, group: str) -> "Keyed":
        """Give each row its item's group. An item in several groups takes part in each."""
        check_key_type(items, group)
        own = items.df.select(as_type(id_name, self.type_of(ID)), column(group).alias(_OURS + GROUP))
        return self._joined(own.distinct(), GROUP)

    def _joined(self, by_id: DataFrame, role: str) -> "Keyed":
        other = by_id.toDF(_OURS + ID, _OURS + role)
        df = self.table.df.join(other, column(self.keys.names[ID]) == F.col(_OURS + ID), "left").drop(
            _OURS + ID
        )
        return Keyed(Table.through_spark(df), KeyColumns({**self.keys.names, role: _OURS + role}))


def keyed_input(
    source: Table, options: SearchOptions, others: Sequence[str], table: str = "the input"
) -> tuple[Keyed, dict[str, str]]:
    """The table ready to scan, and its own spellings of the other columns that are needed."""
    present = {folded(name) for name in source.columns}
    group = options.group
    from_items = group is not None and options.items is not None and folded(group) not in present
    roles = {ID: options.id} if group is None or from_items else {GROUP: group, ID: options.id}
    roles |= {ACTION: options.action} if options.action else {}
    names = resolve(source, [*roles.values(), *others], table)
    keyed = Keyed.by(source, {role: names[name] for role, name in roles.items()})
    if group and from_items and options.items:
        own_group = resolve(options.items, [group], "--items or the input")[group]
        keyed = keyed.with_groups(options.items, id_column(options.items, options.id, "--items"), own_group)
    return keyed, names


def with_roles(keyed: Keyed, options: SearchOptions, roles: Sequence[str]) -> Keyed:
    for role in roles:
        if options.pairs is not None:
            name = pair_columns(options.pairs)[role == IS_CANDIDATE]
            keyed = keyed.with_role(role, options.pairs.df.select(column(name)))
        elif (ids := options.queries if role == IS_QUERY else options.candidates) is not None:
            name = id_column(ids, options.id, "--queries" if role == IS_QUERY else "--candidates")
            keyed = keyed.with_role(role, ids.df.select(column(name)))
    return keyed


def id_column(table: Table | DataFrame, id_name: str, option: str) -> str:
    """A second table keeps its ids under the input's name for them, under `id`, or in its only column."""
    by_folded = {folded(name): name for name in table.columns}
    if len(table.columns) == 1:
        return table.columns[0]
    found = by_folded.get(folded(id_name)) or by_folded.get(ID)
    return found or resolve(table, [id_name], option)[id_name]


def pair_columns(pairs: Table) -> list[str]:
    if len(pairs.columns) == 2 and set(map(folded, pairs.columns)) != {ID, "neighbor"}:
        return pairs.columns
    return list(resolve(pairs, [ID, "neighbor"], "--pairs").values())


def as_type(name: str, data_type: T.DataType) -> Column:
    """A second table's ids in the input's type. One that has no such form matches nothing."""
    cast = F.expr(f"try_cast({quoted(name)} as {data_type.simpleString()})")
    if isinstance(data_type, T.IntegralType):  # the cast alone would take 7.5 for 7
        return F.when(cast.cast("double") == F.expr(f"try_cast({quoted(name)} as double)"), cast)
    return cast


def check_key_type(table: Table | DataFrame, name: str) -> None:
    if not isinstance(data_type := table.schema[name].dataType, T.AtomicType):
        raise InputError(
            f"Column {name!r} is {data_type.simpleString()}, but ids and groups must be text, numbers or "
            "dates. Name another column, or turn this one into text."
        )


def is_present(cells: pa.ChunkedArray) -> np.ndarray:
    return ~pc.is_null(cells, nan_is_null=True).to_numpy()


def present_keys(items: pa.Table) -> dict[str, np.ndarray]:
    return {role: is_present(items[role]) for role in (ID, GROUP, ACTION) if role in items.column_names}


def leave_out(rows: int, conditions: Mapping[str, np.ndarray]) -> tuple[np.ndarray | None, Counter[str]]:
    """The rows that meet every condition (None for all), and the rest counted under the first they fail."""
    counts, kept = Counter(input_rows=rows), np.ones(rows, bool)
    for name, holds in conditions.items():
        if not holds.all():
            counts[f"rows_without_{name}"] = int(np.count_nonzero(kept & ~holds))
            kept &= holds
    return (None if len(counts) == 1 else np.flatnonzero(kept)), counts


def refuse_empty(counts: Mapping[str, int], usable: int, table: str) -> None:
    if not counts.get("input_rows"):
        raise InputError(f"There are no rows in {table}. Check its path, and --where if you gave one.")
    if not usable:
        reasons = [
            f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if "without" in name
        ]
        if dropped := counts.get("ratings_not_positive"):
            reasons.append(f"{dropped:,} rows with a --value of 0 or less")
        raise InputError(
            f"There is no usable row in {table}: {', '.join(reasons)}. Check the columns that you named."
        )
