import json
import logging
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from simspark import embed
from simspark.embed.ids import one_row_per_id
from simspark.errors import InputError
from simspark.jobs.execute import run_job
from simspark.jobs.parsing import parse_job
from simspark.spark.table import Table
from tests.features.tables import mixed_table

FEATURES = [
    "area=numeric",
    "brand=category",
    "tags=set",
    "paint=color",
    "place=geo,latitude=LAT,longitude=lon",
]
QUICK = {"id": "id", "features": FEATURES, "epochs": 2, "dimensions": 4}


@pytest.fixture(scope="module")
def frame(spark, tmp_path_factory):
    def saved(table):
        path = tmp_path_factory.mktemp("table") / "rows.parquet"
        pq.write_table(table, path)
        return spark.read.parquet(str(path))

    return saved


@pytest.fixture(scope="module")
def learned(frame):
    return embed(frame(mixed_table(200)), **QUICK)


def by_id(table):
    return {row.id: row.embedding for row in table.collect()}


@pytest.mark.slow
def test_an_autoencoder_is_narrow_and_embeds_every_row(learned):
    first, *hidden, last = learned.training["layers"]
    assert first == last > max(hidden) and min(hidden) == 4
    assert learned.table.schema.simpleString() == "struct<id:bigint,embedding:array<float>>"
    vectors = by_id(learned.table)
    assert sorted(vectors) == list(range(200)) and np.isfinite(list(vectors.values())).all()
    assert learned.training["validation_loss"].keys() == {"area", "brand", "tags", "paint", "place"}


@pytest.mark.slow
def test_row_order_and_partitions_change_no_bit(frame, learned):
    shuffled = mixed_table(200).take(np.random.default_rng(1).permutation(200))
    again = embed(frame(shuffled).repartition(3), **QUICK)
    assert again.model.files() == learned.model.files()
    assert by_id(again.table) == by_id(learned.table)


@pytest.mark.slow
def test_repeated_ids_are_refused_or_settled_by_time(frame, learned):
    rows = mixed_table(200)[:4].set_column(0, "id", pa.array(["007", "7", "7", None]))
    df = frame(rows.append_column("day", pa.array(["5", "10", "9", "1"])))
    with pytest.raises(InputError, match="'7' is repeated"):
        embed(df, id="id", model=learned.model)
    result, before = embed(df, id="id", model=learned.model, repeats="last", time="day"), by_id(learned.table)
    assert by_id(result.table) == {"007": before[0], "7": before[1]}
    assert result.counts == {
        "input_rows": 4,
        "items": 2,
        "rows_without_id": 1,
        "rows_without_time": 0,
        "repeats_merged": 1,
    }


@pytest.mark.slow
def test_the_last_row_has_a_time_and_among_equals_the_largest_hash(spark):
    rows = [
        (1, "old", 1.0),
        (1, "timeless", float("nan")),
        (2, "timeless", None),
        (3, "a", 5.0),
        (3, "b", 5.0),
    ]
    df = spark.createDataFrame(rows, "id long, x string, at double")
    kept, counts = one_row_per_id(Table.through_spark(df), "id", "at", ["x"])
    tie = max(df.where("id = 3").selectExpr("xxhash64(id, x)", "x").collect())
    assert {row.id: row.x for row in kept.df.collect()} == {1: "old", 3: tie.x}
    assert counts == {"items": 2, "rows_without_id": 0, "rows_without_time": 2, "repeats_merged": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dimensions": 500}, "must be narrower than its input"),
        ({"label": "prize"}, "Did you mean 'price'"),
        ({"label": "y", "features": ["y=numeric,column=area", "area=numeric"]}, "reads the label's column"),
        ({"where": "id < 0"}, "no rows"),
        ({"where": "area is null"}, "'area' is missing in every row"),
        ({"workers": 3}, "runs 2 tasks at once"),
        ({"warm_start": 7}, "Give a path"),
    ],
)
def test_mistakes(frame, options, message):
    with pytest.raises(InputError, match=message):
        embed(frame(mixed_table(30)), **QUICK | options)


@pytest.mark.slow
def test_a_warm_start_refuses_another_network(frame, learned):
    changed = {"features": FEATURES[1:], "dimensions": 5, "label": "price", "warm_start": learned.model}
    with pytest.raises(InputError, match=r"(?s)--label .*--dimensions is 5.*differs in the features 'area'"):
        embed(frame(mixed_table(30)), **QUICK | changed)


@pytest.mark.slow
def test_nightly_jobs_start_cold_then_warm_and_their_model_embeds_new_rows(spark, tmp_path, caplog):
    table, output = mixed_table(200).select(["id", "price", "area", "brand", "lat", "lon"]), tmp_path / "out"

    def night(rows, **options):
        pq.write_table(rows, tmp_path / "in.parquet")
        job = {"kind": "embed", "input": str(tmp_path / "in.parquet"), "output": str(output), "id": "id"}
        return run_job(spark, parse_job(job | options)).manifest

    def stored_model():
        return json.loads((output / "_model" / "model.json").read_text())

    nightly = {"label": "price", "epochs": 1, "warm_start": str(output)}
    with pytest.raises(InputError, match="Check the path"):
        night(table, warm_start=f"{output}-mistyped")
    with caplog.at_level(logging.INFO, "simspark"):
        assert night(table, **nightly)["training"]["start"] == "cold"
    assert "starts cold" in caplog.text and 'brand = { type = "category" }' in " ".join(caplog.messages)
    first = stored_model()

    added = [{"id": 200 + n, "price": 1e9, "area": 1e4, "brand": "new"} for n in range(9)]
    table = pa.concat_tables([table, pa.Table.from_pylist(added, table.schema)])
    training, second = night(table, **nightly)["training"], stored_model()
    assert training["start"] == "warm" and list(training["validation_loss"]) == ["price"]
    area, brand = second["encoders"][:2]
    assert (area, second["means"]) == (first["encoders"][0], first["means"])
    assert brand["labels"] == [*first["encoders"][1]["labels"], "new"]

    manifest = night(table.drop_columns("price")[195:], model=str(output), output=str(tmp_path / "new"))
    assert "training" not in manifest
    assert pq.read_table(tmp_path / "new").sort_by("id") == pq.read_table(output).sort_by("id")[195:]


def test_without_pytorch_one_line_says_what_to_install():
    hide = "import sys; sys.modules['torch'] = None"
    script = f"{hide}; from simspark.embed import loading as e; e.require_extra(1)"
    failure = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert failure.endswith("InputError: embed needs torch. Install with: pip install 'simspark[embed]'\n")


@pytest.mark.slow
def test_two_workers_take_the_steps_of_one_when_a_batch_is_the_whole_table(frame):
    signal = np.random.default_rng(0).uniform(-1, 1, 300)
    df = frame(pa.table({"id": range(300), "x": signal, "y": signal**2}))
    job = {"id": "id", "label": "y", "epochs": 2, "hidden": [16]}
    alone, shared = embed(df, **job, batch_size=600), embed(df, **job, batch_size=300, workers=2)
    assert shared.training["training_rows"] == alone.training["training_rows"]
    assert shared.training["loss_by_epoch"] == pytest.approx(alone.training["loss_by_epoch"], rel=1e-3)
    expected = by_id(alone.table)
    assert by_id(shared.table) == {key: pytest.approx(vector, abs=1e-3) for key, vector in expected.items()}
