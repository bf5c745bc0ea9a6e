"""When --recall searches approximately and when exactly, at the real thresholds."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.search.test_ivf import K, blobs, search

SAMPLE = 300


def true_recall(table, matrix):
    scores = 1 - cdist(matrix[:SAMPLE], matrix, "cosine")
    np.fill_diagonal(scores, -np.inf)
    lasts, listed = np.partition(scores, -K)[:, -K], table[table["id"] < SAMPLE]
    return np.count_nonzero(listed["score"] >= lasts[listed["id"]] - 1e-9) / (SAMPLE * K)


def test_many_rows_with_structure_are_searched_approximately():
    table, said = search(matrix := blobs(70_000).astype(np.float32))
    assert not said["exact"] and 0.88 < true_recall(table, matrix) < 1


@pytest.mark.parametrize(
    ("rows", "settings", "reason"), [(20_000, {}, "about as quick"), (500, {"recall": 1}, "allows no miss")]
)
def test_otherwise_the_search_is_exact_and_says_why(rows, settings, reason):
    table, said = search(matrix := blobs(rows).astype(np.float32), **settings)
    assert said["exact"] and reason in said["summary"] and true_recall(table, matrix) == 1


@pytest.mark.slow
def test_noise_is_searched_exactly():
    matrix = np.random.default_rng(0).uniform(-1, 1, (24_000, 200)).astype(np.float32)
    table, said = search(matrix)
    assert said["exact"] and "too little structure" in said["summary"] and true_recall(table, matrix) == 1


@pytest.mark.slow
def test_too_few_lists_to_measure_are_searched_exactly():
    matrix = blobs(30_000, length=100).astype(np.float32)
    matrix[1] = matrix[0]
    table, said = search(matrix, min_score=0.999)
    assert said["exact"] and "too few items" in said["summary"] and table["neighbor"].tolist() == [1, 0]
