"""`simspark embed` and `simspark.embed`."""

from typing import TYPE_CHECKING

from simspark.command.declaration import command
from simspark.embed.options import EmbedOptions

if TYPE_CHECKING:
    from simspark.command.result import Result
    from simspark.spark.table import Table


@command(
    EmbedOptions,
    key="id",
    example="lake/houses lake/house_vectors --id house --label Sale_Price",
    topics={
        "For a first run": "id label dimensions",
        "Repeated ids": "repeats time",
        "Earlier models": "model warm_start",
        "Training": "hidden min_count epochs patience validation batch_size learning_rate workers",
    },
)
def embed(df: "Table", options: EmbedOptions) -> "Result":
    """Learn a vector for each row of a mixed table.

    Without `label` an autoencoder is trained, and with it a predictor. `model` embeds without training,
    and `warm_start` trains on; each takes the `model` of an earlier result, or the path of an output.
    Returns the `table` of `id, embedding`, the `model`, and the record of the `training`::

        learned = simspark.embed(houses, id="id", label="price")
        simspark.neighbors(learned.table, id="id", vector="embedding", measure="euclidean")
        simspark.embed(new_houses, id="id", model=learned.model).table
    """
    from simspark.embed.compute import compute

    return compute(df, options)
