"""Numbering the user's ids. A key is a row of an Arrow table: an id, with its group and roles if any."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.numerics.hashing import hash_rows

# Columns of a key table. Only ID is always there.
GROUP, ID, IS_QUERY, IS_CANDIDATE = "group", "id", "is_query", "is_candidate"
ACTION = "action"  # as text
OWN = "is_own"  # in recommending: the list that holds just the item itself
UNLISTED = "unlisted"  # the reason to give if the item ends up without a list

# Whole numbers whose range is at most so many times their count are numbered without hashing.
_DENSE_IDS = 8

Order = Callable[[pa.Table], np.ndarray]


def encode(table: pa.Table) -> tuple[np.ndarray, pa.Table]:
    """Each row's number among the distinct rows, and those rows. No cell may be null."""
    (codes, distinct), *others = map(_numbered, table.columns)
    if not others:
        return codes, pa.table([distinct], names=table.column_names)
    for own, values in others:
        codes, _ = _numbered(pa.chunked_array([codes.astype(np.int64) * len(values) + own]))
    examples = np.empty(int(codes.max()) + 1 if len(codes) else 0, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, table.take(examples)


def _numbered(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    if pa.types.is_signed_integer(cells.type) and len(cells):
        numbers = cells.to_numpy()
        low = int(numbers.min())
        if (width := int(numbers.max()) - low + 1) < _DENSE_IDS * len(numbers):
            codes, used = renumbered(np.subtract(numbers, low, dtype=np.int64) if low else numbers, width)
            return codes, pa.array(used + low, cells.type)
    encoded = pc.dictionary_encode(cells).combine_chunks()
    return encoded.indices.to_numpy().astype(np.uint32), encoded.dictionary


def renumbered(numbers: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each number's place among the distinct ones, and those in order. All are in 0..width - 1."""
    present, places = np.zeros(width, bool), np.empty(width, np.uint32)
    present[numbers] = True
    used = np.flatnonzero(present)
    places[used] = np.arange(len(used), dtype=np.uint32)
    return numbers.astype(np.uint32) if len(used) == width else places.take(numbers), used


def normalized(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells fit to be keys: Arrow would tell -0.0 from 0.0."""
    return pc.add(cells, pa.scalar(0, cells.type)) if pa.types.is_floating(cells.type) else cells


def identity(keys: pa.Table) -> pa.Table:
    """The columns that tell keys apart."""
    return keys.select([name for name in (GROUP, ID, ACTION, OWN) if name in keys.column_names])


def item_keys(keys: pa.Table) -> pa.Table:
    """The columns that tell items apart, whatever the action."""
    return keys.select([name for name in (GROUP, ID) if name in keys.column_names])


def has_action(keys: pa.Table, action: str | None) -> np.ndarray:
    return np.ones(keys.num_rows, bool) if action is None else pc.equal(keys[ACTION], action).to_numpy()


def has_role(keys: pa.Table, role: str) -> np.ndarray:
    return keys[role].to_numpy() if role in keys.column_names else np.ones(keys.num_rows, bool)


def id_hashes(keys: pa.Table, seed: int = 0) -> np.ndarray:
    return hash_rows(keys.select([ID]), seed)


def key_hashes(keys: pa.Table) -> np.ndarray:
    return hash_rows(identity(keys))


def buckets(keys: pa.Table, count: int) -> np.ndarray:
    """Spread the ids over buckets, each a range of `hash_order`."""
    return ((id_hashes(keys) >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.int32)


def id_order(keys: pa.Table) -> np.ndarray:
    """By group, then id: the order of items in a block, which settles ties."""
    return _ascending(identity(keys))


def hash_order(keys: pa.Table) -> np.ndarray:
    """The order in which users are summed. It is the same however they are cut into buckets."""
    return _ascending(identity(keys).add_column(0, "hash", pa.array(id_hashes(keys))))


def _ascending(table: pa.Table) -> np.ndarray:
    order = pc.sort_indices(table.combine_chunks(), [(name, "ascending") for name in table.column_names])
    return order.to_numpy().astype(np.int64)


def unify(tables: Sequence[pa.Table], order: Order) -> tuple[pa.Table, list[np.ndarray]]:
    """The distinct keys of all tables in order, and where each table's rows went."""
    codes, distinct = encode(pa.concat_tables(tables))
    ordered = order(distinct)
    places = np.empty(len(ordered), np.uint32)
    places[ordered] = np.arange(len(ordered))
    ends = np.cumsum([table.num_rows for table in tables])
    return distinct.take(ordered), np.split(places[codes], ends[:-1])


def unify_rows(tables: Sequence[pa.Table]) -> tuple[pa.Table, list[np.ndarray]]:
    """`unify` in `id_order`, for keys whose other columns are only carried along."""
    _, places = unify([identity(table) for table in tables], id_order)
    return pa.concat_tables(tables).take(source_rows(places)), places


def source_rows(places: Sequence[np.ndarray]) -> np.ndarray:
    """For each place, a row that went there, of the tables laid end to end."""
    joined = np.concatenate(places)
    rows = np.empty(int(joined.max()) + 1, np.int64)
    rows[joined] = np.arange(len(joined))
    return rows


def locate(wanted: pa.Table, among: pa.Table) -> np.ndarray:
    """The row of each wanted key among distinct keys, or -1."""
    codes, distinct = encode(pa.concat_tables([among, wanted]))
    rows = np.full(distinct.num_rows, -1, np.int32)
    rows[codes[: among.num_rows]] = np.arange(among.num_rows)
    return rows[codes[among.num_rows :]]


def groups(keys: pa.Table) -> tuple[np.ndarray, list[object]]:
    """Each key's group number, and the groups' values. Without groups there is one: None."""
    if GROUP not in keys.column_names:
        return np.zeros(keys.num_rows, np.uint32), [None]
    codes, distinct = encode(keys.select([GROUP]))
    return codes, distinct[GROUP].to_pylist()


def group_sizes(keys: pa.Table) -> Counter[object]:
    codes, names = groups(keys)
    return Counter(dict(zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True)))


def split(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The positions of each label that occurs, in their order. Labels are below 65,536."""
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(labels))[:-1])
    return [(label, rows) for label, rows in enumerate(parts) if len(rows)]
