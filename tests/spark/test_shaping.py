"""Nested fields, keys of several columns, baskets and vectors as text give the plain table's result."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import simspark
from simspark.errors import InputError

# Joined without care, ("a,b", "c") and ("a", "b,c") would be one basket.
RECEIPTS = pa.table(
    {
        "shop": ["a,b", "a", "a", None],
        "till": ["c", "b,c", "d", "d"],
        "lines": [
            [{"sku": 1, "amount": 3.0}, {"sku": 2, "amount": 1.0}],
            [{"sku": 1, "amount": 4.0}],
            [],
            [{"sku": 2, "amount": 9.0}],
        ],
    }
)


def scores(table):
    return {(row.id, row.neighbor): row.score for row in table.collect()}


def test_baskets_of_structs_over_a_key_of_two_columns(spark):
    found = simspark.neighbors(RECEIPTS, id="Lines.SKU", over=["shop", "till"], value="lines.amount")
    assert scores(found) == pytest.approx({(1, 2): 0.6, (2, 1): 0.6})
    assert [found.counts[name] for name in ("input_rows", "rows_without_id", "rows_without_over")] == [
        5,
        1,
        1,
    ]


def test_a_session_may_be_one_row_with_arrays_of_items_and_actions(spark):
    sessions = pd.DataFrame({"session": [1], "items": [[7, 8]], "actions": [["view", "buy"]]})
    found = simspark.neighbors(sessions, id="items", over="session", action="actions", predict="buy")
    assert [row[:3] for row in found.collect()] == [(7, "view", 8)]


def test_recommend_takes_the_same_shapes(spark):
    links = pd.DataFrame({"id": [1], "neighbor": [2], "score": [0.5]})
    found = simspark.recommend(RECEIPTS, id="lines.sku", over=["shop", "till"], neighbors=links)
    assert [(row.over, row.id) for row in found.collect()] == [(r"a,b\,c", 2)]


def test_vectors_as_python_numpy_and_postgres_write_them(spark):
    texts = pd.DataFrame({"item": range(5), "v": ["[3, 4.0]", "[ 0.\n 2e0]", "{4,3}", "[]", None]})
    found = simspark.neighbors(texts[:1], id="item", vector="v", against=texts[1:])
    assert scores(found) == pytest.approx({(0, 1): 0.8, (0, 2): 0.96})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "basket.item"}, "no field 'basket.item'"),
        ({"id": "basket.items", "value": "basket.amounts"}, "differ in length"),
    ],
)
def test_a_shape_that_does_not_fit_is_named(spark, options, message):
    baskets = pa.table({"user": [1], "basket": [{"items": [1, 2], "amounts": [1.0]}]})
    with pytest.raises(InputError, match=message):
        simspark.neighbors(baskets, over="user", **options)


def test_a_saved_index_is_carried_but_not_measured(spark, tmp_path):
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), [0, 3, 4, *range(40, 46)], ["x", "y"])
    points.to_parquet(tmp_path / "a.parquet")
    df = spark.read.parquet(str(tmp_path))
    odd = simspark.outliers(df)
    assert (odd.model.columns, odd.table.columns[:3]) == (["x", "y"], df.columns)
    assert [column.name for column in simspark.stats(df).moments.columns] == ["x", "y"]
