"""Whole jobs over Spark Connect, with an S3 server."""

import json
import sys

import pytest

from simspark.storage.fs.locations import locate
from tests.deployment import tour
from tests.deployment.processes import PATIENCE, SPARK_HOME, free_port, started, succeed, wait_until

pytestmark = pytest.mark.slow

# Databricks serverless refuses to persist or to tell most settings, and cannot be installed.
WITHOUT_PERSIST = """
import json, sys
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
import simspark

def refuse(*arguments):
    raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS]")

spark, job = SparkSession.builder.getOrCreate(), json.loads(sys.argv[1])
ratings = spark.read.parquet(job.pop("input"))
type(ratings).persist, get = refuse, type(spark.conf).get
hidden = ("spark.master", "spark.default.", "spark.driver.", "spark.executor.", "spark.task.")
type(spark.conf).get = lambda conf, key, *rest, **named: (
    refuse() if key.startswith(hidden) else get(conf, key, *rest, **named)
)
kind, _, output = (job.pop(key) for key in ("kind", "name", "output"))
simspark.publish(getattr(simspark, kind)(ratings, **job), output)
"""


def test_spark_connect(lake, inputs, reference, environment, oldest, tmp_path, monkeypatch):
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": (port := free_port()),
        "spark.ui.enabled": "false",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.shuffle.partitions": 3,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    server = [SPARK_HOME / "bin" / "spark-submit", "--master", "local[2]"]
    server += [f"--conf={key}={value}" for key, value in settings.items()]
    server += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment |= lake | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(SPARK_HOME)}
    client = {"env": environment | {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"}, "cwd": tmp_path}

    for name in filter(lambda name: name.startswith("AWS_"), lake):
        monkeypatch.setenv(name, lake[name])
    locate(None, "s3a://lake/houses.csv").write_bytes((inputs / "houses.csv").read_bytes())
    stats = {"kind": "stats", "columns_only": True}
    text = {"kind": "outliers", "input": "s3a://lake/houses.csv", "output": "s3a://lake/odd", "id": "house"}
    on_stores = [
        text | {"top": 16},
        stats | {"input": "s3a://lake/odd", "output": "s3a://lake/stats", "output_format": "delta"},
        stats | {"input": "s3a://lake/stats/columns", "output": "table:t", "artifacts": "s3a://lake/side"},
    ]
    (tiles,) = (job for job in tour.jobs(inputs, tmp_path) if job["name"] == "tiles")
    jobs = [*tour.jobs(inputs, tmp_path, ["tiles"]), *on_stores]
    file = tour.write_job_file(tmp_path / "tour.toml", jobs)

    simspark = [sys.executable, "-m", "simspark"]
    with started(server, log := tmp_path / "server.log", env=environment, cwd=tmp_path) as process:
        wait_until(lambda: "Spark Connect server started" in log.read_text(), process, log)
        succeed([*simspark, "outliers", text["input"], text["output"]], tmp_path / "log", **client)
        succeed([*simspark, "run", file], tmp_path / "run.log", **client)
        succeed([sys.executable, "-c", WITHOUT_PERSIST, json.dumps(tiles)], tmp_path / "log", **client)
        with started(
            [*simspark, "run", file], log := tmp_path / "old.log", env=client["env"] | oldest
        ) as old:
            assert old.wait(PATIENCE) == 2 and "Connect must be 4.0 or newer" in log.read_text()
    tour.assert_same_tables(tmp_path, reference)
    shown = succeed([*simspark, "show", "s3a://lake/stats", "area"], tmp_path / "log", **client)
    assert ["count", "16"] in map(str.split, shown.splitlines())
