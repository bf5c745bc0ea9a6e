"""The pairs that each source offers, joined to the catalogue and judged by the rules that need no list."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.blend import picking
from simspark.blend.options import BlendOptions
from simspark.errors import InputError
from simspark.names import folded
from simspark.options.base import named
from simspark.search.keyed import as_type, check_key_type
from simspark.spark.columns import column, quoted, resolve
from simspark.spark.failures import refusal

_MOST_BROADCAST = 2_000_000
# Popular items are tried in bands, each for the lists that are still short and of about so many pairs.
BAND_PAIRS = (200_000, 1_000_000, 5_000_000, 5_000_000)


@dataclass(frozen=True)
class Catalogue:
    items: DataFrame  # id, item (the cells that the rule reads), category, popularity, value (the capped one)
    size: int
    input_rows: int
    options: BlendOptions
    users: DataFrame | None = None  # with the one column id, where the lists are theirs and not the items'

    @classmethod
    def of(cls, df: DataFrame, options: BlendOptions, users: DataFrame | None) -> "Catalogue":
        capped = options.capped[0]
        names = resolve(df, options.wanted().names, "the catalogue")
        for name in named(options.id, options.category, capped):
            check_key_type(df, names[name])

        def cells(name: str | None) -> Column:
            return column(names[name]) if name else F.lit(None).cast("int")

        if options.popularity and df.schema[names[options.popularity]].dataType == T.StringType():
            raise InputError(f"--popularity {options.popularity!r} holds text. Cast it to numbers or dates.")
        is_float = isinstance(df.schema[names[options.id]].dataType, T.FloatType | T.DoubleType)
        items = df.select(
            F.when(~F.isnan(cells(options.id)) if is_float else F.lit(True), cells(options.id)).alias("id"),
            _read_by_rule(
                df, options.rule, ["neighbor"] if users is not None else ["item", "neighbor"]
            ).alias("item"),
            cells(options.category).alias("category"),
            cells(options.popularity).alias("popularity"),
            F.when(cells(capped).isNull(), picking.NO_VALUE)
            .otherwise(F.xxhash64(cells(capped)))
            .alias("value"),
        )
        totals = "count(id)", "sum(count)", "min(if(count > 1, id, null))"
        size, rows, repeated = items.groupBy("id").count().selectExpr(*totals).collect()[0]
        if not size:
            raise InputError(
                "The catalogue has no row with an id. Check its path, and --where if you gave one."
            )
        if repeated is not None:
            raise InputError(
                f"{options.id} {repeated!r} is on more than one row, but the input of blend is the "
                "catalogue, with one row for each item. Keep one of them, perhaps with --where."
            )
        return cls(items.where("id is not null"), size, rows, options, users)

    @property
    def id_type(self) -> T.DataType:
        return self.items.schema["id"].dataType

    @cached_property
    def owners(self) -> DataFrame:
        """`id, item, category` for each list."""
        if self.users is None:
            return self.items.select("id", "item", "category")
        return self.users.select("id", F.lit(True).alias("item"), F.lit(0).alias("category"))

    @cached_property
    def list_count(self) -> int:
        return self.size if self.users is None else self.users.count()

    @property
    def owner_type(self) -> T.DataType:
        return self.owners.schema["id"].dataType

    def as_neighbors(self, blocked: DataFrame | None) -> DataFrame:
        """The items as they are offered, each with the ids in whose lists it is blocked."""
        items = self.items.withColumnsRenamed({"id": "offered", "item": "neighbor"})
        if blocked is None:
            return items
        lists = blocked.groupBy(F.col("neighbor").alias("offered")).agg(
            F.collect_set("id").alias("blocked_for"), F.max(F.col("id").isNull()).alias("blocked_for_all")
        )
        return items.join(F.broadcast(lists), "offered", "left")

    def listed_pairs(self, table: DataFrame, source: int) -> DataFrame:
        """A neighbour table as `id, offered, place, score, is_supported`."""
        option, least = f"--neighbors {self.options.sources[source]}", self.options.min_support
        optional = {"score", "support"} & set(map(folded, table.columns))
        names = resolve(table, ["id", "neighbor", "rank", *optional], option)

        def cells(name: str, kind: T.DataType) -> Column:
            if name not in names:
                return F.lit(None).cast(kind)
            own = names[name]
            return column(own) if table.schema[own].dataType == kind else as_type(own, kind)

        rank = cells("rank", T.IntegerType())
        fault = refusal(f"A rank in {option} is missing, or no whole number from 0 up. Mend that table.")
        return table.select(
            cells("id", self.owner_type).alias("id"),
            cells("neighbor", self.id_type).alias("offered"),
            _place(source, F.when(rank >= 0, rank).otherwise(fault)),
            cells("score", T.DoubleType()).alias("score"),
            (cells("support", T.LongType()) >= least if least else F.lit(True)).alias("is_supported"),
        )

    def joined(self, pairs: DataFrame, short: DataFrame, count: int, neighbors: DataFrame) -> DataFrame:
        """The pairs of the `count` short lists, with what the catalogue says about both sides."""
        pairs = pairs.join(_broadcast_if_small(short.select("id", "item"), count), "id")
        return pairs.join(_broadcast_if_small(neighbors, self.size), "offered", "left")

    def ranked(self, neighbors: DataFrame, first_table: DataFrame) -> DataFrame:
        """The neighbours with a popularity: the catalogue's, or their appearances in the first table."""
        if self.options.popularity:
            return neighbors
        appearances = first_table.groupBy("offered").agg(F.count("*").alias("popularity"))
        return neighbors.drop("popularity").join(appearances, "offered", "left")

    def judged(self, pairs: DataFrame) -> DataFrame:
        """`id, neighbor, place, score, outcome` and for a cap `value`. Only the pair has been judged."""
        refusals = {picking.UNKNOWN: F.col("value").isNull()}
        if self.users is None:
            refusals[picking.ITSELF] = F.col("id") == F.col("offered")
        if "blocked_for" in pairs.columns:
            refusals[picking.BLOCKED] = F.expr("blocked_for_all or array_contains(blocked_for, id)")
        refusals[picking.UNSUPPORTED] = ~F.col("is_supported")
        if self.options.rule:
            refusals[picking.RULED_OUT] = ~F.expr(self.options.rule).eqNullSafe(True)
        outcome = F.coalesce(
            *(F.when(holds, outcome) for outcome, holds in refusals.items()), F.lit(picking.OPEN)
        )
        return pairs.select(
            "id",
            F.col("offered").alias("neighbor"),
            *([F.coalesce("value", F.lit(picking.NO_VALUE)).alias("value")] if self.options.cap else []),
            "place",
            "score",
            outcome.cast("tinyint").alias("outcome"),
        )


