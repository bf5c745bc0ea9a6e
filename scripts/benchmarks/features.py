"""What Gower and learned embeddings are worth on King County's house sales."""

from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

import simspark
from benchmarks.harness import Bench, case

_K = 10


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


@case("house-prices")
def house_prices(bench: Bench) -> None:
    """The price error of held-out houses' ten neighbours. Needs --set king_county=CSV, and `embed`."""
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
