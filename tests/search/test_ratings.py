import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from simspark import InputError
from simspark.search import keys
from simspark.search.measures import MEASURES, Sums
from simspark.search.ratings.kernels.deltas import from_deltas, to_deltas
from simspark.search.ratings.scorer import LaidOutTile
from tests.brute_force import assert_top_k, long_scores, random_ratings
from tests.search.searching import PLANS, search_long

FORMS = [
    (measure.name, missing)
    for measure in MEASURES.values()
    if measure.sums not in (Sums.LEARNED, Sums.TRANSITIONS)
    for missing in measure.missing
]


def frame(**items):
    cells = [(name, user, cell) for name, row in items.items() for user, cell in enumerate(row.split())]
    return pd.DataFrame(
        [(i, u, float(v)) for i, u, v in cells if v != "."], columns=["item", "user", "value"]
    )


def a_to_b(rows, **options):
    return search_long(rows, 20, **options).set_index(["id", "neighbor"]).loc["A", "B"]


SIX_USERS = frame(A="5 3 4 1 2 .", B="4 1 4 2 . 5", C="1 . 2 5 4 3")


@pytest.mark.parametrize(
    ("measure", "skip", "zero", "default"),
    [
        ("cosine", 0.943839, 0.702112, "zero"),
        ("adjusted-cosine", 0.412393, 0.322749, "skip"),
        ("centered-cosine", 0.581914, 0.461880, "zero"),
        ("pearson", 0.683130, 0.054366, "skip"),
        ("spearman", 0.737865, -0.057977, "skip"),
        ("kendall", 0.547723, None, "skip"),
        ("kendall-a", 0.5, None, "skip"),
        ("gamma", 0.6, None, "skip"),
        ("dot", None, 41, "zero"),
        ("jaccard", None, 0.666667, "zero"),
    ],
)
def test_worked_values_of_ratings(measure, skip, zero, default):
    for missing, expected in (("skip", skip), ("zero", zero)):
        if expected is None:
            with pytest.raises(InputError, match="defined only for --missing"):
                a_to_b(SIX_USERS, measure=measure, missing=missing)
        else:
            pair = a_to_b(SIX_USERS, measure=measure, missing=None if missing == default else missing)
            assert pair["raw_score"] == pytest.approx(expected, abs=1e-6)
            assert pair["support"] == 4
            assert pair["score"] == pytest.approx(pair["raw_score"] * (4 / 104 if missing == "skip" else 1))


def test_worked_value_of_the_norm_exponent():
    assert a_to_b(SIX_USERS, measure="dot", norm_exponent=0.5)["score"] == pytest.approx(5.365315, abs=1e-6)


