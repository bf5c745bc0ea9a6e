import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import simspark
from simspark.neighbors import auto, tuning
from simspark.neighbors.choice import earlier_choice
from simspark.neighbors.options import NeighborsOptions
from simspark.search.keyed import KeyColumns
from simspark.search.long import plan_long
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import EventColumns, read_histories
from simspark.spark.table import Table
from tests.neighbors.logs import tastes
from tests.search.searching import CLUSTER, run

LONG = {"id": "item", "over": "user"}


def by_default(rows, after=None, **given):
    """The choice and its table, without Spark."""
    previous = after and SimpleNamespace(manifest={"choice": json.loads(json.dumps(after))})
    options = NeighborsOptions.parse(LONG | {"k": 5, "previous": previous} | given)
    columns = EventColumns(KeyColumns({"id": "item"}), "user", options.value, options.time)
    table = Table.in_memory(pa.Table.from_pandas(rows, preserve_index=False), 2)
    histories = read_histories(table, columns, EventRules.of(options, bool(options.time)), CLUSTER)
    choice, picks = auto.choose(histories, options, CLUSTER, earlier_choice(options))
    options = options.model_copy(update=choice["setting"])
    return choice, run(plan_long(picks, options, CLUSTER), options)[0]


def share_within_taste(table):
    return (table["id"] // 20 == table["neighbor"] // 20).sum() / (200 * 5)


@pytest.mark.parametrize(
    "given", [{"shrinkage": 5}, {"weighting": "log"}, {"min_score": 0}, {"missing": "skip"}, {"pairs": "p"}]
)
def test_the_default_is_cosine_beside_an_option_that_auto_refuses(given):
    rated = LONG | {"value": "stars"}
    assert NeighborsOptions.parse(rated | {"min_support": 2}).chosen.name == "auto"
    assert NeighborsOptions.parse(rated | given).chosen.name == "cosine"
    with pytest.raises(simspark.InputError, match="--measure auto"):
        NeighborsOptions.parse(rated | given | {"measure": "auto"})


def test_a_job_publishes_a_table_that_its_printed_setting_repeats_and_reuses_the_choice(spark, tmp_path):
    rows = tastes().assign(shop=lambda rows: rows["user"] % 2, amount=lambda rows: rows.index % 7 - 1)
    rows.to_parquet(tmp_path / "in")
    options = LONG | {"value": "amount", "group": "shop"}
    job = {"kind": "neighbors", "input": tmp_path / "in", "output": tmp_path / "out", **options}
    first = simspark.run(job | {"block_items": 120})
    choice, table = first.manifest["choice"], sorted(first.table.collect())
    winner, *_, popular = choice["rivals"]
    assert (choice["reason"], winner["setting"]) == ("best", choice["setting"])
    assert winner["ndcg"] > 3 * popular["ndcg"] > 0
    assert choice["summary"] in (tmp_path / "out/_report.html").read_text()
    assert first.manifest["counts"]["ratings_not_positive"] == (rows["amount"] <= 0).sum()
    assert table == sorted(
        simspark.neighbors(rows.query("amount > 0"), **options, **choice["setting"]).collect()
    )
    second = simspark.run(job)
    assert second.manifest["choice"]["reason"] == "reused" and sorted(second.table.collect()) == table


@pytest.mark.slow
def test_the_reported_ndcg_is_that_of_evaluate(spark):
    choice, _ = by_default(tastes())
    alone = simspark.evaluate(tastes(), **LONG, k=5, **choice["setting"]).toPandas()
    assert [choice["rivals"][at]["ndcg"] for at in (0, -1)] == pytest.approx(alone["ndcg"].tolist())


def test_a_choice_is_tested_again_only_when_the_input_has_doubled_or_the_options_change(monkeypatch):
    choice, _ = by_default(tastes(300))
    with monkeypatch.context() as patch:
        patch.delattr(tuning.Tuner, "attempt")
        assert by_default(tastes(500), choice)[0]["setting"] == choice["setting"]
    assert by_default(tastes(300), choice, k=6)[0]["reason"] == "best"
    grown, _ = by_default(tastes(700), choice)
    assert (grown["reason"], grown["setting"], grown["tuned_on_ratings"]) == ("kept", choice["setting"], 5600)
    choice["setting"]["min_support"] = 14  # which few pairs have
    assert by_default(tastes(700), choice)[0]["setting"]["min_support"] == 2


def test_a_large_input_is_tuned_on_the_commonest_items_of_a_sample(monkeypatch):
    monkeypatch.setattr(auto, "_MOST_RATINGS", 4000)
    monkeypatch.setattr(auto, "_MOST_SAMPLED_ITEMS", 120)
    choice, table = by_default(tastes(1000).assign(time=lambda rows: 1e9 + rows.index), time="time")
    assert choice["tuned_on_share"] == 0.5 and 300 < choice["test_users"] < 550
    assert share_within_taste(table) == 1


@pytest.mark.parametrize(
    "rows",
    [
        tastes(40).assign(value=2),
        tastes().assign(value=-1),
        tastes().assign(value=1, item=lambda rows: rows.index // 2),  # no item has two users
    ],
)
def test_too_little_data_gets_the_plain_cosine(rows):
    choice, table = by_default(rows, value="value")
    assert (choice["reason"], choice["setting"]) == ("too_little_data", {"measure": "cosine"})
    assert table["id"].nunique() == rows["item"].nunique()


@pytest.mark.parametrize("share", [0.35, 0.95, 1])
def test_a_filler_is_a_neighbour_only_of_what_makes_it_likelier(share):
    rows, rng = tastes(1000), np.random.default_rng(1)
    users = {*np.flatnonzero(rng.random(1000) < share), *rows.query("item == 0")["user"]}
    _, table = by_default(pd.concat([rows, pd.DataFrame({"user": [*users], "item": 999})]), k=30)
    listing = set(table.query("neighbor == 999")["id"])
    assert len(listing - set(range(20))) <= 2
    assert (0 in listing) == (share == 0.35)


def test_pairs_of_one_basket_are_listed_only_where_they_predict():
    rng = np.random.default_rng(2)
    strays = pd.DataFrame({"user": rng.integers(400, size=1500), "item": 1000 + np.arange(1500)})
    choice, table = by_default(pd.concat([tastes(), strays]))
    assert table["support"].min() > 1 and share_within_taste(table) == 1
    # Two baskets hold each set, so once an item is held out, only one is left to tell of it.
    twins = pd.DataFrame([(user, user // 2 * 4 + at) for user in range(400) for at in range(4)])
    choice, _ = by_default(twins.set_axis(["user", "item"], axis=1))
    assert choice["setting"]["min_support"] == 1 and "rest on one user" in choice["summary"]


def test_no_huge_count_robot_or_blank_decides_a_list():
    grid = tastes().assign(count=2.0).set_index(["user", "item"])["count"].unstack(fill_value=0)
    grid.loc[1000] = np.random.default_rng(3).lognormal(8, 2, 200)
    _, table = by_default(grid.stack().rename("count").reset_index(), value="count")
    assert share_within_taste(table) == 1
