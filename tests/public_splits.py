"""The commands of the manual's quality table, each on its public split, for tests and the benchmark."""

import numpy as np
import pandas as pd

import simspark


def _offers(folder, training, histories, both, neighbors, recommend):
    table = {
        "kind": "neighbors",
        "input": str(training),
        "output": str(folder / "similar"),
        **both,
        **neighbors,
    }
    simspark.run(table)
    lists = {
        "kind": "recommend",
        "input": str(histories),
        "output": str(folder / "offers"),
        **both,
        **recommend,
    }
    return simspark.run(lists | {"neighbors": table["output"]}).table.select("over", "id", "rank").toPandas()


def _figures(offers, answers, at):
    answers = answers.set_axis(["over", "id"], axis=1).drop_duplicates()
    hits, wanted = offers[offers["rank"] <= at].merge(answers), answers.groupby("over").size()
    ideal = np.cumsum(1 / np.log2(np.arange(at) + 2))[np.minimum(wanted[hits["over"]], at) - 1]
    sums = {
        "hits": len(hits),
        "recall": (1 / wanted[hits["over"]]).sum(),
        "mrr": (1 / hits.groupby("over")["rank"].min()).sum(),
        "ndcg": (1 / np.log2(hits["rank"] + 1) / ideal).sum(),
    }
    return {name: float(total / len(wanted)) for name, total in sums.items()}


def gowalla(data, folder):
    """train.parquet and test.parquet have the columns user and item."""
    log = data / "train.parquet"
    offers = _offers(folder, log, log, {"id": "item", "over": "user"}, {"k": 100}, {})
    return _figures(offers, pd.read_parquet(data / "test.parquet"), 20)


def diginetica(data, folder):
    """train.parquet has session, step and item; test.parquet has case, the array seen, and next."""
    cases = pd.read_parquet(data / "test.parquet")
    seen = cases.explode("seen")
    histories = {
        "session": seen["case"],
        "step": seen.groupby("case").cumcount(),
        "item": seen["seen"].astype(int),
    }
    pd.DataFrame(histories).to_parquet(path := folder / "cases.parquet", index=False)
    both = {"id": "item", "over": "session", "time": "step"}
    offers = _offers(
        folder, data / "train.parquet", path, both, {"measure": "next", "k": 100}, {"include_seen": True}
    )
    return _figures(offers, cases[["case", "next"]], 20)


def taobao(data, folder):
    """train.parquet has user, item and action; test.parquet has user and item."""
    log, both = data / "train.parquet", {"id": "item", "over": "user", "action": "action", "predict": "buy"}
    return _figures(_offers(folder, log, log, both, {}, {}), pd.read_parquet(data / "test.parquet"), 10)


def grocer(data, folder):
    """Complete Journey's transactions.parquet, whose last 14 days are the test."""
    names = {"household_id": "over", "product_id": "id", "transaction_timestamp": "time"}
    rows = pd.read_parquet(data / "transactions.parquet", columns=list(names)).rename(columns=names)
    is_known = rows["time"] < rows["time"].max() - pd.Timedelta(days=14)
    (known := rows[is_known]).to_parquet(log := folder / "known.parquet", index=False)
    answers = rows[~is_known & rows["over"].isin(known["over"])][["over", "id"]]
    own = (
        known.groupby(["over", "id"])["time"]
        .agg(["size", "max"])
        .sort_values(["size", "max"], ascending=False)
    )
    own = own.reset_index().assign(rank=lambda pairs: pairs.groupby("over").cumcount() + 1)
    offers = _offers(folder, log, log, {name: name for name in names.values()}, {}, {"include_seen": True})
    return {
        name: _figures(lists, answers, 10)["hits"] / 10 for name, lists in (("ours", offers), ("own", own))
    }
