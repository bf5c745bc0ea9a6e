"""`--group`: counts and statistics for each value of one column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from simspark.errors import InputError

_MOST_GROUPS, _MOST_STATISTICS = 10_000, 100_000  # the second is for groups times columns
_SAMPLED_CELLS, _MOST_SAMPLED_ROWS = 1_000_000, 4096


@dataclass(frozen=True)
class Groups:
    """The first axis is the groups, and the second the columns. Of text, only the `count` means anything."""

    names: pa.Array
    rows: np.ndarray
    count: np.ndarray
    mean: np.ndarray  # 0 without a value
    squares: np.ndarray  # about the mean
    low: np.ndarray
    high: np.ndarray
    # Each group's rows with the lowest random priorities, for its medians.
    sample: np.ndarray
    sample_groups: np.ndarray
    priorities: np.ndarray

    @classmethod
    def of(cls, names: pa.ChunkedArray, cells: np.ndarray, rng: np.random.Generator) -> "Groups":
        """NaN is missing. Each row starts as a group of its own."""
        rows, present = len(cells), ~np.isnan(cells)
        moments = present.astype(np.int64), np.where(present, cells, 0), np.zeros(cells.shape)
        sample = cells, np.arange(rows), rng.random(rows)
        texts = names.cast(pa.large_string()).combine_chunks()
        return cls(texts, np.ones(rows, np.int64), *moments, cells, cells, *sample)._gathered()

    def __add__(self, other: "Groups") -> "Groups":
        both = {
            name: np.concatenate([own, getattr(other, name)])
            for name, own in vars(self).items()
            if name != "names"
        }
        both["sample_groups"][len(self.sample) :] += len(self.names)
        return Groups(pa.concat_arrays([self.names, other.names]), **both)._gathered()

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.squares / np.where(self.count > 1, self.count - 1, np.nan))

    @property
    def medians(self) -> np.ndarray:
        return pd.DataFrame(self.sample).groupby(self.sample_groups).median().to_numpy()

    @property
    def sampled(self) -> np.ndarray:
        """How many values each median rests on."""
        return pd.DataFrame(self.sample).groupby(self.sample_groups).count().to_numpy()

    def _gathered(self) -> "Groups":
        """With one group for each name."""
        encoded = self.names.dictionary_encode(null_encoding="encode")
        groups, columns = len(encoded.dictionary), self.count.shape[1]
        if groups > (most := min(_MOST_GROUPS, _MOST_STATISTICS // columns)):
            raise InputError(
                f"--group takes up to {most:,} values with {columns:,} columns, and the input has more. "
                "Group by another column, or choose fewer with --columns."
            )
        codes = encoded.indices.to_numpy().astype(np.int16)  # which NumPy sorts in linear time
        order = codes.argsort(kind="stable")
        starts = codes[order].searchsorted(np.arange(groups))

        def by_group(values: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
            return combine.reduceat(values[order], starts)

        count = by_group(self.count)
        mean = by_group(self.count * self.mean) / np.maximum(count, 1)
        squares = by_group(self.squares + self.count * (self.mean - mean[codes]) ** 2)
        ends = by_group(self.low, np.fmin), by_group(self.high, np.fmax)

        sample_groups = codes[self.sample_groups].astype(np.int64)
        ranked = (sample_groups + self.priorities).argsort()
        ranks = np.arange(len(ranked)) - sample_groups[ranked].searchsorted(sample_groups[ranked])
        kept = ranked[ranks < min(_MOST_SAMPLED_ROWS, _SAMPLED_CELLS // (groups * columns))]
        sample = self.sample[kept], sample_groups[kept], self.priorities[kept]
        return Groups(encoded.dictionary, by_group(self.rows), count, mean, squares, *ends, *sample)
