import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from scipy import stats

from simspark.evaluate import metrics


def test_metrics_equal_trec_eval():
    rng = np.random.default_rng(0)
    lists = {user: rng.permutation(40)[: rng.integers(1, 14)] for user in range(200)}
    wanted = {user: rng.permutation(40)[: rng.integers(1, 14)] for user in range(200)}
    recommended = pd.DataFrame(
        [(user, item, rank + 1) for user, items in lists.items() for rank, item in enumerate(items)],
        columns=["over", "id", "rank"],
    )
    held_out = pd.DataFrame(
        [(user, item) for user in wanted for item in wanted[user]], columns=["over", "id"]
    )
    judge = pytrec_eval.RelevanceEvaluator(
        {str(user): {str(item): 1 for item in items} for user, items in wanted.items()},
        {"recall.10", "ndcg_cut.10", "success.10"},
    )
    run = {
        str(user): {str(item): 99.0 - rank for rank, item in enumerate(items)}
        for user, items in lists.items()
    }
    expected = pd.DataFrame(judge.evaluate(run)).T
    found = metrics.summary(metrics.per_user(recommended, held_out, 10))
    for ours, theirs in {"recall": "recall_10", "ndcg": "ndcg_cut_10", "hit_rate": "success_10"}.items():
        interval = stats.norm.interval(0.95, expected[theirs].mean(), stats.sem(expected[theirs]))
        assert found[ours] == pytest.approx(expected[theirs].mean())
        assert (found[f"{ours}_low"], found[f"{ours}_high"]) == pytest.approx(interval)


def test_the_interval_of_a_gap_is_that_of_a_paired_test():
    rng = np.random.default_rng(0)
    best = pd.Series(rng.random(5000))
    other = best - rng.normal(0.01, 0.05, len(best))
    found, expected = metrics.gap(other, best), stats.ttest_rel(other, best).confidence_interval()
    assert (found["ndcg_gap_low"], found["ndcg_gap_high"]) == pytest.approx(tuple(expected), abs=1e-6)


def test_a_user_without_recommendations_counts_as_a_miss():
    recommended = pd.DataFrame({"over": [0], "id": ["a"], "rank": [1]})
    users = metrics.per_user(recommended, pd.DataFrame({"over": [0, 1], "id": "a"}), 5)
    assert users["recall"].tolist() == [1, 0]


def test_the_baseline_offers_the_most_popular_unseen_items_of_the_users_groups():
    seen = pd.DataFrame({"over": [0, 0, 1], "id": ["a", "c", "z"]})
    groups = pd.DataFrame({"over": [0, 0, 1], "group": ["x", "y", "y"]})
    popular = pd.DataFrame({"group": list("xxyxyy"), "id": list("abbcde")})
    offered = metrics.most_popular(seen, groups, popular, 2)
    assert offered.to_numpy().tolist() == [[0, "b", 1], [0, "d", 2], [1, "b", 1], [1, "d", 2]]
