"""The shapes with one input row for each item, from scanned tables to encoded blocks: one shuffle."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from simspark.cells import to_seconds
from simspark.commands.neighbors.options import NeighborsOptions
from simspark.engine import features, vectors
from simspark.engine.keyed import (
    Keyed,
    is_present,
    keyed_input,
    leave_out,
    refuse_empty,
    with_roles,
)
from simspark.engine.plan import BUCKETS, LIST_ENTRY_BYTES, Budget, plan_broadcast, plan_tiles
from simspark.engine.tiles import Blocks
from simspark.errors import InputError
from simspark.fitting.features import vectors_as_arrays
from simspark.options.base import named
from simspark.scoring import keys
from simspark.scoring.tile import Block, RowScorer
from simspark.spark.columns import column
from simspark.spark.packed import NOTE, Packed, Parcel, Parts
from simspark.spark.scan import Scan

_TIME, _TIE = "time", "__simspark_tie"
# A task holds a row as it arrived, encoded, and readied for the screen, on both sides of a tile.
_COPIES = 8


@dataclass(frozen=True)
class _Scanned:
    """A table as parcels of (keys, cells), with what its notes add up to."""

    keyed: Keyed
    unjoined: DataFrame  # for fitting: joined to its groups, an item may have several rows
    columns: list[str]
    packed: Packed
    counts: Counter[str]
    rows: int
    size: int
    lengths: vectors.Lengths
    groups: Counter[object]


def row_blocks(
    df: DataFrame, options: NeighborsOptions, budget: Budget, cleanup: ExitStack
) -> tuple[Keyed, Keyed, Blocks]:
    """The queries' table, the candidates' table, and their blocks."""
    both = (keys.IS_QUERY, keys.IS_CANDIDATE)
    details: dict[str, object] = {}
    scorer: RowScorer
    if options.shape == "features":
        df = vectors_as_arrays(df)
        keyed, names = keyed_input(df, options, named(options.time))
        scorer, columns, details = features.fit(df, options, [*keyed.keys.names.values(), *names.values()])
        keyed = with_roles(keyed, options, both)
        mine = its = _scan(keyed, df, columns, names.get(options.time or ""), options, cleanup, "the input")
    else:

        def scan(table: DataFrame, name: str, roles: Sequence[str]) -> _Scanned:
            wanted = options.columns or named(options.vector)
            keyed, names = keyed_input(table, options, [*wanted, *named(options.time)], name)
            columns = [names[each] for each in wanted]
            table, joined = (vectors.readable(each, columns, options) for each in (table, keyed.df))
            keyed = with_roles(Keyed(joined, keyed.keys), options, roles)
            return _scan(keyed, table, columns, names.get(options.time or ""), options, cleanup, name)

        mine = its = scan(df, "the input", both if options.against is None else both[:1])
        if options.against is not None:
            its = scan(options.against, "--against", both[1:])
            _check_group_types(mine.keyed, its.keyed)
        lengths = mine.lengths if its is mine else mine.lengths + its.lengths
        scorer = vectors.fit(Scan(its.unjoined, its.columns), lengths, options)
    return mine.keyed, its.keyed, _blocks(mine, its, scorer, options, budget, cleanup, details)


def _scan(
    keyed: Keyed,
    unjoined: DataFrame,
    columns: list[str],
    time: str | None,
    options: NeighborsOptions,
    cleanup: ExitStack,
    table: str,
) -> _Scanned:
    df, key_columns, is_vector = keyed.df, keyed.keys, options.shape == "vector"
    names = [*key_columns.names.values(), *columns]
    if time:  # rows of the same time are told apart by their contents, never by their position
        df = df.withColumn(_TIE, F.xxhash64(*map(column, names)))

    def pack(rows: pa.Table) -> Iterator[Parcel]:
        items = key_columns.of(rows)
        conditions = {role: is_present(items[role]) for role in keys.identity(items).column_names[::-1]}
        if time:
            seconds = to_seconds(rows[time], time)
            conditions[_TIME] = ~np.isnan(seconds)
            items = items.append_column(_TIME, pa.array(seconds)).append_column(_TIE, rows[_TIE])
        kept, counts = leave_out(rows.num_rows, conditions)
        cells = rows.select(columns)
        if kept is not None:
            items, cells = items.take(kept), cells.take(kept)
        lengths = vectors.Lengths.of(cells[0], items[keys.ID]) if is_vector else vectors.Lengths()
        codes, groups = keys.groups(items)
        sizes = Counter(dict(zip(groups, np.bincount(codes, minlength=len(groups)).tolist(), strict=True)))
        yield Parcel((items, cells))
        yield Parcel((counts, items.nbytes + cells.nbytes, lengths, sizes), NOTE)

    scan = Scan(df, [*names, time, _TIE] if time else names)
    packed = Packed.scanned(scan, lambda tables: chain.from_iterable(map(pack, tables)))
    cleanup.callback(packed.release)
    counts: Counter[str] = Counter()
    groups: Counter[object] = Counter()
    size, lengths = 0, vectors.Lengths()
    for note in packed.notes():
        counts.update(note[0])
        size, lengths = size + note[1], lengths + note[2]
        groups.update(note[3])
    refuse_empty(counts, groups.total(), table)
    return _Scanned(keyed, unjoined, columns, packed, counts, groups.total(), size, lengths, groups)


def _check_group_types(mine: Keyed, its: Keyed) -> None:
    if keys.GROUP in mine.keys.names and mine.type_of(keys.GROUP) != its.type_of(keys.GROUP):
        types = [side.type_of(keys.GROUP).simpleString() for side in (mine, its)]
        raise InputError(f"--group is {types[0]} in the input but {types[1]} in --against. Cast one of them.")


def _blocks(
    mine: _Scanned,
    its: _Scanned,
    scorer: RowScorer,
    options: NeighborsOptions,
    budget: Budget,
    cleanup: ExitStack,
    details: dict[str, object],
) -> Blocks:
    tables = [mine] if its is mine else [mine, its]
    size = sum(max(table.size, 8 * scorer.width * table.rows) + 64 * table.rows for table in tables)
    work = float(sum(rows * its.groups[name] for name, rows in mine.groups.items())) * scorer.width
    entry_bytes = LIST_ENTRY_BYTES + 32 * scorer.detail_count
    assigned = None
    if budget.allows_broadcast(size, size * _COPIES):
        can_mirror = its is mine and not {keys.IS_QUERY, keys.IS_CANDIDATE} & set(mine.keyed.keys.names)
        plan = plan_broadcast(budget, mine.rows, size * _COPIES, work, entry_bytes, options.k, can_mirror)
    else:
        memory = size * _COPIES + mine.rows * min(options.k, its.rows) * entry_bytes
        even = np.full(BUCKETS, 1 / BUCKETS)
        plan, assigned = plan_tiles(budget, max(mine.rows, its.rows), even * work, even * memory)
    id_name, columns, by_group = options.id, its.columns, mine.keyed.has_joined_groups

    def split(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        assert assigned is not None
        for (items, cells), *_ in parcels:
            for number, rows in keys.split(assigned[keys.buckets(items, BUCKETS)]):
                yield Parcel((items.take(rows), cells.take(rows)), number)

    def encode(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        if own := list(parcels):
            number = own[0].key
            items, cells = (
                pa.concat_tables(part) for part in zip(*(each.value for each in own), strict=True)
            )
            del own
            block, counts = _encoded(items, cells.rename_columns(columns), scorer, id_name, by_group)
            yield from (Parcel(block, number), Parcel(counts, NOTE))

    encoded: list[Parts] = []
    counts: Counter[str] = Counter()
    for table, prefix in zip(tables, ("", "against_"), strict=False):
        pieces = table.packed.gather() if assigned is None else table.packed.map(split).regroup(plan.blocks)
        encoded.append(pieces.map(encode))
        cleanup.callback(encoded[-1].release)
        own = sum(encoded[-1].notes(), table.counts)
        refuse_empty(own, own["items"], "--against" if prefix else "the input")
        counts.update({prefix + name: count for name, count in own.items()})
    return Blocks(encoded[0], encoded[-1], scorer, plan, counts, details)


def _encoded(
    items: pa.Table, cells: pa.Table, scorer: RowScorer, id_name: str, by_group: bool
) -> tuple[Block, Counter[str]]:
    rows = _one_row_each(items, id_name, by_group)
    counts = Counter(repeats_merged=items.num_rows - len(rows))
    items = items.drop_columns([_TIME, _TIE] if _TIME in items.column_names else [])
    rows = rows[keys.id_order(items.take(rows))]
    encoded, usable = scorer.encode(cells.take(rows))
    block = Block(items.take(rows), encoded)
    counts.update(items=int(usable.sum()), rows_without_numbers=int((~usable).sum()))
    return (block if usable.all() else block.take(np.flatnonzero(usable))), counts


def _one_row_each(items: pa.Table, id_name: str, by_group: bool) -> np.ndarray:
    """The latest row of each id. Without times, there must be only one."""
    codes, distinct = keys.encode(keys.identity(items) if by_group else items.select([keys.ID]))
    if _TIME in items.column_names:
        order = np.lexsort((items[_TIE].to_numpy(), items[_TIME].to_numpy(), codes))
        return order[np.cumsum(np.bincount(codes)) - 1]
    if distinct.num_rows < len(codes):
        repeated = distinct.filter(np.bincount(codes) > 1).sort_by(keys.ID)
        raise InputError(
            f"{id_name} {repeated[keys.ID][0].as_py()!r} is on more than one row, but this input shape takes "
            "one row for each id. Pick the latest with --repeats last --time COLUMN, or for ratings and "
            "clicks add --over."
        )
    return np.arange(len(codes))
