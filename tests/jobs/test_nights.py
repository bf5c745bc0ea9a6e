# ruff: noqa: F811
"""Ten nights, each with another fault: good nights publish, and bad ones leave the last good table."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from simspark.cli.main import simspark
from simspark.errors import GateError, InputError
from simspark.jobs.approving import approve
from simspark.jobs.dates import parse_dates
from simspark.jobs.execute import run_job
from simspark.jobs.freshness import age_in_days
from simspark.jobs.parsing import parse_job
from simspark.jobs.runs import run_all
from simspark.spark.table import Table
from tests.jobs.copying import run  # noqa: F401

JOBS = """
[[job]]
name = "similar"
kind = "neighbors"
input = "sales.parquet"
output = "similar"
id = "product"
over = "basket"
k = 3
time = "time"
max_age = "2d"
max_input_drop = 0.3
{gate}

[[job]]
name = "scores"
kind = "stats"
input = "similar"
output = "scores/{{date}}"
columns = ["score"]
keep = 2
"""


class Shop:
    def __init__(self):
        self.log = ""

    def sell(self, day, baskets=200):
        """The sales up to the evening before that day of January."""
        random = np.random.default_rng(day)
        rows = {
            "basket": random.integers(baskets, size=5 * baskets),
            "product": random.integers(30, size=5 * baskets),
        }
        pd.DataFrame(rows).assign(time=pd.Timestamp(2025, 1, day) - pd.Timedelta(hours=4)).to_parquet(
            "sales.parquet"
        )

    def night(self, day, gate=""):
        """The exit status, and the states in the closing table."""
        Path("jobs.toml").write_text(JOBS.format(gate=gate))
        result = CliRunner().invoke(
            simspark, ["run", "jobs.toml", "--keep-going", "--date", f"2025-01-{day:02}"]
        )
        self.log = result.stderr
        assert "Traceback" not in self.log and "\x1b" not in self.log
        return result.exit_code, *(line.split()[2] for line in self.log.splitlines()[-2:])

    @property
    def manifest(self):
        return json.loads(Path("similar/_manifest.json").read_text())

    @property
    def table(self):
        return {file.name: file.read_bytes() for file in Path("similar").iterdir()}

    @property
    def part(self):
        return max(Path("similar").glob("part-*"), key=lambda file: file.stat().st_size)


@pytest.mark.slow
def test_ten_nights(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop, good = Shop(), (0, "published", "published")

    # 1. The feed died before the first night, so there is no earlier table to speak of.
    shop.sell(1)
    assert shop.night(10) == (3, "held", "skipped")
    assert "--max-age 2d failed: the newest event is 9.2 days old" in shop.log
    assert "unchanged" not in shop.log and "the job similar was held back" in shop.log
    report = Path(".similar.held/_report.html").read_text()
    assert report.index("Held back") < report.index("--max-age 2d failed") < report.index("<h1>")

    # 2. It is mended, and the shop restricts the table.
    shop.sell(11)
    assert shop.night(11) == good and "similar/_report.html" in shop.log
    assert f" {len(pd.read_parquet('similar'))} " in shop.log.splitlines()[-2]
    Path("similar").chmod(0o750)

    # 3. The feed exports yesterday's rows again.
    shop.sell(11)
    assert shop.night(12) == good and Path("similar").stat().st_mode & 0o777 == 0o750
    for place in (shop.log, *shop.manifest["warnings"][:1], Path("similar/_report.html").read_text()):
        assert "The input is the same as on 2025-01-11" in place

    # 4. Half of the sales are missing.
    last_good = shop.table
    shop.sell(13, baskets=100)
    assert shop.night(13) == (3, "held", "skipped") and shop.table == last_good

    # 5. The export is another table, with a terminal escape in a name.
    pd.DataFrame({"\x1b[2Jproduct": [1], "basket": [1], "time": [0]}).to_parquet("sales.parquet")
    assert shop.night(14) == (2, "failed", "skipped") and shop.table == last_good
    assert "[2Jproduct" in shop.log

    # 6. A part of last night's table is cut off.
    shop.sell(15)
    (part := shop.part).write_bytes(part.read_bytes()[:-20])
    assert shop.night(15) == good and part.name in shop.log and "the same as" not in shop.log
    assert shop.manifest["figures"]["input_drop"] == 0

    # 7. A part is gone, and tonight a gate needs it.
    shop.sell(16)
    (part := shop.part).unlink()
    last_good = shop.table
    assert shop.night(16, "max_churn = 1") == (2, "failed", "skipped") and shop.table == last_good
    assert part.name in shop.log and "--max-churn cannot do without it" in shop.log
    assert "Plan" not in shop.log

    # 8. Without that gate, the next night mends it.
    shop.sell(17)
    assert shop.night(17) == good

    # 9. A part has the right size, but its rows are garbage.
    shop.sell(18)
    content = shop.part.read_bytes()
    shop.part.write_bytes(content[:4] + bytes(200) + content[204:])
    assert shop.night(18) == good and "The previous output is damaged" in shop.log

    # 10. The manifest of the statistics is cut off, and someone has left notes among them.
    shop.sell(19)
    Path("scores/2025-01-18/_manifest.json").write_text('{"format_ver')
    Path("scores/2025-01-01").mkdir()
    Path("scores/2025-01-01/notes.txt").write_text("mine")
    assert shop.night(19) == good and "2025-01-18/_manifest.json" in shop.log
    left = {folder.name for folder in Path("scores").iterdir()}
    assert {"2025-01-01", "2025-01-19"} <= left <= {"2025-01-01", "2025-01-17", "2025-01-18", "2025-01-19"}
    assert shop.manifest["date"] == "2025-01-19"


@pytest.mark.parametrize("cell", ["timestamp(t)", "date(t)", "t", "unix_millis(timestamp(t))"])
def test_the_age_is_of_the_newest_event_up_to_the_date(spark, cell):
    times = "values ('2025-01-30'), ('2025-01-31 00:00:00Z'), ('2099-01-01'), (null) as events(t)"
    df = spark.sql(f"select struct({cell} as At) as meta from {times}")
    assert age_in_days(Table.through_spark(df), "meta.at", *parse_dates("2025-02-20")) == 20


def test_a_later_run_says_that_its_input_was_held(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("day,x\n31/01/2025,1\n30/01/2025,2\n")
    lines = ["stats in.csv s/{date} --time day --max-age 1w", "stats s/{date}/columns again"]
    held, reader = (CliRunner().invoke(simspark, [*line.split(), "--date", "2025-02-20"]) for line in lines)
    assert (held.exit_code, reader.exit_code) == (3, 2)
    assert "was held back by a gate" in reader.stderr and "20.0 days old" in reader.stderr


@pytest.mark.parametrize(
    "text", ["{}", '{"written_by": "simspark", "format_version": 1, "kind": "stats", "tables": {}}']
)
def test_a_manifest_that_is_json_but_not_whole_stops_only_a_gate(run, text):
    run(3, "out/{date}")
    Path("out/2024-01-01/_manifest.json").write_text(text)
    with pytest.raises(InputError, match="--max-input-drop cannot do without it"):
        run(3, "out/{date}", day=2, max_input_drop=0)
    assert "2024-01-01/_manifest.json" in run(3, "out/{date}", day=2)["warnings"][0]


@pytest.mark.parametrize("output", ["out", "out/{date}"])
def test_the_history_runs_through_held_nights_and_previous_overrides_it(run, output):
    for day in (1, 2):
        run(100, output, day, max_input_drop=0.3)
    shutil.copytree(output.format(date="2024-01-02"), "exact")
    for day in range(3, 7):
        with pytest.raises(GateError, match=r"usable rows 100 → 40 \(-60.0%\), compared with"):
            run(40, output, day, max_input_drop=0.3)
    assert run(40, output, 7, max_input_drop=0.3)["figures"]["input_drop"] == 0
    with pytest.raises(GateError, match="compared with the night of 2024-01-02"):
        run(40, output, 8, max_input_drop=0.3, previous="exact")


def test_an_output_without_a_whole_history_is_its_only_night(run):
    run(100)
    Path("out/_history.json.gz").write_bytes(b"cut")
    tonight = run(50, day=2)
    assert tonight["figures"]["input_drop"] == 0.5 and "_history.json.gz is damaged" in tonight["warnings"][0]
    del tonight["side_files"]["_history.json.gz"]  # as an earlier release left it
    Path("out/_history.json.gz").unlink()
    Path("out/_manifest.json").write_text(json.dumps(tonight))
    tonight = run(100, day=3)
    assert (tonight["figures"]["input_growth"], tonight["warnings"]) == (1, [])


def test_a_previous_output_that_matches_nothing_is_a_warning(run):
    assert "matches --previous typo/{previous}" in run(3, previous="typo/{previous}")["warnings"][0]


def test_a_dead_feed_behind_a_dated_condition_is_noticed_whatever_the_log_level(run, caplog):
    caplog.set_level(logging.ERROR)
    first, second = (run(3, day=day, where="date '{date}' is not null")["warnings"] for day in (1, 2))
    assert not first and "The input is the same as on 2024-01-01" in second[0]


@pytest.mark.parametrize(
    ("read", "state"), [("table:default.Sales", "skipped"), ("table:sales_raw", "failed")]
)
def test_only_the_readers_of_a_failed_table_are_skipped(spark, tmp_path, read, state):
    places = [(tmp_path / "absent", "table:sales"), (read, tmp_path / "out")]
    jobs = [parse_job({"kind": "stats", "input": input, "output": output}) for input, output in places]
    assert [each.state for each in run_all(spark, jobs, parse_dates(None))] == ["failed", state]


@pytest.mark.parametrize(("kind", "file"), [("stats", "moments.json"), ("outliers", "*.arrow")])
def test_garbage_inside_last_nights_model_is_a_warning(spark, tmp_path, kind, file):
    pd.DataFrame({"id": range(9), "x": np.arange(9.0) ** 2}).to_parquet(tmp_path / "in")
    job = {"kind": kind, "input": tmp_path / "in", "output": tmp_path / "out"}
    job = parse_job(job | ({"id": "id"} if kind == "outliers" else {}))
    run_job(spark, job)
    (stored,) = (tmp_path / "out").rglob(file)
    stored.write_bytes(b"x" * stored.stat().st_size)
    assert "The previous output is damaged" in " ".join(run_job(spark, job).manifest["warnings"])


def test_an_approved_night_can_be_run_again_until_its_input_changes(run, spark):
    keys = {"output": "out/{date}", "max_input_drop": 0.3}
    run(100, day=1, **keys)
    with pytest.raises(GateError):
        run(40, day=2, **keys)
    assert "simspark show" in CliRunner().invoke(simspark, ["show", "out/2024-01-02"]).stderr
    assert (
        "Held back: --max-input-drop" in CliRunner().invoke(simspark, ["show", "out/.2024-01-02.held"]).stderr
    )
    approve(spark, "out/2024-01-02")
    job = parse_job({"kind": "stats", "input": "in.parquet", **keys})
    for _ in range(2):
        [gate] = run_job(spark, job, *parse_dates("2024-01-02")).manifest["gates"]
        assert gate["passed"] and gate["finding"].endswith("That has been approved.")
    with pytest.raises(GateError):
        run(39, day=2, **keys)
