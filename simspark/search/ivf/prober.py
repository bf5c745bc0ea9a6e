"""A task's part of an approximate search: queries visit the regions whose candidates it holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simspark.search import keys
from simspark.search.csr import CSR, starts_of
from simspark.search.ivf import kernel as probing
from simspark.search.ivf.quantized import LANES, NO_KEY, ROWS, Points, new_panels, relative_error
from simspark.search.ivf.regions import LISTABLE, Regions, Rows, Space, has_role
from simspark.search.lists import Lists
from simspark.search.tile import Block
from simspark.search.topk import TopK, finish, new_top_k
from simspark.search.vectors import kernel as vectors

_TIED = 1e-5  # on the unit sphere, scores that round alike are of distances that differ by less


@dataclass(frozen=True)
class Prober:
    """Finds exactly the best k of the pairs that meet, so no list depends on how the regions are dealt."""

    space: Space
    regions: Regions
    k: int
    least: float
    mirrored: bool  # a query that visits a region is also a candidate for that region's members

    def routed(self, block: Block, probes: int) -> Block:
        """With each candidate's home, and the regions that each query probes."""
        groups, points = self.regions.group_numbers(block.items), self.space.points(block.rows, True)
        is_query, is_candidate = has_role(block, keys.IS_QUERY), has_role(block, LISTABLE)
        probed = self.regions.nearest(points, groups, probes, is_query)
        if self.space.is_symmetric:
            homes = np.maximum(
                probed[:, :1], self.regions.nearest(points, groups, 1, is_candidate & ~is_query)
            )
            homes[~is_candidate] = -1
        else:
            homes = self.regions.nearest(self.space.points(block.rows), groups, 1, is_candidate)
        return Block(block.items, block.rows._replace(homes=homes, probes=probed))

    def search_regions(
        self, span: tuple[int, int], members: Block, arrivals: Iterable[Block]
    ) -> Iterator[Lists]:
        """Parts of the lists of the members of a span of regions, and of other blocks that visit them."""
        points, radii = self.space.points(members.rows), np.full(len(members), np.inf)
        by_home = probing.by_region(members.rows.homes, *span)
        if len(queries := np.flatnonzero(has_role(members, keys.IS_QUERY))):
            own = self._side(members, members, points if self.space.is_symmetric else None, radii)
            self._visit(own, own, points, by_home, span, np.arange(len(members), dtype=np.int32))
            lists = own.lists()
            yield lists if len(queries) == len(members) else lists.take(queries)
            del own, lists
        for block in arrivals:
            incoming = self._side(block, members)
            local = self._side(members, block, points, radii) if self.mirrored else incoming
            self._visit(incoming, local, points, by_home, span, np.full(len(block), -1, np.int32))
            yield incoming.lists()
            if self.mirrored:
                lists = local.lists()
                yield lists.take(np.flatnonzero(lists.sizes))
            del block, incoming, local

    def exactly(self, queries: Block, block: Block, one_table: bool) -> Lists:
        """The queries' lists among all candidates of a block."""
        own, homes = (self.regions.group_numbers(each.items)[:, None] for each in (queries, block))
        span, self_rows = (0, len(self.regions.starts) - 1), np.full(len(queries), -1, np.int32)
        by_home = probing.by_region(np.where(has_role(block, LISTABLE)[:, None], homes, -1), *span)
        if one_table:
            self_rows = keys.locate(keys.identity(queries.items), keys.identity(block.items))
        side = self._side(Block(queries.items, queries.rows._replace(probes=own)), block)
        self._visit(side, side, self.space.points(block.rows), by_home, span, self_rows)
        return side.lists()

    def _side(
        self, block: Block, others: Block, points: Points | None = None, radii: np.ndarray | None = None
    ) -> "_Side":
        points, count = points or self.space.points(block.rows, as_queries=True), len(block)
        # Both ends of a pair move, the far one by a share of its length, which the distance bounds.
        error = relative_error(self.space.scorer.source.length)
        shortlists = probing.Shortlists(
            points,
            np.full((count, self.k), NO_KEY),
            np.full(count, np.inf) if radii is None else radii,
            4.3 * error * np.sqrt(points.squares) + _TIED * self.space.is_spherical,
            1 + 3 * error,
            np.empty((2 * probing.SPILL_ROOM, 2), np.int64),
            np.zeros(1, np.int64),
        )
        tile = self.space.scorer.laid_out(_flat(block.rows), _flat(others.rows), np.empty(0, np.int32), False)
        return _Side(block, others, shortlists, new_top_k(np.full(count, -np.inf), self.k, self.least), tile)

    def _visit(
        self,
        incoming: "_Side",
        local: "_Side",
        points: Points,
        members: tuple[np.ndarray, np.ndarray],
        span: tuple[int, int],
        self_rows: np.ndarray,
    ) -> None:
        room, probes = probing.STRIP_CANDIDATES, incoming.block.rows.probes
        scratch = new_panels(points, room), np.empty(room), np.empty((ROWS, LANES)), np.empty(ROWS, np.int32)
        sides = incoming.shortlists, local.shortlists._replace(points=points)
        # The nearest region sets a radius that few others pass. Its members meet from both ends.
        for some, mirrored in ((probes[:, :1], False), (probes[:, 1:], self.mirrored)):
            starts, arrivals = probing.by_region(np.array(some), *span)
            strips = _strips(starts, members[0])
            while len(strips):
                done = probing.screen(*sides, arrivals, members[1], strips, self_rows, mirrored, scratch)
                if len(strips := strips[done:]):
                    incoming.empty_spill()
                    local.empty_spill()


