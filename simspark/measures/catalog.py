"""The table of measures. The engine, the option checks and `simspark measures` all read it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from simspark.measures import formulas


class Sums(Enum):
    """What a kernel adds up over a pair's entries before the formula is applied."""

    PRODUCTS = auto()
    CENTERED = auto()  # products about the means of the entries compared
    RANKED = auto()  # the same, of their ranks
    SIGNS = auto()  # products of the signs of differences
    SQUARES = auto()
    WHITENED = auto()  # squares of the difference times a whitening matrix
    ABSOLUTE = auto()
    LARGEST = auto()
    POWERS = auto()
    FEATURES = auto()  # the weighted mean of each feature's distance to the power p


# From arrays of xx and n, and p: factors such that no score exceeds xy * as_query * as_neighbor.
Ceiling = Callable[[Any, Any, float], tuple[Any, Any]]


@dataclass(frozen=True)
class Measure:
    name: str
    definition: str
    formula: Callable[[formulas.Pair], float]
    sums: Sums = Sums.PRODUCTS
    is_distance: bool = False  # lower is closer
    missing: tuple[str, ...] = ()  # what long input allows, the default first; none if it has no long form
    vectors: bool = False
    sets: bool = False  # looks only at which entries are there
    centered_by: Literal["user", "item"] | None = None
    shared_among_items: bool = False  # a user's part in a product is 1 / their number of items
    parameter: str | None = None  # the option that gives the formula its p, or its p and q
    p: float = 1.0
    ignores_length: bool = False  # multiplying a vector by a positive number changes no score
    # The last three let kernels skip hopeless pairs. None is needed for a right answer.
    highest: float = math.inf  # of all scores
    ceiling: Ceiling | None = None
    offset: Callable[[Any, Any], Any] | None = None  # from xx and n: each side's addition to the ceiling

    @property
    def is_correlation(self) -> bool:
        """Whether it needs values that vary."""
        return self.sums in (Sums.CENTERED, Sums.RANKED, Sums.SIGNS) or self.centered_by is not None

    @property
    def shapes(self) -> tuple[str, ...]:
        if self.sums == Sums.FEATURES:
            return ("features",)
        return ("long",) * bool(self.missing) + ("columns", "vector") * self.vectors


def _angle(xx: Any, n: Any, p: float) -> tuple[Any, Any]:
    return xx**-0.5, xx**-0.5


_ZERO, _SKIP = ("zero",), ("skip",)
_CLICKS: dict[str, Any] = {"missing": _ZERO, "sets": True}
_ANGLE: dict[str, Any] = {"ignores_length": True, "highest": 1.0, "ceiling": _angle}
_COSINE: dict[str, Any] = {"formula": formulas.cosine, **_ANGLE}
_CORRELATION: dict[str, Any] = {"missing": _SKIP + _ZERO, "vectors": True, **_ANGLE}
_KENDALL: dict[str, Any] = {"sums": Sums.SIGNS, "missing": _SKIP, "vectors": True, "highest": 1.0}
_DISTANCE: dict[str, Any] = {"is_distance": True, "vectors": True}
_STRAIGHT_LINE: dict[str, Any] = {  # these two bound the negated square of the distance
    **_DISTANCE,
    "p": 2,
    "ceiling": lambda xx, n, p: (2**0.5, 2**0.5),
    "offset": lambda xx, n: -xx,
}

