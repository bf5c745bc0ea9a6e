"""The local method and `--target`, without Spark."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from simspark.outliers.local import LocalDistance
from simspark.outliers.references import References
from tests.in_memory import fitted, outliers_of, scored


def ring(rng):
    turn = rng.uniform(0, 2 * np.pi, 3000)
    return np.c_[np.cos(turn), np.sin(turn)] + rng.normal(0, 0.02, (3000, 2)), [(0, 0), (0.3, 0.2), (-0.4, 0)]


def clusters(rng):
    centres = np.array([(0, 0), (10, 0), (0, 25)])[rng.choice(3, 3000, p=[0.65, 0.3, 0.05])]
    return centres + rng.normal(0, 0.4, (3000, 2)), [(5, 0), (0, 10), (5, 12)]


@pytest.mark.parametrize("seed", range(5))
def test_the_nearest_references_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    known, rows = (np.c_[rng.normal(1e9, 3, (count, 2)), rng.integers(4, size=count)] for count in (50, 20))
    rows[:5], rows[5:8, 0] = known[:5], np.nan
    weights = np.array([1, 2, 0.5])
    references = References(known, np.array([3, 6, 0]), weights)
    found, places = references.nearest(rows, 4)
    parts = [np.nan_to_num(cdist(rows[:, [at]], known[:, [at]])) for at in range(3)]
    exact = np.sqrt((parts[0] / 3) ** 2 + (2 * parts[1] / 6) ** 2 + (0.5 * (parts[2] > 0)) ** 2)
    exact[range(5), range(5)] = np.inf
    np.testing.assert_allclose(found, np.sort(exact)[:, :4], atol=1e-5)
    assert (places == exact.argsort()[:, :4]).all()
    np.testing.assert_allclose(references.mean_distance(rows, 4), found.mean(axis=1), atol=1e-5)

    wide = rng.normal(size=(300, 9))
    means = References(wide[:50], np.ones(9), np.ones(9)).mean_distance(wide, 3)
    ordered = np.sort(cdist(wide, wide[:50]))
    np.testing.assert_allclose(means, np.vstack([ordered[:50, 1:4], ordered[50:, :3]]).mean(axis=1), 1e-5)


@pytest.mark.parametrize("shape", [ring, clusters])
def test_rows_between_the_ordinary_ones_are_flagged(shape):
    matrix, planted = shape(np.random.default_rng(0))
    matrix[:3] = planted
    found = outliers_of(matrix, method="local")
    assert found.index[found.is_outlier].tolist() == [0, 1, 2] and found.p_value.isna().all()
    assert not outliers_of(matrix).is_outlier[:3].any()
    shuffled = outliers_of(matrix[::-1] * [1000, 1] + 5, tasks=3, method="local")
    assert shuffled.is_outlier[-3:].all()


def test_no_order_or_partitioning_changes_a_distance():
    matrix = np.random.default_rng(0).normal(size=(6000, 3)).round(1)
    found, again = outliers_of(matrix, method="local"), outliers_of(matrix[::-1], tasks=4, method="local")
    assert found.distance.tolist() == again.distance.tolist()[::-1]


def test_a_few_more_rows_leave_the_old_distances_much_the_same():
    matrix = np.random.default_rng(0).normal(size=(6060, 5))
    before, after = (outliers_of(rows, method="local").distance[:6000] for rows in (matrix[:6000], matrix))
    assert np.median(np.abs(after / before - 1)) < 0.02


def test_odd_rows_that_lie_together_do_not_hide_one_another():
    rng = np.random.default_rng(0)
    matrix = np.vstack([rng.normal(6, 0.1, (60, 4)), rng.normal(size=(2940, 4))])
    assert roc_auc_score(np.arange(3000) < 60, outliers_of(matrix, method="local").distance) > 0.99


def test_reasons_gaps_constants_and_a_wild_cell():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 1000)
    matrix = np.c_[x, x + rng.normal(0, 0.1, 1000), x + rng.normal(0, 0.1, 1000), np.full(1000, 7)]
    matrix[0, 1] = 1e12
    nan = np.nan
    rows = [(2, 9, 2, 7), (2, 9, nan, 7), (2, nan, 2, 7), (2, 2, 2, 8), (nan,) * 4]
    found = scored(rows, fitted(matrix, method="local", alpha=0.005))
    assert found.is_outlier.tolist() == [True, True, False, True, None]
    first = found.reasons[0][0]
    assert (first["column"], first["value"], first["expected"]) == ("c1", 9, pytest.approx(2, abs=0.2))
    assert (found.reasons[3][0]["column"], found.reasons[3][0]["expected"]) == ("c3", 7)


def test_a_classical_target_is_the_residual_of_least_squares():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 3)) + 50
    model = fitted(np.c_[matrix, matrix[:, 1] + matrix[:, 2]], target="c0", alpha=0.05)
    for others, blank in (([1, 2], []), ([1], [2, 3])):
        inputs = np.c_[np.ones(400), matrix[:, others]]
        expected = inputs @ np.linalg.lstsq(inputs, matrix[:, 0])[0]
        residuals = matrix[:, 0] - expected
        rows = np.c_[matrix, matrix[:, 1] + matrix[:, 2]]
        rows[:, blank] = np.nan
        found = scored(rows, model)
        np.testing.assert_allclose(found.distance, np.abs(residuals) / residuals.std(ddof=1), atol=1e-8)
        assert found.is_outlier.equals(found.distance > 1.959964)
        reasons = [own[0]["expected"] for own in found.reasons if len(own) == 1]
        np.testing.assert_allclose(reasons, expected[found.is_outlier])


def test_a_target_that_is_a_sum_is_right_or_infinitely_wrong():
    parts = np.random.default_rng(0).normal(size=(50, 2))
    found = scored(
        [(1, 2, 3), (1, 2, 4), (1, 2, np.nan)], fitted(np.c_[parts, parts.sum(axis=1)], target="c2")
    )
    np.testing.assert_equal(found.distance.tolist(), [0, np.inf, np.nan])
    assert found.reasons[1][0]["expected"] == pytest.approx(3)


def test_a_local_target_follows_a_curve_and_ignores_idle_columns():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0, 6, (1000, 4))
    truth = 1000 * np.exp(np.sin(inputs[:, 0]) + inputs[:, 1] / 2)
    prices = truth * rng.lognormal(0, 0.05, 1000)
    prices[:10] *= [0.5, 2] * 5
    inputs[:2, 3], inputs[20, 2] = np.nan, 1e6
    found = outliers_of(np.c_[prices, inputs], method="local", target="c0", alpha=0.012)
    assert found.is_outlier[:10].all() and not found.is_outlier[20]
    np.testing.assert_allclose([own[0]["expected"] for own in found.reasons[:10]], truth[:10], 0.15)


def test_a_rare_category_is_the_reason_even_when_two_rows_share_it():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(size=500), np.r_[9, 9, rng.integers(1, 4, 498)]]
    fit = LocalDistance.fitted(rows, 500, np.ones(2), np.array([False, True]))
    shares, expected = fit.explain(rows[:2])
    assert (shares[:, 1] > 0.9).all() and (expected[:, 1] < 4).all()
