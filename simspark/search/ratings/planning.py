"""Long input, from buckets of users to weighted blocks of items."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from simspark.search import csr, keys
from simspark.search.matrix import Index, Pieces
from simspark.search.measures import Sums
from simspark.search.options import SearchOptions
from simspark.search.planner import choose_plan
from simspark.search.plans import Plan
from simspark.search.ratings.histories import (
    Histories,
    RatingCounts,
)
from simspark.search.ratings.kernels.tables import MOST_LEVELS
from simspark.search.ratings.matrix import HALVES, UNITS, expand
from simspark.search.ratings.scorer import RatingsScorer, as_levels, distinct_halves
from simspark.search.ratings.weighting import Corpus, weigh_by_item, weigh_by_user
from simspark.search.searching import CONSTANT, NO_SHARED_USER, TOO_FEW_USERS, Planned, Prepared, workload_of
from simspark.search.tile import Block
from simspark.search.workload import Cluster, Size
from simspark.spark.chunks import Chunk

_USER_BYTES = 64


def plan_ratings(histories: Histories, options: SearchOptions, cluster: Cluster) -> Planned:
    census = histories.census
    size, kernel = _size(census, options)
    scorer = replace(RatingsScorer.of(options, None), kernel=kernel)
    workload = workload_of(options, scorer, size, size, float(census.work.sum()), census.items**2)
    workload = replace(
        workload,
        task_bytes=census.users.total() * _USER_BYTES,
        tied_pairs=census.tied_pairs,
        read_seconds=histories.read_seconds,
    )
    plan = choose_plan(workload, cluster)
    return Planned(plan, partial(_prepared, histories, options.without_tables(), plan))


def _prepared(histories: Histories, options: SearchOptions, plan: Plan) -> Prepared:
    census, users = histories.census, histories.census.users
    scorer = RatingsScorer.of(options, None)
    relevels = _only_order_counts(options) and not (
        census.unit == UNITS[HALVES] and options.weighting == "none"
    )

    def by_user(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for bucket, number, _ in chunks:
            yield Chunk(replace(bucket.block, rows=weigh_by_user(bucket.block.rows, options)), order=number)

    def by_item(block: Block, corpus: Corpus) -> Block:
        return replace(block, rows=weigh_by_item(block, options, users, corpus))

    def assemble(pieces: list[Block]) -> tuple[Block, object]:
        block = _with_unlisted_reasons(scorer.join(pieces), options)
        block = replace(block, rows=as_levels(block.rows)) if relevels else block
        corpus = Corpus.of(block) if options.weighs_by_corpus else Corpus()
        note = len(block), distinct_halves(block.rows.matrix.data), corpus
        return block if options.weighs_by_corpus else by_item(block, corpus), note

    source = Pieces(histories.parts.map(by_user), assemble)
    index = Index.build(plan, source, source)
    sizes, halves, corpora = zip(*index.queries.notes, strict=True)
    if options.weighs_by_corpus:  # which is known only now
        corpus = sum(corpora, Corpus())
        weighted = index.queries.changed(lambda block: by_item(block, corpus), plan.cluster)
        index = Index(plan, weighted, weighted)
    levels = None if None in halves else frozenset().union(*halves)
    return Prepared(index, RatingsScorer.of(options, levels), histories.counts + Counter(items=sum(sizes)))


def _only_order_counts(options: SearchOptions) -> bool:
    by_ranks = options.skips_missing and options.chosen.sums in (Sums.RANKED, Sums.SIGNS)
    return by_ranks and not options.weighs_by_corpus


def _size(census: RatingCounts, options: SearchOptions) -> tuple[Size, object]:
    """The size as queries or as candidates, and the kernel that the values are likely to get."""
    measure, ratings, work = options.chosen, float(census.ratings.sum()), census.work.sum()
    corated = options.skips_missing and measure.sums != Sums.PRODUCTS
    tabled = corated and census.unit == UNITS[HALVES] and options.weighting == "none"
    tabled |= _only_order_counts(options) and census.levels <= MOST_LEVELS
    plain = not (options.skips_missing or measure.is_correlation or measure.shared_among_items)
    unchanged = census.unit > 0 and options.weighting == "none"
    whole = plain and (unchanged or measure.sets or options.weighting == "binary")
    sent = ratings * (3 if whole or tabled else 10) + census.items * 32
    held = ratings * (12 if whole else 20 if tabled else 32 + 8 * corated)
    held += census.items * (150 + 2 * MOST_LEVELS**2 * tabled)
    kernel = "tables" if tabled else measure.sums if corated else "whole" if whole else "floats"
    loads = census.work / work + census.ratings / ratings
    return Size(census.items, sent, held, loads), kernel


def _with_unlisted_reasons(block: Block, options: SearchOptions) -> Block:
    ratings, measure = block.rows, options.chosen
    constant = np.zeros(len(block), bool)
    if (options.skips_missing and measure.sums != Sums.PRODUCTS) or measure.centered_by == "item":
        values, firsts = expand(ratings.matrix.data), ratings.matrix.indptr[:-1]
        constant = np.minimum.reduceat(values, firsts) == np.maximum.reduceat(values, firsts)
    alone = csr.row_steps(ratings.matrix, ratings.user_items) == ratings.counts
    codes = np.select([ratings.counts < options.min_support, alone, constant], [0, 1, 2], -1).astype(np.int8)
    reasons = pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=codes < 0), [TOO_FEW_USERS, NO_SHARED_USER, CONSTANT]
    )
    return replace(block, items=block.items.append_column(keys.UNLISTED, reasons))