def in_rounds(pins: DataFrame | None, tables: list[DataFrame], k: int) -> Iterator[DataFrame]:
    """The top ranks fill most lists, so a table's other rows wait for the next round and its fewer lists."""
    is_top = F.col("place") % (1 << picking.RANK_BITS) <= k + 1 + k // 10
    waiting = None if pins is None else pins.drop("row", "typed")
    for table in tables:
        yield table.where(is_top) if waiting is None else waiting.unionByName(table.where(is_top))
        waiting = table.where(~is_top)
    yield tables[-1].where(~is_top)


def pinned_pairs(pins: DataFrame) -> DataFrame:
    """Ranked pins come first, and the order of the rows settles the rest."""
    order = F.row_number().over(Window.orderBy(F.asc_nulls_last("rank"), "row"))
    return _unscored(pins.select("id", F.col("neighbor").alias("offered"), _place(0, order), "row", "typed"))


def popular_pairs(
    short: DataFrame, ranked: DataFrame, source: int, band: range, by_category: bool
) -> DataFrame:
    """Each short list with the items whose places, among all or in its category, are in the band."""
    popularity, key = F.col("popularity"), ["category"] if by_category else []
    if isinstance(ranked.schema["popularity"].dataType, T.FloatType | T.DoubleType):
        popularity = F.when(~F.isnan(popularity), popularity)  # Spark sorts NaN above all numbers
    order = [popularity.desc_nulls_last(), F.col("offered")]
    rank = F.row_number().over(Window.partitionBy(*key).orderBy(*order))
    chosen = ranked.dropna(subset=key) if key else ranked.orderBy(*order).limit(band[-1])
    chosen = chosen.withColumn("rank", rank).where(F.col("rank").between(band[0], band[-1]))
    chosen, short = chosen.select("*", _place(source, F.col("rank"))), short.select("id", "item", *key)
    return _unscored(short.join(chosen, key) if key else short.crossJoin(F.broadcast(chosen)))


def _unscored(pairs: DataFrame) -> DataFrame:
    return pairs.withColumns({"score": F.lit(None).cast("double"), "is_supported": F.lit(True)})


def _place(source: int, rank: Column) -> Column:
    return (rank.cast("long") + (source << picking.RANK_BITS)).alias("place")


def _broadcast_if_small(table: DataFrame, rows: int) -> DataFrame:
    return F.broadcast(table) if rows <= _MOST_BROADCAST else table


def _read_by_rule(df: DataFrame, rule: str | None, sides: list[str]) -> Column:
    """Check the rule, and keep only the columns that it may mean: they travel with every list."""
    if rule is None:
        return F.lit(True)
    row = F.struct(*map(column, df.columns))
    pairs = df.select(*map(row.alias, sides))
    try:
        # A filter alone would also find bare column names, in the table beneath.
        pairs.where(rule).select(F.expr(rule)).schema  # noqa: B018  (Connect analyses lazily)
    except (AnalysisException, ParseException) as error:
        raise InputError(
            f"--rule {rule!r} is not a valid SQL condition: {str(error).strip().splitlines()[0]} "
            f"Write each column of the catalogue as {' or '.join(f'{side}.NAME' for side in sides)}."
        ) from None
    mentioned = [name for name in df.columns if quoted(name)[1:-1].casefold() in rule.casefold()]
    return F.struct(*map(column, mentioned or df.columns[:1]))
