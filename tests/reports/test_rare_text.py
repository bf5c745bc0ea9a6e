"""No report, manifest, model or log holds a text that only a few rows have."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import simspark
from simspark import InputError
from simspark.numerics.columns import ColumnSummary
from simspark.stats.moments import TableSummary

RELEASE = Path(__file__).parent.parent / "release" / "0.1.0"


def people(night=0):
    """Every text that begins or ends with `secret` is rare. The first row is odd."""
    rng = np.random.default_rng(night)
    frame = pd.DataFrame({"id": range(200), "amount": rng.normal(size=200), "unnamed": "everyone's"})
    frame["password"] = [f"secret{night}{at}" for at in range(200)]
    frame["town"] = ["secret town", "A secret", "A secret", "A secret", *["Kent", "Auburn"] * 98]
    frame["zip"] = ["59718", "secret", *["98178", "02134"] * 99]
    frame.loc[0, "amount"] = 50
    return frame


def written(kind, frame, folder, caplog, **options):
    """All the text that the job logs and stores, apart from its tables."""
    frame.to_parquet(source := folder / f"input{len(list(folder.iterdir()))}.parquet")
    with caplog.at_level(logging.INFO, "simspark"):
        simspark.run({"kind": kind, "input": source, "output": folder / "out", **options})
    files = [*(folder / "out").glob("_*.*"), *(folder / "out").glob("_model/*")]
    return caplog.text + "".join(file.read_bytes().decode(errors="replace") for file in files)


def test_stats_with_drift_and_merging(spark, tmp_path, caplog):
    for night in range(2):
        text = written("stats", people(night), tmp_path, caplog, merge=tmp_path / "out")
        assert "Kent" in text and "secret" not in text and "59718" not in text
    found = pd.read_parquet(tmp_path / "out" / "columns").set_index("column")
    assert found.loc["zip", ["min_text", "max_text"]].tolist() == ["02134", None]
    assert found.loc[["password", "town"], ["min_text", "max_text"]].isna().all().all()
    assert found["distinct"]["password"] == pytest.approx(400, rel=0.1) and found["distinct"]["town"] == 4


def test_stored_moments_lose_their_rare_text_when_next_written():
    stored = json.loads((RELEASE.parent.parent / "formats" / "moments-1.json").read_text())
    stored["categories"] = {"name": {"a secret": 1, "b secret": 2}}
    stored["columns"][2] |= {"low": "a secret", "high": "b secret"}
    text = TableSummary.from_json(json.dumps(stored)).to_json()
    assert "secret" not in text and "checksum" not in text
    assert TableSummary.from_json(text).columns[2].distinct == 2


def test_the_distinct_count_confirms_no_guess():
    def registers(text):
        column = ColumnSummary("password", "text")
        column.add_cells(pa.chunked_array([[text]]))
        return column

    stored = registers("hunter2").without_rare_text().registers
    guesses = [registers(f"guess{at}").registers for at in range(1000)]
    assert sum((guess <= stored).all() for guess in guesses) >= 5


@pytest.mark.parametrize(
    "options",
    [
        {"method": "classical", "group": "town"},
        {"method": "local", "features": ["town=category", "zip=postal"], "alpha": 0.03},
        {"method": "local", "features": ["town=ordinal"], "alpha": 0.03},
    ],
    ids=str,
)
def test_outliers(spark, tmp_path, caplog, options):
    text = written("outliers", people(), tmp_path, caplog, id="id", **options)
    assert "Kent" in text and not any(word in text for word in ("secret", '"59718"', ">59718<", "everyone"))
    shutil.move(tmp_path / "out", tmp_path / "model")
    text = written("outliers", people(), tmp_path, caplog, id="id", model=tmp_path / "model")
    assert "secret" not in text
    first, again = (pd.read_parquet(tmp_path / name).sort_values("id") for name in ("model", "out"))
    assert again.distance[4:].tolist() == pytest.approx(first.distance[4:].tolist())


@pytest.mark.slow
def test_embed(spark, tmp_path, caplog):
    features = ["town=category", "zip=postal", "password=text", "amount=numeric"]
    frame = people().assign(password=[f"Zq{at}" for at in range(200)])
    text = written("embed", frame, tmp_path, caplog, id="id", features=features, epochs=1)
    assert "Kent" in text and not any(word in text for word in ("secret", '"59718"', "zq17"))
    again = simspark.embed(frame, id="id", model=tmp_path / "out").table.toPandas().sort_values("id")
    first = pd.read_parquet(tmp_path / "out").sort_values("id")
    np.testing.assert_array_equal(np.stack(again.embedding), np.stack(first.embedding))


def test_foreign_postal_codes_and_an_empty_feature_are_refused(spark):
    frame = people().assign(zip=[f"SW{at} 1AA" for at in range(200)], town=pd.array([None] * 200, "string"))
    with pytest.raises(InputError, match="200 of the 200 codes of feature 'zip' are no US ZIP codes"):
        simspark.outliers(frame, id="id", method="local", features="zip=postal")
    with pytest.raises(InputError, match="'town' is missing in every row"):
        simspark.outliers(frame, id="id", method="local", features="town=category")


@pytest.mark.slow
def test_a_model_that_forgot_foreign_codes_asks_for_their_table_again(spark, tmp_path):
    codes = pd.DataFrame({"code": ["SW1", "N7", "E2"], "latitude": [51.5, 51.6, 51.7], "longitude": 0.0})
    frame = people().assign(zip=["E2", "N7", *["SW1", "N7"] * 99])
    first = simspark.outliers(frame, id="id", method="local", features="zip=postal", postal_codes=codes)
    stored = simspark.publish(first, tmp_path / "odd")
    with pytest.raises(InputError, match=r"does not know 1 code.*--postal-codes or --geonames again"):
        simspark.outliers(frame, id="id", model=stored)
    again = simspark.outliers(frame, id="id", model=stored, postal_codes=codes)
    assert again.table.toPandas().distance.tolist() == first.table.toPandas().distance.tolist()
