import datetime

import pytest

from simspark.command.result import Review
from simspark.jobs.gates import judge
from simspark.jobs.parsing import parse_job
from simspark.jobs.usual import Tonight, history_of

NEIGHBORS = {"kind": "neighbors", "id": "movie", "over": "user", "measure": "cosine"}


def manifest(rows, **figures):
    return {"date": "2024-01-01", "counts": {"input_rows": rows}, "figures": figures}


def compared(tonight, previous):
    return Tonight(tonight, Review(), history_of(previous, datetime.date(2024, 1, 2)))


@pytest.mark.parametrize(
    ("options", "tonight", "previous", "passed"),
    [
        ({"kind": "stats", "max_input_drop": 0.2}, manifest(80), manifest(100), True),
        ({"kind": "stats", "max_input_drop": 0.2}, manifest(79), manifest(100), False),
        ({"kind": "stats", "max_input_drop": 0}, manifest(500), manifest(100), True),
        ({"kind": "stats", "max_input_drop": 0}, manifest(1), None, True),
        ({"kind": "stats", "max_input_growth": 0.5}, manifest(150), manifest(100), True),
        ({"kind": "stats", "max_input_growth": 0.5}, manifest(151), manifest(100), False),
        ({**NEIGHBORS, "min_coverage": 0.9}, manifest(1, coverage=0.9), None, True),
        ({**NEIGHBORS, "min_coverage": 0.9}, manifest(1, coverage=0.89), None, False),
        ({**NEIGHBORS, "max_churn": 0.3}, manifest(1, churn=0.31), manifest(1), False),
        ({**NEIGHBORS, "max_churn": 0.3}, manifest(1, churn=None), None, True),
        ({"kind": "outliers", "max_outlier_share": 0.01}, manifest(1, outlier_share=0.02), None, False),
    ],
)
def test_each_gate_at_its_edge(options, tonight, previous, passed):
    figures = tonight["figures"] | compared(tonight, previous).figures
    (verdict,) = judge(parse_job({"input": "in", "output": "out", **options}), figures)
    assert verdict.passed is passed


def test_the_input_drop_counts_the_rows_that_could_be_used():
    previous = manifest(0) | {"counts": {"input_rows": 110, "rows_without_id": 10, "repeats_merged": 30}}
    tonight = manifest(0) | {"counts": {"input_rows": 110, "rows_without_value": 60}}
    assert compared(tonight, previous).figures == {"input_drop": 0.5, "input_growth": 0}


@pytest.mark.parametrize(
    ("usual", "repeats", "is_jump"), [(0, 2, False), (0, 50, True), (20, 60, True), (70, 80, False)]
)
def test_a_jump_in_repeated_ratings_is_reported(usual, repeats, is_jump):
    nights = (
        manifest(0) | {"counts": {"input_rows": 100, "repeats_merged": each}} for each in (repeats, usual)
    )
    said = f"duplicate rows {usual}.0% → {repeats}.0%, compared with the night of 2024-01-01"
    assert compared(*nights).changes == [said] * is_jump
