"""What a notebook can do: tables in memory, results that show themselves, and run, publish and load."""

import inspect
import pydoc
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import simspark
from simspark.jobs.registry import COMMANDS

POINTS = {"id": "name", "columns": ["x", "y"], "measure": "euclidean", "k": 1}


@pytest.fixture
def points(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = np.random.default_rng(0).normal(size=(40, 2))
    return pd.DataFrame(cells, columns=["x", "y"]).assign(name=[f"<i>{n:02}" for n in range(40)])


def nearest(points):
    distances = cdist(points[["x", "y"]], points[["x", "y"]]) + np.diag([np.inf] * len(points))
    return dict(zip(points["name"], points["name"].to_numpy()[distances.argmin(axis=1)], strict=True))


def pairs(table):
    return {row.id: row.neighbor for row in table.collect()}


@pytest.mark.parametrize("name", COMMANDS)
def test_dir_and_help_know_every_function_and_option(name):
    function = getattr(simspark, name)
    assert name in dir(simspark)
    assert set(inspect.signature(function).parameters) == {"df", *COMMANDS[name].options.model_fields}
    assert "where: Use only the rows" in pydoc.render_doc(function)


def test_the_stub_for_editors_and_the_page_of_options_are_up_to_date(pytestconfig):
    script = runpy.run_path(str(pytestconfig.rootpath / "scripts" / "describe-options"))
    for path, write in script["WRITERS"].items():
        assert path.read_text(encoding="utf-8") == write(), "Run scripts/describe-options."


def test_tables_in_memory_paths_and_lists_of_ids(points):
    expected, some = nearest(points), list(points["name"][:3])
    assert pairs(simspark.neighbors(points.set_index("name"), **POINTS)) == expected
    points[:3].to_csv("some.csv", index=False)
    for queries in (some, "some.csv"):
        found = simspark.neighbors(pa.Table.from_pandas(points), **POINTS, queries=queries)
        assert pairs(found) == {name: expected[name] for name in some}
    with pytest.raises(simspark.InputError, match=r"is a str.*simspark.run takes paths"):
        simspark.stats("some.csv")


def test_a_result_shows_itself_and_is_published_as_a_job_would(points):
    found = simspark.neighbors(points, **POINTS, candidates=points[:30])
    assert (found.counts["listed"], found.plan["kind"]) == (40, "broadcast")
    assert "40 of 40 items" in found._repr_html_() and "<i>" not in found._repr_html_()

    output = simspark.publish(found, "out/{date}", date="2025-01-01", min_coverage=1)
    assert pairs(simspark.load("out/2025-01-01").table) == pairs(found)
    assert output.manifest["options"]["candidates"] == "in memory" and "Every gate passed" in output.report
    assert output._repr_html_().startswith("<iframe")
    Path("out/2025-01-01/_report.html").unlink()  # which no gate needs
    other = simspark.neighbors(points, **POINTS, candidates=points[30:])
    with pytest.raises(simspark.GateError, match=r"--max-churn 0\.5 failed: 100"):
        simspark.publish(other, "out/{date}", date="2025-01-02", max_churn=0.5)
    with pytest.raises(simspark.InputError, match="what a simspark function returned"):
        simspark.publish(found.limit(1), "part")


def test_a_published_model_serves_a_job_and_a_function(points):
    fitted = simspark.publish(simspark.outliers(points, id="name", method="classical"), "odd")
    points.to_parquet("in.parquet")
    job = simspark.run({"kind": "outliers", "input": "in.parquet", "output": "again", "model": fitted})
    called = simspark.outliers(points, model=simspark.load("odd"))
    centre, spread = points[["x", "y"]].mean(), np.linalg.inv(points[["x", "y"]].cov())
    expected = cdist(points[["x", "y"]], [centre], "mahalanobis", VI=spread).ravel()
    for table in (job.table, called.table):
        assert table.toPandas().sort_values("name")["distance"].tolist() == pytest.approx(expected)
    with pytest.raises(simspark.InputError, match="holds the input"):
        simspark.publish(simspark.outliers(fitted.table.select("x", "y")), "odd")
    with pytest.raises(simspark.InputError, match="is inside the input"):
        simspark.publish(simspark.outliers(fitted.table.select("x", "y")), "odd/again")


def test_publish_refuses_a_gate_that_it_cannot_judge(points):
    scored = simspark.neighbors(points, id="name", columns=["x", "y"], pairs=[("<i>00", "<i>01")])
    with pytest.raises(simspark.InputError, match="--min-coverage does not apply"):
        simspark.publish(scored, "pairs", min_coverage=0.9)
    simspark.publish(summary := simspark.stats(points), "stats", max_drift=0.1)
    with pytest.raises(simspark.InputError, match="Give it previous="):
        simspark.publish(summary, "stats", max_drift=0.1)
