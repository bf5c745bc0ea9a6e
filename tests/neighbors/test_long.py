import datetime
import logging
import uuid

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from chispa import assert_df_equality
from pyspark.errors import PySparkException

import simspark
from simspark import InputError
from tests.brute_force import assert_top_k, long_scores, random_ratings, vector_score
from tests.search.searching import PLANS

LONG = {"id": "item", "over": "user", "value": "value", "measure": "cosine"}


def run(df, **options):
    return simspark.neighbors(df, **LONG | options)


def with_text_ids(rows):
    return rows.assign(item=rows["item"].map("{}é".format), user=rows["user"].map("{:03}".format))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ("stars", {"measure": "spearman"}),
        pytest.param("continuous", {"measure": "adjusted-cosine", "max_per_user": 9}, marks=pytest.mark.slow),
        pytest.param(
            "stars",
            {"weighting": "bm25", "half_life": 3, "time": "time", "repeats": "sum"},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_table_has_the_same_bits_for_any_plan_partitioning_and_row_order(spark, values, options):
    rows = with_text_ids(random_ratings(0, values=values))
    if "time" in options:
        rows = pd.concat([rows, rows[:99]]).assign(time=lambda rows: 1.7e9 + np.arange(len(rows)) * 1e3)
    broadcast = run(spark.createDataFrame(rows).coalesce(1), k=5, **options)
    tiled = run(spark.createDataFrame(rows[::-1]).repartition(3), k=5, block_items=8, **options)
    assert (broadcast.plan["kind"], tiled.plan["kind"], tiled.plan["blocks"]) == ("broadcast", "tiles", 3)
    assert_df_equality(broadcast, tiled, ignore_row_order=True)
    assert broadcast.counts == tiled.counts
    if options == {"measure": "spearman"}:
        assert_top_k(tiled.toPandas(), long_scores(rows, "spearman"), 5)


@pytest.mark.slow
def test_a_small_budget_leads_to_tiles_and_a_large_one_to_mirrored_tasks(spark, monkeypatch):
    monkeypatch.setattr("simspark.search.plans._STAGE_SECONDS", 0)
    monkeypatch.setattr("simspark.search.planner._SECONDS_WORTH_A_TASK", 1e-3)
    rows = random_ratings(1, items=400, users=2500, density=0.3)
    df = spark.createDataFrame(rows)
    roomy, tight = run(df, k=3), run(df, k=3, memory="24m")
    assert (roomy.plan["mirrored"], roomy.plan["tasks"], tight.plan["kind"]) == (True, 2, "tiles")
    assert_df_equality(roomy, tight, ignore_row_order=True)


@pytest.mark.parametrize("block_items", [pytest.param(None, marks=pytest.mark.slow), 30])
def test_each_group_is_computed_alone_and_filters_change_no_score(spark, block_items):
    groups = {name: random_ratings(seed, items=15, users=20 + seed) for seed, name in enumerate("xy")}
    rows = pd.concat(part.assign(shop=name) for name, part in groups.items())
    queries, candidates = [0, 3, 6, 9, 12, 999], list(range(6, 45, 3))
    table = simspark.neighbors(
        spark.createDataFrame(rows),
        **LONG | {"measure": "lift"},
        k=3,
        group="shop",
        queries=spark.createDataFrame([(str(item),) for item in queries], "whatever string"),
        candidates=spark.createDataFrame([(item, "x") for item in candidates], "ITEM int, note string"),
        block_items=block_items,
    ).toPandas()
    assert list(table) == ["group", "id", "neighbor", "rank", "score", "raw_score", "support"]
    for name, part in groups.items():
        scores = long_scores(part, "lift").query("id in @queries and neighbor in @candidates")
        assert_top_k(table[table["group"] == name], scores, 3)


def test_groups_may_come_from_a_table_of_items(spark):
    rows = random_ratings(2)
    items = spark.createDataFrame([(item, item % 2) for item in range(3, 72, 3)], "item long, parity int")
    found = run(spark.createDataFrame(rows), group="parity", items=items, k=2)
    table = found.toPandas()
    for parity, part in rows[rows["item"] > 0].groupby(rows["item"] % 2):
        assert_top_k(table[table["group"] == parity], long_scores(part), 2)
    assert found.counts["rows_without_group"] == (rows["item"] == 0).sum()


@pytest.mark.parametrize("block_items", [pytest.param(None, marks=pytest.mark.slow), 2])
def test_named_pairs_get_a_row_each_with_null_where_undefined(spark, block_items):
    cells = {"A": [5, 3, 4, 1, 2], "B": [4, 1, 4, 2], "flat": [3, 3, 3]}
    rows = [(item, user, float(value)) for item, row in cells.items() for user, value in enumerate(row)]
    pairs = spark.createDataFrame(
        [("A", "B"), ("A", "B"), ("B", "flat"), ("A", "nobody")], ["id", "neighbor"]
    )
    df = spark.createDataFrame(rows, ["item", "user", "value"])
    table = simspark.neighbors(df, **LONG | {"measure": "pearson"}, pairs=pairs, block_items=block_items)
    assert table.columns == ["id", "neighbor", "score", "raw_score", "support"]
    assert sorted(map(tuple, table.collect())) == [
        ("A", "B", pytest.approx(0.683130 * 4 / 104), pytest.approx(0.683130), 4),
        ("A", "nobody", None, None, 0),
        ("B", "flat", None, None, 3),
    ]


def test_ids_keep_their_type_and_what_is_left_out_is_counted(spark):
    big, day = 2**62, datetime.date(2024, 1, 1)
    rows = [(big, day, 0.0), (big + 1, day, 2.0), (big + 1, day, 4.0), (big + 2, day, 1.0)]
    rows += [(7, datetime.date(2024, 1, 2), 1.0), (None, day, 1.0), (1, None, 1.0), (1, day, float("nan"))]
    df = spark.createDataFrame(rows, "`the.item` long, user date, value double")
    found = run(df, id="THE.item", measure="dot", k=1)
    assert sorted(map(tuple, found.select("id", "neighbor", "score").collect())) == [
        (big, big + 1, 0.0),
        (big + 1, big + 2, 3.0),
        (big + 2, big + 1, 3.0),
    ]
    lost = ("rows_without_id", "rows_without_over", "rows_without_value", "repeats_merged")
    assert (
        found.counts.items()
        >= ({"input_rows": 8, "unlisted_no_shared_user": 1} | dict.fromkeys(lost, 1)).items()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"id": "itme", "value": "stars"},
            r"(?s)'itme' is not in the input.*Did you mean 'item'.*'stars' is not",
        ),
        ({"where": "value > 9"}, "no rows in the input"),
        ({"value": "note"}, "'note'.*great"),
        (
            {"min_support": 3},
            "No pair was found. Of 2 items, 2 have fewer values of user.*Loosen --min-support",
        ),
        ({"measure": "pearson"}, "No pair was found.*one value throughout"),
    ],
)
def test_bad_input_says_why(spark, options, message):
    df = spark.createDataFrame(
        [("a", 1, 2.0, "great"), ("b", 1, 3.0, "4")], ["item", "user", "value", "note"]
    )
    with pytest.raises(InputError, match=message):
        simspark.neighbors(df, **LONG | options)


