import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from simspark import InputError, outliers, publish
from simspark.outliers import passes
from simspark.reports.words import in_words
from tests.in_memory import outliers_of

P = [(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0), (0.0, 0.0)]
TEXTBOOK = {"method": "classical", "cutoff": "chi2"}
ADDED = ["distance", "distance_squared", "p_value", "is_outlier", "reasons"]


@pytest.fixture(scope="module")
def shops():
    """Four shops far apart, a tiny one and rows without any. Each shop's first row is odd for it."""
    rng = np.random.default_rng(0)
    shop = np.repeat(["a", "b", "c", "d", "tiny", None], [150, 150, 90, 6000, 3, 2])
    level = np.repeat([0, 100, 200, 300, 0, 0], [150, 150, 90, 6000, 3, 2])
    frame = pd.DataFrame({"id": range(len(shop)), "shop": shop})
    frame[["x", "y"]] = rng.normal(size=(len(shop), 2)) + level[:, None]
    frame.loc[[0, 150, 300, 390], "y"] += 50
    frame.loc[[5, 160], "x"] = np.nan
    return frame


def test_every_input_column_comes_back_as_it_was(spark):
    when = datetime.datetime(2024, 1, 31, 12)
    rows = [
        (2**60 + at, *point, Decimal("1.50"), when, ["a", None], {"k": 1}, "far", "x")
        for at, point in enumerate([*P, (None, 7.0)])
    ]
    schema = (
        "id long, `a.b` double, `c ``d``` double, price decimal(5,2), at timestamp, "
        "tags array<string>, m map<string,int>, Distance string, input_distance string"
    )
    df = spark.createDataFrame(rows, schema).repartition(3)
    table = outliers(df, id="ID", **TEXTBOOK).table
    assert table.columns == [*df.columns[:7], "input_input_Distance", "input_distance", *ADDED]
    assert [kind for _, kind in table.dtypes[:9]] == [kind for _, kind in df.dtypes]
    found = sorted(table.collect())
    assert [row[:9] for row in found] == rows
    assert [row.distance_squared for row in found] == pytest.approx([2, 2, 2, 2, 0, 98])
    assert found[5].reasons[0][:3] == ("c `d`", 1, 7)


