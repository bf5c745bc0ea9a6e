"""`simspark evaluate` and `simspark.evaluate`."""

from typing import TYPE_CHECKING

from simspark.command.declaration import command
from simspark.evaluate.options import EvaluateOptions

if TYPE_CHECKING:
    from simspark.command.result import Result
    from simspark.spark.table import Table


@command(
    EvaluateOptions,
    example="lake/ratings lake/trial --id movie --over user --value rating --time time",
    topics={
        "For a first run": "id over value time measure split",
        "What to try": "k shrinkage weighting penalty",
        "How to judge": "at holdout test_users",
        "Tasks and memory": "memory block_items",
    },
)
def evaluate(table: "Table", options: EvaluateOptions) -> "Result":
    """Compare measures and settings on held-out history.

    Returns a Spark DataFrame with a row of metrics for each setting and for the baseline `popular`,
    the best first::

        simspark.evaluate(ratings, id="movie", over="user", measure=["cosine", "rp3beta"], k=[20, 100])
    """
    from simspark.evaluate.compute import compute

    return compute(table, options)
