"""Learning weights by ridge regression, within the small catalogue that a target item and its pool make."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.linalg.lapack import dpotrf, dtrtri
from threadpoolctl import threadpool_limits

from simspark.errors import InputError
from simspark.search import csr, keys
from simspark.search.csr import CSR
from simspark.search.links.scorer import Edges, join_edges
from simspark.search.lists import Lists
from simspark.search.options import SearchOptions
from simspark.search.ratings.matrix import HALVES, Ratings, expand
from simspark.search.ridge.kernel import Gram, add_users, lay_out_systems, list_weights, read_weights
from simspark.search.tile import Block, unscored
from simspark.search.topk import Found, finish, new_top_k

_LINK = np.dtype([("weight", "f8"), ("support", "i4")])
_CELLS_AT_ONCE = 100_000  # of systems, which then stay in the processor's cache
_COMMON_SHARE = 0.25  # of the users, above which --significance tests a neighbour


def as_pools(lists: Lists) -> Edges:
    """For each target its members, named with their group, and the users that they share with it."""
    targets, members, entries = keys.identity(lists.queries), lists.neighbors, lists.found.entries
    columns = entries["neighbor"].astype(np.uint32)
    if keys.GROUP in targets.column_names:
        groups = targets[keys.GROUP].take(lists.query_rows)
        columns, members = keys.encode(pa.table({keys.GROUP: groups, keys.ID: lists.neighbor_ids}))
    return Edges(CSR(lists.found.starts, columns, entries["support"].copy()), targets, members)


@dataclass(frozen=True)
class Members:
    """All items of some pools, the targets among them."""

    pools: Edges
    of_member: np.ndarray  # the number of each of `pools.items`
    of_target: np.ndarray  # and of each of `pools.ids`
    users: np.ndarray
    population: np.ndarray  # the users of each one's group
    is_candidate: np.ndarray

    def links(self, weights: np.ndarray, options: SearchOptions) -> tuple[Edges, Edges]:
        """From the members to their targets, and back."""
        pools, (indptr, indices, support) = self.pools, self.pools.matrix
        members, targets = self.of_member[indices], np.repeat(self.of_target, np.diff(indptr))
        discounts = _shares(self.users, options.parameters(options.chosen)[0])

        def linked(weights: np.ndarray, items: np.ndarray, neighbors: np.ndarray) -> CSR:
            """By target, without the links to a neighbour that may not be listed."""
            kept, links = self.is_candidate[neighbors], np.empty(len(weights), _LINK)
            if options.significance is not None:
                tested = np.flatnonzero((self.users > _COMMON_SHARE * self.population)[neighbors])
                excess, error = self._above_chance(items[tested], neighbors[tested], support[tested])
                kept[tested] &= excess > options.significance * error
            links["weight"], links["support"] = weights * discounts[neighbors], support
            return CSR(csr.starts_of(kept)[indptr], indices[kept], links[kept])

        inward = csr.transpose(linked(weights[:, 0], members, targets), len(pools.items))
        return (
            Edges(inward, pools.items, pools.ids.select([keys.ID])),
            Edges(linked(weights[:, 1], targets, members), pools.ids, pools.items.select([keys.ID])),
        )

    def _above_chance(
        self, items: np.ndarray, neighbors: np.ndarray, support: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many more users each pair shares than unrelated items would, and the standard error of that."""
        a, b, n = self.users[items], self.users[neighbors], self.population[items]
        return support - a * b / n, np.sqrt(a * b / n * (1 - a / n) * (1 - b / n))


def sum_products(
    pools: Edges, buckets: Iterable[Block], population: Mapping[object, int], user_exponent: float
) -> tuple[Gram, Members]:
    """All buckets of users must come, in order."""
    members, (of_member, of_target) = keys.unify(
        [pools.items, pools.ids], lambda table: np.arange(len(table))
    )
    gram, order = _empty_gram(pools.matrix, of_member, of_target, len(members))
    users, is_candidate = np.zeros(len(members)), np.zeros(len(members), bool)
    for block in buckets:
        rows = keys.locate(members, keys.identity(block.items))
        users += np.append(block.rows.counts, 0)[rows]
        is_candidate |= np.append(keys.has_role(block.items, keys.IS_CANDIDATE), False)[rows]
        _add(gram, block.rows, rows[order], user_exponent)
        del block  # before the next one arrives
    codes, groups = keys.groups(members)
    group_users = np.array([population[group] for group in groups], float)[codes]
    return gram, Members(pools, of_member, of_target, users, group_users, is_candidate)


