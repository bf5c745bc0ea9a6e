import logging
import tomllib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import rankdata

from simspark import neighbors
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from tests.features.tables import MIXED, TOWNS, mixed_table, plain_distances, plain_lists, plain_scores

TABLE = mixed_table(90, seed=2)


@pytest.fixture(scope="module")
def items(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("items") / "items.parquet"
    pq.write_table(TABLE.append_column("shop", pa.array(np.arange(90) % 3)), path)
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def mixed(spark):
    codes = spark.createDataFrame(
        [(code.lower(), *at) for code, at in TOWNS.items()], ["Code", "latitude", "longitude"]
    )
    return {"id": "id", "measure": "gower", "features": MIXED, "postal_codes": codes, "k": 4}


def listed(table):
    return sorted(table.collect(), key=lambda row: (row.id, row["rank"]))


def assert_same_lists(rows, expected):
    assert [(row.id, row.neighbor) for row in rows] == [pair[:2] for pair in expected]
    np.testing.assert_allclose([row.score for row in rows], [pair[2] for pair in expected], 1e-9)


def test_gower_and_its_reasons_match_brute_force_under_any_plan(items, mixed):
    rows, distances = listed(neighbors(items, **mixed)), plain_distances(TABLE)
    assert_same_lists(rows, plain_lists(plain_scores(distances, list(MIXED)), 4))
    for row in rows:
        reasons = {feature: np.nan if distance is None else distance for feature, distance in row.reasons}
        expected = {name: float(own[row.id, row.neighbor]) for name, own in distances.items()}
        assert reasons == pytest.approx(expected, nan_ok=True)
    assert listed(neighbors(items.repartition(3), **mixed, block_items=35)) == rows


def test_groups_and_filters_leave_the_scales_of_the_whole_table(spark, items, mixed):
    found = neighbors(items, **mixed | {"measure": "rmse"}, group="shop", candidates=spark.range(40))
    scores = plain_scores(plain_distances(TABLE), list(MIXED), power=2)
    assert_same_lists(listed(found), plain_lists(scores, 4, lambda a, b: a % 3 == b % 3 and b < 40))


def test_by_default_gaps_bring_no_row_closer_and_wild_values_squash_no_column(spark):
    rng = np.random.default_rng(0)
    flats = pd.DataFrame({"id": range(400), "rent": rng.uniform(500, 3000, 400)})
    flats = flats.assign(area=rng.uniform(20, 150, 400), town=rng.choice([*"abc"], 400))
    flats.loc[:19, ["rent", "area"]] = None
    flats.loc[20:23, "rent"] = [-1e6, 1e9, 1e9, 1e25]
    spans = flats[24:][["rent", "area"]].agg(np.ptp)
    spans["area"] = np.ptp(flats["area"].dropna())

    def ordinary_lists(**options):
        return neighbors(flats, id="id", k=3, **options).toPandas().query("id >= 24")

    table = ordinary_lists()
    assert (table["neighbor"] >= 24).mean() > 0.99
    table = table.query("neighbor >= 24")
    item, neighbor = (flats.loc[table[side]].reset_index() for side in ("id", "neighbor"))
    gaps = ((item[spans.index] - neighbor[spans.index]).abs() / spans).sum(axis=1)
    np.testing.assert_allclose(table["score"], (gaps + (item["town"] != neighbor["town"])) / 3)
    assert (ordinary_lists(measure="gower")["neighbor"] < 20).mean() > 0.9


def test_quantile_scales_and_mllib_vectors(spark):
    from pyspark.ml.linalg import Vectors

    amounts = [1.0, 2.0, 2.0, 50.0, 1e6]
    vectors = [
        Vectors.dense(1, 0),
        Vectors.sparse(2, {1: 3}),
        Vectors.dense(-2, 0),
        None,
        Vectors.dense(5, 0),
    ]
    df = spark.createDataFrame(list(zip(range(5), amounts, vectors, strict=True)), ["id", "a.b", "v"])
    found = neighbors(df, id="id", features={"a.b": "numeric,scale=quantile", "v": "vector"})
    reasons = [
        dict(row.reasons) for row in sorted(found.where("id = 0").collect(), key=lambda row: row.neighbor)
    ]
    assert [own["a.b"] for own in reasons] == pytest.approx((rankdata(amounts)[1:] - 1) / 4)
    assert [own["v"] for own in reasons] == [0.5, 1, None, 0]


def test_a_job_logs_inferred_features_to_paste_and_reports_unknown_values(spark, tmp_path, caplog):
    lines = [
        "car,Zip Code,colour,price",
        "1,02134,Red,10",
        "2,2134,navy,20",
        "3,10001-1234,Champagne,30",
        "4,98178,red,50",
        "5,09000,red,11",
    ]
    (tmp_path / "cars.csv").write_text("\n".join(lines))
    job = {"kind": "neighbors", "input": str(tmp_path / "cars.csv"), "id": "car"}
    with caplog.at_level(logging.INFO, "simspark"):
        report = run_job(spark, parse_job(job | {"output": str(tmp_path / "a")})).manifest["features"]
    assert report["Zip Code"] == {"type": "postal", "missing": 1, "unknown": 1, "unknown_examples": []}
    assert report["colour"]["unknown"] == 1 and "Champagne" not in caplog.text

    logged = next(message for message in caplog.messages if "[job.features]" in message)
    run_job(
        spark,
        parse_job(job | tomllib.loads(logged.partition("\n")[2])["job"] | {"output": str(tmp_path / "b")}),
    )
    inferred, pasted = (
        pq.read_table(tmp_path / name).sort_by([("id", "ascending"), ("rank", "ascending")]) for name in "ab"
    )
    assert pasted == inferred and inferred.num_rows == 20


def test_king_county_neighbours_by_zip_code_are_near_by_their_coordinates(spark, real_data):
    houses = pd.read_csv(real_data / "king-county" / "kc_house_data.csv").drop_duplicates("zipcode")
    found = neighbors(spark.createDataFrame(houses), id="id", features=["zipcode=postal"], k=1).toPandas()
    places = houses.set_index("id")[["lat", "long"]]
    km = np.hypot(*((places.loc[found.id].to_numpy() - places.loc[found.neighbor].to_numpy()) * [111, 75]).T)
    assert len(found) == 70 and np.median(km) < 6
