import datetime

import numpy as np
import pandas as pd
import pytest

from simspark import InputError, stats
from simspark.stats import spearman


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"unit.price": rng.lognormal(size=400), "stars": rng.integers(1, 6, 400).astype(float)}
    )
    frame["odd `name`"] = frame["stars"] + rng.normal(size=400)
    frame["flag"] = (rng.random(400) < 0.1) * 1.0
    frame.loc[rng.random(400) < 0.2, "stars"] = np.nan
    frame.loc[rng.random(400) < 0.3, "odd `name`"] = np.nan
    return frame


def matrix_of(table, value, names):
    return table.pivot(index="column_a", columns="column_b", values=value).loc[names, names]


@pytest.mark.parametrize("ranks_at_once", [4_000_000, 300])
def test_pairs_match_pandas(spark, sales, ranks_at_once, monkeypatch):
    monkeypatch.setattr(spearman, "_RANKS_AT_ONCE", ranks_at_once)
    pairs = stats(spark.createDataFrame(sales).repartition(2), spearman=True).covariance.toPandas()
    present = sales.notna().astype(int)
    expected = {
        "count": present.T @ present,
        "covariance": sales.cov(),
        "correlation": sales.corr(),
        "spearman": sales.corr("spearman"),
    }
    for value, matrix in expected.items():
        np.testing.assert_allclose(matrix_of(pairs, value, sales.columns), matrix, atol=1e-12)


def test_each_type_gets_what_applies(spark):
    day = datetime.date(2024, 1, 31)
    rows = [
        (1, "b", day, True, [1], None),
        (None, "a", None, False, None, None),
        (4, "b", day, True, [], None),
    ]
    result = stats(spark.createDataFrame(rows, "n int, t string, d date, b boolean, a array<int>, e double"))
    found = {row.column: row for row in result.columns.collect()}
    assert found["n"][:9] == ("n", "int", 2, 1, 2.5, 4.5**0.5, 4.5, 1, 4)
    assert (found["t"].distinct, found["t"].min_text, found["t"].max_text, found["t"].mean) == (
        2,
        None,
        None,
        None,
    )
    assert (found["d"].missing, found["d"].max_text) == (1, "2024-01-31")
    assert found["b"].mean == pytest.approx(2 / 3)
    assert (found["a"]["count"], found["a"].distinct) == (2, None)
    assert (found["e"]["count"], found["e"].mean, found["e"].median) == (0, None, None)
    pairs = {(row.column_a, row.column_b): row[2:] for row in result.covariance.collect()}
    assert (len(pairs), pairs["n", "b"], pairs["n", "e"]) == (9, (2, 0, None), (0, None, None))


def test_axes_match_numpy_after_a_single_job(monkeypatch, spark, sales, tmp_path):
    monkeypatch.setattr("simspark.spark.scan._DRIVER_ROWS", 0)
    complete = sales.dropna()
    complete.to_parquet(tmp_path / "sales.parquet", index=False, row_group_size=50)
    df = spark.read.parquet(str(tmp_path))
    tracker = spark.sparkContext.statusTracker()
    before = max(tracker.getJobIdsForGroup())
    result = stats(df)
    assert max(tracker.getJobIdsForGroup()) == before + 1
    axes = result.axes.toPandas()
    loadings = axes.pivot(index="column", columns="axis", values="loading").loc[sales.columns].to_numpy()
    variances = axes.groupby("axis")["variance"].first().to_numpy()
    np.testing.assert_allclose(variances, np.linalg.eigvalsh(complete.cov())[::-1])
    np.testing.assert_allclose(loadings * variances @ loadings.T, complete.cov(), atol=1e-12)


def test_merging_equals_a_full_run_and_takes_no_rows_twice(spark, sales):
    monday = stats(spark.createDataFrame(sales[:150])).moments
    tuesday = sales[150:][sales.columns[::-1]].rename(columns=str.upper)
    both = stats(spark.createDataFrame(tuesday), merge=monday)
    assert (both.counts, monday.rows) == ({"input_rows": 250, "duplicate_rows": 0, "total_rows": 400}, 150)
    np.testing.assert_allclose(
        matrix_of(both.covariance.toPandas(), "covariance", sales.columns), sales.cov()
    )
    np.testing.assert_allclose(both.columns.toPandas()["median"], sales.median())
    with pytest.raises(InputError, match="already in the output of --merge"):
        stats(spark.createDataFrame(sales[:150][::-1]).repartition(3), merge=both.moments)
    with pytest.raises(InputError, match="--columns must be those of"):
        stats(spark.createDataFrame(sales), merge=monday, columns=["stars"])
    with pytest.raises(InputError, match="--spearman cannot go with --merge"):
        stats(spark.createDataFrame(sales), merge=monday, spearman=True)


def test_a_file_that_a_glob_took_is_not_merged_again(spark, sales, tmp_path):
    sales[:100].to_parquet(tmp_path / "monday.parquet")
    sales[100:].to_parquet(tmp_path / "tuesday.parquet")
    week = stats(spark.read.parquet(str(tmp_path))).moments
    with pytest.raises(InputError, match="Files of this input are already"):
        stats(spark.read.parquet(str(tmp_path / "tuesday.parquet")), merge=week)


def test_one_of_a_thing_is_not_called_several(spark):
    assert "1 row of 1 column (1 numeric)" in repr(stats(spark.range(1)))


def test_bad_input_is_explained(spark):
    with pytest.raises(InputError, match="no rows"):
        stats(spark.range(3), where="id > 5")
    with pytest.raises(InputError, match="'x' holds an infinite value"):
        stats(spark.sql("select double('inf') x"))
    with pytest.raises(InputError, match=r"up to 2,000 numeric columns.*--columns-only"):
        stats(spark.range(1).selectExpr(*(f"1 c{at}" for at in range(2001))))


@pytest.mark.parametrize("factor", [1e-200, 1e-100, 1e200])
def test_a_column_of_extreme_size_is_refused_by_name(spark, factor):
    df = spark.createDataFrame(
        [(at * factor, 1e-300 if at else 1.0) for at in range(5)], "x double, y double"
    )
    with pytest.raises(InputError, match=r"^Column 'x' holds[^\n]*$"):
        stats(df)
