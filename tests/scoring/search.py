"""What the Spark tasks do, run in this process on a pandas frame or a matrix."""

from collections import Counter
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from simspark.commands.neighbors.options import NeighborsOptions
from simspark.moments.whitening import whitening_matrix
from simspark.scoring.events import EventRules, Events, merge_events
from simspark.scoring.lists import merge
from simspark.scoring.long import LongScorer, distinct_halves
from simspark.scoring.search import Search
from simspark.scoring.tile import Block
from simspark.scoring.vectors import Vectors, VectorScorer, VectorSource
from simspark.scoring.weighting import Corpus, weigh_by_item, weigh_by_user

WAYS = ("whole", "mirrored", "tiles")


def search_long(rows, k, way="mirrored", **settings):
    options = NeighborsOptions.parse({"id": "item", "over": "user", "value": "value", **settings})
    ids = (pa.table({"id": pa.array(rows[name])}) for name in ("item", "user"))
    times = rows["time"].to_numpy(float) if "time" in rows else None
    events = Events.of(*ids, rows["value"].to_numpy(float), times)
    merged = merge_events([events], EventRules.of(options), events.newest() if options.half_life else {})
    block = replace(merged.block, rows=weigh_by_user(merged.block.rows, options))
    scorer = LongScorer.of(options, distinct_halves(block.rows.matrix.values))
    users, corpus = Counter({None: merged.users.num_rows}), Corpus.of(block, options)
    block = replace(block, rows=weigh_by_item(block, options, users, corpus))
    least = -np.inf if options.min_score is None else options.min_score
    return _table(_lists(Search(scorer, k, least), block, way), scorer, 1)


def search_vectors(matrix, k, way="mirrored", sparse=False, **settings):
    options = NeighborsOptions.parse({"id": "id", "vector": "vector", **settings})
    measure, length = options.chosen, matrix.shape[1]
    whitening = whitening_matrix(np.cov(matrix.T)) if measure.name == "mahalanobis" else None
    source = VectorSource(("vector",), length, True, not sparse)
    scorer = VectorScorer(measure.name, options.parameters(measure), source, length, None, whitening)
    if sparse:
        cells = [{"indices": np.flatnonzero(row), "values": row[row != 0]} for row in matrix]
        rows, _ = scorer.encode(pa.table({"vector": cells}))
    else:
        rows = scorer.readied(Vectors.dense(matrix))
    block = Block(pa.table({"id": np.arange(len(matrix))}), rows)
    return _table(_lists(Search(scorer, k), block, way), scorer, -1 if measure.is_distance else 1)


def _lists(search, block, way):
    if way == "whole":
        return list(search.across(block, [block]))
    if way == "mirrored":
        return [reduce(partial(merge, k=search.k), (search.within(block, task, 3) for task in range(3)))]
    parts = [block.take(np.arange(first, len(block), 3)) for first in range(min(3, len(block)))]
    return [lists for queries in parts for lists in search.across(queries, parts)]


def _table(found, scorer, sign):
    frames = [
        pd.DataFrame(
            {
                "id": lists.queries["id"].to_numpy()[lists.query_rows],
                "neighbor": lists.neighbor_ids.to_numpy(zero_copy_only=False),
                "rank": lists.ranks,
                "score": sign * lists.found.entries["merit"],
                **{
                    field.name: cells.to_numpy()
                    for field, cells in zip(
                        scorer.fields, scorer.columns(lists.found.entries, None), strict=True
                    )
                },
            }
        )
        for lists in found
    ]
    return pd.concat(frames).sort_values(["id", "rank"], ignore_index=True)
