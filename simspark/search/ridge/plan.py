"""Learned weights. A search finds each target's pool; a task solves a batch of pools as all users pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa

from simspark.errors import TooLargeError
from simspark.names import counted
from simspark.search import keys
from simspark.search.links.scorer import join_edges
from simspark.search.options import SearchOptions
from simspark.search.plans import Plan
from simspark.search.ratings.histories import Histories
from simspark.search.ratings.planning import plan_ratings
from simspark.search.ratings.scorer import RatingsScorer
from simspark.search.ratings.weighting import weigh_by_user
from simspark.search.ridge.regression import as_pools, best_links, solve, sum_products
from simspark.search.searching import Planned, Prepared
from simspark.search.tile import Block
from simspark.search.tiling import Search
from simspark.search.workload import BUCKETS, Cluster
from simspark.spark.chunks import Chunk, Chunks, LocalChunks

# The search for pools must not see the roles, since --queries and --candidates change no weight.
_HIDDEN_ROLES = {keys.IS_QUERY: "gets_list", keys.IS_CANDIDATE: "may_be_listed"}
_FIRST, _LAST = -1, 1
_MEMBER_BYTES, _SENT_MEMBER_BYTES, _SHARE_FOR_POOLS = 110, 40, 0.5
# Core-seconds: for a rating and for a step in each task; for a cell of a system; to pass a member on.
_RATING_SECONDS, _STEP_SECONDS, _CELL_SECONDS, _MEMBER_SECONDS = 5e-8, 8e-10, 1.2e-8, 4.5e-6


def plan_ridge(histories: Histories, options: SearchOptions, cluster: Cluster) -> Planned:
    options = options.without_tables()
    pools = plan_ratings(_without_roles(histories), pool_search(options), cluster)
    plan = Ridge(pools.plan.workload, cluster, pools.plan, histories, options)

    def prepare() -> Prepared:
        prepared = pools.prepare()
        return Prepared(replace(prepared.index, plan=plan), RatingsScorer.of(options, None), prepared.counts)

    return Planned(plan, prepare)


def pool_search(options: SearchOptions) -> SearchOptions:
    """The search for pools. Plain cosine would fill a popular item's pool with items of one user."""
    changes = {"measure": "asymmetric-cosine", "asymmetry": 0.6, "k": options.pool}
    return options.without_tables().model_copy(update=changes | {"shrinkage": options.pool_shrinkage})


