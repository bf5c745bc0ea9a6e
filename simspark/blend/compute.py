"""Lists from several sources in order of trust. Each is joined only to the lists that are still short."""

import logging
from functools import partial

import numpy as np
from pyspark.errors import ArithmeticException, DateTimeException, NumberFormatException
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from simspark.blend import offers, picking
from simspark.blend.lists import Lists, settle
from simspark.blend.offers import Catalogue
from simspark.blend.options import CATEGORY, POPULAR, ROW_COLUMNS, BlendOptions
from simspark.blend.review import REFUSALS, headline, review
from simspark.blend.rule_tables import ROWS_NAMED, named_row, read_pairs, warn_of_unknown_ids
from simspark.blend.users import users_of
from simspark.command.result import Computed, Result, as_dataframe
from simspark.errors import InputError
from simspark.names import counted, folded
from simspark.neighbors.inspection import title_table
from simspark.spark.columns import column, resolve
from simspark.spark.scan import Scan
from simspark.spark.table import Table

log = logging.getLogger(__name__)

_PINS_RECORDED = 1000


def compute(table: Table, options: BlendOptions) -> Result:
    try:
        return _blended(table.df, options)
    except (ArithmeticException, DateTimeException, NumberFormatException) as error:
        reason = str(error).partition(". ")[0]
        raise InputError(
            f"--rule or --where fails on some rows: {reason}. try_divide and try_cast give null there."
        ) from None


def _blended(df: DataFrame, options: BlendOptions) -> Result:
    if options.min_support and not any(
        "support" in map(folded, t.columns) for t in options.neighbors.values()
    ):
        raise InputError(
            "--min-support needs a support column, and no table of --neighbors has one. Drop it."
        )
    catalogue, blocked, pins = Catalogue.of(df, options, users_of(options)), None, None
    tables = [
        catalogue.listed_pairs(table.df if catalogue.users is None else _as_item_lists(table.df), at)
        for at, table in enumerate(options.neighbors.values(), 1)
    ]
    if options.pinned is not None:
        pins = offers.pinned_pairs(read_pairs(options.pinned.df, catalogue, "--pinned"))
    if options.blocked is not None:
        blocked = read_pairs(options.blocked.df, catalogue, "--blocked")
        warn_of_unknown_ids(blocked, catalogue)
    neighbors, count = catalogue.as_neighbors(blocked), catalogue.list_count
    tally = np.zeros((len(options.sources), picking.OUTCOMES), np.int64)
    lists = Lists(options.k, options.capped[1], catalogue.owners, count, count, tally)

    for pairs in offers.in_rounds(pins, tables, options.k):
        if lists.short_count:
            lists.extend(catalogue.judged(catalogue.joined(pairs, lists.short, lists.short_count, neighbors)))
    ranked = catalogue.ranked(neighbors, tables[0])
    if options.category:
        _fill(lists, catalogue, ranked, CATEGORY)
    tried = _fill(lists, catalogue, ranked, POPULAR)

    counts = _counts(lists, catalogue)
    details: dict[str, object] = {"sources": _by_source(lists, options)}
    _check_ids_match(lists, catalogue, tables)
    _log_short_lists(lists, catalogue, tried)
    if pins is not None and lists.tally[0, picking.TAKEN] < pins.count():
        counts["pins_not_honoured"], details["pins_not_honoured"] = _lost_pins(pins, catalogue, neighbors)
    titles = title_table(Table.through_spark(df), options.id, options.title)
    rows = {"": counts["pairs" if options.layout == "rows" else "queries"]}
    table, reviewed = _laid_out(lists.table(), df, catalogue), partial(review, counts, titles)
    summary = headline(counts, options.k)
    return as_dataframe(Computed({"": table}, counts, summary, rows, details, reviewed))


def _as_item_lists(of_users: DataFrame) -> DataFrame:
    return of_users.withColumnRenamed("id", "neighbor").withColumnRenamed("over", "id")


