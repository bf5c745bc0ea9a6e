"""Whole numbers that mostly rise in small steps, as their differences in about one byte each."""

import numpy as np

from simspark.numerics.compiling import kernel


@kernel
def to_deltas(numbers: np.ndarray) -> np.ndarray:
    """Seven bits to a byte, lowest first; the sign is the lowest bit. Numbers must lie in 0..2^62."""
    # Pages that are never written take no memory.
    packed, end, last = np.empty(len(numbers) * (numbers.itemsize + 1), np.uint8), np.uint64(0), np.int64(0)
    for number in numbers:
        step, last = np.int64(number) - last, np.int64(number)
        bits = (step << 1) ^ (step >> 63)
        while bits >= 128:
            packed[end], bits, end = bits | 128, bits >> 7, end + np.uint64(1)
        packed[end], end = bits, end + np.uint64(1)
    return packed[:end]


@kernel
def from_deltas(packed: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Fill `numbers`, and return it."""
    at, last = np.uint64(0), np.int64(0)
    for place in range(len(numbers)):
        bits, shift = np.int64(packed[at] & 127), 7
        while packed[at] >= 128:
            at += np.uint64(1)
            bits, shift = bits | np.int64(packed[at] & 127) << shift, shift + 7
        at, last = at + np.uint64(1), last + ((bits >> 1) ^ -(bits & 1))
        numbers[place] = last
    return numbers
