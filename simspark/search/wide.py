"""The shapes with one input row for each item: columns, vectors and features."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.features.encoders import FitSettings
from simspark.features.encoding import Encoding
from simspark.features.fitting import fit_encoding, gazetteers, infer_features, vectors_as_arrays
from simspark.features.sentence_pass import with_sentence_vectors
from simspark.numerics.times import to_seconds
from simspark.options.base import named
from simspark.search import keys
from simspark.search.ivf.planning import exact_recall, plan_ivf
from simspark.search.keyed import (
    KeyColumns,
    Keyed,
    keyed_input,
    leave_out,
    present_keys,
    refuse_empty,
    with_roles,
)
from simspark.search.matrix import Index, Pieces, each_table, read_pieces
from simspark.search.mixed.scorer import FeatureScorer
from simspark.search.mixed.text import text_scorer
from simspark.search.options import SearchOptions
from simspark.search.planner import choose_plan
from simspark.search.searching import Planned, Prepared, workload_of
from simspark.search.tile import Block, RowScorer
from simspark.search.vectors import fitting
from simspark.search.vectors.scorer import VectorScorer
from simspark.search.workload import Cluster, Size
from simspark.spark.chunks import Chunk, Chunks, note
from simspark.spark.columns import column, quoted, resolve
from simspark.spark.scan import Scan
from simspark.spark.table import Table
from simspark.spark.times import seconds_of, time_column

log = logging.getLogger(__name__)

_TIME, _TIE, _AT = "time", "__simspark_tie", "__simspark_at"
_BOTH_ROLES = (keys.IS_QUERY, keys.IS_CANDIDATE)
# A task holds a row as it arrived, joined to others, and twice as it is readied for the screen.
_COPIES = 4


@dataclass(frozen=True)
class WideTable:
    """Pieces of keys with their cells, and what is known of them all."""

    pieces: Chunks
    counts: Counter[str]
    groups: Counter[object]  # their rows
    size: int
    lengths: fitting.Lengths


def read_wide(table: Table, options: SearchOptions, cluster: Cluster) -> tuple[Keyed, Keyed, Planned]:
    """The queries' table, the candidates' table, and the plan to search them."""
    return (_read_features if options.shape == "features" else _read_vectors)(table, options, cluster)


def _read_features(table: Table, options: SearchOptions, cluster: Cluster) -> tuple[Keyed, Keyed, Planned]:
    table = vectors_as_arrays(table)
    keyed, names = keyed_input(table, options, named(options.time))
    features = options.features or infer_features(
        table, options, [*keyed.keys.names.values(), *names.values()]
    )
    unfitted = Encoding.unfitted(features)
    row = _RowColumns.of(
        table, keyed, list(resolve(table, unfitted.columns).values()), names.get(options.time or "")
    )
    is_textbook = options.measure is not None
    settings = FitSettings(gazetteers(options), ignores_wild_values=not is_textbook)
    fitted = fit_encoding(row.used_rows(table), unfitted, settings, options.seed)
    keyed, measure = with_roles(keyed, options, _BOTH_ROLES), options.chosen
    encoded, encoding = with_sentence_vectors(keyed.table, fitted.encoding, cluster.slots)
    scorer = (
        FeatureScorer(measure.name, encoding, skips_gaps=is_textbook)
        if measure.is_distance
        else text_scorer(encoding, options)
    )
    read = _read(replace(keyed, table=encoded), encoding.columns, row, options, cluster, "the input")
    details = {"features": fitted.report}
    return keyed, keyed, plan_wide([read], scorer, options, cluster, keyed.has_joined_groups, details)


def _read_vectors(table: Table, options: SearchOptions, cluster: Cluster) -> tuple[Keyed, Keyed, Planned]:
    sides: list[tuple[Table, str, Sequence[str]]] = [(table, "the input", _BOTH_ROLES)]
    if options.against is not None:
        sides = [(table, "the input", _BOTH_ROLES[:1]), (options.against, "--against", _BOTH_ROLES[1:])]
    wanted, inputs, reads = options.columns or named(options.vector), [], []
    for side, name, roles in sides:
        keyed, names = keyed_input(side, options, [*wanted, *named(options.time)], name)
        columns = [names[each] for each in wanted]
        row = _RowColumns.of(side, keyed, columns, names.get(options.time or ""))
        keyed = Keyed(fitting.readable(keyed.table, columns, options), keyed.keys)
        inputs.append(with_roles(keyed, options, roles))
        reads.append(_read(inputs[-1], columns, row, options, cluster, name))
    _check_group_types(inputs[0], inputs[-1])
    # Fitted on the candidates, before any join to their groups gives an item several rows.
    used = fitting.readable(side, columns, options)
    if row.time or reads[-1].groups.total() < reads[-1].counts["input_rows"]:
        used = row.used_rows(used)
    scorer = fitting.fit(
        Scan(used, columns), sum((each.lengths for each in reads), fitting.Lengths()), options
    )
    return inputs[0], inputs[-1], plan_wide(reads, scorer, options, cluster, inputs[0].has_joined_groups)


@dataclass(frozen=True)
class _RowColumns:
    """The input's own columns that decide whether a row is used."""

    id: str
    keys: list[str]
    cells: list[str]
    time: str | None

    @classmethod
    def of(cls, table: Table, keyed: Keyed, cells: list[str], time: str | None) -> "_RowColumns":
        names = keyed.keys.names
        return cls(names[keys.ID], [name for name in names.values() if name in table.columns], cells, time)

    @property
    def tie(self) -> Column:
        """Rows of the same time are told apart by their contents, never by their position."""
        return F.xxhash64(*map(column, [*self.keys, *self.cells]))

    def used_rows(self, table: Table) -> Table:
        """A row that is left out, or that a later one supersedes, must not set a scale."""
        floats = [
            name for name in self.keys if isinstance(table.schema[name].dataType, T.FloatType | T.DoubleType)
        ]
        present = [f"{quoted(name)} is not null" for name in self.keys]
        table = table.where(" and ".join(present + [f"not isnan({quoted(name)})" for name in floats]))
        if self.time is None:
            return table
        timed = table.df.withColumn(_AT, seconds_of(table, self.time)).where(F.col(_AT).isNotNull())
        latest_first = Window.partitionBy(column(self.id)).orderBy(F.col(_AT).desc(), self.tie.desc())
        return Table.through_spark(
            timed.withColumn(_AT, F.row_number().over(latest_first)).where(F.col(_AT) == 1)
        )


