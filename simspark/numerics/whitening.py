"""From a covariance to coordinates in which Mahalanobis distance is Euclidean."""

from dataclasses import dataclass

import numpy as np

from simspark.numerics.joint import diagonal, outer

EPSILON = np.finfo(np.float64).eps
# Eigenvalues of the correlation matrix under this, per column, are rounding and not spread.
_FLAT = 1e-13
# A constant column has no spread to measure a departure by; this share of its value stands in.
_CONSTANT_UNIT = 1e-6


@dataclass(frozen=True)
class Whitening:
    """The axes of one correlation matrix, or of a stack of them.

    Working on correlations makes the rank independent of the columns' units.
    """

    units: np.ndarray  # (columns,): standard deviations, with a stand-in for constant columns
    axes: np.ndarray  # (columns, columns): an axis in each column, the widest first
    variances: np.ndarray  # (columns,): along each axis; along flat ones, the size of rounding
    flat: np.ndarray  # (columns,): the axes along which the data has no spread

    @classmethod
    def of(cls, covariance: np.ndarray, mean: np.ndarray | None = None) -> "Whitening":
        """The mean, where known, tells how coarsely float64 could hold each column."""
        spread = np.sqrt(np.maximum(diagonal(covariance), 0))
        size = np.zeros_like(spread) if mean is None else np.abs(mean)
        varies = spread > 4 * EPSILON * size
        units = np.where(varies, spread, _CONSTANT_UNIT * np.where(size > 0, size, 1))
        variances, axes = np.linalg.eigh(covariance * outer(varies / units))
        variances, axes = variances[..., ::-1], np.ascontiguousarray(axes[..., ::-1])

        columns = spread.shape[-1]
        graininess = np.einsum("...ca,...c->...a", axes**2, (varies * EPSILON * size / units) ** 2)
        flat = variances <= _FLAT * columns + 4 * graininess
        rounding = np.where(flat, np.maximum(variances, graininess), 0).max(axis=-1, keepdims=True)
        return cls(units, axes, np.where(flat, 2 * rounding + 4 * EPSILON * columns, variances), flat)

    @property
    def rank(self) -> np.ndarray:
        return (~self.flat).sum(axis=-1)

    @property
    def basis(self) -> np.ndarray:
        """Deviations times this have unit variance; flat axes come out in units of rounding."""
        return self.axes / (self.units[..., :, None] * np.sqrt(self.variances)[..., None, :])

    @property
    def precision(self) -> np.ndarray:
        """The pseudo-inverse of the correlation matrix."""
        return (self.axes * (~self.flat / self.variances)[..., None, :]) @ self.axes.swapaxes(-1, -2)

    @property
    def relations(self) -> np.ndarray:
        """The projection on the flat axes: the part of a standardised row that the data never had."""
        return (self.axes * self.flat[..., None, :]) @ self.axes.swapaxes(-1, -2)

    @property
    def tied(self) -> np.ndarray:
        """(columns, columns): which columns are bound together by exact linear relations."""
        columns = self.units.shape[-1]
        linked = (np.abs(self.relations) > 1e-7) | np.eye(columns, dtype=bool)
        for _ in range(columns.bit_length() if self.flat.any() else 0):
            linked = linked.astype(np.float32) @ linked.astype(np.float32) > 0
        return linked


def whitening_matrix(covariance: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """The (columns, rank) matrix W for which the Mahalanobis distance is the length of (a - b) @ W."""
    whitening = Whitening.of(np.asarray(covariance, np.float64), mean)
    return np.ascontiguousarray(whitening.basis[:, ~whitening.flat])
