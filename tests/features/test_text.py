import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import simspark
from simspark.embed.model import EmbeddingModel
from simspark.features.terms import term_counts
from simspark.neighbors.options import NeighborsOptions
from simspark.search.keyed import KeyColumns
from simspark.search.mixed.scorer import FeatureScorer
from simspark.search.mixed.text import text_scorer
from simspark.search.wide import scan_wide
from tests.embed.models import untrained
from tests.features.tables import fitted
from tests.search.searching import CLUSTER, PLANS, scan_of, search_wide

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["red", "Red", "mug", "mugs", "heart", "hearth", "of", "a", "12", "чашка", "Чашки", "café", "zebra"]


def terms_by_hand(text):
    words = text.lower().replace(",", " ").split()
    return words + [f"#{f' {word} '[at : at + 3]}" for word in words for at in range(len(word))]


def titles(count, seed):
    random = np.random.default_rng(seed)
    return [", ".join(random.choice(WORDS, random.integers(6))) or None for _ in range(count)]


def tfidf(texts):
    """scikit-learn's rows, of zeros for a missing text, and their terms."""
    vectorizer = TfidfVectorizer(analyzer=terms_by_hand, sublinear_tf=True).fit(filter(None, texts))
    return vectorizer.transform([text or "" for text in texts]).toarray(), vectorizer.get_feature_names_out()


def assert_best(found, merits, k, sign=1):
    """`merits` is NaN for a pair that may not be listed. Near ties may come in either order."""
    np.fill_diagonal(merits, np.nan)
    best = -np.sort(-merits, axis=1)[:, :k]
    np.testing.assert_allclose(sign * found["score"], best[~np.isnan(best)], atol=1e-10)
    np.testing.assert_allclose(sign * found["score"], merits[found["id"], found["neighbor"]], atol=1e-10)


def assert_shared_words(listed, products, terms):
    shared = {term: each for term, each in zip(terms, products, strict=True) if each and term[0] != "#"}
    assert [shared[word] for word in listed] == pytest.approx(sorted(shared.values(), reverse=True)[:5])
    assert len(set(listed)) == len(listed)


def under_every_plan(table, features, scorer_of, keys=("id",), **options):
    options = NeighborsOptions.parse({"id": "id", "features": features, "k": 4, **options})
    scorer = scorer_of(fitted(table, features), options)
    read = scan_wide(
        scan_of(table), KeyColumns({key: key for key in keys}), list(features), None, False, CLUSTER
    )
    first, *others = (search_wide(read, scorer, options, plan) for plan in PLANS)
    assert all(pa.table(other) == pa.table(first) for other in others)
    return first


@pytest.mark.parametrize(
    ("text", "words", "grams"),
    [
        ("Straße, STRASSE", ["strasse"] * 2, None),
        ("\uff34-shirt\u00a0x2!", ["t", "shirt", "x2"], None),
        ("हिन्दी किताब", ["हिन्दी", "किताब"], None),
        ("cafe\u0301", ["café"], [" ca", "caf", "afé", "fé "]),
        ("红茶杯xl", ["红茶", "茶杯", "xl"], ["红", "茶", "杯", " xl", "xl "]),
        (" -- ", [], []),
    ],
)
def test_terms_in_any_script(text, words, grams):
    counts, terms = term_counts(pa.array([None, text]))
    found = sorted(np.repeat(terms.to_pylist(), counts.toarray()[1]))
    assert [term for term in found if term[0] != "#"] == sorted(words)
    assert grams is None or [term[1:] for term in found if term[0] == "#"] == sorted(grams)


@given(st.lists(st.none() | st.text(max_size=12), min_size=1, max_size=6))
def test_any_text_is_missing_or_a_vector_of_length_1(texts):
    table = pa.table({"title": pa.array(texts, pa.string())})
    rows = fitted(table, {"title": "text"}).encode(table)
    assert rows.members.power(2).sum(axis=1) == pytest.approx(1.0 * ~np.isnan(rows.numbers[:, 0]))


@pytest.mark.parametrize("groups", [1, 3])
def test_text_alone_is_the_cosine_of_scikit_learn_with_the_shared_words(groups):
    texts, shops = titles(120, 0), np.arange(120) % groups
    table = pa.table({"id": range(120), "group": shops, "title": texts})
    found = under_every_plan(table, {"title": "text"}, text_scorer, ("group", "id")[groups == 1 :])
    rows, terms = tfidf(texts)
    cosines = rows @ rows.T * np.equal.outer(shops, shops)
    assert_best(found, np.where(cosines > 0, cosines, np.nan), 4)
    for pair in found.itertuples():
        assert_shared_words(pair.reasons, rows[pair.id] * rows[pair.neighbor], terms)


