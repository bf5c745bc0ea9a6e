"""Drift from the sketches, against SciPy on all rows."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance

from simspark.stats.drift import compare_summaries
from simspark.stats.moments import TableSummary


def drift(before, now):
    days, types = [], []
    for cells in map(pa.table, (before, now)):
        kinds = {each.name: "text" if each.type == pa.string() else "number" for each in cells.schema}
        summary = TableSummary.empty(kinds, pairs=True)
        for batch in cells.to_batches(30_000):
            summary.add(pa.table(batch), np.random.default_rng(0))
        days.append(TableSummary.from_json(summary.to_json()))
        types.append(kinds)
    return {each.column: each for each in compare_summaries(*days, *types)}


def day(rng, rows, shift=0.0):
    x = rng.normal(shift, 1 + shift, rows)
    return {
        "x": x,
        "y": x + rng.normal(size=rows),
        "amount": rng.lognormal(shift, 1.5, rows),
        "rare": 1.0 * (rng.random(rows) < 0.02),
        "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.poisson(2, rows)),
        "shop": rng.geometric(0.05 + shift / 10, rows).astype(str),
    }


@pytest.mark.parametrize(("rows", "error"), [(2000, 1e-9), (100_000, 0.02)])
def test_shifts_are_scipys(rows, error):
    rng = np.random.default_rng(0)
    before, now = day(rng, rows), day(rng, rows // 2, 0.4)
    now["y"] *= 1000
    found = drift(before, now)
    for name in ("x", "y", "rare"):
        exact = wasserstein_distance(before[name], now[name]) / before[name].std()
        assert found[name].shift == pytest.approx(exact, abs=error, rel=error)
    low, high = np.quantile(now["amount"], [0.05, 0.95], method="inverted_cdf")
    tamed = [np.minimum(each["amount"], high + 2 * (high - low)) for each in (before, now)]
    assert found["amount"].shift == pytest.approx(wasserstein_distance(*tamed) / tamed[0].std(), abs=error)
    counts = [np.bincount(each["shop"].astype(int), minlength=1000) for each in (before, now)]
    assert found["shop"].shift == pytest.approx(jensenshannon(*counts), rel=0.2 if rows < 5000 else 0.01)
    assert {name for name, each in found.items() if each.drifted} - {"amount"} == {"x", "y", "shop"}


@pytest.mark.parametrize("rows", [(30, 30), (60, 5000), (1000, 1000)])
def test_samples_of_one_table_raise_no_alarm(rows):
    rng = np.random.default_rng(0)
    for _ in range(30):
        found = drift(day(rng, rows[0]), day(rng, rows[1]))
        assert not any(each.drifted or each.correlations for each in found.values())


@pytest.mark.parametrize("factor", [0.01, 0.3048, 2.54, 1000])
@pytest.mark.parametrize("name", ["x", "amount", "rare"])
def test_a_changed_unit_is_the_only_alarm(name, factor):
    rng = np.random.default_rng(0)
    before, now = day(rng, 3000), day(rng, 3000)
    found = drift(before, now | {name: now[name] * factor})
    assert [each.column for each in found.values() if each.drifted] == [name]


def test_gaps_types_columns_and_correlations():
    rng = np.random.default_rng(0)
    before, now = day(rng, 1000), day(rng, 1000)
    now |= {"y": rng.permutation(now["y"]), "amount": now["amount"].astype(str), "added": now.pop("rare")}
    now["gappy"][:500] = np.nan
    found = drift(before, now)
    assert {name: each.drift for name, each in found.items() if each.drifted} == {
        "amount": 1,
        "rare": 1,
        "gappy": pytest.approx(np.isnan(now["gappy"]).mean() - np.isnan(before["gappy"]).mean()),
    }
    then, tonight = (pytest.approx(np.corrcoef(each["x"], each["y"])[0, 1]) for each in (before, now))
    assert found["x"].correlations == [{"column": "y", "previous": then, "now": tonight}]


def test_row_numbers_do_not_drift_but_whole_amounts_do():
    cents = np.random.default_rng(0).integers(10**6, size=500)
    found = drift({"n": np.arange(500), "cents": cents}, {"n": np.arange(500, 1000), "cents": cents * 100})
    assert (found["n"].drifted, found["cents"].drifted) == (False, True)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("order", lambda rng, day: 40_000 * day + rng.integers(1, 8, 8000).cumsum()),
        ("basket", lambda rng, day: 9000 * day + rng.integers(1, 8, 800).cumsum().repeat(10)),
        ("all_orders", lambda rng, day: rng.integers(1, 8, 8000 + 4000 * day).cumsum()),
        ("created", lambda rng, day: 1.7e9 + 86_400 * (day + rng.random(8000))),
        ("created_ms", lambda rng, day: 1_700_000_000_000 + 86_400_000 * day + rng.integers(9, size=8000)),
        ("sold", lambda rng, day: np.full(100, 20250131 + 70 * day)),
        ("sold", lambda rng, day: [f"2025-01-0{day + 1}"] * 100),
        ("sold", lambda rng, day: [f"0{day + 1}/01/2025 10:00"] * 100),
        ("fiscalWeek", lambda rng, day: np.full(100, 52 - 51 * day)),
        ("batch_id", lambda rng, day: [f"batch {day}"] * 100),
        ("InvoiceNo", lambda rng, day: [f"C{day}{at % 30}" for at in range(900)]),
        ("session_id", lambda rng, day: [f"{day}-{at % 100}" for at in range(900)]),
    ],
)
def test_ids_dates_and_times_move_on(name, cells):
    rng = np.random.default_rng(0)
    assert not drift(*({name: cells(rng, day)} for day in range(2)))[name].drifted


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("created", lambda rng, day: (1.7e9 + 86_400 * rng.random(800)) * 1000**day),
        ("status_id", lambda rng, day: rng.integers(3 - 2 * day, size=800)),
        ("year_built", lambda rng, day: rng.integers(1900 + 60 * day, 2020, 800)),
        ("degrees", lambda rng, day: rng.integers(40, size=800) + 273 * day),
        ("amount", lambda rng, day: np.r_[8e4, 12e4, 15e4, rng.normal(60, 10, 10_000) * (1 + day)]),
    ],
)
def test_what_only_looks_like_them_drifts_and_so_does_a_column_with_wild_values(name, cells):
    rng = np.random.default_rng(0)
    assert drift(*({name: cells(rng, day)} for day in range(2)))[name].drift > 0.25


def test_text_with_too_many_values_has_no_shift():
    ids = np.arange(22_000).astype(str)
    found = drift({"id": ids[:11_000]}, {"id": ids[11_000:]})["id"]
    assert (found.shift, found.drifted) == (None, False)


def test_text_without_rare_values_shifts_exactly_as_in_scipy():
    counts = [50, 30, 20, 0], [20, 30, 45, 5]
    before, now = ({"shop": np.repeat([*"abcd"], each)} for each in counts)
    assert drift(before, now)["shop"].shift == pytest.approx(jensenshannon(*counts))


@pytest.mark.parametrize("nights", [1, 30])
@pytest.mark.parametrize("rows_per_value", [1, 3, 6, 25])
def test_dropping_rare_text_raises_no_alarm_and_hides_no_newcomer(nights, rows_per_value):
    rng, stored = np.random.default_rng(0), TableSummary.empty({"shop": "text"}, False)

    def night(*more):
        summary = TableSummary.empty({"shop": "text"}, False)
        summary.add(
            pa.table({"shop": [*rng.integers(400, size=400 * rows_per_value).astype(str), *more]}), rng
        )
        return summary

    for _ in range(nights):
        stored.merge(night())
        stored = TableSummary.from_json(stored.to_json())
    types = [{"shop": "string"}] * 2
    assert not compare_summaries(stored, night(), *types)[0].drifted
    assert compare_summaries(stored, night(*["new"] * 100 * rows_per_value), *types)[0].drifted
