"""The score of one pair of plain vectors, without Spark."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from simspark.errors import InputError, refuse
from simspark.numerics.whitening import whitening_matrix
from simspark.search.measure_options import MeasureName, Parameters
from simspark.search.measures import MEASURES, Measure, Sums
from simspark.search.tile import Tile
from simspark.search.vectors.scorer import Vectors, VectorScorer, VectorSource


class _ScoreOptions(Parameters):
    measure: MeasureName
    missing: Literal["skip", "zero"] | None = None
    p: float = Field(2.0, gt=0)


def score_pair(
    a: ArrayLike, b: ArrayLike, measure: str, covariance: ArrayLike | None, options: Mapping[str, object]
) -> float:
    parsed = _ScoreOptions.parse({"measure": measure, **options})
    chosen = MEASURES[measure]
    refuse(parsed.stray_parameters(chosen))
    if (
        chosen.sums in (Sums.FEATURES, Sums.LEARNED, Sums.TRANSITIONS)
        or chosen.centered_by == "user"
        or chosen.shared_among_items
    ):
        raise InputError(f"{measure} depends on the whole table. Use simspark.neighbors.")
    rows = _compared(_stacked(a, b), chosen, parsed.missing)
    whitening = _whitening(covariance, chosen, rows.shape[1])
    if not rows.size:
        return np.nan
    source = VectorSource((), rows.shape[1])
    scorer = VectorScorer(measure, parsed.parameters(chosen), source, source.length, whitening=whitening)
    query, candidate = (scorer.readied(Vectors.dense(row[None])) for row in rows)
    merits = scorer.top_k(Tile.of_pairs(query, candidate, 1)).entries["merit"]
    return float(abs(merits[0]) if chosen.is_distance else merits[0]) if len(merits) else np.nan


def _stacked(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    try:
        rows = np.array([a, b], np.float64)
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.ndim != 2 or np.isinf(rows).any():
        raise InputError("a and b must be two vectors of finite numbers, of one length. Use NaN for a gap.")
    return rows


def _compared(rows: np.ndarray, measure: Measure, missing: str | None) -> np.ndarray:
    absent = np.isnan(rows)
    if (missing and missing not in measure.missing) or (absent.any() and not measure.missing):
        allowed = " or ".join(f"missing={way!r}" for way in measure.missing) or "complete vectors only"
        raise InputError(f"{measure.name} takes {allowed}. Drop `missing`, or fill the gaps.")
    if measure.centered_by == "item" and not absent.all(axis=1).any():
        rows = rows - np.nanmin(rows, axis=1, keepdims=True)
        rows -= np.nanmean(rows, axis=1, keepdims=True)
    if (missing or (*measure.missing, "zero")[0]) == "skip":
        return rows[:, ~absent.any(axis=0)]
    return np.nan_to_num(rows)


def _whitening(covariance: ArrayLike | None, measure: Measure, length: int) -> np.ndarray | None:
    if (covariance is None) == (measure.sums == Sums.WHITENED):
        raise InputError("mahalanobis needs `covariance`, and no other measure takes it. Add it or drop it.")
    if covariance is None:
        return None
    matrix = np.asarray(covariance, np.float64)
    is_square = matrix.shape == (length, length) and np.isfinite(matrix).all()
    if (
        not (is_square and np.allclose(matrix, matrix.T))
        or np.linalg.eigvalsh(matrix)[0] < -1e-9 * matrix.max()
    ):
        raise InputError(f"covariance must be a symmetric, positive semidefinite {length} x {length} matrix.")
    return whitening_matrix(matrix)
