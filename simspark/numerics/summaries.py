"""The loops over rows that statistics and outliers cannot hand to NumPy."""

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
def _mix(key: np.uint64) -> np.uint64:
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
            hashes[at] = _mix(np.uint64(0) if block[at] == _NEGATIVE_ZERO else block[at])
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


@kernel
def mix_into(hashes: np.ndarray, keys: np.ndarray) -> None:
    """Fold one more column into each row's hash."""
    for row in range(len(keys)):
        hashes[row] = _mix(hashes[row] + keys[row])


@kernel
def add_rows(
    rows: np.ndarray,
    groups: np.ndarray,
    count: np.ndarray,
    origin: np.ndarray,
    offset: np.ndarray,
    products: np.ndarray,
) -> None:
    """Welford's update of each row's group, about the first row that the group saw."""
    columns = rows.shape[1]
    step = np.empty(columns)
    for row in range(len(rows)):
        group = groups[row]
        count[group] += 1
        share = 1 / count[group]
        for a in range(columns):
            if count[group] == 1:
                origin[group, a] = rows[row, a]
            step[a] = rows[row, a] - origin[group, a] - offset[group, a]
            offset[group, a] += step[a] * share
        for a in range(columns):
            line = products[group, a]
            for b in range(columns):
                line[b] += step[a] * step[b] * (1 - share)


@kernel
def times_own_matrix(rows: np.ndarray, owners: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """rows[i] @ matrices[owners[i]], without a copy of the matrix for each row."""
    images = np.zeros((len(rows), matrices.shape[2]))
    for row in range(len(rows)):
        image = images[row]
        for a in range(rows.shape[1]):
            value, line = rows[row, a], matrices[owners[row], a]
            for b in range(len(line)):
                image[b] += value * line[b]
    return images
