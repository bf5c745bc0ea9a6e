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


def fitted(matrix, tasks=1, method="classical", **options):
    """By the textbook, unless the method or the cutoff is named as "auto"."""
    cutoff = {"auto": "auto", "local": "empirical"}.get(method, "chi2")
    scan = scan_of(np.asarray(matrix, float), tasks)
    measured = Measured(scan.columns, None, None, options.get("target"))
    return fit(scan, measured, OutliersOptions.parse({"method": method, "cutoff": cutoff} | options))


def scored(matrix, model):
    """The added columns, as a pandas frame."""
    scorer = Scorer(Measured(model.columns, None, None), model, History(datetime.date.min))
    return scorer.score(as_table(matrix)).added_columns(np.ones(len(matrix), bool)).to_pandas()


def outliers_of(matrix, tasks=1, **options):
    return scored(matrix, fitted(matrix, tasks, **options))
