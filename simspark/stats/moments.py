"""The whole state of `stats`: enough to give its tables, and to take in more rows another night."""

import base64
import json
import zlib
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from simspark.numerics.cells import to_numbers
from simspark.numerics.columns import CentralMoments, ColumnSummary, Kind
from simspark.numerics.sketches import Quantiles
from simspark.stats.duplicates import Duplicates, mix_in, number_keys
from simspark.stats.groups import Groups
from simspark.stats.pairs import PairMoments
from simspark.storage.side_files import open_stored, read_side_file

MOMENTS_FILE = "_model/moments.json"
_FORMAT, _FORMAT_VERSION = "moments", 2


@dataclass
class TableSummary:
    """Mergeable moments and sketches of a table's columns. Pass it as `merge=` to add more rows."""

    columns: list[ColumnSummary]
    pairs: PairMoments | None  # of the numeric columns, in their order
    inputs: list[str] = field(default_factory=list)  # fingerprints of what it has taken in
    duplicates: Duplicates = field(default_factory=Duplicates)  # of this run's rows only, and not stored
    groups: Groups | None = None  # likewise
    stored_groups: dict[str, Any] | None = None  # what drift needs of them

    @classmethod
    def empty(cls, kinds: dict[str, Kind], pairs: bool) -> "TableSummary":
        numbers = list(kinds.values()).count("number")
        columns = [ColumnSummary(name, kind) for name, kind in kinds.items()]
        return cls(columns, PairMoments.empty(numbers) if pairs else None)

    @property
    def rows(self) -> int:
        return self.columns[0].count + self.columns[0].missing

    @property
    def numeric(self) -> list[ColumnSummary]:
        return [column for column in self.columns if column.kind == "number"]

    def add(self, table: pa.Table, rng: np.random.Generator, group: str | None = None) -> None:
        hashes, numeric = np.zeros(table.num_rows, np.uint64), self.numeric
        for column in self.columns:
            if column.kind != "number":
                mix_in(hashes, column.add_cells(table[column.name]))
        centred, origin = np.empty((table.num_rows, len(numeric)), order="F"), np.zeros(len(numeric))
        for position, column in enumerate(numeric):
            values = to_numbers(cells := table[column.name], column.name)
            origin[position] = column.add_numbers(values, rng, cells, centred[:, position])
            mix_in(hashes, number_keys(values, cells))
        self.duplicates = self.duplicates.with_rows(hashes)
        if self.pairs is not None:
            self.pairs += PairMoments.of(centred, origin)
        if group is not None:
            matrix = [
                to_numbers(table[column.name], column.name)
                if column.kind == "number"
                else np.where(table[column.name].is_valid(), 0, np.nan)
                for column in self.columns
            ]
            self._add_groups(Groups.of(table[group], np.column_stack(matrix), rng))

    def _add_groups(self, groups: Groups | None) -> None:
        self.groups = self.groups + groups if self.groups and groups else self.groups or groups

    def merge(self, other: "TableSummary") -> None:
        for own, theirs in zip(self.columns, other.columns, strict=True):
            own.merge(theirs)
        if self.pairs is not None and other.pairs is not None:
            self.pairs += other.pairs
        self.inputs += other.inputs
        self.duplicates += other.duplicates
        self._add_groups(other.groups)

    def without_rare_text(self) -> "TableSummary":
        return replace(self, columns=[column.without_rare_text() for column in self.columns])

    def to_json(self) -> str:
        stored = {
            "format": _FORMAT,
            "format_version": _FORMAT_VERSION,
            "inputs": self.inputs,
            "columns": [_store_column(column) for column in self.without_rare_text().columns],
            "pairs": None if self.pairs is None else _store_arrays(self.pairs),
            "groups": self.stored_groups,
        }
        return json.dumps(stored, indent=1)

    @classmethod
    def from_json(cls, text: bytes | str) -> "TableSummary":
        def build(stored: Any) -> "TableSummary":
            pairs = stored["pairs"] and PairMoments(**_open_arrays(stored["pairs"]))
            columns = [_open_column(column, stored.get("categories", {})) for column in stored["columns"]]
            return cls(columns, pairs, stored["inputs"], stored_groups=stored.get("groups"))

        return open_stored(text, _FORMAT, _FORMAT_VERSION, build)

    @classmethod
    def load(cls, earlier: object) -> "TableSummary":
        """From a stored output of `stats`; a summary is passed through."""
        if isinstance(earlier, cls):
            return earlier
        return cls.from_json(read_side_file(earlier, MOMENTS_FILE, "--merge", "a result's `moments`"))


def _store_column(column: ColumnSummary) -> dict[str, Any]:
    # The checksum serves only tonight's fingerprint, and would give away the hash of a lone rare text.
    return {name: value for name, value in vars(column).items() if name != "checksum"} | {
        "shape": asdict(column.shape),
        "quantiles": _store_arrays(column.quantiles),
        "registers": base64.b64encode(zlib.compress(column.registers.tobytes(), 1)).decode(),
    }


def _open_column(stored: dict[str, Any], categories: dict[str, Any]) -> ColumnSummary:
    counted = stored.get("categories", categories.get(stored["name"]))  # version 1 has them apart
    opened: dict[str, Any] = {
        "categories": None if counted is None else Counter(counted),
        "checksum": 0,
        "shape": CentralMoments(**stored["shape"]),
        "quantiles": Quantiles(**_open_arrays(stored["quantiles"])),
        "registers": np.frombuffer(zlib.decompress(base64.b64decode(stored["registers"])), np.uint8).copy(),
    }
    return ColumnSummary(**stored | opened)


def _store_arrays(holder: Quantiles | PairMoments) -> dict[str, Any]:
    return {
        name: {"shape": array.shape, "float64": base64.b64encode(array.astype("<f8").tobytes()).decode()}
        for name, array in vars(holder).items()
    }


def _open_arrays(stored: dict[str, Any]) -> dict[str, np.ndarray]:
    return {
        name: np.frombuffer(base64.b64decode(array["float64"]), "<f8").reshape(array["shape"])
        for name, array in stored.items()
    }
