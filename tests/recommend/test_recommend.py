import pytest
from chispa import assert_df_equality
from click.testing import CliRunner

import simspark
from simspark import InputError
from simspark.cli import main
from tests.brute_force import assert_top_k, long_scores, random_ratings

ROWS = random_ratings(0, items=40, users=300, density=0.12)
LINKS = long_scores(ROWS, "centered-cosine").sort_values("score", ascending=False).groupby("id").head(25)


def test_scores_are_sums_over_the_users_items_under_any_plan(spark):
    df, links = spark.createDataFrame(ROWS), spark.createDataFrame(LINKS)
    found = simspark.recommend(df, id="item", over="user", neighbors=links, k=4)
    steps = ROWS.merge(LINKS, left_on="item", right_on="id")
    steps = steps[~steps.set_index(["user", "neighbor"]).index.isin(ROWS.set_index(["user", "item"]).index)]
    sums = steps.groupby(["user", "neighbor"], as_index=False)["score"].sum().rename(columns={"user": "id"})
    table = found.toPandas()
    assert list(table) == ["over", "id", "rank", "score", "reasons"]
    assert_top_k(table.rename(columns={"over": "id", "id": "neighbor"}), sums, 4)
    strongest = steps.sort_values(["score", "item"], ascending=[False, True]).groupby(["user", "neighbor"])
    for row in table.head(200).itertuples():
        expected = strongest.get_group((row.over, row.id)).head(3)
        assert [(each["id"], each["score"]) for each in row.reasons] == list(
            zip(expected["item"], expected["score"], strict=True)
        )

    spread = simspark.recommend(df.limit(9999), id="item", over="user", neighbors=links, k=4, memory="120k")
    assert (found.plan["kind"], spread.plan["kind"]) == ("broadcast", "tiles")
    assert_df_equality(found, spread, ignore_row_order=True)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([(0, 3, 1, 0.5), (0, 6, 2, 0.9)], "they are distances"),
        ([(1, 2, 1, 0.5)], "Nothing can be recommended"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(spark, links, message):
    table = spark.createDataFrame(links, ["id", "neighbor", "rank", "score"])
    with pytest.raises(InputError, match=message):
        simspark.recommend(spark.createDataFrame(ROWS), id="item", over="user", neighbors=table)


def test_saved_distances_are_known_even_from_lists_of_one(spark, tmp_path):
    points = spark.createDataFrame([(0, 1.0), (3, 2.0)], ["id", "x"])
    simspark.neighbors(points, id="id", columns="x", measure="euclidean").write.parquet(f"{tmp_path}/out")
    saved, df = spark.read.parquet(f"{tmp_path}/out"), spark.createDataFrame(ROWS)
    with pytest.raises(InputError, match="they are distances"):
        simspark.recommend(df, id="item", over="user", neighbors=saved)
    similar = saved.withColumn("score", 1 / (1 + saved["score"]))
    assert simspark.recommend(df, id="item", over="user", neighbors=similar).first().score == 0.5


def test_chosen_users_get_chosen_items_from_the_window_and_are_shown_with_titles(spark, tmp_path):
    files = {
        "events": "user,item,day\nann,a,2024-01-30\nann,b,2023-01-01\nbob,a,2024-01-30\n",
        "neighbors": "id,neighbor,score\na,c,.9\na,b,.5\na,d,.4\nb,d,.3\n",
        "queries": "name,user\nAnn,ann\n",
        "candidates": "sku\nb\nd\n",
        "items": "item,name\na,Apple\nb,Banana\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    tables = {name: str(tmp_path / f"{name}.csv") for name in files}
    job = {"kind": "recommend", "input": tables.pop("events"), "output": str(tmp_path / "out"), **tables}
    job |= {"id": "item", "over": "user", "title": "name", "time": "day", "window": "30d"}
    rows = simspark.run(job, date="2024-02-01").table.orderBy("rank").collect()
    assert [row[:4] for row in rows] == [("ann", "b", 1, 0.5), ("ann", "d", 2, 0.4)]
    shown = CliRunner().invoke(main.simspark, ["show", job["output"], "ann"]).stdout
    assert "ann b Banana 1 0.5 Apple 0.5" in " ".join(shown.split())
    with pytest.raises(InputError, match="No id in --queries"):
        simspark.run(job | {"queries": tables["candidates"]})
