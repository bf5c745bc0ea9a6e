import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import simspark
from simspark.blend import offers, picking
from simspark.blend.lists import _whole_items, settle
from simspark.blend.options import BlendOptions
from simspark.cli import main

RULE = "neighbor.`In Stock` and neighbor.price <= 2 * item.price"
K = 5


def shop(size=60):
    random = np.random.default_rng(3)
    ids = [f"{number:03d}" for number in range(size)]
    products = pd.DataFrame(
        {
            "sku": ids,
            "name": [f"<b>=item {number}" for number in range(size)],
            "price": [None, *random.lognormal(2, 1, size - 1).round(2)],
            "In Stock": random.random(size) < 0.7,
            "brand": random.choice([*"abcd", None], size),
            "aisle": random.choice([*"xyz", None], size, p=[0.6, 0.25, 0.05, 0.1]),
            "sold": [*random.integers(20, size=size - 1), np.nan],
        }
    )

    def table(share):
        rows = [
            (item, neighbor, rank, random.random(), random.integers(1, 4))
            for item in random.choice([*ids, "gone"], int(share * size), replace=False)
            for rank, neighbor in enumerate(random.choice([*ids, "gone"], random.integers(1, 9), False), 1)
        ]
        rows = pd.DataFrame(rows, columns=["id", "neighbor", "rank", "score", "support"])
        return rows.sample(frac=1, random_state=0)

    return products, {"together": table(0.6), "alike": table(0.8).drop(columns="support")}


def by_hand(products, tables, pinned, blocked):
    """The manual's description, an item at a time."""
    rows, known = [], {row["sku"]: row for row in products.to_dict("records")}
    popular = products.sort_values(["sold", "sku"], ascending=[False, True])
    for item, own in known.items():
        offered = [(other, None, "pinned") for pin, other in pinned if pin == item]
        for name, table in tables.items():
            listed = table[(table["id"] == item) & (table.get("support", 2) >= 2)].sort_values("rank")
            offered += [(row.neighbor, row.score, name) for row in listed.itertuples()]
        offered += [(other, None, "category") for other in popular[popular["aisle"] == own["aisle"]]["sku"]]
        offered += [(other, None, "popular") for other in popular["sku"]]
        taken = []
        for other, score, source in offered:
            its = known.get(other)
            if its is None or other in (item, *taken) or {(item, other), ("*", other)} & set(blocked):
                continue
            is_capped = its["brand"] and sum(known[each]["brand"] == its["brand"] for each in taken) == 2
            if its["In Stock"] and its["price"] <= 2 * own["price"] and not is_capped and len(taken) < K:
                taken.append(other)
                rows.append((item, other, len(taken), score, source))
    return rows


