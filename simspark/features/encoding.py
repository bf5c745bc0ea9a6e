"""All features of a table together: their encoders, and rows as those encode them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from simspark.features.definition import Feature
from simspark.features.encoders import Encoder, Set, encoder_type


@dataclass(frozen=True)
class EncodedRows:
    numbers: np.ndarray  # (rows, width) float64: each encoder's columns in turn
    members: sparse.csr_array  # a column for each code of each set and text in turn, sorted within a row

    def take(self, rows: np.ndarray) -> "EncodedRows":
        return EncodedRows(self.numbers[rows], self.members[rows])


@dataclass(frozen=True)
class Encoding:
    encoders: list[Encoder]

    @classmethod
    def unfitted(cls, features: Mapping[str, Feature]) -> "Encoding":
        return cls([encoder_type(feature)(name=name, feature=feature) for name, feature in features.items()])

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "Encoding":
        return cls([encoder_type(Feature(**own["feature"])).model_validate(own) for own in stored])

    def without_rare_text(self) -> "Encoding":
        return Encoding([encoder.without_rare_text() for encoder in self.encoders])

    def to_json(self) -> list[dict[str, Any]]:
        return [encoder.model_dump(mode="json") for encoder in self.encoders]

    @property
    def features(self) -> dict[str, Feature]:
        return {encoder.name: encoder.feature for encoder in self.encoders}

    @property
    def columns(self) -> list[str]:
        """The table's columns that are read."""
        return list(dict.fromkeys(own for encoder in self.encoders for own in encoder.columns))

    def reading(self, spellings: Mapping[str, str]) -> "Encoding":
        """A copy for a table that spells the columns so. What it learns leaves this one as it is."""
        return Encoding(
            [
                own.model_copy(update={"columns": [spellings[name] for name in own.columns]})
                for own in self.encoders
            ]
        )

    @property
    def number_spans(self) -> list[slice]:
        """Each feature's columns of `EncodedRows.numbers`."""
        return spans(encoder.width for encoder in self.encoders)

    @property
    def member_spans(self) -> list[slice]:
        """Each feature's columns of `EncodedRows.members`."""
        return spans(len(own.labels) + 1 if isinstance(own, Set) else 0 for own in self.encoders)

    def encode(self, table: pa.Table) -> EncodedRows:
        numbers, sets = [], [sparse.csr_array((table.num_rows, 0))]
        for encoder in self.encoders:
            if isinstance(encoder, Set):
                sizes, own = encoder.members(table)
                numbers.append(sizes)
                sets.append(own)
            else:
                numbers.append(encoder.encode(table))
        members = sparse.csr_array(sparse.hstack(sets, "csr"))
        members.sort_indices()
        return EncodedRows(np.ascontiguousarray(np.hstack(numbers)), members)


def spans(widths: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
