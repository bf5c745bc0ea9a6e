"""How well blended lists serve products without sales."""

import datetime
import runpy
import tomllib
from pathlib import Path

import numpy as np

import simspark
from benchmarks.harness import Bench, case

_ROOT = Path(__file__).parents[2]


@case("cold-start")
def cold_start(bench: Bench) -> None:
    """conf/shop.toml without the sales of a tenth of the products. Needs --set online_retail=FOLDER."""
    example = runpy.run_path(str(_ROOT / "conf/shop/products.py"))
    sales = example["read_sales"](Path(bench.arguments["online_retail"]))
    products, baskets = example["catalogue"](sales), sales.groupby("InvoiceNo")["StockCode"].agg(set)
    baskets = baskets[baskets.map(len) > 1]
    (folder := bench.folder / "cold-start").mkdir(exist_ok=True)
    jobs = (_ROOT / "conf/shop.toml").read_text().replace('"lake/shop', f'"{folder}')
    together, alike, lists = tomllib.loads(jobs.replace('"conf/', f'"{_ROOT}/conf/'))["job"]
    lists |= {"layout": "rows", "max_churn": None}
    for seed in (2, 3, 4):  # the example's min_score was chosen with seeds 0 and 1
        hidden = set(products["StockCode"].sample(frac=0.1, random_state=seed))
        sales[~sales["StockCode"].isin(hidden)].to_parquet(together["input"])
        sold = products["sold"].mask(products["StockCode"].isin(hidden), 0)
        products.assign(sold=sold).to_parquet(lists["input"])
        for job in (together, alike):
            simspark.run(job, date=datetime.date(2011, 2, 1))
        print(f"\nSeed {seed}: {len(hidden):,} of {len(products):,} products have no sales")
        for name, tables in (("blended", lists["neighbors"]), ("popular alone", lists["neighbors"][:1])):
            output = simspark.run(lists | {"neighbors": tables})
            listed = output.table.toPandas().groupby("id")["neighbor"].agg(set)
            hits, sizes = np.transpose(
                [(len(listed[item] & basket), len(basket)) for basket in baskets for item in basket & hidden]
            )
            chances = hits / (sizes - 1)  # that another product of the invoice, drawn at random, is listed
            print(
                f"  {name:<14} hit rate by invoice {np.average(chances, weights=1 / sizes):.4f}, "
                f"by invoice line {chances.mean():.4f}; {output.counts['full']:,} full lists"
            )
