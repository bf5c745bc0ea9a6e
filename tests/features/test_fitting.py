import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from simspark.errors import InputError
from simspark.numerics.cells import to_matrix
from simspark.numerics.scales import Scale
from simspark.spark.scales import fit_scale, fixed_order_moments
from tests.in_memory import scan_of


def numbers(table):
    return to_matrix(table, table.column_names)


def awkward(rows, seed=0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, 5)) * [1, 1e9, 1, 0, 1] + [0, 0, 1e9, 0.1, 0]
    matrix[:, 4] = np.where(rng.random(rows) < 0.4, 0.25, matrix[:, 4])
    matrix[rng.random(rows) < 0.1, 0] = np.nan
    return matrix


@given(st.integers(0, 1000), st.integers(2, 9))
def test_moments_have_the_same_bits_in_any_order(seed, tasks):
    matrix = awkward(9000, seed)
    whole = fixed_order_moments(scan_of(matrix), numbers)
    cut = fixed_order_moments(scan_of(np.random.default_rng(seed).permutation(matrix), tasks), numbers)
    assert whole.covariance.tobytes() == cut.covariance.tobytes()
    assert whole.mean.tobytes() == cut.mean.tobytes()
    complete = matrix[~np.isnan(matrix[:, 0])]
    np.testing.assert_allclose(whole.covariance, np.cov((complete - complete[0]).T), rtol=1e-9)


@pytest.mark.parametrize("kind", ["none", "minmax", "zscore", "log", "quantile"])
def test_scales_match_their_definitions_and_survive_json(kind):
    matrix = awkward(300)
    low, high = np.nanmin(matrix, axis=0), np.nanmax(matrix, axis=0)
    shifted = matrix - low
    expected = {
        "none": matrix,
        "minmax": shifted / np.where(high > low, high - low, 1),
        "zscore": (shifted - np.nanmean(shifted, 0)) / np.where(high > low, np.nanstd(shifted, 0, ddof=1), 1),
        "log": np.sign(matrix) * np.log(1 + np.abs(matrix)),
        "quantile": (rankdata(matrix, axis=0, nan_policy="omit") - 1) / ((~np.isnan(matrix)).sum(0) - 1),
    }[kind]
    scale = fit_scale(scan_of(matrix, 3), numbers, kind)
    assert scale.to_json() == fit_scale(scan_of(matrix[::-1], 7), numbers, kind).to_json()
    scale = Scale.from_json(json.loads(json.dumps(scale.to_json())))
    np.testing.assert_allclose(scale.apply(matrix), expected, atol=1e-7)
    np.testing.assert_allclose(scale.undo(scale.apply(matrix)), matrix, rtol=1e-9, atol=1e-12)


def test_a_large_quantile_grid_is_close_even_beside_a_much_repeated_value():
    matrix = awkward(120_000)[:, [0, 3, 4]]
    scale = fit_scale(scan_of(matrix, 2), numbers, "quantile")
    assert scale.to_json() == fit_scale(scan_of(matrix[::-1], 5), numbers, "quantile").to_json()
    exact = (rankdata(matrix, axis=0, nan_policy="omit") - 1) / ((~np.isnan(matrix)).sum(0) - 1)
    np.testing.assert_allclose(scale.apply(matrix), exact, atol=0.002)


def test_no_rows_is_an_error():
    with pytest.raises(InputError, match="no usable rows"):
        fit_scale(scan_of(np.empty((0, 2))), numbers, "minmax")
