"""Building, turning and summing compressed rows. Every sum runs in the order of the entries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.numerics.machine import Whole, prefetch

# Up to this length, comparing every two positions is quicker than sorting.
SHORT = 96
MEAN, SUM, MAX, LAST = range(4)
ABSENT = np.uint32(2**32 - 1)


class CSR(NamedTuple):
    """Compressed sparse rows: row i has indices[indptr[i]:indptr[i + 1]], ascending, and as much data."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


def starts_of(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=starts[1:])
    return starts


@kernel
def count_values(codes: np.ndarray, size: int) -> np.ndarray:
    """np.bincount, without its 64-bit copy of the input."""
    counts = np.zeros(size, np.int64)
    for code in codes:
        counts[code] += 1
    return counts


@inlined
def _prefetch_entry(matrix: CSR, place: int) -> None:
    prefetch(matrix.indices, place)
    prefetch(matrix.data, place)


@kernel
def counting_order(codes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A stable argsort, given where each code's run starts."""
    order, ends = np.empty(len(codes), np.int64), starts.copy()
    for at, code in enumerate(codes):
        order[ends[code]] = at
        ends[code] += 1
    return order


def sorted_by(codes: np.ndarray, starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values[counting_order(codes, starts)]`, in one pass."""
    plain = values.view(f"u{values.itemsize}")  # so that few types are compiled
    into = np.empty_like(plain)
    _deal(codes, starts.copy(), plain, into)
    return into.view(values.dtype)


@lean_kernel
def _deal(codes: np.ndarray, ends: np.ndarray, values: np.ndarray, into: np.ndarray) -> None:
    for at in range(len(codes)):
        if at + 24 < len(codes):
            prefetch(ends, codes[at + 24])
            prefetch(into, ends[codes[at + 12]])
        into[np.uint64(ends[codes[at]])] = values[at]
        ends[codes[at]] += 1


def transpose(matrix: CSR, width: int) -> CSR:
    starts = starts_of(count_values(matrix.indices, width))
    turned = CSR(starts, np.empty_like(matrix.indices), np.empty_like(matrix.data))
    _turn(matrix, starts.copy(), turned)
    return turned


@lean_kernel
def _turn(matrix: CSR, ends: np.ndarray, into: CSR) -> None:
    for row in range(len(matrix.indptr) - 1):
        columns, values = matrix.indices[matrix.indptr[row] :], matrix.data[matrix.indptr[row] :]
        length = matrix.indptr[row + 1] - matrix.indptr[row]
        for at in range(length):
            if at + 16 < len(columns):
                prefetch(ends, columns[at + 16])
                _prefetch_entry(into, ends[columns[at + 8]])
            place = np.uint64(ends[columns[at]])
            into.indices[place], into.data[place] = row, values[at]
            ends[columns[at]] += 1


def take_rows(matrix: CSR, rows: np.ndarray) -> CSR:
    starts = starts_of(np.diff(matrix.indptr)[rows])
    taken = CSR(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], matrix.data.dtype))
    _copy_rows(matrix, rows, starts[:-1], np.empty(0, np.uint32), taken)
    return taken


def join(parts: Sequence[CSR], rows: Sequence[np.ndarray], columns: Sequence[np.ndarray]) -> CSR:
    """One matrix from parts, given the new numbers of each one's rows and columns.

    A row that several parts have gets their entries one after another.
    """
    counts = np.zeros(max(int(numbers.max()) + 1 for numbers in rows if len(numbers)), np.int64)
    for part, numbers in zip(parts, rows, strict=True):
        counts[numbers] += np.diff(part.indptr)
    starts = starts_of(counts)
    joined = CSR(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], parts[0].data.dtype))
    ends = starts[:-1].copy()
    for part, numbers, new_columns in zip(parts, rows, columns, strict=True):
        _copy_rows(part, np.arange(len(numbers)), ends[numbers], new_columns, joined)
        ends[numbers] += np.diff(part.indptr)
    return joined


@lean_kernel
def _copy_rows(matrix: CSR, rows: np.ndarray, places: np.ndarray, numbers: np.ndarray, into: CSR) -> None:
    """Copy each of the rows to its place. `numbers` renumbers the columns, unless it is empty."""
    for turn, row in enumerate(rows):
        _prefetch_entry(into, places[min(turn + 8, len(rows) - 1)])
        columns = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
        values = matrix.data[matrix.indptr[row] :]
        new_columns, new_values = into.indices[places[turn] :], into.data[places[turn] :]
        for at in range(len(columns)):
            new_columns[at], new_values[at] = (
                numbers[columns[at]] if len(numbers) else columns[at],
                values[at],
            )


@kernel
def renumber_columns(matrix: CSR, numbers: np.ndarray) -> CSR:
    """Give the columns new numbers, and drop the entries of those that are ABSENT."""
    starts = np.zeros_like(matrix.indptr)
    columns, values = np.empty_like(matrix.indices), np.empty_like(matrix.data)
    kept = 0
    for row in range(len(starts) - 1):
        for at in range(matrix.indptr[row], matrix.indptr[row + 1]):
            columns[kept], values[kept] = numbers[matrix.indices[at]], matrix.data[at]
            kept += columns[kept] != ABSENT
        starts[row + 1] = kept
    return CSR(starts, columns[:kept], values[:kept])


@kernel
def places_among(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each number's place, or ABSENT. Both rise."""
    places, at, other = np.full(len(wanted), ABSENT), 0, 0
    while at < len(wanted) and other < len(among):
        one, two = wanted[at], among[other]
        places[at] = other if one == two else ABSENT
        at, other = at + (one <= two), other + (two <= one)
    return places


@lean_kernel
def first_repeat(matrix: CSR) -> tuple[int, Whole]:
    """The row and column of the first cell that has two entries, or -1, -1."""
    for row in range(len(matrix.indptr) - 1):
        columns = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
        for at in range(1, len(columns)):
            if columns[at] == columns[at - 1]:
                return row, np.int64(columns[at])
    return -1, -1


@kernel
def merge_repeats(matrix: CSR, times: np.ndarray, how: int) -> CSR:
    """One entry for each cell. No result depends on the order in which the repeats arrived."""
    starts = np.zeros_like(matrix.indptr)
    columns, values = np.empty_like(matrix.indices), np.empty(len(matrix.data))
    kept = 0
    for row in range(len(starts) - 1):
        first, end = matrix.indptr[row], matrix.indptr[row + 1]
        while first < end:
            stop = first + 1
            while stop < end and matrix.indices[stop] == matrix.indices[first]:
                stop += 1
            value = matrix.data[first]
            if stop - first > 1:
                repeats = matrix.data[first:stop]
                if how == LAST:
                    value = repeats[times[first:stop] == times[first:stop].max()].max()
                elif how == MAX or (how == MEAN and repeats.min() == repeats.max()):
                    value = repeats.max()
                else:
                    value = np.sort(repeats).sum() / (len(repeats) if how == MEAN else 1)
            columns[kept], values[kept] = matrix.indices[first], value
            kept, first = kept + 1, stop
        starts[row + 1] = kept
    return CSR(starts, columns[:kept], values[:kept])


@kernel
def row_totals(starts: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum and sum of squares."""
    sums, squares = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        total = square = 0.0
        for value in values[starts[row] : starts[row + 1]]:
            total, square = total + value, square + np.float64(value) * value
        sums[row], squares[row] = total, square
    return sums, squares


@kernel
def center_rows(starts: np.ndarray, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Subtract from the chosen rows their means. A constant row becomes exactly 0."""
    centered = values.copy()
    for row in np.flatnonzero(chosen & (starts[1:] > starts[:-1])):
        entries = centered[starts[row] : starts[row + 1]]
        entries -= entries[0]
        entries -= entries.mean()
    return centered


@kernel
def rank_rows(starts: np.ndarray, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Ranks in rows that zeros fill up to `lengths`, shifted so that the zeros stay 0."""
    ranks = np.empty(len(values))
    for row in range(len(lengths)):
        entries = values[starts[row] : starts[row + 1]]
        absent = lengths[row] - len(entries)
        of_zero = (entries < 0).sum() + ((entries == 0).sum() + 1) / 2
        ranks[starts[row] : starts[row + 1]] = (
            average_ranks(entries) - of_zero + np.sign(entries) * (absent / 2)
        )
    return ranks


@lean_kernel
def to_counts(values: np.ndarray, factor: float, counts: np.ndarray) -> bool:
    """Write each value times the factor as int8, and say whether that lost nothing."""
    for at in range(len(values)):
        counts[at] = max(-127.0, min(127.0, factor * values[at]))
        if counts[at] != factor * values[at]:
            return False
    return True


@kernel
def row_steps(matrix: CSR, column_counts: np.ndarray) -> np.ndarray:
    """For each row, how many entries its columns hold in all: the steps of its sparse product."""
    steps = np.zeros(len(matrix.indptr) - 1, np.int64)
    for row in range(len(steps)):
        for column in matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]:
            steps[row] += column_counts[column]
    return steps


@kernel
def shared_columns(first: CSR, left: np.ndarray, second: CSR, right: np.ndarray) -> np.ndarray:
    """How many columns row left[i] of the first shares with row right[i], at the cost of the shorter."""
    counts = np.zeros(len(left), np.int32)
    for pair in range(len(left)):
        short = first.indices[first.indptr[left[pair]] : first.indptr[left[pair] + 1]]
        long = second.indices[second.indptr[right[pair]] : second.indptr[right[pair] + 1]]
        if len(long) < len(short):
            short, long = long, short
        for column in short:
            counts[pair] += long[np.searchsorted(long[:-1], column)] == column
    return counts


@kernel
def row_peaks(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The largest magnitude in each row."""
    peaks = np.zeros(len(starts) - 1)
    for row in range(len(peaks)):
        for value in values[starts[row] : starts[row + 1]]:
            peaks[row] = max(peaks[row], abs(value))
    return peaks


# NumPy's own versions of these two can differ in the last bit between the body and the tail of an array.


@kernel
def halvings(counts: np.ndarray) -> np.ndarray:
    return np.exp2(-counts)


@kernel
def log1p(values: np.ndarray) -> np.ndarray:
    return np.log1p(values)


@kernel
def average_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1; equal values share the mean of theirs."""
    ranks = np.empty(len(values))
    if len(values) <= SHORT:
        for at, value in enumerate(values):
            twice = 1
            for other in range(len(values)):
                twice += (values[other] < value) + (values[other] <= value)
            ranks[at] = twice / 2
        return ranks
    order = np.argsort(values, kind="mergesort")
    first = 0
    for stop in range(1, len(values) + 1):
        if stop == len(values) or values[order[stop]] != values[order[first]]:
            for at in range(first, stop):
                ranks[order[at]] = (first + stop + 1) / 2
            first = stop
    return ranks
