"""The default method and cutoff, on tables whose faults are planted."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from simspark import GateError, InputError, outliers, publish
from simspark.outliers.tails import tail_limit
from simspark.outliers.treatment import is_code
from tests.in_memory import fitted, outliers_of, scored


def flagged(matrix, method="auto", **options):
    return outliers_of(matrix, method=method, cutoff="auto", **options).is_outlier.eq(True).to_numpy()


def measurements(rows=4000, seed=0):
    return np.random.default_rng(seed).normal([50, 200, 20], [5, 30, 2], (rows, 3))


def orders(rows=5000):
    """Weights, prices that follow them, and postage."""
    rng = np.random.default_rng(0)
    kg = rng.lognormal(1, 1.1, rows)
    return np.c_[kg, 20 * kg, 3 * kg**0.5] * rng.lognormal(0, [0, 0.2, 0.2], (rows, 3))


def spoiled(matrix, share):
    """The first rows have one cell a hundred times too large."""
    matrix, rows = matrix.copy(), int(share * len(matrix))
    matrix[np.arange(rows), np.arange(rows) % matrix.shape[1]] *= 100
    return matrix, rows


def test_on_gaussian_rows_the_distance_is_the_textbook_one():
    matrix = measurements() @ [[1, 1, 0], [0, 1, 0.1], [0, 0, 1]]
    found = outliers_of(matrix, method="auto")
    np.testing.assert_allclose(found.distance, outliers_of(matrix).distance, rtol=0.03, atol=0.02)
    assert not found.is_outlier.any()


@pytest.mark.parametrize("alpha", [0.01, 0.001])
def test_the_cutoff_of_an_exponential_tail_is_its_quantile_whatever_lies_far_beyond(alpha):
    squared = np.exp(np.random.default_rng(0).exponential(size=200_000))
    assert np.log(tail_limit(squared, 3, alpha)) == pytest.approx(-np.log(alpha), rel=0.02)
    assert tail_limit(np.r_[squared, [1e9] * 40_000], 3, alpha) == pytest.approx(
        tail_limit(squared, 3, alpha), rel=0.1
    )


@pytest.mark.parametrize("method", ["auto", "classical", "robust", "local"])
@pytest.mark.parametrize("share", [0, 0.02, 0.1])
def test_every_methods_cutoff_follows_the_data(method, share):
    matrix, rows = spoiled(measurements(), share)
    flags = flagged(matrix, method)
    assert flags[:rows].sum() >= 0.95 * rows and flags[rows:].mean() <= 0.0015


@pytest.mark.parametrize(("share", "deviations"), [(0.05, 10), (0.1, 12), (0.2, 16)])
def test_outliers_that_lie_together_do_not_hide_one_another(share, deviations):
    matrix, rows = measurements(), int(share * 4000)
    matrix[:rows, 0] += 5 * deviations
    assert np.flatnonzero(flagged(matrix)).tolist() == list(range(rows))


@pytest.mark.parametrize("target", [None, "c1"])
@pytest.mark.parametrize("factor", [0, 0.01, 100])
def test_long_tails_are_ordinary_and_a_price_may_be_too_small_or_too_large(factor, target):
    matrix = orders()
    matrix[:20, 1] *= factor
    found = outliers_of(matrix, method="auto", target=target)
    assert found.is_outlier[:20].all() and found.is_outlier[20:].mean() < 0.005
    assert np.mean([own[0]["column"] == "c1" for own in found.reasons[:20]]) >= 0.9
    expected = np.array([own[0]["expected"] for own in found.reasons[:20]])
    assert np.median(expected / orders()[:20, 1]) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("share", [0.003, 0.03, 0.2, 0.45])
def test_flags_mostly_empty_amounts_and_rounding_flag_nobody(share):
    rng, matrix = np.random.default_rng(0), measurements().round(2)
    matrix[:5, 0] += 60
    chosen = rng.random((4000, 6)) < share
    total = matrix[:, :2].sum(axis=1) + 0.01 * chosen[:, 0]
    pool, stars = chosen[:, 1] * rng.uniform(300, 900, 4000), 4 + chosen[:, 2] * rng.choice([-1, 1], 4000)
    flags = flagged(
        np.c_[matrix, total, pool, stars, chosen[:, 3:] * [1, 2, 100] - [0, 1, 0], np.full(4000, 7)]
    )
    assert flags[:5].all() and flags[5:].mean() < 0.002


def test_codes_are_told_by_name_and_whole_numbers():
    whole = np.array([1.0, 9001, np.nan])
    assert all(is_code(name, whole) for name in ("till_id", "InvoiceNo", "customerid", "ZIP Code", "store"))
    assert not any(is_code(name, whole) for name in ("paid", "number_of_rooms", "sales_per_store", "casino"))
    assert not is_code("octane_number", np.array([95.5]))


def test_no_order_or_partitioning_changes_a_distance():
    matrix = orders(30_000)
    one, other = fitted(matrix, method="auto"), fitted(matrix[::-1], 5, method="auto")
    assert one.to_json() == other.to_json()
    assert not scored([(3, np.nan, 5)], one).is_outlier[0] and scored([(3, 6000, np.nan)], one).is_outlier[0]


@pytest.mark.parametrize("rows", [6, 20])
def test_a_tiny_table_can_have_an_outlier(rows):
    matrix = np.c_[measurements(rows), measurements(rows, 1)[:, 0]]
    matrix[0, 0] *= 10
    assert np.flatnonzero(flagged(matrix)).tolist() == [0]


def test_small_groups_of_unlike_sizes(spark):
    rng = np.random.default_rng(0)
    cells = rng.normal(20, 1, (1000, 20, 4))
    cells[:100, 0, 0] += 10
    frame = pd.DataFrame((cells * rng.lognormal(0, 1, (1000, 1, 4))).reshape(-1, 4), columns=[*"abcd"])
    frame = frame.assign(id=range(20_000), shop=np.arange(20_000) // 20)
    ids = {row.id for row in outliers(frame, id="id", group="shop", only_outliers=True).table.collect()}
    planted = set(range(0, 2000, 20))
    assert len(ids & planted) >= 95 and len(ids - planted) < 100


def test_a_job_says_how_it_treats_the_columns_and_its_gate_can_fail(spark, caplog, tmp_path):
    frame = pd.DataFrame(orders(), columns=["kg", "price", "postage"])
    frame = frame.assign(minutes=measurements(5000)[:, 0], gift=frame.index % 40 // 39, notes=np.nan)
    frame["till_id"] = np.where(frame.index % 50, frame.index % 39, 9001)
    frame.loc[:99, "price"] *= 100
    with caplog.at_level(logging.INFO, "simspark"):
        result = outliers(frame)
    assert (
        "Columns measured as they are: minutes; measured on a log scale too: kg, price and postage; taken as "
        "yes or no: gift; left out as codes: till_id; left out as too often missing: notes."
    ) in caplog.messages
    assert 100 <= result.counts["outliers"] < 120 and not result.warnings
    with pytest.raises(GateError):
        publish(result, tmp_path / "odd", max_outlier_share=0.01)
    assert outliers(frame, columns="minutes,till_id").counts["outliers"] == 100
    with pytest.raises(InputError, match="look like codes: till_id"):
        outliers(frame[["till_id"]])


def test_king_county(real_data):
    sales = pd.read_csv(real_data / "king-county" / "kc_house_data.csv").drop(
        columns=["id", "date", "zipcode"]
    )
    flags = flagged(sales.to_numpy(float))
    assert flags[sales.bedrooms == 33].all() and flags.mean() <= 0.005
    wrong = ["price", "sqft_living", "sqft_lot", "yr_built"]
    sales[wrong], rows = spoiled(sales[wrong].to_numpy(float), 0.02)
    assert flagged(sales.to_numpy(float))[:rows].mean() >= 0.95


@pytest.mark.slow
def test_labelled_outliers_rank_no_worse_than_under_the_classical_method(real_data):
    gains = []
    for path in [*real_data.glob("adbench/*.parquet"), *real_data.glob("odds/*.parquet")]:
        table = pd.read_parquet(path)
        labels = table.pop("label")
        auto, classical = (outliers_of(table, method=method).distance for method in ("auto", "classical"))
        gains.append(roc_auc_score(labels, auto) - roc_auc_score(labels, classical))
    assert np.mean(gains) >= 0
