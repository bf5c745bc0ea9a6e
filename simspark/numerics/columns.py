"""What one pass learns about a single column."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError, refuse
from simspark.names import LEAST_ROWS_SHOWN
from simspark.numerics.hashing import hash_rows
from simspark.numerics.kernels import note_distinct, power_sums
from simspark.numerics.sketches import Quantiles, distinct_count, no_registers

# Of a nested column, only the missing cells are counted.
Kind = Literal["number", "text", "nested"]

_LONGEST_TEXT = 200
_LARGEST = 1e70
MOST_CATEGORIES = 10_000
_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+(Z|[+-][\d:]+)?)?")
# Stand-ins for a rare first and last text. They are still bounds, so they merge as the texts would.
_BEFORE_ALL, _AFTER_ALL = "", "\U0010ffff"
_DECOYS = 1024


def check_magnitude(column: str, largest: float) -> None:
    if largest > _LARGEST:
        raise InputError(
            f"Column {column!r} holds a value of size {largest:.3g}, whose powers overflow: the limit is "
            f"{_LARGEST:g}. If it stands for a missing value, drop such rows with --where."
        )


def check_spread(columns: Sequence[str], spreads: np.ndarray, least: float) -> None:
    """Refuse columns so small that their powers would vanish. `spreads` may have a row for each group."""
    refuse(
        f"Column {name!r} holds values that differ by only about {small.max():.1g}, whose powers vanish: the "
        f"limit is {least:g}. Rescale it, or leave it out of --columns."
        for name, spread in zip(columns, np.atleast_2d(spreads).T, strict=True)
        if len(small := spread[(spread > 0) & (spread < least)])
    )


@dataclass(frozen=True)
class CentralMoments:
    """Count, mean (as origin plus offset) and the sums of the 2nd to 4th powers about the mean."""

    count: int = 0
    origin: float = 0.0
    offset: float = 0.0
    second: float = 0.0
    third: float = 0.0
    fourth: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, origin: float) -> "CentralMoments":
        """From values less an origin near their median, about which the raw powers do not cancel."""
        first, second, third, fourth = power_sums(values).tolist()
        offset = first / len(values)
        return cls(
            len(values),
            origin,
            offset,
            max(second - offset * first, 0.0),
            third - offset * (3 * second - 2 * offset * first),
            fourth - offset * (4 * third - offset * (6 * second - 3 * offset * first)),
        )

    def __add__(self, other: "CentralMoments") -> "CentralMoments":
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        offset = self.offset + (other._from(self.origin) - self.offset) * other.count / count
        second = third = fourth = 0.0
        for part in (self, other):
            step = part._from(self.origin) - offset
            spread = part.count * step * step
            second += part.second + spread
            third += part.third + step * (3 * part.second + spread)
            fourth += part.fourth + step * (4 * part.third + step * (6 * part.second + spread))
        return CentralMoments(count, self.origin, offset, second, third, fourth)

    @property
    def mean(self) -> float | None:
        return self.origin + self.offset if self.count else None

    @property
    def variance(self) -> float | None:
        return self.second / (self.count - 1) if self.count > 1 else None

    @property
    def std(self) -> float | None:
        return None if self.variance is None else self.variance**0.5

    @property
    def skewness(self) -> float | None:
        return self.third / self.second * (self.count / self.second) ** 0.5 if self.second else None

    @property
    def kurtosis(self) -> float | None:
        """In excess of the Gaussian's."""
        return self.fourth / self.second * self.count / self.second - 3 if self.second else None

    def _from(self, origin: float) -> float:
        return (self.origin - origin) + self.offset


