"""`simspark stats` and `simspark.stats`."""

from typing import TYPE_CHECKING

from simspark.command.declaration import command
from simspark.stats.options import StatsGates, StatsOptions
from simspark.stats.show import show

if TYPE_CHECKING:
    from simspark.command.result import Result
    from simspark.spark.table import Table


@command(
    StatsOptions,
    gates=StatsGates,
    main_table="columns",
    show=show,
    example="lake/houses lake/house_stats",
    topics={
        "For a first run": "columns where group",
        "From night to night": "previous merge",
    },
)
def stats(df: "Table", options: StatsOptions) -> "Result":
    """Summarise every column, with covariance and correlation for all pairs.

    Returns the tables `columns`, `covariance` and `axes`, and the `moments` behind them. `merge`
    takes those, or the path of an output::

        monday = simspark.stats(sales_of_monday)
        simspark.stats(sales_of_tuesday, merge=monday.moments).covariance.show()

    With `previous`, which is an earlier result or the path of an output, there is also a `drift` table,
    and with `group` a `groups` table.
    """
    from simspark.stats.compute import compute

    return compute(df, options)
