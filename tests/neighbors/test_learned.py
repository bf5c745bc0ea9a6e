import numpy as np
import pandas as pd
import pytest

import simspark
from tests.brute_force import assert_top_k, random_ratings, ridge_scores
from tests.neighbors.logs import tastes

LONG = {"id": "item", "over": "user"}


@pytest.mark.parametrize("block_items", [None, 16])
def test_ridge_with_groups_filters_and_time_decay_equals_a_dense_solve(spark, block_items):
    shops = {name: random_ratings(seed, values="continuous") for seed, name in enumerate("ab")}
    rows = pd.concat(shops, names=["shop"]).reset_index("shop")
    rows["time"] = 1.7e9 - np.random.default_rng(0).integers(0, 3, len(rows)) * 86_400
    items = sorted(set(rows["item"]))
    queries, candidates = items[:15], items[8:]
    result = simspark.neighbors(
        spark.createDataFrame(rows),
        **LONG,
        **{"value": "value", "time": "time", "half_life": "1d", "group": "shop", "measure": "ridge"},
        **{"pool": 7, "penalty": 3, "k": 4, "min_score": 0.02, "queries": queries, "candidates": candidates},
        block_items=block_items,
    )
    table = result.toPandas()
    assert list(table) == ["group", "id", "neighbor", "rank", "score", "raw_score", "support"]
    for shop, own in rows.groupby("shop"):
        faded = own.assign(value=own["value"] * 2 ** ((own["time"] - 1.7e9) / 86_400))
        scores = ridge_scores(faded, 7, 3).query(
            "id in @queries and neighbor in @candidates and score >= 0.02"
        )
        assert_top_k(table[table["group"] == shop], scores, 4)
    unlisted = sum(count for name, count in result.counts.items() if name.startswith("unlisted"))
    assert result.counts["listed"] + unlisted == result.counts["queries"] == 30


def test_lists_that_rest_on_few_users_draw_a_warning_unless_they_are_shrunk(spark, tmp_path):
    tastes(users=40).to_parquet(tmp_path / "in")
    job = {"kind": "neighbors", "input": tmp_path / "in", "output": tmp_path / "out", **LONG}
    (warning,) = simspark.run(job).manifest["warnings"]
    assert "rest on only one or two shared values of user" in warning and "--shrinkage 20" in warning
    assert not simspark.run(job | {"shrinkage": 20}).manifest["warnings"]


def test_recommendations_from_ridge_stay_within_each_users_taste(spark):
    rows = tastes()
    table = simspark.neighbors(rows, **LONG, measure="ridge")
    offers = simspark.recommend(rows, **LONG, neighbors=table, k=3).toPandas()
    assert len(offers) == 3 * 400 and (offers["id"] // 20 == offers["over"] % 10).all()


def test_pools_with_too_few_candidates_draw_a_warning(spark, tmp_path):
    tastes().to_parquet(tmp_path / "in")
    pd.DataFrame({"item": range(0, 200, 4)}).to_parquet(tmp_path / "stock")
    job = {"kind": "neighbors", "input": tmp_path / "in", "output": tmp_path / "out", **LONG}
    job |= {"measure": "ridge", "k": 4, "candidates": tmp_path / "stock"}
    (warning,) = simspark.run(job | {"pool": 8}).manifest["warnings"]
    assert "a pool of 8 items holds only about 2 that may be listed" in warning
    assert not simspark.run(job | {"pool": 19}).manifest["warnings"]