def _add(gram: Gram, ratings: Ratings, rows: np.ndarray, user_exponent: float) -> None:
    (indptr, indices, values), sizes = ratings.matrix, ratings.user_items
    assert sizes is not None
    is_binary = values.dtype == HALVES and (values["halves"] == 2).all()
    matrix = CSR(indptr, indices, np.empty(0) if is_binary else expand(values))
    met = np.empty(len(indices), np.uint16 if len(rows) <= 1 << 16 else np.uint32)  # read from memory most
    add_users(gram, matrix, rows, csr.starts_of(sizes), _shares(sizes, user_exponent), met)


def solve(gram: Gram, penalty: float, relative_penalty: float) -> np.ndarray:
    """For each member of each pool: its weight for the target, and the target's for it."""
    sizes = np.diff(gram.pools.indptr)
    starts, places = csr.starts_of(sizes - 1), csr.starts_of(sizes * sizes)
    firsts = np.unique(places[:-1] // _CELLS_AT_ONCE, return_index=True)[1].tolist()
    weights, systems = np.empty((starts[-1], 2)), np.empty(_CELLS_AT_ONCE + int(sizes.max()) ** 2)
    with threadpool_limits(1):  # threads would change the last bits
        for first, stop in zip(firsts, [*firsts[1:], len(sizes)], strict=True):
            offsets = places[first:stop] - places[first]
            lay_out_systems(gram, first, offsets, float(penalty), float(relative_penalty), systems)
            for at, size in zip(offsets.tolist(), sizes[first:stop].tolist(), strict=True):
                square = systems[at : at + size * size].reshape(size, size).T  # in LAPACK's order
                if dpotrf(square, clean=0, overwrite_a=1)[1] or dtrtri(square, overwrite_c=1)[1]:
                    raise InputError(
                        f"--penalty {penalty:g} is lost beside values this large, so ridge cannot "
                        "tell some items apart. Raise it, or add --weighting binary or log."
                    )
            read_weights(systems, offsets, sizes[first:stop], weights[starts[first] :])
    return weights


def _shares(counts: np.ndarray, exponent: float) -> np.ndarray:
    """Each count to the power of -exponent. NumPy's own would vary in the last bit along an array."""
    distinct, places = np.unique(counts, return_inverse=True)
    return np.array([count**-exponent for count in distinct.tolist()], float)[places]


def _empty_gram(
    pools: CSR, of_member: np.ndarray, of_target: np.ndarray, count: int
) -> tuple[Gram, np.ndarray]:
    """With the head that takes the least memory, and the order of its members."""
    columns = np.insert(of_member[pools.indices], pools.indptr[1:], of_target)
    starts = pools.indptr + np.arange(len(pools.indptr))
    sizes = np.diff(starts)
    positions = (np.arange(len(columns)) - np.repeat(starts[:-1], sizes)).astype(np.uint32)
    order = np.argsort(-csr.count_values(columns, count), kind="stable")
    uses = csr.transpose(CSR(starts, np.argsort(order).astype(np.uint32)[columns], positions), count)
    ordered = csr.transpose(uses, len(sizes))
    # A member's row takes a cell for each one before it: in the head once, or else in each of its pools.
    saved = np.bincount(ordered.indices, positions + 1, count) - np.arange(1, count + 1)
    head = int(np.argmax(csr.starts_of(saved)))
    in_head = np.add.reduceat(ordered.indices < head, starts[:-1], dtype=np.int64)
    skipped, whole, shared = (rows * (rows + 1) // 2 for rows in (in_head, sizes, np.int64(head)))
    ends = shared + np.cumsum(whole - skipped)
    return Gram(ordered, uses, head, ends - whole, np.zeros(ends[-1])), order


def best_links(items: pa.Table, pieces: Sequence[Edges], k: int, least: float, shrinkage: float) -> Lists:
    """The lists of these items, from all their links. Of two for one pair, the earlier counts."""
    if not pieces:
        return Lists(
            items, Found(np.zeros(items.num_rows + 1, np.int64), unscored(0)), items.select([keys.ID])
        )
    links = join_edges(pieces)
    rows = keys.locate(keys.identity(items), links.ids)
    best = new_top_k(
        np.full(len(rows), -np.inf), min(k, int(np.diff(links.matrix.indptr).max(initial=1))), least
    )
    list_weights(best, links.matrix, len(links.items), rows, shrinkage)
    return Lists(items, finish(best), links.items)
