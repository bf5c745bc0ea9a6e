"""What the test users would be offered under each setting.

Blocks are weighted once for all shrinkages, and neighbours are found once for all list lengths.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from simspark.errors import InputError, TooLargeError
from simspark.evaluate import metrics
from simspark.evaluate.holdout import Split, popular_items
from simspark.search.keys import GROUP, ID
from simspark.search.links.planning import Links, Recommending
from simspark.search.links.scorer import Recommender
from simspark.search.long import plan_long
from simspark.search.options import SearchOptions
from simspark.search.ratings.scorer import RatingsScorer
from simspark.search.tiling import Search
from simspark.search.workload import Cluster
from simspark.spark.chunks import Chunk, LocalChunks
from simspark.spark.failures import failures_explained

log = logging.getLogger(__name__)

BASELINE = "popular"
_NOTHING = pd.DataFrame({"over": [], "id": [], "rank": []})

Tried = tuple[SearchOptions | str, pd.DataFrame]  # a setting or a baseline, and its offers


def baseline(split: Split, at: int, cluster: Cluster) -> tuple[pd.DataFrame, int]:
    """The offers of `popular`, and how many items there are."""
    longest = int(np.diff(split.users.rows.matrix.indptr).max())
    popular, items = popular_items(split.training, at + longest, split.groups[GROUP].unique(), cluster)
    return metrics.most_popular(split.seen, split.groups, popular, at), items


def offers(
    split: Split, settings: Sequence[SearchOptions], at: int, cluster: Cluster, may_skip: bool
) -> Iterator[tuple[SearchOptions, pd.DataFrame]]:
    """With `may_skip`, a setting that these values do not allow is passed over."""
    alike: dict[object, dict[float, list[SearchOptions]]] = defaultdict(lambda: defaultdict(list))
    for setting in sorted(settings, key=lambda setting: -setting.k):
        alike[setting.measure, setting.weighting, setting.penalty][setting.shrinks_by].append(setting)
    for by_shrinkage in alike.values():
        first = next(iter(by_shrinkage.values()))[0]
        log.info("Trying %s, with weighting %s.", first.measure, first.weighting)
        with ExitStack() as cleanup:
            try:
                with failures_explained():
                    yield from _offers_of_alike(split, by_shrinkage, at, replace(cluster, cleanup=cleanup))
            except InputError as error:
                if not may_skip or isinstance(error, TooLargeError):
                    raise
                log.info("Skipped: %s", error)


def _offers_of_alike(
    split: Split, by_shrinkage: dict[float, list[SearchOptions]], at: int, cluster: Cluster
) -> Iterator[tuple[SearchOptions, pd.DataFrame]]:
    prepared = plan_long(split.training, next(iter(by_shrinkage.values()))[0], cluster).prepare()
    assert isinstance(prepared.scorer, RatingsScorer)
    for shrinkage, settings in by_shrinkage.items():
        shrunk = replace(prepared, scorer=replace(prepared.scorer, shrinkage=shrinkage))
        found = shrunk.index.search(shrunk.search_for(settings[0]))
        for setting in settings:
            links = Links.of_lists(found.lists, found.tally, setting.k)
            yield setting, recommended(links, split, at, cluster)


def recommended(links: Links, split: Split, at: int, cluster: Cluster) -> pd.DataFrame:
    search = Search(Recommender(detail_bytes=0), at, one_table=False)
    users, ratings = len(split.users), len(split.users.rows.matrix.indices)
    return offered(Recommending(links, LocalChunks([Chunk(split.users)]), users, ratings, search), cluster)


def offered(job: Recommending, cluster: Cluster) -> pd.DataFrame:
    if not job.links.count:
        return _NOTHING
    tables = [
        pa.table({"over": each.queries[ID].take(each.query_rows), ID: each.neighbor_ids, "rank": each.ranks})
        for each in job.index(job.plan(cluster)).lists(job.search).values()
    ]
    return pa.concat_tables(tables).to_pandas() if tables else _NOTHING