_ALL = (
    Measure("cosine", "dot product over the norms", missing=_ZERO + _SKIP, vectors=True, **_COSINE),
    Measure(
        "adjusted-cosine",
        "cosine after subtracting each user's mean",
        missing=_SKIP + _ZERO,
        centered_by="user",
        **_COSINE,
    ),
    Measure(
        "centered-cosine",
        "cosine after subtracting each item's mean over all its ratings",
        missing=_ZERO + _SKIP,
        centered_by="item",
        **_COSINE,
    ),
    Measure(
        "dot",
        "cosine times both norms, each to the power --norm-exponent",
        formulas.dot,
        missing=_ZERO,
        vectors=True,
        parameter="norm_exponent",
        ceiling=lambda xx, n, p: (xx ** ((p - 1) / 2), xx ** ((p - 1) / 2)),
    ),
    Measure(
        "pearson", "correlation of the entries compared", formulas.correlation, Sums.CENTERED, **_CORRELATION
    ),
    Measure("spearman", "Pearson of their average ranks", formulas.correlation, Sums.RANKED, **_CORRELATION),
    Measure("kendall", "tau-b: concordant less discordant, corrected for ties", formulas.cosine, **_KENDALL),
    Measure("kendall-a", "concordant less discordant, over all pairs", formulas.kendall_a, **_KENDALL),
    Measure("gamma", "concordant less discordant, over their sum", formulas.gamma, **_KENDALL),
    Measure("jaccard", "shared over either", formulas.jaccard, vectors=True, ceiling=_angle, **_CLICKS),
    Measure("dice", "twice the shared over the sum of both counts", formulas.dice, ceiling=_angle, **_CLICKS),
    Measure(
        "tversky",
        "shared over shared plus each side's rest, weighted by --tversky",
        formulas.tversky,
        parameter="tversky",
        **_CLICKS,
    ),
    Measure(
        "asymmetric-cosine",
        "dot product over the norms to the powers 2q and 2 - 2q, q from --asymmetry",
        formulas.asymmetric,
        missing=_ZERO,
        parameter="asymmetry",
        ceiling=lambda xx, n, p: (xx**-p, xx ** (p - 1)),
    ),
    Measure("cooccurrence", "shared users", formulas.plain, ceiling=lambda xx, n, p: (1.0, 1.0), **_CLICKS),
    Measure(
        "confidence",
        "the share of the item's users who have the neighbour",
        formulas.confidence,
        ceiling=lambda xx, n, p: (1 / xx, 1.0),
        **_CLICKS,
    ),
    Measure(
        "lift",
        "shared users over the number that chance would give",
        formulas.lift,
        ceiling=lambda xx, n, p: (n / xx, 1 / xx),
        **_CLICKS,
    ),
    Measure("llr", "Dunning's log-likelihood ratio, negated where lift is under 1", formulas.llr, **_CLICKS),
    Measure(
        "rp3beta",
        "chance of the walk item, user, neighbour, over the neighbour's users to --popularity-exponent",
        formulas.rp3beta,
        shared_among_items=True,
        parameter="popularity_exponent",
        ceiling=lambda xx, n, p: (1 / xx, xx**-p),
        **_CLICKS,
    ),
    Measure(
        "matching",
        "the share of equal entries in 0/1 data",
        formulas.matching,
        vectors=True,
        sets=True,
        ceiling=lambda xx, n, p: ((2 / n) ** 0.5, (2 / n) ** 0.5),
        offset=lambda xx, n: 0.5 - xx / n,
    ),
    Measure("euclidean", "straight-line distance", formulas.root, Sums.SQUARES, **_STRAIGHT_LINE),
    Measure("manhattan", "sum of the absolute differences", formulas.plain, Sums.ABSOLUTE, **_DISTANCE),
    Measure("chebyshev", "the largest absolute difference", formulas.plain, Sums.LARGEST, **_DISTANCE),
    Measure(
        "minkowski",
        "p-th root of the sum of differences to the power --p",
        formulas.minkowski,
        Sums.POWERS,
        parameter="p",
        **_DISTANCE,
    ),
    Measure(
        "mahalanobis",
        "Euclidean distance after whitening by the covariance",
        formulas.root,
        Sums.WHITENED,
        **_STRAIGHT_LINE,
    ),
    Measure(
        "gower", "weighted mean of the features' distances", formulas.plain, Sums.FEATURES, is_distance=True
    ),
    Measure(
        "rmse",
        "root of the weighted mean of their squares",
        formulas.root,
        Sums.FEATURES,
        is_distance=True,
        p=2,
    ),
)
MEASURES = {measure.name: measure for measure in _ALL}


def listing() -> list[tuple[str, str, str, str]]:
    """Name, shapes, direction and definition of each measure."""
    return [
        (each.name, ", ".join(each.shapes), "lower" if each.is_distance else "higher", each.definition)
        for each in _ALL
    ]
