from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simspark import InputError
from simspark.search.planner import choose_plan
from simspark.search.plans import Grid, Triangles, difference_set
from simspark.search.workload import BUCKETS, Size, Workload, deal
from tests.search.searching import CLUSTER


def ratings(count, items, work, **more):
    size = Size(items, 5 * count, 20 * count)
    return Workload(size, size, 50, work, 1e-9, **{"symmetric": True} | more)


@pytest.mark.parametrize("order", [2, 3, 7, 23])
def test_any_two_blocks_meet_in_exactly_one_triangle(order):
    count = order**2 + order + 1
    tasks = [sorted((task - by) % count for by in difference_set(order)) for task in range(count)]
    assert Counter(pair for task in tasks for pair in combinations(task, 2)) == Counter(
        combinations(range(count), 2)
    )


@given(st.floats(1e8, 1e10), st.integers(10**4, 10**7), st.integers(1, 2000), st.booleans())
def test_what_a_task_holds_fits_its_memory(count, items, slots, symmetric):
    workload, cluster = ratings(count, items, 300 * count, symmetric=symmetric), replace(CLUSTER, slots=slots)
    plan, side = choose_plan(workload, cluster), workload.queries.held
    if isinstance(plan, Grid):
        held = (side + workload.list_bytes) / plan.rows + side * plan.together / plan.candidate_blocks
    else:
        assert isinstance(plan, Triangles) and symmetric
        held = (2 * side + workload.list_bytes) * len(difference_set(plan.order)) / plan.tasks
    assert held <= cluster.usable


@pytest.mark.parametrize("symmetric", [True, False])
def test_sixteen_times_the_cores_take_far_less_time_for_about_four_times_the_traffic(symmetric):
    workload = ratings(1e8, 50_000, 1e11, symmetric=symmetric)
    few, many = (choose_plan(workload, replace(CLUSTER, slots=slots)) for slots in (32, 512))
    assert many.traffic < 4.5 * few.traffic and many.seconds < few.seconds / 3


def test_ten_times_the_users_and_links_make_ten_times_the_traffic_when_recommending():
    def plan(scale):
        users, links = Size(scale, 50 * scale, 200 * scale), Size(25 * scale, 325 * scale, 1000 * scale)
        return choose_plan(Workload(users, links, 20, 500 * scale, 1e-8, linked=True), CLUSTER)

    small, large = plan(10**6), plan(10**7)
    assert large.traffic < 10.1 * small.traffic and large.held <= CLUSTER.usable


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
