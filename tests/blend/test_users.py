import pandas as pd
import pytest
from click.testing import CliRunner

import simspark
from simspark.cli import main

PRODUCTS = pd.DataFrame(
    {
        "sku": [1, 2, 3, 4, 5, 6],
        "kind": ["milk", "milk", "bread", "egg", "tea", "milk"],
        "sold": [1, 2, 3, 4, 5, 6],
        "in_stock": [True, True, True, True, False, True],
    }
)
OFFERS = pd.DataFrame(
    [("ann", 1, 1), ("ann", 2, 2), ("ann", 3, 3), ("1", 1, 1), ("1", 5, 2), ("1", 4, 3)],
    columns=["over", "id", "rank"],
)


@pytest.mark.parametrize("layout", ["rows", pytest.param("lists", marks=pytest.mark.slow)])
def test_users_lists_get_caps_blocks_pins_and_a_fallback(spark, tmp_path, layout):
    tables = {
        "products": PRODUCTS,
        "offers": OFFERS,
        "blocked": pd.DataFrame({"over": ["1"], "id": [4]}),
        "pinned": pd.DataFrame({"over": ["ann"], "id": [4]}),
        "queries": pd.DataFrame({"user": ["ann", "1", "new"]}),
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    paths = {name: str(tmp_path / f"{name}.csv") for name in tables}
    files = {
        "input": paths.pop("products"),
        "neighbors": paths.pop("offers"),
        "output": str(tmp_path / "out"),
        **paths,
    }
    rules = {"cap": "kind=1", "rule": "neighbor.in_stock", "popularity": "sold", "layout": layout}
    output = simspark.run({"kind": "blend", "id": "sku", "k": 3, "title": "kind", **files, **rules})
    table = output.table if layout == "rows" else output.table.selectExpr("over", "inline(items)")
    rows = table.toPandas().sort_values(["over", "rank"])
    assert (rows["id"] + " " + rows["source"]).groupby(rows["over"]).agg(list).to_dict() == {
        "1": ["1 offers", "3 popular"],
        "ann": ["4 pinned", "1 offers", "3 offers"],
        "new": ["6 popular", "4 popular", "3 popular"],
    }
    assert output.manifest["headline"].startswith("2 of 3 users") and "user ann" in output.report
    assert "bread" in CliRunner().invoke(main.simspark, ["show", files["output"], "ann"]).stdout


def test_tables_and_options_that_do_not_suit_users_are_refused(spark):
    similar = pd.DataFrame({"id": [1], "neighbor": [2], "rank": [1]})
    for given, message in (
        ({"neighbors": {"a": OFFERS, "b": similar}}, "mixes users' lists"),
        ({"neighbors": OFFERS, "category": "kind"}, "users have none"),
        ({"neighbors": OFFERS, "rule": "item.sold > 1"}, r"catalogue as neighbor\.NAME"),
        ({"neighbors": OFFERS.assign(over=7), "queries": ["ann"]}, "no id that is a bigint"),
        ({"neighbors": OFFERS.drop(columns="rank")}, "which has: over and id"),
        ({"neighbors": similar, "queries": ["ann"]}, "--queries names users"),
        ({"neighbors": similar.assign(action="buy")}, "a list for each item and action"),
    ):
        with pytest.raises(simspark.InputError, match=message):
            simspark.blend(PRODUCTS, id="sku", **given)
