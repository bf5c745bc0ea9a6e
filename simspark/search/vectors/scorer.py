"""Scoring tiles of columns and vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.errors import InputError
from simspark.numerics.cells import to_matrix, to_numbers
from simspark.numerics.scales import Scale
from simspark.search import csr, keys
from simspark.search.csr import CSR
from simspark.search.measures import MEASURES, Measure, Sums
from simspark.search.ratings.weighting import for_correlation, is_extreme, refuse_extremes
from simspark.search.tile import RowScorer, Tile, rule_of
from simspark.search.topk import Found, TopK, finish
from simspark.search.vectors import kernel as vectors

_KINDS = {
    **dict.fromkeys((Sums.PRODUCTS, Sums.CENTERED, Sums.RANKED), vectors.PRODUCTS),
    Sums.SIGNS: vectors.SIGNS,
    Sums.SQUARES: vectors.SQUARES,
    Sums.WHITENED: vectors.WHITENED,
    Sums.ABSOLUTE: vectors.ABSOLUTE,
    Sums.LARGEST: vectors.LARGEST,
    Sums.POWERS: vectors.POWERS,
}
_SCREENED_CANDIDATES = 1024
_FEWEST_PAIRS_TO_SCREEN = 4096


@dataclass(frozen=True)
class Vectors:
    matrix: CSR  # without columns when dense
    length: int
    is_dense: bool

    @classmethod
    def dense(cls, values: np.ndarray) -> "Vectors":
        flat = np.require(values, np.float64, ["C", "W"]).reshape(-1)
        starts = np.arange(len(values) + 1) * values.shape[1]
        return cls(CSR(starts, np.empty(0, np.uint32), flat), values.shape[1], True)

    @property
    def array(self) -> np.ndarray:
        return self.matrix.data.reshape(-1, self.length)

    def take(self, rows: np.ndarray) -> "Vectors":
        if self.is_dense:
            return Vectors.dense(self.array[rows])
        return replace(self, matrix=csr.take_rows(self.matrix, rows))


@dataclass(frozen=True)
class VectorSource:
    """Where a table keeps its vectors: in columns, in arrays, or in MLlib's unwrapped structs."""

    names: tuple[str, ...]
    length: int
    is_column: bool = False  # one column holds whole vectors
    is_dense: bool = True

    def to_matrix(self, table: pa.Table) -> np.ndarray:
        """Dense rows, NaN where a number or the whole vector is missing."""
        if not self.is_column:
            return to_matrix(table, list(self.names))
        rows, present = self.to_sparse(table)
        if len(rows.data) == table.num_rows * self.length:
            return rows.data.reshape(-1, self.length)
        matrix = np.zeros((table.num_rows, self.length))
        matrix[np.repeat(np.arange(table.num_rows), np.diff(rows.indptr)), rows.indices] = rows.data
        matrix[~present] = np.nan
        return matrix

    def to_sparse(self, table: pa.Table) -> tuple[CSR, np.ndarray]:
        """Compressed rows, and a mask of the rows that have a vector."""
        cells = table[self.names[0]]
        is_mllib = pa.types.is_struct(cells.type)
        lists = pc.struct_field(cells, "values") if is_mllib else cells
        counts = pc.list_value_length(lists).fill_null(0).to_numpy()
        starts = csr.starts_of(counts)
        columns = np.arange(starts[-1], dtype=np.uint32) - np.repeat(starts[:-1].astype(np.uint32), counts)
        if is_mllib:
            indices = pc.struct_field(cells, "indices")
            columns[np.repeat(indices.is_valid().to_numpy(), counts)] = pc.list_flatten(indices).to_numpy()
        values = np.require(to_numbers(pc.list_flatten(lists), self.names[0]), None, "W")
        return CSR(starts, columns, values), cells.is_valid().to_numpy()


