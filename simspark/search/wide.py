"""The shapes with one input row for each item: columns, vectors and features."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from simspark.errors import InputError
from simspark.features.encoders import FitSettings
from simspark.features.encoding import Encoding
from simspark.features.fitting import fit_encoding, gazetteers, infer_features, vectors_as_arrays
from simspark.features.sentence_pass import with_sentence_vectors
from simspark.numerics.times import to_seconds
from simspark.options.base import named
from simspark.search import keys
from simspark.search.ivf.planning import with_recall
from simspark.search.keyed import (
    KeyColumns,
    Keyed,
    keyed_input,
    leave_out,
    present_keys,
    refuse_empty,
    with_roles,
)
from simspark.search.matrix import Pieces, Planned, read_pieces
from simspark.search.mixed.scorer import FeatureScorer
from simspark.search.mixed.text import text_scorer
from simspark.search.options import SearchOptions
from simspark.search.searching import Prepared, workload_of
from simspark.search.tile import Block, RowScorer
from simspark.search.vectors import fitting as vectors
from simspark.search.vectors.scorer import VectorScorer
from simspark.search.workload import Cluster, Size
from simspark.spark.chunks import Chunk, Chunks, note
from simspark.spark.columns import column
from simspark.spark.scan import Scan
from simspark.spark.table import Table
from simspark.spark.times import time_column

_TIME, _TIE = "time", "__simspark_tie"
# A task holds a row as it arrived, joined to others, and twice as it is readied for the screen.
_COPIES = 4


@dataclass(frozen=True)
class WideTable:
    """Pieces of keys with their cells, and what is known of them all."""

    pieces: Chunks
    counts: Counter[str]
    groups: Counter[object]  # their rows
    size: int
    lengths: vectors.Lengths


def read_wide(source: Table, options: SearchOptions, cluster: Cluster) -> tuple[Keyed, Keyed, Prepared]:
    """The queries' table, the candidates' table, and their blocks."""
    both = (keys.IS_QUERY, keys.IS_CANDIDATE)
    if options.shape == "features":
        source = vectors_as_arrays(source)
        keyed, names = keyed_input(source, options, named(options.time))
        features = options.features or infer_features(
            source, options, [*keyed.keys.names.values(), *names.values()]
        )
        fitted = fit_encoding(
            source, Encoding.unfitted(features), FitSettings(gazetteers(options)), options.seed
        )
        keyed, measure = with_roles(keyed, options, both), options.chosen
        encoded, encoding = with_sentence_vectors(keyed.table, fitted.encoding, cluster.slots)
        scorer = (
            FeatureScorer(measure.name, encoding) if measure.is_distance else text_scorer(encoding, options)
        )
        table = _read(replace(keyed, table=encoded), encoding.columns, names, options, cluster, "the input")
        prepared = prepare_wide([table], scorer, options, cluster, keyed.has_joined_groups)
        return keyed, keyed, replace(prepared, details={"features": fitted.report})

    sides: list[tuple[Table, str, Sequence[str]]] = [(source, "the input", both)]
    if options.against is not None:
        sides = [(source, "the input", both[:1]), (options.against, "--against", both[1:])]
    wanted, inputs, tables = options.columns or named(options.vector), [], []
    for side, name, roles in sides:
        keyed, names = keyed_input(side, options, [*wanted, *named(options.time)], name)
        columns = [names[each] for each in wanted]
        inputs.append(
            with_roles(Keyed(vectors.readable(keyed.table, columns, options), keyed.keys), options, roles)
        )
        tables.append(_read(inputs[-1], columns, names, options, cluster, name))
    _check_group_types(inputs[0], inputs[-1])
    # Fitted on the candidates, before any join to their groups gives an item several rows.
    lengths = sum((table.lengths for table in tables), vectors.Lengths())
    fit = vectors.fit(Scan(vectors.readable(side, columns, options), columns), lengths, options)
    return inputs[0], inputs[-1], prepare_wide(tables, fit, options, cluster, inputs[0].has_joined_groups)


def _read(
    keyed: Keyed,
    columns: list[str],
    names: dict[str, str],
    options: SearchOptions,
    cluster: Cluster,
    table: str,
) -> WideTable:
    df, scanned, time = keyed.table, [*keyed.keys.names.values(), *columns], names.get(options.time or "")
    if time:  # rows of the same time are told apart by their contents, never by their position
        df, scanned = df.with_column(_TIE, F.xxhash64(*map(column, scanned))), [*scanned, time, _TIE]
    read = scan_wide(Scan(df, scanned), keyed.keys, columns, time, options.shape == "vector", cluster)
    refuse_empty(read.counts, read.groups.total(), table)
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
        lengths = vectors.Lengths.of(piece.rows[0], piece.items[keys.ID]) if is_vector else vectors.Lengths()
        yield Chunk(piece)
        yield note((counts, keys.group_sizes(piece.items), piece.items.nbytes + piece.rows.nbytes, lengths))

    pieces, notes = read_pieces(scan, pack, cluster)
    counts, groups, sizes, lengths = zip(*notes, strict=True) if notes else [()] * 4
    return WideTable(
        pieces, sum(counts, Counter()), sum(groups, Counter()), sum(sizes), sum(lengths, vectors.Lengths())
    )


def _check_group_types(queries: Keyed, candidates: Keyed) -> None:
    if keys.GROUP in queries.keys.names and queries.type_of(keys.GROUP) != candidates.type_of(keys.GROUP):
        types = [side.type_of(keys.GROUP).simpleString() for side in (queries, candidates)]
        raise InputError(f"--group is {types[0]} in the input but {types[1]} in --against. Cast one of them.")


def prepare_wide(
    tables: list[WideTable],
    scorer: RowScorer,
    options: SearchOptions,
    cluster: Cluster,
    by_group: bool = False,
) -> Prepared:
    """From the input, or from it and --against. With `by_group`, an id has a row in each of its groups."""
    sizes, sources = [], []
    for table in tables:
        rows = table.groups.total()
        size = max(table.size, 8 * scorer.width * rows) + 64 * rows
        sizes.append(Size(rows, size, size * _COPIES))
        sources.append(Pieces(table.pieces, partial(_encoded, scorer, options.id, by_group)))
    pairs = sum(rows * tables[-1].groups[name] for name, rows in tables[0].groups.items())
    workload = workload_of(options, sizes[0], sizes[-1], float(pairs * scorer.width), scorer.step_seconds)
    workload, details = replace(workload, detail_bytes=scorer.detail_bytes), {}
    if options.recall and isinstance(scorer, VectorScorer):
        planned, details["recall"] = with_recall(sources, scorer, workload, options, cluster)
    else:
        planned = Planned.of(sources[0], sources[-1], workload, cluster)
    counts: Counter[str] = Counter()
    for table, matrix, prefix in zip(
        tables, (planned.queries, planned.candidates), ("", "against_"), strict=False
    ):
        totals = sum(matrix.notes, table.counts)
        refuse_empty(totals, totals["items"], "--against" if prefix else "the input")
        counts.update({prefix + name: count for name, count in totals.items()})
    return Prepared(planned, scorer, counts, details)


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
