"""Files that version 1 wrote must go on opening."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from simspark.errors import InputError
from simspark.outliers.model import OutlierModel
from simspark.stats.merging import cells_fingerprint
from simspark.stats.moments import TableSummary
from tests.in_memory import fitted, scored

MODEL = (Path(__file__).parent / "outlier-model-1.json").read_text()
MOMENTS = (Path(__file__).parent / "moments-1.json").read_text()


def test_the_stored_outlier_model_scores():
    found = scored([(1, 0), (np.nan, 7)], OutlierModel.from_json(MODEL))
    assert found.distance_squared.tolist() == pytest.approx([2, 98])
    assert found.is_outlier.tolist() == [False, True]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "auto"},
        {"method": "auto", "target": "c1"},
        {"method": "robust"},
        {"target": "c1"},
        {"method": "local"},
        {"method": "local", "target": "c1"},
    ],
)
def test_a_model_scores_the_same_after_saving(options):
    matrix = np.random.default_rng(0).lognormal(size=(300, 3))
    model = fitted(matrix, scale="quantile", cutoff="empirical", alpha=0.05, **options)
    before, after = scored(matrix, model), scored(matrix, OutlierModel.from_json(model.to_json()))
    assert before.iloc[:, :4].equals(after.iloc[:, :4])


@pytest.mark.parametrize("name", ["local", "target"])
def test_the_stored_local_models_score(name):
    """Both were fitted on y = x squared, for x = 1 to 20."""
    model = OutlierModel.from_json((Path(__file__).parent / f"outlier-model-2-{name}.json").read_text())
    found = scored([(10.5, 110), (4, 390)], model)
    assert found.is_outlier.tolist() == [False, True]


def test_the_stored_default_model_scores():
    """It was fitted on log-normal weights, and prices of about 20 times the weight."""
    model = OutlierModel.from_json((Path(__file__).parent / "outlier-model-3.json").read_text())
    assert scored([(3, 60), (3, 0.6), (3, 6000)], model).is_outlier.tolist() == [False, True, True]


def test_the_stored_moments_of_version_2_merge():
    """They have five rows of "a", and one of a rare text."""
    stored = TableSummary.from_json((Path(__file__).parent / "moments-2.json").read_text())
    more = TableSummary.empty({"name": "text"}, pairs=False)
    more.add(pa.table({"name": ["a"] * 2}), np.random.default_rng(0))
    stored.merge(more)
    (column,) = stored.columns
    assert (column.count, column.distinct, column.categories, column.text_range) == (
        8,
        2,
        {"a": 7},
        ("a", None),
    )


def test_the_stored_moments_merge_and_know_their_rows_again():
    stored = TableSummary.from_json(MOMENTS)
    again = TableSummary.empty({"x": "number", "y": "number", "name": "text"}, pairs=True)
    again.add(
        pa.table({"x": [1, 2, 3, 4], "y": [1, 3, 2, 4], "name": ["a", "b", "b", None]}),
        np.random.default_rng(0),
    )
    assert stored.inputs == [cells_fingerprint(again)]
    stored.merge(again)
    assert again.columns[2].categories == {"a": 1, "b": 2} and stored.columns[2].categories is None
    np.testing.assert_allclose(stored.pairs.covariance, np.array([[10, 8], [8, 10]]) / 7)
    assert [column.distinct for column in stored.columns] == [4, 4, 2]


@pytest.mark.parametrize(
    ("kind", "text"), [(OutlierModel, MODEL), (TableSummary, MOMENTS)], ids=["model", "moments"]
)
def test_newer_and_damaged_files_are_refused(kind, text):
    with pytest.raises(InputError, match=r"format version 9.*Upgrade simspark"):
        kind.from_json(text.replace('"format_version": 1', '"format_version": 9'))
    with pytest.raises(InputError, match="damaged"):
        kind.from_json(text[: len(text) // 2])
