import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from simspark.errors import InputError
from simspark.numerics.times import TimeVotes, to_seconds

DAYS = pd.date_range("2025-01-01", periods=200)
SECONDS = (DAYS.astype("int64") // 10**9).tolist()
SPELLINGS = {
    "yyyymmdd": [int(day) for day in DAYS.strftime("%Y%m%d")],
    "to the minute": [int(day) for day in DAYS.strftime("%Y%m%d%H%M")],
    "to the second": list(DAYS.strftime("%Y%m%d%H%M%S")),
    "ISO": list(DAYS.strftime("%Y-%m-%dT01:00+01:00")),
    "in words": list(DAYS.strftime("%d %b %Y")),
    "seconds": SECONDS,
    "epochs of every unit": [each * 1000 ** (at % 4) for at, each in enumerate(SECONDS)],
}


def seconds(cells, needs_unit=True, batch=1000):
    cells = pa.array(cells)
    batches = [cells[start : start + batch] for start in range(0, len(cells), batch)]
    column = sum((TimeVotes.of(each, "at") for each in batches), TimeVotes()).column("at", needs_unit)
    return np.concatenate([to_seconds(each, column) for each in batches])


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("odd", [None, 0, 99991231, 20250231, 45687])
def test_an_odd_cell_is_left_out_and_changes_no_other_in_any_batch(spelling, odd):
    cells = SPELLINGS[spelling]
    odd = str(odd) if isinstance(cells[0], str) else odd
    for batch in (100, 1000):
        np.testing.assert_equal(seconds([*cells, odd], batch=batch), [*SECONDS, np.nan])


def test_a_databases_stand_in_for_no_date_is_missing_however_often():
    np.testing.assert_equal(seconds([19700102, 0, 0, 99991231]), [86400, *[np.nan] * 3])
    np.testing.assert_equal(seconds(["1970-01-02", "0000-00-00", "9999-12-31"]), [86400, np.nan, np.nan])


def test_a_date_type_needs_no_vote():
    column = TimeVotes().column("at", needs_unit=True)
    np.testing.assert_equal(to_seconds(pa.array([datetime.date(1970, 1, 2), None]), column), [86400, np.nan])


@pytest.mark.parametrize("needs_unit", [True, False])
@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["1970-01-02", "soon"], "soon"),
        (["01/02/2024 1:00 PM"], "01/02/2024"),
        ([20250130, 20250131, 20250231], "20250231"),
        ([20250131, 1738281600, 1738281601], "20250131"),
    ],
)
def test_many_misfits_are_refused(cells, named, needs_unit):
    with pytest.raises(InputError, match=f"'at'.*'{named}"):
        seconds(cells, needs_unit)


@pytest.mark.parametrize("steps", [[0, 0], [-1, 0]])
def test_the_first_steps_alone_are_no_stand_ins_for_a_date(steps):
    assert seconds(steps, needs_unit=False).tolist() == steps


@pytest.mark.parametrize("steps", [range(5), range(45687, 45700), range(20_200_000, 20_300_000, 7)])
def test_small_numbers_give_an_order_but_no_unit(steps):
    assert seconds(steps, needs_unit=False, batch=5000).tolist() == list(steps)
    with pytest.raises(InputError, match="need to know the unit"):
        seconds(steps)


def test_a_counter_keeps_its_order_however_large_it_grows():
    cells = pa.array([0, 5, 9 * 10**10, 2 * 10**11, 3 * 10**14, 2 * 10**17])
    column = TimeVotes.of(cells, "offset").column("offset", needs_unit=False)
    assert (np.diff(to_seconds(cells, column)) > 0).all()
