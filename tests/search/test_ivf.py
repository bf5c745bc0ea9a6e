"""--recall through the engine's own pipeline, without Spark, against all scores from SciPy."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from simspark.errors import InputError
from simspark.neighbors.options import NeighborsOptions
from simspark.search.ivf import planning as approximate
from simspark.search.ivf import sampling
from simspark.search.ivf.recall import Recall
from simspark.search.keyed import KeyColumns
from simspark.search.vectors import fitting as vectors
from simspark.search.wide import plan_wide, scan_wide
from tests.search.searching import CLUSTER, run, scan_of

ROWS, K = 3000, 5
slow = pytest.mark.slow  # each needs more kernels compiled


@pytest.fixture(autouse=True)
def small_tables_are_worth_it(monkeypatch):
    monkeypatch.setattr(approximate, "_check_size", lambda *_: None)
    monkeypatch.setattr(sampling, "MOST_SHARE", 100)


def blobs(rows=ROWS, length=9, seed=0):
    rng = np.random.default_rng(seed)
    return 2 * np.random.default_rng(0).normal(size=(6, length))[rng.integers(6, size=rows)] + rng.normal(
        size=(rows, length)
    )


def search(*matrices, cluster=CLUSTER, order=slice(None), keys=({}, {}), **settings):
    """A second matrix is that of --against."""
    options = NeighborsOptions.parse({"id": "id", "vector": "v", "k": K, "recall": 0.9, **settings})
    options = options.model_copy(update={"against": True} if matrices[1:] else {})
    tables = []
    for matrix, more in zip(matrices, keys, strict=False):
        cells = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        ids = np.arange(len(matrix))
        scan = scan_of(rows := pa.table({"id": ids, "v": cells, **more}).take(ids[order]))
        names = KeyColumns({name: name for name in sorted(["id", *more])})
        tables.append(scan_wide(scan, names, ["v"], None, True, CLUSTER))
    planned = plan_wide(
        tables, vectors.fit(scan_of(rows, ["v"]), tables[-1].lengths, options), options, cluster
    )
    table, details = run(planned, options)
    return table, details["recall"]


def merits(matrix, measure, others=None, norm_exponent=1):
    """Of all pairs, higher is better; -inf for those that may not be listed."""
    a, b = matrix.astype(float), (matrix if others is None else others).astype(float)
    if measure == "dot":
        found = a @ b.T * np.outer(*(np.linalg.norm(each, axis=1) for each in (a, b))) ** (norm_exponent - 1)
    elif measure in ("euclidean", "mahalanobis"):
        found = -cdist(a, b, measure, **({"VI": np.linalg.inv(np.cov(b.T))} if measure[0] == "m" else {}))
    elif measure == "spearman":
        found = 1 - cdist(stats.rankdata(a, axis=1), stats.rankdata(b, axis=1), "correlation")
    else:
        found = 1 - cdist(a, b, {"pearson": "correlation", "matching": "hamming"}.get(measure, measure))
    if others is None:
        np.fill_diagonal(found, -np.inf)
    return np.where(np.isnan(found), -np.inf, found)


def check(table, said, all_merits, is_distance=False, exact=False):
    """The scores are exact and in order, the target is met, and the claim is near the truth."""
    listed = all_merits[table["id"], table["neighbor"]]
    np.testing.assert_allclose(table["score"] * (-1 if is_distance else 1), listed, 1e-9, 1e-12)
    assert not table.duplicated(["id", "neighbor"]).any() and table["rank"].max() == K
    assert (np.diff(listed) <= 1e-11 * np.abs(listed[1:]))[np.diff(table["id"]) == 0].all()
    best = np.partition(all_merits, -K)[:, -K:]
    lasts = best.min(axis=1)[table["id"]]
    recall = np.count_nonzero(listed >= lasts - 1e-11 * np.abs(lasts)) / np.isfinite(best).sum()
    assert said["exact"] == exact, said["summary"]
    assert recall >= said["target"] and said["interval"][0] >= said["target"]
    assert recall == pytest.approx(said["measured"], abs=0 if exact else 0.02)
    return recall


def _with(matrix, rows, values):
    matrix[rows] = values
    return matrix


_NOISE = np.random.default_rng(1)
CASES = {
    "plain": ("cosine", blobs()),
    "many equal vectors": (
        "euclidean",
        _with(blobs(), slice(0, None, 2), blobs(3)[np.arange(ROWS // 2) % 3]),
    ),
    "vectors of zeros": ("cosine", _with(blobs(), slice(0, None, 4), 0)),
    "one huge cluster": ("euclidean", _with(blobs() * 30, slice(100, None), 50 + blobs(ROWS - 100) / 100)),
    "far from 0, with an outlier": ("euclidean", _with(blobs() + 1e4, 7, 1e12)),
    "ties on a lattice": ("euclidean", blobs(length=4).round()),
    "widely varying norms": ("dot", blobs() * _NOISE.lognormal(0, 2, (ROWS, 1))),
    "zeros under dot": ("dot", _with(blobs(), slice(0, None, 9), 0)),
    "bits": ("matching", blobs(length=24) > 0),
}


@pytest.mark.parametrize("name", CASES)
def test_the_target_is_met_and_the_claim_holds(name):
    measure, matrix = CASES[name][0], CASES[name][1].astype(np.float32)
    check(*search(matrix, measure=measure), merits(matrix, measure), measure == "euclidean")


@slow
@pytest.mark.parametrize(
    "settings",
    [{"measure": name} for name in ("pearson", "spearman", "mahalanobis")]
    + [{"measure": "dot", "norm_exponent": 0.5}],
    ids=str,
)
def test_measures_that_reduce_to_them(settings):
    matrix = blobs(length=6) * [1, 1, 2, 2, 3, 3]
    check(*search(matrix, **settings), merits(matrix, **settings), settings["measure"] == "mahalanobis")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "many equal vectors", "widely varying norms"])
def test_the_seed_alone_decides_the_table(name):
    measure, matrix = CASES[name][0], CASES[name][1].astype(np.float32)
    table, said = search(matrix, measure=measure)
    shuffled, cluster = np.random.default_rng(0).permutation(ROWS), replace(CLUSTER, block_items=700, slots=7)
    again, said_again = search(matrix, measure=measure, cluster=cluster, order=shuffled)
    pd.testing.assert_frame_equal(table, again, check_exact=True)
    assert said == said_again
    assert name != "plain" or not table.equals(search(matrix, measure=measure, seed=1)[0])


def test_what_quantizing_cannot_tell_apart_is_scored_exactly(monkeypatch):
    monkeypatch.setattr(approximate, "fewest_probes", lambda *_: 100)  # which is all regions
    matrix = _with(blobs(6000), slice(0, 1500), 9 + blobs(1500) * 1e-6).astype(np.float32)
    table, said = search(matrix, measure="euclidean")
    exact = -np.sort(-merits(matrix[:1500], "euclidean"))[:, :K]
    assert not said["exact"]
    np.testing.assert_allclose(table.query("id < 1500")["score"], -exact.ravel(), 1e-9)


def test_groups_filters_and_a_least_score():
    matrix, ids = blobs(5000).astype(np.float32), np.arange(5000)
    groups = np.where(ids < 300, ids // 3, -1 - (ids % 50 == 0))
    roles = {"is_query": ids % 5 > 0, "is_candidate": (ids % 7 > 0) & (groups != 4)}
    table, said = search(matrix, keys=[{"group": groups.astype(str), **roles}], min_score=0.9, queries="q")
    scores = merits(matrix, "cosine")
    allowed = (groups[:, None] == groups) & np.outer(*roles.values()) & (scores >= 0.9)
    check(table, said, np.where(allowed, scores, -np.inf))


def test_against_a_second_table():
    mine, others = blobs(seed=1).astype(np.float32), blobs(4000).astype(np.float32)
    table, said = search(mine, others, cluster=replace(CLUSTER, block_items=1500))
    check(table, said, merits(mine, "cosine", others))


def test_it_works_on_when_the_tuning_was_too_hopeful(monkeypatch, caplog):
    monkeypatch.setattr(approximate, "fewest_probes", lambda *_: 1)
    matrix = blobs().astype(np.float32)
    with caplog.at_level(logging.INFO, "simspark"):
        check(*search(matrix, recall=0.97), merits(matrix, "cosine"))
    assert "so the search runs again with more" in caplog.text


@pytest.mark.parametrize(("a", "b"), [(9, 1), (0.9, 0.1), (0.1, 0.002)])
def test_the_interval_covers_the_truth_even_when_misses_come_together(a, b):
    rng, wanted = np.random.default_rng(0), np.full(1000, 10)
    bounds = np.array(
        [Recall.of(rng.binomial(10, rng.beta(a, b, 1000)), wanted).interval() for _ in range(1000)]
    )
    assert 0.93 < np.mean((bounds[:, 0] <= a / (a + b)) & (a / (a + b) <= bounds[:, 1])) < 0.98


@pytest.mark.slow
def test_regions_that_are_all_large_ask_for_memory_and_not_for_an_exact_search(monkeypatch):
    monkeypatch.setattr(approximate, "_REGION_NUMBERS", 10)
    assert not search(blobs())[1]["exact"]
    with pytest.raises(InputError, match="Raise --memory"):
        search(blobs(), cluster=replace(CLUSTER, memory=40_000))
