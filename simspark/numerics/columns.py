"""What one pass learns about a single column."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError, refuse
from simspark.numerics.hashing import hash_rows
from simspark.numerics.sketches import Quantiles, distinct_count, no_registers
from simspark.numerics.summaries import note_distinct, power_sums

# Of a nested column, only the missing cells are counted.
Kind = Literal["number", "text", "nested"]

_LONGEST_TEXT = 200
_LARGEST = 1e70
MOST_CATEGORIES = 10_000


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
class Shape:
    """Count, mean (as origin plus offset) and the sums of the 2nd to 4th powers about the mean."""

    count: int = 0
    origin: float = 0.0
    offset: float = 0.0
    second: float = 0.0
    third: float = 0.0
    fourth: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, origin: float) -> "Shape":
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

    def __add__(self, other: "Shape") -> "Shape":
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
        return Shape(count, self.origin, offset, second, third, fourth)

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
    low: Any = None
    high: Any = None
    checksum: int = 0  # the sum of the cells' hashes, which no order of the rows changes
    shape: Shape = field(default_factory=Shape)
    quantiles: Quantiles = field(default_factory=Quantiles)
    registers: np.ndarray = field(default_factory=no_registers)
    categories: Counter[str] | None = field(default_factory=Counter)  # rows by text; None if too many

    def add_numbers(
        self,
        values: np.ndarray,
        rng: np.random.Generator,
        cells: Any = None,
        centred: np.ndarray | None = None,
    ) -> float:
        """Return the origin that was taken from the values, which leaves `centred`.

        The Arrow `cells` behind the values, if given, tell apart integers that float64 cannot.
        """
        whole = values
        rows, low = len(values), values.min()
        present: Any = slice(None)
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
        self.shape += Shape.of(centred[present], origin)
        self.quantiles = self.quantiles.with_values(values, rng)
        keys = values.view(np.uint64)
        if cells is not None and pa.types.is_int64(cells.type) and max(-low, high) >= 2**53:
            integers = cells.fill_null(0).to_numpy()[present].view(np.uint64)
            keys = np.where(np.abs(values) >= 2**53, integers, keys)
        self._note(keys)
        return origin

    def add_cells(self, cells: pa.ChunkedArray) -> None:
        self.count, self.missing = self.count + len(cells) - cells.null_count, self.missing + cells.null_count
        if self.kind == "nested" or cells.null_count == len(cells):
            return
        tally = pc.value_counts(cells.drop_null())
        texts = tally.field("values").cast(pa.large_string())
        self._widen(*(end[:_LONGEST_TEXT] for end in pc.min_max(texts).as_py().values()))
        self._note(hash_rows(pa.table({"text": texts})).repeat(tally.field("counts").to_numpy()))
        if self.categories is None or len(tally) > MOST_CATEGORIES:
            self.categories = None
            return
        found: Counter[str] = Counter()
        for text, rows in zip(texts.to_pylist(), tally.field("counts").to_pylist(), strict=True):
            found[text[:_LONGEST_TEXT]] += rows
        self._count(found)

    def merge(self, other: "ColumnSummary") -> None:
        self.count, self.missing = self.count + other.count, self.missing + other.missing
        if other.low is not None:
            self._widen(other.low, other.high)
        self.checksum = (self.checksum + other.checksum) % 2**64
        self.shape += other.shape
        self.quantiles += other.quantiles
        self.registers = np.maximum(self.registers, other.registers)
        self._count(other.categories)

    @property
    def distinct(self) -> int | None:
        return None if self.kind == "nested" else min(self.count, round(distinct_count(self.registers)))

    @property
    def is_id(self) -> bool:
        """Whole numbers that hardly ever repeat."""
        is_whole = self.kind == "number" and not (self.quantiles.values % 1).any()
        return is_whole and (self.distinct or 0) > max(0.97 * self.count, 20)

    @property
    def is_counter(self) -> bool:
        """An id that fills its range, as no amount would."""
        return self.is_id and self.high - self.low < 2 * self.count

    def _count(self, categories: Counter[str] | None) -> None:
        both = None if self.categories is None or categories is None else self.categories + categories
        self.categories = both if len(both or ()) <= MOST_CATEGORIES else None

    def _widen(self, low: Any, high: Any) -> None:
        self.low, self.high = (low, high) if self.low is None else (min(self.low, low), max(self.high, high))

    def _note(self, keys: np.ndarray) -> None:
        self.checksum = (
            self.checksum + int(note_distinct(np.ascontiguousarray(keys), self.registers))
        ) % 2**64
