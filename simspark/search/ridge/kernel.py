"""The sums of products among the members of many pools, and the linear systems that they make.

Members are numbered from the one in most pools. The first `head` of them share one triangle of sums, and each
pool has its own rows for the rest.
"""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.numerics.machine import prefetch
from simspark.search.csr import CSR
from simspark.search.topk import TopK, insert


class Gram(NamedTuple):
    pools: CSR  # each pool's members in rising order, with their places in its system; the target's is last
    uses: CSR  # each member's pools
    head: int
    origins: np.ndarray  # where each pool's triangle would begin, if it had its head rows too
    cells: np.ndarray


@inlined
def _before(row: int) -> int:
    """The cells of a triangle before that row."""
    return row * (row + 1) // 2


@inlined
def _exchange(gram: Gram, member: int, positions: np.ndarray, sums: np.ndarray, saves: bool) -> None:
    for pool in gram.uses.indices[gram.uses.indptr[member] : gram.uses.indptr[member + 1]]:
        position = positions[pool]
        others = gram.pools.indices[gram.pools.indptr[pool] :]
        cells = gram.cells[gram.origins[pool] + _before(position) :]
        if saves:
            for at in range(np.uint64(position + 1)):
                cells[at] = sums[others[at]]
        else:
            for at in range(np.uint64(position + 1)):
                sums[others[at]] = cells[at]


@kernel
def add_users(
    gram: Gram, ratings: CSR, rows: np.ndarray, starts: np.ndarray, weights: np.ndarray, met: np.ndarray
) -> None:
    """Add some users' products. Each sum goes on where it stood, so their grouping changes no bit.

    `rows` has each member's row in `ratings`, or -1. Ratings without values are all 1. `met` is room for the
    members that each user has, from that user's place in `starts`.
    """
    ends, positions = starts.copy(), np.zeros(len(gram.origins), np.int64)
    met_values, line = np.empty(len(ratings.data)), 64 // met.itemsize
    spare = np.zeros(len(rows))  # only the cells that pools load are ever read
    for member, row in enumerate(rows):
        if row >= 0:
            sums = gram.cells[_before(member) :] if member < gram.head else spare
            if member >= gram.head:
                _exchange(gram, member, positions, sums, False)
            for entry in range(ratings.indptr[row], ratings.indptr[row + 1]):
                if entry + 8 < len(ratings.indices):
                    prefetch(starts, ratings.indices[entry + 8])
                    prefetch(ends, ratings.indices[entry + 8])
                    soon = ratings.indices[entry + 4]
                    for at in range(starts[soon], min(ends[soon] + 1, starts[soon] + 32 * line), line):
                        prefetch(met, at)
                user = ratings.indices[entry]
                first, last, weight = np.uint64(starts[user]), ends[user], weights[user]
                met[last], ends[user] = member, last + 1
                if len(met_values):
                    met_values[last] = value = ratings.data[entry]
                    for at in range(first, np.uint64(last + 1)):
                        sums[met[at]] += value * met_values[at] * weight
                else:
                    for at in range(first, np.uint64(last + 1)):
                        sums[met[at]] += weight
            if member >= gram.head:
                _exchange(gram, member, positions, sums, True)
        for pool in gram.uses.indices[gram.uses.indptr[member] : gram.uses.indptr[member + 1]]:
            positions[pool] += 1


@lean_kernel
def lay_out_systems(
    gram: Gram, first: int, starts: np.ndarray, penalty: float, relative_penalty: float, out: np.ndarray
) -> None:
    """For each pool from `first`, at its start: the lower half of a square, with the target last."""
    for turn, start in enumerate(starts):
        pool, system = first + turn, out[start:]
        members = gram.pools.indices[gram.pools.indptr[pool] : gram.pools.indptr[pool + 1]]
        places, size = gram.pools.data[gram.pools.indptr[pool] :], np.uint32(len(members))
        for position, member in enumerate(members):
            place = places[position]
            if member < gram.head:
                cells = gram.cells[_before(np.int64(member)) :]
                for at in range(np.uint64(position + 1)):
                    system[max(place, places[at]) * size + min(place, places[at])] = cells[members[at]]
            else:
                cells = gram.cells[gram.origins[pool] + _before(position) :]
                for at in range(np.uint64(position + 1)):
                    system[max(place, places[at]) * size + min(place, places[at])] = cells[at]
            system[place * size + place] += penalty + relative_penalty * system[place * size + place]


@kernel
def read_weights(inverses: np.ndarray, starts: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    """From inverted Cholesky factors: each member's weight for its target, and the target's for it."""
    written = 0
    for turn, size in enumerate(sizes):
        factor = inverses[starts[turn] : starts[turn] + size * size].reshape(size, size)
        last, diagonal = factor[size - 1], np.zeros(size)
        for row in range(size):
            for at in range(np.uint64(row + 1)):
                diagonal[at] += factor[row, at] * factor[row, at]
        for at in range(size - 1):
            out[written, 0], out[written, 1] = -last[at] / last[-1], -last[at] * last[-1] / diagonal[at]
            written += 1


@kernel
def list_weights(best: TopK, links: CSR, width: int, rows: np.ndarray, shrinkage: float) -> None:
    """Each query's best links; of two to one neighbour, the first. `rows` has its row in `links`, or -1."""
    last_query = np.full(width, -1)
    for query, row in enumerate(rows):
        for at in range(links.indptr[row], links.indptr[row + 1]) if row >= 0 else range(0, 0):
            neighbor, weight, support = (
                links.indices[at],
                links.data[at]["weight"],
                links.data[at]["support"],
            )
            merit = weight * (support / (support + shrinkage))
            if last_query[neighbor] != query and merit >= best.thresholds[query]:
                insert(best, query, neighbor, merit, weight, support)
            last_query[neighbor] = query
