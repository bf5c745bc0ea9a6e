import datetime
import tomllib

import pandas as pd
import pytest

from simspark.errors import InputError
from simspark.jobs import sources
from simspark.jobs.dates import JobContext
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job

LONG = {"kind": "neighbors", "id": "movie", "over": "user"}


@pytest.fixture
def load(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"movie": ["a"], "user": ["b"]}).to_parquet("2024-01-02.parquet")

    def load(**options):
        job = parse_job({"input": "{date}.parquet", "output": "out", **options})
        context = JobContext(spark, datetime.date(2024, 1, 2))
        return sources.load(context, job, sources.table_paths(context, job), None)[1]

    return load


def test_text_options_reach_a_second_table_beside_parquet(load, tmp_path):
    (tmp_path / "items.csv").write_text("movie,title\na,Zoë\n", "cp1252")
    assert load(**LONG, items="items.csv", title="title", encoding="cp1252").items.df.first().title == "Zoë"
    with pytest.raises(InputError, match="--encoding applies to delimited text"):
        load(**LONG, encoding="cp1252")


@pytest.mark.parametrize("content", ["1,x\n2,y\n", "movie,title\na,b,c\n"])
def test_a_second_table_gets_no_advice_that_only_the_input_can_take(load, tmp_path, content):
    (tmp_path / "items.csv").write_text(content)
    with pytest.raises(InputError, match="one header line") as caught:
        load(**LONG, items="items.csv", title="title")
    assert "--skip-rows" not in str(caught.value) and "--separator" not in str(caught.value)


def test_names_for_an_absent_table_are_refused_before_spark():
    with pytest.raises(InputError, match=r"'item', and this job reads no such .* input= or items="):
        parse_job({**LONG, "input": "in", "output": "out", "items": "t", "title": "b", "names": "item=a,b"})


def test_a_second_table_without_a_header_takes_its_names(load, tmp_path):
    (tmp_path / "items.csv").write_text("1,x\n2,y\n")
    job = {**LONG, "items": "items.csv", "title": "title"}
    with pytest.raises(InputError, match="Name its 2 columns with --names items="):
        load(**job)
    items = load(**job, names={"items": ["movie", "title"]}).items
    assert sorted(map(tuple, items.df.collect())) == [("1", "x"), ("2", "y")]


def test_a_geonames_path_is_dated(load):
    assert load(kind="embed", id="movie", geonames="{date}.txt").geonames == "2024-01-02.txt"


@pytest.mark.slow
def test_the_job_that_evaluate_prints_is_undated(spark, tmp_path):
    events = [(f"u{user}", f"m{(user + step) % 9}") for user in range(30) for step in range(5)]
    pd.DataFrame(events, columns=["user", "movie"]).to_parquet(tmp_path / "2024-01-02.parquet")
    typed = {"input": f"{tmp_path}/{{date}}.parquet", "where": "user > '{date}'"}
    job = parse_job(LONG | typed | {"kind": "evaluate", "measure": "cosine", "output": tmp_path / "out"})
    printed = run_job(spark, job, datetime.date(2024, 1, 2)).printed
    (best,) = tomllib.loads(printed[printed.index("[[job]]") :])["job"]
    assert typed.items() <= best.items()


def test_the_group_of_a_stored_model_is_read_as_text(spark, tmp_path):
    (tmp_path / "in.csv").write_text("size,x\n" + "".join(f"1.50,{n}\n" for n in range(9)))
    job = {"kind": "outliers", "input": str(tmp_path / "in.csv"), "output": str(tmp_path / "fit")}
    run_job(spark, parse_job(job | {"group": "size"}))
    scored = run_job(spark, parse_job(job | {"model": job["output"], "output": str(tmp_path / "new")}))
    assert scored.manifest["counts"]["scored_rows"] == 9


def test_only_its_own_output_may_be_absent_on_the_first_night(load):
    assert load(kind="stats", output="s/{date}", merge="s/{date}").merge is None
    with pytest.raises(InputError, match="only the job's own output"):
        load(kind="stats", output="s/{date}", merge="typo/{date}")


@pytest.mark.slow
def test_the_categories_of_a_stored_model_are_read_as_text(spark, tmp_path):
    (tmp_path / "in.csv").write_text("id,size,x\n" + "".join(f"{n},{n % 2}.50,{n}\n" for n in range(40)))
    job = {"kind": "embed", "id": "id", "input": tmp_path / "in.csv", "output": tmp_path / "fit"}
    run_job(spark, parse_job(job | {"features": {"size": "category", "x": "numeric"}, "epochs": 1}))
    run_job(spark, parse_job(job | {"model": job["output"], "output": tmp_path / "new"}))
    fit, new = (pd.read_parquet(tmp_path / name).sort_values("id") for name in ("fit", "new"))
    assert list(map(list, new["embedding"])) == list(map(list, fit["embedding"]))
