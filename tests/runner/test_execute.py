"""The runner on every kind of storage. The command is a bare copy, so that only the runner takes time."""

import datetime
import json

import duckdb
import pandas as pd
import pytest
from pyspark.sql import functions as F

from simspark.commands.product import Product, Result, Review
from simspark.commands.stats import compute
from simspark.errors import GateError, InputError
from simspark.lake.stores import HadoopLocation
from simspark.runner.execute import run_job
from simspark.runner.jobs import parse_job


@pytest.fixture
def run(spark, tmp_path, monkeypatch):
    """run(rows, output, day, ...) publishes a table of so many rows."""
    monkeypatch.chdir(tmp_path)

    def command(df, job):
        rows = len(pd.read_parquet("in.parquet"))
        if job.where == "fail":
            df = df.select(F.raise_error("the disk is full").cast("long").alias("x"))

        def review(staged):
            before = (
                staged.previous and staged.previous.tables[""].count() if job.where == "compare" else None
            )
            merged = job.merge and job.merge.manifest["date"]
            return Review({"_model/model.json": b"{}"}, {"before": before, "merged": merged})

        return Result(Product({"": df}, {"input_rows": rows}, "Copied.", review=review))

    def run(rows, output="out", day=1, session=spark, **options):
        pd.DataFrame({"x": range(rows)}).to_parquet("in.parquet")
        job = parse_job({"kind": "stats", "input": "in.parquet", "output": output, **options})
        return run_job(session, job, datetime.date(2024, 1, day)).manifest

    monkeypatch.setattr(compute, "compute", command)
    return run


@pytest.fixture
def mounted(spark, tmp_path):
    """A session where viewfs://disk/lake and s3a://bucket/lake are ./lake, through Hadoop's own classes."""
    session = spark.newSession()
    (tmp_path / "lake").mkdir()
    for scheme, authority in (("viewfs", "disk"), ("s3a", "bucket")):
        session.conf.set(f"fs.viewfs.mounttable.{authority}.link./lake", (tmp_path / "lake").as_uri())
        session.conf.set(f"fs.{scheme}.impl.disable.cache", "true")
    session.conf.set("fs.s3a.impl", "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme")
    return session


def names_in(folder):
    return sorted(child.name for child in folder.iterdir())


def test_an_output_is_plain_parquet_with_a_manifest(run, spark, tmp_path):
    manifest = run(3, "out [1]")
    (tmp_path / "out [1]").rename(output := tmp_path / "out")
    assert json.loads((output / "_manifest.json").read_text()) == manifest
    assert (manifest["counts"], manifest["input"]) == ({"input_rows": 3}, "in.parquet")
    assert len(pd.read_parquet(output)) == len(duckdb.read_parquet("out/*.parquet").fetchall()) == 3
    assert spark.read.parquet(str(output)).count() == 3


def test_failures_and_gates_leave_the_last_good_output(run, tmp_path):
    run(10, max_input_drop=0.2)
    with pytest.raises(Exception, match="the disk is full"):
        run(10, where="fail")
    with pytest.raises(GateError, match=r"--max-input-drop 0.2 failed: 50.00%[\s\S]*\.out\.held"):
        run(5, max_input_drop=0.2)
    assert [len(pd.read_parquet(folder)) for folder in ("out", ".out.held")] == [10, 5]
    run(9, max_input_drop=0.2)
    assert names_in(tmp_path) == ["in.parquet", "out"]


def test_dated_folders_compare_with_the_newest_earlier_complete_one(run, tmp_path):
    options = {"output": "out/day={date}", "merge": "out/day={previous}", "where": "compare"}
    assert run(2, day=2, **options)["figures"] == {"before": None, "merged": None}
    run(9, day=9, output="out/day={date}")
    (tmp_path / "out" / "day=2024-01-04").mkdir()
    assert run(5, day=5, **options)["figures"] == {"before": 2, "merged": "2024-01-02", "input_drop": 0}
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


def test_two_renames_on_a_hadoop_filesystem(run, mounted, tmp_path, monkeypatch):
    options = {"output": "viewfs://disk/lake/out", "session": mounted}
    (tmp_path / "lake" / "in.csv").write_text("x\n1\n2\n")
    run(2, input="viewfs://disk/lake/*.csv", **options)
    # As a kill between the two renames leaves it:
    (debris := tmp_path / "lake" / ".out.staging-dead").mkdir()
    (tmp_path / "lake" / "out").rename(debris / "old")
    assert run(3, where="compare", **options)["figures"]["before"] == 2
    assert (names_in(tmp_path / "lake"), len(pd.read_parquet("lake/out"))) == (["in.csv", "out"], 3)


def test_on_an_object_store_the_manifest_goes_last(run, mounted, tmp_path, monkeypatch):
    options = {"output": "s3a://bucket/lake/out/{date}", "session": mounted}
    folder, rename = tmp_path / "lake" / "out" / "2024-01-01", HadoopLocation.rename

    def dies_before_the_manifest(source, target):
        if target.name == "_manifest.json":
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(HadoopLocation, "rename", dies_before_the_manifest)
        run(7, **options)
    assert len(pd.read_parquet(folder)) == 7 and not (folder / "_manifest.json").exists()
    run(2, **options)
    assert len(pd.read_parquet(folder)) == 2 and "_unfinished" not in names_in(folder)
    with pytest.raises(InputError, match="cannot swap folders safely"):
        run(3, **options)
    with pytest.raises(GateError):
        run(1, day=2, max_input_drop=0.1, **options)


def test_catalog_tables_in_and_out(run, spark, tmp_path):
    spark.range(4).write.saveAsTable("theirs")
    options = {"output": "table:ours", "artifacts": "side", "max_input_drop": 0.2}
    run(4, input="table:theirs", **options)
    assert names_in(tmp_path / "side") == ["_manifest.json", "_model"]
    with pytest.raises(GateError):
        run(1, **options)
    spark.sql("ALTER TABLE ours RENAME TO ours_simspark_old")  # as a kill between the renames leaves it
    assert run(5, where="compare", **options)["figures"]["before"] == 4
    assert spark.table("ours").count() == 5 and not spark.catalog.tableExists("ours_simspark_old")
    for output, message in (("theirs", "did not write it"), ("a; drop table theirs", "not a table name")):
        with pytest.raises(InputError, match=message):
            run(1, f"table:{output}")
    with pytest.raises(InputError, match="Cannot read the table absent"):
        run(1, input="table:absent")
