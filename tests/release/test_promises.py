"""The two promises: programs written against a release keep working, and what it stored opens whole.

Each numbered folder holds a job file and what that release stored. The first also has inputs and the surface.
"""

import datetime
import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import simspark
from simspark.cli.main import simspark as cli
from tests.release.surface import surface

RELEASE = Path(__file__).with_name("0.1.0")
STORED = sorted(folder.name for folder in (RELEASE / "stored").iterdir())
OF_ALL_RELEASES = sorted(RELEASE.parent.glob("*/stored/*"))


def manifest_of(folder):
    return json.loads((folder / "_manifest.json").read_text())


def cells(folder):
    def flattened(cell):
        if isinstance(cell, dict | list):
            return [
                leaf
                for part in (cell.values() if isinstance(cell, dict) else cell)
                for leaf in flattened(part)
            ]
        return [cell]

    rows = [flattened(row) for row in pq.read_table(folder).to_pylist()]
    return sorted(rows, key=lambda row: [str(cell) for cell in row if not isinstance(cell, float)])


def assert_same_table(found, released):
    """To the last bits, which may differ between the processors that wrote and that test."""
    columns = pq.read_table(released).schema
    assert [(field.name, field.type) for field in pq.read_table(found).schema][: len(columns)] == [
        (field.name, field.type) for field in columns
    ]
    for row, expected in zip(cells(found), cells(released), strict=True):
        assert row[: len(expected)] == [
            pytest.approx(cell, 1e-6, 1e-9, nan_ok=True) if isinstance(cell, float) else cell
            for cell in expected
        ]


@pytest.fixture
def folder(spark, tmp_path):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    with chdir(tmp_path):
        yield tmp_path


def test_every_name_flag_key_and_default_is_still_there():
    released, now = json.loads((RELEASE / "surface.json").read_text()), surface()
    assert set(released["names"]) <= set(now["names"])
    released["flags"]["recommend"].remove("--seed")  # as the changelog says
    del released["job_keys"]["recommend"]["seed"]
    # As the changelog says, `--names TABLE=a,b` stands for each `--TABLE-names a,b`.
    for command, flags in released["flags"].items():
        kept = {flag for flag in flags if not re.fullmatch(r"--.+-names", flag)}
        assert kept <= set(now["flags"][command]), command
    for kind, keys in released["job_keys"].items():
        defaults = {key: value for key, value in keys.items() if not key.endswith("_names")} | {"names": {}}
        defaults.pop("popularity_exponent", None)  # each measure has its own
        if kind == "outliers":  # as the changelog says
            defaults |= {"method": "auto", "cutoff": "auto"}
        assert defaults == {key: now["job_keys"][kind].get(key, "gone") for key in defaults}, kind


def stored_rows(folder):
    lines = sum(len(file.read_bytes().splitlines()) for file in folder.glob("part-*.jsonl"))
    return lines or pq.read_table(folder).num_rows


@pytest.mark.parametrize("stored", OF_ALL_RELEASES, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_stored_output_opens_whole(stored, spark):
    tables = simspark.load(stored).tables
    assert {part: table.count() for part, table in tables.items()} == {
        part: stored_rows(stored / part) for part in manifest_of(stored)["tables"]
    }
    shown = CliRunner().invoke(cli, ["show", str(stored)])
    assert shown.exit_code == 0 and len(shown.stdout.splitlines()) > 2


def test_stored_models_give_what_they_gave(folder):
    for name, kind in (("outliers", "outliers"), ("robust", "outliers"), ("embed", "embed")):
        job = {"kind": kind, "input": "houses.parquet", "id": "house", "model": f"stored/{name}"}
        simspark.run(job | {"output": name})
        assert_same_table(folder / name, folder / "stored" / name)


@pytest.mark.parametrize("name", ["outliers", "local", "target"])
def test_outlier_models_of_the_second_release_give_what_they_gave(name, folder):
    stored = RELEASE.with_name("0.2.0") / "stored" / name
    job = {"kind": "outliers", "input": "houses.parquet", "id": "house", "model": stored, "output": name}
    simspark.run(job, date="2025-01-31")
    assert_same_table(folder / name, stored)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_stored_moments_merge(release, folder):
    houses = pq.read_table("houses.parquet").to_pandas()
    later = houses.assign(area=houses["area"] + 10)
    stored = RELEASE.with_name(release) / "stored" / "stats"
    merged = simspark.stats(later, merge=stored).columns.where("column = 'area'").first()
    assert (merged["count"], merged["mean"]) == (2 * len(houses), pytest.approx(houses["area"].mean() + 5))


@pytest.mark.slow
def test_the_released_job_file_replaces_its_outputs_with_the_same_tables(folder):
    jobs = Path("jobs.toml")
    upgrade = 'output = "stored/outliers"'  # the changelog's step, to keep the released default
    jobs.write_text(jobs.read_text().replace(upgrade, f'{upgrade}\nmethod = "classical"\ncutoff = "chi2"'))
    for name, measure in (("cosine", "cosine"), ("features", "gower")):
        upgrade = f'output = "stored/{name}"'
        jobs.write_text(jobs.read_text().replace(upgrade, f'{upgrade}\nmeasure = "{measure}"'))
    jobs.write_text(jobs.read_text().replace('value = "rating"\nneighbors =', "neighbors ="))
    simspark.run("jobs.toml", date=datetime.date(2025, 1, 31))
    for name in STORED:
        found, released = folder / "stored" / name, RELEASE / "stored" / name
        now, then = manifest_of(found), manifest_of(released)
        assert now["versions"]["simspark"] == simspark.__version__
        assert then.keys() <= now.keys() and then["counts"].keys() <= now["counts"].keys(), name
        assert {file.name for file in released.glob("_*")} <= {file.name for file in found.glob("_*")}, name
        if name == "robust":  # the release's empirical cutoff was a quota for each small group
            distances = (pq.read_table(each).sort_by("house")["distance"] for each in (found, released))
            assert next(distances).to_pylist() == pytest.approx(next(distances).to_pylist())
            continue
        assert then["counts"].items() <= now["counts"].items(), name
        if name != "embed":  # training rounds otherwise on another processor
            for part in then["tables"]:
                assert_same_table(found / part, released / part)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("outliers houses.parquet out --max-outlier-share 1", 0),
        ("outliers houses.parquet out --where raise_error('broken')=1", 1),
        ("outliers absent.parquet out", 2),
        ("outliers houses.parquet out --alpha 0.5 --max-outlier-share 0", 3),
    ],
)
def test_exit_statuses(folder, line, status):
    assert CliRunner().invoke(cli, line.split()).exit_code == status
