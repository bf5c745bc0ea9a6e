"""A made-up grocer's days, and the faults that its feed may have."""

import datetime

import numpy as np
import pandas as pd

FIRST = datetime.date(2024, 1, 1)
_BASKETS = [370, 350, 340, 350, 370, 460, 520]
_STORES = np.r_[0.06, np.full(20, 0.03), np.full(68, 0.005)]


def date(night):
    return FIRST + datetime.timedelta(night)


def sales(night):
    """Busier and dearer at weekends. Lines come in baskets, so columns vary more than by chance."""
    rng = np.random.default_rng(night)
    baskets = round(_BASKETS[night % 7] * rng.lognormal(0, 0.05))
    basket = np.repeat(np.arange(baskets), rng.geometric(0.15, baskets))
    rows, start = len(basket), pd.Timestamp(date(night))
    time = start + pd.to_timedelta(np.sort(rng.integers(86_400, size=baskets))[basket], "s")
    dearness = rng.lognormal(0.7 + 0.3 * (night % 7 > 4), 0.3, baskets)[basket]
    return pd.DataFrame(
        {
            "store": [f"S{at}" for at in rng.choice(len(_STORES), baskets, p=_STORES)[basket]],
            "basket": 10**8 + 4000 * night + rng.integers(1, 8, baskets).cumsum()[basket],
            "product_id": rng.integers(10**5 + 1000 * night, size=rows),
            "price": (dearness * rng.lognormal(0, 0.6, rows)).round(2),
            "units": np.where(
                rng.random(rows) < 0.01, rng.integers(20_000, size=rows), rng.geometric(0.75, rows)
            ),
            "coupon": np.where(rng.random(rows) < rng.uniform(0.002, 0.02), 0.5, 0),
            "till": rng.choice(["staffed", "self"], baskets, p=[0.7, 0.3])[basket],
            "week": night // 7 + 1,
            "day": f"{date(night)}",
            "time": time.astype("datetime64[us]"),
        }
    )


FAULTS = {
    "twice": lambda day: pd.concat([day, day]),
    "half": lambda day: day[: len(day) // 2],
    "store": lambda day: day[day.store != "S0"],
    "cents": lambda day: day.assign(price=day.price.where(day.store != "S1", day.price * 100)),
}
