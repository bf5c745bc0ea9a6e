import pickle
import tracemalloc
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from simspark import InputError
from simspark.neighbors.options import NeighborsOptions
from simspark.search.keyed import KeyColumns
from simspark.search.long import plan_long
from simspark.search.planner import choose_plan
from simspark.search.plans import difference_set
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import EventColumns, read_histories
from simspark.search.tile import Block
from simspark.search.workload import BUCKETS, Size, Workload, deal
from simspark.spark.chunks import LocalChunks
from simspark.spark.table import Table
from tests.search.searching import CLUSTER


def ratings(count, items, work, **more):
    size = Size(items, 5 * count, 20 * count)
    return Workload(size, size, 50, work, work * 1e-9, **{"symmetric": True} | more)


@pytest.mark.parametrize("order", [2, 3, 7, 23])
def test_any_two_blocks_meet_in_exactly_one_triangle(order):
    count = order**2 + order + 1
    tasks = [sorted((task - by) % count for by in difference_set(order)) for task in range(count)]
    assert Counter(pair for task in tasks for pair in combinations(task, 2)) == Counter(
        combinations(range(count), 2)
    )


def log_of(users, items, rows):
    rng = np.random.default_rng(0)
    pairs = np.unique(rng.integers(users * items, size=rows))
    return pa.table({"user": pairs // items, "item": pairs % items, "value": rng.uniform(1, 2, len(pairs))})


def planned_for(log, cluster, **settings):
    settings.setdefault("measure", "cosine")
    options = NeighborsOptions.parse({"id": "item", "over": "user", "value": "value", "k": 10, **settings})
    columns = EventColumns(KeyColumns({"id": "item"}), "user", "value")
    return plan_long(
        read_histories(Table.in_memory(log), columns, EventRules.of(options), cluster), options, cluster
    ), options


def metered(log, cluster, monkeypatch):
    """The plan, the bytes of blocks that its tasks really receive, and the most that one task allocates."""
    planned, options = planned_for(log, cluster)
    prepared, sent, peaks, shuffle = planned.prepare(), [], [], LocalChunks.shuffle
    prepared.index.search(search := prepared.search_for(options))  # loads the kernels

    def watched(self, tasks, step):
        def task(chunks):
            arriving = [pickle.dumps(chunk) for chunk in chunks]
            sent.extend(len(each) for each in arriving if isinstance(pickle.loads(each).value, Block))
            tracemalloc.start()
            done = list(step(map(pickle.loads, arriving)))
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
            return done

        return shuffle(self, tasks, task)

    with monkeypatch.context() as patched:
        patched.setattr(LocalChunks, "shuffle", watched)
        prepared.index.search(search)
    return planned.plan, sum(sent), max(peaks)


def test_a_task_allocates_no_more_than_its_memory_and_traffic_is_as_forecast(monkeypatch):
    cluster = replace(CLUSTER, memory=64 << 20)
    plan, sent, peak = metered(log_of(60_000, 20_000, 1_000_000), cluster, monkeypatch)
    assert plan.kind == "tiles" and peak <= cluster.usable
    assert sent == pytest.approx(plan.block_bytes, rel=0.3)


def test_a_heavy_user_is_not_mirrored_and_the_estimate_counts_its_pairs():
    log = log_of(20_000, 50_000, 100_000)
    robot = pa.table({"user": np.full(50_000, -1), "item": np.arange(50_000), "value": np.ones(50_000)})
    plain, heavy = (planned_for(each, CLUSTER)[0].plan for each in (log, pa.concat_tables([log, robot])))
    assert not heavy.mirrored and heavy.seconds > 5 > plain.seconds


def test_pairs_are_mirrored_where_work_dwarfs_the_lists_but_never_between_two_sets():
    assert choose_plan(ratings(1e6, 1000, 1e11), CLUSTER).mirrored
    assert not choose_plan(ratings(1e6, 100_000, 1e8), CLUSTER).mirrored
    assert not choose_plan(ratings(1e6, 1000, 1e11, symmetric=False), CLUSTER).mirrored


def test_blocks_share_the_load_and_a_huge_item_gets_one_to_itself():
    loads = np.random.default_rng(0).lognormal(size=BUCKETS)
    assert np.ptp(np.bincount(deal(loads, 57), loads)) < loads.mean()
    loads[7] = loads.sum()
    block_of = deal(loads, 4)
    assert (block_of == block_of[7]).sum() == 1


def test_too_many_blocks_are_refused():
    with pytest.raises(InputError, match="Raise --block-items"):
        choose_plan(ratings(1e7, 10**6, 1e9), replace(CLUSTER, block_items=1))
