"""Each user's events in the order of time. A *source* is an item, or with --action an item and an action."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from simspark.numerics.hashing import scramble
from simspark.search import csr, keys
from simspark.search.csr import CSR
from simspark.search.ratings.events import EventRules, Events, UserBucket, merge_events
from simspark.search.ratings.matrix import Ratings, drop_unused_columns
from simspark.search.sequences.kernel import mark_returns, put_in_order
from simspark.search.tile import Block

MOST_REACH = 1000
ANY_ACTION = "event"  # the name of the only action, without --action


def actions_of(sources: pa.Table) -> tuple[np.ndarray, list[str]]:
    """Each source's action number, and the actions' names."""
    if keys.ACTION not in sources.column_names:
        return np.zeros(sources.num_rows, np.uint32), [ANY_ACTION]
    codes, names = keys.encode(sources.select([keys.ACTION]))
    return codes, names[0].to_pylist()


@dataclass(frozen=True)
class Sequences:
    """All the events of some users."""

    events: CSR  # a row for each user, with sources in order; `data` is True where a later time begins
    users: pa.Table
    sources: pa.Table
    predict: str | None  # the action of the *targets*, which are the events to predict
    has_times: bool
    times: np.ndarray | None = None  # only where the rules keep them

    @classmethod
    def of(cls, batches: Sequence[Events], rules: EventRules) -> "Sequences":
        """The batches hold whole users. Events with the same source and time become one."""
        users, rows = keys.unify([batch.users for batch in batches], keys.hash_order)
        sources, columns = keys.unify([batch.items for batch in batches], keys.id_order)
        has_times = batches[0].times is not None
        parts = [
            CSR(
                csr.starts_of(each.counts),
                each.item,
                np.zeros(len(each.item)) if each.times is None else each.times,
            )
            for each in batches
        ]
        events, opens = put_in_order(csr.join(parts, rows, columns), has_times)
        times = events.data if rules.keeps_times and has_times else None
        return cls(events._replace(data=opens), users, sources, rules.predict, has_times, times)

    @classmethod
    def of_ratings(cls, buckets: Sequence[UserBucket]) -> "Sequences":
        """From the time at which each user first had each item."""
        batches = []
        for bucket in buckets:
            assert bucket.times is not None
            rows = csr.transpose(bucket.block.rows.matrix._replace(data=bucket.times), bucket.users.num_rows)
            counts = np.diff(rows.indptr)
            batches.append(
                Events(bucket.block.items, bucket.users, counts, rows.indices, rows.data, rows.data)
            )
        return cls.of(batches, EventRules("", ""))

    @classmethod
    def join(cls, parts: Sequence["Sequences"]) -> "Sequences":
        """Parts with different users. Their times are not kept."""
        users, rows = keys.unify([part.users for part in parts], keys.hash_order)
        sources, columns = keys.unify([part.sources for part in parts], keys.id_order)
        events = csr.join([part.events for part in parts], rows, columns)
        return replace(parts[0], events=events, users=users, sources=sources, times=None)

    def __len__(self) -> int:
        return len(self.events.indices)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.events.indptr)

    @property
    def user_of(self) -> np.ndarray:
        """Of each event."""
        return np.repeat(np.arange(self.users.num_rows), self.lengths)

    @property
    def step_starts(self) -> np.ndarray:
        return np.append(np.flatnonzero(self.events.data), len(self))

    @property
    def is_target(self) -> np.ndarray:
        """Of each source."""
        return keys.has_action(self.sources, self.predict)

    @cached_property
    def marks(self) -> np.ndarray:
        item_of, _ = keys.encode(keys.item_keys(self.sources))
        return mark_returns(self.events, item_of, self.is_target, self.has_times)

    def only(self, kept: np.ndarray) -> "Sequences":
        """These events, with just their users and sources."""
        opens = np.diff(np.cumsum(self.events.data)[kept], prepend=0) > 0
        lengths = np.diff(csr.starts_of(kept)[self.events.indptr])
        rest = CSR(csr.starts_of(lengths[lengths > 0]), self.events.indices[kept], opens)
        events, used = drop_unused_columns(rest, self.sources.num_rows)
        users, times = self.users.filter(lengths > 0), None if self.times is None else self.times[kept]
        return replace(self, events=events, users=users, sources=self.sources.take(used), times=times)

    def of_users(self, kept: np.ndarray) -> "Sequences":
        """Their times are not kept."""
        events, used = drop_unused_columns(
            csr.take_rows(self.events, np.flatnonzero(kept)), self.sources.num_rows
        )
        return replace(
            self, events=events, users=self.users.filter(kept), sources=self.sources.take(used), times=None
        )

    def by_source(self, bucket: int = 0) -> Block[Ratings]:
        """A row for each source. Its columns are steps, which `users` places and `user_items` sizes."""
        starts = self.step_starts
        steps = np.diff(np.searchsorted(starts, self.events.indptr))
        firsts = starts[:-1] + np.repeat(np.arange(len(steps)) * MOST_REACH + (bucket << 46), steps)
        sizes = np.minimum(np.diff(starts), MOST_REACH + 2).astype(np.uint16)
        matrix = csr.transpose(CSR(starts, self.events.indices, self.marks), self.sources.num_rows)
        return Block(self.sources, Ratings(matrix, firsts, sizes))

    def as_ratings(self, bucket: int = 0) -> UserBucket:
        """The targets as a bag of pairs, for the other measures."""
        targets = self.only(self.is_target[self.events.indices])
        rows, items = targets.events.indices, keys.item_keys(targets.sources)
        events = Events.of(items.take(rows), targets.users.take(targets.user_of), None, None)
        return merge_events([events], EventRules(keys.ID, "over", "max"), {}, bucket)

    def last_targets(self, share: float, seed: int) -> np.ndarray:
        """The events to hold out: that share of each user's targets, and one at least.

        With times they are the last, and take with them all that is no earlier. Without, they are drawn.
        """
        user, targets = self.user_of, np.flatnonzero(self.is_target[self.events.indices])
        if not self.has_times:
            draws = keys.id_hashes(self.sources, seed + 1)[self.events.indices[targets]]
            draws += keys.id_hashes(self.users, seed + 2)[user[targets]]
            draws += (targets - self.events.indptr[user[targets]]).astype(np.uint64)
            targets = targets[np.lexsort((scramble(draws), user[targets]))]
        counts = np.bincount(user[targets], minlength=self.users.num_rows)
        to_end = np.cumsum(counts)[user[targets]] - np.arange(len(targets))
        taken = targets[to_end <= np.maximum(1, np.rint(share * counts))[user[targets]]]
        if not self.has_times:
            return np.bincount(taken, minlength=len(self)) > 0
        steps, cuts = np.cumsum(self.events.data), np.full(len(counts), len(self) + 1)
        np.minimum.at(cuts, user[taken], steps[taken])
        return steps >= cuts[user]

    def can_test(self, hidden: np.ndarray) -> np.ndarray:
        """The users with a hidden target, and some event that is not hidden."""
        user, size = self.user_of, self.users.num_rows
        answers = np.bincount(user[hidden & self.is_target[self.events.indices]], minlength=size)
        return (answers > 0) & (np.bincount(user[~hidden], minlength=size) > 0)

    def targets(self, among: np.ndarray) -> pa.Table:
        """`over` and `id`, for each of these events that is a target."""
        kept = among & self.is_target[self.events.indices]
        over, ids = self.users[keys.ID], self.sources[keys.ID]
        return pa.table({"over": over.take(self.user_of[kept]), "id": ids.take(self.events.indices[kept])})