@pytest.mark.parametrize(
    ("measure", "expected"),
    {
        "cooccurrence": 3,
        "confidence": 0.75,
        "lift": 1.5,
        "dice": 0.666667,
        "tversky": 0.6,
        "asymmetric-cosine": 0.641541,
        "llr": 1.726092,
        "rp3beta": 0.167705,
    }.items(),
)
def test_worked_values_of_clicks(measure, expected):
    rows = frame(A="1 1 1 1", B=". 1 1 1 1 1", C=". . . . . . 1 1 1 1")
    assert a_to_b(rows, measure=measure)["score"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("missing", ["skip", "zero"])
def test_correlations_survive_a_large_offset_and_know_zero_from_undefined(missing):
    offset = frame(A="1 2 3 4", B="1 3 2 4").eval("value = value + 1e9")
    assert a_to_b(offset, measure="pearson", missing=missing)["raw_score"] == 0.8
    for step in (1, 0.1):
        rows = frame(A="1 2 3", B="1 3 1", C="3 3 3").eval(f"value = value * {step}")
        table = search_long(rows, 5, measure="pearson", missing=missing)
        assert table[["id", "neighbor", "score"]].to_numpy().tolist() == [["A", "B", 0], ["B", "A", 0]]


@pytest.mark.parametrize("values", ["stars", "signed", "continuous"])
@pytest.mark.parametrize(("measure", "missing"), FORMS)
def test_every_measure_equals_brute_force_and_has_the_same_bits_under_every_plan(measure, missing, values):
    rows = random_ratings(1, items=14, values=values)
    tables = [search_long(rows, 4, plan, measure=measure, missing=missing) for plan in PLANS]
    assert_top_k(tables[0], long_scores(rows, measure, missing), 4)
    for other in tables[1:]:
        pd.testing.assert_frame_equal(other, tables[0], check_exact=True)


@pytest.mark.parametrize("values", ["stars", "tied"])
@pytest.mark.parametrize("measure", ["spearman", "kendall", "gamma"])
def test_long_rows_with_ties_are_ranked_exactly(measure, values):
    rows = random_ratings(2, items=6, users=700, values=values)
    assert_top_k(search_long(rows, 5, measure=measure), long_scores(rows, measure), 5)


@given(
    st.integers(0, 10_000),
    st.sampled_from(FORMS),
    st.sampled_from(["stars", "signed", "continuous"]),
    st.sampled_from(list(PLANS)),
    st.integers(1, 12),
    st.sampled_from([0, 3, None]),
    st.integers(1, 4),
)
def test_any_settings_equal_brute_force(seed, form, values, plan, k, shrinkage, min_support):
    rows = random_ratings(seed, items=10, users=25, values=values)
    settings = {"measure": form[0], "missing": form[1], "shrinkage": shrinkage, "min_support": min_support}
    assert_top_k(search_long(rows, k, plan, **settings), long_scores(rows, **settings), k)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(("items", "users", "density"), [(300, 900, 0.3), (3000, 1500, 0.002)])
def test_dense_heads_and_sparse_tails_give_the_matrix_product(plan, items, users, density):
    rows = random_ratings(3, items, users, density=density)
    matrix = sp.csr_array((rows["value"], (rows["item"], rows["user"])))
    product, shared = (matrix @ matrix.T).tocoo(), (matrix.sign() @ matrix.sign().T).toarray()
    scores = pd.DataFrame({"id": product.row, "neighbor": product.col, "score": product.data})
    scores = scores.assign(support=shared[product.row, product.col].astype(int)).query("id != neighbor")
    assert_top_k(search_long(rows, 7, plan, measure="dot"), scores, 7)


@pytest.mark.parametrize("measure", ["cosine", "pearson"])
def test_min_score_cuts_before_k(measure):
    rows = random_ratings(4)
    scores = long_scores(rows, measure)
    least = scores["score"].quantile(0.7) + 1e-6
    assert_top_k(search_long(rows, 5, measure=measure, min_score=least), scores.query("score >= @least"), 5)


@pytest.mark.parametrize(("repeats", "merge"), [(None, "mean"), ("sum",) * 2, ("max",) * 2, ("last",) * 2])
def test_repeats_merge_in_any_row_order(repeats, merge):
    rows = pd.concat([random_ratings(seed, items=8, values="continuous") for seed in range(4)])
    rows["time"] = np.arange(len(rows))
    options = {"repeats": repeats, "time": "time" if repeats == "last" else None}
    table = search_long(rows, 3, **options)
    assert_top_k(table, long_scores(rows.groupby(["item", "user"], as_index=False).agg(merge)), 3)
    pd.testing.assert_frame_equal(search_long(rows[::-1], 3, **options), table, check_exact=True)


@pytest.mark.parametrize("plan", PLANS)
def test_the_mean_of_two_stars_stays_in_the_whole_number_kernel_with_the_bits_of_floats(plan, monkeypatch):
    rows = random_ratings(6)
    rows = pd.concat([rows, rows[:2].assign(value=rows["value"][:2] + 0.5)])
    with monkeypatch.context() as patched:
        patched.delattr("simspark.search.ratings.kernels.products.score_products")
        table = search_long(rows, 5, plan)
    assert_top_k(table, long_scores(rows.groupby(["item", "user"], as_index=False).mean()), 5)
    floats = search_long(rows.assign(value=rows["value"] / 1024), 5, plan)
    pd.testing.assert_frame_equal(table, floats, check_exact=True)


@pytest.mark.parametrize("measure", ["spearman", "kendall", "gamma"])
def test_odd_values_among_stars_are_ranked_in_tables_with_the_bits_of_sorting(measure, monkeypatch):
    rows = random_ratings(6, users=120)
    rows.loc[::40, "value"] += np.arange(len(rows[::40])) / 77
    assert rows["value"].nunique() > 16
    with monkeypatch.context() as patched:
        patched.delattr("simspark.search.ratings.kernels.corated.score_gathered")
        tables = [search_long(rows, 5, plan, measure=measure) for plan in PLANS]
    assert_top_k(tables[0], long_scores(rows, measure), 5)
    monkeypatch.setattr("simspark.search.ratings.planning.as_levels", lambda ratings: ratings)
    by_sorting = search_long(rows, 5, measure=measure)
    for table in tables:
        pd.testing.assert_frame_equal(table, by_sorting, check_exact=True)


@pytest.mark.parametrize("unit", [1, 0.3])
def test_items_that_a_robot_links_take_their_turns_backwards_and_get_the_same_lists(unit, monkeypatch):
    rng, turns, take_turns = np.random.default_rng(0), [], LaidOutTile._take_turns
    item = np.concatenate([np.arange(900), np.repeat(np.arange(900), rng.integers(1, 40, 900))])
    user = np.maximum(0, np.arange(len(item)) - 899)
    rows = pd.DataFrame({"item": item, "user": user, "value": unit * rng.integers(1, 6, len(item))})
    matrix = sp.csr_array((rows["value"], (item, user)))
    shares = rows["value"][:900] / np.sqrt((matrix * matrix).sum(axis=1))
    pairs = pd.MultiIndex.from_product([range(900)] * 2, names=["id", "neighbor"]).to_frame(index=False)
    pairs = pairs.assign(score=np.outer(shares, shares).ravel(), support=1).query("id != neighbor")
    monkeypatch.setattr("simspark.search.ratings.scorer._FIRST_TURNS", 40)
    monkeypatch.setattr(
        LaidOutTile, "_take_turns", lambda *given: turns.append(given[2]) or take_turns(*given)
    )
    assert_top_k(search_long(rows, 3), pairs, 3)
    assert turns[-1][0] > turns[-1][-1]


@given(st.lists(st.integers(-9, 9) | st.sampled_from([-(2**63), 2**63 - 1]), min_size=1), st.booleans())
def test_whole_ids_are_numbered_whatever_their_range(ids, is_narrow):
    cells = pa.array(np.array(ids).clip(-128, 127), pa.int8()) if is_narrow else pa.array(ids)
    codes, distinct = keys.encode(pa.table({"id": cells}))
    assert distinct["id"].take(codes).combine_chunks() == cells and len(distinct) == len(set(ids))


@given(st.lists(st.integers(0, 2**62 - 1), max_size=30))
def test_any_numbers_come_back_from_their_differences(numbers):
    packed = to_deltas(np.array(numbers, np.int64))
    assert from_deltas(packed, np.empty(len(numbers), np.int64)).tolist() == numbers


def test_a_repeat_can_be_an_error_that_names_it():
    with pytest.raises(InputError, match="item 'A' and user 0 occur together more than once"):
        search_long(pd.concat([SIX_USERS, SIX_USERS[:1]]), 3, repeats="error")


def test_half_life_fades_each_event_from_the_newest():
    rows = random_ratings(5, items=8)
    rows["time"] = 1.7e9 + np.random.default_rng(0).uniform(0, 30 * 86400, len(rows))
    faded = rows.assign(value=rows["value"] * 0.5 ** ((rows["time"].max() - rows["time"]) / (7 * 86400)))
    table = search_long(rows, 3, measure="dot", half_life="1w", time="time")
    assert_top_k(table, long_scores(faded, "dot"), 3)


@pytest.mark.parametrize("weighting", ["binary", "log", "tfidf", "bm25"])
def test_weightings_equal_those_of_implicit(weighting):
    from implicit.nearest_neighbours import bm25_weight, tfidf_weight

    rows = random_ratings(6, items=12).eval("item = item // 3")
    matrix = sp.coo_matrix((rows["value"], (rows["item"], rows["user"])))
    matrix = matrix.tocsr()[np.unique(rows["item"])]
    weigh = {
        "binary": sp.csr_matrix.sign,
        "log": sp.csr_matrix.log1p,
        "tfidf": tfidf_weight,
        "bm25": bm25_weight,
    }
    weighted = weigh[weighting](matrix).tocoo()
    items = np.unique(rows["item"])[weighted.row]
    expected = long_scores(pd.DataFrame({"item": items, "user": weighted.col, "value": weighted.data}), "dot")
    assert_top_k(search_long(rows, 4, measure="dot", weighting=weighting), expected, 4)


@pytest.mark.parametrize(
    ("ours", "name", "theirs"),
    [
        ({"measure": "cosine"}, "cosine", {}),
        ({"measure": "jaccard"}, "jaccard", {"binary": True}),
        ({"measure": "dice"}, "dice", {"binary": True}),
        (
            {"measure": "tversky", "tversky": "0.7,0.2"},
            "tversky",
            {"alpha": 0.7, "beta": 0.2, "binary": True},
        ),
        ({"measure": "asymmetric-cosine", "asymmetry": 0.2}, "asymmetric_cosine", {"alpha": 0.2}),
        ({"measure": "rp3beta", "popularity_exponent": 0.4}, "rp3beta", {"alpha": 1, "beta": 0.4}),
    ],
)
def test_scores_equal_similaripy(ours, name, theirs):
    import similaripy

    rows = random_ratings(7, items=12)
    matrix = sp.csr_matrix((rows["value"], (rows["item"], rows["user"])), dtype=np.float32)
    matrix = matrix.sign() if name == "rp3beta" else matrix
    expected = getattr(similaripy, name)(matrix, k=40, verbose=False, **theirs).toarray()
    table = search_long(rows, 40, **ours)
    np.testing.assert_allclose(table["score"], expected[table["id"], table["neighbor"]], rtol=1e-5)


@pytest.mark.parametrize("plan", PLANS)
def test_a_negative_product_may_be_a_high_correlation(plan):
    rows = frame(A="9 9 1 . 9", B="-1 -1 -9 -9 .")
    table = search_long(rows, 1, plan, measure="pearson", missing="zero", min_score=0.5)
    assert_top_k(table, long_scores(rows, "pearson", "zero"), 1)


def test_ancient_events_keep_their_cosine():
    rows = frame(A="1 2", B="2 1", C=". . 1").assign(time=[7e8, 7e8, 7e8, 7e8, 1.7e9])
    assert a_to_b(rows, half_life=1, time="time")["score"] == 0.8


def test_counts_are_not_negative():
    with pytest.raises(InputError, match=r"--weighting log is for counts.*-2"):
        search_long(random_ratings(0, values="signed"), 3, weighting="log")


def test_heavy_users_are_sampled_by_the_seed_and_not_by_row_order():
    rows = pd.DataFrame({"item": np.arange(50), "user": 0, "value": 1.0})
    first, again, other = (
        set(search_long(each, 60, max_per_user=10, seed=seed)["id"])
        for each, seed in ((rows, 0), (rows[::-1], 0), (rows, 1))
    )
    assert len(first) == 10
    assert first == again != other


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("values", ["stars", "signed", "minute"])
@pytest.mark.parametrize("k", [1, 12])
def test_queries_that_meet_few_of_many_items_equal_the_matrix_product(plan, values, k):
    rng = np.random.default_rng(8)
    cells = np.array([6000 * rng.random(20_000) ** 2, 1000 * rng.random(20_000)], int)
    rows = pd.DataFrame(cells.T, columns=["item", "user"]).drop_duplicates()
    stars = rng.integers(1, 11, len(rows)) / 2
    rows["value"] = {"stars": stars, "signed": stars - 4.25, "minute": stars * 2.0**-200}[values]
    matrix = sp.csr_array((rows["value"], (rows["item"], rows["user"])))
    present, norms = abs(matrix).sign(), np.sqrt((matrix * matrix).sum(axis=1))
    shared = (present @ present.T).tocoo()
    dot = (matrix @ matrix.T)[shared.row, shared.col]
    for measure, score in {"dot": dot, "cosine": dot / (norms[shared.row] * norms[shared.col])}.items():
        pairs = pd.DataFrame({"id": shared.row, "neighbor": shared.col, "score": score})
        pairs = pairs.assign(support=shared.data.astype(int)).query("id != neighbor")
        assert_top_k(search_long(rows, k, plan, measure=measure), pairs, k)


@pytest.mark.parametrize("size", [1.7e308, 1e200, 1e-200])
def test_values_whose_squares_do_not_exist_are_refused_by_column_unless_only_ranked(size):
    rows = random_ratings(9, items=8)
    extreme = rows.assign(
        value=np.where(rows["item"] == rows["item"].max(), rows["value"] / 5 * size, rows["value"])
    )
    for measure in ("cosine", "pearson", "dot"):
        with pytest.raises(InputError, match="Column 'value' holds a value of size"):
            search_long(extreme, 3, measure=measure)
    assert_top_k(search_long(extreme, 3, measure="kendall"), long_scores(rows, "kendall"), 3)


def test_zero_and_minus_zero_are_one_user():
    rows = pd.DataFrame({"item": ["A", "B"], "user": [0.0, -0.0], "value": 1.0})
    assert a_to_b(rows)["support"] == 1