@pytest.mark.parametrize(("measure", "power"), [("gower", 1), ("rmse", 2)])
def test_texts_among_other_features(measure, power):
    count, features = 700, {"title": "text,weight=2", "tags": "set", "price": "numeric", "note": "text"}
    texts, prices = {"title": titles(count, 1), "note": titles(count, 2)}, np.linspace(0, 1, count)
    table = pa.table({"id": range(count), "price": prices, "tags": ["a|b", "b"] * (count // 2), **texts})
    found = under_every_plan(
        table, features, lambda encoding, _: FeatureScorer(measure, encoding), measure=measure
    )
    odd, vectors = np.arange(count) % 2, {name: tfidf(cells) for name, cells in texts.items()}
    parts = [np.abs(np.subtract.outer(prices, prices)), np.not_equal.outer(odd, odd) / 2]
    for rows, _ in (vectors["title"], vectors["title"], vectors["note"]):
        parts.append(np.where(np.outer(rows.any(axis=1), rows.any(axis=1)), 1 - rows @ rows.T, np.nan))
    assert_best(found, -(np.nanmean(np.abs(parts) ** power, axis=0) ** (1 / power)), 4, -1)
    for pair in found[:200].itertuples():
        words = {reason["feature"]: reason["words"] for reason in pair.reasons}
        assert words["price"] is None and words["tags"] is None
        for name, (rows, terms) in vectors.items():
            assert_shared_words(words[name], rows[pair.id] * rows[pair.neighbor], terms)


@pytest.mark.slow
def test_named_pairs_of_two_weighted_texts(spark):
    texts = {
        "title": ["red mug", "Red mugs", "zebra", None],
        "note": ["a heart", "hearth of a mug", "12", "heart"],
    }
    features, pairs = {"title": "text,weight=3", "note": "text"}, [(0, 1), (0, 2), (0, 3)]
    found = simspark.neighbors(pa.table({"id": range(4), **texts}), id="id", features=features, pairs=pairs)
    title, note = (rows @ rows[0] for rows, _ in map(tfidf, texts.values()))
    assert [(row.score, row.reasons) for row in found.orderBy("neighbor").collect()] == [
        (pytest.approx(0.75 * title[1] + 0.25 * note[1]), ["red", "a"]),
        (0, []),
        (pytest.approx(0.5 * note[3]), ["heart"]),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"id": "numeric"}])
def test_the_report_gives_the_shared_words(spark, tmp_path, more):
    table = pa.table({"id": range(3), "title": ["Red mug", "a red <b>heart", "zebra"]})
    lists = simspark.neighbors(table, id="id", features={"title": "text", **more})
    assert "share red" in simspark.publish(lists, tmp_path / "out").report


def test_a_network_takes_texts_and_keeps_their_weights():
    table = pa.table({"title": titles(30, 3), "price": range(30)})
    model = untrained(table, {"title": "text", "price": "numeric"}, ["price"])
    read = EmbeddingModel.read(model.files().__getitem__, "it").without_labels()
    np.testing.assert_array_equal(read.embed(table), model.without_labels().embed(table))
    upper, lower, other = read.embed(pa.table({"title": ["RED MUG", "red mug", "an unseen heart"]}))
    assert (upper == lower).all() and np.isfinite(other).all() and (other != lower).any()


@pytest.mark.slow
def test_a_sentence_model_alone_and_among_other_features(spark):
    library = pytest.importorskip("sentence_transformers")
    texts = ["sofa", "couch", "coffee cup", "tea mug", "umbrella", "rain parasol", "sofa", None]
    table, text = pa.table({"id": range(8), "title": texts, "price": range(8)}), f"text,model={MODEL}"
    vectors = library.SentenceTransformer(MODEL).encode(texts[:-1], normalize_embeddings=True)
    cosines = vectors @ vectors.T

    alone = simspark.neighbors(table, id="id", features={"title": text}, k=1).orderBy("id").toPandas()
    assert alone["neighbor"][2:].tolist() == [3, 2, 5, 4, 0] and alone["neighbor"][1] in (0, 6)
    np.testing.assert_allclose(alone["score"], cosines[alone["id"], alone["neighbor"]], atol=1e-5)

    features = {"meaning": f"{text},column=title", "title": "text", "price": "numeric"}
    for row in simspark.neighbors(table, id="id", features=features, k=7).collect():
        distance = next(reason.distance for reason in row.reasons if reason.feature == "meaning")
        expected = None if 7 in (row.id, row.neighbor) else (1 - cosines[row.id, row.neighbor]) / 2
        assert distance == pytest.approx(expected, abs=1e-5)

    def loads(batches):
        from simspark.features.sentences import sentence_model

        list(batches)
        yield pa.record_batch({"loads": [sentence_model.cache_info().misses]})

    assert (
        max(row.loads for row in spark.range(12, numPartitions=12).mapInArrow(loads, "loads long").collect())
        == 1
    )


@pytest.mark.slow
def test_a_folder_without_a_model_is_refused(spark, tmp_path):
    pytest.importorskip("sentence_transformers")
    with pytest.raises(simspark.InputError, match="Cannot load the text model"):
        simspark.neighbors(
            pa.table({"id": [1], "t": ["a"]}), id="id", features={"t": f"text,model={tmp_path}"}
        )
