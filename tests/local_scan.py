"""Fitting without Spark, for tests of the mathematics."""

import datetime

import numpy as np
import pyarrow as pa

from simspark.outliers.fit import fit
from simspark.outliers.measured import Measured
from simspark.outliers.options import OutliersOptions
from simspark.outliers.scoring import Scorer
from simspark.outliers.status import History


class Parts:
    """A Scan over a matrix that is cut into tasks of two tables each."""

    def __init__(self, matrix, tasks=1):
        self.columns = as_table(matrix[:0]).column_names
        self.tasks = [np.array_split(part, 2) for part in np.array_split(matrix, tasks)]

    def summarize(self, function):
        return [function(as_table(part) for part in task if len(part)) for task in self.tasks]


def as_table(matrix):
    return pa.table({f"c{at}": column for at, column in enumerate(np.asarray(matrix, float).T)})


def fitted(matrix, tasks=1, **options):
    matrix = np.asarray(matrix, float)
    measured = Measured(as_table(matrix[:0]).column_names, None, None, options.get("target"))
    return fit(Parts(matrix, tasks), measured, OutliersOptions.parse(options))


def scored(matrix, model):
    """The added columns, as a pandas frame."""
    scorer = Scorer(Measured(model.columns, None, None), model, History(datetime.date.min))
    return scorer.score(as_table(matrix)).added_columns(np.ones(len(matrix), bool)).to_pandas()


def outliers_of(matrix, tasks=1, **options):
    return scored(matrix, fitted(matrix, tasks, **options))
