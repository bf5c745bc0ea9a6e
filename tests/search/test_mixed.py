from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simspark.neighbors.options import NeighborsOptions
from simspark.search.keyed import KeyColumns
from simspark.search.mixed.scorer import FeatureScorer
from simspark.search.tile import Tile
from simspark.search.wide import scan_wide
from tests.features.tables import (
    MIXED,
    fitted,
    mixed_table,
    plain_distances,
    plain_lists,
    plain_scores,
    towns,
)
from tests.search.searching import CLUSTER, PLANS, scan_of, search_wide


def search(table, specs, k, measure="gower", skips_gaps=True, **tile_settings):
    scorer = FeatureScorer(measure, fitted(table, specs, towns()), skips_gaps)
    rows, count = scorer.encode(table)[0], table.num_rows
    tile = Tile(
        rows, rows, np.arange(count), np.array([[0, count, 0, count]]), k, -np.inf, np.full(count, -np.inf)
    )
    found = scorer.top_k(replace(tile, **tile_settings))
    queries = np.repeat(np.arange(count), np.diff(found.starts))
    return list(
        zip(queries.tolist(), found.entries["neighbor"].tolist(), -found.entries["merit"], strict=True)
    )


def all_pairs(columns, specs, measure="gower"):
    table = pa.table(columns)
    return {
        (query, neighbor): score for query, neighbor, score in search(table, specs, table.num_rows, measure)
    }


def assert_same_lists(found, expected):
    assert [pair[:2] for pair in found] == [pair[:2] for pair in expected]
    np.testing.assert_allclose([pair[2] for pair in found], [pair[2] for pair in expected], 1e-9, 1e-14)


@cache
def sample():
    table = mixed_table(110)
    return table, plain_distances(table)


@pytest.mark.parametrize("name", MIXED)
def test_each_type_alone_matches_its_definition(name):
    table, distances = sample()
    assert_same_lists(search(table, {name: MIXED[name]}, 7), plain_lists(plain_scores(distances, [name]), 7))


@given(
    st.lists(st.sampled_from(list(MIXED)), min_size=2, unique=True),
    st.integers(1, 12),
    st.booleans(),
    st.booleans(),
)
def test_any_mix_matches_brute_force(names, k, squared, mirrored):
    table, distances = sample()
    found = search(
        table, {name: MIXED[name] for name in names}, k, "rmse" if squared else "gower", mirrored=mirrored
    )
    assert_same_lists(found, plain_lists(plain_scores(distances, names, 1 + squared), k))


@pytest.mark.parametrize(("measure", "power"), [("gower", 1), ("rmse", 2)])
def test_both_measures_equal_brute_force_and_have_the_same_bits_under_every_plan(measure, power):
    table, distances = sample()
    scorer = FeatureScorer(measure, fitted(table, MIXED, towns()))
    read = scan_wide(scan_of(table), KeyColumns({"id": "id"}), scorer.encoding.columns, None, False, CLUSTER)
    options = NeighborsOptions.parse({"id": "id", "measure": measure, "k": 4})
    first, *others = (search_wide(read, scorer, options, plan) for plan in PLANS)
    found = list(first[["id", "neighbor", "score"]].itertuples(index=False, name=None))
    assert_same_lists(found, plain_lists(plain_scores(distances, list(MIXED), power), 4))
    assert all(pa.table(other) == pa.table(first) for other in others)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_gap_that_is_not_skipped_counts_as_an_unrelated_value(mirrored):
    table, distances = sample()
    scorer = FeatureScorer("gower", fitted(table, MIXED, towns()), skips_gaps=False)
    unrelated = {"category": 1, "set": 1, "flag": 1, "binary": 0.5, "vector": 0.5}
    filled = {}
    for encoder in scorer.encoding.encoders:
        own = distances[encoder.name]
        is_missing = np.isnan(own).all(axis=1)
        gap = unrelated.get(encoder.feature.type, 1 / 3)
        filled[encoder.name] = np.where(is_missing[:, None] | is_missing, gap, own)
    scores = plain_scores(filled, list(MIXED))
    scores[np.isnan(plain_scores(distances, list(MIXED)))] = np.nan
    found = search(table, MIXED, 4, skips_gaps=False, mirrored=mirrored)
    assert_same_lists(found, plain_lists(scores, 4))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("names", [list(MIXED), ["brand"], ["tags", "sale"]])
