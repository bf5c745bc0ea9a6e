"""Adding up the neighbour scores of each user's items, each times that item's weight in `history`."""

import numpy as np

from simspark.numerics.compiling import inlined, kernel
from simspark.search.csr import CSR
from simspark.search.topk import TopK, offer

REASONS = 3


@kernel
def sum_links(
    best: TopK, history: CSR, lists: np.ndarray, seen_as: np.ndarray, links: CSR, size: int
) -> None:
    """For each item, `lists` is its row in `links` and `seen_as` its candidate number, or -1."""
    sums, touched = np.zeros(size), np.empty(size, np.int64)
    last_user = np.full(size, -1)  # who touched each sum last
    for user in range(len(history.indptr) - 1):
        items = history.indices[history.indptr[user] : history.indptr[user + 1]]
        count = 0
        for item in items:
            if seen_as[item] >= 0:  # seen: marked, but never listed in `touched`
                last_user[seen_as[item]] = user
        for item, weight in zip(items, history.data[history.indptr[user] :]):  # noqa: B905
            if lists[item] >= 0 and weight != 0:
                for at in range(links.indptr[lists[item]], links.indptr[lists[item] + 1]):
                    candidate = links.indices[at]
                    if last_user[candidate] != user:
                        last_user[candidate], sums[candidate], touched[count] = user, 0.0, candidate
                        count += 1
                    sums[candidate] += weight * links.data[at]
        for candidate in touched[:count]:
            if sums[candidate] >= best.thresholds[user]:
                offer(best, user, candidate, sums[candidate])


@inlined
def _add_reason(row: np.ndarray, item: int, score: float) -> None:
    for place in range(REASONS):
        if row[place] < 0 or row[REASONS + place] < score:
            for later in range(REASONS - 1, place, -1):
                row[later], row[REASONS + later] = row[later - 1], row[REASONS + later - 1]
            row[place], row[REASONS + place] = item, score
            break


@kernel
def strongest_links(
    users: np.ndarray, candidates: np.ndarray, history: CSR, lists: np.ndarray, links: CSR, size: int
) -> np.ndarray:
    """For each recommendation, the REASONS items that added most (-1 past the last), then their scores."""
    reasons = np.full((len(users), 2 * REASONS), -1.0)
    pair_of = np.full(size, -1)
    first = 0
    for stop in range(1, len(users) + 1):
        if stop < len(users) and users[stop] == users[first]:
            continue
        for pair in range(first, stop):
            pair_of[candidates[pair]] = pair
        for entry in range(history.indptr[users[first]], history.indptr[users[first] + 1]):
            item, weight = history.indices[entry], history.data[entry]
            if lists[item] >= 0 and weight != 0:
                for at in range(links.indptr[lists[item]], links.indptr[lists[item] + 1]):
                    if pair_of[links.indices[at]] >= first:
                        _add_reason(reasons[pair_of[links.indices[at]]], item, weight * links.data[at])
        first = stop
    return reasons
