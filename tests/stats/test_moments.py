"""Column and pair statistics, against pandas, SciPy and NIST."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simspark.stats.moments import TableSummary
from tests.in_memory import as_table


def summary_of(matrix, parts=1):
    """Each part goes through JSON before it is merged, as on successive nights."""
    rng = np.random.default_rng(0)
    kinds = dict.fromkeys(as_table(matrix).column_names, "number")
    total = TableSummary.empty(kinds, pairs=True)
    for part in np.array_split(np.asarray(matrix, float), parts):
        summary = TableSummary.empty(kinds, pairs=True)
        for half in filter(len, np.array_split(part, 2)):
            summary.add(as_table(half), rng)
        total.merge(TableSummary.from_json(summary.to_json()))
    return total


@pytest.mark.parametrize("parts", [1, 2, 3, 4])
def test_a_large_offset_costs_no_digits(parts):
    summary = summary_of(1e9 + np.array([(1, 1), (2, 3), (3, 2), (4, 4)]), parts)
    np.testing.assert_allclose(summary.pairs.covariance, np.array([[5, 4], [4, 5]]) / 3, rtol=1e-14)
    assert summary.columns[0].shape.variance == pytest.approx(5 / 3, rel=1e-14)
    assert summary.pairs.correlation[0, 1] == pytest.approx(0.8, rel=1e-14)


@given(st.integers(0, 10_000), st.integers(1, 9), st.sampled_from([0, 0.1, 0.6]))
def test_merged_parts_match_pandas(seed, parts, missing):
    rng = np.random.default_rng(seed)
    matrix = np.c_[rng.lognormal(size=(60, 2)) * [1, 1e9], rng.integers(0, 4, 60), np.full(60, 0.1)]
    matrix[rng.random(matrix.shape) < missing] = np.nan
    frame, summary = pd.DataFrame(matrix), summary_of(matrix, parts)
    units = np.outer(*[[1, 1e9, 1, 1]] * 2)
    np.testing.assert_allclose(summary.pairs.covariance / units, frame.cov() / units, atol=1e-12)
    np.testing.assert_allclose(summary.pairs.correlation[:3, :3], frame.iloc[:, :3].corr(), atol=1e-10)
    assert np.isnan(summary.pairs.correlation[3]).all()
    assert (summary.columns[3].shape.variance, summary.columns[3].shape.skewness) == (0, None)
    for column, values in zip(summary.columns[:3], matrix.T, strict=False):
        values, shape = values[~np.isnan(values)], column.shape
        assert (column.count, column.missing) == (len(values), 60 - len(values))
        assert (column.low, column.high) == (values.min(), values.max())
        expected = values.mean(), values.var(ddof=1), stats.skew(values), stats.kurtosis(values)
        assert (shape.mean, shape.variance, shape.skewness, shape.kurtosis) == pytest.approx(expected, 1e-10)
        shares = np.array([0.05, 0.5, 0.75])
        assert column.quantiles.at(shares) == pytest.approx(np.quantile(values, shares))
        assert column.distinct == pytest.approx(len(set(values)), abs=2)


@pytest.mark.parametrize("parts", [1, 3])
def test_nist_is_met_as_closely_as_by_numpy(real_data, parts):
    for certified in pd.read_csv(real_data / "nist" / "certified.csv").itertuples():
        values = np.loadtxt(real_data / "nist" / f"{certified.dataset}.csv", skiprows=1)
        shape = summary_of(values[:, None], parts).columns[0].shape
        for own, numpys, truth in [
            (shape.mean, values.mean(), certified.mean),
            (shape.std, values.std(ddof=1), certified.sd),
        ]:
            assert abs(own - truth) <= 1.01 * abs(numpys - truth) + 1e-15 * abs(truth), certified.dataset
    longley = np.loadtxt(real_data / "nist" / "Longley.csv", skiprows=1, delimiter=",")
    np.testing.assert_allclose(summary_of(longley, parts).pairs.covariance, np.cov(longley.T), rtol=1e-13)


@pytest.mark.parametrize("parts", [1, 150])
def test_sketches_stay_within_their_stated_error(parts):
    rng = np.random.default_rng(0)
    matrix = np.c_[rng.lognormal(size=600_000), np.arange(600_000), np.arange(600_000) % 40_000]
    shares = np.linspace(0.01, 0.99, 99)
    for column, values in zip(summary_of(matrix, parts).columns, matrix.T, strict=True):
        ranks = np.sort(values).searchsorted(column.quantiles.at(shares)) / len(values)
        assert np.abs(ranks - shares).max() < 0.01
        assert column.distinct == pytest.approx(len(np.unique(values)), rel=0.03)


def test_distinct_counts_tell_large_integers_apart_but_not_the_zeros():
    summary = TableSummary.empty({"id": "number", "zero": "number"}, pairs=False)
    summary.add(
        pa.table({"id": [2**60, 2**60 + 1, None], "zero": [0.0, -0.0, 0.0]}), np.random.default_rng(0)
    )
    assert [column.distinct for column in summary.columns] == [2, 1]
