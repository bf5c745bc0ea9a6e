import numpy as np
import pandas as pd
import pytest

import simspark
from simspark import InputError
from tests.search.test_ivf import K, blobs, check, merits, small_tables_are_worth_it  # noqa: F401

MATRIX = blobs(5000).astype(np.float32)
ROWS = pd.DataFrame({"id": range(len(MATRIX)), "v": list(MATRIX), "shop": np.arange(len(MATRIX)) % 50 == 0})
KEYS = {"id": "id", "vector": "v", "k": K, "recall": 0.9}


@pytest.mark.slow
def test_a_job_states_its_recall_and_has_the_same_table_under_any_plan(spark, tmp_path):
    ROWS.to_parquet(tmp_path / "in")
    filters = {"group": "shop", "candidates": list(range(100, 5000))}
    job = {"kind": "neighbors", "input": tmp_path / "in", "output": tmp_path / "out", "group": "shop", **KEYS}
    pd.DataFrame({"id": filters["candidates"]}).to_parquet(tmp_path / "allowed")
    output = simspark.run(job | {"candidates": tmp_path / "allowed"})
    table, said = output.table.toPandas().sort_values(["id", "rank"]), output.manifest["recall"]
    shops = ROWS["shop"].to_numpy()
    allowed = (shops[:, None] == shops) & (ROWS["id"].to_numpy() >= 100)
    assert check(table, said, np.where(allowed, merits(MATRIX, "cosine"), -np.inf)) < 1
    figures = output.manifest["figures"]
    assert (
        figures["recall_interval"][0] < figures["recall"] == said["measured"] < figures["recall_interval"][1]
    )
    assert "The table is approximate" in output.report

    again = simspark.neighbors(
        spark.createDataFrame(ROWS).repartition(3), **KEYS, **filters, block_items=1500
    )
    assert sorted(again.collect()) == sorted(output.table.collect())
    assert again.recall == said


def test_a_dry_run_gives_the_approximate_plan(spark):
    assert simspark.neighbors(ROWS, **KEYS, dry_run=True).plan["kind"] == "approximate"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"measure": "manhattan"}, "--recall works with cosine, .* not manhattan"),
        ({"vector": None, "over": "shop"}, "--recall"),
        ({"vector": None, "features": {"shop": "category"}}, "--recall"),
    ],
)
def test_it_is_refused_where_it_cannot_work(spark, keys, message):
    with pytest.raises(InputError, match=message):
        simspark.neighbors(ROWS, **(KEYS | keys))
