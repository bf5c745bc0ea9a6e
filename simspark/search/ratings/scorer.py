"""Scoring tiles of long input: choosing a kernel and laying the blocks out for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from simspark.errors import InputError
from simspark.search import csr
from simspark.search.csr import CSR
from simspark.search.measures import MEASURES, Sums
from simspark.search.options import SearchOptions
from simspark.search.pairs import MOST_CANDIDATES, Rule, SparseTile
from simspark.search.ratings.kernels import corated, products, ranking
from simspark.search.ratings.kernels.tables import MOST_LEVELS, levelled, place_among_levels, score_tables
from simspark.search.ratings.kernels.whole_products import score_whole_products, user_rows
from simspark.search.ratings.matrix import HALVES, UNITS, Ratings, alike, expand
from simspark.search.tile import Scorer, Tile, rule_of, unscored
from simspark.search.topk import Found, TopK, finish, new_top_k

_MOST_WHOLE = 32  # larger products would fill the 16-bit lanes after a few users
_FIRST_TURNS = 500
_CORATED = {Sums.CENTERED: corated.CENTERED, Sums.RANKED: corated.RANKED, Sums.SIGNS: corated.SIGNS}


# Core-seconds: for each user that a pair shares, and for each pair.
_KERNEL_SECONDS: dict[object, tuple[float, float]] = {
    "whole": (1e-9, 3e-9),
    "floats": (3e-9, 1e-8),
    "tables": (4e-9, 4e-8),
    Sums.CENTERED: (1e-8, 3e-8),
    Sums.RANKED: (8e-8, 1e-7),
    Sums.SIGNS: (8e-8, 1e-7),
}


def distinct_halves(values: np.ndarray) -> frozenset[int] | None:
    """The distinct values, if they are all halves."""
    if values.dtype != HALVES:
        return None
    present = np.flatnonzero(csr.count_values(values.view(np.uint8), 256))
    return frozenset(present.astype(np.uint8).view(np.int8).tolist())


def as_levels(ratings: Ratings) -> Ratings:
    """Each value as its place among its item's own, if those are few. No rank correlation can tell."""
    places = np.empty(len(ratings.matrix.data), np.int8)
    are_few = place_among_levels(ratings.matrix.indptr, expand(ratings.matrix.data), places)
    return ratings.with_values(places.view(HALVES)) if are_few else ratings


