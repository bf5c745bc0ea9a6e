"""Quantiles and distinct counts of any number of rows, in a few kilobytes that merge."""

from dataclasses import dataclass, field

import numpy as np

from simspark.numerics.kernels import HIGHEST_REGISTER, REGISTER_BITS

_POINTS = 2048
# Sampling at this size errs by 0.2% of the ranks, as a standard deviation; thinning adds far less.
_SAMPLED = 32_768


@dataclass(frozen=True)
class Quantiles:
    """Sorted values, each standing for `weights` rows. Up to 4,096 rows, every one is here."""

    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))

    def with_values(self, values: np.ndarray, rng: np.random.Generator) -> "Quantiles":
        """Take in one value at random from each stretch; the more rows are known, the longer it is."""
        rows = len(values)
        taken = int(np.ceil(rows * _SAMPLED / (self.weights.sum() + rows)))
        if taken < rows:
            places = (np.arange(taken) + rng.random(taken)) * (rows / taken)
            values = values[np.minimum(places.astype(np.int64), rows - 1)]
        return self + Quantiles(np.sort(values), np.full(len(values), rows / len(values)))._thinned()

    def __add__(self, other: "Quantiles") -> "Quantiles":
        values = np.concatenate([self.values, other.values])
        order = values.argsort(kind="stable")
        return Quantiles(values[order], np.concatenate([self.weights, other.weights])[order])._thinned()

    def at(self, shares: np.ndarray) -> np.ndarray:
        """Interpolated as by `numpy.quantile`."""
        through = self.weights.cumsum()
        return np.interp(shares * (through[-1] - 1), through - (self.weights + 1) / 2, self.values)

    def ranked(self, shares: np.ndarray | float) -> np.ndarray:
        """As `at`, but always values that rows have."""
        through = self.weights.cumsum()
        return self.values[through.searchsorted(shares * through[-1])]

    def share_up_to(self, values: np.ndarray) -> np.ndarray:
        through = np.append(0, self.weights.cumsum())
        return through[self.values.searchsorted(values, "right")] / through[-1]

    def _thinned(self) -> "Quantiles":
        if len(self.values) <= 2 * _POINTS:
            return self
        through = self.weights.cumsum()
        step = through[-1] / _POINTS
        # A phase that differs each time lets the errors of a year's merges cancel, not pile up.
        phase = through[-1] * (5**0.5 - 1) / 2 % 1
        places = through.searchsorted((np.arange(_POINTS) + phase) * step)
        return Quantiles(self.values[np.minimum(places, len(through) - 1)], np.full(_POINTS, step))


def no_registers() -> np.ndarray:
    return np.zeros(2**REGISTER_BITS, np.uint8)


def distinct_count(registers: np.ndarray) -> float:
    """Ertl's estimate (2017) from HyperLogLog's registers, which needs no switch for small counts."""
    shares = np.bincount(registers, minlength=HIGHEST_REGISTER + 1) / len(registers)
    if shares[0] == 1:
        return 0.0
    doublings = 2.0 ** np.arange(1, 40)
    of_empty = shares[0] + (shares[0] ** doublings * doublings / 2).sum()
    of_others = (shares[1:] / 2.0 ** np.arange(1, len(shares))).sum()
    return float(len(registers) / (2 * np.log(2)) / (of_empty + of_others))