def test_the_screen_loses_nothing_over_many_runs_of_candidates(names, mirrored):
    table, specs = mixed_table(1300, seed=1), {name: MIXED[name] for name in names}
    scorer = FeatureScorer("gower", fitted(table, specs, towns()))
    rows, chosen = scorer.encode(table)[0], range(0, 1300, 29)
    tile = Tile(rows, rows, *[None] * 5)
    found = [pair for pair in search(table, specs, 5, mirrored=mirrored) if pair[0] in chosen]
    scores = np.full((1300, 1300), np.nan)
    for query in chosen:
        parts = np.array(scorer.details(tile, np.full(1300, query), np.arange(1300)).to_pylist())
        scores[query] = plain_scores(dict(zip(names, parts.T[:, None], strict=True)), names)[0]
    assert_same_lists(found, plain_lists(scores, 5))


def test_differences_too_small_for_float32_still_decide():
    values = [0.0, 1.0, *(0.7 + 1e-10 * np.random.default_rng(0).permutation(200) ** 1.5)]
    scores = np.abs(np.subtract.outer(values, values))
    found = search(pa.table({"x": values}), {"x": "numeric"}, 1, mirrored=True)
    assert [pair[1] for pair in found] == (scores + np.eye(202)).argmin(axis=1).tolist()


def test_a_small_radius_on_a_world_map_keeps_the_nearest():
    east = 100 + 1e-6 * np.random.default_rng(0).permutation(200) ** 1.5
    table = pa.table({"lat": [-60.0, *[40.0] * 200], "lon": [-170, *east]})
    found = search(table, {"at": "geo,latitude=lat,longitude=lon,radius_km=0.5"}, 1)[1:]
    nearest = (np.abs(np.subtract.outer(east, east)) + np.eye(200)).argmin(axis=1) + 1
    assert [pair[1] for pair in found] == nearest.tolist()


def test_worked_values():
    line = all_pairs({"x": [-10, -5, 0]}, {"x": "numeric"})
    assert (line[0, 1], line[0, 2]) == (0.5, 1)
    assert all_pairs({"x": [0, 5, 10], "y": [0, None, 4]}, {"x": "numeric", "y": "numeric"})[0, 1] == 0.5


def test_constant_features_give_zero():
    specs = {"x": "numeric", "size": "ordinal", "at": "geo,latitude=x,longitude=x"}
    assert all_pairs({"x": [3, 3], "size": ["S", "S"]}, specs) == {(0, 1): 0, (1, 0): 0}


def test_two_empty_sets_or_false_flags_have_no_score():
    assert all_pairs({"tags": ["", "", "a"]}, {"tags": "set"}).keys() == {(0, 2), (1, 2), (2, 0), (2, 1)}
    assert all_pairs({"sale": ["no", "no"]}, {"sale": "flag"}) == {}


def test_a_feature_missing_everywhere_leaves_the_others():
    columns = {
        "x": [0, 1, 4],
        "none": pa.nulls(3, pa.float64()),
        "lists": pa.nulls(3, pa.list_(pa.float64())),
    }
    specs = {"x": "numeric", "none": "numeric", "at": "geo,latitude=none,longitude=x", "lists": "vector"}
    assert all_pairs(columns, specs)[0, 1] == 0.25


@pytest.mark.parametrize(
    ("setting", "changes"),
    [
        ("default", {}),
        ("asymm_V3", {"V3": "flag"}),
        ("asymm_V1_V3_ordratio_V7", {"V1": "flag", "V3": "flag", "V7": "ordinal"}),
        ("asymm_V1_V2_V3", {"V1": "flag", "V2": "flag", "V3": "flag"}),
    ],
)
def test_flowers_match_the_daisy_of_r(real_data, setting, changes):
    flowers = pd.read_csv(real_data / "flower" / "flower.csv")
    daisy = pd.read_csv(real_data / "flower" / "daisy_gower_expected.csv")
    types = ["binary"] * 3 + ["category", "ordinal", "ordinal", "numeric", "numeric"]
    scores = all_pairs(flowers.to_dict("list"), dict(zip(flowers.columns[1:], types, strict=True)) | changes)
    assert len(daisy) == 153
    found = [scores[i - 1, j - 1] for i, j in zip(daisy.i, daisy.j, strict=True)]
    np.testing.assert_allclose(found, daisy[setting], rtol=0, atol=1e-6)


def test_reasons_lead_with_what_adds_most_and_end_with_the_missing():
    table = pa.table({"gap": [1, None], "a": [0, 1], "same": ["x", "x"], "b": ["u|v", "v"]})
    scorer = FeatureScorer(
        "gower", fitted(table, {"gap": "numeric", "a": "numeric", "same": "category", "b": "set,weight=3"})
    )
    rows = scorer.encode(table)[0]
    details = scorer.details(Tile(rows, rows, *[None] * 5), np.array([0]), np.array([1]))
    reasons = scorer.columns(None, details)[0][0].as_py()
    assert [tuple(reason.values()) for reason in reasons] == [
        ("b", 0.5),
        ("a", 1),
        ("same", 0),
        ("gap", None),
    ]
