"""The transforms of `--scale`, once fitted to a table's columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

ScaleKind = Literal["none", "minmax", "zscore", "log", "quantile"]


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(values)), values)


@dataclass(frozen=True, eq=False)
class Scale:
    """A transform of each column of a (rows, columns) matrix. NaN stays NaN.

    Under `minmax` and `zscore` a constant column becomes 0, and values outside the fitted range
    are not clipped. Under `quantile` they take the rank of the nearest end.
    """

    kind: ScaleKind = "none"
    center: np.ndarray = field(default_factory=lambda: np.empty(0))  # minmax, zscore: what becomes 0
    spread: np.ndarray = field(default_factory=lambda: np.empty(0))  # minmax, zscore: what becomes 1
    grids: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # quantile: each column's values and ranks

    def apply(self, matrix: np.ndarray) -> np.ndarray:
        if self.kind == "none":
            return matrix
        if self.kind == "log":
            return signed_log(matrix)
        if self.kind == "quantile":
            return _interpolate(matrix, self.grids)
        return (matrix - self.center) / np.where(self.spread > 0, self.spread, np.inf)

    def undo(self, matrix: np.ndarray) -> np.ndarray:
        """Scaled values back in their columns' own units."""
        if self.kind == "none":
            return matrix
        if self.kind == "log":
            with np.errstate(over="ignore"):
                return np.copysign(np.expm1(np.abs(matrix)), matrix)
        if self.kind == "quantile":
            return _interpolate(matrix, tuple((ranks, values) for values, ranks in self.grids))
        return matrix * self.spread + self.center

    def to_json(self) -> dict[str, Any]:
        """Plain lists and numbers, for `json.dumps`."""
        if self.kind == "quantile":
            grids = [{"values": values.tolist(), "ranks": ranks.tolist()} for values, ranks in self.grids]
            return {"kind": self.kind, "grids": grids}
        if self.kind in ("minmax", "zscore"):
            return {"kind": self.kind, "center": self.center.tolist(), "spread": self.spread.tolist()}
        return {"kind": self.kind}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Scale":
        if "parts" in stored:
            return ColumnScales(stored["kind"], parts=tuple(map(cls.from_json, stored["parts"])))
        grids = tuple((np.array(grid["values"]), np.array(grid["ranks"])) for grid in stored.get("grids", ()))
        return cls(
            stored["kind"], np.array(stored.get("center", ())), np.array(stored.get("spread", ())), grids
        )


@dataclass(frozen=True, eq=False)
class ColumnScales(Scale):
    """A scale of its own for each column, as features have. `kind` is that of the plain columns."""

    parts: tuple[Scale, ...] = ()

    def apply(self, matrix: np.ndarray) -> np.ndarray:
        return np.hstack([part.apply(matrix[:, [at]]) for at, part in enumerate(self.parts)])

    def undo(self, matrix: np.ndarray) -> np.ndarray:
        return np.hstack([part.undo(matrix[:, [at]]) for at, part in enumerate(self.parts)])

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "parts": [part.to_json() for part in self.parts]}


def _interpolate(matrix: np.ndarray, grids: tuple[tuple[np.ndarray, np.ndarray], ...]) -> np.ndarray:
    mapped = np.empty_like(matrix, np.float64)
    for position, (known, images) in enumerate(grids):
        mapped[:, position] = np.interp(matrix[:, position], known, images)
    mapped[np.isnan(matrix)] = np.nan  # a grid of one value would fill them in
    return mapped
