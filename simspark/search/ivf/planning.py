"""`--recall`: tune on one sample of exact lists, search, and measure the table on another."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from simspark.errors import TooLargeError
from simspark.search import keys
from simspark.search.csr import row_peaks
from simspark.search.ivf.plan import Probing, held_for_row
from simspark.search.ivf.prober import Prober, merge_any
from simspark.search.ivf.recall import Recall, fewest_probes, hits_of, sample_size
from simspark.search.ivf.regions import Space, joined
from simspark.search.ivf.sampling import (
    AS_QUICK,
    MOST_SHARE,
    PAIR_STEPS,
    ROW_PAIRS,
    Draw,
    Note,
    SearchExactly,
    Survey,
    noted,
)
from simspark.search.lists import Lists
from simspark.search.matrix import BlockMatrix, Index, Pieces, Searched
from simspark.search.options import SearchOptions
from simspark.search.planner import MOST_BLOCKS, choose_plan
from simspark.search.ratings.weighting import is_extreme
from simspark.search.tile import Block
from simspark.search.tiling import Search
from simspark.search.vectors.scorer import VectorScorer
from simspark.search.workload import Cluster, Size, Workload
from simspark.spark.chunks import Chunk, Chunks

log = logging.getLogger(__name__)

_LEAST_STEPS = 1e11  # an exact search of fewer takes seconds
_REGION_NUMBERS = 32e6  # so many in one region, which a task holds whole, are never too many
_LARGEST_REGION = 10  # times the mean
_TUNED_PER_LIST = 10
_NO_STRUCTURE = "these vectors have too little structure to reach that recall with much less work"
_TOO_FEW = "too few items have neighbours to measure the recall on a sample"


def plan_ivf(
    sources: list[Pieces], scorer: VectorScorer, workload: Workload, options: SearchOptions, cluster: Cluster
) -> "IvfIndex | str":
    """An index that is tuned to meet `options.recall`, or else the reason to search exactly."""
    try:
        if options.recall == 1:
            raise SearchExactly("that allows no miss")
        if not scorer.source.is_dense:
            raise SearchExactly("the vectors are sparse")
        _check_size(workload, scorer.width, options)
        both = (keys.IS_QUERY, keys.IS_CANDIDATE)
        roles = [both] if len(sources) == 1 else [both[:1], both[1:]]
        sides = zip(sources, (workload.queries, workload.candidates), roles, strict=False)
        matrices = [_build(*side, options.k, cluster) for side in sides]

        def exact() -> Index:
            return Index.build(choose_plan(workload, cluster), sources[0], sources[-1])

        return tuned_index(matrices, scorer, exact, workload, options, cluster)
    except SearchExactly as reason:
        return str(reason)


def exact_recall(target: float, reason: str) -> dict[str, object]:
    """The manifest's section on a search that was exact after all."""
    summary = f"The table is exact despite --recall {target:g}, because {reason}."
    return {"target": target, "exact": True, "measured": 1.0, "interval": [1.0, 1.0], "summary": summary}


@dataclass(frozen=True)
class IvfIndex(Index):
    plan: Probing
    target: float
    checking: Lists  # exact lists that the tuning has not seen
    plan_for: Callable[[int], Probing]  # so many probes
    exact: Callable[[], Index]

    def search(self, search: Search) -> Searched:
        """Probe more regions until the measured recall meets the target."""
        plan = self.plan
        try:
            while True:
                found = Index(plan, self.queries, self.candidates).search(search)
                recall = _measured(found.lists, self.checking)
                low, high = recall.interval()
                said = f"{recall.share:.3f} (95% interval {low:.3f} to {high:.3f})"
                if low >= self.target:
                    break
                if plan.probes >= np.diff(plan.prober.regions.starts).max() or recall.share == 1:
                    raise SearchExactly(_TOO_FEW)
                log.info(
                    "%d probes gave a recall of %s, so the search runs again with more.", plan.probes, said
                )
                plan = self.plan_for(math.ceil(1.6 * plan.probes))
        except SearchExactly as reason:
            return replace(
                self.exact().search(search), details={"recall": exact_recall(self.target, str(reason))}
            )
        summary = (
            f"The table is approximate: its recall is {said}, measured on the exact lists of "
            f"{recall.queries:,} items. The listed scores are exact."
        )
        section = {"target": self.target, "exact": False, "measured": recall.share, "interval": [low, high]}
        return replace(found, details={"recall": section | {"summary": summary}})


def _check_size(workload: Workload, width: int, options: SearchOptions) -> None:
    """Before any block is built, and so from the most pairs that there may be."""
    pairs = workload.work / width
    for ids, side in ((options.queries, workload.queries), (options.candidates, workload.candidates)):
        if ids is not None and options.group is None:
            pairs *= min(1, ids.df.count() / side.items)
    rows = max(workload.queries.items, workload.candidates.items)
    if pairs * (width + PAIR_STEPS) < _LEAST_STEPS or rows * ROW_PAIRS > MOST_SHARE * pairs:
        raise SearchExactly(AS_QUICK)


def _build(source: Pieces, size: Size, roles: tuple[str, ...], k: int, cluster: Cluster) -> BlockMatrix:
    assemble = source.assemble

    def compact(pieces: list[Block]) -> tuple[Block, Note]:
        block, counts = assemble(pieces)
        extreme = is_extreme(row_peaks(block.rows.matrix.indptr, block.rows.matrix.data)).any()
        return noted(block.items, block.rows.array, roles, k, counts, bool(extreme))

    count = math.ceil(size.items / cluster.block_items) if cluster.block_items else 0
    count = min(MOST_BLOCKS, count or cluster.tasks_for(size.sent, size.held))
    return BlockMatrix.build(Pieces(source.parts, compact), size, count, cluster)


