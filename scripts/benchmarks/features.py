"""Gower against the package `gower`, and what learned embeddings are worth on King County's house sales."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

import simspark
from benchmarks.harness import OURS, Bench, case

_K = 10
_NUMBERS = [f"number{at}" for at in range(8)]
_CATEGORIES = {"category0": 2, "category1": 5, "category2": 10, "category3": 50}


@case("gower")
def gower(bench: Bench) -> None:
    """Gower top-10 of 50,000 rows x 12 features, against the package gower."""
    from gower import gower_matrix

    rows, queries = (2000, 100) if bench.small else (50_000, 1000)
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: random.normal(size=rows) for name in _NUMBERS}
        | {name: random.integers(count, size=rows) for name, count in _CATEGORIES.items()}
    )
    path, output = bench.folder / "mixed.parquet", bench.folder / "gower"
    table.reset_index(names="id").to_parquet(path, row_group_size=rows // 4)
    features = dict.fromkeys(_NUMBERS, "numeric") | dict.fromkeys(_CATEGORIES, "category")
    # Given one float array, the peer is several times faster than on a DataFrame of mixed types.
    matrix, is_category = table.to_numpy(float), table.columns.isin(_CATEGORIES)

    def ours() -> None:
        bench.job(
            kind="neighbors", input=path, output=output, id="id", features=features, measure="gower", k=_K
        )

    def peer() -> tuple[np.ndarray, np.ndarray]:
        distances = gower_matrix(matrix[:queries], matrix, cat_features=is_category)
        np.fill_diagonal(distances, np.inf)
        return distances, np.sort(np.partition(distances, _K)[:, :_K])

    def agree(_: None, theirs: tuple[np.ndarray, np.ndarray]) -> None:
        distances, smallest = theirs
        lists = pq.read_table(output, filters=[("id", "<", queries)]).to_pandas().sort_values(["id", "rank"])
        # The peer computes in float32.
        np.testing.assert_allclose(lists.score, smallest.ravel(), atol=1e-6)
        np.testing.assert_allclose(lists.score, distances[lists.id, lists.neighbor], atol=1e-6)

    title = f"Gower top-{_K}, {rows:,} x {len(features)}: our whole job, the peer in memory"
    bench.compare(title, {OURS: ours, "gower": peer}, agree, times={"gower": rows / queries})


def _houses(bench: Bench) -> pd.DataFrame:
    """The last sale of each house, by date."""
    if "king_county" not in bench.arguments:
        raise SystemExit("This case needs King County's sales: --set king_county=PATH/kc_house_data.csv")
    sales = pd.read_csv(bench.arguments["king_county"]).sort_values(["date", "id"])
    houses = sales.drop_duplicates("id", keep="last").drop(columns="date")
    return houses[::20] if bench.small else houses


def _frame(bench: Bench, name: str, table: pd.DataFrame) -> DataFrame:
    table.to_parquet(path := bench.folder / f"houses-{name}.parquet", index=False)
    return bench.spark.read.parquet(str(path))


def _lists(table: DataFrame, **options: Any) -> pd.DataFrame:
    return simspark.neighbors(table, id="id", k=_K, **options).select("id", "neighbor").toPandas()


@case("house-prices", by_default=False)
def house_prices(bench: Bench) -> None:
    """The price error of held-out houses' ten neighbours. Needs --set king_county=CSV."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    houses = _houses(bench)
    held_out = np.random.default_rng(0).random(len(houses)) < 0.2
    known, asked, prices = houses[~held_out], houses[held_out], houses.set_index("id").price
    priced, unpriced = _frame(bench, "known", known), _frame(bench, "all", houses.drop(columns="price"))
    roles = {"queries": _frame(bench, "asked", asked[["id"]]), "candidates": priced.select("id")}

    def report(method: str, guesses: pd.Series) -> None:
        truth = prices[guesses.index]
        errors = (guesses - truth).abs()
        print(f"  {method:<32}${errors.mean():>8,.0f} {(errors / truth).mean():>7.1%}", flush=True)

    def by_neighbors(table: DataFrame, **options: Any) -> pd.Series:
        lists = _lists(table, **roles, **options)
        return lists.neighbor.map(prices).groupby(lists.id).mean()

    print(f"\nMean absolute and relative error of {len(asked):,} houses' prices, from {len(known):,} others")
    report("Gower", by_neighbors(unpriced, measure="gower"))
    for network, table, label in [
        ("autoencoder", priced.drop("price"), None),
        ("predictor", priced, "price"),
    ]:
        model = simspark.embed(table, id="id", label=label).model
        embeddings = simspark.embed(unpriced, id="id", model=model).table
        for measure in ("cosine", "euclidean"):
            report(f"{network}, {measure}", by_neighbors(embeddings, vector="embedding", measure=measure))

    # For scale: what a strong model of the price alone, with no neighbours to show, makes of these columns.
    columns = houses.columns.drop(["id", "price"])
    trees = HistGradientBoostingRegressor(learning_rate=0.04, max_iter=1500, early_stopping=False)
    trees.fit(known[columns], np.log(known.price))
    report("gradient-boosted trees", pd.Series(np.exp(trees.predict(asked[columns])), asked.id))


@case("warm-start", by_default=False)
def warm_start(bench: Bench) -> None:
    """The share of neighbours kept after 5% new rows, warm against cold. Needs --set king_county=CSV."""
    houses = _houses(bench)
    before, after = (
        _frame(bench, "before", houses[: round(len(houses) / 1.05)]),
        _frame(bench, "after", houses),
    )
    print(f"\nShare of each house's {_K} neighbours by cosine that stay when the latest sales are added")
    for network, label in [("autoencoder", None), ("predictor", "price")]:
        first = simspark.embed(before, id="id", label=label)
        earlier = _lists(first.table, vector="embedding")
        nights = {
            "not retrained": {"model": first.model},
            "warm": {"label": label, "warm_start": first.model},
            "cold": {"label": label},
        }
        for start, options in nights.items():
            later = _lists(simspark.embed(after, id="id", **options).table, vector="embedding")
            print(
                f"  {network + ', ' + start:<32}{len(earlier.merge(later)) / len(earlier):>7.1%}", flush=True
            )
