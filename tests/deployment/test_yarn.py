"""The manual's recipes on YARN and HDFS, with conf/yarn.conf and the packed environment."""

import json
import os
import re
import shlex
import shutil
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from simspark.storage.fs.locations import locate
from tests.deployment import tour
from tests.deployment.processes import PATIENCE, ROOT, lake_servers, recipe, started

pytestmark = pytest.mark.slow

# These only spare a small machine some time.
SITE = """
spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1
spark.executor.extraJavaOptions -XX:TieredStopAtLevel=1
spark.yarn.am.extraJavaOptions -XX:TieredStopAtLevel=1
spark.ui.enabled false
spark.sql.shuffle.partitions 4
"""
DEFAULT = {"kind": "neighbors", "name": "default", **tour.RATINGS}
HELD = {
    "kind": "outliers",
    "input": "lake/houses",
    "output": "lake/held",
    "alpha": 0.2,
    "max_outlier_share": 0.01,
}


def copy(source, target):
    for file in source.walk():
        (target / file.location.below(source) if source.is_folder() else target).write_bytes(
            file.location.read_bytes()
        )


@pytest.fixture(scope="module")
def yarn(tmp_path_factory):
    with lake_servers(folder := tmp_path_factory.mktemp("yarn"), ["yarn"]) as variables:
        with Path(variables["SPARK_CONF_DIR"], "spark-defaults.conf").open("a") as site:
            site.write(SITE)
            # Tables have the same bits on one kind of processor, and OpenBLAS can be told to assume another.
            for name in filter(lambda name: name.startswith("OPENBLAS_"), os.environ):
                for role in ("executorEnv", "yarn.appMasterEnv"):
                    site.write(f"spark.{role}.{name} {os.environ[name]}\n")
        yield variables
    shutil.rmtree(folder / "data", ignore_errors=True)  # several copies of the environment


@pytest.fixture(scope="module")
def home(yarn, spark, inputs):
    """Where a path without a scheme leads. Its folder `lake` has the tour's inputs."""
    home = locate(spark, f"{yarn['HDFS']}/user/{spark.sparkContext.sparkUser()}")
    copy(locate(None, inputs), home / "lake")
    return home


@pytest.fixture(scope="module")
def stored_environment(spark, home, checkout):
    """The option that names a copy on HDFS, which a node unpacks once for all applications."""
    archive, hadoop = home / "environment.tar.gz", spark._jvm.org.apache.hadoop.fs
    archive._files.copyFromLocalFile(
        hadoop.Path(f"{checkout}/dist/{archive.name}"), hadoop.Path(archive.path)
    )
    return f"--conf spark.yarn.dist.archives={archive}#environment"


@pytest.fixture(scope="module")
def default_neighbors(spark, inputs, reference):
    run_job(
        spark, parse_job(DEFAULT | {"input": str(inputs / "ratings"), "output": str(reference / "default")})
    )


@pytest.fixture
def submit(yarn, home, checkout, environment, tmp_path):
    """Runs a command line. Gives its exit status, its output, and what YARN says of the application."""

    environment.pop("PYTHONPATH", None)  # Spark would hand it to the containers

    def ask(path):
        request = Request(f"{yarn['YARN_WEB']}/ws/v1/cluster/{path}", headers={"Accept": "application/json"})
        with urlopen(request) as answer:
            return json.load(answer)

    def run(command, jobs=()):
        tour.write_job_file(checkout / "tonight.toml", jobs)
        with started(
            ["bash", "-c", command], log := tmp_path / "log", env=environment | yarn, cwd=checkout
        ) as process:
            status = process.wait(PATIENCE)
        name = re.search(r"application_\d+_\d+", log.read_text())
        assert name, log.read_text()[-6000:]
        for _ in range(PATIENCE):  # in client mode, the application outlives the driver for a moment
            if (application := ask(f"apps/{name[0]}")["app"])["finalStatus"] != "UNDEFINED":
                break
            time.sleep(1)
        attempts = ask(f"apps/{name[0]}/appattempts")["appAttempts"]["appAttempt"]
        return status, log.read_text(), application | {"attempts": len(attempts)}

    return run


