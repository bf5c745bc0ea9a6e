"""python conf/shop/products.py lake/shop/sales lake/shop/products.parquet

Online Retail has no catalogue, so this makes one from its invoice lines.
"""

import sys
from pathlib import Path

import pandas as pd


def read_sales(folder: Path) -> pd.DataFrame:
    """Without returns and stock corrections."""
    text = {"InvoiceNo": str, "StockCode": str}
    lines = pd.concat(pd.read_csv(file, dtype=text) for file in sorted(folder.glob("*.csv")))
    return lines.query("Quantity > 0 and UnitPrice > 0")


def catalogue(sales: pd.DataFrame) -> pd.DataFrame:
    products = sales.groupby("StockCode").agg(
        description=("Description", "last"), price=("UnitPrice", "median"), sold=("InvoiceNo", "nunique")
    )
    # The colours and sizes of one article share the first five characters of their codes.
    return products.assign(article=products.index.str[:5]).reset_index()


if __name__ == "__main__":
    catalogue(read_sales(Path(sys.argv[1]))).to_parquet(sys.argv[2])
