"""Encoded rows as a network's inputs and targets: standardised numbers, and a slot for each category."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from simspark.features.encoders import Category, Encoder, Flag, Geo, Set
from simspark.features.encoding import EncodedRows, Encoding, spans
from simspark.features.places import on_sphere, with_waves


@dataclass(frozen=True)
class Examples:
    """Rows ready for a network."""

    numbers: np.ndarray  # (rows, numbers) float32, NaN where missing
    classes: sparse.csr_array  # (rows, classes) float32; a feature's entries in a row add up to 1, or to 0

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.numbers[rows], self.classes[rows])

    @classmethod
    def joined(cls, parts: "list[Examples]") -> "Examples":
        classes = sparse.csr_array(sparse.vstack([part.classes for part in parts], "csr"))
        return cls(np.vstack([part.numbers for part in parts]), classes)

    def dense(self) -> np.ndarray:
        """A column for each slot of the layout."""
        return np.hstack([self.numbers, self.classes.toarray()])


def _class_count(encoder: Encoder) -> int:
    if isinstance(encoder, Category):
        return len(encoder.labels) + 1
    return 2 if isinstance(encoder, Flag) else 0


def _number_count(encoder: Encoder) -> int:
    if _class_count(encoder):
        return 0
    # On the sphere, no meridian splits near places.
    return 3 + 2 * encoder.waves if isinstance(encoder, Geo) else encoder.width


def _numbers(encoder: Encoder, encoded: np.ndarray) -> np.ndarray:
    if not isinstance(encoder, Geo):
        return encoded
    if encoder.waves and encoder.corners:
        return with_waves(encoded, encoder.corners, encoder.waves)
    return on_sphere(encoded)


@dataclass(frozen=True)
class Layout:
    """The slots of a row: first the numbers of all numeric features, then the classes of the others."""

    encoding: Encoding

    @cached_property
    def number_slots(self) -> dict[str, slice]:
        counts = {own.name: count for own in self.encoding.encoders if (count := _number_count(own))}
        return dict(zip(counts, spans(counts.values()), strict=True))

    @cached_property
    def class_slots(self) -> dict[str, slice]:
        counts = {own.name: count for own in self.encoding.encoders if (count := _class_count(own))}
        return dict(zip(counts, spans([self.numbers, *counts.values()])[1:], strict=True))

    @property
    def numbers(self) -> int:
        return sum(map(_number_count, self.encoding.encoders))

    @property
    def width(self) -> int:
        return self.numbers + sum(map(_class_count, self.encoding.encoders))

    @property
    def buckets(self) -> list[int]:
        """The slots of rare and unseen categories."""
        return [
            self.class_slots[own.name].start for own in self.encoding.encoders if isinstance(own, Category)
        ]

    def slots(self, names: list[str]) -> np.ndarray:
        """The slots of these features, in the layout's order."""
        every = self.number_slots | self.class_slots
        return np.sort(np.concatenate([np.arange(every[name].start, every[name].stop) for name in names]))

    def raw_numbers(self, rows: EncodedRows) -> np.ndarray:
        """The number slots before they are standardised."""
        parts = [
            _numbers(encoder, rows.numbers[:, span])
            for encoder, span in zip(self.encoding.encoders, self.encoding.number_spans, strict=True)
            if encoder.name in self.number_slots
        ]
        return np.hstack([np.empty((len(rows.numbers), 0)), *parts])

    def spreads(self, variances: np.ndarray) -> np.ndarray:
        """One divisor for all numbers of a feature, which keeps the shape of a map or a colour space."""
        spreads = np.ones(self.numbers)
        for span in self.number_slots.values():
            if (variance := variances[span].mean()) > 1e-24:
                spreads[span] = np.sqrt(variance)
        return spreads

    def examples(self, rows: EncodedRows, means: np.ndarray, spreads: np.ndarray) -> Examples:
        encoding = self.encoding
        classes = [sparse.csr_array((len(rows.numbers), 0))]
        for encoder, own, members in zip(
            encoding.encoders, encoding.number_spans, encoding.member_spans, strict=True
        ):
            values = rows.numbers[:, own.start]
            if isinstance(encoder, Set):
                weights = rows.members[:, members]
                classes.append(weights.multiply(1 / np.fmax(weights.sum(axis=1), 1)[:, None]))
            elif count := _class_count(encoder):
                present = np.flatnonzero(~np.isnan(values))
                ones = (np.ones(len(present)), (present, values[present].astype(int)))
                classes.append(sparse.csr_array(ones, (len(values), count)))
        numbers = (self.raw_numbers(rows) - means) / spreads
        return Examples(
            numbers.astype(np.float32), sparse.csr_array(sparse.hstack(classes, "csr", np.float32))
        )
