"""Recall: the share of the exact table's rows for which an approximate table has one as good."""

import math
from dataclasses import dataclass

import numpy as np

from simspark.search import keys
from simspark.search.lists import Lists

NORMAL_95 = 1.959964
# The sample that measures is twice the one that tunes. With this to spare, it confirms nine times in ten.
_TUNING_Z = NORMAL_95 * 0.5**0.5 + 1.3 * 1.5**0.5


@dataclass(frozen=True)
class Recall:
    """As measured on a sample of the queries."""

    share: float
    queries: int
    trials: float  # so many independent pairs would tell as much; a query's misses come together

    @classmethod
    def of(cls, hits: np.ndarray, wanted: np.ndarray) -> "Recall":
        """From each query's number of exact neighbours, and how many of them were found."""
        if not (total := int(wanted.sum())):
            return cls(0.0, 0, 0.0)
        share, queries = int(hits.sum()) / total, int(np.count_nonzero(wanted))
        variance = math.fsum((hits - share * wanted) ** 2) / total**2
        # One query more that misses everything keeps a sample with hardly a miss from being too sure.
        spread, variance = share * (1 - share) + 1 / queries, variance + 1 / queries**2
        return cls(share, queries, min(total, spread / variance))

    def interval(self, z: float = NORMAL_95) -> tuple[float, float]:
        """Wilson's."""
        n, square = self.trials, z * z
        middle, half = (
            n * self.share + square / 2,
            z * math.sqrt(n * self.share * (1 - self.share) + square / 4),
        )
        return max(0.0, (middle - half) / (n + square)), min(1.0, (middle + half) / (n + square))


def sample_size(target: float, k: int) -> int:
    """Queries enough for an error below 0.02, and to tell the target from 1."""
    return math.ceil(max(1000, 4000 / k, 30 / (1 - target)))


def fewest_probes(exact: Lists, target: float) -> int | None:
    """Such that another sample is likely to confirm the target.

    Each entry's `support` has the probes that it takes to find it, or 0 if that was not worked out.
    """
    needs = exact.found.entries["support"]
    rows, needs = exact.query_rows[needs > 0], needs[needs > 0]
    wanted = np.bincount(rows)
    for probes in np.unique(needs).tolist():
        recall = Recall.of(np.bincount(rows[needs <= probes], minlength=len(wanted)), wanted)
        if recall.interval(_TUNING_Z)[0] >= target:
            return probes
    return None


def hits_of(exact: Lists, lists: Lists) -> np.ndarray:
    """For each exact list, how many listed neighbours score at least as well as its last."""
    sampled = keys.locate(keys.identity(lists.queries), exact.queries)
    lists = lists.take(np.flatnonzero(sampled >= 0))
    rows = sampled[sampled >= 0][lists.query_rows]
    lasts = exact.found.entries["merit"][exact.found.starts[rows + 1] - 1]
    return np.bincount(rows[lists.found.entries["merit"] >= lasts], minlength=exact.queries.num_rows)