@pytest.mark.slow
def test_lists_follow_the_sources_and_every_rule(spark, monkeypatch):
    monkeypatch.setattr(offers, "BAND_PAIRS", (1, 1, 1))  # bands of 10, 20 and 40 items
    products, tables = shop()
    dear = products.sort_values("price")["sku"].iloc[-2]
    stocked, sold_out = (
        list(products[(products["In Stock"] == is_in) & (products["price"] < 20)]["sku"])
        for is_in in (True, False)
    )
    pinned = [(dear, stocked[5]), (dear, sold_out[0]), (dear, stocked[2]), (dear, "gone"), ("gone", dear)]
    pinned += [(dear, stocked[5]), (dear, stocked[0])]
    blocked = [("*", stocked[0]), *tables["together"][["id", "neighbor"]][:20].itertuples(False, None)]
    lists = simspark.blend(
        products,
        id="sku",
        neighbors=tables,
        k=K,
        popularity="sold",
        category="aisle",
        rule=RULE,
        cap="brand=2",
        min_support=2,
        pinned=pinned,
        blocked=[*blocked, ("7", "008")],
    )
    expected = by_hand(products, tables, pinned, blocked)
    assert [tuple(row) for row in lists.orderBy("id", "rank").collect()] == expected
    sources = pd.Series([row[4] for row in expected]).value_counts().to_dict()
    assert {name: own["listed"] for name, own in lists._computed.details["sources"].items()} == sources
    assert len(sources) == 5
    full = sum(row[2] == K for row in expected)
    assert (lists.counts["full"], lists.counts["listed"]) == (full, len({row[0] for row in expected}))
    assert [(pin["row"], pin["reason"]) for pin in lists._computed.details["pins_not_honoured"]] == [
        (2, "the pair fails --rule"),
        (4, "the neighbour is not in the catalogue"),
        (5, "the item is not in the catalogue"),
        (7, "the pair is blocked"),
    ]
    for part in ("Row 2 of --pinned", "'7' is not in the catalogue"):
        assert part in " ".join(lists.warnings)


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, (range(3), range(8), [picking.OPEN] * 3 + [picking.BLOCKED]))),
        min_size=1,
        max_size=40,
    ),
    st.integers(1, 5),
    st.integers(1, 3),
    st.randoms(),
)
def test_offers_are_settled_in_their_order_however_they_arrive(drawn, k, cap, random):
    rows = [
        {"item": item, "neighbor": key, "value": key % 3, "place": place, "outcome": outcome}
        for place, (item, key, outcome) in enumerate(drawn)
    ]
    expected = {item: [] for item in range(3)}
    for row in rows:
        taken = expected[row["item"]]
        is_capped = row["value"] and sum(key % 3 == row["value"] for key in taken) == cap
        if (
            row["outcome"] == picking.OPEN
            and row["neighbor"] not in taken
            and len(taken) < k
            and not is_capped
        ):
            taken.append(row["neighbor"])
    random.shuffle(rows)
    offered = pa.array(rows)
    order, outcomes = settle(offered.field("item").to_numpy(), offered, k, cap)
    taken = [(rows[at]["item"], rows[at]["neighbor"]) for at in order[outcomes == picking.TAKEN]]
    assert taken == [(item, key) for item, keys in expected.items() for key in keys]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12).map(sorted), st.integers(1, 4))
def test_no_item_is_split_between_batches(ids, size):
    batches = [each["id"].to_pylist() for each in _whole_items(pa.table({"id": ids}).to_batches(size))]
    assert [item for each in batches for item in each] == ids
    assert sum(len(set(each)) for each in batches) == len(set(ids))


@pytest.mark.slow
def test_tied_ranks_are_settled_by_id_even_after_the_executors_lose_their_rows(spark):
    table = pa.table({"id": [1.0] * 3, "neighbor": [3.0, None, 2.0], "rank": [1] * 3})
    products = pa.table({"sku": [1.0, 2.0, 3.0, np.nan]})
    lists = simspark.blend(products, id="sku", neighbors=table, k=1, pinned=[(3.0, 1.0)])
    kept = list(spark.sparkContext._jsc.getPersistentRDDs().values())
    assert kept
    for rows in kept:
        rows.unpersist(True)
    assert sorted(row[:2] for row in lists.collect()) == [(1, 2), (2, 3), (3, 1)]


@pytest.fixture
def job(spark, tmp_path):
    pd.DataFrame({"sku": [1, 2, 3, 4], "name": ["=one", "<i>two", "three", "four"]}).to_parquet(
        tmp_path / "items"
    )
    (tmp_path / "together.csv").write_text("id,neighbor,rank,score\n1,3,2,.5\n1,2,1,.9\n2,3,1,.4\n4,3,1,.1\n")
    return {
        "kind": "blend",
        "input": tmp_path / "items",
        "output": tmp_path / "lists",
        "id": "sku",
        "neighbors": [str(tmp_path / "together.csv")],
        "k": 2,
        "title": "name",
    }


