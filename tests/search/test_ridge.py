from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simspark import InputError
from simspark.search.ratings.events import Events, merge_events
from simspark.search.ratings.histories import read_histories
from simspark.search.ridge.plan import Ridge
from simspark.spark.chunks import Chunk, LocalChunks
from tests.brute_force import assert_top_k, random_ratings, ridge_scores
from tests.search import searching as search
from tests.search.searching import PLANS, search_long


def test_a_pool_of_everything_gives_the_closed_form_of_ease():
    rows = random_ratings(0, items=12, users=300, density=0.5).assign(value=1.0)
    x = rows.pivot(index="user", columns="item", values="value").fillna(0)
    inverse = np.linalg.inv(x.T @ x + 7 * np.eye(12))
    table = search_long(rows, 11, measure="ridge", penalty=7)
    found = table.pivot(index="id", columns="neighbor", values="score").fillna(0)
    np.testing.assert_allclose(found, np.eye(12) - inverse / np.diag(inverse), atol=1e-11)


@given(
    st.integers(0, 10_000),
    st.sampled_from([1, 3, 8, 100]),
    st.sampled_from(
        [
            {},
            {"user_exponent": 0.5, "popularity_exponent": 0.2},
            {"shrinkage": 3, "min_support": 2},
            {"relative_penalty": 1.5, "pool_shrinkage": 4, "significance": 0.7},
        ]
    ),
)
def test_weights_equal_a_dense_solve_over_each_pool(seed, pool, settings):
    rows = random_ratings(seed, items=14, values="continuous", density=0.3)
    table = search_long(rows, 5, measure="ridge", pool=pool, penalty=2, **settings)
    assert_top_k(table, ridge_scores(rows, pool, 2, **settings), 5)


@pytest.mark.parametrize("values", ["stars", "continuous"])
def test_every_plan_and_any_number_of_batches_and_buckets_give_the_same_bits(values, monkeypatch):
    rows = random_ratings(1, items=90, users=200, values=values, density=0.1)
    settings = {"measure": "ridge", "pool": 6, "user_exponent": 0.7, "relative_penalty": 1, "significance": 1}
    settings["weighting"] = "binary" if values == "stars" else "none"
    whole = search_long(rows, 4, **settings)

    def in_five_buckets(scan, columns, rules, cluster):
        ids = (pa.table({"id": rows[name].to_numpy()}) for name in ("item", "user"))
        parts = Events.of(*ids, rows["value"].to_numpy(), None).by_user(5)
        buckets = [Chunk(merge_events([part], rules, {}, number), number) for number, part in parts]
        return replace(read_histories(scan, columns, rules, cluster), parts=LocalChunks(buckets))

    monkeypatch.setattr(search, "read_histories", in_five_buckets)
    monkeypatch.setattr(Ridge, "tasks", 7)
    for plan in PLANS:
        pd.testing.assert_frame_equal(search_long(rows, 4, plan, **settings), whole, check_exact=True)


def test_a_penalty_that_rounding_loses_is_refused():
    rows = pd.DataFrame({"item": list("abc"), "user": 1, "value": 2.0**40})
    with pytest.raises(InputError, match="--penalty 100 is lost"):
        search_long(rows, 2, measure="ridge")
