"""One small job of every kind, to be run on each sort of Spark and compared with the tests' own session."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

RATINGS = {"input": "ratings", "id": "movie", "over": "user", "value": "rating"}
HOUSES = {"input": "houses", "id": "house"}
FEATURES = ["area=numeric", "rooms=numeric", "town=category"]
JOBS = {
    "stats": {"kind": "stats", "input": "houses.csv", "spearman": True, "where": "area > 0"},
    "outliers": {"kind": "outliers", **HOUSES, "method": "robust", "group": "town"},
    "cosine": {"kind": "neighbors", **RATINGS, "k": 5, "measure": "cosine"},
    "tiles": {"kind": "neighbors", **RATINGS, "k": 5, "measure": "spearman", "block_items": 60},
    "euclidean": {
        "kind": "neighbors",
        **HOUSES,
        "columns": ["area", "price"],
        "measure": "euclidean",
        "k": 3,
    },
    "gower": {"kind": "neighbors", **HOUSES, "features": FEATURES, "k": 3},
    "embed": {"kind": "embed", **HOUSES, "features": FEATURES, "epochs": 2},
    "evaluate": {"kind": "evaluate", **RATINGS, "measure": "cosine"},
    "recommend": {"kind": "recommend", **RATINGS, "neighbors": "cosine", "k": 3},
    "text": {"kind": "neighbors", **HOUSES, "features": ["town=text"], "k": 3},
    "blend": {
        "kind": "blend",
        **HOUSES,
        "neighbors": "text",
        "category": "town",
        "rule": "neighbor.rooms >= item.rooms - 1",
        "k": 4,
    },
}


def write_inputs(folder):
    random = np.random.default_rng(0)
    ratings = pd.DataFrame(
        {
            "user": random.integers(300, size=9000),
            "movie": [f"{movie:03d}" for movie in random.integers(200, size=9000)],
            "rating": random.integers(1, 6, size=9000),
        }
    )
    area = random.lognormal(5, 0.3, size=400).round(2)
    houses = pd.DataFrame(
        {
            "house": range(400),
            "area": area,
            "rooms": (area / 30 + random.normal(size=400)).round(),
            "price": (area * random.normal(2000, 200, size=400)).round(),
            "town": random.choice(["Ames", "Zürich"], size=400),
        }
    )
    for name, table in (("ratings", ratings), ("houses", houses)):
        table.to_parquet(folder / name, row_group_size=len(table) // 3)
    houses.to_csv(folder / "houses.csv", sep=";", decimal=",", index=False)


def jobs(inputs, outputs, without=()):
    """As a job file has them, with whole paths."""
    listed = []
    for name, job in JOBS.items():
        places = {"name": name, "input": str(inputs / job["input"]), "output": str(outputs / name)}
        if "neighbors" in job:
            places["neighbors"] = str(outputs / job["neighbors"])
        listed += [] if name in without else [job | places]
    return listed


def write_job_file(path, listed):
    lines = (["[[job]]", *(f"{key} = {json.dumps(value)}" for key, value in job.items())] for job in listed)
    path.write_text("\n".join(line for job in lines for line in job))
    return path


def assert_same_tables(outputs, reference, without=()):
    for name in JOBS.keys() - set(without):
        assert_same_table(outputs, reference, name, JOBS[name]["kind"])


def assert_same_table(outputs, reference, name, kind):
    part = "covariance" if kind == "stats" else ""
    found, expected = (_cells(folder / name / part) for folder in (outputs, reference))
    # Neighbour tables promise the same bits; sums and training may round otherwise on another plan.
    if kind != "neighbors":
        expected = [pytest.approx(cell, 1e-6, 1e-9) if type(cell) is float else cell for cell in expected]
    assert expected and found == expected, name


def _cells(folder):
    rows = [list(_flattened(row)) for row in pq.read_table(folder).to_pylist()]
    rows.sort(key=lambda row: [str(cell) for cell in row if not isinstance(cell, float)])
    return [cell for row in rows for cell in row]


def _flattened(cell):
    if isinstance(cell, dict | list):
        for part in cell.values() if isinstance(cell, dict) else cell:
            yield from _flattened(part)
    else:
        yield cell
