"""Scoring tiles of long input: choosing a kernel and laying the blocks out for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from simspark.commands.neighbors.options import NeighborsOptions
from simspark.errors import InputError
from simspark.kernels import corated, layout, products, ranking
from simspark.kernels.best import Best, Found, finish, new_best
from simspark.kernels.machine import formula_address
from simspark.kernels.pairs import MOST_CANDIDATES, Rule, Sparse, Walk
from simspark.kernels.tables import MOST_LEVELS, levelled, score_tables
from simspark.kernels.whole_products import pack, score_whole_products
from simspark.measures.catalog import MEASURES, Sums
from simspark.scoring.ratings import Ratings, alike, expand
from simspark.scoring.tile import Scorer, Tile

_MOST_WHOLE_HALVES = 32  # larger products would fill the 16-bit lanes after a few users
_CORATED = {Sums.CENTERED: corated.CENTERED, Sums.RANKED: corated.RANKED, Sums.SIGNS: corated.SIGNS}


def distinct_halves(values: np.ndarray) -> frozenset[int] | None:
    """The distinct values, if they are compact."""
    if values.dtype != np.int8:
        return None
    present = np.flatnonzero(layout.count_values(values.view(np.uint8), 256))
    return frozenset(present.astype(np.uint8).view(np.int8).tolist())


@dataclass(frozen=True)
class LongScorer(Scorer):
    measure: str
    parameters: tuple[float, float]
    skips_missing: bool
    shrinkage: float
    min_support: int
    # The whole input's few distinct halves. Tables and sorting round differently, so all tiles must agree.
    levels: tuple[int, ...] | None

    fields = (pa.field("raw_score", pa.float64()), pa.field("support", pa.int64()))

    @classmethod
    def of(cls, options: NeighborsOptions, halves: frozenset[int] | None) -> "LongScorer":
        measure, skips = options.chosen, options.skips_missing
        tabled = skips and measure.sums in _CORATED and options.weighting not in ("tfidf", "bm25")
        levels = tuple(sorted(halves)) if tabled and halves and len(halves) <= MOST_LEVELS else None
        parameters = options.parameters(measure)
        return cls(measure.name, parameters, skips, options.shrinks_by, options.min_support, levels)

    def score(self, tile: Tile) -> Found:
        return self.prepare(tile).score(tile)

    def prepare(self, tile: Tile) -> "Prepared":
        measure = MEASURES[self.measure]
        if len(tile.candidates.counts) >= MOST_CANDIDATES:
            raise InputError(
                f"A block holds {MOST_CANDIDATES:,} items at most. Lower --memory or --block-items."
            )
        totals = None if self.skips_missing else self._totals(tile.candidates)
        sizes = tile.candidates.counts if totals is None else totals[:, ranking.SQUARES]
        order = np.argsort(-sizes, kind="stable").astype(np.int32)
        numbers = np.full(len(order) + 1, -1, np.int32)  # so that -1 stays -1
        numbers[order] = np.arange(len(order))
        ordered = layout.take_rows(tile.candidates.matrix, order.astype(np.int64))
        users = layout.transpose(ordered, len(tile.candidates.users))
        # A mirrored tile keeps its lists in the candidates' order.
        mine = ordered if tile.mirrored else _over_users_of(tile.queries, tile.candidates)
        rows = order if tile.mirrored else np.arange(len(tile.own))
        del ordered
        xs, ys = alike([mine.values, users.values])

        function: Callable[..., None]
        extra: tuple[object, ...]
        if totals is not None:
            own_totals = totals if tile.queries is tile.candidates else self._totals(tile.queries)
            bounded = self._with_ceilings(own_totals[rows], totals[order], order)
            if top := _top_if_whole(xs, ys, tile.candidates):
                function, extra = score_whole_products, (pack(users, top, 0.25), bounded)
            else:
                xs = expand(xs)
                function, extra = products.score_products, (users._replace(values=expand(ys)), bounded)
        elif self.levels is not None:
            places = np.zeros(256, np.uint8)
            places[list(self.levels)] = np.arange(len(self.levels))
            xs, rated = (
                places[xs.view(np.uint8)],
                levelled(users, places[ys.view(np.uint8)], np.array(self.levels, float)),
            )
            function, extra = score_tables, (rated, _CORATED[measure.sums])
        else:
            xs, users = expand(xs), users._replace(values=expand(ys))
            if measure.sums == Sums.PRODUCTS:
                function, extra = corated.score_corated_products, (users,)
            else:
                function, extra = corated.score_gathered, (users, _CORATED[measure.sums])
        walk = Walk(mine._replace(values=xs), rows, numbers[tile.own[rows]], order, tile.mirrored)
        rule = Rule(formula_address(measure.formula), *self.parameters, self.shrinkage, self.min_support)
        return Prepared(function, rule, walk, extra, rows, numbers[:-1] if tile.mirrored else None)

    def _totals(self, ratings: Ratings) -> np.ndarray:
        matrix, measure = ratings.matrix, MEASURES[self.measure]
        if measure.sets:
            sums = squares = ratings.counts * 1.0
        else:
            unit = 0.5 if matrix.values.dtype == np.int8 else 1.0
            sums, squares = layout.row_totals(matrix.starts, matrix.values)
            sums, squares = sums * unit, squares * unit * unit
        assert ratings.population is not None
        # Only a correlation reads the plain sums, and without them many candidates are of one kind.
        return np.column_stack([ratings.population, squares, sums if measure.is_correlation else 0 * squares])

    def _with_ceilings(
        self, queries: np.ndarray, candidates: np.ndarray, labels: np.ndarray
    ) -> ranking.Totals:
        measure = MEASURES[self.measure]

        def factors(totals: np.ndarray, role: int) -> np.ndarray:
            found = np.full(len(totals), np.inf)
            # Rows that zeros fill up are not centred, so a correlation's ceiling does not hold for them.
            if measure.ceiling and measure.sums == Sums.PRODUCTS:
                squares, users = totals[:, ranking.SQUARES], totals[:, ranking.USERS]
                with np.errstate(divide="ignore"):
                    found[:] = measure.ceiling(squares, users, self.parameters[0])[role]
            return found

        coarseness = (len(candidates) >> 13).bit_length()
        as_neighbor = np.maximum.reduceat(
            factors(candidates, 1), np.arange(0, len(candidates), 1 << coarseness)
        )
        is_new = np.append(True, (candidates[1:] != candidates[:-1]).any(axis=1))
        tags = np.column_stack([labels, np.cumsum(is_new) - 1]).astype(np.uint32)
        return ranking.Totals(queries, candidates[is_new], tags, factors(queries, 0), as_neighbor, coarseness)

    def supports(self, tile: Tile) -> np.ndarray:
        """How many users query i shares with candidate i."""
        mine, its = (
            np.repeat(np.arange(len(side.starts) - 1), np.diff(side.starts)) << 32 | side.columns
            for side in (_over_users_of(tile.queries, tile.candidates), tile.candidates.matrix)
        )
        return np.bincount(np.intersect1d(mine, its, assume_unique=True) >> 32, minlength=len(tile.own))

    def columns(self, entries: np.ndarray, details: np.ndarray | None) -> Sequence[pa.Array]:
        raw_scores = pa.array(np.ascontiguousarray(entries["raw"]), from_pandas=True)
        return raw_scores, pa.array(entries["support"].astype(np.int64))


@dataclass(frozen=True)
class Prepared:
    """A tile laid out for its kernel. Threads that share a tile can share this."""

    kernel: Callable[..., None]
    rule: Rule
    walk: Walk
    arguments: tuple[object, ...]
    query_of_list: np.ndarray
    list_of_query: np.ndarray | None

    def score(self, tile: Tile) -> Found:
        turns = np.arange(len(tile.own))
        best = new_best(tile.cutoffs[self.query_of_list], tile.k, tile.least)
        self.fill(best, turns[tile.is_mine(turns)])
        return finish(best, self.list_of_query)

    def fill(self, best: Best, turns: np.ndarray) -> None:
        self.kernel(best, self.rule, self.walk._replace(turns=turns), *self.arguments)


def _over_users_of(queries: Ratings, candidates: Ratings) -> Sparse:
    """The queries' entries, in the candidates' numbering of users."""
    if queries is candidates:
        return queries.matrix
    places = np.searchsorted(candidates.users, queries.users)
    present = np.append(candidates.users, -1)[places] == queries.users
    return layout.renumber_columns(queries.matrix, np.where(present, places, layout.ABSENT).astype(np.uint32))


def _top_if_whole(xs: np.ndarray, ys: np.ndarray, candidates: Ratings) -> int:
    """The largest of the halves, or 0 if the whole-number kernel cannot hold them."""
    if ys.dtype != np.int8 or min(xs.min(initial=1), ys.min(initial=1)) < 1:
        return 0
    top = int(max(xs.max(initial=1), ys.max(initial=1)))
    fits = int(candidates.counts.max()) * top * top < 2**31 and len(ys) < 2**30
    return top if fits and top <= _MOST_WHOLE_HALVES else 0
