"""Judging one column, the target, by the value that a row's other columns predict for it.

The local method works as an appraiser does: it takes the 16 most similar sampled rows, and adjusts each one's
target for how that row differs. The others use a linear regression.
"""

from dataclasses import dataclass, replace

import numpy as np

from simspark.outliers.distances import Distances, Ellipsoids
from simspark.outliers.references import References, usual_range

_NEAREST = 16
_ROWS_FOR_WEIGHTS, _COLUMNS_WEIGHED = 1024, 32
_CLEAR_GAIN = 0.02


@dataclass(frozen=True)
class LinearRegressions:
    """The regressions that the groups' covariances imply. The distance is the standardised residual."""

    ellipsoids: Ellipsoids
    target: int

    @property
    def count(self) -> np.ndarray:
        return self.ellipsoids.count

    @property
    def rank(self) -> np.ndarray:
        return np.ones(len(self.count), np.int64)

    def distances(self, matrix: np.ndarray, groups: np.ndarray) -> Distances:
        squared = np.full(len(matrix), np.nan)
        rows = (groups >= 0) & ~np.isnan(matrix[:, self.target])
        squared[rows] = self._residuals(matrix[rows], groups[rows])[1]
        return Distances(squared, np.ones(len(matrix), np.int64))

    def explain(
        self, matrix: np.ndarray, groups: np.ndarray, broken: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return _only(self.target, matrix, matrix[:, self.target] - self._residuals(matrix, groups)[0])

    def _residuals(self, matrix: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the column's units, and squared in standard deviations."""
        residuals, squared = np.zeros((2, len(matrix)))
        at, fit = self.target, self.ellipsoids
        for rows, owners, _, whitening in fit.by_columns_present(~np.isnan(matrix), groups):
            units = whitening.units[owners]
            standard = np.nan_to_num(matrix[rows] - fit.mean[groups[rows]]) / units
            # A target that follows exactly from other columns is either right or infinitely wrong.
            exact = whitening.relations[:, at, at] > 1e-7
            line = np.where(exact[:, None], whitening.relations[:, at], whitening.precision[:, at])[owners]
            excess = np.einsum("rc,rc->r", standard, line) / line[:, at]
            residuals[rows], squared[rows] = excess * units[:, at], excess**2 * line[:, at]
            bound = rows[exact[owners]]
            broken = np.isinf(fit.distances(matrix[bound], groups[bound]).squared)
            squared[bound] = np.where(broken & (squared[bound] > 1e-12), np.inf, 0)
        return residuals, squared


@dataclass(frozen=True)
class LocalRegression:
    """One group's prediction, made as an appraiser would make it.

    It takes the targets of the nearest sampled rows, and adjusts each for how that row differs. The
    distance is the residual, over the spread of those estimates.
    """

    sample: References  # its weights say which columns make rows alike
    target: int
    knee: float  # if not 0, the target is taken as a logarithm, which is linear below this value
    slopes: np.ndarray  # of the target, on the other columns
    low: np.ndarray  # adjustments stop at the ends of each column's usual range
    high: np.ndarray
    spread: float = 0  # the usual size of a residual

    @classmethod
    def fitted(
        cls, sample: np.ndarray, target: int, weights: np.ndarray, categories: np.ndarray
    ) -> "LocalRegression":
        """From shuffled complete rows."""
        low, high = usual_range(sample)
        others = np.arange(sample.shape[1]) != target
        references = References(sample, (high - low) * ~categories, weights * others)
        inputs = sample.clip(low, high)
        values, unit = inputs[:, target], np.where(others & (references.unit > 0), references.unit, np.inf)
        knee, (slopes, error) = 0.0, _line(inputs / unit, values)
        # Prices err by a share and not by an amount. The scale with the likelier residuals is taken.
        if (small := np.quantile(values, 0.01) / 10) > 0:
            log_slopes, log_error = _line(inputs / unit, np.arcsinh(values / small))
            if log_error * np.exp(np.log(np.hypot(values, small)).mean()) < error:
                knee, slopes = small, log_slopes
        fit = cls(references, target, knee, slopes / unit, low, high)._with_best_weights()
        errors = np.abs(fit._scaled(sample[:, target]) - fit._estimates(sample)[0])
        return replace(fit, spread=max(np.median(errors), 1e-6 * (np.ptp(fit._scaled(values)) or 1)))

    def distances(self, matrix: np.ndarray) -> np.ndarray:
        middle, spread = self._estimates(matrix)
        # Neighbours may agree by chance, so the usual spread is added. Times 1.5, it is about a z-score.
        return 1.5 * np.abs(self._scaled(matrix[:, self.target]) - middle) / (spread + self.spread)

    def explain(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        middle = self._estimates(matrix)[0]
        expected = self.knee * np.sinh(middle) if self.knee else middle
        return _only(self.target, matrix, expected.clip(self.low[self.target], self.high[self.target]))

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.knee) if self.knee else values

    def _estimates(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The middle and the spread of what each row's neighbours say."""
        known = self.sample.rows.clip(self.low, self.high)
        places = self.sample.nearest(matrix, min(_NEAREST, len(known) // 2), self.target)[1]
        terms, known_terms = (
            (matrix.clip(self.low, self.high) - self.low) * self.slopes,
            (known - self.low) * self.slopes,
        )
        residuals = self._scaled(known[:, self.target]) - known_terms.sum(axis=1)
        said = residuals[places] + np.nansum(terms, axis=1)[:, None]
        missing = np.isnan(terms)
        for column in np.flatnonzero(missing.any(axis=0)):
            said[missing[:, column]] += known_terms[places[missing[:, column]], column]
        said.sort(axis=1)
        cut = said.shape[1] // 5
        middle = said[:, cut : said.shape[1] - cut].mean(axis=1)
        return middle, np.abs(said - middle[:, None]).mean(axis=1)

    def _with_best_weights(self) -> "LocalRegression":
        """Move each column's weight towards what predicts the sample better, in three rounds."""
        rows = self.sample.rows[:_ROWS_FOR_WEIGHTS]
        values = self._scaled(rows.clip(self.low, self.high)[:, self.target])

        def error(weights: np.ndarray) -> float:
            trial = replace(self, sample=References(rows, self.sample.unit, weights))
            return np.abs(values - trial._estimates(rows)[0]).mean()

        weights = self.sample.weights
        for _ in range(3):
            gains = np.zeros(len(weights))
            for column in np.flatnonzero(weights)[:_COLUMNS_WEIGHED]:
                own = np.arange(len(weights)) == column
                less, more = (error(np.where(own, factor * weights, weights)) for factor in (1 / 3, 3))
                gains[column] = (less - more) / (less + more or 1)
            # A smooth step: a yes-or-no one would flip with a few new rows, and change the night's outliers.
            weights = weights * 3 ** np.tanh(gains / _CLEAR_GAIN)
        return replace(self, sample=replace(self.sample, weights=weights))


def _line(inputs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """The slopes of a regression that gives wild rows little weight, and the size of its residuals."""
    weights = np.ones(len(values))
    for _ in range(4):
        centred, wanted = (each - np.average(each, axis=0, weights=weights) for each in (inputs, values))
        weighted = centred.T * weights
        slopes = np.linalg.solve(weighted @ centred + 0.01 * np.eye(inputs.shape[1]), weighted @ wanted)
        errors = np.abs(wanted - centred @ slopes)
        bound = 3 * np.median(errors) or 1
        weights = bound / np.maximum(errors, bound)
    return slopes, errors.mean()


def _only(target: int, matrix: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shares and expected values that name the target alone."""
    is_target = np.broadcast_to(np.arange(matrix.shape[1]) == target, matrix.shape)
    return 1.0 * is_target, np.where(is_target, expected[:, None], matrix)