@dataclass(frozen=True)
class VectorScorer(RowScorer[Vectors]):
    measure: str
    parameters: tuple[float, float]
    source: VectorSource
    width: int
    scale: Scale | None = None
    whitening: np.ndarray | None = None  # (length, rank)

    def encode(self, table: pa.Table) -> tuple[Vectors, np.ndarray]:
        table = table.rename_columns(self.source.names)  # --against may spell them in another case
        if self.source.is_dense:
            matrix = self.source.to_matrix(table)
            rows = Vectors.dense(self.scale.apply(matrix) if self.scale else matrix)
            present = np.ones(table.num_rows, bool)
        else:
            sparse, present = self.source.to_sparse(table)
            if self.scale:  # only a scale that treats all positions alike, and keeps 0, gets here
                sparse = sparse._replace(data=self.scale.apply(sparse.data[:, None])[:, 0])
            rows = Vectors(sparse, self.source.length, False)
        starts, _, values = rows.matrix
        return self.readied(rows), present & ~np.isnan(csr.row_totals(starts, values)[1])

    def readied(self, rows: Vectors) -> Vectors:
        measure, (starts, _, values) = MEASURES[self.measure], rows.matrix
        if measure.sets and len(others := values[(values != 0) & (values != 1) & ~np.isnan(values)]):
            raise InputError(
                f"--measure {measure.name} compares entries of 0 and 1, but the input holds {others[0]:g}. "
                "Turn the values into 0 and 1 first, or use --measure cosine."
            )
        if measure.sums in (Sums.PRODUCTS, Sums.CENTERED):
            values = self._in_range(starts, values)
        values = for_correlation(measure.sums, starts, values, np.full(len(starts) - 1, rows.length))
        return replace(rows, matrix=rows.matrix._replace(data=values))

    def _in_range(self, starts: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The values, such that each row's sum of squares neither overflows nor vanishes."""
        peaks = csr.row_peaks(starts, values)
        if not MEASURES[self.measure].ignores_length:
            refuse_extremes(peaks, self._named, self.measure)
        if not (extreme := is_extreme(peaks)).any():
            return values
        return np.ldexp(values, np.repeat(-np.frexp(peaks)[1] * extreme, np.diff(starts)))  # which is exact

    def cost(self, steps: float, pairs: float) -> float:
        is_screened = self.source.is_dense and MEASURES[self.measure].upper_bound
        return 5e-11 * steps + 1e-9 * pairs if is_screened else 1e-9 * steps

    def join_rows(self, parts: Sequence[Vectors], places: Sequence[np.ndarray]) -> Vectors:
        if self.source.is_dense:
            return Vectors.dense(np.concatenate([part.array for part in parts])[keys.source_rows(places)])
        unchanged = [np.empty(0, np.uint32)] * len(parts)
        return replace(parts[0], matrix=csr.join([part.matrix for part in parts], places, unchanged))

    def contents(self, rows: Vectors) -> pa.Array | None:
        if not rows.is_dense or rows.array.nbytes >= 2**31:  # the most that Arrow's hash table holds
            return None
        return pa.Array.from_buffers(
            pa.binary(8 * rows.length), len(rows.array), [None, pa.py_buffer(rows.array)]
        )

    def top_k(self, tile: Tile[Vectors]) -> Found:
        measure, best, strips = MEASURES[self.measure], tile.new_top_k(), tile.strips()
        left, right = tile.queries.matrix, tile.candidates.matrix
        if not tile.queries.is_dense:
            used, columns = np.unique(np.concatenate([left.indices, right.indices]), return_inverse=True)
            left_columns, right_columns = np.split(columns.astype(np.uint32), [len(left.indices)])
            left, right = left._replace(indices=left_columns), right._replace(indices=right_columns)
        laid_out = self.laid_out(_side(left), _side(right), tile.self_rows, tile.mirrored)
        if not tile.queries.is_dense:
            vectors.score_sparse(best, laid_out, strips, csr.transpose(right, len(used)))
        elif measure.sums == Sums.SIGNS:
            vectors.score_dense_signs(best, laid_out, strips)
        else:
            pairs = (strips[:, 1] - strips[:, 0]) * (strips[:, 3] - strips[:, 2])
            screened = (pairs >= _FEWEST_PAIRS_TO_SCREEN) & (measure.upper_bound is not None)
            if screened.any() and any(
                is_extreme(csr.row_peaks(side.indptr, side.data)).any() for side in (left, right)
            ):
                screened[:] = False  # one such row would spoil the bounds of all
            if screened.any():
                self._screen(best, laid_out, tile, strips[screened])
            if not screened.all():
                vectors.score_dense(best, laid_out, strips[~screened])
        found = finish(best)
        if measure.is_distance and np.isinf(found.entries["merit"]).any():
            peak = np.abs(np.concatenate([left.data, right.data])).max(keepdims=True)
            refuse_extremes(peak, self._named, measure.name)
        return found

    def laid_out(
        self, queries: vectors.Side, candidates: vectors.Side, self_rows: np.ndarray, mirrored: bool
    ) -> vectors.VectorTile:
        measure = MEASURES[self.measure]
        whitening = np.empty((0, 0)) if self.whitening is None else np.array(self.whitening.T, order="C")
        rule, kind, length = rule_of(measure, *self.parameters), _KINDS[measure.sums], self.source.length
        return vectors.VectorTile(rule, kind, length, whitening, queries, candidates, self_rows, mirrored)

    @property
    def _named(self) -> str:
        return " or ".join(map(repr, self.source.names)) or "A vector"

    def _screen(
        self, best: TopK, laid_out: vectors.VectorTile, tile: Tile[Vectors], strips: np.ndarray
    ) -> None:
        """Let BLAS bound every score in float32, and compute exactly only those that might be listed."""
        measure = MEASURES[self.measure]
        center = tile.candidates.array.mean(axis=0) if measure.is_distance else None
        sides = [tile.queries] if tile.queries is tile.candidates else [tile.queries, tile.candidates]
        lifted = [self._lifted(measure, side.array, center) for side in sides]
        unit = max(float(np.max(reach, initial=0)) for _, _, reach in lifted) or 1.0
        left, right = _factor(*lifted[0], unit, 0), _factor(*lifted[-1], unit, 1)
        del lifted
        space = np.empty(int((strips[:, 1] - strips[:, 0]).max()) * _SCREENED_CANDIDATES, np.float32)
        cutoffs = np.empty(_SCREENED_CANDIDATES, np.float32)
        for top, bottom, first, stop in strips.tolist():
            for start in range(first, stop, _SCREENED_CANDIDATES):
                end = min(start + _SCREENED_CANDIDATES, stop)
                bounds = space[: (bottom - top) * (end - start)].reshape(bottom - top, -1)
                np.matmul(left[top:bottom], right[start:end].T, out=bounds)
                vectors.score_screened(best, laid_out, bounds, top, start, unit, cutoffs)

    def _lifted(
        self, measure: Measure, rows: np.ndarray, center: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points and offsets such that point . point + offset + offset bounds a merit, and their sizes."""
        assert measure.upper_bound
        if center is not None:
            rows = rows - center if self.whitening is None else (rows - center) @ self.whitening
        squares = np.einsum("ij,ij->i", rows, rows)
        with np.errstate(divide="ignore"):
            factors = measure.upper_bound(squares, self.source.length, self.parameters[0])[0]
        factors = np.where(squares > 0, factors, 0.0)
        offsets = measure.offset(squares, self.source.length) if measure.offset else np.zeros(len(rows))
        return rows * factors[:, None], offsets, squares * factors * factors / 2 + np.abs(offsets)


def _factor(points: np.ndarray, offsets: np.ndarray, reach: np.ndarray, unit: float, slot: int) -> np.ndarray:
    """One side of the float32 product. The offsets grow by twice the most that its rounding can lose."""
    count, length = points.shape
    factor = np.ones((count, length + 2), np.float32)
    np.multiply(points, unit**-0.5, out=factor[:, :length], casting="unsafe")
    factor[:, length + slot] = (offsets + (length + 8) * 2.0**-23 * reach) / unit + 1e-30
    return factor


def _side(rows: CSR) -> vectors.Side:
    sums, squares = csr.row_totals(rows.indptr, rows.data)
    return vectors.Side(rows, squares, sums)
