"""A small chart of one figure over the recent nights, with the band in which it usually lies."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simspark.names import amount

_WIDTH, _HEIGHT, _MARGIN = 300, 70, 6  # as in the template
_LEAST_NIGHTS_FOR_A_BAND = 4


class Point(NamedTuple):
    date: datetime.date
    value: float
    is_held: bool
    expected: float | None = None  # where it differs from night to night


@dataclass(frozen=True)
class NightChart:
    title: str
    points: Sequence[Point]  # the last is tonight's
    is_share: bool = False

    def label(self, value: float) -> str:
        if self.is_share:
            return f"{100 * value:.3g}%"
        return f"{value:,.0f}" if abs(value) >= 1000 else amount(value)

    @property
    def band(self) -> np.ndarray:
        """Its lower and upper edge on each night. A tenth of the published nights lie beyond each."""
        earlier = [each for each in self.points[:-1] if not each.is_held]
        if len(earlier) < _LEAST_NIGHTS_FOR_A_BAND:
            return np.empty((0, 2))
        if self.points[-1].expected:
            ratios = [each.value / (each.expected or each.value or 1) for each in earlier]
            return np.outer([each.expected or each.value for each in self.points], _edges(ratios))
        return np.tile(_edges([each.value for each in earlier]), (len(self.points), 1))

    @property
    def ends(self) -> tuple[float, float]:
        values = [*(each.value for each in self.points), *self.band.ravel()]
        return min(values), max(values)

    @property
    def line(self) -> list[tuple[float, float]]:
        return self._places([each.value for each in self.points])

    @property
    def outline(self) -> list[tuple[float, float]]:
        low, high = self.band.T.tolist()
        return self._places(low) + self._places(high)[::-1]

    def _places(self, values: Sequence[float]) -> list[tuple[float, float]]:
        low, high = self.ends
        heights = [(value - low) / (high - low) if high > low else 0.5 for value in values]
        across = np.linspace(_MARGIN, _WIDTH - _MARGIN, len(values)).round(1).tolist()
        down = [round(float(_HEIGHT - _MARGIN - each * (_HEIGHT - 2 * _MARGIN)), 1) for each in heights]
        return list(zip(across, down, strict=True))


def _edges(values: Sequence[float]) -> np.ndarray:
    return np.quantile(values, [0.1, 0.9], method="nearest")
