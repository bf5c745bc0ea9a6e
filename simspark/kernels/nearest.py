"""The nearest few of a small set of reference rows, for the local outlier method."""

from functools import partial

import numpy as np

from simspark.kernels.compiling import kernel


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

    `rows` is (rows, columns) and `references` is (columns, more than k), both float32. A column adds at
    most its cap, and nothing where the row has NaN. The first reference that equals a row, in its cells
    and its tag, is that row itself and is passed over.
    """
    columns, count = references.shape
    best, places = np.full((len(rows), k), np.inf, np.float32), np.zeros((len(rows), k), np.int32)
    squared = np.empty(count, np.float32)
    for row in range(len(rows)):
        squared[:] = 0
        for column in range(columns):
            value, line, cap = rows[row, column], references[column], caps[column]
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
