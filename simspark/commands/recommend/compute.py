"""Each user's best unseen items: the sums of the neighbour scores of the items that they have."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from simspark.commands.dry_run import with_dry_run
from simspark.commands.losses import log_losses
from simspark.commands.neighbors.inspection import title_table
from simspark.commands.neighbors.review import stored_titles
from simspark.commands.product import Product, Result, Review, Staged, as_dataframe
from simspark.commands.recommend.options import RecommendOptions
from simspark.engine.histories import EventColumns, read_histories
from simspark.engine.keyed import Keyed, as_type, check_key_type, id_column
from simspark.engine.links import Links, refuse_distances
from simspark.engine.table import list_table
from simspark.engine.workload import Cluster
from simspark.errors import InputError
from simspark.options.base import named
from simspark.scoring.events import EventRules
from simspark.scoring.keys import ID
from simspark.scoring.recommending import Recommender, user_block
from simspark.scoring.search import Search
from simspark.spark.columns import column, filtered, resolve
from simspark.spark.packed import Parcel

_WANTED = "__simspark_wanted"


@with_dry_run
def compute(df: DataFrame, options: RecommendOptions) -> Result:
    df = filtered(df, options.where)
    names = resolve(df, named(options.id, options.over, options.value, options.time))
    titles = title_table(options.items, options.id, options.title) if options.title else None
    neighbors = options.neighbors
    if options.queries is not None:
        df = _among(df, names[options.over], options.queries, options.over, "--queries")
    if options.candidates is not None:
        offered = resolve(neighbors, ["neighbor"], "--neighbors")["neighbor"]
        neighbors = _among(neighbors, offered, options.candidates, options.id, "--candidates")
    keyed = Keyed.by(df, {ID: names[options.id]})
    # An item is seen even where its value is missing.
    time = names[options.time] if options.time and options.window else None
    columns = EventColumns(keyed.keys, names[options.over], time=time)
    rules = EventRules(
        options.id, options.over, "error" if options.repeats == "error" else "max", span=options.span
    )
    search, item = Search(Recommender(), options.k, one_table=False), keyed.type_of(ID)
    refuse_distances(options.neighbors)

    with Cluster.of(df.sparkSession, options.memory, dry_run=options.dry_run) as cluster:
        links = Links.read(neighbors, item, cluster)
        histories = read_histories(columns.scan(df), columns, rules, cluster)
        log_losses(histories.counts, options)
        blocks = histories.parts.map(lambda parcels: (Parcel(user_block(each.value)) for each in parcels))
        users = histories.counts["users"]
        planned = links.planned(blocks, users, histories.counts["ratings"], search, cluster)
        lists, tally = planned.search(search)
    if not tally["pairs"]:
        raise InputError(
            f"Nothing can be recommended: --neighbors leads from no {options.id} of the input to an unseen "
            "one. Check that it was built with the same --id, and that the ids are written alike."
        )
    reasons = T.ArrayType(T.StructType().add(ID, item).add("score", T.DoubleType()))
    table = list_table(
        lists, {"over": df.schema[columns.over].dataType, ID: item}, {"reasons": reasons}, search.scorer
    )
    counts = {**histories.counts, "listed": tally["listed"], "pairs": tally["pairs"]}
    headline = f"{tally['listed']:,} of {users:,} users have a list."

    def review(staged: Staged) -> Review:
        return Review(stored_titles(titles)[1], {"coverage": tally["listed"] / users})

    details = {"plan": planned.plan.to_json()}
    rows, is_filtered = {"": tally["pairs"]}, options.queries is not None
    return as_dataframe(Product({"": table}, counts, headline, rows, details, review, is_filtered))


def _among(df: DataFrame, name: str, ids: DataFrame, id_name: str, option: str) -> DataFrame:
    """The rows whose cell in that column is one of the option's ids."""
    check_key_type(df, name)
    wanted = ids.select(as_type(id_column(ids, id_name, option), df.schema[name].dataType).alias(_WANTED))
    kept = df.join(wanted, column(name) == column(_WANTED), "semi")
    if kept.isEmpty():
        raise InputError(f"No id in {option} is in the column {name!r}. Check that they are written alike.")
    return kept
