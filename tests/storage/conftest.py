"""With SIMSPARK_TEST_SINKS set, the tests of this folder get real servers and a Spark that reaches them.

A Spark's connectors and catalogs are fixed when it starts, so `scripts/test --all` gives them their own runs.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pyspark
import pytest

from simspark.spark.session import start_session
from tests.deployment.processes import lake_servers
from tests.storage.destinations import KINDS, ON_SERVERS, lake_settings

# Stands in for `java`: where the driver has `folder`, the executor has an empty one of its own.
_ON_ANOTHER_MACHINE = """#!/bin/sh
exec unshare -rm sh -c 'mount -t tmpfs none "$0" && exec "$@"' '{folder}' '{java}' "$@"
"""


def _worker_without(folder, scratch):
    """The settings of a cluster with one such executor; none where this user may not mount."""
    if not shutil.which("unshare") or subprocess.call(
        ["unshare", "-rm", "mount", "-t", "tmpfs", "none", folder]
    ):
        return {}
    home = os.environ.get("JAVA_HOME")
    (java := scratch / "bin" / "java").parent.mkdir()
    java.write_text(
        _ON_ANOTHER_MACHINE.format(folder=folder, java=shutil.which("java", path=home and f"{home}/bin"))
    )
    java.chmod(0o755)
    # The worker keeps its logs in SPARK_HOME.
    (spark_home := scratch / "spark").mkdir()
    for name in ("bin", "jars", "python"):
        (spark_home / name).symlink_to(Path(os.environ["SPARK_HOME"], name))
    os.environ["SPARK_HOME"] = str(spark_home)
    return {
        "spark.master": "local-cluster[1,2,1024]",
        "spark.executorEnv.JAVA_HOME": str(scratch),
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }


if ON_SERVERS:

    @pytest.fixture(scope="session")
    def drivers_disk(tmp_path_factory):
        return tmp_path_factory.mktemp("driver")

    @pytest.fixture(scope="session")
    def servers(tmp_path_factory):
        spark = pyspark.__version__[:3] + "-connectors" * bool({"connector", "iceberg"} & {*KINDS})
        wanted = ["s3", "hdfs", *["azure"] * ("abfs" in KINDS)]
        with lake_servers(tmp_path_factory.mktemp("lake"), wanted, spark) as variables:
            os.environ.update(variables)
            yield

    @pytest.fixture(scope="session")
    def spark(servers, drivers_disk, tmp_path_factory):
        settings = lake_settings(KINDS, drivers_disk)
        if "iceberg" in KINDS:
            settings |= _worker_without(drivers_disk, tmp_path_factory.mktemp("worker"))
        session = start_session(settings)
        yield session
        session.stop()
