"""The tables of `stats`, from its summary.

Skewness and excess kurtosis are the plain moment ratios, as in Spark and SciPy. Booleans count as 0 and 1,
and nested columns get only `count` and `missing`. With missing cells the pairwise matrix may not be a true
covariance, and an axis whose variance comes out negative is given 0. The axes are in the columns' own units,
while the report standardises them first.
"""

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession

from simspark.names import LEAST_ROWS_SHOWN, folded
from simspark.numerics.columns import ColumnSummary
from simspark.spark.cluster import task_numbers
from simspark.spark.private import from_arrow_schema
from simspark.spark.table import Table
from simspark.stats.groups import Groups
from simspark.stats.moments import TableSummary
from simspark.stats.pairs import PairMoments, principal_axes

_QUANTILES = {"p01": 0.01, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "p99": 0.99}
_COLUMNS = pa.schema(
    [
        *((name, pa.string()) for name in ("column", "type")),
        *((name, pa.int64()) for name in ("count", "missing")),
        *((name, pa.float64()) for name in ("mean", "std", "variance", "min", "max", "skewness", "kurtosis")),
        *((name, pa.float64()) for name in _QUANTILES),
        ("distinct", pa.int64()),
        *((name, pa.string()) for name in ("min_text", "max_text")),
    ]
)


def columns_table(table: Table, summary: TableSummary) -> pa.Table:
    types = {folded(name): data_type for name, data_type in table.dtypes}
    rows = [_describe(column) | {"type": types[folded(column.name)]} for column in summary.columns]
    return pa.Table.from_pylist(rows, _COLUMNS)


def covariance_table(names: list[str], pairs: PairMoments, spearman: np.ndarray | None) -> pa.Table:
    first, second = np.indices(pairs.products.shape).reshape(2, -1)
    table = {
        "column_a": pa.array(names, pa.string()).take(first),
        "column_b": pa.array(names, pa.string()).take(second),
        "count": np.broadcast_to(pairs.count, pairs.products.shape).astype(np.int64).ravel(),
        "covariance": _or_null(pairs.covariance),
        "correlation": _or_null(pairs.correlation),
    }
    return pa.table(table if spearman is None else table | {"spearman": _or_null(spearman)})


def axes_table(names: list[str], pairs: PairMoments) -> pa.Table:
    variances, axes = principal_axes(pairs.covariance)
    axis, column = np.indices(axes.shape).reshape(2, -1)
    return pa.table(
        {
            "axis": (axis + 1).astype(np.int32),
            "variance": variances[axis],
            "share": _or_null(variances[axis] / (variances.sum() or np.nan)),
            "column": pa.array(names, pa.string()).take(column),
            "loading": axes.T.ravel(),
        }
    )


def groups_table(groups: Groups, columns: list[ColumnSummary], hides_rare: bool) -> pa.Table:
    group, column = np.indices(groups.count.shape).reshape(2, -1)
    has_numbers = (groups.count > 0) & [each.kind == "number" for each in columns]
    statistics = {
        "mean": groups.mean,
        "std": groups.std,
        "min": groups.low,
        "median": groups.medians,
        "max": groups.high,
    }
    table = {
        "group": groups.names.cast(pa.string()).take(group),
        "column": pa.array([each.name for each in columns], pa.string()).take(column),
        "rows": groups.rows[group],
        "count": groups.count.ravel(),
        "missing": groups.rows[group] - groups.count.ravel(),
        **{name: _or_null(np.where(has_numbers, values, np.nan)) for name, values in statistics.items()},
    }
    is_rare = (groups.rows < LEAST_ROWS_SHOWN) & np.array(groups.names.is_valid()) & hides_rare
    return pa.table(table).filter(~is_rare[group])


def as_frame(spark: SparkSession, table: pa.Table) -> DataFrame:
    if not pyspark.__version__.startswith("3."):
        return spark.createDataFrame(table)
    # Spark 3 takes no Arrow table, and by way of pandas it would confuse null with NaN.
    return task_numbers(spark, 1).mapInArrow(
        lambda _: iter(table.to_batches(100_000)), from_arrow_schema(table.schema)
    )


def _describe(column: ColumnSummary) -> dict[str, object]:
    row: dict[str, object] = {"column": column.name, "count": column.count, "missing": column.missing}
    row["distinct"] = column.distinct
    if column.kind != "number":
        return row | dict(zip(("min_text", "max_text"), column.text_range, strict=True))
    if column.count:
        row |= zip(_QUANTILES, column.quantiles.at(np.array(list(_QUANTILES.values()))), strict=True)
    shape = {
        name: getattr(column.shape, name) for name in ("mean", "std", "variance", "skewness", "kurtosis")
    }
    return row | shape | {"min": column.low, "max": column.high}


def _or_null(matrix: np.ndarray) -> pa.Array:
    return pa.array(matrix.ravel(), pa.float64(), from_pandas=True)
