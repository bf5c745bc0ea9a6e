"""Checking the columns and vector shapes, and fitting their scale and covariance on the whole table."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError, refuse
from simspark.names import folded
from simspark.numerics.scales import Scale
from simspark.numerics.whitening import whitening_matrix
from simspark.search.measures import Sums
from simspark.search.options import SearchOptions
from simspark.search.vectors.scorer import VectorScorer, VectorSource
from simspark.spark.columns import column
from simspark.spark.scales import fit_scale, fixed_order_moments
from simspark.spark.scan import Scan
from simspark.spark.table import Table

LONGEST_DENSE, LONGEST_WHITENED = 1_000_000, 5_000
# MLlib stores short rows sparsely whenever they hold a few zeros. That is no reason to refuse them a scale.
_ALWAYS_DENSE = 256
_NUMBERS = (T.NumericType, T.BooleanType, T.StringType)


class FittedWhitening(NamedTuple):
    """What --model brings."""

    columns: list[str]
    scale: Scale
    matrix: np.ndarray


@dataclass(frozen=True)
class Lengths:
    """How many vectors there are of each length, with an id for each."""

    counts: Counter[int] = field(default_factory=Counter)
    examples: dict[int, object] = field(default_factory=dict)
    any_sparse: bool = False
    numbers: int = 0

    @classmethod
    def of(cls, cells: pa.ChunkedArray, ids: pa.ChunkedArray) -> "Lengths":
        is_mllib = pa.types.is_struct(cells.type)
        stored = pc.list_value_length(pc.struct_field(cells, "values") if is_mllib else cells)
        sizes = pc.coalesce(pc.struct_field(cells, "size"), stored) if is_mllib else stored
        found, firsts, counts = np.unique(
            sizes.fill_null(-1).to_numpy(), return_index=True, return_counts=True
        )
        return cls(
            Counter(
                {int(length): int(count) for length, count in zip(found, counts, strict=True) if length >= 0}
            ),
            dict(zip(found.tolist(), ids.take(firsts).to_pylist(), strict=True)),
            is_mllib and pc.struct_field(cells, "indices").null_count < len(cells),
            pc.sum(stored).as_py() or 0,
        )

    def __add__(self, other: "Lengths") -> "Lengths":
        sparse, numbers = self.any_sparse or other.any_sparse, self.numbers + other.numbers
        return Lengths(self.counts + other.counts, other.examples | self.examples, sparse, numbers)

    def common(self, options: SearchOptions) -> int:
        if not any(self.counts):
            raise InputError(f"Column {options.vector!r} holds no vector with numbers. Name another column.")
        (usual, count), *odd = self.counts.most_common()
        refuse(
            f"The vector of {options.id} {self.examples[length]!r} has length {length}, but {count:,} "
            f"others, such as {self.examples[usual]!r}, have {usual}. Mend it, or drop it with --where."
            for length, _ in odd[:5]
        )
        return usual


def readable(table: Table, columns: list[str], options: SearchOptions) -> Table:
    """Check the columns' types, and open MLlib's vectors into plain structs."""
    types = {name: table.schema[name].dataType for name in columns}
    if options.shape == "columns":
        refuse(
            f"Column {name!r} is {kind.simpleString()}, not numbers. Use --vector or --feature for it."
            for name, kind in types.items()
            if not isinstance(kind, _NUMBERS)
        )
        return table
    [(name, kind)] = types.items()
    if type(kind).__name__ == "VectorUDT":
        return table.with_column(name, F.unwrap_udt(column(name)))
    if not (isinstance(kind, T.ArrayType) and isinstance(kind.elementType, _NUMBERS)):
        raise InputError(
            f"--vector {name!r} is {kind.simpleString()}, but it must be an array of numbers or an MLlib "
            "vector. For numbers in separate columns use --columns."
        )
    return table


def fit(scan: Scan, lengths: Lengths, options: SearchOptions) -> VectorScorer:
    measure, names = options.chosen, tuple(scan.columns)
    length = len(names) if options.shape == "columns" else lengths.common(options)
    is_dense = not lengths.any_sparse or length <= _ALWAYS_DENSE
    source = VectorSource(names, length, options.shape == "vector", is_dense)
    is_whitened = measure.sums == Sums.WHITENED
    if not is_dense and (is_whitened or options.scale not in ("none", "log")):
        needy = "--measure mahalanobis" if is_whitened else f"--scale {options.scale}"
        raise InputError(
            f"{needy} would fill in these sparse vectors of length {length:,}. Make them dense first."
        )
    if is_dense and length > (limit := LONGEST_WHITENED if is_whitened else LONGEST_DENSE):
        raise InputError(
            f"{measure.name} takes dense vectors of {limit:,} numbers at most, not {length:,}. Shorten them."
        )

    whitening = None
    if options.model is not None:
        scale, whitening = _from_model(options, source)
    else:
        scale = fit_scale(scan, source.to_matrix, options.scale, options.seed)
        if is_whitened:
            moments = fixed_order_moments(scan, lambda table: scale.apply(source.to_matrix(table)))
            whitening = whitening_matrix(moments.covariance, moments.mean)
    width = length if is_dense else 1 + 2 * lengths.numbers // lengths.counts.total()
    used_scale = None if scale.kind == "none" else scale
    return VectorScorer(measure.name, options.parameters(measure), source, width, used_scale, whitening)


def _from_model(options: SearchOptions, source: VectorSource) -> tuple[Scale, np.ndarray]:
    model: FittedWhitening = options.model
    own = [folded(name) for name in model.columns]
    agrees = len(own) == source.length if source.is_column else own == [folded(name) for name in source.names]
    if not agrees:
        raise InputError(
            f"--model was fitted on {len(own)} columns. Give the same ones in the same order: "
            f"--columns {','.join(model.columns)}"
        )
    return model.scale, model.matrix
