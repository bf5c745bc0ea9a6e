"""Tuning one measure on held-out events, inside one task."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from simspark.errors import InputError
from simspark.evaluate import metrics, trials
from simspark.evaluate.holdout import Split
from simspark.evaluate.options import EvaluateOptions
from simspark.search.workload import Cluster

Setting = dict[str, Any]
Ladders = Mapping[str, Sequence[Any]]  # for each option the values to move along, in order

_SHRINKAGES = (0, 3, 10, 30, 100, 300, 1000)
_EXPONENTS = (0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8)
_PENALTIES = tuple(digit * 10.0**power for power in range(-2, 7) for digit in (1, 3))
_WORTH_A_STEP = 1.001

# Each measure's first setting, and its ladders.
_MEASURES: list[tuple[Setting, Ladders]] = [
    (
        {"measure": "ridge", "penalty": 100, "user_exponent": 0.5, "popularity_exponent": 0.1, "pool": 100},
        {
            "penalty": _PENALTIES,
            "popularity_exponent": _EXPONENTS,
            "user_exponent": (0, 0.5, 1),
            "pool": (100, 200),
        },
    ),
    (
        {"measure": "rp3beta", "popularity_exponent": 0.3, "shrinkage": 10},
        {"popularity_exponent": _EXPONENTS, "shrinkage": _SHRINKAGES},
    ),
    (
        {"measure": "asymmetric-cosine", "asymmetry": 0.5, "shrinkage": 10},
        {"asymmetry": (0.2, 0.35, 0.5, 0.65, 0.8, 1), "shrinkage": _SHRINKAGES},
    ),
    ({"measure": "llr", "shrinkage": 0}, {"shrinkage": _SHRINKAGES}),
]


@dataclass(frozen=True)
class Tried:
    setting: Setting
    users: pd.Series  # each one's NDCG

    @property
    def ndcg(self) -> float:
        return float(self.users.mean())


def starts(options: EvaluateOptions) -> Iterator[tuple[Setting, Ladders]]:
    """The measures that these options allow. The first is ridge."""
    values = ["binary"] * bool(options.value and not options.half_life) + ["log"] * bool(options.value)
    weightings = {"ridge": [*values, "none"], "asymmetric-cosine": [*values[:1], "bm25", "none"]}
    for first, ladders in _MEASURES:
        if choices := weightings.get(first["measure"]):
            plain = "binary" if "binary" in choices else "none"
            first, ladders = first | {"weighting": plain}, {"weighting": choices, **ladders}
        if "pool" in first and options.given("pool"):
            first, ladders = first | {"pool": options.pool}, {**ladders, "pool": [options.pool]}
        if is_allowed(first, options):
            yield first, ladders


def is_allowed(setting: Setting, options: EvaluateOptions) -> bool:
    try:
        return bool(options.setting(setting))
    except InputError:
        return False


def attempt(setting: Setting, split: Split, options: EvaluateOptions, cluster: Cluster) -> Tried | None:
    """None if the input's values do not allow the setting."""
    assert options.k
    whole = options.setting(setting | {"k": options.k[0]})
    found = list(trials.offers(split, [whole], options.at, cluster, may_skip=True))
    return (
        Tried(setting, metrics.per_user(found[0][1], split.held_out, options.at)["ndcg"]) if found else None
    )


def climb(
    first: Setting, ladders: Ladders, split: Split, options: EvaluateOptions, cluster: Cluster
) -> list[Tried]:
    """Move one option at a time while that helps. Returns all that was tried, with the last step first."""
    census, tried = split.training.census, dict[object, Tried | None]()
    usual_items = census.ratings.sum() / census.users.total()

    def ndcg(place: Setting) -> float:
        if (key := tuple(place.values())) not in tried:
            setting = dict(place)
            if "penalty" in ladders:  # discounting users shrinks all sums, and the penalty must follow
                setting["penalty"] = float(f"{place['penalty'] * usual_items ** -place['user_exponent']:.1g}")
            tried[key] = attempt(setting, split, options, cluster)
        return found.ndcg if (found := tried[key]) else -math.inf

    best = first
    for name in [*ladders, *ladders]:
        for step in (1, -1):
            while 0 <= (rung := ladders[name].index(best[name]) + step) < len(ladders[name]):
                if ndcg(moved := best | {name: ladders[name][rung]}) <= ndcg(best) * _WORTH_A_STEP:
                    break
                best = moved
    ndcg(best)
    return [each for each in (tried.pop(tuple(best.values())), *tried.values()) if each]
