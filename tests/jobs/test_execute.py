# ruff: noqa: F811
"""The runner on a disk and in a catalog. `tests/storage/test_sinks.py` has what every sink must do."""

import json

import duckdb
import pandas as pd
import pytest

from simspark.errors import GateError, InputError
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from simspark.storage.fs.locations import LocalLocation
from simspark.storage.outputs import StoredOutput, open_output
from tests.jobs.copying import COMPARES, FAILS, run  # noqa: F401


def names_in(folder):
    return sorted(child.name for child in folder.iterdir())


def test_an_output_is_plain_parquet_with_a_manifest(run, spark, tmp_path):
    manifest = run(3, "out [1]")
    (tmp_path / "out [1]").rename(output := tmp_path / "out")
    assert json.loads((output / "_manifest.json").read_text()) == manifest
    assert (manifest["counts"], manifest["input"]) == ({"input_rows": 3}, "in.parquet")
    assert len(pd.read_parquet(output)) == len(duckdb.read_parquet("out/*.parquet").fetchall()) == 3
    assert spark.read.parquet(str(output)).count() == 3


def test_dated_folders_compare_with_the_newest_earlier_complete_one(run, tmp_path):
    options = {"output": "out/day={date}", "merge": "out/day={previous}", "seed": COMPARES}
    assert run(2, day=2, **options)["figures"] == {"before": None, "merged": None}
    run(9, day=9, output="out/day={date}")
    (tmp_path / "out" / "day=2024-01-04").mkdir()
    assert run(5, day=5, **options)["figures"] == {
        "before": 2,
        "merged": "2024-01-02",
        "input_drop": 0,
        "input_growth": 1.5,
    }
    with pytest.raises(GateError):
        run(5, "other", previous="out/day=2024-01-09", max_input_drop=0.1)
    with pytest.raises(InputError, match="not a simspark output"):
        run(5, "other", previous="out/day=2024-01-04")
    with pytest.raises(InputError, match="No complete output before 2024-01-02"):
        run(5, "other", day=2, input="out/day={previous}")


def test_an_output_that_holds_the_input_is_refused(run):
    run(1)
    with pytest.raises(InputError, match="holds the input"):
        run(1, input="out/*.parquet")


def test_the_output_of_another_command_is_never_replaced(run, tmp_path):
    assert run(1, seed=3)["options"] == {"seed": 3}
    with pytest.raises(InputError, match="output of stats, which outliers would delete"):
        run(2, kind="outliers")
    assert len(pd.read_parquet("out")) == 1


def test_catalog_tables_in_and_out(run, spark, tmp_path):
    spark.range(4).write.saveAsTable("theirs")
    run(4, "table:ours", input="table:theirs", artifacts="side")
    assert names_in(tmp_path / "side") == ["_history.json.gz", "_manifest.json", "_model"]
    for output, message in (
        ("theirs", "did not write it"),
        ("a; drop table theirs", "not a table name"),
        ("absent.t", "Cannot write the table absent.t"),
        ("a.b.c.d", "Cannot write the table a.b.c.d"),
    ):
        with pytest.raises(InputError, match=message):
            run(1, f"table:{output}", seed=FAILS)
    with pytest.raises(InputError, match="both read and written"):
        run(1, "table:spark_catalog.default.OURS", input="table:ours")
    with pytest.raises(InputError, match="Cannot read the table absent"):
        run(1, input="table:absent")


def test_an_output_keeps_its_format(run):
    run(1)
    with pytest.raises(InputError, match="written with --output-format parquet"):
        run(1, output_format="delta")


def test_a_passing_error_in_reading_the_previous_output_is_no_damage(run, monkeypatch):
    def away(*arguments):
        raise RuntimeError("503 Slow Down")

    first = run(3)
    monkeypatch.setattr(StoredOutput, "tables", away)
    with pytest.raises(OSError, match=r"is whole, but reading it failed: 503"):
        run(4, seed=COMPARES)
    assert open_output(None, "out").manifest == first


@pytest.mark.parametrize("kind", ["stats", "outliers"])
def test_nor_is_one_in_reading_its_model(spark, tmp_path, monkeypatch, kind):
    def read_bytes(file, *most, real=LocalLocation.read_bytes):
        if "_model" in file.path:
            raise OSError("Connection reset")
        return real(file, *most)

    pd.DataFrame({"id": range(9), "x": [at**2 for at in range(9)]}).to_parquet(tmp_path / "in")
    job = {"kind": kind, "input": tmp_path / "in", "output": tmp_path / "out"}
    job = parse_job(job | ({"id": "id"} if kind == "outliers" else {}))
    run_job(spark, job)
    monkeypatch.setattr(LocalLocation, "read_bytes", read_bytes)
    with pytest.raises(OSError, match="Connection reset"):
        run_job(spark, job)
