"""The whole input as sequences, in buckets of users, with the counts that planning and learning need."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from simspark.errors import InputError, did_you_mean
from simspark.names import listed
from simspark.search import csr, keys
from simspark.search.ratings.events import EventRules, Events
from simspark.search.ratings.histories import (
    EventColumns,
    Histories,
    RatingCounts,
    gather_by_user,
    refuse_many_actions,
)
from simspark.search.sequences.events import ANY_ACTION, MOST_REACH, Sequences, actions_of
from simspark.search.sequences.kernel import FIRST, RETURNED
from simspark.search.workload import BUCKETS, Cluster
from simspark.spark.chunks import Chunk, Chunks, LocalChunks, note
from simspark.spark.table import Table

_LEAST_REACH, _SHARE_IN_REACH = 20, 0.99
_SIZES = MOST_REACH + 3  # the last stands for all that are out of any reach
_LONGEST_SAMPLED = 5000  # events of one user


@dataclass(frozen=True)
class Census:
    """Those of separate users add up."""

    sources: RatingCounts = field(default_factory=RatingCounts)  # with events as its ratings
    events: Counter[str] = field(default_factory=Counter)  # these three by action
    firsts: Counter[str] = field(default_factory=Counter)  # pairs of a user and a source
    returns: Counter[str] = field(default_factory=Counter)  # those that a target with the same item follows
    # The events of the steps, and of the users, with each number of events.
    by_step_size: np.ndarray = field(default_factory=lambda: np.zeros(_SIZES))
    by_length: np.ndarray = field(default_factory=lambda: np.zeros(_SIZES))

    @classmethod
    def of(cls, part: Sequences) -> "Census":
        sources, (codes, names) = part.events.indices, actions_of(part.sources)

        def events_of(some: np.ndarray) -> np.ndarray:
            return csr.count_values(some, len(codes))

        def by_action(counts: np.ndarray) -> Counter[str]:
            return Counter(dict(zip(names, map(int, np.bincount(codes, counts)), strict=True)))

        def by_size(sizes: np.ndarray) -> np.ndarray:
            events = csr.count_values(np.minimum(sizes, _SIZES - 1), _SIZES) * np.arange(_SIZES)
            events[-1] = len(part) - events[:-1].sum()
            return events

        events = events_of(sources)
        loads = np.bincount(keys.buckets(part.sources, BUCKETS), events, BUCKETS)
        hashes = RatingCounts(lowest_hashes=np.sort(keys.key_hashes(part.sources)))
        return cls(
            RatingCounts(users=keys.group_sizes(part.users), ratings=loads) + hashes,
            by_action(events),
            by_action(events_of(sources[part.marks >= FIRST])),
            by_action(events_of(sources[part.marks >= RETURNED])),
            by_size(np.diff(part.step_starts)),
            by_size(part.lengths),
        )

    def __add__(self, other: "Census") -> "Census":
        return Census(*(own + vars(other)[name] for name, own in vars(self).items()))

    @property
    def return_rates(self) -> dict[str, float]:
        """For each action, how often a target with the same item follows."""
        return {name: (self.returns[name] + 1) / (count + 2) for name, count in sorted(self.firsts.items())}

    def reach(self, has_times: bool = True) -> int:
        """How many events apart a pair may be: enough for all but the largest steps."""
        if not has_times:
            return MOST_REACH
        events = np.cumsum(self.by_step_size[: MOST_REACH + 1])
        return max(_LEAST_REACH, int(np.searchsorted(events, _SHARE_IN_REACH * events[-1])))

    def pairs(self, reach: int) -> float:
        """Of events within reach of one another, roughly."""
        return float(self.by_length @ np.minimum(np.arange(_SIZES), 2 * reach))

    def events_without_pairs(self, reach: int) -> int:
        """Those of a step with n events lie n - 1 apart."""
        return int(self.by_step_size[reach + 2 :].sum())


@dataclass(frozen=True)
class EventLog:
    parts: Chunks[Sequences]  # each under the number of its bucket
    census: Census
    counts: Counter[str]
    predict: str | None
    has_times: bool
    read_seconds: float = 0.0

    @classmethod
    def read(
        cls,
        table: Table,
        columns: EventColumns,
        rules: EventRules,
        cluster: Cluster,
        needs_targets: bool = True,
    ) -> "EventLog":
        def merge(batches: Sequence[Events], *_: object) -> tuple[Sequences, Census]:
            part = Sequences.of(batches, rules)
            return part, Census.of(part)

        parts, notes, counts, seconds = gather_by_user(table, columns, rules, cluster, merge)
        census = sum(notes, Census())
        if rules.predict is not None and needs_targets:
            _check_actions(census.events, columns.items.names[keys.ACTION], rules.predict)
        events, merged = census.events.total(), counts.pop("usable") - census.events.total()
        counts.update(users=census.sources.users.total(), ratings=events, events_merged=merged)
        return cls(parts, census, +counts, rules.predict, columns.time is not None, seconds)

    @classmethod
    def of(cls, part: Sequences) -> "EventLog":
        """In this process."""
        return cls(LocalChunks([Chunk(part)]), Census.of(part), Counter(), part.predict, part.has_times)

    @property
    def target(self) -> str:
        return ANY_ACTION if self.predict is None else self.predict

    def changed(self, change: Callable[[Sequences], Sequences], cluster: Cluster) -> "EventLog":
        def step(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for chunk in chunks:
                if len(part := change(chunk.value)):
                    yield from (Chunk(part, chunk.key), note(Census.of(part)))

        parts, notes = self.parts.map(step).compute(cluster.cleanup)
        return replace(self, parts=parts, census=sum(notes, Census()))

    def sample(self, events: int, seed: int) -> Sequences | None:
        """Whole users with about so many events, on the driver. No plan changes them."""
        share = events / self.census.events.total()

        def of_sample(part: Sequences) -> Sequences:
            is_drawn = keys.id_hashes(part.users, seed) < share * 2.0**64
            return part.of_users(is_drawn & (part.lengths <= _LONGEST_SAMPLED))

        parts = [part for part in self.parts.map_values(of_sample).values() if len(part)]
        return Sequences.join(parts) if parts else None

    def as_histories(self, cluster: Cluster) -> Histories:
        def step(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for part, number, _ in chunks:
                if part.is_target.any():
                    bucket = part.as_ratings(number)
                    yield from (Chunk(bucket, number), note(RatingCounts.of(bucket)))

        parts, notes = self.parts.map(step).compute(cluster.cleanup)
        return Histories(parts, sum(notes, RatingCounts()), self.counts)


def _check_actions(events: Mapping[str, int], column: str, predict: str) -> None:
    refuse_many_actions(len(events), column)
    if predict not in events:
        raise InputError(
            f"--predict {predict!r} never occurs in the column {column!r}, whose actions are "
            f"{listed(map(repr, sorted(events)))}.{did_you_mean(predict, events)}"
        )
