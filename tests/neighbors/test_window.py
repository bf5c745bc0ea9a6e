import pandas as pd
import pytest

import simspark
from tests.brute_force import random_ratings
from tests.search.searching import search_long

ROWS = random_ratings(0, items=12, users=60, density=0.5)
DAYS = pd.Timestamp("2024-02-01") - pd.to_timedelta(pd.Series(range(len(ROWS)), ROWS.index) % 9 - 1, "D")
INSIDE = (DAYS >= "2024-01-27") & (DAYS < "2024-02-01")
WINDOW = {"time": "time", "window": "5d", "date": "2024-02-01"}


@pytest.mark.parametrize("times", [DAYS, DAYS.dt.strftime("%Y-%m-%d"), DAYS.astype("int64") // 10**6])
def test_a_window_holds_its_first_moment_and_ends_as_the_date_begins(times):
    pd.testing.assert_frame_equal(
        search_long(ROWS.assign(time=times), 3, **WINDOW), search_long(ROWS[INSIDE], 3)
    )


@pytest.mark.parametrize("odd", [0, 99991231, 20250231])
def test_one_odd_day_changes_no_other_rows_weight(odd):
    days = DAYS.dt.strftime("%Y%m%d").astype(int)
    fading = {"time": "time", "half_life": "2d"}
    pd.testing.assert_frame_equal(
        search_long(ROWS.assign(time=[odd, *days.iloc[1:]]), 3, **fading),
        search_long(ROWS.assign(time=DAYS).iloc[1:], 3, **fading),
    )


def test_an_empty_window_is_explained():
    with pytest.raises(simspark.InputError, match="No event is in the --window"):
        search_long(ROWS.assign(time=DAYS), 3, time="time", window="90d")


@pytest.mark.slow
def test_evaluate_splits_the_events_of_the_window(spark):
    options = {"id": "item", "over": "user", "measure": "cosine", **WINDOW}
    counts = simspark.evaluate(ROWS.assign(time=DAYS), **options).counts
    assert (counts["ratings"], counts["rows_outside_window"]) == (INSIDE.sum(), (~INSIDE).sum())
