"""Every command on the oldest supported Spark, and every Python function on Spark Connect."""

import json
import socket
import sys

import pytest

from simspark.commands.registry import COMMANDS
from tests.deployment import tour
from tests.deployment.processes import ROOT, SPARK_HOME, started, succeed, wait_until

OLDEST = ROOT / ".venv-oldest-spark"

ON_CONNECT = """
import json, sys
from pyspark.sql import DataFrame, SparkSession
import simspark

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
for job in json.loads(sys.argv[2]):
    kind, _, input, output = (job.pop(key) for key in ("kind", "name", "input", "output"))
    if "neighbors" in job:
        job["neighbors"] = spark.read.parquet(job["neighbors"])
    result = getattr(simspark, kind)(spark.read.parquet(input.removesuffix(".csv")), **job)
    if kind == "stats":
        result.covariance.write.parquet(output + "/covariance")
    else:
        (result if isinstance(result, DataFrame) else result.table).write.parquet(output)
"""


def test_the_tour_has_every_kind_of_job():
    assert {job["kind"] for job in tour.JOBS.values()} == set(COMMANDS)


@pytest.mark.slow
def test_the_oldest_spark(inputs, reference, environment, tmp_path):
    if not OLDEST.is_dir():
        pytest.skip("scripts/test --all installs the oldest Spark")
    catalog = [
        {"kind": "stats", "input": str(inputs / "houses"), "output": "table:houses"},
        {"kind": "stats", "input": "table:houses_covariance", "output": "from_table"},
    ]
    file = tour.write_job_file(tmp_path / "tour.toml", tour.jobs(inputs, tmp_path) + catalog)
    environment |= {"PYTHONPATH": f"{OLDEST}:{ROOT}", "SPARK_HOME": str(OLDEST / "pyspark")}
    succeed([sys.executable, "-m", "simspark", "run", file], tmp_path / "log", env=environment, cwd=tmp_path)
    manifest = json.loads((tmp_path / "from_table" / "_manifest.json").read_text())
    assert manifest["versions"]["spark"].startswith("3.5.") and manifest["counts"]["input_rows"] == 16
    tour.assert_same_tables(tmp_path, reference)


@pytest.mark.slow
def test_spark_connect(inputs, reference, environment, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 3,
    }
    server = [SPARK_HOME / "bin" / "spark-submit", "--master", "local[2]"]
    server += [f"--conf={key}={value}" for key, value in settings.items()]
    server += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment |= {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(SPARK_HOME)}
    with started(server, log := tmp_path / "server.log", env=environment, cwd=tmp_path) as process:
        wait_until(lambda: "Spark Connect server started" in log.read_text(), process, log)
        client = [
            sys.executable,
            "-c",
            ON_CONNECT,
            f"sc://127.0.0.1:{port}",
            json.dumps(tour.jobs(inputs, tmp_path)),
        ]
        succeed(client, tmp_path / "client.log", env=environment)
    tour.assert_same_tables(tmp_path, reference)
