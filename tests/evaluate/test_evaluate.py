import tomllib

import numpy as np
import pandas as pd
import pytest

import simspark
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from tests.brute_force import long_scores, random_ratings

LONG = {"id": "item", "over": "user"}


def test_the_latest_items_are_foreseen_from_the_rest_alone(spark):
    rows = random_ratings(0, items=30, users=80, density=0.2).assign(time=lambda rows: range(len(rows)))
    counts, place = (
        rows.groupby("user")["item"].transform("size"),
        rows.groupby("user")["time"].rank(ascending=False),
    )
    is_hidden = (counts > 1) & (place <= np.maximum(np.rint(0.2 * counts), 1))
    training, hidden = rows[~is_hidden], rows[is_hidden]
    scores = long_scores(training).sort_values(["score", "neighbor"], ascending=[False, True])

    def recall(offers):
        unseen = offers.merge(training, how="left", left_on=["user", "neighbor"], right_on=["user", "item"])
        unseen = unseen[unseen["item"].isna()].sort_values(["score", "neighbor"], ascending=[False, True])
        best = unseen.groupby("user").head(4).set_index(["user", "neighbor"]).index
        return (
            hidden.assign(hit=hidden.set_index(["user", "item"]).index.isin(best))
            .groupby("user")["hit"]
            .mean()
            .mean()
        )

    popular = training["item"].value_counts().rename_axis("neighbor").reset_index(name="score")
    expected = {("popular", None): recall(hidden[["user"]].drop_duplicates().merge(popular, how="cross"))}
    for k in (2, 8):
        steps = training.merge(scores.groupby("id").head(k), left_on="item", right_on="id")
        expected["cosine", k] = recall(steps.groupby(["user", "neighbor"], as_index=False)["score"].sum())
    for block_items in (None, 16):
        options = {"value": "value", "time": "time", "measure": "cosine", "k": [2, 8], "at": 4}
        table = simspark.evaluate(spark.createDataFrame(rows), **LONG, **options, block_items=block_items)
        assert {(row.measure, row.k): row.recall for row in table.collect()} == pytest.approx(expected)


def test_random_data_scores_at_chance_and_the_winner_is_a_job(spark, tmp_path):
    rng = np.random.default_rng(0)
    items = np.concatenate([rng.permutation(108)[:10] for _ in range(3000)])
    pd.DataFrame({"item": items, "user": np.arange(len(items)) // 10}).to_parquet(tmp_path / 'in"put')
    places = {"input": str(tmp_path / 'in"put'), "output": str(tmp_path / "out")}
    job = {"kind": "evaluate", "measure": "jaccard", "test_users": 2000, **LONG, **places}
    published = run_job(spark, parse_job(job))
    table = pd.read_parquet(tmp_path / "out")
    assert set(table["measure"]) == {"jaccard", "popular"}
    np.testing.assert_allclose(table["recall"], 20 / 100, atol=0.03)  # 20 offers among 100 unseen items
    assert published.manifest["counts"].items() >= {"test_users": 2000, "held_out": 4000}.items()
    [winner] = tomllib.loads(published.printed[published.printed.index("[[job]]") :])["job"]
    assert (parse_job(winner).measure, winner["input"]) == ("jaccard", places["input"])


def test_a_time_split_lets_nothing_of_the_future_into_training(spark):
    rng = np.random.default_rng(0)
    rows = random_ratings(0, items=30, users=80, density=0.3).assign(value=1.0)
    rows["time"] = 1.7e9 + rng.permutation(len(rows))
    moment = rows["time"].quantile(0.8, interpolation="higher")
    training, late = rows[rows["time"] < moment], rows[rows["time"] >= moment]
    repeats = training.sample(frac=0.3, random_state=0).assign(time=1.8e9, value=50.0)
    hidden = late[late["user"].isin(training["user"])]
    steps = training.merge(long_scores(training), left_on="item", right_on="id")
    sums = steps.groupby(["user", "neighbor"])["score"].sum().round(9)
    unseen = sums.drop(training.set_index(["user", "item"]).index, errors="ignore")
    best = unseen.sort_values(ascending=False, kind="stable").groupby("user").head(4).index
    hits = hidden.assign(hit=hidden.set_index(["user", "item"]).index.isin(best)).groupby("user")["hit"]

    options = {"value": "value", "repeats": "sum", "time": "time", "measure": "cosine", "k": 30, "at": 4}
    result = simspark.evaluate(pd.concat([rows, repeats]), **LONG, **options, split="time")
    table = result.toPandas().set_index("measure")
    assert [row[0] for row in result.select(result.recall).collect()] == table["recall"].tolist()
    assert table.loc["cosine", "recall"] == pytest.approx(hits.mean().mean())
    assert table["ndcg_gap"].tolist() == pytest.approx((table["ndcg"] - table["ndcg"].max()).tolist())
    assert (result.counts["test_users"], result.counts["held_out"]) == (hits.ngroups, len(hidden))
    with pytest.raises(simspark.InputError, match="For baskets or sessions, use --split user"):
        simspark.evaluate(rows.assign(time=1.7e9 + rows["user"].rank()), **LONG, **options, split="time")


def test_a_setting_that_does_not_fit_is_an_error_and_is_not_passed_over(spark):
    rows = pd.DataFrame({"user": np.arange(20_000) // 2, "item": np.arange(20_000)})
    with pytest.raises(simspark.InputError, match="Raise --block-items"):
        simspark.evaluate(rows, **LONG, block_items=1, k=5)
