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


@pytest.mark.parametrize("time", ["day", "at", "at_utc", "millis"])
def test_folders_and_row_groups_outside_the_window_are_not_read(spark, tmp_path, time):
    rows = ROWS.assign(
        at=DAYS,
        at_utc=DAYS.dt.tz_localize("UTC"),
        millis=DAYS.astype("int64") // 10**6,
        day=DAYS.dt.strftime("%Y-%m-%d"),
    )
    rows.assign(user=pd.factorize(rows["user"])[0], item=pd.factorize(rows["item"])[0]).to_parquet(
        tmp_path / "in", partition_cols=["day"]
    )
    [file] = (tmp_path / "in" / "day=2024-01-25").iterdir()
    file.write_bytes(b"PAR1" + bytes(100) + file.read_bytes()[104:])  # only its footer is whole
    job = {"kind": "neighbors", "input": tmp_path / "in", "output": tmp_path / "out", "measure": "cosine"}
    counts = simspark.run(
        job | {"id": "item", "over": "user", "time": time, "window": "5d"}, date="2024-02-01"
    ).counts
    assert (counts["ratings"], counts["rows_outside_window"]) == (INSIDE.sum(), (~INSIDE).sum())


@pytest.mark.parametrize("settings", [{"half_life": "2d"}, {"repeats": "last"}])
@pytest.mark.parametrize("unit", [str, lambda day: day.timestamp()], ids=["text", "epoch"])
def test_an_event_in_the_future_is_left_out(settings, unit):
    rows = ROWS.assign(time=DAYS.map(unit))
    future = rows.iloc[:1].assign(time=unit(pd.Timestamp("2099-01-01")), value=99.0)
    pd.testing.assert_frame_equal(
        search_long(pd.concat([rows, future]), 3, time="time", **settings),
        search_long(rows, 3, time="time", **settings),
    )


def test_an_empty_window_is_explained():
    with pytest.raises(simspark.InputError, match="No event is in the --window"):
        search_long(ROWS.assign(time=DAYS.astype(str)), 3, time="time", window="90d")


@pytest.mark.slow
def test_evaluate_splits_the_events_of_the_window(spark):
    options, rows = (
        {"id": "item", "over": "user", "measure": "cosine", "time": "time"},
        ROWS.assign(time=DAYS),
    )
    windowed, cut = simspark.evaluate(rows, **options | WINDOW), simspark.evaluate(rows[INSIDE], **options)
    assert windowed.counts["ratings"] == INSIDE.sum()
    pd.testing.assert_frame_equal(windowed.toPandas(), cut.toPandas())
