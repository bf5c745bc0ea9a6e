import pandas as pd
import pytest

from simspark.errors import GateError
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from simspark.neighbors.inspection import inspect
from tests.brute_force import random_ratings


def test_the_report_names_items_and_churn_holds_back_a_changed_table(spark, tmp_path):
    titles = pd.DataFrame({"item": range(0, 72, 3), "name": "<script>x</script>"})
    titles.to_parquet(tmp_path / "items")
    places = {name: str(tmp_path / name) for name in ("input", "output", "items")}
    job = {"kind": "neighbors", "id": "item", "over": "user", "k": 3, "title": "name", **places}

    def night(seed, **gates):
        lone = pd.DataFrame({"item": [999, 3], "user": [999, None], "value": 1.0})
        pd.concat([random_ratings(seed), lone]).to_parquet(tmp_path / "input", index=False)
        figures = run_job(spark, parse_job(job | gates)).manifest["figures"]
        return figures, set(pd.read_parquet(tmp_path / "output").set_index(["id", "neighbor"]).index)

    figures, before = night(0, max_churn=0.1)
    assert figures == {"coverage": pytest.approx(len({pair[0] for pair in before}) / (len(before) / 3 + 1))}
    page = (tmp_path / "output/_report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "<script" not in page
    assert "share no user with another item" in page and "x&lt;/script&gt; (3)" in page
    assert "<code>--id item</code> <code>--over user</code>" in page
    assert "1</td><td>row was left out: no user" in page
    with pytest.raises(GateError, match=r"--max-churn 0\.1 failed"):
        night(1, max_churn=0.1)
    figures, after = night(1)
    assert figures["churn"] == pytest.approx(len(before - after) / len(before))


def test_churn_of_a_sample_follows_the_same_lists_on_both_nights(spark):
    table = spark.range(8000).selectExpr("id div 4 id", "id % 4 neighbor", "id % 4 + 1 `rank`", "1d score")
    changed = table.selectExpr("string(id) id", "if(neighbor = 3, 9, neighbor) neighbor", "`rank`", "score")
    before, after = inspect(table, 0.1), inspect(changed, 0.1)
    assert 600 < len(before.sample) < 1000
    assert after.churn_since(before) == 0.25
    assert before.appearances.tolist() == [2000] * 4


def test_lists_of_features_say_where_each_pair_differs(spark, tmp_path):
    pd.DataFrame({"id": [1, 2], "town": "Ames", "price": [1.0, 2.0]}).to_parquet(tmp_path / "input")
    job = {"kind": "neighbors", "id": "id", "features": {"town": "category", "price": "numeric"}}
    run_job(spark, parse_job(job | {name: str(tmp_path / name) for name in ("input", "output")}))
    page = (tmp_path / "output/_report.html").read_text()
    assert ">differ in price<" in page
    assert "<code>--feature town=category</code> <code>--feature price=numeric</code>" in page
