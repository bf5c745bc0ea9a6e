"""Each user's best unseen items: the sums of the neighbour scores of the items that they have."""

import logging
import math

from pyspark.sql import types as T

from simspark.command.result import Computed, Result, Review, Staged, as_dataframe, dry_run
from simspark.errors import InputError
from simspark.neighbors.inspection import title_table
from simspark.neighbors.review import stored_titles
from simspark.options.base import named
from simspark.recommend.liking import Liking
from simspark.recommend.options import RecommendOptions
from simspark.search.keyed import Keyed, as_type, check_key_type, id_column
from simspark.search.keys import ID
from simspark.search.links.planning import Links, refuse_distances
from simspark.search.links.scorer import Recommender, user_block
from simspark.search.losses import log_losses
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import EventColumns, read_histories
from simspark.search.table import list_table
from simspark.search.tiling import Search
from simspark.search.workload import Cluster
from simspark.spark.columns import column, resolve
from simspark.spark.table import Table

log = logging.getLogger(__name__)

_WANTED = "__simspark_wanted"
_LEAST_WEIGHTED_SCORE = 1e-300  # what only dislikes lead to is not offered


def compute(source: Table, options: RecommendOptions) -> Result:
    names = resolve(source, named(options.id, options.over, options.value, options.time))
    titles = title_table(options.items, options.id, options.title)
    neighbors = options.neighbors
    if options.queries is not None:
        source = _among(source, names[options.over], options.queries, options.over, "--queries")
    if options.candidates is not None:
        offered = resolve(neighbors, ["neighbor"], "--neighbors")["neighbor"]
        neighbors = _among(neighbors, offered, options.candidates, options.id, "--candidates")
    keyed = Keyed.by(source, {ID: names[options.id]})
    value = names[options.value] if options.value else None
    time = names[options.time] if options.time and options.uses_time else None
    columns = EventColumns(keyed.keys, names[options.over], value, time)
    repeats = options.repeats or ("mean" if value else "max")
    # An item is seen even where its value is missing.
    rules = EventRules(options.id, options.over, repeats, span=options.span, keeps_missing_values=True)
    least = _LEAST_WEIGHTED_SCORE if value else -math.inf
    search, item = Search(Recommender(), options.k, least, one_table=False), keyed.type_of(ID)
    refuse_distances(options.neighbors)

    with Cluster.of(source.spark, options.memory) as cluster:
        links = Links.read(neighbors, item, cluster)
        histories = read_histories(source, columns, rules, cluster)
        log_losses(histories.counts, options)
        users = histories.counts["users"]
        plan = links.plan(users, histories.counts["ratings"], search, cluster)
        if options.dry_run:
            return dry_run(plan.describe(), plan.forecast(), plan.to_json())
        if value:
            liking = Liking.of(histories)
            log.info("%s", liking.describe(value))
        blocks = histories.parts.map_values(liking.user_block if value else user_block)
        found = links.index(plan, blocks, search).search(search)
    lists, tally = found.lists, found.tally
    if not tally["pairs"]:
        source_item = f"liked {options.id}" if value else options.id
        raise InputError(
            f"Nothing can be recommended: --neighbors leads from no {source_item} of the input to an unseen "
            "one. Check that it was built with the same --id, and that the ids are written alike."
        )
    reasons = T.ArrayType(T.StructType().add(ID, item).add("score", T.DoubleType()))
    table = list_table(
        lists, {"over": source.schema[columns.over].dataType, ID: item}, {"reasons": reasons}, search.scorer
    )
    counts = {**histories.counts, "listed": tally["listed"], "pairs": tally["pairs"]}
    headline = f"{tally['listed']:,} of {users:,} users have a list."

    def review(staged: Staged) -> Review:
        return Review(stored_titles(titles)[1], {"coverage": tally["listed"] / users})

    details = {"plan": plan.to_json()}
    rows, is_filtered = {"": tally["pairs"]}, options.queries is not None
    return as_dataframe(Computed({"": table}, counts, headline, rows, details, review, is_filtered))


def _among(table: Table, name: str, ids: Table, id_name: str, option: str) -> Table:
    """The rows whose cell in that column is one of the option's ids."""
    check_key_type(table, name)
    wanted = ids.df.select(
        as_type(id_column(ids, id_name, option), table.schema[name].dataType).alias(_WANTED)
    )
    kept = table.df.join(wanted, column(name) == column(_WANTED), "semi")
    if kept.isEmpty():
        raise InputError(f"No id in {option} is in the column {name!r}. Check that they are written alike.")
    return Table.through_spark(kept)
