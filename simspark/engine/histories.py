"""Long input, gathered by user: the first shuffle, shared by neighbors, recommend and evaluate.

Rows cross into Python once and become `Events`. A small input is then held on the driver. A large one is
shuffled into buckets of users, and only notes of a fixed size come back.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from simspark.cells import to_numbers, to_seconds
from simspark.engine.keyed import Keyed, check_key_type, is_present, leave_out, refuse_empty
from simspark.engine.plan import BUCKETS, Budget
from simspark.kernels.layout import met_entries
from simspark.options.events import EventOptions
from simspark.scoring import keys
from simspark.scoring.events import EventRules, Events, Merged, merge_events
from simspark.spark.packed import NOTE, Packed, Parcel, Parts, gather_scan
from simspark.spark.scan import Scan, Tables

log = logging.getLogger(__name__)

# Bytes for one rating: as sent (twice this at worst, which the driver's limit allows for); in a task that
# holds them all; while merged.
_SENT_BYTES, _HELD_BYTES, _MERGING_BYTES = 15, 48, 100
_SKETCH, _HEAVIEST = 2048, 100


@dataclass
class Census:
    """What the planner needs to know about the ratings. Those of separate users add up."""

    counts: Counter[str] = field(default_factory=Counter)
    users: Counter[object] = field(default_factory=Counter)  # by group
    ratings: np.ndarray = field(default_factory=lambda: np.zeros(BUCKETS))  # by bucket of items
    work: np.ndarray = field(default_factory=lambda: np.zeros(BUCKETS))
    lowest_hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    heaviest: np.ndarray = field(default_factory=lambda: np.empty(0))  # the largest users' item counts
    is_compact: bool = True

    @classmethod
    def of(cls, merged: Merged) -> "Census":
        items, ratings = merged.block.items, merged.block.rows
        codes, names = keys.groups(merged.users)
        bucket = keys.buckets(items, BUCKETS)
        return cls(
            merged.counts,
            Counter(dict(zip(names, np.bincount(codes).tolist(), strict=True))),
            np.bincount(bucket, ratings.counts, BUCKETS),
            np.bincount(bucket, met_entries(ratings.matrix, ratings.user_items), BUCKETS),
            np.sort(keys.key_hashes(items))[:_SKETCH],
            np.sort(ratings.user_items)[-_HEAVIEST:] * 1.0,
            ratings.matrix.values.dtype == np.int8,
        )

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.counts + other.counts,
            self.users + other.users,
            self.ratings + other.ratings,
            self.work + other.work,
            np.union1d(self.lowest_hashes, other.lowest_hashes)[:_SKETCH],
            np.sort(np.concatenate([self.heaviest, other.heaviest]))[-_HEAVIEST:],
            self.is_compact and other.is_compact,
        )

    @property
    def items(self) -> int:
        """Exact for a few, else within a few per cent."""
        if len(self.lowest_hashes) < _SKETCH:
            return len(self.lowest_hashes)
        return int((_SKETCH - 1) * 2.0**64 / float(self.lowest_hashes[-1]))


@dataclass(frozen=True)
class Histories:
    """One `Merged` in each bucket of users. `release` frees them."""

    parts: Parts
    buckets: int
    census: Census
    counts: Counter[str]

    def changed(self, change: Callable[[Merged], tuple[Merged, Any]]) -> tuple["Histories", list[Any]]:
        """New histories, and the small thing that the change set aside in each bucket."""

        def step(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
            for parcel in parcels:
                merged, aside = change(parcel.value)
                yield Parcel(merged, parcel.key)
                yield Parcel((Census.of(merged), aside), NOTE)

        parts = self.parts.map(step)
        censuses, asides = zip(*parts.notes(), strict=True)
        return Histories(parts, self.buckets, sum(censuses, Census()), self.counts), list(asides)

    def release(self) -> None:
        self.parts.release()


@dataclass(frozen=True)
class EventColumns:
    over: str
    value: str | None
    time: str | None


def read_histories(
    keyed: Keyed,
    columns: EventColumns,
    rules: EventRules,
    budget: Budget,
    may_hold: bool = True,
    table: str = "the input",
) -> Histories:
    check_key_type(keyed.df, columns.over)
    names = [*keyed.keys.names.values(), columns.over, *filter(None, (columns.value, columns.time))]
    scan, key_columns = Scan(keyed.df, names), keyed.keys

    def pack(tables: Tables) -> Iterator[Parcel]:
        for rows in tables:
            yield from _events(key_columns.of(rows), rows, columns, rules)

    def fits(rows: int, size: float) -> bool:
        return may_hold and budget.allows_broadcast(size, rows * _HELD_BYTES)

    is_narrow = all(isinstance(keyed.df.schema[name].dataType, T.NumericType) for name in names)
    rows = scan.rows if is_narrow and not columns.time else None
    is_small = rows is not None and fits(rows, rows * _SENT_BYTES)
    scanned: Parts = gather_scan(scan, pack) if is_small else Packed.scanned(scan, pack)
    events = scanned
    try:
        counts: Counter[str] = Counter()
        newest: dict[object, float] = {}
        for batch_counts, batch_newest in events.notes():
            counts.update(batch_counts)
            newest.update({name: max(time, newest.get(name, time)) for name, time in batch_newest.items()})
        usable, size = counts.pop("usable", 0), counts.pop("bytes", 0)
        refuse_empty(counts, usable, table)
        if fits(usable, size):
            events = scanned.gather()
        buckets = (
            budget.in_waves((usable * _MERGING_BYTES + 2 * size) / budget.usable)
            if isinstance(events, Packed)
            else 1
        )
        parts = _by_user(events, buckets, rules, newest)
        census = sum(parts.notes(), Census())
    finally:
        events.release()
        scanned.release()
    return Histories(parts, buckets, census, counts + census.counts)


def _events(items: pa.Table, rows: pa.Table, columns: EventColumns, rules: EventRules) -> Iterator[Parcel]:
    users = keys.identity(items).drop_columns(keys.ID).append_column(keys.ID, rows[columns.over])
    values = to_numbers(rows[columns.value], columns.value) if columns.value else None
    times = to_seconds(rows[columns.time], columns.time) if columns.time else None
    conditions = {"id": is_present(items[keys.ID]), "over": is_present(users[keys.ID])}
    if keys.GROUP in items.column_names:
        conditions["group"] = is_present(items[keys.GROUP])
    conditions |= {
        name: ~np.isnan(cells) for name, cells in (("value", values), ("time", times)) if cells is not None
    }
    kept, counts = leave_out(rows.num_rows, conditions)
    if kept is not None:
        items, users = items.take(kept), users.take(kept)
        values, times = (None if cells is None else cells[kept] for cells in (values, times))
    newest = {}
    if items.num_rows:
        events = Events.of(items, users, values, times)
        counts.update(usable=items.num_rows, bytes=events.nbytes)
        newest = events.newest() if rules.half_life else {}
        yield Parcel(events)
    yield Parcel((counts, newest), NOTE)


def _by_user(events: Parts, buckets: int, rules: EventRules, newest: dict[object, float]) -> Parts:
    def split(parcels: Iterator[Parcel]) -> Iterable[Parcel]:
        return (Parcel(part, bucket) for parcel in parcels for bucket, part in parcel.value.by_user(buckets))

    def merge(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
        if own := list(parcels):
            bucket = own[0].key
            merged = merge_events([parcel.value for parcel in own], rules, newest, bucket)
            del own
            yield Parcel(merged, bucket)
            yield Parcel(Census.of(merged), NOTE)

    return (events if buckets == 1 else events.map(split)).regroup(buckets).map(merge)


def advise_on_heavy_users(census: Census, options: EventOptions) -> None:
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
