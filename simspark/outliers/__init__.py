"""`simspark outliers` and `simspark.outliers`."""

from typing import TYPE_CHECKING

from simspark.command.declaration import command
from simspark.outliers.options import OutlierGates, OutliersOptions
from simspark.outliers.show import show

if TYPE_CHECKING:
    from simspark.command.result import Result
    from simspark.spark.table import Table


@command(
    OutliersOptions,
    gates=OutlierGates,
    show=show,
    example="lake/houses lake/odd --id house --columns Sale_Price,Gr_Liv_Area",
    topics={
        "For a first run": "id columns target group where",
        "The fit and its cutoff": "method alpha cutoff scale ledoit_wolf model",
        "Mixed features": "features",
        "From night to night": "previous accepted",
        "Output": "top only_outliers",
    },
)
def outliers(df: "Table", options: OutliersOptions) -> "Result":
    """Score every row by its distance from the others, and say why the odd ones are odd.

    Returns the `table` (the input with `distance, distance_squared, p_value, is_outlier, reasons`),
    the `model`, `counts` and `warnings`. The option `model` takes an earlier result's, or the path
    of an output::

        found = simspark.outliers(houses, id="id")
        found.table.where("is_outlier").show()
        simspark.outliers(new_houses, id="id", model=found.model).table

    With `id` and `previous`, which is an earlier result or the path of an output, the table also has
    `outlier_status` and `first_flagged`. On a first night, `previous=False` gives those columns too.
    """
    from simspark.outliers.compute import compute

    return compute(df, options)
