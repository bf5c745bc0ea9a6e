"""`simspark neighbors` and `simspark.neighbors`."""

from typing import Any

from simspark.commands.command import command
from simspark.commands.neighbors.options import NeighborGates, NeighborsOptions
from simspark.commands.neighbors.show import show


@command(
    NeighborsOptions,
    gates=NeighborGates,
    show=show,
    example="lake/ratings lake/similar --id movie --over user --measure auto",
    topics={
        "For a first run": "id over value columns vector measure k shrinkage",
        "Which rows and pairs": "where queries candidates group against pairs min_support min_score",
        "Titles": "items title",
        "Long input": "weighting",
        "Columns and vectors": "recall scale model",
        "Settings of single measures": "p",
        "Tasks and memory": "memory block_items",
    },
)
def neighbors(df: Any, options: NeighborsOptions) -> Any:
    """Find each item's k most similar items.

    Returns a Spark DataFrame of `id, neighbor, rank, score`, and for long input `raw_score, support`.
    It also has `counts`, `plan` and `warnings`. The lists are computed by this call::

        simspark.neighbors(ratings, id="movie", over="user", value="rating", measure="pearson", k=20)
        simspark.neighbors(houses, id="id", columns=["price", "area"], measure="euclidean", queries=[7, 8])
    """
    from simspark.commands.neighbors.compute import compute

    return compute(df, options)
