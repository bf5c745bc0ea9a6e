"""Fitting without Spark, for tests of the mathematics."""

import datetime

import numpy as np
import pyarrow as pa

from simspark.outliers.fit import fit
from simspark.outliers.measured import Measured
from simspark.outliers.options import OutliersOptions
from simspark.outliers.scoring import Scorer
from simspark.outliers.status import History
from simspark.spark.scan import Scan
from simspark.spark.table import Table


def scan_of(matrix, tasks=1):
    table = as_table(matrix)
    return Scan(Table.in_memory(table, tasks), table.column_names)


def as_table(matrix):
    return pa.table({f"c{at}": column for at, column in enumerate(np.asarray(matrix, float).T)})


def fitted(matrix, tasks=1, **options):
    matrix = np.asarray(matrix, float)
    measured = Measured(as_table(matrix[:0]).column_names, None, None, options.get("target"))
    return fit(scan_of(matrix, tasks), measured, OutliersOptions.parse(options))


def scored(matrix, model):
    """The added columns, as a pandas frame."""
    scorer = Scorer(Measured(model.columns, None, None), model, History(datetime.date.min))
    return scorer.score(as_table(matrix)).added_columns(np.ones(len(matrix), bool)).to_pandas()


def outliers_of(matrix, tasks=1, **options):
    return scored(matrix, fitted(matrix, tasks, **options))
