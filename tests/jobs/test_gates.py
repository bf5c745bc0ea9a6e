import pytest

from simspark.jobs.gates import input_figures, judge
from simspark.jobs.parsing import parse_job

NEIGHBORS = {"kind": "neighbors", "id": "movie", "over": "user"}


def manifest(rows, **figures):
    return {"counts": {"input_rows": rows}, "figures": figures}


@pytest.mark.parametrize(
    ("options", "tonight", "previous", "passed"),
    [
        ({"kind": "stats", "max_input_drop": 0.2}, manifest(80), manifest(100), True),
        ({"kind": "stats", "max_input_drop": 0.2}, manifest(79), manifest(100), False),
        ({"kind": "stats", "max_input_drop": 0}, manifest(500), manifest(100), True),
        ({"kind": "stats", "max_input_drop": 0}, manifest(1), None, True),
        ({**NEIGHBORS, "min_coverage": 0.9}, manifest(1, coverage=0.9), None, True),
        ({**NEIGHBORS, "min_coverage": 0.9}, manifest(1, coverage=0.89), None, False),
        ({**NEIGHBORS, "max_churn": 0.3}, manifest(1, churn=0.31), manifest(1), False),
        ({**NEIGHBORS, "max_churn": 0.3}, manifest(1, churn=None), None, True),
        ({"kind": "outliers", "max_outlier_share": 0.01}, manifest(1, outlier_share=0.02), None, False),
    ],
)
def test_each_gate_at_its_edge(options, tonight, previous, passed):
    figures = tonight["figures"] | input_figures(tonight["counts"], previous)
    (verdict,) = judge(parse_job({"input": "in", "output": "out", **options}), figures)
    assert verdict.passed is passed


def test_the_input_drop_counts_the_rows_that_could_be_used():
    previous = {"counts": {"input_rows": 110, "rows_without_id": 10, "repeats_merged": 30}}
    assert input_figures({"input_rows": 110, "rows_without_value": 60}, previous) == {"input_drop": 0.5}
