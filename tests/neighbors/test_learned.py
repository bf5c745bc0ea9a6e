import json

import numpy as np
import pandas as pd
import pytest

import simspark
from simspark.neighbors import auto as choosing
from tests.brute_force import assert_top_k, random_ratings, ridge_scores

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


def tastes(users=400):
    """Each user picks eight of the twenty items of one taste, so neighbours beat popularity by far."""
    rng = np.random.default_rng(0)
    items = [20 * (user % 10) + rng.permutation(20)[:8] for user in range(users)]
    return pd.DataFrame({"user": np.repeat(np.arange(users), 8), "item": np.concatenate(items)})


def test_auto_publishes_its_winner_and_leaves_it_only_for_a_clearly_better_one(spark, tmp_path):
    tastes().to_parquet(tmp_path / "in")
    job = {
        "kind": "neighbors",
        "input": tmp_path / "in",
        "output": tmp_path / "out",
        "measure": "auto",
        **LONG,
    }
    first = simspark.run(job)
    choice = first.manifest["choice"]
    winner, *_, popular = choice["rivals"]
    assert (choice["reason"], winner["setting"]) == ("best", choice["setting"])
    assert winner["ndcg"] == max(each["ndcg"] for each in choice["rivals"]) > 3 * popular["ndcg"]
    assert choice["summary"] in (tmp_path / "out/_report.html").read_text()
    fitted_on_all = simspark.neighbors(tastes(), **LONG, **choice["setting"])
    assert sorted(first.table.collect()) == sorted(fitted_on_all.collect())

    def after(setting):
        manifest = json.loads((tmp_path / "out/_manifest.json").read_text())
        manifest["choice"]["setting"] = setting
        (tmp_path / "out/_manifest.json").write_text(json.dumps(manifest))
        (tmp_path / "out/._manifest.json.crc").unlink(missing_ok=True)
        return simspark.run(job).manifest

    level = {"measure": "jaccard"}  # which auto would never try by itself
    kept = after(level)
    assert (kept["choice"]["reason"], kept["choice"]["setting"], kept["measure"]) == (
        "kept",
        level,
        "jaccard",
    )
    assert after({"measure": "ridge", "pool": 1})["choice"]["setting"] == choice["setting"]


def test_auto_tunes_a_large_input_on_a_sample_and_judges_on_all_of_it(spark, monkeypatch):
    monkeypatch.setattr(choosing, "_MOST_RATINGS", 1200)
    rows = tastes().assign(shop=lambda rows: rows["user"] % 2, value=-1.0)
    choice = simspark.neighbors(
        rows, **LONG, value="value", group="shop", measure="auto", block_items=120
    ).choice
    assert choice["tuned_on_share"] == 0.5
    alone = simspark.evaluate(rows, **LONG, value="value", **choice["setting"]).toPandas()
    assert choice["rivals"][0]["ndcg"] == pytest.approx(alone["ndcg"][0])


def test_a_sample_is_tuned_on_its_commonest_items(spark, monkeypatch):
    monkeypatch.setattr(choosing, "_MOST_RATINGS", 1200)
    monkeypatch.setattr(choosing, "_MOST_ITEMS", 20)
    seen, tuned = set(), choosing._tuned

    def watched(starts, split, *rest):
        seen.update(*(bucket.block.items["id"].to_pylist() for bucket in split.training.parts.values()))
        return tuned(starts, split, *rest)

    monkeypatch.setattr(choosing, "_tuned", watched)
    rows = tastes().assign(
        item=lambda rows: rows["item"].where(rows["user"] % 10 < 5, 500 + rows["item"] % 20)
    )
    choice = simspark.neighbors(rows, **LONG, measure="auto").choice
    assert seen == set(range(500, 520))
    alone = simspark.evaluate(rows, **LONG, **choice["setting"]).toPandas()
    assert choice["rivals"][0]["ndcg"] == pytest.approx(alone["ndcg"][0])


def test_auto_compares_its_first_settings_when_the_sample_is_empty(spark, monkeypatch):
    monkeypatch.setattr(choosing, "_MOST_RATINGS", 1e-6)
    choice = simspark.neighbors(tastes(), **LONG, measure="auto").choice
    assert (choice["reason"], choice["settings_tried"]) == ("best", 4)


def test_auto_says_when_there_is_too_little_to_judge(spark):
    result = simspark.neighbors(tastes(users=40), **LONG, measure="auto")
    assert result.choice["reason"] == "too_little_data"
    assert "too little data to compare measures, so auto takes --measure ridge" in result.warnings[0]
    assert result.counts["pairs"] > 0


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


def test_the_baseline_of_auto_keeps_to_each_users_own_shop(spark):
    rows = tastes().assign(shop=lambda rows: rows["user"] % 10)
    popular = simspark.neighbors(rows, **LONG, group="shop", measure="auto").choice["rivals"][-1]
    # Both hidden items are among the 14 that a user lacks in their shop, in the last two places at worst.
    assert popular["setting"] == {"measure": "popular"}
    assert popular["ndcg"] >= (1 / np.log2([14, 15])).sum() / (1 + 1 / np.log2(3))
