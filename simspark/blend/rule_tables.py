"""The pinned and the blocked pairs. People type them, so each mistake is named by its row."""

import logging

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.blend.offers import Catalogue
from simspark.errors import refuse
from simspark.names import folded
from simspark.search.keyed import as_type
from simspark.spark.columns import column, resolve
from simspark.spark.private import with_short_plan

log = logging.getLogger(__name__)

EVERY_ITEM = "*"
ROWS_NAMED = 5


def read_pairs(table: DataFrame, catalogue: Catalogue, option: str) -> DataFrame:
    """`id, neighbor, rank, row, typed`. The id is null where it stands for every list."""
    is_pins = option == "--pinned"
    has_rank = is_pins and "rank" in map(folded, table.columns)
    spelled = (
        {"id": "id", "neighbor": "neighbor"} if catalogue.users is None else {"id": "over", "neighbor": "id"}
    )
    spelled |= {"rank": "rank"} if has_rank else {}
    found = resolve(table, spelled.values(), option)
    names = {key: found[name] for key, name in spelled.items()}
    text = {key: F.coalesce(F.trim(column(own).cast("string")), F.lit("")) for key, own in names.items()}
    types = {"id": catalogue.owner_type, "neighbor": catalogue.id_type, "rank": T.IntegerType()}
    cells = {key: as_type(own, types[key]) for key, own in names.items()}
    fault = F.when(text["id"] == "", f"has no {spelled['id']}")
    fault = fault.when(text["neighbor"] == "", f"has no {spelled['neighbor']}")
    for key in ("id", "neighbor"):
        is_star = text[key] == EVERY_ITEM
        if is_pins or key == "neighbor":
            only = f"only the {spelled['id']} column of --blocked"
            fault = fault.when(is_star, f"has {EVERY_ITEM}, which {only} may hold")
        wrong = f"has a value of {spelled[key]} that is no {types[key].simpleString()}, as the other ids are"
        fault, cells[key] = fault.when(~is_star & cells[key].isNull(), wrong), F.when(~is_star, cells[key])
    if is_pins and catalogue.users is None:
        fault = fault.when(cells["id"] == cells["neighbor"], "pins an item to itself")
    if has_rank:
        is_odd = (text["rank"] != "") & (F.coalesce(cells["rank"], F.lit(0)) < 1)
        fault = fault.when(is_odd, "has a rank that is no whole number from 1 up")
    pairs = with_short_plan(
        table.select(
            *(cells.get(key, F.lit(None).cast("int")).alias(key) for key in types),
            F.monotonically_increasing_id().alias("row"),
            F.array(*text.values()).alias("typed"),
            fault.alias("fault"),
        )
        .withColumn("row", F.row_number().over(Window.orderBy("row")))
        .where(F.array_join("typed", "") != "")
    )
    faults = pairs.where("fault is not null").orderBy("row").head(ROWS_NAMED)
    refuse(f"{named_row(row, option)} {row.fault}. Mend or remove that row." for row in faults)
    return pairs.drop("fault")


def named_row(pair: Row, option: str) -> str:
    return f"Row {pair.row:,} of {option} below the header ({', '.join(map(repr, pair.typed))})"


def warn_of_unknown_ids(blocked: DataFrame, catalogue: Catalogue) -> None:
    """A mistyped id blocks nothing, which nobody would notice."""
    ids = F.array("id", "neighbor") if catalogue.users is None else F.array("neighbor")
    named = blocked.select("row", "typed", F.explode(ids).alias("id")).dropna()
    known = catalogue.items.select("id").join(F.broadcast(named.select("id")), "id", "semi")
    unknown = named.join(known, "id", "anti").dropDuplicates(["row"])
    for pair in unknown.orderBy("row").head(ROWS_NAMED):
        log.warning("%s blocks nothing: %r is not in the catalogue.", named_row(pair, "--blocked"), pair.id)
