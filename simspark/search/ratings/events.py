"""From rows of long input to one value for each item and user."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from simspark.errors import InputError
from simspark.numerics.hashing import scramble
from simspark.search import csr, keys
from simspark.search.csr import CSR
from simspark.search.dictionary import TextDictionary
from simspark.search.event_options import EventOptions
from simspark.search.ratings.matrix import Ratings, alike, compact, drop_unused_columns, expand, ones
from simspark.search.tile import Block

_BUFFERED_BYTES = 80
_DAY = 86_400
_MOST_HALVINGS = 400  # the square of a value that faded further would soon underflow
_MERGING = {"mean": csr.MEAN, "sum": csr.SUM, "max": csr.MAX, "last": csr.LAST}


@dataclass(frozen=True)
class EventRules:
    """The options that apply before any measure does."""

    id: str
    over: str
    repeats: str = "error"
    half_life: float | None = None
    max_per_user: int | None = None
    seed: int = 0
    keeps_times: bool = False  # whether to tell when each user first had each item
    span: tuple[float, float] | None = None  # of the times that count
    keeps_missing_values: bool = False  # as NaN
    predict: str | None = None
    only_positive: bool = False  # leave out the rows with a value of 0 or less

    @classmethod
    def of(cls, options: EventOptions, keeps_times: bool = False) -> "EventRules":
        repeats = options.repeats or ("mean" if options.value else "max")
        rest = (options.half_life, options.max_per_user, options.seed, keeps_times, options.span)
        return cls(options.id, str(options.over), repeats, *rest)


def _narrow(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max()))


@dataclass(frozen=True)
class Events:
    """A batch of input rows, one user after another, in as few bytes as will do."""

    items: pa.Table
    users: pa.Table
    counts: np.ndarray  # each user's rows
    item: np.ndarray  # each row's place in `items`
    values: np.ndarray
    times: np.ndarray | None

    @classmethod
    def of(
        cls, items: pa.Table, users: pa.Table, values: np.ndarray | None, times: np.ndarray | None
    ) -> "Events":
        (item, items), (user, users) = keys.encode(items), keys.encode(users)
        counts = csr.count_values(user, users.num_rows)
        by_user = partial(csr.sorted_by, user, csr.starts_of(counts))
        values = ones(len(item)) if values is None else by_user(compact(values))
        times = None if times is None else by_user(times)
        return cls(items, users, _narrow(counts), by_user(_narrow(item)), values, times)

    @property
    def nbytes(self) -> int:
        parts = (self.items, self.users, self.counts, self.item, self.values, self.times)
        return sum(part.nbytes for part in parts if part is not None)

    def by_user(self, buckets: int) -> Iterator[tuple[int, "Events"]]:
        starts, item = csr.starts_of(self.counts), self.item.astype(np.uint32)
        for bucket, users in keys.split(keys.buckets(self.users, buckets)):
            rows = csr.take_rows(CSR(starts, item, self.values), users)
            times = None if self.times is None else csr.take_rows(CSR(starts, item, self.times), users).data
            rows, used = drop_unused_columns(rows, self.items.num_rows)
            tables = self.items.take(used), self.users.take(users)
            yield bucket, Events(*tables, self.counts[users], _narrow(rows.indices), rows.data, times)

    def newest(self) -> dict[object, float]:
        """The time of each group's latest event."""
        assert self.times is not None
        codes, names = keys.groups(self.users)
        latest = np.full(len(names), -np.inf)
        np.maximum.at(latest, np.repeat(codes, self.counts), self.times)
        return dict(zip(names, latest.tolist(), strict=True))

    def faded(self, newest: Mapping[object, float], half_life: float) -> np.ndarray:
        codes, names = keys.groups(self.users)
        ages = np.repeat(np.array([newest[name] for name in names])[codes], self.counts) - self.times
        return expand(self.values) * csr.halvings(np.minimum(ages / (half_life * _DAY), _MOST_HALVINGS))


