import numpy as np
import pandas as pd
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


def offers(spark, rows, **options):
    """Item n leads to item 100 + n with the score 1, so each offer's score is its reason's weight."""
    links = pd.DataFrame({"id": range(10), "neighbor": range(100, 110), "score": 1.0})
    events = pd.DataFrame(rows, columns=["user", "item", "value"])
    table = simspark.recommend(events, id="item", over="user", value="value", neighbors=links, **options)
    found = table.collect()
    assert all(row.reasons[0].score == pytest.approx(row.score) for row in found)
    return {(row.over, row.id): row.score for row in found}


def test_ratings_count_from_the_middle_of_their_scale_and_an_unrated_item_is_still_seen(spark):
    ann = [("ann", 0, 5), ("ann", 1, 4), ("ann", 2, 1), ("ann", 3, None), ("ann", 4, 5), ("ann", 104, None)]
    viewed_then_rated = [("bob", 5, None), ("bob", 5, 1), ("bob", 6, None), ("bob", 6, 5), ("bob", 7, 0)]
    assert offers(spark, [*ann, *viewed_then_rated, ("cy", 0, 2)]) == pytest.approx(
        {("ann", 100): 1, ("ann", 101): 0.6, ("ann", 103): 0.5, ("bob", 106): 1}
    )


def test_a_small_count_is_no_dislike_and_a_return_undoes_a_purchase(spark):
    once = [(f"user {number}", number, 1) for number in range(10)]
    ann = [("ann", 0, 1), ("ann", 1, 7), ("ann", 2, 3), ("ann", 2, -3)]
    found = offers(spark, once + ann, repeats="sum")
    assert {item: found[user, item] for user, item in found if user == "ann"} == pytest.approx(
        {100: 1, 101: 3}
    )


@pytest.mark.parametrize("blank", [0, np.nan])
def test_in_a_table_of_all_users_and_items_a_blank_is_no_event(spark, blank):
    stars = {("ann", 0): 5, ("bob", 0): 4, ("bob", 100): 5}
    rows = [
        (user, item, stars.get((user, item), blank)) for user in ("ann", "bob", "cy") for item in (0, 100)
    ]
    assert offers(spark, rows) == {("ann", 100): 1}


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
