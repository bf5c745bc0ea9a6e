"""Starting Spark: sized to this machine for a local run, as the cluster has it under spark-submit."""

import atexit
import json
import logging
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from pyspark import SparkConf
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from simspark.errors import InputError
from simspark.spark.cluster import is_classic, machine_memory
from simspark.spark.private import (
    attach_to_jvm,
    fail_application_master,
    has_context,
    spark_home,
    stop_as_failed,
)

_INSTALL_JAVA = "apt install openjdk-17-jre-headless, brew install openjdk@17 or conda install openjdk=17"
_SUBMIT_ARGUMENTS, _JAVA_OPTIONS = "PYSPARK_SUBMIT_ARGS", "spark.driver.extraJavaOptions"
_MIB = 2**20


def start_session(
    settings: Mapping[str, str], local_defaults: Mapping[str, str] | None = None
) -> SparkSession:
    """`settings` override our choices for a local run, and give way to spark-submit's."""
    # PySpark logs each failed query as a page of JSON, beside raising it.
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    builder = SparkSession.builder
    if "SPARK_REMOTE" in os.environ or "spark.remote" in settings:
        return builder.config(map=dict(settings)).getOrCreate()
    if "PYSPARK_GATEWAY_PORT" in os.environ or has_context():
        attach_to_jvm()
        submitted = SparkConf()
        unset = {key: value for key, value in settings.items() if not submitted.contains(key)}
        return builder.config(map=dict(unset)).getOrCreate()

    _check_java()
    os.environ["PYSPARK_DRIVER_PYTHON"] = sys.executable
    chosen = {"spark.app.name": "simspark", "spark.ui.showConsoleProgress": "false", **settings}
    if settings.get("spark.master", "local").startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        chosen = {**local_settings(), **(local_defaults or {}), **chosen}
    is_quiet = "spark.log.level" not in settings
    chosen.setdefault("spark.log.level", "OFF")
    with _jvm_silenced() if is_quiet else nullcontext():
        _launch_jvm(chosen)
        return builder.config(map=dict(chosen)).getOrCreate()


def stop_session(spark: SparkSession, status: int = 0, reason: str = "", retry: bool = True) -> None:
    """With an exit status, YARN records the application as failed. It may `retry` a driver that it runs."""
    with suppress(Exception):  # the JVM is gone, and the job has said why
        if status and is_classic(spark) and spark.sparkContext.master == "yarn":
            if spark.conf.get("spark.submit.deployMode") == "cluster":
                atexit.register(_fail_at_exit, status, reason, retry)
            else:
                stop_as_failed(spark, status)
        spark.stop()


def _fail_at_exit(status: int, reason: str, retry: bool) -> None:
    """This ends the JVM that takes our output, so it comes last."""
    sys.stdout.flush()
    sys.stderr.flush()
    with suppress(Exception):  # the JVM may end before it answers
        fail_application_master(status, reason, retry)


def _launch_jvm(settings: Mapping[str, str]) -> None:
    """PySpark would put the settings on the command line, which every user of the machine can read."""
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or Path(spark_home(), "conf"), "spark-defaults.conf")
    given = os.environ.get(_SUBMIT_ARGUMENTS, "pyspark-shell")
    with tempfile.TemporaryDirectory() as private:
        if options := settings.get(_JAVA_OPTIONS):
            words = (json.dumps(word, ensure_ascii=False) for word in shlex.split(options))
            (argument_file := Path(private, "java")).write_text("\n".join(words), "utf-8")
            settings = {**settings, _JAVA_OPTIONS: shlex.quote(f"@{argument_file}")}
        # This file takes the place of the site's own, and its later lines win. Java escapes as JSON does.
        lines = [f"{key}={json.dumps(value)[1:-1]}".encode() for key, value in settings.items()]
        site = defaults.read_bytes() if defaults.exists() else b""
        (properties := Path(private, "properties")).write_bytes(b"\n".join([site, b"", *lines]))
        os.environ[_SUBMIT_ARGUMENTS] = f"--properties-file {shlex.quote(str(properties))} {given}"
        try:
            attach_to_jvm()
        finally:
            os.environ[_SUBMIT_ARGUMENTS] = given


def current_session(
    settings: Mapping[str, str] | None = None, local_defaults: Mapping[str, str] | None = None
) -> SparkSession:
    """The caller's session, or else a new one that stays for later calls."""
    return SparkSession.getActiveSession() or start_session(settings or {}, local_defaults)


def local_settings() -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        # The arithmetic is in the Python workers, which get the rest.
        "spark.driver.memory": f"{min(max(machine_memory() // 4 // _MIB, 1024), 32768)}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.python.daemon.module": "simspark.spark.daemon",
        "spark.sql.shuffle.partitions": str(2 * cores),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        # Saves each task a wait on TCP. Elsewhere the temporary folder's path is too long for a socket.
        "spark.python.unix.domain.socket.enabled": str(sys.platform == "linux").lower(),
    }


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=str(Path(home, "bin")) if home else None):
        place = f"JAVA_HOME ({home})" if home else "PATH"
        raise InputError(f"Spark needs Java 17 or newer, and {place} has none. Install it: {_INSTALL_JAVA}.")


@contextmanager
def _jvm_silenced() -> Iterator[None]:
    """A JVM launched in this block keeps a scratch file as its standard error, for its whole life."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as scratch:
        own = os.dup(2)
        os.dup2(scratch.fileno(), 2)
        try:
            yield
        except PySparkRuntimeError:
            scratch.seek(0)
            said = " ".join(scratch.read().decode(errors="replace").splitlines()[:4])
            raise InputError(
                f"Spark did not start: {said} Check the [spark] settings, and that Java is 17 or newer "
                f"({_INSTALL_JAVA})."
            ) from None
        finally:
            os.dup2(own, 2)
            os.close(own)
