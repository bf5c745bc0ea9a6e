"""The sums of two aligned vectors, in the forms that `formulas` takes."""

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.search.csr import SHORT, average_ranks
from simspark.search.pairs import PairSums


@lean_kernel
def centered_sums(xs: np.ndarray, ys: np.ndarray) -> PairSums:
    """About the means, in two passes. Measuring from the first value keeps a constant exactly 0."""
    n = len(xs)
    x_mean = y_mean = xy = xx = yy = 0.0
    for at in range(n):
        x_mean += xs[at] - xs[0]
        y_mean += ys[at] - ys[0]
    x_mean, y_mean = x_mean / n, y_mean / n
    for at in range(n):
        x, y = xs[at] - xs[0] - x_mean, ys[at] - ys[0] - y_mean
        xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
    return float(n), xy, xx, yy, 0.0, 0.0


@inlined
def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


@kernel
def sign_sums(xs: np.ndarray, ys: np.ndarray, zeros: int) -> PairSums:
    """Kendall's counts in O(n log n), with `zeros` more positions at which both vectors hold 0."""
    xy, xx, yy, untied = _count_directly(xs, ys) if len(xs) <= SHORT else _count_by_sorting(xs, ys)
    for at in range(len(xs) if zeros else 0):
        x, y = _sign(xs[at]) * zeros, _sign(ys[at])
        xy, xx, yy, untied = xy + x * y, xx + abs(x), yy + abs(y) * zeros, untied + abs(x * y)
    return float(len(xs) + zeros), float(xy), float(xx), float(yy), float(untied), float(untied)


@lean_kernel
def _count_directly(xs: np.ndarray, ys: np.ndarray) -> tuple[int, int, int, int]:
    concordant = discordant = xx = yy = 0
    for first in range(len(xs)):
        for second in range(len(xs)):
            above = xs[first] > xs[second]
            concordant += above & (ys[first] > ys[second])
            discordant += above & (ys[first] < ys[second])
            xx += above
            yy += ys[first] > ys[second]
    return concordant - discordant, xx, yy, concordant + discordant


@kernel
def _count_by_sorting(xs: np.ndarray, ys: np.ndarray) -> tuple[int, int, int, int]:
    """Take the positions by rising x, and count the smaller ys among those with a smaller x."""
    n = len(xs)
    order = np.argsort(xs, kind="mergesort")
    levels = average_ranks(ys).astype(np.int64)[order]  # equal exactly where the ys are
    tree, seen = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64)  # a Fenwick tree, and plain counts
    concordant = untied = xx = y_ties = first = 0
    for stop in range(1, n + 1):
        if stop < n and xs[order[stop]] == xs[order[first]]:
            continue
        for level in levels[first:stop]:
            xx, untied, node = xx + first, untied + first - seen[level], level - 1
            while node > 0:
                concordant += tree[node]
                node &= node - 1
        for level in levels[first:stop]:
            y_ties, node = y_ties + seen[level], level
            seen[level] += 1
            while node <= n:
                tree[node] += 1
                node += node & -node
        first = stop
    return 2 * concordant - untied, xx, n * (n - 1) // 2 - y_ties, untied