@pytest.mark.parametrize(
    "options",
    [
        TEXTBOOK,
        pytest.param({"method": "robust", "cutoff": "empirical", "alpha": 0.06}, marks=pytest.mark.slow),
        pytest.param(TEXTBOOK | {"ledoit_wolf": True, "scale": "log"}, marks=pytest.mark.slow),
        pytest.param({"method": "local", "cutoff": "empirical", "alpha": 0.06}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_each_group_is_fitted_as_if_alone(spark, shops, options, monkeypatch):
    monkeypatch.setattr(passes, "_CELLS_PER_RANGE", 12)
    shops = shops.drop(shops.index[shops.shop == "tiny"][:1])
    result = outliers(spark.createDataFrame(shops).repartition(2), id="id", group="shop", **options)
    found = result.table.drop("reasons").toPandas().sort_values("id")
    for shop in "abcd":
        own = found[found.shop == shop]
        alone = outliers_of(own[["x", "y"]].to_numpy(), **options)
        np.testing.assert_allclose(own.distance, alone.distance, rtol=1e-8)
        assert own.is_outlier.tolist() == alone.is_outlier.tolist() and own.is_outlier.iloc[0]
    assert found[ADDED[:4]].tail(4).isna().all().all()
    assert result.model.too_small == {"tiny": 2}
    assert (result.counts["rows_without_model"], result.counts["outliers"]) == (4, found.is_outlier.sum())
    assert any("has no model: 4." in warning for warning in result.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["classical", "local"])
def test_small_groups_share_one_empirical_cutoff(spark, method):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["x", "y"])
    frame["shop"] = np.minimum(np.arange(4000) // 100, 30)  # thirty of 100 rows, and one of 1,000
    found = outliers(frame, group="shop", method=method, cutoff="empirical", alpha=0.01).table.toPandas()
    small, large = found[found.shop < 30], found[found.shop == 30]
    assert small.is_outlier.equals(small.distance_squared > found.distance_squared.quantile(0.99))
    assert large.is_outlier.sum() == 10 and not small.groupby("shop").is_outlier.any().all()


@pytest.mark.parametrize("target", [None, "price"])
def test_a_price_that_is_odd_for_its_brand(spark, target, tmp_path):
    rng = np.random.default_rng(0)
    brand = rng.integers(3, size=600)
    frame = pd.DataFrame({"id": range(600), "brand": np.array(["Ace", "Bolt", "Crest"])[brand]})
    frame["price"] = (100 + 100 * brand + rng.normal(size=600) * 5).round()
    frame["size"] = rng.choice(["S", "M", "L"], 600)
    frame.loc[0, ["brand", "price"]] = "Ace", 200
    features = ["brand=category", "size=ordinal,levels=S,M,L"]
    result = outliers(frame, id="id", method="local", features=features, target=target)
    (row,) = result.table.where("is_outlier").collect()
    assert (row.id, row.reasons[0].column, row.reasons[0].value) == (0, "price", 200)
    assert row.reasons[0].expected == pytest.approx(100, abs=8)
    if target is None:
        stored = publish(result, tmp_path / "odd")
        (row,) = outliers(frame[1:2].assign(brand="Zed", price=300), model=stored).table.collect()
        assert row.is_outlier and in_words(row.reasons[0]) == "brand Zed, expected Crest"


def test_zero_and_minus_zero_are_one_group(spark):
    rows = [(zero, *point) for zero in (0.0, -0.0) for point in P]
    assert outliers(spark.createDataFrame(rows, "g double, x double, y double"), group="g").model.keys == [
        "0"
    ]


@pytest.mark.parametrize("method", ["auto", "classical", "robust", "local"])
def test_extreme_sizes_give_the_plain_answer_or_name_the_column(spark, method, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(200, 2))
    plain = outliers_of(matrix, method=method).distance
    for factor in [1e-100, 1e60] + [1e-200] * (method == "local"):
        np.testing.assert_allclose(outliers_of(matrix * [factor, 1], method=method).distance, plain, 1e-4)
    for factor in [1e200] + [1e-200] * (method != "local"):
        pd.DataFrame(matrix * [factor, 1], columns=["x", "y"]).to_parquet(tmp_path / f"{factor}")
        with pytest.raises(InputError, match="Column 'x' holds"):
            outliers(spark.read.parquet(str(tmp_path / f"{factor}")), method=method)


def test_a_model_scores_later_rows_and_refuses_other_settings(spark, shops):
    model = outliers(spark.createDataFrame(shops), id="id", group="shop").model
    today = spark.createDataFrame(
        [(100.0, "100", "b"), (100.0, "100", "a"), (1.0, "1", "new")], "Y double, x string, shop string"
    )
    assert [row.is_outlier for row in outliers(today, model=model).table.collect()] == [False, True, None]
    with pytest.raises(InputError, match=r"(?s)--method is 'robust', but.*--cutoff is 'empirical', but"):
        outliers(today, model=model, method="robust", cutoff="empirical")
    with pytest.raises(InputError, match="Column 'x' is not in the input"):
        outliers(today.drop("x"), model=model)
    with pytest.raises(InputError, match="--model is a int"):
        outliers(today, model=3)


@pytest.mark.slow
def test_top_and_only_outliers_cut_the_table_but_not_the_counts(spark, shops):
    shop = shops[shops.shop == "d"]
    expected = outliers_of(shop[["x", "y"]].to_numpy(), alpha=0.01).set_index(shop.id)
    df = spark.createDataFrame(shop).repartition(3)
    top = outliers(df, id="id", alpha=0.01, top=7, **TEXTBOOK)
    assert [row.id for row in top.table.collect()] == expected.distance.nlargest(7).index.tolist()
    assert (top.counts["input_rows"], top.counts["outliers"]) == (6000, expected.is_outlier.sum())
    only = outliers(df, model=top.model, alpha=0.05, only_outliers=True).table
    assert sorted(row.id for row in only.collect()) == expected.index[expected.p_value < 0.05].tolist()


def test_bad_input_is_explained(spark):
    df = spark.createDataFrame([("1", [1], 1.0), ("oops", [2], 2.0)], "t string, a array<int>, x double")
    with pytest.raises(InputError, match=r"'t' must hold numbers.*oops"):
        outliers(df, columns="t,x")
    with pytest.raises(InputError, match=r"'a' is of type array<int>"):
        outliers(df, columns="a")
    with pytest.raises(InputError, match="no numeric column"):
        outliers(df, id="x")
    with pytest.raises(InputError, match="has no rows"):
        outliers(df, where="x > 5")
    with pytest.raises(InputError, match="more than 100,000 values"):
        outliers(spark.range(100_001).selectExpr("id", "1 x"), group="id")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "robust"])
def test_a_hundred_thousand_groups(spark, method):
    columns = ["id % 100000 shop", "id % 100000 + randn(1) x", "randn(2) + if(id < 100000, 1000, 0) y"]
    result = outliers(spark.range(3_000_000).selectExpr("id", *columns), id="id", group="shop", method=method)
    assert result.counts["groups"] == 100_000
    flagged = result.table.where("is_outlier").selectExpr("sum(int(id < 100000))", "count(*)").first()
    assert flagged[0] == 100_000 and flagged[1] < 130_000
