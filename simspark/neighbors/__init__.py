"""`simspark neighbors`, `simspark.neighbors` and `simspark.score`."""

from typing import TYPE_CHECKING

from simspark.command.declaration import command
from simspark.neighbors.options import NeighborGates, NeighborsOptions
from simspark.neighbors.show import show

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from simspark.command.result import Result
    from simspark.spark.table import Table


@command(
    NeighborsOptions,
    gates=NeighborGates,
    show=show,
    key="id",
    example="lake/ratings lake/similar --id movie --over user",
    topics={
        "For a first run": "id over value columns vector measure k time where items title",
        "Which rows and pairs": "queries candidates group against pairs min_support min_score",
        "Long input": "shrinkage weighting",
        "Columns and vectors": "recall scale model",
        "Settings of single measures": "p",
        "Tasks and memory": "memory block_items",
    },
)
def neighbors(table: "Table", options: NeighborsOptions) -> "Result":
    """Find each item's k most similar items.

    Returns a Spark DataFrame of `id, neighbor, rank, score`, and for long input `raw_score, support`.
    It also has `counts`, `plan` and `warnings`. The lists are computed by this call::

        simspark.neighbors(ratings, id="movie", over="user", value="rating", measure="pearson", k=20)
        simspark.neighbors(houses, id="id", columns=["price", "area"], measure="euclidean", queries=[7, 8])
    """
    from simspark.neighbors.compute import compute

    return compute(table, options)


def score(
    a: "ArrayLike",
    b: "ArrayLike",
    measure: str = "cosine",
    *,
    covariance: "ArrayLike | None" = None,
    **options: object,
) -> float:
    """The measure's textbook value for two vectors, or NaN where it is undefined.

    NaN marks an absent entry, treated as `missing` says. `covariance` is for `mahalanobis`, and the other
    options are the measure's own, such as `p` or `tversky`::

        simspark.score([1, 3, 2, 4], [1, 4, 2, 3], "kendall")
        simspark.score([0.5, 0.5], [0, 1], "mahalanobis", covariance=[[0.3, 0.2], [0.2, 0.3]])
    """
    from simspark.neighbors.one_pair import score_pair

    return score_pair(a, b, measure, covariance, options)
