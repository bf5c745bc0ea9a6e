"""The table of measures. The engine, the option checks and `simspark measures` all read it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from simspark.search import formulas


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
    LEARNED = auto()  # no formula of one pair: the whole input decides
    TRANSITIONS = auto()  # weights of the pairs of events that lie near one another in time


# From arrays of xx and n, and p: factors such that no score exceeds xy * as_query * as_neighbor.
UpperBound = Callable[[Any, Any, float], tuple[Any, Any]]


@dataclass(frozen=True)
class Measure:
    name: str
    definition: str  # in plain words, to follow "The measure cosine is"
    formula: Callable[[formulas.Pair], float]
    sums: Sums = Sums.PRODUCTS
    is_distance: bool = False  # lower is closer
    missing: tuple[str, ...] = ()  # what long input allows, the default first; none if it has no long form
    vectors: bool = False
    sets: bool = False  # looks only at which entries are there
    centered_by: Literal["user", "item"] | None = None
    shared_among_items: bool = False  # a user's part in a product is 1 / their number of items
    parameter: str | None = None  # the option that gives the formula its p, or its p and q
    more_options: tuple[str, ...] = ()
    p: float = 1.0  # unless that option has a value
    ignores_length: bool = False  # multiplying a vector by a positive number changes no score
    # The last three let kernels skip hopeless pairs. None is needed for a right answer.
    highest: float = math.inf  # of all scores
    upper_bound: UpperBound | None = None
    offset: Callable[[Any, Any], Any] | None = None  # from xx and n: each side's addition to the upper bound

    @property
    def is_correlation(self) -> bool:
        """Whether it needs values that vary."""
        return self.sums in (Sums.CENTERED, Sums.RANKED, Sums.SIGNS) or self.centered_by is not None

    @property
    def options(self) -> tuple[str, ...]:
        """Those that only some measures take."""
        return (self.parameter, *self.more_options) if self.parameter else self.more_options

    @property
    def has_nearest_points(self) -> bool:
        """Whether vectors can be made into points such that the nearer one has the better score."""
        return self.vectors and self.upper_bound is not None and (self.offset is not None or not self.sets)

    @property
    def shapes(self) -> tuple[str, ...]:
        if self.sums == Sums.FEATURES:
            return ("features",)
        return ("long",) * bool(self.missing) + ("columns", "vector") * self.vectors


def _angle(xx: Any, n: Any, p: float) -> tuple[Any, Any]:
    return xx**-0.5, xx**-0.5


_ZERO, _SKIP = ("zero",), ("skip",)
_CLICKS: dict[str, Any] = {"missing": _ZERO, "sets": True}
_ANGLE: dict[str, Any] = {"ignores_length": True, "highest": 1.0, "upper_bound": _angle}
_COSINE: dict[str, Any] = {"formula": formulas.cosine, **_ANGLE}
_CORRELATION: dict[str, Any] = {"missing": _SKIP + _ZERO, "vectors": True, **_ANGLE}
_KENDALL: dict[str, Any] = {"sums": Sums.SIGNS, "missing": _SKIP, "vectors": True, "highest": 1.0}
_DISTANCE: dict[str, Any] = {"is_distance": True, "vectors": True}
_STRAIGHT_LINE: dict[str, Any] = {  # these two bound the negated square of the distance
    **_DISTANCE,
    "p": 2,
    "upper_bound": lambda xx, n, p: (2**0.5, 2**0.5),
    "offset": lambda xx, n: -xx,
}

_ALL = (
    Measure(
        "cosine",
        "the cosine of the angle between the two items' values, which ignores their scale",
        missing=_ZERO + _SKIP,
        vectors=True,
        **_COSINE,
    ),
    Measure(
        "adjusted-cosine",
        "the cosine after subtracting each user's mean from that user's values",
        missing=_SKIP + _ZERO,
        centered_by="user",
        **_COSINE,
    ),
    Measure(
        "centered-cosine",
        "the cosine after subtracting each item's mean from that item's values",
        missing=_ZERO + _SKIP,
        centered_by="item",
        **_COSINE,
    ),
    Measure(
        "dot",
        "the dot product, which favours items with many or large values",
        formulas.dot,
        missing=_ZERO,
        vectors=True,
        parameter="norm_exponent",
        upper_bound=lambda xx, n, p: (xx ** ((p - 1) / 2), xx ** ((p - 1) / 2)),
    ),
    Measure(
        "pearson",
        "the correlation of the two items' values",
        formulas.correlation,
        Sums.CENTERED,
        **_CORRELATION,
    ),
    Measure(
        "spearman",
        "the correlation of the ranks of the two items' values",
        formulas.correlation,
        Sums.RANKED,
        **_CORRELATION,
    ),
    Measure(
        "kendall",
        "how well the two items agree on the order of each pair of entries, corrected for ties (tau-b)",
        formulas.cosine,
        **_KENDALL,
    ),
    Measure(
        "kendall-a",
        "how well the two items agree on the order of each pair of entries, with a tie as no agreement",
        formulas.kendall_a,
        **_KENDALL,
    ),
    Measure(
        "gamma",
        "how well the two items agree on the order of each pair of entries, leaving ties out",
        formulas.gamma,
        **_KENDALL,
    ),
    Measure(
        "jaccard",
        "the share that has both items, among the users who have either",
        formulas.jaccard,
        vectors=True,
        upper_bound=_angle,
        **_CLICKS,
    ),
    Measure(
        "dice",
        "the number of shared users, divided by the mean number of users of the two items",
        formulas.dice,
        upper_bound=_angle,
        **_CLICKS,
    ),
    Measure(
        "tversky",
        "like jaccard, with a weight for the users that only the item has, and one for the neighbour's",
        formulas.tversky,
        parameter="tversky",
        **_CLICKS,
    ),
    Measure(
        "asymmetric-cosine",
        "like cosine, but it can discount the neighbour's popularity more or less than the item's",
        formulas.asymmetric,
        missing=_ZERO,
        parameter="asymmetry",
        upper_bound=lambda xx, n, p: (xx**-p, xx ** (p - 1)),
    ),
    Measure(
        "cooccurrence",
        "the number of users who have both items",
        formulas.plain,
        upper_bound=lambda xx, n, p: (1.0, 1.0),
        **_CLICKS,
    ),
    Measure(
        "confidence",
        "the share of the item's users who have the neighbour",
        formulas.confidence,
        upper_bound=lambda xx, n, p: (1 / xx, 1.0),
        **_CLICKS,
    ),
    Measure(
        "lift",
        "how many times more users the two items share than chance would give",
        formulas.lift,
        upper_bound=lambda xx, n, p: (n / xx, 1 / xx),
        **_CLICKS,
    ),
    Measure(
        "llr",
        "the evidence that the items share more users than by chance (Dunning's log-likelihood ratio)",
        formulas.llr,
        **_CLICKS,
    ),
    Measure(
        "rp3beta",
        "the chance that a random user of the item picks the neighbour, reduced for popular neighbours",
        formulas.rp3beta,
        shared_among_items=True,
        parameter="popularity_exponent",
        p=0.5,
        upper_bound=lambda xx, n, p: (1 / xx, xx**-p),
        **_CLICKS,
    ),
    Measure(
        "ridge",
        "how much having the item adds to the prediction of the neighbour, beyond what other items tell",
        formulas.plain,
        Sums.LEARNED,
        missing=_ZERO,
        parameter="popularity_exponent",
        p=0,
        more_options=(
            "pool",
            "penalty",
            "relative_penalty",
            "pool_shrinkage",
            "significance",
            "user_exponent",
        ),
    ),
    Measure(
        "next",
        "how often the neighbour comes soon after the item, among the events of a user or session",
        formulas.plain,
        Sums.TRANSITIONS,
        missing=_ZERO,
    ),
    Measure(
        "auto",
        "ridge, or with --time perhaps next, as best predicts events held out from this input",
        formulas.plain,
        Sums.LEARNED,
        missing=_ZERO,
        more_options=("pool",),
    ),
    Measure(
        "matching",
        "the share of equal entries in 0/1 data",
        formulas.matching,
        vectors=True,
        sets=True,
        upper_bound=lambda xx, n, p: ((2 / n) ** 0.5, (2 / n) ** 0.5),
        offset=lambda xx, n: 0.5 - xx / n,
    ),
    Measure("euclidean", "the straight-line distance", formulas.root, Sums.SQUARES, **_STRAIGHT_LINE),
    Measure("manhattan", "the sum of the absolute differences", formulas.plain, Sums.ABSOLUTE, **_DISTANCE),
    Measure("chebyshev", "the largest absolute difference", formulas.plain, Sums.LARGEST, **_DISTANCE),
    Measure(
        "minkowski",
        "the distance of order --p, where 1 is manhattan and 2 is euclidean",
        formulas.minkowski,
        Sums.POWERS,
        parameter="p",
        **_DISTANCE,
    ),
    Measure(
        "mahalanobis",
        "the straight-line distance, allowing for the columns' spreads and correlations",
        formulas.root,
        Sums.WHITENED,
        **_STRAIGHT_LINE,
    ),
    Measure(
        "gower",
        "the weighted mean of the features' distances",
        formulas.plain,
        Sums.FEATURES,
        is_distance=True,
    ),
    Measure(
        "rmse",
        "the root of the weighted mean of the features' squared distances",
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
