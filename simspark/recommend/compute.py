"""Each user's best items: the sums of the neighbour scores of the items that they have."""

import logging
import math
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from pyspark.sql import types as T

from simspark.command.result import Computed, Result, as_dataframe, dry_run
from simspark.errors import InputError
from simspark.names import listed
from simspark.neighbors.inspection import title_table
from simspark.options.base import named
from simspark.recommend.liking import Liking
from simspark.recommend.options import RecommendOptions
from simspark.recommend.review import review
from simspark.search.keyed import Keyed, as_type, check_key_type, id_column
from simspark.search.keys import ACTION, ID, IS_CANDIDATE
from simspark.search.links.planning import Links, Recommending, check_actions, has_values, refuse_distances
from simspark.search.links.scorer import Recommender, user_block
from simspark.search.losses import log_losses
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import EventColumns, read_histories
from simspark.search.sequences.learning import learn, usual_recipe
from simspark.search.sequences.log import EventLog
from simspark.search.sequences.offering import LEAST_SCORE, Offering, stored_rates
from simspark.search.sequences.recipe import Recipe, Weights
from simspark.search.sequences.scorer import RETURN_RATE
from simspark.search.table import list_table
from simspark.search.tiling import Search
from simspark.search.workload import Cluster
from simspark.spark.columns import column, resolve
from simspark.spark.table import Table

log = logging.getLogger(__name__)

_WANTED = "__simspark_wanted"


def compute(source: Table, options: RecommendOptions) -> Result:
    names = resolve(source, named(options.id, options.over, options.value, options.time, options.action))
    titles = title_table(options.items, options.id, options.title)
    keyed = Keyed.by(
        source, {ID: names[options.id]} | ({ACTION: names[options.action]} if options.action else {})
    )
    resolve(options.neighbors, [ID, "neighbor", "score"], "--neighbors")
    refuse_distances(options.neighbors)
    check_actions(options.neighbors, options.action is not None)
    item, recipe = keyed.type_of(ID), Recipe.of(options.neighbors)

    with Cluster.of(source.spark, options.memory) as cluster:
        job, input_counts, weights = (
            _in_order(keyed, names, recipe, options, cluster)
            if options.follows_events(recipe is not None)
            else _as_pairs(keyed, names, options, cluster)
        )
        log_losses(input_counts, options)
        plan = job.plan(cluster)
        if options.dry_run:
            return dry_run(plan.describe(), plan.forecast(), plan.to_json())
        found = job.index(plan).search(job.search)
    tally = found.tally
    if not tally["pairs"]:
        source_item = f"liked {options.id}" if options.value else options.id
        raise InputError(
            f"Nothing can be recommended: --neighbors leads from no {source_item} of the input to an unseen "
            "one. Check that it was built with the same --id, and that the ids are written alike."
        )
    reason = T.StructType().add(ID, item).add("score", T.DoubleType())
    if weights:
        reason.add("why", T.StringType())
    if options.action:
        reason.add(ACTION, T.StringType())
    ids = {"over": source.schema[names[options.over]].dataType, ID: item}
    lists = list_table(found.lists, ids, {"reasons": T.ArrayType(reason)}, job.search.scorer)
    counts = {**input_counts, "listed": tally["listed"], "pairs": tally["pairs"]}
    headline = f"{tally['listed']:,} of {counts['users']:,} users have a list."
    rows, details = {"": tally["pairs"]}, {"plan": plan.to_json()}
    if weights:
        details["weights"] = weights.model_dump()
    reviewed = partial(review, options, counts, titles)
    return as_dataframe(
        Computed({"": lists}, counts, headline, rows, details, reviewed, options.queries is not None)
    )


class _Read(NamedTuple):
    job: Recommending
    counts: dict[str, int]  # of the input
    weights: Weights | None = None


def _links(item: T.DataType, options: RecommendOptions, cluster: Cluster) -> Links:
    table = options.neighbors
    if options.candidates is not None:
        offered = resolve(table, ["neighbor"], "--neighbors")["neighbor"]
        table = _among(table, offered, options.candidates, options.id, "--candidates")
    return Links.read(table, item, cluster, options.action is not None)