class EventBuffer:
    """Gathers many batches into one `Events`, so that each distinct id travels once for all of them."""

    def __init__(self) -> None:
        self.rows = 0
        self._dictionaries: dict[tuple[int, str], TextDictionary] = {}  # by side and column
        self._keys: tuple[list[pa.Table], list[pa.Table]] = [], []
        self._values: list[np.ndarray] = []
        self._times: list[np.ndarray] = []

    @property
    def nbytes(self) -> int:
        """At its peak, in `events`."""
        return _BUFFERED_BYTES * self.rows + sum(each.nbytes for each in self._dictionaries.values())

    def add(
        self, items: pa.Table, users: pa.Table, values: np.ndarray | None, times: np.ndarray | None
    ) -> None:
        for side, table in enumerate((items, users)):
            for at, field in enumerate(table.schema):
                if field.type == pa.string():
                    dictionary = self._dictionaries.setdefault((side, field.name), TextDictionary())
                    table = table.set_column(at, field.name, dictionary.numbers(table[at]))
            self._keys[side].append(table)
        self._values += [] if values is None else [compact(values)]
        self._times += [] if times is None else [times]
        self.rows += items.num_rows

    def events(self) -> Events:
        values, times = (
            np.concatenate(each) if each else None for each in (alike(self._values), self._times)
        )
        items, users = map(pa.concat_tables, self._keys)
        events = Events.of(items, users, values, times)
        return replace(events, items=self._spelled(0, events.items), users=self._spelled(1, events.users))

    def _spelled(self, side: int, table: pa.Table) -> pa.Table:
        for at, name in enumerate(table.column_names):
            if dictionary := self._dictionaries.get((side, name)):
                table = table.set_column(at, name, dictionary.texts(table[at]))
        return table


@dataclass(frozen=True)
class UserBucket:
    """All the ratings of some users."""

    block: Block
    users: pa.Table
    counts: Counter[str]
    times: np.ndarray | None = None  # for each rating, its first event's

    def without(self, entries: np.ndarray) -> "UserBucket":
        """Drop these ratings, and the items that have no other. Every user must keep one."""
        ratings = self.block.rows
        kept = np.ones(len(ratings.matrix.indices), bool)
        kept[entries] = False
        counts = ratings.counts - np.bincount(self.item_of(entries), minlength=len(self.block))
        columns, values = ratings.matrix.indices[kept], compact(ratings.matrix.data[kept])
        user_items = csr.count_values(columns, len(ratings.users)).astype(np.uint32)
        rest = Ratings(CSR(csr.starts_of(counts[counts > 0]), columns, values), ratings.users, user_items)
        times = None if self.times is None else self.times[kept]
        return UserBucket(Block(self.block.items.filter(counts > 0), rest), self.users, self.counts, times)

    def of_users(self, kept: np.ndarray) -> "UserBucket":
        ratings = self.block.rows
        matrix = csr.renumber_columns(
            ratings.matrix, np.where(kept, np.cumsum(kept) - 1, csr.ABSENT).astype(np.uint32)
        )
        block = Block(self.block.items, Ratings(matrix, ratings.users[kept], ratings.user_items[kept]))
        block = block.take(np.flatnonzero(np.diff(matrix.indptr)))
        times = None if self.times is None else self.times[kept[ratings.matrix.indices]]
        return UserBucket(block, self.users.filter(kept), self.counts, times)

    def only(self, kept: np.ndarray) -> "UserBucket":
        """These ratings, with just their items and users."""
        rest = self.without(np.flatnonzero(~kept))
        return rest.of_users(rest.block.rows.user_items > 0)

    def item_of(self, entries: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.block.rows.matrix.indptr, entries, "right") - 1

    def beyond(self, quotas: np.ndarray, seed: int, by_time: bool = False) -> np.ndarray:
        """The entries past each user's quota: the latest, or a seeded choice that no plan changes."""
        ratings = self.block.rows
        entries = np.flatnonzero((ratings.user_items > quotas)[ratings.matrix.indices])
        item, user = self.item_of(entries), ratings.matrix.indices[entries]
        draws = keys.id_hashes(self.block.items, seed + 1)[item] + keys.id_hashes(self.users, seed + 2)[user]
        times = [self.times[entries]] if by_time and self.times is not None else []
        order = np.lexsort((scramble(draws), *times, user))
        places = np.arange(len(order)) - np.searchsorted(user[order], user[order])
        return entries[order[places >= quotas[user[order]]]]


