"""Long input, gathered by user: the first shuffle, shared by neighbors, recommend and evaluate.

Rows cross into Python and become `Events`. A small input is then held on the driver. A large one is
shuffled into buckets of users, and only notes of a fixed size come back.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from simspark.errors import InputError
from simspark.numerics.cells import is_text, to_numbers
from simspark.numerics.times import TimeColumn, to_seconds
from simspark.search import keys
from simspark.search.csr import row_steps
from simspark.search.event_options import EventOptions
from simspark.search.keyed import (
    KeyColumns,
    check_key_type,
    is_present,
    leave_out,
    present_keys,
    refuse_empty,
)
from simspark.search.matrix import read_pieces
from simspark.search.ratings.events import EventBuffer, EventRules, Events, UserBucket, merge_events
from simspark.search.ratings.matrix import UNITS, expand
from simspark.search.workload import BUCKETS, Cluster
from simspark.spark.chunks import Chunk, Chunks, LocalChunks, Notes, V, note
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table
from simspark.spark.times import around, time_column
from simspark.storage.read.doubtful_ids import doubtful_ids, refuse_damaged_ids

log = logging.getLogger(__name__)

# Bytes for one rating: as sent (twice this at worst, which the driver's limit allows for); in a task that
# holds them all; while merged.
_SENT_BYTES, _HELD_BYTES, _MERGING_BYTES = 15, 48, 100
_MOST_BUFFERED = 1 << 30  # so that the ids of one `Events` fit one Arrow array
_SKETCH, _HEAVIEST = 2048, 100
_MOST_ACTIONS = 20

Newest = Mapping[object, float]  # the time of each group's latest event


@dataclass
class RatingCounts:
    """What the planner needs to know about the ratings. Those of separate users add up."""

    counts: Counter[str] = field(default_factory=Counter)
    users: Counter[object] = field(default_factory=Counter)  # by group
    ratings: np.ndarray = field(default_factory=lambda: np.zeros(BUCKETS))  # by bucket of items
    work: np.ndarray = field(default_factory=lambda: np.zeros(BUCKETS))
    lowest_hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    heaviest: np.ndarray = field(default_factory=lambda: np.empty(0))  # the largest users' item counts
    unit: float = 1.0  # of compact values; 0 where some are not
    levels: int = 0  # the distinct values of the most rated item, roughly
    not_positive: int = 0  # how many values are 0 or less

    @classmethod
    def of(cls, merged: UserBucket) -> "RatingCounts":
        items, ratings = merged.block.items, merged.block.rows
        if not items.num_rows:  # a sample may leave a bucket empty
            return cls(merged.counts)
        bucket, first = keys.buckets(items, BUCKETS), ratings.counts.argmax()
        (start, stop), data = ratings.matrix.indptr[first : first + 2], ratings.matrix.data
        return cls(
            merged.counts,
            keys.group_sizes(merged.users),
            np.bincount(bucket, ratings.counts, BUCKETS),
            np.bincount(bucket, row_steps(ratings.matrix, ratings.user_items), BUCKETS),
            np.sort(keys.key_hashes(items))[:_SKETCH],
            np.sort(ratings.user_items)[-_HEAVIEST:] * 1.0,
            UNITS.get(ratings.matrix.data.dtype, 0.0),
            len(np.unique(expand(ratings.matrix.data[start:stop][:_SKETCH]))),
            int(np.count_nonzero((data.view(np.int8) if data.dtype in UNITS else data) <= 0)),
        )

    def __add__(self, other: "RatingCounts") -> "RatingCounts":
        return RatingCounts(
            self.counts + other.counts,
            self.users + other.users,
            self.ratings + other.ratings,
            self.work + other.work,
            np.union1d(self.lowest_hashes, other.lowest_hashes)[:_SKETCH],
            np.sort(np.concatenate([self.heaviest, other.heaviest]))[-_HEAVIEST:],
            min(self.unit, other.unit),
            max(self.levels, other.levels),
            self.not_positive + other.not_positive,
        )

    @property
    def tied_pairs(self) -> float:
        """Roughly. A heavy user alone links them, and items with few ratings have few distinct norms."""
        return float(min(np.square(self.heaviest).sum(), self.items**2) * self.items / self.ratings.sum())

    @property
    def items(self) -> int:
        """Exact for a few, else within a few per cent."""
        if len(self.lowest_hashes) < _SKETCH:
            return len(self.lowest_hashes)
        return int((_SKETCH - 1) * 2.0**64 / float(self.lowest_hashes[-1]))


@dataclass(frozen=True)
class Histories:
    """The ratings in buckets of whole users, each under its number."""

    parts: Chunks[UserBucket]
    census: RatingCounts
    counts: Counter[str]
    read_seconds: float = 0.0  # estimated, for one core

    def changed(
        self, change: Callable[[UserBucket], tuple[UserBucket, V]], cluster: Cluster
    ) -> tuple["Histories", list[V]]:
        """New histories, and the small thing that the change set aside in each bucket."""

        def step(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
            for chunk in chunks:
                merged, aside = change(chunk.value)
                yield from (Chunk(merged, chunk.key), note((RatingCounts.of(merged), aside)))

        parts, notes = self.parts.map(step).compute(cluster.cleanup)
        censuses, asides = zip(*notes, strict=True)
        return Histories(parts, sum(censuses, RatingCounts()), self.counts), list(asides)


@dataclass(frozen=True)
class EventColumns:
    items: KeyColumns
    over: str
    value: str | None = None
    time: str | None = None

    def scan(self, table: Table) -> Scan:
        check_key_type(table, self.over)
        return Scan(table, [*self.items.names.values(), self.over, *filter(None, (self.value, self.time))])


def read_histories(table: Table, columns: EventColumns, rules: EventRules, cluster: Cluster) -> Histories:
    def merge(batches: Sequence[Events], newest: Newest, bucket: int) -> tuple[UserBucket, RatingCounts]:
        merged = merge_events(batches, rules, newest, bucket)
        return merged, RatingCounts.of(merged)

    parts, notes, counts, seconds = gather_by_user(table, columns, rules, cluster, merge)
    census = sum(notes, RatingCounts())
    del counts["usable"]
    counts.update(census.counts, users=census.users.total(), ratings=int(census.ratings.sum()))
    return Histories(parts, census, +counts, seconds)


def gather_by_user(
    table: Table,
    columns: EventColumns,
    rules: EventRules,
    cluster: Cluster,
    merge: Callable[[Sequence[Events], Newest, int], tuple[V, object]],
) -> tuple[Chunks[V], Notes, Counter[str], float]:
    """What `merge` makes of each bucket, its notes, the counts of rows, and one core's time for reading."""

    def fits(rows: int, size: float) -> bool:
        return cluster.allows_broadcast(size, rows * _HELD_BYTES)

    needs_unit = bool(rules.half_life or rules.span)
    time = time_column(table, columns.time, needs_unit) if columns.time else None
    scan = columns.scan(around(table, time, *rules.span) if time and rules.span and table.spark else table)
    rows, listed_rows = scan.most_rows, None if table.is_filtered else table.listed_rows
    is_small = rows is not None and fits(rows, rows * (_SENT_BYTES + 8 * bool(columns.time)))
    events, notes = read_pieces(
        scan, partial(_events, columns, time, rules, cluster.usable // 2), cluster, is_small
    )
    counts: Counter[str] = Counter()
    newest: dict[object, float] = {}
    for batch_counts, batch_newest in notes:
        counts.update(batch_counts)
        newest.update({name: max(at, newest.get(name, at)) for name, at in batch_newest.items()})
    usable, size = counts["usable"], counts.pop("bytes", 0)
    # A large input was only sampled when it was opened, and here all its ids were at hand.
    for side, name in (("items", columns.items.names[keys.ID]), ("users", columns.over)):
        if counts.pop(f"doubtful_{side}", 0):
            refuse_damaged_ids(scan.table, name, None)
    if rules.span and listed_rows:
        skipped = listed_rows - counts["input_rows"]
        counts.update(input_rows=skipped, rows_outside_window=skipped)
    if not usable and rules.span and (counts["rows_outside_window"] or not counts["input_rows"]):
        raise InputError(
            "No event is in the --window before --date, which is today unless you give it. "
            f"Check both against the column {columns.time!r}."
        )
    refuse_empty(counts, usable, "the input")
    events = events.collect() if fits(usable, size) else events
    buckets = (
        1 if isinstance(events, LocalChunks) else cluster.tasks_for(size, usable * _MERGING_BYTES + 2 * size)
    )

    def split(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        return (Chunk(part, bucket) for chunk in chunks for bucket, part in chunk.value.by_user(buckets))

    def merged(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        batches, (bucket, *_), _ = zip(*chunks, strict=True)
        part, remark = merge(batches, newest, bucket)
        del batches
        yield from (Chunk(part, bucket), note(remark))

    parts = (events if buckets == 1 else events.map(split)).shuffle(buckets, merged)
    return *parts.compute(cluster.cleanup), counts, usable * scan.row_seconds


def refuse_many_actions(count: int, column: str) -> None:
    if count > _MOST_ACTIONS:
        raise InputError(
            f"--action {column!r} has {count:,} different values or more, and {_MOST_ACTIONS} is the limit. "
            "Name a column with kinds of event, such as view, cart and buy, or merge its values with --sql."
        )


def _events(
    columns: EventColumns, time: TimeColumn | None, rules: EventRules, room: int, tables: Tables
) -> Iterator[Chunk[Events]]:
    """With a note of the counts and the newest times, for each `room` bytes of them."""
    while True:
        buffer, counts = EventBuffer(), Counter[str]()
        for rows in tables:
            counts.update(_add_usable(buffer, columns, time, rules, rows))
            if buffer.nbytes >= min(room, _MOST_BUFFERED):
                break
        if not counts:
            return
        newest = {}
        if buffer.rows:
            events = buffer.events()
            counts.update(usable=buffer.rows, bytes=events.nbytes)
            for side, table in (("items", events.items), ("users", events.users)):
                counts[f"doubtful_{side}"] = is_text(table[keys.ID]) and bool(doubtful_ids(table[keys.ID]))
            newest = events.newest() if rules.half_life else {}
            del buffer
            yield Chunk(events)
        yield note((counts, newest))


def _add_usable(
    buffer: EventBuffer, columns: EventColumns, time: TimeColumn | None, rules: EventRules, rows: pa.Table
) -> Counter[str]:
    items = columns.items.of(rows)
    users = (
        keys.item_keys(items)
        .drop_columns(keys.ID)
        .append_column(keys.ID, keys.normalized(rows[columns.over]))
    )
    values = to_numbers(rows[columns.value], columns.value) if columns.value else None
    times = to_seconds(rows[time.name], time) if time else None
    present = present_keys(items)
    conditions = {keys.ID: present.pop(keys.ID), "over": is_present(users[keys.ID]), **present}
    conditions |= {
        name: ~np.isnan(cells) for name, cells in (("value", values), ("time", times)) if cells is not None
    }
    if rules.keeps_missing_values:
        conditions.pop("value", None)
    if keys.ACTION in items.column_names:
        refuse_many_actions(len(items[keys.ACTION].unique().drop_null()), columns.items.names[keys.ACTION])
    if rules.span and times is not None:
        conditions["window"] = (rules.span[0] <= times) & (times < rules.span[1])
    if rules.only_positive and values is not None:
        conditions["positive"], values = values > 0, None
    kept, counts = leave_out(rows.num_rows, conditions)
    counts["ratings_not_positive"] = counts.pop("rows_without_positive", 0)
    counts["rows_outside_window"] = counts.pop("rows_without_window", 0)
    if kept is not None:
        items, users = items.take(kept), users.take(kept)
        values, times = (None if cells is None else cells[kept] for cells in (values, times))
    if items.num_rows:
        buffer.add(items, users, values, times)
    return counts


def advise_on_heavy_users(census: RatingCounts, options: EventOptions) -> None:
    """A user with n items makes n * n steps of work."""
    work, shares = census.work.sum(), np.cumsum(census.heaviest[::-1] ** 2)
    few = int(np.searchsorted(shares, work / 2)) + 1
    if not options.max_per_user and work > 1e6 and few <= min(len(shares), census.users.total() / 100):
        lightest = census.heaviest[-few]
        log.warning(
            "%s of %s values of %r, with %s items or more, make %.0f%% of the work. If they are robots, "
            "--max-per-user %d samples them down.",
            *(
                few,
                f"{census.users.total():,}",
                options.over,
                f"{lightest:,.0f}",
                100 * shares[few - 1] / work,
            ),
            max(2, 10 ** int(np.log10(lightest / 2))),
        )
