import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from simspark import InputError
from simspark.search.measures import MEASURES
from simspark.search.vectors.scorer import VectorScorer
from tests.brute_force import DISTANCES, assert_top_k, vector_scores
from tests.search.searching import PLANS, search_vectors

NAMES = [measure.name for measure in MEASURES.values() if measure.vectors]


def random_vectors(seed, measure, rows=16, length=9):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, length)).round(1) * (rng.random((rows, length)) < 0.6)
    matrix[0], matrix[1], matrix[2] = 0, 0.1, matrix[3]
    return (matrix != 0) * 1.0 if MEASURES[measure].sets else matrix


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("measure", NAMES)
def test_every_measure_equals_brute_force_and_has_the_same_bits_under_every_plan(measure, sparse):
    matrix, sparse = random_vectors(0, measure), sparse and measure != "mahalanobis"
    parameters = {"minkowski": {"p": 3}, "dot": {"norm_exponent": 0.5}}.get(measure, {})
    tables = [search_vectors(matrix, 5, plan, sparse, measure=measure, **parameters) for plan in PLANS]
    assert_top_k(tables[0], vector_scores(matrix, measure, **parameters), 5, measure in DISTANCES)
    for other in tables[1:]:
        pd.testing.assert_frame_equal(other, tables[0], check_exact=True)


@pytest.mark.parametrize("sparse", [False, True])
def test_kendall_of_long_vectors(sparse):
    matrix = random_vectors(1, "kendall", rows=8, length=400)
    assert_top_k(
        search_vectors(matrix, 4, "broadcast", sparse, measure="kendall"), vector_scores(matrix, "kendall"), 4
    )


def all_scores(scores):
    item, other = np.nonzero(~np.eye(len(scores), dtype=bool) & ~np.isnan(scores))
    return pd.DataFrame({"id": item, "neighbor": other, "score": scores[item, other]})


@given(
    st.integers(0, 10_000),
    st.sampled_from(["cosine", "dot", "pearson", "euclidean", "mahalanobis", "jaccard", "matching"]),
    st.sampled_from(["broadcast", "mirrored"]),
    st.sampled_from([1e-30, 1.0, 1e30]),
)
def test_the_float32_screen_loses_no_neighbor(seed, measure, plan, size):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(320, 12)) * rng.lognormal(0, 1, (320, 1)) * size
    if MEASURES[measure].sets:
        matrix = np.c_[matrix > 0, np.ones(320)]
    scores = {
        "cosine": lambda: 1 - cdist(matrix, matrix, "cosine"),
        "dot": lambda: matrix @ matrix.T,
        "pearson": lambda: np.corrcoef(matrix),
        "euclidean": lambda: cdist(matrix, matrix),
        "mahalanobis": lambda: cdist(matrix, matrix, "mahalanobis", VI=np.linalg.inv(np.cov(matrix.T))),
        "jaccard": lambda: 1 - cdist(matrix > 0, matrix > 0, "jaccard"),
        "matching": lambda: 1 - cdist(matrix, matrix, "hamming"),
    }[measure]()
    threshold = np.sort(scores * (1 if measure in DISTANCES else -1), axis=1)[:, 5:6]
    scores[scores * (1 if measure in DISTANCES else -1) > threshold] = np.nan  # keeps the reference quick
    assert_top_k(
        search_vectors(matrix, 3, plan, measure=measure), all_scores(scores), 3, measure in DISTANCES
    )


@pytest.mark.parametrize("plan", PLANS)
def test_near_duplicates_far_from_the_origin_are_told_apart(plan):
    rng = np.random.default_rng(0)
    matrix = 1e8 + np.repeat(rng.normal(0, 1e3, (60, 20)), 12, axis=0) + rng.normal(0, 1e-5, (720, 20))
    distances = cdist(matrix, matrix)
    distances[distances > 1] = np.nan
    assert_top_k(search_vectors(matrix, 4, plan, measure="euclidean"), all_scores(distances), 4, True)


@pytest.mark.parametrize("plan", PLANS)
def test_surplus_copies_of_a_vector_are_not_scored_and_no_list_changes(plan, monkeypatch):
    candidates, score = [], VectorScorer.top_k

    def counted(self, tile):
        candidates.append(len(tile.candidates.array))
        return score(self, tile)

    monkeypatch.setattr(VectorScorer, "top_k", counted)
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(3, 4))[rng.integers(3, size=120)]
    table = search_vectors(matrix, 2, plan, measure="euclidean")
    assert_top_k(table, vector_scores(matrix, "euclidean"), 2, lowest_first=True)
    assert 0 < max(candidates) <= 3 * 3


def test_worked_distances_at_a_large_offset():
    table = search_vectors(1e8 + np.array([[0.0], [1], [3]]), 2, measure="euclidean")
    assert table["score"].tolist() == [1, 3, 1, 2, 2, 3]


def test_a_high_power_does_not_overflow():
    table = search_vectors(np.array([[0, 0.0], [1e9, 1e9]]), 1, measure="minkowski", p=100)
    assert table["score"][0] == pytest.approx(1e9 * 2**0.01)


def test_jaccard_takes_only_zeros_and_ones():
    with pytest.raises(InputError, match="entries of 0 and 1, but the input holds 2"):
        search_vectors(np.array([[0, 1.0], [2, 1]]), 1, measure="jaccard")


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("measure", ["cosine", "pearson", "euclidean", "manhattan"])
def test_extreme_values_spoil_no_list(measure, sparse):
    matrix, is_distance = np.random.default_rng(0).normal(size=(200, 4)), measure in DISTANCES
    metric = {"pearson": "correlation", "manhattan": "cityblock"}.get(measure, measure)

    def expected(rows, unit=1.0):
        return all_scores(cdist(rows, rows, metric) * unit if is_distance else 1 - cdist(rows, rows, metric))

    for unit in (1e200, 1e-200):
        found = search_vectors(matrix * unit, 3, "broadcast", sparse, measure=measure)
        assert_top_k(found, expected(matrix, unit), 3, is_distance)
    spoiled, tamed = matrix.copy(), matrix.copy()
    spoiled[0, 0], tamed[0, 0] = 1.7e308, 1e100
    found = search_vectors(spoiled, 3, "broadcast", sparse, measure=measure)
    assert_top_k(found.query("id > 0"), expected(tamed).query("id > 0"), 3, is_distance)


def test_a_score_that_would_overflow_is_refused_by_column():
    with pytest.raises(InputError, match=r"'v' holds a value of size 1e\+200"):
        search_vectors(np.array([[1e200, 1], [1, 1]]), 1, measure="dot")
    with pytest.raises(InputError, match=r"'v' holds a value of size 1.7e\+308"):
        search_vectors(np.array([[1.7e308, 1.7e308], [1, 1]]), 1, measure="manhattan")
