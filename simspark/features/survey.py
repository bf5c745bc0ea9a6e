"""What one pass over a table learns about a feature."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from simspark.errors import InputError
from simspark.features.labels import count_labels
from simspark.numerics.hashing import scramble

MOST_LABELS = 2_000_000
_SAMPLED_VALUES = 1024


@dataclass
class Survey:
    """Only counts, extremes and a sample by hash, which merge to the same bits in any order."""

    present: int = 0  # rows that have a value
    labels: Counter[str] = field(default_factory=Counter)  # rows by label
    low: np.ndarray | float = np.nan
    high: np.ndarray | float = np.nan
    distinct: np.ndarray = field(default_factory=lambda: np.empty(0))  # some of a number's values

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
        self.distinct = sample_distinct(np.concatenate([self.distinct, other.distinct]))
        if len(self.labels) > MOST_LABELS:
            raise InputError(
                f"Feature {feature!r} has more than {MOST_LABELS:,} distinct values, which is the limit. "
                "Leave it out, or group its values first."
            )


def sample_distinct(values: np.ndarray) -> np.ndarray:
    """The distinct values with the lowest hashes."""
    values = np.unique(values[~np.isnan(values)] + 0.0)
    if len(values) <= _SAMPLED_VALUES:
        return values
    return values[np.argpartition(scramble(values.view(np.uint64).copy()), _SAMPLED_VALUES)[:_SAMPLED_VALUES]]
