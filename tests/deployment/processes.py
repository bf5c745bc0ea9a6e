"""Child processes that never outlive a test."""

import re
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__path__[0])
OLDEST = ROOT / ".venv-oldest-spark"
ON_OLDEST = {"PYTHONPATH": f"{OLDEST}:{ROOT}", "SPARK_HOME": str(OLDEST / "pyspark")}
PATIENCE = 900


@contextmanager
def started(command, log, **options):
    """Both streams go to the log file."""
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process.pid)
        process.wait()


def kill_tree(pid):
    root = psutil.Process(pid)
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def succeed(command, log, **options):
    with started(command, log, **options) as process:
        assert process.wait(PATIENCE) == 0, log.read_text()[-6000:]
    return log.read_text()


def wait_until(condition, process, log):
    """The condition's first true value, while the process lives."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-6000:]
        time.sleep(0.02)
    return found


def recipe(*words):
    """The first block of shell commands in the cluster guide that has all these words."""
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "docs" / "cluster.md").read_text(), re.S)
    return next(block for block in blocks if all(word in block for word in words))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def lake_servers(folder, servers=("s3",), spark="4.3"):
    """Installed if need be. Yields the environment variables that lead that Spark to them."""
    with started([ROOT / "scripts" / "lake", folder, *servers], log := folder / "lake.log") as process:
        wait_until(lambda: f"source {folder}" in log.read_text(), process, log)
        words = shlex.split(
            (folder / ("yarn-environment" if "yarn" in servers else "environment")).read_text()
        )
        variables = dict(word.split("=", 1) for word in words if word != "export")
        yield variables | {"SPARK_CONF_DIR": str(folder / f"spark-{spark}")}
