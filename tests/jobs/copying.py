"""A job whose command is a bare copy, so that only the runner and the sink take time."""

import datetime

import pandas as pd
import pytest
from pyspark.sql import functions as F

from simspark.command.result import Computed, Result, Review
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from simspark.stats import compute

FAILS, COMPARES = 1, 2  # seeds that tell the command what to do


@pytest.fixture
def run(spark, tmp_path, monkeypatch):
    """run(rows, output, day, ...) publishes a table of so many rows."""
    monkeypatch.chdir(tmp_path)

    def command(table, job):
        df = table.df
        rows = len(pd.read_parquet("in.parquet"))
        if job.seed == FAILS:
            df = df.select(F.raise_error("the disk is full").cast("long").alias("x"))

        def review(staged):
            before = staged.previous and staged.previous().count() if job.seed == COMPARES else None
            merged = job.merge and job.merge.manifest["date"]
            return Review({"_model/model.json": b"{}"}, {"before": before, "merged": merged})

        return Result(Computed({"": df}, {"input_rows": rows}, "Copied.", review=review))

    def run(rows, output="out", day=1, **options):
        pd.DataFrame({"x": range(rows)}).to_parquet("in.parquet")
        job = parse_job({"kind": "stats", "input": "in.parquet", "output": output, **options})
        return run_job(spark, job, datetime.date(2024, 1, day)).manifest

    monkeypatch.setattr(compute, "compute", command)
    return run
