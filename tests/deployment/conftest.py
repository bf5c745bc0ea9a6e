import os
import shutil
import sys
from pathlib import Path

import pytest

from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from tests.deployment import tour
from tests.deployment.processes import OLDEST, ON_OLDEST, ROOT, lake_servers, succeed


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    tour.write_inputs(folder)
    return folder


@pytest.fixture(scope="session")
def reference(spark, inputs, tmp_path_factory):
    """The tour's outputs on the session where the other tests check them against brute force."""
    folder = tmp_path_factory.mktemp("reference")
    for job in tour.jobs(inputs, folder):
        run_job(spark, parse_job(job))
    return folder


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A folder with what the manual's recipes name: the packed environment, and links to the rest."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in (".venv", "conf", "jobs"):
        (folder / name).symlink_to(ROOT / name)
    pack = [ROOT / "scripts" / "pack-environment", "dist/environment.tar.gz"]
    succeed(pack, folder / "pack.log", cwd=folder, env=os.environ | {"PYTHONPATH": ""})
    yield folder
    shutil.rmtree(folder / "dist")


@pytest.fixture
def environment():
    """For a child process: without what the tests' own Spark has set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "SPARK"))}
    kept["PATH"] = f"{Path(sys.executable).parent}:{kept['PATH']}"
    return kept | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_DRIVER_PYTHON": sys.executable}


@pytest.fixture
def oldest():
    """The environment variables that select the oldest supported Spark."""
    if not OLDEST.is_dir():
        pytest.skip("scripts/test --all installs the oldest Spark")
    return ON_OLDEST


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    with lake_servers(tmp_path_factory.mktemp("lake")) as variables:
        yield variables