@dataclass
class ColumnSummary:
    name: str
    kind: Kind
    count: int = 0
    missing: int = 0
    low: Any = None  # a float or a text, by the kind
    high: Any = None
    checksum: int = 0  # the sum of the cells' hashes, which no order of the rows changes
    shape: CentralMoments = field(default_factory=CentralMoments)
    quantiles: Quantiles = field(default_factory=Quantiles)
    registers: np.ndarray = field(default_factory=no_registers)
    categories: Counter[str] | None = field(default_factory=Counter)  # rows by text; None if too many
    undercount: int = 0  # the most rows that a category may lack, having been rare on some nights
    decoys: float = 0  # what random keys have added to the distinct count of `registers`

    def add_numbers(
        self,
        values: np.ndarray,
        rng: np.random.Generator,
        cells: pa.ChunkedArray | None = None,
        centred: np.ndarray | None = None,
    ) -> float:
        """Return the origin that was taken from the values, which leaves `centred`.

        The Arrow `cells` behind the values, if given, tell apart integers that float64 cannot.
        """
        whole = values
        rows, low = len(values), values.min()
        present: slice | np.ndarray = slice(None)
        if np.isnan(low):
            present = ~np.isnan(values)
            values = values[present]
            low = values.min(initial=np.inf)
        self.count, self.missing = self.count + len(values), self.missing + rows - len(values)
        glimpse = np.sort(values[:: len(values) // 64 + 1])
        origin = float(glimpse[len(glimpse) // 2]) if len(values) else 0.0
        centred = np.subtract(whole, origin, out=centred)
        if not len(values):
            return origin
        high = values.max()
        check_magnitude(self.name, max(-low, high))
        self._widen(float(low), float(high))
        self.shape += CentralMoments.of(centred[present], origin)
        self.quantiles = self.quantiles.with_values(values, rng)
        keys = values.view(np.uint64)
        if cells is not None and pa.types.is_int64(cells.type) and max(-low, high) >= 2**53:
            integers = cells.fill_null(0).to_numpy()[present].view(np.uint64)
            keys = np.where(np.abs(values) >= 2**53, integers, keys)
        self._note(keys)
        return origin

    def add_cells(self, cells: pa.ChunkedArray) -> np.ndarray:
        """Return a hash of each cell, which is 0 where it is missing or nested."""
        self.count, self.missing = self.count + len(cells) - cells.null_count, self.missing + cells.null_count
        if self.kind == "nested" or cells.null_count == len(cells):
            return np.zeros(len(cells), np.uint64)
        encoded = cells.combine_chunks().dictionary_encode()
        texts = encoded.dictionary.cast(pa.large_string())
        codes = encoded.indices.fill_null(len(texts)).to_numpy()
        hashes = np.append(hash_rows(pa.table({"text": texts})), np.uint64(0))[codes]
        self._widen(*(end[:_LONGEST_TEXT] for end in pc.min_max(texts).as_py().values()))
        self._note(hashes[codes < len(texts)] if cells.null_count else hashes)
        if self.categories is None or len(texts) > MOST_CATEGORIES:
            self.categories = None
            return hashes
        found: Counter[str] = Counter()
        for text, rows in zip(texts.to_pylist(), np.bincount(codes).tolist(), strict=False):
            found[text[:_LONGEST_TEXT]] += rows
        self._count(found)
        return hashes

    def merge(self, other: "ColumnSummary") -> None:
        self.count, self.missing = self.count + other.count, self.missing + other.missing
        if other.low is not None:
            self._widen(other.low, other.high)
        self.checksum = (self.checksum + other.checksum) % 2**64
        self.shape += other.shape
        self.quantiles += other.quantiles
        self.registers = np.maximum(self.registers, other.registers)
        self._count(other.categories)
        self.undercount, self.decoys = self.undercount + other.undercount, self.decoys + other.decoys

    def without_rare_text(self) -> "ColumnSummary":
        """A copy that is fit to be stored and shown."""
        counts = self.categories or Counter()
        common = Counter({text: rows for text, rows in counts.items() if rows >= LEAST_ROWS_SHOWN})
        if self.kind != "text" or common.total() == self.count:
            return self
        low, high = self.text_range
        registers = self.registers.copy()
        if not self.decoys:
            # Sparse registers would confirm a guess by its hash. With a seed, decoys could be told apart.
            note_distinct(np.random.default_rng().integers(2**64, size=_DECOYS, dtype=np.uint64), registers)
        return replace(
            self,
            low=_BEFORE_ALL if low is None else low,
            high=_AFTER_ALL if high is None else high,
            categories=None if self.categories is None else common,
            undercount=self.undercount + (LEAST_ROWS_SHOWN - 1) * (len(common) < len(counts)),
            registers=registers,
            decoys=self.decoys + distinct_count(registers) - distinct_count(self.registers),
        )

    @property
    def text_range(self) -> tuple[str | None, str | None]:
        """The first and the last text, each unless it is rare. Dates and times are never hidden."""
        counts = self.categories or Counter()
        low, high = (
            end if end is not None and (counts[end] >= LEAST_ROWS_SHOWN or _TIME.fullmatch(end)) else None
            for end in (self.low, self.high)
        )
        return low, high

    @property
    def distinct(self) -> int | None:
        estimate = max(
            distinct_count(self.registers) - self.decoys, len(self.categories or ()) * bool(self.decoys)
        )
        return None if self.kind == "nested" else min(self.count, round(estimate))

    @property
    def is_id(self) -> bool:
        """Whole numbers that hardly ever repeat."""
        is_whole = self.kind == "number" and not (self.quantiles.values % 1).any()
        return is_whole and (self.distinct or 0) > max(0.97 * self.count, 20)

    def _count(self, categories: Counter[str] | None) -> None:
        both = None if self.categories is None or categories is None else self.categories + categories
        self.categories = both if len(both or ()) <= MOST_CATEGORIES else None

    def _widen(self, low: float | str, high: float | str) -> None:
        self.low, self.high = (low, high) if self.low is None else (min(self.low, low), max(self.high, high))

    def _note(self, keys: np.ndarray) -> None:
        self.checksum = (
            self.checksum + int(note_distinct(np.ascontiguousarray(keys), self.registers))
        ) % 2**64
