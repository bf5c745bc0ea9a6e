"""Classical distances and reasons, against worked values and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import chi2
from sklearn.covariance import LedoitWolf

from simspark.errors import InputError
from simspark.numerics.whitening import whitening_matrix
from simspark.outliers import passes
from simspark.outliers.distances import Ellipsoids
from tests.in_memory import fitted, outliers_of, scored

P = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (0, 0)], float)
NAN = np.nan


def correlated(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)) @ (np.eye(columns) + 0.3 * rng.normal(size=(columns, columns)))


@pytest.mark.parametrize("tasks", [1, 2, 5])
@pytest.mark.parametrize(
    "matrix",
    [
        P,
        P * [1e9, 1],
        P + 1e9,
        np.c_[P, [0.1] * 5],
        np.c_[P, [0] * 5],
        np.c_[P, P.sum(1)],
        np.c_[P, P.sum(1), [7] * 5],
    ],
    ids=["plain", "units", "offset", "constant", "zero", "sum", "both"],
)
def test_the_five_points_keep_their_distances(matrix, tasks):
    model = fitted(matrix, tasks)
    found = scored(matrix, model)
    np.testing.assert_allclose(found.distance_squared, [2, 2, 2, 2, 0], atol=1e-12)
    np.testing.assert_allclose(found.p_value, chi2.sf([2, 2, 2, 2, 0], 2))
    assert model.ellipsoids.rank.tolist() == [2]


def test_a_row_with_a_missing_cell_is_scored_on_the_rest_and_not_fitted():
    found = outliers_of(np.r_[P, [(NAN, 7), (NAN, NAN)]])
    np.testing.assert_allclose(found.distance_squared, [2, 2, 2, 2, 0, 98, NAN], atol=1e-12)
    assert found.p_value[5] == pytest.approx(chi2.sf(98, 1), rel=1e-9, abs=0)
    assert found.is_outlier.tolist() == [False] * 5 + [True, None]
    assert list(found.reasons[5]) == [{"column": "c1", "share": 1, "value": 7, "expected": pytest.approx(0)}]


def test_breaking_an_exact_relation_is_infinitely_far():
    found = scored([(4, 3), (4, 8), (1e6, 2e6), (4, NAN)], fitted([(1, 2), (2, 4), (3, 6)]))
    np.testing.assert_allclose(found.distance_squared, [np.inf, 4, (1e6 - 2) ** 2, 4])
    assert (found.p_value[0], found.is_outlier[0]) == (0, True)
    assert {reason["column"]: reason["expected"] for reason in found.reasons[0]} == pytest.approx(
        {"c0": 1.5, "c1": 8}
    )


@pytest.mark.parametrize("constant", [0, 1e-9, 5, 1e12])
def test_leaving_a_constant_is_infinitely_far(constant):
    found = scored([(0, 0, constant * 1.001 + 1e-11)], fitted(np.c_[P, [constant] * 5]))
    assert found.distance[0] == np.inf
    assert (found.reasons[0][0]["column"], found.reasons[0][0]["expected"]) == ("c2", pytest.approx(constant))


@given(st.integers(0, 10_000), st.sampled_from([0, 1e3, 1e9]), st.sampled_from([np.float32, np.float64]))
def test_no_training_row_breaks_a_relation_that_holds_up_to_rounding(seed, offset, precision):
    matrix = (correlated(200, 3, seed) * [1, 1e3, 1e-2] + offset).astype(precision)
    assert np.isfinite(outliers_of(np.c_[matrix, matrix.sum(1)], 3).distance).all()


def test_shares_split_the_distance():
    ellipsoids = Ellipsoids(
        np.array([9]), np.zeros((1, 3)), np.array([[[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1.0]]])
    )
    row, group = np.array([[1, -1, 2.0]]), np.array([0])
    assert ellipsoids.distances(row, group).squared == pytest.approx([24])
    shares, expected = ellipsoids.explain(row, group, np.array([False]))
    np.testing.assert_allclose(shares * 24, [[10, 10, 4]])
    np.testing.assert_allclose(expected, [[-0.9, 0.9, 0]], atol=1e-12)


def test_tied_columns_are_expected_from_the_columns_outside_their_relation():
    free = correlated(500, 3)
    matrix = np.c_[free, free[:, 0] + free[:, 1]]
    _, expected = fitted(matrix).ellipsoids.explain(matrix, np.zeros(500, int), np.zeros(500, bool))
    for column, others in [(0, [2]), (3, [2]), (2, [0, 1])]:
        design = np.c_[np.ones(500), matrix[:, others]]
        regressed = design @ np.linalg.lstsq(design, matrix[:, column], rcond=None)[0]
        np.testing.assert_allclose(expected[:, column], regressed, atol=1e-9)


@given(st.integers(0, 10_000), st.integers(1, 6), st.integers(1, 4))
def test_distances_match_scipy_on_each_rows_own_columns(seed, columns, tasks):
    matrix = correlated(80, columns, seed)
    matrix[np.random.default_rng(seed).random(matrix.shape) < 0.05] = NAN
    complete = matrix[~np.isnan(matrix).any(1)]
    found = outliers_of(matrix, tasks, alpha=0.1)
    for row, own in zip(matrix, found.itertuples(), strict=True):
        if (has := ~np.isnan(row)).any():
            inverse = np.linalg.inv(np.atleast_2d(np.cov(complete[:, has].T)))
            distance = cdist([row[has]], [complete[:, has].mean(0)], "mahalanobis", VI=inverse)[0, 0]
            assert (own.distance, own.p_value) == pytest.approx((distance, chi2.sf(distance**2, has.sum())))
            assert own.is_outlier == (own.p_value < 0.1) == (len(own.reasons) > 0)


def test_missing_cells_cost_no_accuracy_with_unlike_units_or_a_singular_covariance():
    free = correlated(300, 4)
    holed = np.where(np.random.default_rng(0).random(free.shape) < 0.3, NAN, free)
    plain = scored(holed, fitted(free)).distance
    units = [1e9, 1, 1e-9, 1]
    np.testing.assert_allclose(scored(holed * units, fitted(free * units)).distance, plain, rtol=1e-9)
    with_sum = scored(np.c_[holed, holed.sum(1)], fitted(np.c_[free, free.sum(1)]))
    np.testing.assert_allclose(with_sum.distance, plain, rtol=1e-9)


def test_values_that_would_overflow_are_refused():
    with pytest.raises(InputError, match=r"'c1' holds a value of size 1\.8e\+308"):
        fitted(np.r_[P, [(0, -np.finfo(float).max)]])


def test_the_whitening_matrix_gives_the_worked_distances():
    whitening = whitening_matrix(np.array([[0.3, 0.2], [0.2, 0.3]]))
    steps = (np.array([(0, 1), (1.5, 1.5)]) - 0.5) @ whitening
    np.testing.assert_allclose((steps**2).sum(1), [5, 4])


def test_ledoit_wolf_matches_scikit_learn_on_a_wide_table():
    matrix = correlated(30, 40) * np.logspace(0, 6, 40)
    peer = LedoitWolf().fit(standard := (matrix - matrix.mean(0)) / matrix.std(0))
    found = outliers_of(matrix, 3, ledoit_wolf=True)
    np.testing.assert_allclose(found.distance_squared, peer.mahalanobis(standard) * 29 / 30)


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.5])
def test_the_empirical_cutoff_is_the_training_quantile(alpha):
    matrix = np.random.default_rng(0).standard_t(3, (4001, 3))
    model = fitted(matrix, 3, cutoff="empirical", alpha=alpha)
    found = scored(matrix, model)
    assert model.limits[0] == pytest.approx(np.quantile(found.distance_squared, 1 - alpha))
    assert found.is_outlier.sum() == 4000 * alpha


def test_an_empirical_tail_too_long_to_hold_is_sampled(monkeypatch):
    monkeypatch.setattr(passes, "_TAIL_LENGTH", 2000)
    found = outliers_of(correlated(50_000, 2), 3, cutoff="empirical", alpha=0.2)
    assert found.is_outlier.mean() == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize("scale", ["log", "quantile"])
def test_reasons_are_in_the_columns_own_units(scale):
    rng = np.random.default_rng(0)
    size = rng.lognormal(5, 1, 2000)
    model = fitted(np.c_[size, 10 * size * rng.lognormal(0, 0.05, 2000), size**2], scale=scale)
    first = scored([(150, 40_000, 150**2)], model).reasons[0]
    assert first[0]["column"] == "c1" and first[0]["value"] == 40_000
    assert first[0]["expected"] == pytest.approx(1500, rel=0.1)


def test_too_few_complete_rows_are_refused():
    with pytest.raises(InputError, match="has 1 rows without a missing cell"):
        fitted([(1, 2), (NAN, 3)])
