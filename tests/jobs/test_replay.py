"""A grocer's weeks through the command line, under the gates of conf/nightly.toml."""

import gzip
import json
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

from simspark.cli.main import simspark
from tests import shop

pytestmark = pytest.mark.slow

NIGHTS = 15
CAUSES = {
    "twice": ["--max-input-growth 0.5 failed: usable rows", "duplicate rows 0.0% → 50.0%"],
    "half": ["--max-input-drop 0.3 failed: usable rows", "compared with a usual Tuesday"],
    "store": ["--max-drift 0.25 failed: rows where store is S0"],
    "cents": ["--max-drift 0.25 failed: median price where store is S1"],
}


def invoke(*words):
    return CliRunner().invoke(simspark, list(map(str, words)))


def night(number, fault=lambda day: day):
    fault(shop.sales(number)).to_parquet(f"{shop.date(number)}.parquet", index=False)
    return invoke("run", "jobs.toml", "--date", shop.date(number))


def manifest(number):
    return json.loads(Path(f"out/{shop.date(number)}/_manifest.json").read_text())


@pytest.fixture(scope="module")
def weeks(spark, tmp_path_factory, pytestconfig):
    example = tomllib.loads((pytestconfig.rootpath / "conf" / "nightly.toml").read_text())["job"][0]
    job = {"kind": "stats", "input": "{date}.parquet", "output": "out/{date}", "group": "store", "keep": 2}
    job |= {key: limit for key, limit in example.items() if key.startswith("max_")}
    with chdir(folder := tmp_path_factory.mktemp("replay")):
        Path("jobs.toml").write_text("\n".join(["[[job]]", *(f"{key} = {job[key]!r}" for key in job)]))
        return folder, [night(number) for number in range(NIGHTS)]


@pytest.fixture
def copy(weeks, tmp_path):
    with chdir(shutil.copytree(weeks[0], tmp_path / "copy")):
        yield


def test_ordinary_nights_are_quiet_once_a_weekend_has_been_seen(weeks):
    assert [number for number, run in enumerate(weeks[1]) if run.exit_code or "Drift" in run.stderr] == [5, 6]


@pytest.mark.parametrize("fault", shop.FAULTS)
def test_a_fault_is_held_and_the_next_night_published(copy, fault):
    run = night(NIGHTS, shop.FAULTS[fault])
    report = Path(f"out/.{shop.date(NIGHTS)}.held/_report.html").read_text()
    opening = report.partition("<h1>")[0]
    assert run.exit_code == 3 and all(cause in run.stderr and cause in opening for cause in CAUSES[fault])
    assert "_report.html" in run.stderr and report.count('r="4.5" class="held"') >= 1
    assert night(NIGHTS + 1).exit_code == 0 and not manifest(NIGHTS + 1)["warnings"]


def test_an_approved_change_is_usual_at_once(copy):
    assert night(NIGHTS, shop.FAULTS["cents"]).exit_code == 3
    output = f"out/{shop.date(NIGHTS)}"
    assert invoke("approve", output).exit_code == 0
    report = Path(output, "_report.html").read_text()
    assert "approved and published" in report and "was not published" not in report
    assert night(NIGHTS + 1, shop.FAULTS["cents"]).exit_code == 0
    history = json.loads(gzip.decompress(Path(f"out/{shop.date(NIGHTS + 1)}/_history.json.gz").read_bytes()))
    assert [each["state"] for each in history["nights"][-3:]] == ["published", "approved", "published"]
