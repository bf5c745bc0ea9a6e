"""What an approximate search learns from counts and samples: its regions, and whether it will pay."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa

from simspark.numerics.hashing import hash_rows
from simspark.search import keys
from simspark.search.ivf.regions import LISTABLE, Regions, Rows, Space, first_copies, has_role, train
from simspark.search.tile import Block

# No choice here may depend on the cluster, or the table would.
ROW_PAIRS = 2000  # to route and shuffle a row costs as much as to score so many pairs
PAIR_STEPS = 20  # what a pair costs beyond a step for each number
_LISTING_STEPS = 200  # times k squared, for a row: each of its entries is placed by a pass over its list
MOST_SHARE = 0.5  # of the exact search's cost: a smaller gain is not worth a missed neighbour
_SAMPLE_NUMBERS = 32e6  # the most in a sample for the driver
_SAMPLED_PER_REGION, _FEWEST_PER_REGION, _FEWEST_TO_DIVIDE = 16, 64, 1024
AS_QUICK = "exact search of these rows is about as quick"


class SearchExactly(Exception):
    """Says why."""


class Draw(IntEnum):
    TRAINING = 0
    TESTING = 1
    STARTING = 2
    HALVING = 3
    THINNING = 4

    def of(self, items: pa.Table, seed: int) -> np.ndarray:
        """A number from 0 to 1 for each key, independent of the other draws."""
        return hash_rows(keys.identity(items), 8 * seed + self + 1) / 2.0**64


@dataclass(frozen=True)
class Note:
    """What the driver must know of one block."""

    counts: Counter[str]
    queries: Counter[object]  # of each group
    candidates: Counter[object]
    longest: float
    is_extreme: bool
    no_items: pa.Table  # for the keys' types


def noted(
    items: pa.Table, values: np.ndarray, roles: tuple[str, ...], k: int, counts: Counter[str], extreme: bool
) -> tuple[Block, Note]:
    """A block in which each item's roles are spelled out, and its note."""
    sizes = []
    for role in (keys.IS_QUERY, keys.IS_CANDIDATE):
        if role not in items.column_names:
            items = items.append_column(role, pa.array(np.full(items.num_rows, role in roles)))
        sizes.append(keys.group_sizes(items.filter(items[role])))
    block = Block(items, Rows.of(values))
    longest = math.sqrt(block.rows.squares[has_role(block, keys.IS_CANDIDATE)].max(initial=0))
    # Ties go to the smaller id, so of identical candidates only the first k + 1 can ever be listed.
    block = Block(items.append_column(LISTABLE, pa.array(first_copies(block, k + 1))), block.rows)
    return block, Note(counts, sizes[0], sizes[1], longest, extreme, items.take(np.empty(0, int)))


@dataclass(frozen=True)
class Survey:
    """Each group's queries and candidates, the regions that it is to have, and the share to train them on."""

    undivided: Regions
    queries: np.ndarray
    candidates: np.ndarray
    wanted: np.ndarray
    shares: np.ndarray
    tested: int  # the queries to tune on and to measure with
    exact_pairs: float
    row_pairs: float  # what a row costs whatever it meets

    @classmethod
    def of(cls, notes: list[Note], width: int, k: int, sample: int, symmetric: bool) -> "Survey":
        sizes: tuple[Counter[object], Counter[object]] = Counter(), Counter()
        for note in notes:
            sizes[0].update(note.queries)
            sizes[1].update(note.candidates)
        names, groups = sorted(sizes[0] + sizes[1]), None  # type: ignore[type-var]
        if notes and keys.GROUP in notes[0].no_items.column_names:
            groups = pa.table({keys.GROUP: pa.array(names, notes[0].no_items[keys.GROUP].type)})
        queries, candidates = (np.array([side[name] for name in names], float) for side in sizes)
        pairs, rows = queries * candidates, _SAMPLE_NUMBERS / width
        if not pairs.any():
            raise SearchExactly(AS_QUICK)
        if sample > 4 * rows:
            raise SearchExactly("a sample that could confirm so high a recall would not fit the driver")
        # More regions cost more to choose among, and fewer cost more to search.
        balanced = 2.2 * np.sqrt(2 * pairs / (queries + candidates))
        wanted = np.minimum(balanced, candidates / _FEWEST_PER_REGION) * (candidates >= _FEWEST_TO_DIVIDE)
        wanted *= min(1, 2 * rows / _SAMPLED_PER_REGION / max(1, wanted.sum()))
        shares = wanted * min(_SAMPLED_PER_REGION, rows / max(1, wanted.sum())) / np.maximum(1, candidates)
        if wanted.max() < 2:
            raise SearchExactly("there are too few candidates, or too many groups, to divide into regions")
        tested, exact_pairs = round(1.5 * sample), pairs.sum() / (2 if symmetric else 1)
        costs = exact_pairs, ROW_PAIRS + _LISTING_STEPS * k * k / (width + PAIR_STEPS)
        return cls(Regions.of(groups, {}), queries, candidates, wanted.astype(int), shares, tested, *costs)

    def check_cost(self, pairs: float, reason: str) -> None:
        """Give up unless so many pairs, with all that leads to them, are much less than the exact search."""
        routing = np.maximum(self.queries, self.candidates) @ (self.wanted + self.row_pairs)
        testing = self.tested / self.queries.sum() * (self.queries @ self.candidates)
        if pairs + testing + routing > MOST_SHARE * self.exact_pairs:
            raise SearchExactly(reason)

    def samples(self, block: Block, seed: int) -> Iterator[tuple[Block, Draw]]:
        """A block's candidates to train on and its queries to test with. The keys' hashes choose them."""
        for draw, role, share in (
            (Draw.TRAINING, keys.IS_CANDIDATE, self.shares[self.undivided.group_numbers(block.items)]),
            (Draw.TESTING, keys.IS_QUERY, self.tested / self.queries.sum()),
        ):
            if len(rows := np.flatnonzero(has_role(block, role) & (draw.of(block.items, seed) < share))):
                yield block.take(rows), draw

    def regions_from(self, sample: Block, space: Space, seed: int) -> tuple[Regions, np.ndarray, np.ndarray]:
        """With each one's estimated number of distinct candidates, and of all."""
        groups, points = self.undivided.group_numbers(sample.items), space.points(sample.rows)
        is_first, centroids = first_copies(sample, 1) & ~np.isnan(points.squares), {}
        shuffled = np.argsort(Draw.STARTING.of(sample.items, seed))
        shuffled = shuffled[is_first[shuffled]]
        for group in np.flatnonzero(self.wanted > 1).tolist():
            if len(rows := shuffled[groups[shuffled] == group]):
                centroids[group] = train(points.take(rows), self.wanted[group])
        regions = Regions.of(self.undivided.groups, centroids)
        is_divided = np.isin(np.arange(len(self.wanted)), list(centroids))
        divided = is_divided[groups]
        homes = regions.nearest(points, groups, 1, divided)[divided, 0]
        whole = np.repeat(self.candidates * ~is_divided, np.diff(regions.starts))
        weights = 1 / self.shares[groups[divided]]
        distinct, loads = (np.bincount(homes, weights * by, len(regions)) for by in (is_first[divided], 1))
        return regions, whole + distinct, whole + loads
