"""Drift against a history, and `--group`, without Spark."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from simspark.command.history import History, Night
from simspark.errors import InputError
from simspark.spark.table import Table
from simspark.stats import drift
from simspark.stats.compute import kinds_of, summarize
from simspark.stats.options import StatsOptions
from simspark.stats.tables import groups_table
from tests import shop


def summary_of(frame, group=None, tasks=1):
    table = Table.in_memory(pa.Table.from_pandas(frame, preserve_index=False), tasks)
    options = StatsOptions(group=group, columns_only=True)
    return summarize(table, kinds_of(table, options, None), options), dict(table.dtypes)


def watch(frames, history=None, first=0, group=None):
    """Each night's findings, and the history after them."""
    nights, findings = history.nights if history else (), []
    for number, frame in enumerate(frames, first):
        history, today = History(shop.date(number), nights), summary_of(frame, group)
        found = drift.compare_with_usual(history, *today)
        findings.append([each.finding for each in found if each.drifted])
        state = "held" if found and found[0].drift > 0.25 else "published"
        night = Night(history.date, state, {"rows": len(frame)}, drift.night_profile(*today, found))
        nights = History.decoded(history.with_night(night).encoded(), history.date).nights
    return findings, History(history.date, nights)


@pytest.fixture(scope="module")
def month():
    return watch(map(shop.sales, range(28)), group="store")


def test_ordinary_nights_are_quiet_once_a_weekend_has_been_seen(month):
    assert sum(bool(found) for night, found in enumerate(month[0]) if night not in (5, 6)) <= 1
    assert [night.date.day for night in month[1].nights if night.state == "held"] == [6, 7]
    assert len(month[1].encoded()) < 100_000


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (shop.FAULTS["store"], r"rows where store is S0: \d+ → 0, compared with \d recent nights"),
        (shop.FAULTS["cents"], r"median price where store is S1: [12]\.\d+ → [12]\d\d, compared"),
        (lambda day: day.assign(price=day.price * 100), r"median price [12]\.\d+ → [12]\d\d, compared"),
        (
            lambda day: day.assign(price=day.price.where(day.store != "S0", day.price / 100)),
            "median price where",
        ),
        (lambda day: day.assign(till="self"), r"till \w+ \d+% → \d+%"),
        (lambda day: day.assign(price=day.price.where(day.index % 2 == 0)), r"missing price 0.0% → [45]\d"),
        (lambda day: day.drop(columns="units"), "the column units is gone"),
        (lambda day: day.assign(units=day.units.astype(str)), "the type of units bigint → string"),
    ],
)
def test_a_fault_is_named_in_its_own_units_and_spoils_no_later_night(month, fault, words):
    (bad, good), _ = watch([fault(shop.sales(28)), shop.sales(29)], month[1], 28, "store")
    assert len(bad) == 1 and pd.Series(bad).str.match(words).all(), bad
    assert not good


def test_a_lasting_change_becomes_the_usual(month):
    days = (shop.FAULTS["store"](shop.sales(night)).eval("price = price * 100") for night in range(28, 33))
    assert list(map(len, watch(days, month[1], 28, "store")[0])) == [2, 2, 2, 2, 0]


def test_a_small_but_steady_group_is_missed_and_one_that_closes_on_sundays_is_not():
    def day(night):
        stores = np.repeat(np.arange(100), np.random.default_rng(night).poisson(60, 100))
        is_absent = (stores == 7) & (night == 15) | (stores < 3) & (night % 7 == 6)
        return pd.DataFrame({"store_id": stores[~is_absent]})

    findings, _ = watch(map(day, range(21)), group="store_id")
    assert [night for night, found in enumerate(findings) if found] == [15]


def test_the_history_holds_no_rare_text():
    frame = pd.DataFrame(
        {"town": ["secret"] * 4 + ["Kent"] * 50, "password": [f"secret{at}" for at in range(54)]}
    )
    stored = repr(watch([frame, frame], group="town")[1])
    assert "Kent" in stored and "secret" not in stored


@pytest.mark.parametrize("tasks", [1, 7])
def test_groups_are_those_of_pandas(tasks):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"town": rng.choice(["a", "b", "", None], 900), "x": rng.normal(1e9, 1, 900)})
    frame["note"] = np.where(rng.random(900) < 0.5, "text", None)
    frame.loc[(rng.random(900) < 0.2) | (frame.town == "b"), "x"] = np.nan
    frame.loc[:3, "town"] = "rare"
    summary, _ = summary_of(frame, "town", tasks)
    found = (
        groups_table(summary.groups, summary.columns, hides_rare=True).to_pandas().fillna({"group": "none"})
    )
    by_town = frame[4:].fillna({"town": "none"}).groupby("town")
    statistics = ["count", "mean", "std", "min", "median", "max"]
    of_x, of_note = (found[found.column == name].set_index("group").sort_index() for name in ("x", "note"))
    np.testing.assert_allclose(of_x[statistics], by_town.x.agg(statistics), rtol=0, atol=1e-5)
    assert of_note.missing.tolist() == (by_town.size() - by_town.note.count()).tolist()
    assert of_note["mean"].isna().all()


def test_too_many_groups_are_refused():
    with pytest.raises(InputError, match="--group takes up to 10,000 values"):
        summary_of(pd.DataFrame({"id": range(10_001)}), "id", tasks=2)


@pytest.mark.parametrize(("rows", "error"), [(3000, 1e-12), (100_000, 0.01)])
def test_duplicates_are_those_of_pandas(rows, error):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"long": 2**60 + rng.integers(rows // 9, size=rows), "x": rng.choice([0, 1, np.nan], rows)}
    )
    frame["text"] = rng.choice(["a", "b", None], rows)
    assert summary_of(frame, tasks=3)[0].duplicates.share == pytest.approx(
        frame.duplicated().mean(), abs=error
    )
    assert summary_of(frame.drop_duplicates(), tasks=3)[0].duplicates.share == 0
