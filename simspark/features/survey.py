"""What one pass over a table learns about a feature."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from simspark.errors import InputError
from simspark.features.labels import count_labels

MOST_LABELS = 2_000_000


@dataclass
class Survey:
    """Only counts and extremes, which merge to the same bits in any order."""

    present: int = 0  # rows that have a value
    labels: Counter[str] = field(default_factory=Counter)  # rows by label
    low: np.ndarray | float = np.nan
    high: np.ndarray | float = np.nan

    @classmethod
    def of_labels(cls, labels: pa.Array) -> "Survey":
        return cls(len(labels) - labels.null_count, count_labels(labels))

    @classmethod
    def of_numbers(cls, matrix: np.ndarray) -> "Survey":
        complete = matrix[~np.isnan(matrix).any(axis=1)]
        if len(complete) == 0:
            return cls()
        # Adding 0.0 turns -0.0, which a minimum may or may not pick, into 0.0.
        return cls(len(complete), low=complete.min(axis=0) + 0.0, high=complete.max(axis=0) + 0.0)

    def rare(self, labels: Iterable[str], least: int) -> frozenset[str]:
        return frozenset(label for label in labels if self.labels[label] < least)

    def add(self, other: "Survey", feature: str) -> None:
        self.present += other.present
        self.labels.update(other.labels)
        self.low, self.high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        if len(self.labels) > MOST_LABELS:
            raise InputError(
                f"Feature {feature!r} has more than {MOST_LABELS:,} distinct values, which is the limit. "
                "Leave it out, or group its values first."
            )
