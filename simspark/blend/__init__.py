"""`simspark blend` and `simspark.blend`."""

from typing import TYPE_CHECKING

from simspark.blend.options import BlendOptions
from simspark.blend.show import show
from simspark.command.declaration import command
from simspark.neighbors.options import NeighborGates

if TYPE_CHECKING:
    from simspark.command.result import Result
    from simspark.spark.table import Table


@command(
    BlendOptions,
    gates=NeighborGates,
    show=show,
    key="id over",
    example="lake/products lake/lists --id sku --neighbors lake/together --neighbors lake/alike "
    "--popularity sold --rule neighbor.in_stock",
    topics={
        "For a first run": "id neighbors k popularity category rule title",
        "Rules": "where pinned blocked min_support cap queries",
        "Output": "layout columns",
    },
)
def blend(df: "Table", options: BlendOptions) -> "Result":
    """Give each item of a catalogue, or each user, the list that a shop shows.

    The input is the catalogue, with one row for each item. Returns a Spark DataFrame of
    `id, neighbor, rank, score, source`, or for users `over, id, rank, score, source`, computed by this call::

        simspark.blend(products, id="sku", neighbors={"together": bought, "alike": described},
                       popularity="sold", rule="neighbor.in_stock and neighbor.price <= 2 * item.price")
    """
    from simspark.blend.compute import compute

    return compute(df, options)
