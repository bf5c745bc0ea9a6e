import dataclasses

import numpy as np
import pandas as pd
import pytest

import simspark
from simspark.jobs.accounting import check_rows
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job


@pytest.fixture
def events(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"user": rng.integers(0, 12, 90), "item": rng.integers(0, 9, 90), "at": range(90)})
    frame = frame.assign(x=rng.integers(1, 6, 90), y=rng.random(90)).astype(float)
    frame.mask(rng.random(frame.shape) < 0.05).to_parquet(tmp_path / "events.parquet")
    pd.DataFrame({"item": [0, 1, 1, 2, 3], "shelf": list("aabba")}).to_parquet(tmp_path / "items.parquet")
    return tmp_path / "events.parquet"


@pytest.mark.slow  # every job of the quick tier passes the same check
@pytest.mark.parametrize(
    "options",
    [
        {"over": "user", "value": "x", "max_per_user": 3, "queries": "items.parquet", "where": "y > 0.1"},
        {"over": "user", "items": "items.parquet", "group": "shelf", "candidates": "items.parquet"},
        {
            "columns": "x,y",
            "repeats": "last",
            "time": "at",
            "queries": "items.parquet",
            "candidates": "items.parquet",
        },
    ],
)
def test_every_way_to_leave_out_a_row_is_counted(spark, events, monkeypatch, options):
    monkeypatch.chdir(events.parent)
    job = parse_job({"kind": "neighbors", "input": events, "output": "out", "id": "item", **options})
    assert run_job(spark, job).manifest["counts"]["rows_without_id"] > 0


def test_rows_that_do_not_add_up_stop_the_job(spark, events):
    df = spark.read.parquet(str(events))
    result = simspark.outliers(df, columns="x,y")
    result._computed.rows.update({"": 90})
    check_rows(result, {"": 90})
    with pytest.raises(RuntimeError, match="90 were computed and 89 were written"):
        check_rows(result, {"": 89})
    result.counts["scored_rows"] -= 1
    result._call = dataclasses.replace(
        result._call, input=dataclasses.replace(result._call.input, listed_rows=94)
    )
    with pytest.raises(RuntimeError, match="the files list 94 and 90 were read; 90 were read, but"):
        check_rows(result, {"": 90})