def _read(
    keyed: Keyed, columns: list[str], row: _RowColumns, options: SearchOptions, cluster: Cluster, name: str
) -> WideTable:
    table, scanned = keyed.table, [*keyed.keys.names.values(), *columns]
    if row.time:
        table, scanned = table.with_column(_TIE, row.tie), [*scanned, row.time, _TIE]
    read = scan_wide(Scan(table, scanned), keyed.keys, columns, row.time, options.shape == "vector", cluster)
    refuse_empty(read.counts, read.groups.total(), name)
    return read


def scan_wide(
    scan: Scan,
    key_columns: KeyColumns,
    columns: list[str],
    time: str | None,
    is_vector: bool,
    cluster: Cluster,
) -> WideTable:
    clock = time_column(scan.table, time) if time else None

    def pack(rows: pa.Table) -> Iterator[Chunk]:
        items = key_columns.of(rows)
        conditions = present_keys(items)
        if clock:
            seconds = to_seconds(rows[clock.name], clock)
            conditions[_TIME] = ~np.isnan(seconds)
            items = items.append_column(_TIME, pa.array(seconds)).append_column(_TIE, rows[_TIE])
        kept, counts = leave_out(rows.num_rows, conditions)
        piece = Block(items, rows.select(columns))
        piece = piece if kept is None else piece.take(kept)
        lengths = fitting.Lengths.of(piece.rows[0], piece.items[keys.ID]) if is_vector else fitting.Lengths()
        yield Chunk(piece)
        yield note((counts, keys.group_sizes(piece.items), piece.items.nbytes + piece.rows.nbytes, lengths))

    pieces, notes = read_pieces(scan, each_table(pack), cluster)
    counts, groups, sizes, lengths = zip(*notes, strict=True) if notes else [()] * 4
    return WideTable(
        pieces, sum(counts, Counter()), sum(groups, Counter()), sum(sizes), sum(lengths, fitting.Lengths())
    )


def _check_group_types(queries: Keyed, candidates: Keyed) -> None:
    if keys.GROUP in queries.keys.names and queries.type_of(keys.GROUP) != candidates.type_of(keys.GROUP):
        types = [side.type_of(keys.GROUP).simpleString() for side in (queries, candidates)]
        raise InputError(f"--group is {types[0]} in the input but {types[1]} in --against. Cast one of them.")


def plan_wide(
    tables: list[WideTable],
    scorer: RowScorer,
    options: SearchOptions,
    cluster: Cluster,
    by_group: bool = False,
    details: Mapping[str, object] = {},
) -> Planned:
    """From the input, or from it and --against. With `by_group`, an id has a row in each of its groups."""
    sizes, sources = [], []
    for table in tables:
        rows = table.groups.total()
        size = max(table.size, 8 * scorer.width * rows) + 64 * rows
        sizes.append(Size(rows, size, size * _COPIES))
        sources.append(Pieces(table.pieces, partial(_encoded, scorer, options.id, by_group)))
    pairs = sum(rows * tables[-1].groups[name] for name, rows in tables[0].groups.items())
    workload = workload_of(options, scorer, sizes[0], sizes[-1], float(pairs * scorer.width), pairs)

    def prepared(index: Index) -> Prepared:
        counts: Counter[str] = Counter()
        for table, matrix, prefix in zip(
            tables, (index.queries, index.candidates), ("", "against_"), strict=False
        ):
            totals = sum(matrix.notes, table.counts)
            refuse_empty(totals, totals["items"], "--against" if prefix else "the input")
            counts.update({prefix + name: count for name, count in totals.items()})
        return Prepared(index, scorer, counts, dict(details))

    if options.recall and isinstance(scorer, VectorScorer):
        tuned = plan_ivf(sources, scorer, workload, options, cluster)
        if isinstance(tuned, Index):
            return Planned(tuned.plan, partial(prepared, tuned))
        details = {**details, "recall": exact_recall(options.recall, tuned)}
        log.info("The search is exact, because %s.", tuned)
    plan = choose_plan(workload, cluster)
    return Planned(plan, lambda: prepared(Index.build(plan, sources[0], sources[-1])))


def _encoded(
    scorer: RowScorer, id_name: str, by_group: bool, pieces: list[Block]
) -> tuple[Block, Counter[str]]:
    items, cells = (
        pa.concat_tables(each.items for each in pieces),
        pa.concat_tables(each.rows for each in pieces),
    )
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