@dataclass(frozen=True)
class _Side:
    """The lists of one block's items among another's."""

    block: Block
    others: Block
    shortlists: probing.Shortlists
    best: TopK
    tile: vectors.VectorTile

    def empty_spill(self) -> None:
        spill = self.shortlists.spill[: self.shortlists.spilled[0]]
        self._rescore(spill[:, 0].copy(), spill[:, 1:].copy())
        self.shortlists.spilled[0] = 0

    def lists(self) -> Lists:
        order = np.argsort(self.block.rows.probes[:, 0])  # neighbours share candidates, which stay cached
        self._rescore(order, self.shortlists.keys[order])
        self.empty_spill()
        return Lists(keys.identity(self.block.items), finish(self.best), self.others.items.select([keys.ID]))

    def _rescore(self, queries: np.ndarray, shortlisted: np.ndarray) -> None:
        pair = np.empty((2, self.tile.length))
        probing.rescore(self.best, self.tile, self.shortlists, queries, shortlisted, pair)


def _flat(rows: Rows) -> vectors.Side:
    unused = np.empty(0, np.int64), np.empty(0, np.uint32)
    return vectors.Side(CSR(*unused, rows.values.reshape(-1)), rows.squares, rows.sums)


def _strips(arrivals: np.ndarray, members: np.ndarray) -> np.ndarray:
    """From the starts of each region's queries and members: pairs of runs of them, none too long."""
    strips = np.column_stack([arrivals[:-1], arrivals[1:], members[:-1], members[1:]])
    for first, longest in ((0, probing.STRIP_QUERIES), (2, probing.STRIP_CANDIDATES)):
        counts = -((strips[:, first] - strips[:, first + 1]) // longest)
        strips = np.repeat(strips, counts, axis=0)
        strips[:, first] += longest * (np.arange(len(strips)) - np.repeat(starts_of(counts)[:-1], counts))
        strips[:, first + 1] = np.minimum(strips[:, first + 1], strips[:, first] + longest)
    return strips


def merge_any(parts: Iterable[Lists], k: int) -> Lists:
    """Like `lists.merge`, for parts that each have only some of the queries. Few are held at a time."""
    held: list[Lists] = []
    waiting = 0
    for part in parts:
        held.append(part)
        if (waiting := waiting + len(part.found.entries)) > 2 * k * held[0].queries.num_rows + 1e6:
            held, waiting = [_merged(held, k)], 0
    return _merged(held, k)


def _merged(parts: Sequence[Lists], k: int) -> Lists:
    queries, rows = keys.unify([part.queries for part in parts], keys.id_order)
    neighbors, numbers = keys.unify([part.neighbors for part in parts], keys.id_order)
    best = new_top_k(np.full(queries.num_rows, -np.inf), k, -np.inf)
    for part, own, theirs in zip(parts, rows, numbers, strict=True):
        probing.absorb(best, part.found, own, theirs.astype(np.int32))
    return Lists(queries, finish(best), neighbors).trimmed()