@dataclass(frozen=True)
class RatingsScorer(Scorer[Ratings]):
    measure: str
    parameters: tuple[float, float]
    skips_missing: bool
    shrinkage: float
    min_support: int
    # The whole input's few distinct halves. Tables and sorting round differently, so all tiles must agree.
    levels: tuple[int, ...] | None
    kernel: object = "floats"  # the one that most tiles are expected to take

    fields = (pa.field("raw_score", pa.float64()), pa.field("support", pa.int64()))

    @classmethod
    def of(cls, options: SearchOptions, halves: frozenset[int] | None) -> "RatingsScorer":
        measure, skips = options.chosen, options.skips_missing
        tabled = skips and measure.sums in _CORATED and not options.weighs_by_corpus
        levels = tuple(sorted(halves)) if tabled and halves and len(halves) <= MOST_LEVELS else None
        parameters = options.parameters(measure)
        return cls(measure.name, parameters, skips, options.shrinks_by, options.min_support, levels)

    def top_k(self, tile: Tile[Ratings]) -> Found:
        return self.lay_out(tile).top_k(tile)

    def cost(self, steps: float, pairs: float) -> float:
        step, pair = _KERNEL_SECONDS[self.kernel]
        return step * steps + pair * min(steps, pairs)

    def lay_out(self, tile: Tile[Ratings]) -> "LaidOutTile":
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
        ordered = csr.take_rows(tile.candidates.matrix, order.astype(np.int64))
        users = csr.transpose(ordered, len(tile.candidates.users))
        # A mirrored tile keeps its lists in the candidates' order.
        queries = ordered if tile.mirrored else _over_users_of(tile.queries, tile.candidates)
        rows = order if tile.mirrored else np.arange(len(tile.self_rows))
        del ordered
        xs, ys = alike([queries.data, users.data])

        function: Callable[..., None]
        extra: tuple[object, ...]
        if totals is not None:
            query_totals = totals if tile.queries is tile.candidates else self._totals(tile.queries)
            bounded = self._with_bounds(query_totals[rows], totals[order], order)
            if top := _top_if_whole(xs, ys, tile.candidates):
                xs, users = xs.view(np.int8), users._replace(data=ys.view(np.int8))
                function, extra = score_whole_products, (user_rows(users, top, UNITS[ys.dtype] ** 2), bounded)
            else:
                xs = expand(xs)
                function, extra = products.score_products, (users._replace(data=expand(ys)), bounded)
        elif self.levels is not None:
            places = np.zeros(256, np.uint8)
            places[list(self.levels)] = np.arange(len(self.levels))
            xs, rated = (
                places[xs.view(np.uint8)],
                levelled(users, places[ys.view(np.uint8)], np.array(self.levels, float)),
            )
            function, extra = score_tables, (rated, _CORATED[measure.sums])
        else:
            xs, users = expand(xs), users._replace(data=expand(ys))
            if measure.sums == Sums.PRODUCTS:
                function, extra = corated.score_corated_products, (users,)
            else:
                function, extra = corated.score_gathered, (users, _CORATED[measure.sums])
        self_rows = numbers[tile.self_rows[rows]]
        laid_out = SparseTile(queries._replace(data=xs), rows, self_rows, order, tile.mirrored)
        rule = rule_of(measure, *self.parameters, self.shrinkage, self.min_support)
        return LaidOutTile(function, rule, laid_out, extra, rows, numbers[:-1])

    def _totals(self, ratings: Ratings) -> np.ndarray:
        matrix, measure = ratings.matrix, MEASURES[self.measure]
        if measure.sets:
            sums = squares = ratings.counts * 1.0
        elif unit := UNITS.get(matrix.data.dtype):
            sums, squares = csr.row_totals(matrix.indptr, matrix.data.view(np.int8))
            sums, squares = sums * unit, squares * unit**2
        else:
            sums, squares = csr.row_totals(matrix.indptr, matrix.data)
        assert ratings.population is not None
        # Only a correlation reads the plain sums, and without them many candidates are of one kind.
        return np.column_stack([ratings.population, squares, sums if measure.is_correlation else 0 * squares])

    def _with_bounds(self, queries: np.ndarray, candidates: np.ndarray, labels: np.ndarray) -> ranking.Totals:
        measure = MEASURES[self.measure]

        def factors(totals: np.ndarray, role: int) -> np.ndarray:
            found = np.full(len(totals), np.inf)
            # Rows that zeros fill up are not centred, so a correlation's upper bound does not hold for them.
            if measure.upper_bound and measure.sums == Sums.PRODUCTS:
                squares, users = totals[:, ranking.SQUARES], totals[:, ranking.USERS]
                with np.errstate(divide="ignore"):
                    found[:] = measure.upper_bound(squares, users, self.parameters[0])[role]
            return found

        coarseness = (len(candidates) >> 13).bit_length()
        as_neighbor = np.maximum.reduceat(
            factors(candidates, 1), np.arange(0, len(candidates), 1 << coarseness)
        )
        is_new = np.append(True, (candidates[1:] != candidates[:-1]).any(axis=1))
        tags = np.column_stack([labels, np.cumsum(is_new) - 1]).astype(np.uint32)
        return ranking.Totals(queries, candidates[is_new], tags, factors(queries, 0), as_neighbor, coarseness)

    def join_rows(self, parts: Sequence[Ratings], places: Sequence[np.ndarray]) -> Ratings:
        return Ratings.join(parts, places)

    def score_pairs(
        self, queries: Ratings, left: np.ndarray, candidates: Ratings, right: np.ndarray
    ) -> np.ndarray:
        """Scores all queries against all candidates, so that an item in many pairs is copied once."""
        (rows, left), (columns, right) = (np.unique(side, return_inverse=True) for side in (left, right))
        nobody, cutoffs = np.full(len(rows), -1, np.int32), np.full(len(rows), -np.inf)
        sides = queries.take(rows), candidates.take(columns)
        found = self.top_k(Tile(*sides, nobody, np.empty(0), len(columns), -np.inf, cutoffs))
        square = unscored(len(rows) * len(columns)).reshape(len(rows), -1)
        square[np.repeat(np.arange(len(rows)), np.diff(found.starts)), found.entries["neighbor"]] = (
            found.entries
        )
        entries = square[left, right]
        entries["support"] = csr.shared_columns(_over_users_of(*sides), left, sides[1].matrix, right)
        return entries

    def columns(self, entries: np.ndarray, details: pa.Array | None) -> Sequence[pa.Array]:
        raw_scores = pa.array(np.ascontiguousarray(entries["raw"]), from_pandas=True)
        return raw_scores, pa.array(entries["support"].astype(np.int64))


