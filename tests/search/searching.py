"""The engine's own pipeline without Spark: the driver holds the chunks, and runs the tasks in turn."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa

from simspark.neighbors.options import NeighborsOptions
from simspark.search.keyed import KeyColumns
from simspark.search.keys import identity
from simspark.search.long import plan_long
from simspark.search.plans import Broadcast, Grid, MirroredBroadcast, Triangles
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import EventColumns, read_histories
from simspark.search.vectors import fitting as vectors
from simspark.search.wide import plan_wide, scan_wide
from simspark.search.workload import Cluster
from simspark.spark.chunks import LocalChunks
from simspark.spark.scan import Scan
from simspark.spark.table import Table

CLUSTER = Cluster(1 << 30, 2, 1 << 30, None, LocalChunks.of_tasks)
PLANS = {
    "broadcast": lambda *given: Broadcast(*given, shares=2),
    "mirrored": lambda *given: MirroredBroadcast(*given, shares=3),
    "grid": lambda *given: Grid(*given, rows=5, columns=2, candidate_blocks=5, together=2),
    "triangles": lambda *given: Triangles(*given, order=2),
}


def scan_of(table, columns=None):
    return Scan(Table.in_memory(table, pieces=2), columns or table.column_names)


def search_long(rows, k, plan="mirrored", **settings):
    settings.setdefault("measure", "cosine")
    options = NeighborsOptions.parse({"id": "item", "over": "user", "value": "value", "k": k, **settings})
    columns = EventColumns(KeyColumns({"id": "item"}), "user", "value", options.time)
    histories = read_histories(
        Table.in_memory(pa.Table.from_pandas(rows), 2), columns, EventRules.of(options), CLUSTER
    )
    with patch("simspark.search.ratings.planning.choose_plan", PLANS[plan]):
        return _table(plan_long(histories, options, CLUSTER), options)


def search_vectors(matrix, k, plan="mirrored", sparse=False, **settings):
    options = NeighborsOptions.parse({"id": "id", "vector": "v", "k": k, **settings})
    cells = list(matrix)
    if sparse:
        cells = [
            {"size": len(row), "indices": np.flatnonzero(row), "values": row[row != 0]} for row in matrix
        ]
    scan = scan_of(rows := pa.table({"id": np.arange(len(matrix)), "v": cells}))
    table = scan_wide(scan, KeyColumns({"id": "id"}), ["v"], None, True, CLUSTER)
    with patch.object(vectors, "_ALWAYS_DENSE", 0):
        return search_wide(table, vectors.fit(scan_of(rows, ["v"]), table.lengths, options), options, plan)


def search_wide(table, scorer, options, plan):
    with patch("simspark.search.wide.choose_plan", PLANS[plan]):
        return _table(plan_wide([table], scorer, options, CLUSTER), options)


def _table(planned, options):
    return run(planned, options)[0]


def run(planned, options):
    """The table, and the manifest's sections."""
    prepared = planned.prepare()
    frames, scorer, found = [], prepared.scorer, prepared.index.search(prepared.search_for(options))
    for lists in found.lists.values():
        columns = {
            **{
                name: lists.queries[name].take(lists.query_rows)
                for name in identity(lists.queries).column_names
            },
            "neighbor": lists.neighbor_ids,
            "rank": lists.ranks,
            "score": lists.found.entries["merit"] * (-1 if options.chosen.is_distance else 1),
        }
        names = [field.name for field in scorer.fields]
        columns.update(zip(names, scorer.columns(lists.found.entries, lists.details), strict=True))
        frames.append(pa.table(columns))
    return pa.concat_tables(frames).to_pandas().sort_values(
        ["id", "rank"], ignore_index=True
    ), prepared.details | found.details
