"""What a reader of statistics or outliers should know about the columns, in sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from simspark.names import listed
from simspark.numerics.columns import ColumnSummary
from simspark.numerics.whitening import Whitening

_RELATIONS_LISTED = 8


def about_cells(columns: Sequence[ColumnSummary]) -> Iterator[str]:
    if empty := [column.name for column in columns if not column.count]:
        yield f"Empty in every row: {listed(empty)}."
    if gappy := [column.name for column in columns if 0 < column.count < column.missing]:
        yield f"Missing in most rows: {listed(gappy)}."
    if constant := [column.name for column in columns if column.count > 1 and column.low == column.high]:
        yield f"Constant: {listed(constant)}."


def about_relations(names: Sequence[str], whitening: Whitening) -> Iterator[str]:
    sets = sorted({tuple(np.flatnonzero(row).tolist()) for row in whitening.tied if row.sum() > 1})
    for members in sets[:_RELATIONS_LISTED]:
        yield f"Dependent, each following exactly from the others: {listed(names[at] for at in members)}."
