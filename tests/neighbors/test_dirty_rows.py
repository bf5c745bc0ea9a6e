import pandas as pd
import pytest

import simspark
from simspark import InputError

USED = pd.DataFrame({"id": list("abc"), "t": 2, "x": [0, 1, 0.2], "y": [0, 0.1, 1]})
UNUSED = pd.DataFrame({"id": ["a", None, "d"], "t": [1, 2, None], "x": 1000.0, "y": 0.0})


@pytest.mark.parametrize(
    "shape",
    [
        {"columns": "x,y", "measure": "euclidean", "scale": "zscore"},
        {"features": {"x": "numeric", "y": "numeric"}, "measure": "gower"},
    ],
    ids=["columns", "features"],
)
def test_superseded_and_left_out_rows_set_no_scale(spark, shape):
    dirty = simspark.neighbors(pd.concat([USED, UNUSED]), id="id", repeats="last", time="t", **shape)
    assert sorted(dirty.collect()) == sorted(simspark.neighbors(USED, id="id", **shape).collect())


def test_scores_that_add_up_past_a_float_are_refused(spark):
    links = pd.DataFrame({"id": [1, 2], "neighbor": 3, "score": 1e308})
    with pytest.raises(InputError, match="Scale them down"):
        simspark.recommend(pd.DataFrame({"item": [1, 2], "user": 1}), id="item", over="user", neighbors=links)


def test_one_damaged_id_is_found_wherever_it_lies(spark):
    rows = pd.DataFrame({"item": ["a", "b"] * 50 + ["4.00638E+12"], "user": range(101)})
    with pytest.raises(InputError, match="lost its last digits"):
        simspark.neighbors(rows, id="item", over="user", measure="cosine")
