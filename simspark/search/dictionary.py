"""Numbering text ids as they are read, so that from then on they cost what numbers do.

Arrow's own dictionaries start afresh with each batch, and wait for memory on each row. This one lasts, and
fetches the rows ahead. Texts are compared in full: a hash only finds their place.
"""

import numpy as np
import pyarrow as pa

from simspark.numerics.compiling import inlined, lean_kernel
from simspark.numerics.machine import prefetch, word_at

_ROWS_AT_ONCE, _AHEAD = 1 << 15, 12
_MIX, _HALF, _LOW = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), np.uint64(2**32 - 1)


class TextDictionary:
    def __init__(self) -> None:
        self._slots = np.zeros(1, np.uint64)  # hash << 32 | the entry's place in `_entries`, or 0
        self._entries = np.empty(0, np.uint64)  # each is number << 32 | length, and then the text's words
        self._used = 1
        self._texts: list[pa.Array] = []
        self._count = 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + 2 * self._entries.nbytes

    def numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Of strings, none of which is null."""
        runs = (
            chunk.slice(at, _ROWS_AT_ONCE)
            for chunk in cells.chunks
            for at in range(0, len(chunk), _ROWS_AT_ONCE)
        )
        return pa.chunked_array(map(self._numbers, runs), pa.int32())

    def texts(self, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
        return pa.chunked_array(self._texts).take(numbers)

    def _numbers(self, cells: pa.Array) -> np.ndarray:
        _, offsets, data = cells.buffers()
        ends = np.frombuffer(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1].astype(np.int64)
        text = np.frombuffer(data or b"", np.uint8)
        text.flags.writeable = False  # one type, so that the kernels are compiled once
        self._make_room(len(cells), 2 * len(cells) + int(ends[-1] - ends[0]) // 8)
        hashes, (numbers, firsts) = np.empty(len(cells), np.uint64), np.empty((2, len(cells)), np.int32)
        _hash(ends, text, hashes)
        new, self._used = _number(
            ends, text, hashes, self._slots, self._entries, self._used, self._count, numbers, firsts
        )
        if new:
            self._texts.append(cells.take(firsts[:new]))
            self._count += new
        return numbers.copy()

    def _make_room(self, texts: int, words: int) -> None:
        if self._used + words > len(self._entries):
            self._entries = np.concatenate([self._entries, np.empty(self._used + words, np.uint64)])
        if 2 * (self._count + texts) > len(self._slots):
            taken, self._slots = self._slots, np.zeros(2 << (self._count + texts).bit_length(), np.uint64)
            _spread(taken, self._slots)


@inlined
def _word(text: np.ndarray, at: int, start: int, stop: int) -> np.uint64:
    """A text's last word overlaps the one before it, so that nothing past its end is read."""
    if stop - start >= 8:
        return word_at(text, min(at, stop - 8))
    word = np.uint64(0)
    for place in range(start, stop):
        word = word << np.uint64(8) | np.uint64(text[place])
    return word


@lean_kernel
def _hash(ends: np.ndarray, text: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        start, stop = ends[row], ends[row + 1]
        mixed = np.uint64(stop - start)
        for at in range(start, stop, 8):
            mixed = (mixed ^ _word(text, at, start, stop)) * _MIX
            mixed ^= mixed >> _HALF
        hashes[row] = mixed * _MIX >> _HALF


@lean_kernel
def _spread(taken: np.ndarray, slots: np.ndarray) -> None:
    mask = np.uint64(len(slots) - 1)
    for slot in taken:
        if slot:
            place = slot >> _HALF & mask
            while slots[place]:
                place = (place + np.uint64(1)) & mask
            slots[place] = slot


@inlined
def _is_entry(entries: np.ndarray, entry: np.uint64, text: np.ndarray, start: int, stop: int) -> bool:
    if entries[entry] & _LOW != np.uint64(stop - start):
        return False
    differences = np.uint64(0)
    for at in range(start, stop, 8):
        entry += np.uint64(1)
        differences |= entries[entry] ^ _word(text, at, start, stop)
    return not differences


@lean_kernel
def _number(
    ends: np.ndarray,
    text: np.ndarray,
    hashes: np.ndarray,
    slots: np.ndarray,
    entries: np.ndarray,
    used: int,
    count: int,
    numbers: np.ndarray,
    firsts: np.ndarray,
) -> tuple[int, int]:
    """Fill `numbers`, and `firsts` with the row of each new text. Returns how many are new, and `used`."""
    mask, new, last = np.uint64(len(slots) - 1), 0, len(hashes) - 1
    for row in range(len(hashes)):
        prefetch(slots, np.int64(hashes[min(row + 2 * _AHEAD, last)] & mask))
        soon = np.int64(slots[hashes[min(row + _AHEAD, last)] & mask] & _LOW)
        prefetch(entries, soon)
        prefetch(entries, soon + 5)
        start, stop, place = ends[row], ends[row + 1], hashes[row] & mask
        while slots[place] and not (
            slots[place] >> _HALF == hashes[row]
            and _is_entry(entries, slots[place] & _LOW, text, start, stop)
        ):
            place = (place + np.uint64(1)) & mask
        if not slots[place]:
            slots[place] = hashes[row] << _HALF | np.uint64(used)
            entries[used] = np.uint64(count + new) << _HALF | np.uint64(stop - start)
            for at in range(start, stop, 8):
                used += 1
                entries[used] = _word(text, at, start, stop)
            firsts[new], new, used = row, new + 1, used + 1
        numbers[row] = entries[slots[place] & _LOW] >> _HALF
    return new, used