def test_a_job_publishes_either_layout_and_its_gates_compare_them(job, tmp_path):
    first = simspark.run(job | {"layout": "lists", "columns": "name"})
    found = {row.id: (row.name, [tuple(each) for each in row.neighbors]) for row in first.table.collect()}
    # Item 3 is in the most lists, and item 2 in the next most.
    assert found[4] == ("four", [(3, 1, 0.1, "together", "three"), (2, 2, None, "popular", "<i>two")])
    assert [[entry[0] for entry in found[item][1]] for item in (1, 2, 3)] == [[2, 3], [3, 1], [2, 1]]
    assert "&lt;i&gt;two" in first.report and "62.5%" not in first.report and "50%" in first.report
    shown = CliRunner().invoke(main.simspark, ["show", str(job["output"]), "fou"]).stdout
    assert "Neighbours of four (4)" in shown and re.search(r"2\s+2\s+<i>two\s+popular", shown)

    (tmp_path / "blocked.csv").write_text("\ufeffID;Neighbor;why\r\n*;3;postage\r\n;;\r\n", newline="")
    with pytest.raises(simspark.GateError, match=r"37.50% of the neighbours changed"):
        simspark.run(job | {"blocked": tmp_path / "blocked.csv", "max_churn": 0.3})
    assert json.loads((tmp_path / "lists/_manifest.json").read_text()) == first.manifest


def test_every_mistake_in_a_rule_table_is_named_by_its_row(job, tmp_path):
    (tmp_path / "pins.csv").write_text("id,neighbor,rank\n1,2,1\n1,,2\n2,two,1\n3,3,\n*,1,1\n4,1,first\n")
    with pytest.raises(simspark.InputError) as error:
        simspark.run(job | {"pinned": tmp_path / "pins.csv"})
    faults = (
        "has no neighbor",
        "no bigint",
        "to itself",
        "only the id column of --blocked",
        "no whole number",
    )
    for row, (line, fault) in enumerate(zip(str(error.value).splitlines(), faults, strict=True), 2):
        assert line.startswith(f"Row {row} of --pinned") and fault in line


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rule": "price > 1"}, "item.NAME or neighbor.NAME"),
        ({"rule": "1 / (item.sold - neighbor.sold) > 0"}, "try_divide"),
        ({"rule": "item.name > 3"}, "try_cast"),
        ({"min_support": 2}, "needs a support column"),
        ({"id": "aisle"}, "aisle 'x' is on more than one row"),
        ({"popularity": "name"}, "holds text"),
        ({"neighbors": {"mine": [("a", "b")]}}, "'rank' is not in --neighbors mine"),
        ({"cap": "brand"}, "such as brand=2"),
        ({"columns": "name,rank"}, "two columns named 'rank'"),
        ({"neighbors": ["a/popular"]}, "blend's own"),
        ({"neighbors": ["a/x", "b/x"]}, "NAME=TABLE"),
    ],
)
def test_mistakes(spark, change, message):
    products, tables = shop()
    with pytest.raises(simspark.InputError, match=message):
        simspark.blend(products, **{"id": "sku", "neighbors": tables["alike"]} | change)


def test_sources_are_called_after_their_folders():
    paths = [
        "lake/together/{date}",
        "s3a://lake/alike/day=2025-01-31",
        "mine=a/b",
        "table:shop",
        "v.csv",
        "2025",
    ]
    named = BlendOptions.parse({"id": "sku", "neighbors": paths}).neighbors
    assert list(named) == ["together", "alike", "mine", "shop", "v", "table_6"]
    assert named["mine"] == "a/b"


def test_a_table_with_other_ids_than_the_catalogues_is_refused(spark):
    products, tables = shop(8)
    other = tables["alike"].assign(id=lambda rows: "x" + rows.id, neighbor=lambda rows: "x" + rows.neighbor)
    with pytest.raises(simspark.InputError, match="--neighbors other has no item of the catalogue"):
        simspark.blend(products, id="sku", neighbors={"other": other}, k=2)