@dataclass(frozen=True)
class LaidOutTile:
    """A tile laid out for its kernel. Threads that share a tile can share this."""

    kernel: Callable[..., None]
    rule: Rule
    tile: SparseTile
    arguments: tuple[object, ...]
    query_of_list: np.ndarray
    list_of_query: np.ndarray  # of a mirrored tile

    def top_k(self, tile: Tile[Ratings]) -> Found:
        turns = np.arange(len(tile.self_rows))
        best = new_top_k(tile.cutoffs[self.query_of_list], tile.k, tile.least)
        self.fill(best, turns[tile.in_share(turns)])
        return self.finish(best)

    def finish(self, best: TopK) -> Found:
        return finish(best, self.list_of_query if self.tile.mirrored else None)

    def fill(self, best: TopK, turns: np.ndarray) -> None:
        """`turns` are ascending."""
        done = 0
        while self.tile.mirrored and done < len(turns):
            start, done = done, done + max(_FIRST_TURNS, done // 4)
            self._take_turns(best, turns[start:done])
            # Where the least popular items are the best neighbours, as when a robot links them all, each
            # turn would upset the lists of all the turns before it. Taken backwards, it upsets few.
            lists = turns[:start][best.sizes[turns[:start]] > 0]
            firsts = self.list_of_query[best.entries["neighbor"][lists, 0]]
            if 2 * np.count_nonzero(firsts >= turns[start]) > len(lists):
                break
        self._take_turns(best, turns[done:][:: -1 if done else 1])

    def _take_turns(self, best: TopK, turns: np.ndarray) -> None:
        self.kernel(best, self.rule, self.tile._replace(query_rows=turns.copy()), *self.arguments)


def _over_users_of(queries: Ratings, candidates: Ratings) -> CSR:
    """The queries' entries, in the candidates' numbering of users."""
    if queries is candidates:
        return queries.matrix
    return csr.renumber_columns(queries.matrix, csr.places_among(queries.users, candidates.users))


def _top_if_whole(xs: np.ndarray, ys: np.ndarray, candidates: Ratings) -> int:
    """The largest count of halves or quarters, or 0 if the whole-number kernel cannot hold them."""
    if ys.dtype not in UNITS:
        return 0
    xs, ys = xs.view(np.int8), ys.view(np.int8)
    if min(xs.min(initial=1), ys.min(initial=1)) < 1:
        return 0
    top = int(max(xs.max(initial=1), ys.max(initial=1)))
    fits = int(candidates.counts.max()) * top * top < 2**31 and len(ys) < 2**30
    return top if fits and top <= _MOST_WHOLE else 0