def _as_pairs(keyed: Keyed, names: dict[str, str], options: RecommendOptions, cluster: Cluster) -> _Read:
    """Each of a user's items counts 1, or by its --value."""
    links = _links(keyed.type_of(ID), options, cluster)
    value = names[options.value] if options.value else None
    time = names[options.time] if options.time and (options.window or options.repeats == "last") else None
    columns = EventColumns(keyed.keys, names[options.over], value, time)
    repeats = options.repeats or ("mean" if value else "max")
    # An item is seen even where its value is missing.
    rules = EventRules(options.id, options.over, repeats, span=options.span, keeps_missing_values=True)
    histories = read_histories(_of_queries(keyed.table, columns.over, options), columns, rules, cluster)
    if value:
        liking = Liking.of(histories)
        log.info("%s", liking.describe(value))
    blocks = histories.parts.map_values(liking.user_block if value else user_block)
    # What only dislikes lead to is not offered.
    search = Search(Recommender(), options.k, LEAST_SCORE if value else -math.inf, one_table=False)
    counts = histories.counts
    return _Read(Recommending(links, blocks, counts["users"], counts["ratings"], search), counts)


def _in_order(
    keyed: Keyed, names: dict[str, str], recipe: Recipe | None, options: RecommendOptions, cluster: Cluster
) -> _Read:
    """Each event counts by its action and its age, as the table's recipe says or else the input teaches."""
    table, item = options.neighbors, keyed.type_of(ID)
    links = _links(item, options, cluster)
    is_next = RETURN_RATE in table.columns and (recipe is not None or has_values(table, RETURN_RATE))
    if recipe and recipe.predict != options.predict:
        raise InputError(
            f"--neighbors predicts {recipe.predict!r}, and --predict is {options.predict!r}. Give both "
            "commands the same --predict."
        )
    if options.candidates is not None:
        ids = column(id_column(options.candidates, options.id, "--candidates"))
        keyed = keyed.with_role(IS_CANDIDATE, options.candidates.df.select(ids))
    columns = EventColumns(keyed.keys, names[options.over], None, options.time and names[options.time])
    rules = EventRules(options.id, options.over, span=options.span, predict=options.predict)
    asked = _of_queries(keyed.table, columns.over, options)
    # Some of today's users need not have bought anything.
    events = everyone = EventLog.read(
        asked, columns, rules, cluster, needs_targets=not recipe and asked is keyed.table
    )
    top_score = None
    if recipe is None:
        everyone = events if asked is keyed.table else EventLog.read(keyed.table, columns, rules, cluster)
        # From all of the table, so that --candidates changes no score.
        whole = (
            links if options.candidates is None else Links.read(table, item, cluster, bool(options.action))
        )
        recipe, top_score = _learned(everyone, whole, options), None if is_next else whole.top_score
    weights = recipe.weights(options.include_seen)
    _check_known(events, weights.lists, options)
    recommender = Recommender(
        predict=options.predict,
        offers_seen=options.include_seen,
        relation="follows" if is_next and events.has_times else "goes with",
    )
    rates = stored_rates(table, item, cluster) if is_next and recommender.offers_own else None
    offering = Offering(links, recipe.weights(options.include_seen, top_score), everyone, rates)
    return _Read(offering.to(events, recommender, options.k, cluster), events.counts, weights)


def _learned(everyone: EventLog, links: Links, options: RecommendOptions) -> Recipe:
    if options.dry_run:
        return usual_recipe(everyone)
    learned = learn(everyone, math.ceil(links.length))
    log.info("%s", learned.describe(options.over))
    return learned.recipe


def _check_known(events: EventLog, weighted: Collection[str], options: RecommendOptions) -> None:
    if not (unknown := sorted(events.census.events.keys() - weighted)):
        return
    new, known = (listed(map(repr, names)) for names in (unknown, weighted))
    said = f"The column {options.action!r} has {new}, but --neighbors knows only {known}."
    if len(unknown) == len(events.census.events):
        raise InputError(f"{said} Check that both commands have the same --action.")
    log.warning("%s Such events count for nothing until neighbors has seen them.", said)


def _of_queries(table: Table, over: str, options: RecommendOptions) -> Table:
    return (
        table if options.queries is None else _among(table, over, options.queries, options.over, "--queries")
    )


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