def with_options(mode, *options):
    return recipe("yarn.conf", f"--deploy-mode {mode}").replace(
        "--deploy-mode", " ".join([*options, "--deploy-mode"])
    )


def nightly(outputs):
    listed = tour.jobs(Path("lake"), Path(outputs), tour.JOBS.keys() - {"stats", "outliers"})
    return [*listed, DEFAULT | {"input": "lake/ratings", "output": f"{outputs}/default"}]


def assert_same_tables(outputs, reference, jobs, tmp_path):
    copy(outputs, locate(None, tmp_path / "outputs"))
    for job in jobs:
        tour.assert_same_table(tmp_path / "outputs", reference, job["name"], job["kind"])


def test_this_yarn_kills_a_container_that_is_over_its_memory(submit, tmp_path):
    """Or the other tests would say nothing about simspark's memory."""
    (greedy := tmp_path / "greedy.py").write_text("import time; held = b'x' * 2**30; time.sleep(60)")
    settings = "driver.memory=512m", "yarn.maxAppAttempts=1", f"pyspark.python={sys.executable}"
    options = " ".join(f"--conf spark.{setting}" for setting in settings)
    _, _, application = submit(f"spark-submit --master yarn --deploy-mode cluster {options} {greedy}")
    assert "beyond the 'PHYSICAL' memory limit" in application["diagnostics"]


def test_cluster_mode(submit, home, reference, default_neighbors, tmp_path):
    status, said, application = submit(
        recipe("yarn.conf", "--deploy-mode cluster"), jobs := nightly("cluster")
    )
    assert (status, application["finalStatus"], application["attempts"]) == (0, "SUCCEEDED", 1), said[-6000:]
    # The plan's memory is what conf/yarn.conf leaves for each task, and its tasks' estimate is within that.
    plan = json.loads((home / "cluster/default/_manifest.json").read_bytes())["plan"]
    assert plan["estimates"]["task_bytes"] < plan["memory"] == 2 << 30
    assert_same_tables(home / "cluster", reference, jobs, tmp_path)


def test_a_held_gate_says_why_in_the_diagnostics_and_is_not_tried_again(submit, home, stored_environment):
    status, said, application = submit(with_options("cluster", stored_environment), [HELD])
    assert (status, application["finalStatus"], application["attempts"]) == (1, "FAILED", 1), said[-6000:]
    assert application["diagnostics"].startswith("Held back: --max-outlier-share 0.01 failed")
    assert "simspark approve" in said and (home / "lake/.held.held").exists()


def test_client_mode(submit, home, stored_environment, reference, default_neighbors, tmp_path):
    jobs = nightly("client")
    status, said, application = submit(with_options("client", stored_environment), [*jobs, HELD])
    assert status == 3 and "Held back: --max-outlier-share" in said, said[-6000:]
    assert (application["finalStatus"], application["attempts"]) == ("FAILED", 1)
    assert_same_tables(home / "client", reference, jobs, tmp_path)


def test_executors_that_are_killed_or_given_back(submit, home, stored_environment, reference, tmp_path):
    copy(locate(None, reference / "text"), home / "losses/text")
    jobs = tour.jobs(Path("lake"), Path("losses"), tour.JOBS.keys() - {"tiles", "blend"})
    idle = ("executorIdleTimeout", "cachedExecutorIdleTimeout", "shuffleTracking.timeout")
    command = with_options("cluster", stored_environment).partition("jobs/nightly.py")[0] + shlex.join(
        [
            *(f"--conf=spark.dynamicAllocation.{name}=5s" for name in idle),
            *("--conf=spark.executor.cores=3", "--conf=spark.dynamicAllocation.maxExecutors=1"),
            *map(str, (ROOT / "tests/deployment/losses.py", tmp_path, json.dumps(jobs))),
        ]
    )
    status, said, application = submit(command)
    assert (status, application["attempts"]) == (0, 1), said[-6000:]
    assert {mark.name for mark in tmp_path.glob("killed-*")} == {"killed-scoring", "killed-blending"}
    assert_same_tables(home / "losses", reference, jobs, tmp_path)
