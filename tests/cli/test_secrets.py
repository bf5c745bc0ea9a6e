"""Passwords and tokens reach no command line, log or manifest."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from simspark.cli.main import simspark
from simspark.logs import redacted


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3a://KEY:hun/ter+2@lake/in", "s3a://***@lake/in"),
        ("ftp://ann:hun@ter2@127.0.0.1/in.csv", "ftp://***@127.0.0.1/in.csv"),
        ("ftp://ann:1234@127.0.0.1:21/in.csv", "ftp://***@127.0.0.1:21/in.csv"),
        ("https://hunter2@127.0.0.1/in", "https://***@127.0.0.1/in"),
        ("abfss://box@account/in?sv=1&sig=hunter2&sp=r", "abfss://box@account/in?sv=1&sig=***&sp=r"),
        ("sc://127.0.0.1:443/;token=hunter2;use_ssl=true", "sc://127.0.0.1:443/;token=***;use_ssl=true"),
        ("hdfs://127.0.0.1:8020/mail=ann@shop/key=7", None),
        ("s3a://lake/at=12:00/ann@shop/day=2025-??-01", None),
        ("file:///lake/a:b@c", None),
    ],
)
def test_only_the_secret_of_a_url_is_hidden(url, shown):
    assert redacted(f"Cannot use {url} now") == f"Cannot use {shown or url} now"


@pytest.mark.parametrize(
    "line", ["stats URL out", "stats in.csv URL", "stats in.csv out --previous URL/{previous}", "show URL"]
)
def test_a_path_with_a_password_is_refused_without_it(spark, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("x\n1\n2\n")
    result = CliRunner().invoke(simspark, line.replace("URL", "nowhere://ann:hunter2@127.0.0.1/a").split())
    assert result.exit_code == 2 and "holds a password" in result.output and "hunter2" not in result.output


def test_a_token_in_an_option_is_in_no_log_or_side_file(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("x\n1\n2\n")
    where = "'https://127.0.0.1/feed?token=hunter2' != ''"
    result = CliRunner().invoke(simspark, ["stats", "in.csv", "out", "--where", where])
    assert result.exit_code == 0 and "token=***" in result.output and "hunter2" not in result.output
    assert not [file for file in Path("out").rglob("*.*") if b"hunter2" in file.read_bytes()]


STARTED = """
import json, sys, psutil
from simspark.spark.session import start_session

spark = start_session(json.load(sys.stdin))
lines = [child.as_dict(["cmdline"]) for child in psutil.Process().children(recursive=True)]
told = [spark.conf.get("spark.site"), spark._jsc.hadoopConfiguration().get("fs.s3a.secret.key")]
told += [spark._jvm.System.getProperty("pin"), spark._jvm.Runtime.getRuntime().maxMemory() < 600 << 20]
print(json.dumps([lines, told]))
"""


@pytest.mark.slow
def test_sparks_settings_take_effect_and_are_on_no_command_line(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.site kept\nspark.driver.memory 2g")
    settings = {
        "spark.hadoop.fs.s3a.secret.key": (secret := 'hunter2\\é"\n='),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 '-Dpin=hunter2 #3'",
        "spark.driver.memory": "512m",
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK")}
    printed = subprocess.check_output(
        [sys.executable, "-c", STARTED],
        input=json.dumps(settings).encode(),
        env=environment | {"SPARK_CONF_DIR": str(tmp_path)},
    )
    lines, told = json.loads(printed)
    assert told == ["kept", secret, "hunter2 #3", True]
    assert "SparkSubmit" in str(lines) and "hunter2" not in str(lines)
