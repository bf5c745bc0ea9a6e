import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest

from simspark.errors import InputError
from simspark.numerics.cells import to_numbers, to_seconds


def test_numbers_from_text_and_decimals():
    np.testing.assert_equal(
        to_numbers(pa.array([" 1.5", "NA", "", None]), "x"), [1.5, np.nan, np.nan, np.nan]
    )
    assert to_numbers(pa.array([decimal.Decimal("0.25")]), "x") == [0.25]


@pytest.mark.parametrize(("cells", "message"), [(["1", "1,5"], "'x'.*1,5"), ([np.inf], "'x'.*infinite")])
def test_other_cells_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        to_numbers(pa.array(cells), "x")


@pytest.mark.parametrize(
    "day",
    [86400, "86400", "1970-01-02", "19700102T000000", "1970-01-02T01:00+01:00", datetime.date(1970, 1, 2)],
)
def test_times_are_seconds(day):
    np.testing.assert_equal(to_seconds(pa.array([day, None]), "at"), [86400, np.nan])


def test_a_cell_that_is_no_date_is_named():
    with pytest.raises(InputError, match=r"'at'.*'soon'"):
        to_seconds(pa.array(["1970-01-02", "soon"]), "at")


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_an_epoch_time_shows_its_unit_whatever_is_beside_it(per_second):
    cells = pa.array([1706745600 * per_second, 5, None])
    for typed in (cells, cells.cast(pa.string())):
        np.testing.assert_equal(to_seconds(typed, "at"), [1706745600, 5, np.nan])


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        ([20240131, None], [1706659200, np.nan]),
        (["20240131000001"], [1706659201]),
        ([20240131, 20249999], [20240131, 20249999]),
    ],
)
def test_numbers_that_all_read_as_dates_are_dates(cells, seconds):
    np.testing.assert_equal(to_seconds(pa.array(cells), "at"), seconds)
