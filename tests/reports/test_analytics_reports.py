"""The jobs `stats` and `outliers` as published: models, figures and reports."""

import html
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simspark.errors import InputError
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from simspark.reports.words import reason_in_words

MARKUP = "<script>document.title='run'</script><img src=x> $\\frac{a$ {{ 7*7 }}"


def publish(spark, kind, source, output, **options):
    return run_job(spark, parse_job({"kind": kind, "input": str(source), "output": str(output), **options}))


def report_of(published):
    return (Path(published.output) / "_report.html").read_text()


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", page)).split())


@pytest.fixture(scope="module")
def marked_up(spark, tmp_path_factory):
    """Both reports of a table with markup in its names and cells."""
    folder, rng = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 3)), columns=[MARKUP, "b", "c"])
    frame.iloc[0, 0] = 40
    frame = frame.assign(total=frame.b + frame.c, fixed=1.0, name=[f"{MARKUP}{at}" for at in range(500)])
    frame.to_parquet(folder / "input.parquet")
    return {
        "outliers": publish(
            spark, "outliers", folder / "input.parquet", folder / "odd", id="name", method="classical"
        ),
        "stats": publish(spark, "stats", folder / "input.parquet", folder / "stats"),
    }


@pytest.mark.parametrize("kind", ["outliers", "stats"])
def test_users_text_stays_text_and_nothing_is_fetched(marked_up, kind):
    page = report_of(marked_up[kind])
    assert page.count("<script") == (kind == "outliers") and "<img" not in page
    assert not re.search(r"""href=["'](?!#)|url\((?!#)|@import""", page)
    for words in (MARKUP[:30], "Constant: fixed.", "exactly from the others: b, c and total."):
        assert words in text_of(page)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "finding"), [("outliers", "of 500 rows"), ("stats", "500 rows of 6 columns")]
)
def test_reports_draw_in_a_browser(marked_up, kind, finding, tmp_path):
    from matplotlib.image import imread

    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--window-size=1150,2200",
    ]
    command += [f"--user-data-dir={tmp_path}", Path(marked_up[kind].output, "_report.html").as_uri()]
    shot = tmp_path / "page.png"
    subprocess.run([*command, f"--screenshot={shot}"], check=True, capture_output=True, timeout=120)
    dom = subprocess.run(
        [*command, "--dump-dom"], check=True, capture_output=True, text=True, timeout=120
    ).stdout
    assert f"<title>simspark {kind}" in dom and "<script>document" not in dom
    assert finding in re.search("<h1>(.*)</h1>", dom)[1]
    is_blue = np.abs(imread(shot)[..., :3] * 255 - (47, 102, 144)).max(axis=2) < 3
    assert is_blue.sum() > 2000  # the bars and histograms were painted


def test_king_countys_33_bedrooms(spark, real_data, tmp_path):
    published = publish(
        spark,
        "outliers",
        real_data / "king-county",
        tmp_path / "odd",
        id="id",
        method="classical",
        cutoff="chi2",
    )
    text = text_of(report_of(published))
    assert "2402100895" in text and "bedrooms 33, expected about 3" in text
    assert (
        "19 columns have rank 18" in text
        and "expected about -" not in text.replace("about -12", "")
        and "without --cutoff" in text
    )
    table = pd.read_parquet(published.output)
    numbers = pd.read_csv(real_data / "king-county" / "kc_house_data.csv").drop(
        columns=["id", "date", "sqft_above"]
    )
    centred = ((numbers - numbers.mean()) / numbers.std()).to_numpy()
    squared = np.einsum("rc,rc->r", centred @ np.linalg.inv(np.cov(centred.T)), centred)
    np.testing.assert_allclose(np.sort(table.distance_squared), np.sort(squared), rtol=1e-8)
    assert published.manifest["figures"]["outlier_share"] == table.is_outlier.mean()


def test_the_output_of_another_command_is_no_model(spark, marked_up, tmp_path):
    stats = marked_up["stats"]
    with pytest.raises(InputError, match="it is the output of stats"):
        publish(spark, "outliers", stats.manifest["input"], tmp_path / "odd", model=stats.output)


def test_the_stats_report_reads_years_longitudes_text_and_ids(spark, tmp_path):
    rng = np.random.default_rng(0)
    year = np.sort(rng.integers(1900, 2016, 400))
    cells = {"sale": 10**9 + 7 * np.arange(400), "year": year, "long": np.linspace(-122.519, -121.315, 400)}
    pd.DataFrame(cells | {"town": ["Kent", "Kent", "Kent", "Auburn"] * 100}).to_parquet(
        tmp_path / "in.parquet"
    )
    text = text_of(report_of(publish(spark, "stats", tmp_path / "in.parquet", tmp_path / "stats")))
    assert all(words in text for words in (str(year[0]), "-122.519", "Kent 75%, Auburn 25%"))
    assert "1,9" not in text and "1,000," not in text
    assert "sale" not in text.partition("looking like ids: sale.")[2] and "like ids: sale." in text


def test_stats_merge_into_their_own_output_from_the_first_night(spark, tmp_path):
    output = tmp_path / "stats"
    for night, cells in enumerate(["1,a\n2,b\n", "NA,7\n6,8\n"]):
        (source := tmp_path / f"{night}.csv").write_text("x,t\n" + cells)
        publish(spark, "stats", source, output, merge=str(output))
    found = pd.read_parquet(output / "columns").set_index("column")
    assert (found["mean"]["x"], found["missing"]["x"], found["count"]["t"]) == (3, 1, 4)
    with pytest.raises(InputError, match="not a simspark output"):
        publish(spark, "stats", source, output, merge=str(tmp_path / "typo"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["outliers", "stats"])
def test_a_report_stays_small_for_a_wide_long_table(spark, kind, tmp_path):
    names = [f"{'<&>' * 100}{at}" for at in range(400)]
    pd.DataFrame(np.random.default_rng(0).standard_t(2, (30_000, 400)), columns=names).to_parquet(
        tmp_path / "in.parquet"
    )
    assert len(report_of(publish(spark, kind, tmp_path / "in.parquet", tmp_path / "out"))) < 2_000_000


@pytest.mark.parametrize(
    ("value", "expected", "words"),
    [
        (33, 2.87, "33, expected about 3"),
        (1_164_794, 25_300, "1,164,794, expected about 30,000"),
        (47.71, 47.2345, "47.71, expected about 47.23"),
        (7, -1e-17, "7, expected about 0"),
    ],
)
def test_reasons_read_as_people_would_say_them(value, expected, words):
    assert reason_in_words({"column": "x", "value": value, "expected": expected}) == f"x {words}"
