"""`simspark recommend` and `simspark.recommend`."""

from typing import TYPE_CHECKING

from simspark.command.declaration import command
from simspark.neighbors.options import NeighborGates
from simspark.recommend.options import RecommendOptions
from simspark.recommend.show import show

if TYPE_CHECKING:
    from simspark.command.result import Result
    from simspark.spark.table import Table


@command(
    RecommendOptions,
    gates=NeighborGates,
    show=show,
    key="over",
    example="lake/ratings lake/for_you --id movie --over user --neighbors lake/similar_movies",
    topics={
        "For a first run": "id over neighbors k time include_seen action predict",
        "Choosing users and items": "where queries candidates items title",
        "Tasks and memory": "memory",
    },
)
def recommend(table: "Table", options: RecommendOptions) -> "Result":
    """List each user's best items, from a neighbour table.

    Returns a Spark DataFrame of `over, id, rank, score, reasons`, computed by this call::

        similar = simspark.neighbors(ratings, id="movie", over="user")
        simspark.recommend(ratings, id="movie", over="user", neighbors=similar, k=10)
    """
    from simspark.recommend.compute import compute

    return compute(table, options)
