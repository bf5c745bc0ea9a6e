"""The loops over rows that outliers cannot hand to NumPy."""

from functools import partial

import numpy as np

from simspark.numerics.compiling import kernel
from simspark.numerics.kernels import splitmix

_BLOCK = 128


@partial(kernel, fastmath={"contract"})
def nearest_references(
    rows: np.ndarray,
    tags: np.ndarray,
    references: np.ndarray,
    known_tags: np.ndarray,
    caps: np.ndarray,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The squared distances and the places of each row's k nearest references, nearest first.

    `rows` is (columns, rows) and `references` is (columns, more than k), both float32. A column adds at
    most its cap, and nothing where the row has NaN. The first reference that equals a row, in its cells
    and its tag, is that row itself and is passed over.
    """
    columns, count = references.shape
    best, places = np.full((len(tags), k), np.inf, np.float32), np.zeros((len(tags), k), np.int32)
    squared = np.empty(count, np.float32)
    for row in range(len(tags)):
        squared[:] = 0
        for column in range(columns):
            value, line, cap = rows[column, row], references[column], caps[column]
            if not np.isnan(value):
                for at in range(count):
                    square = (line[at] - value) * (line[at] - value)
                    squared[at] += square if square < cap else cap
        worst, met_itself = np.float32(np.inf), False
        for at in range(count):
            if squared[at] < worst:
                if squared[at] == 0 and not met_itself and tags[row] == known_tags[at]:
                    met_itself = True
                    continue
                place = k - 1
                while place and best[row, place - 1] > squared[at]:
                    best[row, place], places[row, place] = best[row, place - 1], places[row, place - 1]
                    place -= 1
                best[row, place], places[row, place] = squared[at], at
                worst = best[row, k - 1]
    return best, places


@partial(kernel, fastmath={"contract", "nnan", "nsz"})
def mean_distances(rows: np.ndarray, references: np.ndarray, caps: np.ndarray, k: int) -> np.ndarray:
    """The mean of the distances that `nearest_references` finds, for rows without NaN or tags.

    With no places to keep, a block of rows goes through the same steps without a branch, in vector
    instructions. That is several times faster.
    """
    columns, count = references.shape
    means = np.zeros(rows.shape[1])
    block, best = np.zeros((columns, _BLOCK), np.float32), np.empty((k + 1, _BLOCK), np.float32)
    squared = np.empty(_BLOCK, np.float32)
    quads = columns // 4 if np.isinf(caps).all() else 0
    for start in range(0, len(means), _BLOCK):
        size = min(_BLOCK, len(means) - start)
        best[:] = np.inf
        for column in range(columns):
            for at in range(size):
                block[column, at] = rows[column, start + at]
        for known in range(count):
            squared[:] = 0
            for column in range(0, 4 * quads, 4):
                a, b, c, d = references[column : column + 4, known]
                for at in range(_BLOCK):
                    w, x = block[column, at] - a, block[column + 1, at] - b
                    y, z = block[column + 2, at] - c, block[column + 3, at] - d
                    squared[at] = squared[at] + w * w + x * x + y * y + z * z
            for column in range(4 * quads, columns):
                a, cap = references[column, known], caps[column]
                for at in range(_BLOCK):
                    squared[at] += min((block[column, at] - a) * (block[column, at] - a), cap)
            for place in range(k + 1):
                for at in range(_BLOCK):
                    held, offered = best[place, at], squared[at]
                    best[place, at], squared[at] = min(held, offered), max(held, offered)
        for at in range(size):
            itself = int(best[0, at] == 0)
            for place in range(itself, itself + k):
                means[start + at] += np.sqrt(best[place, at]) / k
    return means


@kernel
def mix_into(hashes: np.ndarray, keys: np.ndarray) -> None:
    """Fold one more column into each row's hash."""
    for row in range(len(keys)):
        hashes[row] = splitmix(hashes[row] + keys[row])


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
