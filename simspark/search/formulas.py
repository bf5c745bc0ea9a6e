"""Each measure's last step, from a pair's sums to its score. NaN means undefined."""

import math
from typing import NamedTuple

_NOISE = 1e-15  # what rounding leaves of a true 0


class Pair(NamedTuple):
    """The sums of an item x and a neighbour y.

    On 0/1 data xy counts the shared entries, and xx and yy each side's own. Kendall's family sums the signs
    of differences: xy is concordant minus discordant, xx and yy count the untied on each side, and x those
    untied on both. For distances xy is the total or the largest of the differences; their powers are in
    units of x, so that none overflows.
    """

    n: float  # how many entries were compared
    xy: float  # the sum of products
    xx: float  # the sums of squares
    yy: float
    x: float  # the plain sums
    y: float
    p: float  # the measure's own parameters
    q: float


def cosine(pair: Pair) -> float:
    if pair.xx <= 0 or pair.yy <= 0:
        return math.nan
    score = pair.xy / (math.sqrt(pair.xx) * math.sqrt(pair.yy))
    return score if abs(score) > _NOISE else 0.0


def correlation(pair: Pair) -> float:
    x_spread, y_spread = pair.n * pair.xx - pair.x * pair.x, pair.n * pair.yy - pair.y * pair.y
    if x_spread <= 0 or y_spread <= 0:
        return math.nan
    score = (pair.n * pair.xy - pair.x * pair.y) / (math.sqrt(x_spread) * math.sqrt(y_spread))
    return score if abs(score) > _NOISE else 0.0


def kendall_a(pair: Pair) -> float:
    return pair.xy / (pair.n * (pair.n - 1) / 2) if pair.n > 1 else math.nan


def gamma(pair: Pair) -> float:
    return pair.xy / pair.x if pair.x > 0 else math.nan


def dot(pair: Pair) -> float:
    return pair.xy if pair.p == 1 else pair.xy * (math.sqrt(pair.xx) * math.sqrt(pair.yy)) ** (pair.p - 1)


def asymmetric(pair: Pair) -> float:
    return pair.xy / (pair.xx**pair.p * pair.yy ** (1 - pair.p)) if pair.xx > 0 and pair.yy > 0 else math.nan


def jaccard(pair: Pair) -> float:
    return pair.xy / (pair.xx + pair.yy - pair.xy) if pair.xx + pair.yy > 0 else math.nan


def dice(pair: Pair) -> float:
    return 2 * pair.xy / (pair.xx + pair.yy)


def tversky(pair: Pair) -> float:
    return pair.xy / (pair.xy + pair.p * (pair.xx - pair.xy) + pair.q * (pair.yy - pair.xy))


def matching(pair: Pair) -> float:
    return (pair.n - pair.xx - pair.yy + 2 * pair.xy) / pair.n


def plain(pair: Pair) -> float:
    return pair.xy


def confidence(pair: Pair) -> float:
    return pair.xy / pair.xx


def lift(pair: Pair) -> float:
    return pair.xy * pair.n / (pair.xx * pair.yy)


def llr(pair: Pair) -> float:
    # Every cell misses its expectation by the same amount, so G is a sum of four terms that never cancel.
    n, xy, xx, yy = pair.n, pair.xy, pair.xx, pair.yy
    excess = n * xy - xx * yy
    if excess == 0:
        return 0.0
    total = 0.0
    for margins, gap in (
        (xx * yy, excess),
        ((n - xx) * (n - yy), excess),
        (xx * (n - yy), -excess),
        ((n - xx) * yy, -excess),
    ):
        off = gap / margins
        if abs(off) < 1e-3:
            total += margins * off * off * (1 / 2 - off * (1 / 6 - off * (1 / 12 - off / 20)))
        else:
            total += margins * ((1 + off) * math.log1p(off) - off if off > -1 else 1.0)
    return math.copysign(2 * total / n, excess)


def rp3beta(pair: Pair) -> float:
    return pair.xy / (pair.xx * pair.yy**pair.p)


def root(pair: Pair) -> float:
    return pair.x * math.sqrt(pair.xy)


def minkowski(pair: Pair) -> float:
    return pair.x * pair.xy ** (1 / pair.p)
