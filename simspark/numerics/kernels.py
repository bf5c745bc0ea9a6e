"""The loops over rows that a column's summary cannot hand to NumPy."""

from functools import partial

import numpy as np

from simspark.numerics.compiling import inlined, kernel

REGISTER_BITS = 14
HIGHEST_REGISTER = 65 - REGISTER_BITS
_BLOCK = 512
_NEGATIVE_ZERO = np.uint64(2**63)
_REST = np.uint64(2 ** (64 - REGISTER_BITS) - 1)
# A register holds one more than the longest run of leading zeros that it saw: a smaller rest raises it.
_RAISING = np.array([2 ** (64 - REGISTER_BITS) >> run for run in range(HIGHEST_REGISTER + 1)], np.uint64)

_in_any_order = partial(kernel, fastmath={"reassoc", "contract"})


@inlined
def splitmix(key: np.uint64) -> np.uint64:
    # SplitMix64. Stored distinct counts and input fingerprints depend on it.
    bits = key + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def note_distinct(keys: np.ndarray, registers: np.ndarray) -> np.uint64:
    """Raise HyperLogLog's registers for these keys, and return the sum of their hashes."""
    total = np.uint64(0)
    hashes = np.empty(_BLOCK, np.uint64)
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        # Hashing in a loop of its own lets the compiler use vector instructions.
        for at in range(len(block)):
            hashes[at] = splitmix(np.uint64(0) if block[at] == _NEGATIVE_ZERO else block[at])
            total += hashes[at]
        for at in range(len(block)):
            register, rest = hashes[at] >> np.uint64(64 - REGISTER_BITS), hashes[at] & _REST
            while rest < _RAISING[registers[register]]:
                registers[register] += 1
    return total


@_in_any_order
def power_sums(values: np.ndarray) -> np.ndarray:
    """The sums of the first four powers, added in blocks to lose fewer digits."""
    sums = np.zeros(4)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        first = second = third = fourth = 0.0
        for at in range(len(block)):
            square = block[at] * block[at]
            first += block[at]
            second += square
            third += square * block[at]
            fourth += square * square
        sums[0] += first
        sums[1] += second
        sums[2] += third
        sums[3] += fourth
    return sums
