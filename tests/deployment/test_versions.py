"""Every command on the oldest supported Spark."""

import json
import sys

import pytest

from simspark.jobs.registry import COMMANDS
from tests.deployment import tour
from tests.deployment.processes import succeed


def test_the_tour_has_every_kind_of_job():
    assert {job["kind"] for job in tour.JOBS.values()} == set(COMMANDS)


@pytest.mark.slow
def test_the_oldest_spark(inputs, reference, environment, oldest, tmp_path):
    catalog = [
        {"kind": "stats", "input": str(inputs / "houses"), "output": "table:houses"},
        {"kind": "stats", "input": "table:houses_covariance", "output": "from_table"},
    ]
    file = tour.write_job_file(tmp_path / "tour.toml", tour.jobs(inputs, tmp_path) + catalog)
    environment |= oldest
    succeed([sys.executable, "-m", "simspark", "run", file], tmp_path / "log", env=environment, cwd=tmp_path)
    manifest = json.loads((tmp_path / "from_table" / "_manifest.json").read_text())
    assert manifest["versions"]["spark"].startswith("3.5.") and manifest["counts"]["input_rows"] == 16
    tour.assert_same_tables(tmp_path, reference)
