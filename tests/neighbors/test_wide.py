import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors
from scipy import stats

import simspark
from simspark import InputError
from tests.brute_force import assert_top_k, vector_scores

MATRIX = np.random.default_rng(0).lognormal(size=(30, 3)) * [1, 1e3, 1e-3]
COLUMNS = {"id": "id", "columns": "a,b,c"}


def table_of(spark, matrix, **more):
    return spark.createDataFrame(
        pd.DataFrame(matrix, columns=list("abc")).assign(id=range(len(matrix)), **more)
    )


@pytest.mark.parametrize(
    ("scale", "scaled"),
    [
        ("minmax", (MATRIX - MATRIX.min(axis=0)) / np.ptp(MATRIX, axis=0)),
        ("zscore", stats.zscore(MATRIX, ddof=1)),
        ("log", np.log1p(MATRIX)),
    ],
)
def test_scales_are_fitted_on_the_whole_table(spark, scale, scaled):
    table = simspark.neighbors(table_of(spark, MATRIX), **COLUMNS, measure="manhattan", scale=scale, k=3)
    assert_top_k(table.toPandas(), vector_scores(scaled, "manhattan"), 3, lowest_first=True)


@pytest.mark.slow
def test_mahalanobis_has_the_same_bits_under_any_plan_and_takes_a_model(spark):
    df, options = table_of(spark, MATRIX), COLUMNS | {"measure": "mahalanobis", "k": 3}
    table = simspark.neighbors(df.coalesce(1), **options)
    assert_df_equality(
        table, simspark.neighbors(df.repartition(3), **options, block_items=11), ignore_row_order=True
    )
    assert_top_k(table.toPandas(), vector_scores(stats.zscore(MATRIX), "mahalanobis"), 3, lowest_first=True)

    model = simspark.outliers(table_of(spark, MATRIX[:12]), id="id", method="classical").model
    expected = vector_scores(MATRIX, "mahalanobis", inverse=np.linalg.inv(np.cov(MATRIX[:12].T)))
    assert_top_k(simspark.neighbors(df, **options, model=model).toPandas(), expected, 3, lowest_first=True)


@pytest.mark.parametrize("block_items", [None, 12])
def test_against_matches_one_table_to_another_within_groups(spark, block_items):
    mine = table_of(spark, MATRIX[:8], shop=[0, 1] * 4)
    others = table_of(spark, MATRIX[8:], shop=[0, 1] * 11).selectExpr(
        "a", "b", "c", "shop", "string(id + 10) id"
    )
    table = simspark.neighbors(mine, **COLUMNS, against=others, group="shop", k=2, block_items=block_items)
    scores = vector_scores(MATRIX[:8], "cosine", against=MATRIX[8:]).query("id % 2 == neighbor % 2")
    assert_top_k(table.toPandas(), scores.assign(neighbor=(scores["neighbor"] + 10).astype(str)), 2)


@pytest.mark.slow
@pytest.mark.parametrize("length", [5, 2_000_000_000])
def test_mllib_vectors_may_be_dense_or_sparse(spark, length):
    matrix = np.random.default_rng(1).normal(size=(12, 5)) * (np.random.default_rng(2).random((12, 5)) < 0.4)
    cells = [
        Vectors.sparse(length, {at * (length // 5): v for at, v in enumerate(row) if v}) for row in matrix
    ]
    if length == 5:
        cells[3] = Vectors.dense(matrix[3])
    df = spark.createDataFrame([*enumerate(cells), (99, None)], ["id", "v"])
    table = simspark.neighbors(df, id="id", vector="v", measure="euclidean", k=4).toPandas()
    assert_top_k(table, vector_scores(matrix, "euclidean"), 4, lowest_first=True)


def test_the_latest_row_of_an_id_is_used_and_incomplete_rows_are_counted(spark):
    rows = [
        ("a", [9.0, 9.0], 1),
        ("a", [0.0, 0.0], 2),
        ("b", [3.0, 4.0], 1),
        ("c", [1.0, None], 1),
        ("d", None, 1),
    ]
    df = spark.createDataFrame(rows, "id string, v array<float>, day int")
    options = {"id": "id", "vector": "v", "measure": "euclidean"}
    found = simspark.neighbors(df, **options, repeats="last", time="day")
    assert sorted(map(tuple, found.collect())) == [("a", "b", 1, 5.0), ("b", "a", 1, 5.0)]
    assert (found.counts["repeats_merged"], found.counts["rows_without_numbers"]) == (1, 2)
    with pytest.raises(InputError, match=r"id 'a' is on more than one row.*--repeats last --time"):
        simspark.neighbors(df, **options)


def test_a_vector_of_the_wrong_length_is_named(spark):
    df = spark.createDataFrame([("odd", [1.0]), ("b", [1.0, 2.0]), ("c", [2.0, 1.0])], ["sku", "v"])
    with pytest.raises(InputError, match="The vector of sku 'odd' has length 1, but 2 others"):
        simspark.neighbors(df, id="sku", vector="v")


def test_an_item_takes_part_in_each_of_its_groups(spark):
    items = spark.createDataFrame([(0, "x"), (1, "x"), (0, "y"), (2, "y")], ["id", "shelf"])
    options = {"group": "shelf", "items": items, "measure": "manhattan", "scale": "zscore"}
    rows = sorted(simspark.neighbors(table_of(spark, MATRIX[:3]), **COLUMNS, **options).collect())
    assert [row[:3] for row in rows] == [("x", 0, 1), ("x", 1, 0), ("y", 0, 2), ("y", 2, 0)]
    scaled = stats.zscore(MATRIX[:3], ddof=1)  # each item counts once
    assert rows[0].score == pytest.approx(abs(scaled[0] - scaled[1]).sum())


def test_zero_and_minus_zero_are_one_group(spark):
    table = simspark.neighbors(table_of(spark, MATRIX[:2], shop=[0.0, -0.0]), **COLUMNS, group="shop")
    assert sorted(row[:3] for row in table.collect()) == [(0, 0, 1), (0, 1, 0)]


def test_a_fraction_is_no_whole_id(spark):
    queries = spark.createDataFrame([(7.5,), (8.0,)], ["id"])
    table = simspark.neighbors(table_of(spark, MATRIX), **COLUMNS, queries=queries, k=1)
    assert [row.id for row in table.collect()] == [8]


def test_a_pair_that_cannot_be_an_id_is_named(spark):
    pairs = spark.createDataFrame([("abc", "1")], ["id", "neighbor"])
    with pytest.raises(InputError, match="holds 'abc', but the ids are bigint"):
        simspark.neighbors(table_of(spark, MATRIX), **COLUMNS, pairs=pairs)


def test_named_pairs(spark):
    pairs = spark.createDataFrame([(0, 1), (2, 2)], ["left", "right"])
    table = simspark.neighbors(table_of(spark, MATRIX), **COLUMNS, measure="chebyshev", pairs=pairs)
    assert sorted(map(tuple, table.collect())) == [
        (0, 1, pytest.approx(abs(MATRIX[0] - MATRIX[1]).max())),
        (2, 2, 0),
    ]


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (MATRIX[:, 1] * 1e-200, {"measure": "mahalanobis"}),
        (MATRIX[:, 1] * 1e200, {"measure": "mahalanobis"}),
        (np.append(MATRIX[1:, 1], -3.4028235e38), {"scale": "zscore"}),
    ],
)
def test_a_column_that_cannot_be_scaled_is_refused(spark, column, options):
    with pytest.raises(InputError, match="Column 'b'"):
        simspark.neighbors(table_of(spark, MATRIX, b=column), **COLUMNS, **options)
