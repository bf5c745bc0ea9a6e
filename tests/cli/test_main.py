import re
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from simspark.cli.main import simspark
from simspark.errors import GateError, InputError
from simspark.jobs import runs
from simspark.jobs.parsing import job_model
from simspark.jobs.publication import Published
from simspark.jobs.registry import COMMANDS
from simspark.version import __version__


def invoke(*arguments):
    return CliRunner().invoke(simspark, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def ran(spark, monkeypatch):
    """The jobs that reach the runner. One whose input names a failure fails that way."""
    jobs = []

    def run_job(spark, job, date):
        jobs.append((job, date))
        if failure := {"gate": GateError, "bad": InputError, "bug": KeyError}.get(job.input):
            raise failure("the reason")
        return Published("published", {}, "the result")

    monkeypatch.setattr(runs, "run_job", run_job)
    return jobs


@pytest.mark.parametrize("kind", COMMANDS)
def test_every_option_is_a_flag_with_help(kind):
    help = invoke(kind, "--help-all").stdout
    for name, field in job_model(kind).model_fields.items():
        if name not in ("kind", "name", "input", "output"):
            assert field.description, name
            assert {"k": "-k", "features": "--feature"}.get(name, f"--{name.replace('_', '-')}") in help


@pytest.mark.parametrize("kind", COMMANDS)
def test_help_opens_with_an_example_and_a_few_options(kind, ran):
    help = invoke(kind, "--help").stdout
    assert re.findall(r"^[A-Z][\w ,]+:$", help, re.M) == ["For a first run:"]
    assert len(help.splitlines()) <= 40 and "--help-all" in help and "--seed" not in help
    assert invoke(*re.search(r"Example:\s+simspark (.*)", help)[1].split()).exit_code == 0


def test_flags_become_the_job(ran):
    features = ["--feature", "price=numeric,weight=2", "--feature", "tags=set"]
    assert invoke("neighbors", "in", "out", "--id", "id", "-k", "3", *features).exit_code == 0
    result = invoke(
        "stats", "in", "out", "--columns", "a,b", "--columns", "c", "--spearman", "--date", "2024-02-29"
    )
    (neighbors, _), (stats, date) = ran
    assert (neighbors.k, neighbors.features["price"].weight, list(neighbors.features)) == (
        3,
        2,
        ["price", "tags"],
    )
    assert (stats.columns, stats.spearman, str(date)) == (["a", "b", "c"], True, "2024-02-29")
    assert not stats.given("seed") and result.stdout == "the result\n"


def test_one_flag_names_the_columns_of_each_table(ran):
    job = ["neighbors", "in", "out", "--id", "id", "--feature", "zip=postal", "--postal-codes", "codes"]
    names = ["--names", "id", "--names", "postal-codes=code,latitude,longitude", "--names", "zip"]
    assert invoke(*job, *names).exit_code == invoke(*job, *names[2:4]).exit_code == 0
    (both, _), (second, _) = ran
    assert both.names == {"input": ["id", "zip"], "postal_codes": ["code", "latitude", "longitude"]}
    assert both.reading.names == ["id", "zip"] and not second.reading.given("names")


@pytest.mark.parametrize(("input", "status"), [("bad", 2), ("gate", 3), ("bug", 1)])
def test_exit_status(ran, input, status):
    result = invoke("stats", input, "out")
    assert (result.exit_code, result.stdout, "Traceback" in result.stderr) == (status, "", status == 1)
    assert "the reason" in result.stderr


def test_bad_options_are_reported_together_before_any_job(ran):
    result = invoke("neighbors", "in", "out", "-k", "0", "--measure", "cosin")
    assert (result.exit_code, ran) == (2, [])
    assert all(part in result.stderr for part in ("--id is required", "-k is '0'", "Did you mean 'cosine'"))


@pytest.mark.parametrize(
    ("flags", "status", "inputs"),
    [
        ([], 3, ["gate"]),
        (["--keep-going"], 3, ["gate", "bad", "good"]),
        (["--only", "good"], 0, ["good"]),
        (["--only", "gate", "--only", "good", "--keep-going"], 3, ["gate", "good"]),
    ],
)
def test_a_job_file_stops_at_the_first_failure(ran, tmp_path, flags, status, inputs):
    job = "[[job]]\nkind = 'stats'\nname = '{0}'\ninput = '{0}'\noutput = 'out/{0}'\n"
    (tmp_path / "jobs.toml").write_text("".join(map(job.format, ["gate", "bad", "good"])))
    assert invoke("run", tmp_path / "jobs.toml", *flags).exit_code == status
    assert [job.input for job, _ in ran] == inputs


def test_a_range_runs_every_job_for_each_date_in_order(ran):
    result = invoke("stats", "in", "out/{date}", "--date", "2024-02-28..2024-03-01")
    assert [str(date) for _, date in ran] == ["2024-02-28", "2024-02-29", "2024-03-01"]
    assert result.stderr.count("published") == 3
    for dates in ("2024-03-01..2024-02-28", "2024-02-30", "2024-01-01..", "0001-01-01..2024-01-01"):
        assert invoke("stats", "in", "out", "--date", dates).exit_code == 2


@pytest.mark.parametrize(
    ("output", "input", "skipped"),
    [
        ("out/{date}", "./out/{date}/columns", True),
        ("out/{date}", "out", True),
        ("out/{date}", "out/{previous}", False),
        ("out", "outer", False),
        ("table:db.t", "table:DB.T_columns", True),
        ("table:db.t", "table:db.tt", False),
    ],
)
def test_only_the_readers_of_a_failed_output_are_skipped(ran, tmp_path, output, input, skipped):
    job = "[[job]]\nkind = 'stats'\ninput = '{}'\noutput = '{}'\n"
    (tmp_path / "jobs.toml").write_text(
        job.format("bad", output) + job.format(input, "b") + job.format("b", "c")
    )
    result = invoke("run", tmp_path / "jobs.toml", "--keep-going")
    assert (result.exit_code, len(ran), result.stderr.count("Skipped")) == (
        (2, 1, 2) if skipped else (2, 3, 0)
    )


def test_a_real_job_from_untidy_text(spark, tmp_path):
    (tmp_path / "in.csv").write_text(
        "Sales\n\nShop;unit.price;day\nA;1,5;2024-01-01\nB;2,5;2024-01-01\nC;9;2024-01-02\n"
    )
    flags = ["--columns", "UNIT.PRICE", "--where", "day = '{date}'", "--date", "2024-01-01"]
    assert invoke("stats", tmp_path / "in.csv", tmp_path / "out", *flags).exit_code == 0
    assert pd.read_parquet(tmp_path / "out" / "columns")[["count", "mean"]].to_numpy().tolist() == [[2, 2]]


def test_the_demo_leaves_a_lake_in_use_alone(tmp_path, monkeypatch):
    (tmp_path / "lake" / "ratings").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    result = invoke("demo")
    assert (result.exit_code, list((tmp_path / "lake" / "ratings").iterdir())) == (2, [])


def test_the_quick_commands_import_nothing_heavy(pytestconfig):
    sample = pytestconfig.rootpath / "tests" / "release" / "0.1.0" / "stored" / "cosine"
    script = f"""
import sys
from simspark.cli.main import main
for line in "--version", "--help", "neighbors --help", "measures":
    main(line.split())
main(["show", {str(sample)!r}, "film"])
assert not (heavy := {{"pyspark", "numba", "pandas", "scipy"}} & set(sys.modules)), heavy
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"simspark {__version__}\n") and "kendall" in result.stdout


def test_a_missing_java_is_one_line(tmp_path):
    command = [sys.executable, "-m", "simspark", "stats", "in", "out"]
    result = subprocess.run(
        command, env={"PATH": str(tmp_path)}, cwd=tmp_path, capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and "openjdk-17" in line
