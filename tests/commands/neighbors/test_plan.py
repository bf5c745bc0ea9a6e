import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simspark import InputError
from simspark.engine.plan import BUCKETS, Budget, plan_broadcast, plan_tiles

BUDGET = Budget(memory=2 << 30, slots=4, driver=512 << 20, block_items=None)


@given(st.integers(0, 100), st.floats(1e8, 2e11))
def test_blocks_fit_the_budget_and_share_the_work(seed, total):
    rng = np.random.default_rng(seed)
    memory = rng.lognormal(0, 0.5, BUCKETS)
    memory, work = memory / memory.sum() * total, memory * rng.lognormal(0, 1, BUCKETS)
    plan, assigned = plan_tiles(BUDGET, 10**6, work, memory)
    assert plan.blocks % BUDGET.slots == 0
    assert np.bincount(assigned, memory).max() <= BUDGET.usable
    assert np.bincount(assigned, work).max() < 1.6 * work.sum() / plan.blocks


def test_a_huge_item_gets_a_block_with_little_else():
    work = np.ones(BUCKETS)
    work[7] = BUCKETS
    _, assigned = plan_tiles(BUDGET, 10**6, work, work * 1000)
    assert (assigned == assigned[7]).sum() == 1


def test_pairs_are_mirrored_only_where_merging_is_cheap_and_the_lists_fit():
    def plan(items, work):
        return plan_broadcast(BUDGET, items, 1e9, work, 110, 50, can_mirror=True)

    assert plan(27_000, 7e9).mirrored
    assert not plan(3_700, 3e8).mirrored
    assert not plan(50_000, 3e8).mirrored
    assert not plan(2_000_000, 1e13).mirrored
    assert plan(2_000_000, 1e13).tasks * (BUDGET.usable - 1e9) >= 2_000_000 * 50 * 110


def test_too_many_blocks_are_refused():
    with pytest.raises(InputError, match="Raise --block-items"):
        plan_tiles(Budget(1 << 30, 2, 1 << 28, 1), 10**6, np.ones(BUCKETS), np.ones(BUCKETS))
