"""Sessions, actions and repeats through the commands, and on the public splits."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from click.testing import CliRunner

import simspark
from simspark import InputError
from simspark.cli import main
from simspark.jobs.parsing import parse_job
from tests import public_splits
from tests.neighbors.logs import funnel, tastes, walks

SESSIONS = {"id": "item", "over": "user", "time": "step"}
SHOP = {"id": "item", "over": "user", "action": "action", "predict": "buy"}


def job(kind, source, output, **keys):
    keys = {key: str(value) if key == "neighbors" else value for key, value in keys.items()}
    return simspark.run({"kind": kind, "input": str(source), "output": str(output), **keys})


def shown(*arguments):
    result = CliRunner().invoke(main.simspark, ["show", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_auto_takes_next_for_walks_keeps_its_weights_and_hands_them_to_recommend(spark, tmp_path):
    walks(again=0.2).to_parquet(log := tmp_path / "log.parquet")
    first, second = (job("neighbors", log, tmp_path / "next", **SESSIONS).manifest for _ in range(2))
    assert (first["measure"], first["choice"]["reason"], second["choice"]["reason"]) == (
        "next",
        "best",
        "reused",
    )
    assert second["choice"]["recipe"] == first["choice"]["recipe"] and second["figures"]["churn"] == 0

    # Far too few to learn from, and 999 is new.
    today = pd.DataFrame({"user": [1, 1, 2], "step": [1, 2, 1], "item": [200, 50, 999]})
    today.to_parquet(few := tmp_path / "today.parquet")
    output = job(
        "recommend", few, tmp_path / "offers", neighbors=tmp_path / "next", include_seen=True, **SESSIONS
    )
    assert output.manifest["weights"] == first["choice"]["recipe"]["with_seen"]
    offers = {(row.over, row.id): row for row in output.table.collect()}
    assert {offers[1, item].reasons[0][::2] for item in (51, 52, 53)} == {(50, "follows")}
    assert min(offers[1, item].score for item in (51, 52, 53)) > max(
        offers[1, item].score for item in (201, 202, 203)
    )
    assert offers[1, 50].reasons[0].why == offers[2, 999].reasons[0].why == "had before"
    assert "follows 50" in output.report and "had before" in shown(tmp_path / "offers", 2)


def test_a_viewed_item_is_offered_a_bought_one_is_not_and_the_table_needs_its_actions(spark, tmp_path):
    (rows := funnel(150, 60)).to_csv(log := tmp_path / "log.csv", index=False)
    similar = job("neighbors", log, tmp_path / "similar", output_format="csv", **SHOP)
    table = similar.table.toPandas()
    assert set(table["action"]) == {"view", "cart", "buy"} and (table["id"] != table["neighbor"]).all()
    assert all(action in shown(tmp_path / "similar", 7) for action in ("view", "cart", "buy"))
    output = job("recommend", log, tmp_path / "offers", neighbors=tmp_path / "similar", k=2, **SHOP)
    offers = output.table.toPandas()
    had = rows.groupby(["user", "item"])["action"].agg(set)
    assert all({"cart"} == had[int(row.over), int(row.id)] - {"view"} for row in offers.itertuples())
    assert {(row[0]["why"], row[0]["action"]) for row in offers["reasons"]} == {("had before", "cart")}
    for change, message in (
        ({"action": None, "predict": None}, "a list for each item and action"),
        ({"predict": "cart"}, "--neighbors predicts 'buy'"),
    ):
        with pytest.raises(InputError, match=message):
            job("recommend", log, tmp_path / "wrong", neighbors=tmp_path / "similar", **SHOP | change)


def test_evaluate_judges_order_and_repeats(spark):
    rows = walks(600, again=0.3)
    table = simspark.evaluate(
        rows, measure=["next", "cosine"], include_seen=True, at=5, **SESSIONS
    ).toPandas()
    assert table["measure"].tolist() == ["next", "cosine", "own", "popular"]
    # Here the last step is held out, and `own` lists all the earlier ones.
    last = rows.groupby("user")["item"].agg(lambda items: items.iloc[-1] in set(items.iloc[:-1]))
    assert table["hit_rate"][2] == pytest.approx(last.mean())


@pytest.mark.slow
def test_a_recipe_that_this_release_cannot_read_is_learned_afresh(spark, tmp_path):
    walks(150).to_parquet(log := tmp_path / "log.parquet")
    job("neighbors", log, tmp_path / "next", measure="next", **SESSIONS)
    manifest = json.loads((stored := tmp_path / "next" / "_manifest.json").read_text())
    manifest["choice"]["recipe"]["format_version"] = 2
    stored.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="written by a newer simspark"):
        job("recommend", log, tmp_path / "offers", neighbors=tmp_path / "next", **SESSIONS)
    again = job("neighbors", log, tmp_path / "next", measure="next", **SESSIONS)
    assert again.manifest["choice"]["reason"] == "learned"


def test_a_table_that_knows_none_of_the_items_draws_a_warning(spark, tmp_path):
    pd.DataFrame({"user": [1, 2], "step": 0, "item": [7, 8]}).to_parquet(log := tmp_path / "log.parquet")
    for item, warns in ((7, False), (9, True)):
        pd.DataFrame({"id": [item], "neighbor": 1, "score": 1.0}).to_parquet(
            table := tmp_path / "table.parquet"
        )
        output = job("recommend", log, tmp_path / f"{item}", neighbors=table, include_seen=True, **SESSIONS)
        assert any("only their own items" in each for each in output.manifest["warnings"]) == warns


def test_a_log_whose_only_purchases_come_last_needs_fewer_test_users(spark, tmp_path):
    rows = walks(40).assign(action=lambda rows: np.where(rows["step"] == 5, "buy", "view"))
    with pytest.raises(InputError, match=r"Every 'buy' event is held out.*--test-users below 40"):
        simspark.evaluate(rows, **SESSIONS | SHOP)
    rows.to_parquet(log := tmp_path / "log.parquet")
    output = job("evaluate", log, tmp_path / "trial", test_users=20, **SESSIONS | SHOP)
    assert 0 < output.table.toPandas()["coverage"].max() <= 1
    assert "Then give recommend --time step --action action --predict buy" in output.report


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("recommend", {"neighbors": "next", "include_seen": True, "repeats": "error"}, "--repeats does not"),
        ("evaluate", {"measure": "next", "shrinkage": 20}, "--shrinkage applies to none"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(kind, given, message):
    with pytest.raises(InputError, match=message):
        parse_job({"kind": kind, "input": "in", "output": "out", **SESSIONS, **given})


@pytest.mark.slow
def test_evaluate_with_actions_and_from_one_moment_on(spark):
    table = simspark.evaluate(funnel(), at=3, **SHOP).toPandas().set_index("measure")
    assert table["hit_rate"]["next"] > 0.95 > 0.1 > table["hit_rate"]["popular"]
    rows = walks(600).assign(step=lambda rows: rows["step"] + rows["user"] // 200)
    table = simspark.evaluate(rows, measure="next", split="time", holdout=0.1, **SESSIONS).toPandas()
    assert table["hit_rate"][0] > 0.9 > 0.2 > table["hit_rate"][1]


@pytest.mark.slow
def test_auto_keeps_ridge_for_baskets_whose_events_have_one_time(spark):
    chosen = simspark.neighbors(tastes().assign(step=lambda rows: rows["user"]), **SESSIONS).choice
    assert chosen["setting"]["measure"] == "ridge" and "recipe" not in chosen


@pytest.mark.slow
def test_tiles_and_filters_change_no_row_and_a_classic_table_serves_too(spark):
    rows = spark.createDataFrame(
        walks(400, again=0.3).assign(action=lambda rows: np.where(rows["step"] % 2, "buy", "view"))
    )
    both = SESSIONS | SHOP
    similar = simspark.neighbors(rows, **both)
    assert_df_equality(similar, simspark.neighbors(rows, block_items=200, **both), ignore_row_order=True)
    offers = simspark.recommend(rows, neighbors=similar, include_seen=True, k=300, **both)
    tiled = simspark.recommend(
        rows.limit(9999), neighbors=similar, include_seen=True, k=300, memory="200k", **both
    )
    assert tiled.plan["kind"] == "tiles"
    assert_df_equality(offers, tiled, ignore_row_order=True)
    some = simspark.recommend(
        rows,
        neighbors=similar,
        include_seen=True,
        k=300,
        queries=[3, 4],
        candidates=list(range(0, 300, 2)),
        **both,
    )
    expected = offers.where("over in (3, 4) and id % 2 = 0")
    assert_df_equality(some.drop("rank"), expected.drop("rank"), ignore_row_order=True)

    cosine = simspark.neighbors(rows, id="item", over="user", measure="cosine")
    lists = [
        simspark.recommend(
            rows, neighbors=cosine.withColumn("score", cosine["score"] * scale), include_seen=True, **SESSIONS
        )
        for scale in (1, 1024)
    ]
    assert_df_equality(*(each.select("over", "id", "rank") for each in lists), ignore_row_order=True)


@pytest.mark.slow
def test_neither_candidates_nor_a_former_tables_empty_columns_change_a_classic_tables_offers(spark):
    rows = walks(200, again=0.3)
    cosine = simspark.neighbors(rows, id="item", over="user", measure="cosine")
    offers = partial(simspark.recommend, rows, include_seen=True, k=300, **SESSIONS)
    stale = cosine.selectExpr("*", "double(null) as return_rate", "string(null) as action")
    assert_df_equality(
        offers(neighbors=stale, candidates=list(range(0, 300, 10))).drop("rank"),
        offers(neighbors=cosine).where("id % 10 = 0").drop("rank"),
        ignore_row_order=True,
    )
    with pytest.raises(InputError, match="'neighbor' is not in --neighbors"):
        offers(neighbors=offers(neighbors=cosine))


@pytest.mark.slow
def test_diginetica(spark, real_data, tmp_path):
    figures = public_splits.diginetica(real_data / "diginetica", tmp_path)
    assert figures["recall"] > 0.525 and figures["mrr"] > 0.19


@pytest.mark.slow
def test_taobao(spark, real_data, tmp_path):
    figures = public_splits.taobao(real_data / "taobao", tmp_path)
    assert figures["recall"] > 0.335 and figures["ndcg"] > 0.165
