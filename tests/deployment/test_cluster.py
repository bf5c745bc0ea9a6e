"""spark-submit on a standalone cluster with a packed environment, and a killed driver."""

import re
import shutil
import sys

import pandas as pd
import pytest

from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from tests.brute_force import assert_top_k, long_scores, random_ratings
from tests.deployment import tour
from tests.deployment.processes import PATIENCE, ROOT, kill_tree, recipe, started, succeed, wait_until

pytestmark = pytest.mark.slow


def test_the_manuals_recipe_for_a_standalone_cluster(inputs, reference, checkout, environment, tmp_path):
    jobs = tour.jobs(inputs, tmp_path, without := tour.JOBS.keys() - {"tiles"})
    # Under spark-submit the catalog is the in-memory one, unless the site names another.
    vanishing = {"kind": "stats", "input": str(inputs / "houses"), "output": "table:houses"}
    file = tour.write_job_file(checkout / "tonight.toml", [*jobs, vanishing])
    file.write_text('[spark]\n"spark.master" = "nowhere"\n"spark.app.name" = "tour"\n' + file.read_text())

    script, said = [ROOT / "scripts" / "local-cluster", tmp_path / "cluster"], tmp_path / "cluster.log"
    with started(script, said, env=environment) as cluster:
        url = wait_until(lambda: re.search(r"spark://\S+", said.read_text()), cluster, said)[0]
        small = "executor.cores=1", "executor.memory=1g", "cores.max=1", "ui.enabled=false"
        options = " ".join([url, *(f"--conf spark.{setting}" for setting in small)])
        command = ["bash", "-c", recipe("standalone.conf").replace("spark://HOST:7077", options)]
        with started(command, log := tmp_path / "driver.log", env=environment, cwd=checkout) as driver:
            assert driver.wait(PATIENCE) == 2, log.read_text()[-6000:]
    assert "would be in Spark's in-memory catalog" in log.read_text()
    tour.assert_same_tables(tmp_path, reference, without)
    shutil.rmtree(tmp_path / "cluster", ignore_errors=True)  # an unpacked environment


def test_a_speculative_copy_of_a_scoring_task_changes_nothing(environment, tmp_path):
    (rows := random_ratings(0)).to_parquet(tmp_path / "ratings.parquet")
    script, said = [ROOT / "scripts" / "local-cluster", tmp_path / "cluster"], tmp_path / "cluster.log"
    with started(script, said, env=environment) as cluster:
        url = wait_until(lambda: re.search(r"spark://\S+", said.read_text()), cluster, said)[0]
        driver = [sys.executable, "-m", "tests.deployment.straggler", url, tmp_path]
        succeed(
            driver, tmp_path / "driver.log", env=environment | {"PYSPARK_PYTHON": sys.executable}, cwd=ROOT
        )
    assert sorted(file.name for file in tmp_path.glob("attempt-*")) == ["attempt-0", "attempt-1"]
    table = pd.read_parquet(tmp_path / "table.parquet")
    assert set(table.pop("counted")) == {len(table)}
    assert_top_k(table, long_scores(rows), 4)


def test_a_killed_driver_leaves_the_last_output(spark, inputs, reference, environment, tmp_path):
    lake = tmp_path / "lake"
    (job,) = (job for job in tour.jobs(inputs, lake) if job["name"] == "cosine")
    shutil.copytree(reference / "cosine", lake / "cosine")
    before = {file: file.read_bytes() for file in (lake / "cosine").iterdir() if file.is_file()}

    command = [sys.executable, "-m", "simspark", "run", tour.write_job_file(tmp_path / "jobs.toml", [job])]
    with started(command, log := tmp_path / "log", env=environment, cwd=tmp_path) as driver:
        wait_until(lambda: list(lake.glob(".cosine.staging-*/new")), driver, log)
        kill_tree(driver.pid)

    assert {file: file.read_bytes() for file in before} == before and list(lake.glob(".cosine.staging-*"))
    run_job(spark, parse_job(job))
    assert list(lake.iterdir()) == [lake / "cosine"]