def stages_run_by(spark, action):
    """The action's result, and how many stages ran tasks for it."""
    context, group = spark.sparkContext, str(uuid.uuid4())
    context.setJobGroup(group, "")
    try:
        result = action()
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker = context.statusTracker()
    stages = {stage for job in tracker.getJobIdsForGroup(group) for stage in tracker.getJobInfo(job).stageIds}
    # A long session forgets stages, and skipped ones first.
    remembered = filter(None, map(tracker.getStageInfo, stages))
    return result, sum(stage.numCompletedTasks > 0 for stage in remembered)


@pytest.mark.parametrize(("block_items", "stages"), [(None, 2), (8, 11)])
def test_a_job_runs_few_stages_and_leaves_lists_that_need_no_cache(spark, tmp_path, block_items, stages):
    def cached():
        manager = spark._jsparkSession.sharedState().cacheManager()
        return set(spark.sparkContext._jsc.getPersistentRDDs()), manager.isEmpty()

    spark.catalog.clearCache()
    rows, before = random_ratings(3), cached()
    rows.to_parquet(tmp_path / "ratings")
    df = spark.read.parquet(str(tmp_path / "ratings"))
    found, ran = stages_run_by(spark, lambda: run(df, k=3, block_items=block_items))
    assert 0 < ran <= stages and cached() == before
    (tmp_path / "ratings").unlink()
    table, ran = stages_run_by(spark, found.where("rank > 0").toPandas)
    assert ran == 1
    assert_top_k(table, long_scores(rows), 3)


