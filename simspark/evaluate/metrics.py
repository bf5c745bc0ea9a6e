"""How well recommendations foresee held-out items."""

from itertools import chain

import numpy as np
import pandas as pd

from simspark.search.ivf.recall import NORMAL_95


def per_user(recommended: pd.DataFrame, held_out: pd.DataFrame, at: int) -> pd.DataFrame:
    """Recall, NDCG and hit rate of every user in `held_out` (over, id), from (over, id, rank) rows."""
    wanted = held_out.groupby("over").size()
    hits = recommended[recommended["rank"] <= at].merge(held_out, on=["over", "id"]).sort_values("rank")
    gains = (1 / np.log2(hits["rank"] + 1.0)).groupby(hits["over"]).agg(["size", "sum"])
    gains = gains.reindex(wanted.index, fill_value=0)
    ideal = np.cumsum(1 / np.log2(np.arange(at) + 2))[np.minimum(wanted, at) - 1]
    return pd.DataFrame(
        {"recall": gains["size"] / wanted, "ndcg": gains["sum"] / ideal, "hit_rate": gains["size"] > 0}
    )


def summary(users: pd.DataFrame) -> dict[str, float]:
    """Each metric's mean over the users, with its 95% interval."""
    figures: dict[str, float] = {}
    for name, values in users.astype(float).items():
        figures |= {key: min(1.0, max(0.0, value)) for key, value in _interval(str(name), values).items()}
    return figures


def gap(ndcg: pd.Series, best: pd.Series) -> dict[str, float]:
    """The mean difference, user by user. Its interval is far narrower than those of the two means."""
    return _interval("ndcg_gap", ndcg - best)


def _interval(name: str, values: pd.Series) -> dict[str, float]:
    mean, margin = float(values.mean()), float(NORMAL_95 * values.sem())
    return {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}


def most_popular(seen: pd.DataFrame, groups: pd.DataFrame, popular: pd.DataFrame, at: int) -> pd.DataFrame:
    """For each user in `seen` (over, id), the first items of `popular` (group, id) that they lack.

    A user is offered only the items of their `groups` (over, group), as by any neighbour table.
    """
    codes, ids = pd.factorize(popular["id"])
    rows_of, had = popular.groupby("group").indices, ids.get_indexer(seen["id"])
    names, groups_of, lists = groups["group"].tolist(), groups.groupby("over").indices, {}
    for user, own in seen.groupby("over").indices.items():
        rows = np.concatenate([rows_of[names[row]][: at + len(own)] for row in groups_of[user]])
        known = set(had[own].tolist())
        lists[user] = [code for code in dict.fromkeys(codes[np.sort(rows)].tolist()) if code not in known][
            :at
        ]
    over = np.repeat(list(lists), [len(each) for each in lists.values()])
    table = pd.DataFrame({"over": over, "id": ids.to_numpy()[[*chain.from_iterable(lists.values())]]})
    return table.assign(rank=table.groupby("over").cumcount() + 1)
