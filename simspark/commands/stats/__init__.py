"""`simspark stats` and `simspark.stats`."""

from typing import Any

from simspark.commands.command import command
from simspark.commands.stats.options import StatsOptions


@command(
    StatsOptions,
    example="lake/houses lake/house_stats",
    topics={
        "For a first run": "columns where",
    },
)
def stats(df: Any, options: StatsOptions) -> Any:
    """Summarise every column, with covariance and correlation for all pairs.

    Returns the tables `columns`, `covariance` and `axes`, and the `moments` behind them. `merge`
    takes those, or the path of an output::

        monday = simspark.stats(sales_of_monday)
        simspark.stats(sales_of_tuesday, merge=monday.moments).covariance.show()
    """
    from simspark.commands.stats.compute import compute

    return compute(df, options)