def test_rows_that_are_bound_for_the_driver_take_one_stage_to_read(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("simspark.spark.scan._DRIVER_ROWS", 0)
    (rows := random_ratings(3)).to_parquet(tmp_path / "ratings", row_group_size=100)
    df = spark.read.parquet(str(tmp_path / "ratings"))
    found, ran = stages_run_by(spark, lambda: run(df, k=3))
    assert ran == 3 and found.counts["input_rows"] == len(rows)
    assert_top_k(found.toPandas(), long_scores(rows), 3)


def test_triangles_on_spark_equal_brute_force_where_nothing_may_be_cached(spark, monkeypatch):
    def refuse(*_):
        raise PySparkException("[NOT_SUPPORTED_WITH_SERVERLESS]")

    rows = random_ratings(4)
    df = spark.createDataFrame(rows)
    monkeypatch.setattr(type(df), "persist", refuse)
    monkeypatch.setattr("simspark.search.ratings.planning.choose_plan", PLANS["triangles"])
    assert_top_k(run(df, k=4, block_items=9).toPandas(), long_scores(rows), 4)


def test_a_dry_run_gives_the_plan_of_the_real_one_and_neither_scores_nor_writes(spark, tmp_path):
    random_ratings(3).to_parquet(source := tmp_path / "ratings.parquet")
    job = {"kind": "neighbors", "input": source, "output": tmp_path / "out", **LONG}
    dry, ran = stages_run_by(spark, lambda: simspark.run(job | {"dry_run": True}))
    assert ran == 0 and list(tmp_path.iterdir()) == [source] and "Estimate: " in dry.manifest["headline"]
    df = spark.read.parquet(str(source))
    assert dry.manifest["plan"] == run(df).plan
    with pytest.raises(InputError, match="nothing to publish"):
        simspark.publish(run(df, dry_run=True), tmp_path / "out")


def test_the_log_points_at_a_robot(spark, caplog):
    people = pd.DataFrame({"item": np.arange(600), "user": np.arange(600) // 3 + 1})
    rows = pd.concat([people, pd.DataFrame({"item": np.arange(1500), "user": 0})])
    with caplog.at_level(logging.INFO, "simspark"):
        simspark.neighbors(spark.createDataFrame(rows), id="item", over="user", k=1)
    assert "1 of 201 values of 'user', with 1,500 items or more" in caplog.text
    assert "--max-per-user 100 " in caplog.text
    assert "Plan: 1,500 items in one broadcast block" in caplog.text


def test_movietweetings_equals_scipy(spark, real_data):
    names = ["user", "item", "value", "time"]
    rows = pd.read_csv(
        real_data / "movietweetings/ratings.dat", sep="::", names=names, engine="python", dtype={"item": str}
    )
    table = simspark.neighbors(spark.createDataFrame(rows), **LONG, k=10).toPandas()
    codes, ids = pd.factorize(rows["item"])
    values, has = (
        sp.csr_array((cells, (codes, rows["user"]))) for cells in (rows["value"] * 1.0, np.ones(len(rows)))
    )
    sample = np.arange(0, len(ids), 20)
    shared, norms = (has[sample] @ has.T).tocoo(), np.sqrt(values.power(2).sum(axis=1))
    mine, its = sample[shared.row], shared.col
    with np.errstate(invalid="ignore"):
        cosines = (values[sample] @ values.T).toarray()[shared.row, its] / norms[mine] / norms[its]
    scores = pd.DataFrame({"id": ids[mine], "neighbor": ids[its], "score": cosines, "support": shared.data})
    assert_top_k(table[table["id"].isin(ids[sample])], scores.dropna().query("id != neighbor"), 10)


@pytest.mark.parametrize("measure", ["spearman", "kendall"])
def test_jester_ranks_equal_scipy(spark, real_data, measure):
    path, jokes = real_data / "jester/ratings.parquet", [5, 71, 100]
    table = simspark.neighbors(
        spark.read.parquet(str(path)),
        id="joke",
        over="user",
        value="rating",
        measure=measure,
        where=f"joke in {tuple(jokes)}",
    ).collect()
    wide = pd.read_parquet(path).query("joke in @jokes").pivot(index="user", columns="joke", values="rating")
    assert len(table) == 6
    for row in table:
        both = wide[[row.id, row.neighbor]].dropna().to_numpy()
        assert (row.raw_score, row.support) == (
            pytest.approx(vector_score(*both.T, measure), rel=1e-9),
            len(both),
        )