def _without_roles(histories: Histories) -> Histories:
    def hide(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for bucket, *rest in chunks:
            items = bucket.block.items
            items = items.rename_columns([_HIDDEN_ROLES.get(name, name) for name in items.column_names])
            yield Chunk(replace(bucket, block=replace(bucket.block, items=items)), *rest)

    return replace(histories, parts=histories.parts.map(hide))


@dataclass(frozen=True)
class Ridge(Plan):
    """Any other plan, and two more shuffles: pools into batches, and weights into their items' lists."""

    pools: Plan
    histories: Histories
    options: SearchOptions

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.pools.kind

    @property
    def blocks(self) -> tuple[int, int]:
        return self.pools.blocks

    @property
    def _cells(self) -> float:
        """Of all systems, at most."""
        return self.workload.entries * (min(self.options.pool, self.workload.queries.items) + 3) / 2

    def _batch_bytes(self, batches: int) -> float:
        cells = min(self._cells / batches, self.workload.queries.items**2 / 2)
        return 8 * cells + self.workload.entries * _MEMBER_BYTES / batches

    @property
    def tasks(self) -> int:
        # Every batch meets all users, so there are no more of them than memory or the cores call for.
        room = self.cluster.usable * _SHARE_FOR_POOLS
        fewest = next((count for count in range(1, BUCKETS) if self._batch_bytes(count) <= room), 0)
        if not fewest:
            raise TooLargeError(
                f"Pools of {self.options.pool:,} items would not fit a task. Lower --pool, or raise --memory."
            )
        return self.cluster.in_waves(max(fewest, min(self.cluster.slots, self._cells * _CELL_SECONDS * 4)))

    @property
    def block_bytes(self) -> float:
        return self.pools.block_bytes + self.workload.queries.sent * self.tasks

    @property
    def held(self) -> float:
        passing = min(self.workload.queries.held, self.cluster.usable * (1 - _SHARE_FOR_POOLS))
        return max(self.pools.held, self._batch_bytes(self.tasks) + passing)

    @property
    def traffic(self) -> float:
        return super().traffic + self.workload.entries * _SENT_MEMBER_BYTES

    @property
    def seconds(self) -> float:
        users = self.histories.census.ratings.sum() * _RATING_SECONDS + self.work / 2 * _STEP_SECONDS
        own = (self._cells * _CELL_SECONDS + self.workload.entries * _MEMBER_SECONDS) / self.tasks
        return self.pools.seconds + math.ceil(self.tasks / self.cluster.slots) * float(users + own)

    def describe(self) -> str:
        batches = counted(self.tasks, "task")
        return (
            f"{self.pools.describe()} That finds each item's {self.options.pool} best candidates, "
            f"whose weights are then learned in {batches}."
        )

    def to_json(self) -> dict[str, object]:
        return self.pools.to_json() | {"learning_tasks": self.tasks, "estimates": self.estimates()}

    def run(self, queries: Chunks, candidates: Chunks, search: Search) -> Chunks:
        assert isinstance(search.scorer, RatingsScorer)
        options, batches, cut = self.options, self.tasks, (search.k, search.least, search.scorer.shrinkage)
        population = self.histories.census.users

        def weighed(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for bucket, number, _ in chunks:
                yield Chunk(replace(bucket.block, rows=weigh_by_user(bucket.block.rows, options)), 0, number)

        def deal(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for lists, *_ in chunks:
                pools = as_pools(lists)
                has_pool = lists.sizes > 0
                for batch, rows in keys.split(keys.buckets(lists.queries, batches)):
                    yield Chunk((lists.queries.take(rows), pools.take(rows[has_pool[rows]])), batch, _FIRST)

        users = self.histories.parts.map(weighed)
        at_hand: list[Block] = users.values() if isinstance(users, LocalChunks) else []

        def learn(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            tables, pieces, passing = [], [], iter(at_hand)
            for chunk in chunks:
                if chunk.order != _FIRST:
                    passing = (each.value for each in chain([chunk], chunks))
                    break
                tables.append(chunk.value[0])
                pieces += [chunk.value[1]] * bool(chunk.value[1].ids.num_rows)
            if tables:
                yield Chunk(_listed_items(pa.concat_tables(tables)), chunk.key, _FIRST)
            if pieces:
                gram, members = sum_products(join_edges(pieces), passing, population, options.user_exponent)
                weights = solve(gram, options.penalty, options.relative_penalty)
                del gram
                inward, outward = members.links(weights, options)
                for key, rows in keys.split(keys.buckets(inward.ids, batches)):
                    yield Chunk(inward.take(rows), key)
                # Last, since a weight from the neighbour's own pool is the better one.
                yield Chunk(outward, chunk.key, _LAST)

        def rank(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            items, *pieces = (chunk.value for chunk in chunks)
            yield Chunk(best_links(items, pieces, *cut))

        finding = Search(RatingsScorer.of(pool_search(options), None), options.pool)
        pools = self.pools.run(queries, candidates, finding).map(deal)
        if not at_hand:
            pools = pools.union(users.copies(range(batches), batches))
        return pools.shuffle(batches, learn).shuffle(batches, rank)


def _listed_items(items: pa.Table) -> pa.Table:
    items = items.filter(keys.has_role(items, _HIDDEN_ROLES[keys.IS_QUERY]))
    return items.take(keys.id_order(items))