def tuned_index(
    matrices: list[BlockMatrix],
    scorer: VectorScorer,
    exact: Callable[[], Index],
    workload: Workload,
    options: SearchOptions,
    cluster: Cluster,
) -> IvfIndex:
    """From the blocks of the input, or of it and --against, with the notes of `noted`."""
    target, notes = options.recall, [each for matrix in matrices for each in matrix.notes]
    assert target is not None
    if any(each.is_extreme for each in notes):
        raise SearchExactly("the vectors hold values of extreme size")
    survey = Survey.of(notes, scorer.width, options.k, sample_size(target, options.k), workload.symmetric)
    survey.check_cost(0, AS_QUICK)
    training, tested = _samples(survey, matrices, options.seed)
    space = Space.around(scorer, training.rows, max(each.longest for each in notes))
    regions, distinct, loads = survey.regions_from(training, space, options.seed)
    _check_regions(distinct, scorer.width, cluster)
    least = -np.inf if options.min_score is None else options.min_score
    prober = Prober(space, regions, options.k, least, workload.symmetric and space.is_symmetric)
    tuning, checking = _exact_lists(prober, tested, matrices[-1].blocks, len(matrices) == 1, options.seed)
    if (probes := fewest_probes(tuning, target)) is None:
        raise SearchExactly(_TOO_FEW)
    row_bytes = training.rows.values[0].nbytes

    def plan_for(probes: int) -> Probing:
        probed = prober.routed(tested, probes).rows.probes
        pairs = distinct[probed[probed >= 0]].sum() / len(tested) * survey.queries.sum()
        survey.check_cost(pairs, _NO_STRUCTURE)
        return Probing.of(workload, cluster, prober, loads, probed, pairs, row_bytes)

    blocks = [BlockMatrix(matrix.blocks, [each.counts for each in matrix.notes]) for matrix in matrices]
    return IvfIndex(plan_for(max(2, probes)), blocks[0], blocks[-1], target, checking, plan_for, exact)


def _check_regions(sizes: np.ndarray, width: int, cluster: Cluster) -> None:
    if sizes.max() * width <= _REGION_NUMBERS:
        return
    if sizes.max() > _LARGEST_REGION * sizes.mean():
        raise SearchExactly("too many vectors are nearly the same")
    # An exact search of so many rows would never end, and --memory must not change the table.
    if (lacking := sizes.max() * held_for_row(4 * width, 0, 0) - cluster.usable) > 0:
        raise TooLargeError(
            f"--recall must hold about {sizes.max():,.0f} vectors in one task. "
            f"Raise --memory to {math.ceil((cluster.memory + lacking) / 2**30)}g or more."
        )


def _samples(survey: Survey, matrices: list[BlockMatrix], seed: int) -> Iterator[Block]:
    """The candidates to train on, and then the queries to test with."""

    def sampled(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        return (Chunk(*each) for chunk in chunks for each in survey.samples(chunk.value, seed))

    chunks = [each for matrix in matrices for each in matrix.blocks.map(sampled).collect().chunks]
    for draw in (Draw.TRAINING, Draw.TESTING):
        yield joined([each.value for each in chunks if each.key == draw])


def _exact_lists(prober: Prober, queries: Block, blocks: Chunks, one_table: bool, seed: int) -> list[Lists]:
    """Of the queries to tune on, with the probes that their neighbours take, and of the others."""
    space, regions = prober.space, prober.regions
    is_tuning = Draw.HALVING.of(queries.items, seed) < 1 / 3

    def search(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        asking, groups = space.points(queries.rows, as_queries=True), regions.group_numbers(queries.items)
        own_homes = regions.nearest(asking, groups, 1, is_tuning)[:, 0]
        for block, *_ in chunks:
            lists = prober.exactly(queries, block, one_table)
            entries, rows = lists.found.entries, lists.query_rows
            draws = Draw.THINNING.of(block.items.take(entries["neighbor"]), seed)
            chosen = np.flatnonzero(is_tuning[rows] & (draws < _TUNED_PER_LIST / prober.k))
            rows, neighbors = rows[chosen], space.points(block.rows.take(entries["neighbor"][chosen]))
            back, homes = regions.places(neighbors, groups[rows], own_homes[rows])
            forth, _ = regions.places(asking.take(rows), groups[rows], homes)
            entries["support"][chosen] = 1 + (np.minimum(forth, back) if prober.mirrored else forth)
            yield from (Chunk(lists.take(np.flatnonzero(is_tuning == half)), half) for half in (0, 1))

    def merge(parts: Iterator[Chunk]) -> Iterator[Chunk]:
        first = next(parts)
        yield Chunk(merge_any((each.value for each in chain([first], parts)), prober.k), first.key)

    merged = blocks.map(search).shuffle(1, merge).collect().chunks
    return [chunk.value for chunk in sorted(merged, key=lambda chunk: -chunk.key)]


def _measured(table: Chunks, exact: Lists) -> Recall:
    def count(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        yield Chunk(sum((hits_of(exact, chunk.value) for chunk in chunks), np.zeros_like(exact.sizes)))

    return Recall.of(np.sum(table.map(count).values(), axis=0), exact.sizes)
