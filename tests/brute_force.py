"""Neighbour tables the slow way, from SciPy and the textbook, and a comparison that allows only noise."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import distance

from simspark.search.measures import MEASURES

DISTANCES = {"euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis"}
SKIPPING = {"adjusted-cosine", "pearson", "spearman", "kendall", "kendall-a", "gamma"}


def vector_score(a, b, measure, p=2, norm_exponent=1, asymmetry=0.3, inverse=None):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if measure in ("pearson", "spearman", "kendall"):
            test = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}
            return test[measure](a, b)[0] if np.ptp(a) and np.ptp(b) else np.nan
        if measure in ("kendall-a", "gamma"):
            signs = (np.sign(a[:, None] - a) * np.sign(b[:, None] - b))[np.triu_indices(len(a), 1)]
            return signs.sum() / np.float64(len(signs) if measure == "kendall-a" else np.abs(signs).sum())
        norms = np.linalg.norm(a), np.linalg.norm(b)
        return {
            "cosine": lambda: a @ b / (norms[0] * norms[1]),
            "dot": lambda: a @ b * (norms[0] * norms[1]) ** (norm_exponent - 1),
            "asymmetric-cosine": lambda: (
                a @ b / norms[0] ** (2 * asymmetry) / norms[1] ** (2 - 2 * asymmetry)
            ),
            "jaccard": lambda: 1 - distance.jaccard(a, b) if a.any() or b.any() else np.nan,
            "matching": lambda: 1 - distance.hamming(a, b),
            "euclidean": lambda: distance.euclidean(a, b),
            "manhattan": lambda: distance.cityblock(a, b),
            "chebyshev": lambda: distance.chebyshev(a, b),
            "minkowski": lambda: distance.minkowski(a, b, p),
            "mahalanobis": lambda: distance.mahalanobis(a, b, inverse),
        }[measure.removeprefix("adjusted-").removeprefix("centered-")]()


def click_score(has, item, other, measure, tversky=(1, 0.5), popularity_exponent=0.5):
    both = has[item] & has[other]
    everyone, a, b, n = has.shape[1], has[item].sum(), has[other].sum(), both.sum()
    if measure == "llr":
        cells = np.array([[n, a - n], [b - n, everyone - a - b + n]])
        if n * everyone == a * b:
            return 0.0
        g = stats.chi2_contingency(cells, correction=False, lambda_="log-likelihood")[0]
        return g * np.sign(n * everyone - a * b)
    return {
        "cooccurrence": n,
        "confidence": n / a,
        "lift": n * everyone / (a * b),
        "jaccard": n / (a + b - n),
        "dice": 2 * n / (a + b),
        "tversky": n / (n + tversky[0] * (a - n) + tversky[1] * (b - n)),
        "rp3beta": (1 / has.sum(axis=0)[both]).sum() / a / b**popularity_exponent,
    }[measure]


CLICKS = tuple(name for name, measure in MEASURES.items() if measure.sets and "long" in measure.shapes)


def long_scores(rows, measure="cosine", missing=None, shrinkage=None, min_support=1, **parameters):
    """Every defined pair of a frame of item, user and value, with one row for each (item, user)."""
    wide = rows.pivot(index="item", columns="user", values="value")
    ids, values = wide.index, wide.to_numpy(float)
    has = ~np.isnan(values)
    skips = missing == "skip" or (missing is None and measure in SKIPPING)
    shrinkage = (100 if skips else 0) if shrinkage is None else shrinkage
    if measure in ("adjusted-cosine", "centered-cosine"):
        values = values - np.nanmean(values, axis=int(measure == "centered-cosine"), keepdims=True)
    values = np.nan_to_num(values)
    pairs = []
    for item, other in np.argwhere(has.astype(int) @ has.T >= min_support):
        both = has[item] & has[other]
        used = both if skips else slice(None)
        if measure in CLICKS:
            raw = click_score(has, item, other, measure, **parameters)
        else:
            raw = vector_score(values[item, used], values[other, used], measure, **parameters)
        pairs.append((ids[item], ids[other], raw * both.sum() / (both.sum() + shrinkage), raw, both.sum()))
    table = pd.DataFrame(pairs, columns=["id", "neighbor", "score", "raw_score", "support"]).dropna()
    return table[table["id"] != table["neighbor"]]


def vector_scores(matrix, measure, ids=None, against=None, **parameters):
    others = matrix if against is None else against
    ids = range(max(len(matrix), len(others))) if ids is None else ids
    if measure == "mahalanobis":
        parameters.setdefault("inverse", np.linalg.pinv(np.cov(others.T)))
    pairs = [
        (ids[item], ids[other], vector_score(a, b, measure, **parameters))
        for item, a in enumerate(matrix)
        for other, b in enumerate(others)
        if item != other or against is not None
    ]
    return pd.DataFrame(pairs, columns=["id", "neighbor", "score"]).dropna()


def ridge_scores(
    rows,
    pool,
    penalty,
    user_exponent=0,
    popularity_exponent=0,
    shrinkage=0,
    min_support=1,
    relative_penalty=0,
    pool_shrinkage=0,
    significance=None,
):
    """Least squares within each item's pool, with the penalty as rows below the users'."""
    table = rows.pivot(index="user", columns="item", values="value")
    has, x = table.notna().to_numpy() * 1, table.fillna(0).to_numpy()
    support, products = has.T @ has, x.T @ x
    weighted = x * has.sum(axis=1, keepdims=True) ** (-user_exponent / 2)

    def weights(target, members):
        penalties = penalty + relative_penalty * (weighted[:, members] ** 2).sum(axis=0)
        design = np.vstack([weighted[:, members], np.diag(np.sqrt(penalties))])
        solved = np.linalg.lstsq(design, np.append(weighted[:, target], np.zeros(len(members))), None)[0]
        return solved / support[target, target] ** popularity_exponent

    found = {}
    for target in range(len(support)):
        trust = support[target] / np.maximum(support[target] + pool_shrinkage, 1)
        ranked = np.argsort(-np.round(trust * products[target] / np.diag(products) ** 0.4, 9), kind="stable")
        members = [each for each in ranked if each != target and support[target, each] >= min_support][:pool]
        for member, weight in zip(members, weights(target, members), strict=True):
            found[member, target] = weight
            others = [each for each in members if each != member]
            found.setdefault((target, member), weights(member, [target, *others])[0])
    if significance is not None:  # the root of the users times the correlation is the test's statistic
        is_likelier = np.sqrt(len(has)) * np.corrcoef(has.T) > significance
        found = {pair: found[pair] for pair in found if has[:, pair[1]].mean() <= 0.25 or is_likelier[pair]}
    scores = pd.DataFrame(
        [(*table.columns[[*pair]], weight, support[pair]) for pair, weight in found.items()],
        columns=["id", "neighbor", "raw_score", "support"],
    )
    return scores.assign(score=scores["raw_score"] * scores["support"] / (scores["support"] + shrinkage))


def assert_top_k(table, scores, k, lowest_first=False):
    """The table holds the best k of all the scores, with ties to the smaller neighbour."""
    sign = 1 if lowest_first else -1
    # Rounding lets scores tie that differ only by brute force's own noise.
    noise = 1e-14 * min(1, scores["score"].abs().max())
    tied = [float(f"{sign * score:.10g}") if abs(score) > noise else 0.0 for score in scores["score"]]
    expected = scores.assign(tied=tied).sort_values(["id", "tied", "neighbor"]).groupby("id").head(k)
    expected = expected.assign(rank=expected.groupby("id").cumcount() + 1)
    table = table.sort_values(["id", "rank"])
    exact = ["id", "neighbor", "rank", *(["support"] if "support" in scores else [])]
    assert len(expected) > 0
    assert table[exact].to_numpy(object).tolist() == expected[exact].to_numpy(object).tolist()
    for name in {"score", "raw_score"} & set(scores):
        np.testing.assert_allclose(table[name], expected[name].astype(float), rtol=1e-9, atol=noise)


def random_ratings(seed, items=24, users=40, values="stars", density=0.45):
    """A long tail of items, in random row order."""
    rng = np.random.default_rng(seed)
    chance = (
        2 * density * rng.permutation(np.linspace(0.03, 1, items))[:, None] * rng.uniform(0.6, 1.4, users)
    )
    item, user = np.nonzero(rng.random((items, users)) < chance)
    value = {
        "stars": rng.integers(1, 11, len(item)) / 2,
        "signed": rng.integers(-2, 3, len(item)) * 1.0,
        "continuous": rng.normal(1, 3, len(item)),
        "tied": np.round(rng.normal(1, 3, len(item))) * 0.3,
    }[values]
    return pd.DataFrame({"item": item * 3, "user": user, "value": value}).sample(frac=1, random_state=seed)
