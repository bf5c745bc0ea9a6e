"""`next`, from buckets of sequences to blocks of sources."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from simspark.search import keys
from simspark.search.matrix import Index, Pieces
from simspark.search.options import SearchOptions
from simspark.search.planner import choose_plan
from simspark.search.searching import Planned, Prepared, workload_of
from simspark.search.sequences.log import EventLog
from simspark.search.sequences.recipe import METADATA_KEY, Recipe
from simspark.search.sequences.scorer import NextScorer, Sources
from simspark.search.tile import Block
from simspark.search.workload import Cluster, Size
from simspark.spark.chunks import Chunk

# On the way and in a task.
_EVENT_BYTES, _SOURCE_BYTES = (7, 30), (48, 200)


def plan_next(log: EventLog, recipe: Recipe, options: SearchOptions, cluster: Cluster) -> Planned:
    census, predict, usual = log.census, log.predict, log.census.return_rates
    events, sources = census.events.total(), census.sources.items
    sent, held = (
        events * each + sources * more for each, more in zip(_EVENT_BYTES, _SOURCE_BYTES, strict=True)
    )
    size = Size(sources, sent, held, census.sources.ratings)
    scorer = NextScorer(recipe.transitions, options.min_support)
    work = events + census.pairs(recipe.transitions.reach) * census.events[log.target] / events
    workload = workload_of(options, scorer, size, size, work, sources**2)
    plan = choose_plan(replace(workload, symmetric=False, read_seconds=log.read_seconds), cluster)

    def by_source(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        return (Chunk(part.by_source(number), order=number) for part, number, _ in chunks)

    def assemble(pieces: list[Block]) -> tuple[Block, int]:
        block = Sources.block(pieces, usual)
        _, items = keys.encode(keys.item_keys(block.items))
        return with_targets_as_candidates(block, predict), items.num_rows

    def prepare() -> Prepared:
        pieces = Pieces(log.parts.map(by_source), assemble)
        index = Index.build(plan, pieces, pieces)
        left_out = census.events_without_pairs(recipe.transitions.reach)
        counts = log.counts + Counter(items=sum(index.queries.notes), events_in_large_steps=left_out)
        return Prepared(index, scorer, counts, score_metadata={METADATA_KEY: recipe.model_dump_json()})

    return Planned(plan, prepare)


def with_targets_as_candidates(block: Block, predict: str | None) -> Block:
    if predict is None:
        return block
    items = block.items.select([name for name in block.items.column_names if name != keys.IS_CANDIDATE])
    is_candidate = keys.has_role(block.items, keys.IS_CANDIDATE) & keys.has_action(items, predict)
    return replace(block, items=items.append_column(keys.IS_CANDIDATE, pa.array(is_candidate)))
