"""What is usual for a night's rows, under the gates of conf/nightly.toml."""

import datetime
import gzip

import numpy as np
import pytest

from simspark.command.history import History, Night
from simspark.errors import DamagedError, InputError

MONDAY = datetime.date(2024, 1, 1)
WEEK = [3700, 3500, 3400, 3500, 3700, 4600, 5200]


def day(number):
    return MONDAY + datetime.timedelta(number)


def replay(rows, drop=0.3, growth=0.5, approved=(), since=7):
    """The nights that are held once a week is known, and the history."""
    history, held = History(MONDAY), []
    for number, tonight in enumerate(map(float, rows)):
        history = History.decoded(history.encoded(), day(number))
        usual, _ = history.usual_rows(tonight) or (tonight, "")
        held += [number] * (not 1 - drop <= tonight / usual <= 1 + growth)
        state = "approved" if number in approved else "held" if number in held else "published"
        history = history.with_night(Night(day(number), state, {"rows": tonight}))
    return [number for number in held if number >= since], History(day(len(rows)), history.nights)


def weeks(count, seed=0):
    return np.tile(WEEK, count) * np.random.default_rng(seed).lognormal(0, 0.05, 7 * count)


@pytest.mark.parametrize("factor", [0.5, 2])
@pytest.mark.parametrize("night", range(21, 28))
def test_an_odd_night_is_held_and_moves_nothing(night, factor):
    rows = weeks(6, night)
    rows[night] *= factor
    assert replay(rows)[0] == [night]
    gates = {"drop": 1} if factor < 1 else {"growth": 9}  # so that the odd night is published
    assert replay(rows, **gates)[0] == []


def test_a_daily_feed_is_compared_with_its_weekday():
    _, history = replay(np.tile(WEEK, 6)[:-1])
    assert history.usual_rows(1) == (pytest.approx(5200), "a usual Sunday") and len(history.nights) == 35


def test_quiet_weekends_are_learnt_from_held_nights():
    assert replay([1000, 1010, 990, 1000, 1020, 100, 90] * 5, since=0)[0] == [5, 6]


@pytest.mark.parametrize("factor", [0.4, 3])
@pytest.mark.parametrize("rows", [weeks(9), 1000 + 10.0 * np.arange(63)], ids=["feed", "table"])
def test_a_lasting_change_is_usual_after_four_nights_or_an_approval(rows, factor):
    rows = np.r_[rows[:30], factor * rows[30:]]
    assert replay(rows)[0] == [30, 31, 32, 33]
    assert replay(rows, approved=[30])[0] == [30]


def test_an_approved_holiday_does_not_hold_the_next_night():
    rows = weeks(6)
    rows[30] /= 3
    assert replay(rows, approved=[30])[0] == [30]


def test_a_table_that_grows_is_compared_with_last_night():
    rows = 1000 + 50 * np.arange(30)
    assert replay(rows)[1].usual_rows(2440) == (2450, f"the night of {day(29)}")
    rows[20] *= 2
    assert replay(rows, drop=0, growth=9)[0] == []
    rows[25] = rows[24] - 1
    assert replay(rows, drop=0)[0] == [20, 25]


def test_a_night_that_is_run_again_is_not_its_own_baseline():
    history = History(MONDAY, [Night(MONDAY, "published", {"rows": 100})])
    for _ in range(5):
        history = history.with_night(Night(MONDAY, "held", {"rows": 10}))
        assert history.usual_rows(10)[0] == 100
    history = History(day(1), history.with_night(Night(day(1), "published", {"rows": 120})).nights)
    assert history.usual_rows(120)[0] == 100


def test_version_1_opens_and_others_are_explained():
    text = """{"format": "history", "format_version": 1, "nights":
        [{"date": "2024-01-01", "state": "approved", "figures": {"rows": 7}, "profile": {}}]}"""
    assert History.decoded(gzip.compress(text.encode()), day(1)).usual_rows(9)[0] == 7
    with pytest.raises(InputError, match="Upgrade simspark"):
        History.decoded(gzip.compress(text.replace(": 1,", ": 2,").encode()), day(1))
    with pytest.raises(DamagedError):
        History.decoded(gzip.compress(text.encode())[:-9], day(1))