def merge_events(
    batches: Sequence[Events], rules: EventRules, newest: Mapping[object, float], bucket: int = 0
) -> UserBucket:
    """Fade old events, merge repeats and sample heavy users down. The batches hold whole users."""
    users, user_places = keys.unify([batch.users for batch in batches], keys.hash_order)
    items, item_places = keys.unify([batch.items for batch in batches], keys.id_order)

    def by_item(values: Sequence[np.ndarray]) -> CSR:
        pairs = zip(batches, values, strict=True)
        parts = [CSR(csr.starts_of(batch.counts), batch.item, each) for batch, each in pairs]
        return csr.transpose(csr.join(parts, user_places, item_places), items.num_rows)

    half_life = rules.half_life
    matrix = by_item(alike([each.faded(newest, half_life) if half_life else each.values for each in batches]))
    timed = rules.keeps_times or rules.repeats == "last"
    times = by_item([batch.times for batch in batches if batch.times is not None]).data if timed else None
    counts: Counter[str] = Counter()
    item, user = csr.first_repeat(matrix)
    if item >= 0:
        if rules.repeats == "error":
            raise InputError(
                f"{rules.id} {items[keys.ID][item].as_py()!r} and {rules.over} "
                f"{users[keys.ID][user].as_py()!r} occur together more than once. "
                "Remove the repeats, or merge them with --repeats mean, sum, max or last."
            )
        events = len(matrix.data)
        if rules.keeps_missing_values:
            matrix, times = _without_missing_repeats(matrix, times)
        matrix, times = _without_repeats(matrix, times, _MERGING[rules.repeats])
        counts["repeats_merged"] = events - len(matrix.data)

    user_items = csr.count_values(matrix.indices, users.num_rows).astype(np.uint32)
    numbers = np.arange(users.num_rows) + (bucket << 32)
    ratings = Ratings(matrix._replace(data=compact(matrix.data)), numbers, user_items)
    merged = UserBucket(Block(items, ratings), users, counts, times if rules.keeps_times else None)
    if rules.max_per_user and (heavy := np.count_nonzero(user_items > rules.max_per_user)):
        dropped = merged.beyond(np.full(users.num_rows, rules.max_per_user), rules.seed)
        counts.update(users_sampled=int(heavy), ratings_sampled_out=len(dropped))
        return merged.without(dropped)
    return merged


def _without_missing_repeats(matrix: CSR, times: np.ndarray | None) -> tuple[CSR, np.ndarray | None]:
    """One event of a pair that has no value at all, and otherwise those that have one."""
    if not (missing := np.isnan(expand(matrix.data))).any():
        return matrix, times
    is_first = np.append(True, matrix.indices[1:] != matrix.indices[:-1])
    is_first[matrix.indptr[:-1]] = True
    firsts, kept = np.flatnonzero(is_first), ~missing
    kept[firsts] |= np.logical_and.reduceat(missing, firsts)
    rest = CSR(csr.starts_of(kept)[matrix.indptr], matrix.indices[kept], matrix.data[kept])
    return rest, None if times is None else times[kept]


def _without_repeats(matrix: CSR, times: np.ndarray | None, how: int) -> tuple[CSR, np.ndarray | None]:
    expanded = matrix._replace(data=expand(matrix.data))
    merged = csr.merge_repeats(expanded, np.empty(0) if times is None else times, how)
    if times is None:
        return merged, None
    return merged, -csr.merge_repeats(matrix._replace(data=-times), times, csr.MAX).data
