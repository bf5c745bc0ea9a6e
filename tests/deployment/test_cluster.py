"""spark-submit on a standalone cluster with a packed environment, and real kills."""

import re
import shutil
import sys

import pandas as pd
import psutil
import pytest

from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from tests.brute_force import assert_top_k, long_scores, random_ratings
from tests.deployment import tour
from tests.deployment.processes import PATIENCE, ROOT, SPARK_HOME, kill_tree, started, succeed, wait_until

pytestmark = pytest.mark.slow

# The nightly pipeline only: these workers compile every kernel afresh, and have no PyTorch.
WITHOUT = tour.JOBS.keys() - {"stats", "outliers", "tiles"}


def first_tasks_after_the_plan(log):
    """The stage and the executor of each stage's first task."""
    since = log.read_text().partition("Plan: 200 items in 4 blocks")[2]
    return re.findall(r"Starting task 0\.0 in stage (\d+)\.0 .*?executor (\d+)", since)


def test_a_cluster_that_loses_an_executor(inputs, reference, environment, tmp_path):
    archive = tmp_path / "environment.tar.gz"
    succeed([ROOT / "scripts" / "pack-environment", archive], tmp_path / "pack.log", env=environment)
    jobs = tour.jobs(inputs, tmp_path, WITHOUT)
    # Under spark-submit the catalog is the in-memory one, unless the site names another.
    vanishing = {"kind": "stats", "input": str(inputs / "houses"), "output": "table:houses"}
    file = tour.write_job_file(tmp_path / "tour.toml", [*jobs, vanishing])
    file.write_text('[spark]\n"spark.master" = "nowhere"\n"spark.app.name" = "tour"\n' + file.read_text())

    script, said = [ROOT / "scripts" / "local-cluster", tmp_path / "cluster"], tmp_path / "cluster.log"
    with started(script, said, env=environment) as cluster:
        url = wait_until(lambda: re.search(r"spark://\S+", said.read_text()), cluster, said)[0]
        submit = [
            SPARK_HOME / "bin" / "spark-submit",
            "--master",
            url,
            "--archives",
            f"{archive}#environment",
        ]
        settings = re.findall(r"^spark\..*", (ROOT / "conf" / "cluster.conf").read_text(), re.M)
        settings += ["spark.executor.cores=1", "spark.executor.memory=1g"]
        settings += ["spark.ui.enabled=false", "spark.sql.shuffle.partitions=4"]
        submit += [f"--conf={setting}" for setting in settings]
        environment |= {"PYSPARK_PYTHON": "./environment/bin/python", "SPARK_HOME": str(SPARK_HOME)}
        log = tmp_path / "driver.log"
        with started(
            [*submit, ROOT / "jobs" / "nightly.py", file], log, env=environment, cwd=tmp_path
        ) as driver:
            # The first stage after the plan sends the blocks out, and the second one scores them.
            stage, number = wait_until(lambda: first_tasks_after_the_plan(log)[1:], driver, log)[0]
            children = psutil.Process(cluster.pid).children(recursive=True)
            executor = next(
                each for each in children if f"--executor-id {number} " in " ".join(each.cmdline())
            )
            workers = [child.cmdline()[0] for child in executor.children()]
            kill_tree(executor.pid)
            assert not (tmp_path / "tiles").exists()
            assert driver.wait(PATIENCE) == 2, log.read_text()[-6000:]

    assert "would be in Spark's in-memory catalog" in log.read_text()
    assert "./environment/bin/python" in workers and "Lost executor" in log.read_text()
    assert re.search(rf"Lost task \S+ in stage {stage}\.0 .*ExecutorLostFailure", log.read_text())
    tour.assert_same_tables(tmp_path, reference, WITHOUT)
    shutil.rmtree(tmp_path / "cluster", ignore_errors=True)  # three unpacked environments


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