def _fill(lists: Lists, catalogue: Catalogue, ranked: DataFrame, source: str) -> int:
    """Offer ever less popular items. Returns how many were tried for a list that is still short."""
    tried, number = 0, catalogue.options.sources.index(source)
    for turn, most_pairs in enumerate(offers.BAND_PAIRS, 1):
        if not lists.short_count or tried >= catalogue.size:
            break
        width = max(lists.k << turn, most_pairs // lists.short_count)
        band, tried = range(tried + 1, tried + width + 1), tried + width
        pairs = offers.popular_pairs(lists.short, ranked, number, band, source == CATEGORY)
        if lists.extend(catalogue.judged(pairs)) < width:  # no category reaches the end of the band
            break
    return tried


def _counts(lists: Lists, catalogue: Catalogue) -> dict[str, int]:
    size, lost = catalogue.size, catalogue.input_rows - catalogue.size
    if lost:
        log.warning("Left out %s of the catalogue with no %s.", counted(lost, "row"), catalogue.options.id)
    count, owner = catalogue.list_count, "item" if catalogue.users is None else "user"
    if lists.empty_count == count:
        raise InputError(
            f"No {owner} has a list. Every pair that was offered is refused: {_removed(lists.tally.sum(0))}."
        )
    return {
        "input_rows": catalogue.input_rows,
        **({"rows_without_id": lost} if lost else {}),
        "items": size,
        **({} if catalogue.users is None else {"users": count}),
        "queries": count,
        "listed": count - lists.empty_count,
        "full": count - lists.short_count,
        "pairs": int(lists.tally[:, picking.TAKEN].sum()),
    }


def _by_source(lists: Lists, options: BlendOptions) -> dict[str, dict[str, int]]:
    names = {picking.TAKEN: "listed"} | {outcome: refusal.name for outcome, refusal in REFUSALS.items()}
    return {
        source: {name: int(outcomes[outcome]) for outcome, name in names.items()}
        for source, outcomes in zip(options.sources, lists.tally, strict=True)
        if outcomes.any() or source in options.neighbors
    }


def _removed(outcomes: np.ndarray) -> str:
    return "; ".join(
        f"for {outcomes[outcome]:,}, {each.reason}" for outcome, each in REFUSALS.items() if outcomes[outcome]
    )


def _check_ids_match(lists: Lists, catalogue: Catalogue, tables: list[DataFrame]) -> None:
    """A table that gave nothing may have other ids than the catalogue. Only then is all of it read."""
    for number, (name, pairs) in enumerate(zip(catalogue.options.neighbors, tables, strict=True), 1):
        outcomes, was_asked = lists.tally[number], lists.tally[number:].any()
        if was_asked and outcomes.sum() == outcomes[picking.UNKNOWN] and not pairs.isEmpty():
            known = catalogue.items.select(F.col("id").alias("known"))
            sides = ["id", "offered"] if catalogue.users is None else ["offered"]
            ids = pairs.select(F.explode(F.array(*sides)).alias("known"))
            if ids.join(known, "known", "semi").isEmpty():
                raise InputError(
                    f"--neighbors {name} has no item of the catalogue. Check that it was built with the "
                    "same --id, and that the ids are written alike."
                )


def _log_short_lists(lists: Lists, catalogue: Catalogue, tried: int) -> None:
    if lists.short_count:
        searched = f"the {tried:,} most popular items" if tried < catalogue.size else "the whole catalogue"
        log.info(
            "%s ended shorter than %d: the rules allow no more from the tables and %s.",
            *(counted(lists.short_count, "list"), lists.k, searched),
        )


def _lost_pins(
    pins: DataFrame, catalogue: Catalogue, neighbors: DataFrame
) -> tuple[int, list[dict[str, object]]]:
    """Pins come before all other offers, so they can be settled again by themselves."""
    judged = catalogue.judged(catalogue.joined(pins, catalogue.owners, catalogue.list_count, neighbors))
    held = Scan(judged, judged.columns).collect()
    items = held["id"].combine_chunks().dictionary_encode().indices.to_numpy()
    order, outcomes = settle(
        items, held.to_struct_array().combine_chunks(), catalogue.options.k, catalogue.options.capped[1]
    )
    outcome_at = dict(zip(held["place"].to_numpy()[order].tolist(), outcomes.tolist(), strict=True))
    unknown = "the item is not in the catalogue" if catalogue.users is None else "the user gets no list"
    reasons = {None: unknown, picking.UNNEEDED: "earlier pins fill the list"}
    reasons |= {outcome: refusal.reason for outcome, refusal in REFUSALS.items()}
    lost: list[tuple[Row, str]] = []
    for pin in pins.select("row", "typed", "place").orderBy("row").collect():
        if (outcome := outcome_at.get(pin.place)) not in (picking.TAKEN, picking.REPEATED):
            lost.append((pin, reasons[outcome]))
    for pin, reason in lost[:ROWS_NAMED]:
        log.warning("%s is not honoured: %s.", named_row(pin, "--pinned"), reason)
    if len(lost) > ROWS_NAMED:
        log.warning("In all, %s pins are not honoured. The report lists them.", f"{len(lost):,}")
    recorded = [
        {"row": pin.row, "id": pin.typed[0], "neighbor": pin.typed[1], "reason": why} for pin, why in lost
    ]
    return len(lost), recorded[:_PINS_RECORDED]


def _laid_out(lists: DataFrame, df: DataFrame, catalogue: Catalogue) -> DataFrame:
    options, users = catalogue.options, catalogue.users
    sources = F.array(*map(F.lit, options.sources))
    names = resolve(df, [options.id, *(options.columns or ())])
    extra = [column(names[name]) for name in options.columns or ()]
    cells = df.select(column(names[options.id]).alias("id"), *extra)
    rows = lists.select(
        "id", "list.score", "list.place", F.posexplode("list.neighbor").alias("at", "neighbor")
    )
    at = F.col("at")
    rows = rows.select(
        "id",
        "neighbor",
        (at + 1).alias("rank"),
        F.col("score")[at].alias("score"),
        sources[F.shiftright(F.col("place")[at], picking.RANK_BITS).cast("int")].alias("source"),
    )
    if extra:
        rows = rows.join(cells.withColumnRenamed("id", "neighbor"), "neighbor").select(*ROW_COLUMNS, *extra)
    owner, entry, array = ("id", "neighbor", "neighbors") if users is None else ("over", "id", "items")
    rows = rows.toDF(owner, entry, *rows.columns[2:])
    if options.layout == "rows":
        return rows
    entries = F.collect_list(F.struct(entry, *ROW_COLUMNS[2:], *extra))
    arrays = rows.groupBy(owner).agg(F.array_sort(entries, lambda a, b: a["rank"] - b["rank"]).alias(array))
    owners = cells.dropna(subset="id") if users is None else users.toDF(owner)
    return owners.join(arrays, owner, "left").withColumn(array, F.coalesce(array, F.array()))
