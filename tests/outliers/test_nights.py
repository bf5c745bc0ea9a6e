"""`outliers` and `stats` from night to night."""

import datetime
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simspark
from simspark import GateError, InputError

RELEASE = Path(__file__).parent.parent / "release" / "0.1.0"


def sales(**odd):
    """Ordinary rows r0 to r199, with another price for some."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(90, 110, (200, 2)), [f"r{at}" for at in range(200)], ["price", "area"])
    frame.loc[list(odd), "price"] = list(odd.values())
    return frame.rename_axis("id").reset_index().assign(outlier_status="mine")


def night(folder, day, frame, **keys):
    frame.to_parquet(source := folder / f"{day}.parquet")
    job = {"kind": "outliers", "input": source, "output": folder / "odd", "id": "id", "method": "robust"}
    return simspark.run(job | keys, date=f"2025-01-0{day}")


def statuses(table):
    rows = table.where("outlier_status is not null").collect()
    assert all(
        row.input_outlier_status == "mine" and row.is_outlier == bool(row.first_flagged) for row in rows
    )
    return {row.id: (row.outlier_status, row.first_flagged and row.first_flagged.day) for row in rows}


def test_outliers_are_followed_from_night_to_night(spark, tmp_path):
    first = night(tmp_path, 1, sales(r0=500, r1=400, r2=300, r3=200), top=1)
    assert statuses(first.table) == {"r0": ("new", 1)}

    second = night(tmp_path, 2, sales(r0=500, r1=400, r4=250).query("id != 'r3'"))
    assert statuses(second.table) == {"r0": ("continuing", 1), "r1": ("continuing", 1), "r4": ("new", 2)}
    assert (second.counts["no_longer_outliers"], second.counts["earlier_outliers_gone"]) == (1, 1)
    assert "1 outlier is new since 2025-01-01" in second.report
    assert re.findall(r"<(?:tr><td|li)>(r\d)", second.report) == ["r4", "r0", "r1", "r2", "r3"]

    sales(r0=500, r1=400)[:2].to_csv(seen := tmp_path / "seen.csv", index=False, float_format="%.12g")
    third = night(tmp_path, 3, sales(r0=500, r1=450, r4=250), accepted=seen)
    assert statuses(third.table) == {
        "r0": ("accepted", None),
        "r1": ("continuing", 1),
        "r4": ("continuing", 2),
    }
    assert (third.counts["outliers"], third.counts["no_longer_outliers"]) == (2, 0)

    changed = simspark.outliers(
        sales(r0=510, r4=250), id="id", method="robust", previous=third, accepted=seen, date="2025-01-04"
    )
    assert statuses(changed.table) == {"r0": ("new", 4), "r4": ("continuing", 2)}
    by_id = simspark.outliers(
        sales(r0=510, r4=250), id="id", method="robust", previous=changed, accepted=["r4"]
    )
    assert statuses(by_id.table) == {"r0": ("continuing", 4), "r4": ("accepted", None)}


@pytest.mark.slow
def test_a_rerun_says_the_same_and_a_repeated_id_may_be_new(spark, tmp_path):
    for _ in range(2):
        assert statuses(night(tmp_path, 1, sales(r0=500)).table) == {"r0": ("new", 1)}
    night(tmp_path, 2, sales(r1=400))  # a bad load, in which r0 is ordinary
    again = night(tmp_path, 2, sales(r0=500, r1=400))
    assert statuses(again.table) == {"r0": ("continuing", 1), "r1": ("new", 2)}
    assert "1 outlier is new since 2025-01-01" in again.report

    third = night(tmp_path, 3, pd.concat([sales(r0=500, r1=450), sales(r0=900)[:1]]))
    found = {row.price: row.outlier_status for row in third.table.where("is_outlier").collect()}
    assert found == {500: "continuing", 450: "continuing", 900: "new"}


@pytest.mark.slow
def test_outputs_of_the_release_serve_as_previous(spark):
    houses, stored = (
        pd.read_parquet(RELEASE / "houses.parquet"),
        simspark.load(RELEASE / "stored" / "outliers"),
    )
    again = simspark.outliers(houses, id="house", model=stored, previous=stored)
    assert again.counts["continuing_outliers"] == stored.counts["outliers"] > 0
    dates = {row.first_flagged for row in again.table.where("is_outlier").collect()}
    assert dates == {datetime.date.fromisoformat(stored.manifest["date"])}

    drift = simspark.stats(houses.assign(area=houses.area / 10), previous=RELEASE / "stored" / "stats").drift
    assert [row.column for row in drift.where("drifted").collect()] == ["area"]
    with pytest.raises(InputError, match="not the output or the result of a stats job"):
        simspark.stats(houses, previous=stored)


def test_drift_is_written_and_gated(spark, tmp_path):
    def run(day, frame):
        frame.assign(day=datetime.date(2025, 1, day)).to_parquet(source := tmp_path / f"{day}.parquet")
        return simspark.run(
            {"kind": "stats", "input": source, "output": tmp_path / "stats", "max_drift": 0.5}
        )

    assert "drift" not in run(1, sales()).tables
    second = run(2, sales().assign(price=sales().price.round().astype(int)))
    found = second.tables["drift"].toPandas().set_index("column")
    assert not found.drifted.any() and found.loc["price", ["previous_type", "type"]].tolist() == [
        "double",
        "bigint",
    ]
    with pytest.raises(GateError, match=r"--max-drift 0\.5 failed"):
        run(3, sales().assign(area=sales().area * 10.76))


@pytest.mark.slow
def test_the_list_sorts_and_searches_in_a_browser(spark, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    frame = sales(r0=500, r1=-400, r2=2000).replace({"id": {"r0": "<b>shed", "r1": "shed"}})
    (tmp_path / "report.html").write_text(night(tmp_path, 1, frame).report)
    # The report's own policy forbids this script, so it acts from a page around the report.
    (page := tmp_path / "user.html").write_text("""<iframe src="report.html" onload="
        const page = this.contentDocument, search = page.getElementById('search');
        const ids = '#rows tr:not([hidden]) td:first-child';
        const shown = () => [...page.querySelectorAll(ids)].map(cell => cell.innerText);
        const seen = [shown()];
        [...page.querySelectorAll('#rows th')].find(each => each.innerText == 'price').click();
        seen.push(shown());
        search.value = '<B>SHED';
        search.dispatchEvent(new Event('input'));
        document.title = [...seen, shown()].join(' ')"></iframe>""")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--allow-file-access-from-files",
    ]
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    assert "<title>r2,shed,&lt;b&gt;shed shed,&lt;b&gt;shed,r2 &lt;b&gt;shed</title>" in dom
