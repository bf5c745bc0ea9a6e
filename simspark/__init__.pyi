# Written by scripts/describe-options from the option fields. Do not edit.
import datetime
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from pyspark.sql import DataFrame

from simspark.command.result import Result
from simspark.embed.compute import EmbedResult
from simspark.errors import GateError as GateError
from simspark.errors import InputError as InputError
from simspark.jobs.api import load as load
from simspark.jobs.api import run as run
from simspark.jobs.output import Output as Output
from simspark.neighbors import score as score
from simspark.outliers.compute import OutliersResult
from simspark.stats.compute import StatsResult

__version__: str

class _Table(Result, DataFrame): ...

def neighbors(
    df: Any,
    *,
    id: str,
    over: str | None = None,
    value: str | None = None,
    columns: Sequence[str] | str | None = None,
    vector: str | None = None,
    measure: str | None = None,
    k: int | None = 20,
    time: str | None = None,
    where: str | None = None,
    items: Any = None,
    title: str | None = None,
    queries: Any = None,
    candidates: Any = None,
    group: str | None = None,
    against: Any = None,
    pairs: Any = None,
    min_support: int | None = 1,
    min_score: float | None = None,
    shrinkage: float | None = None,
    weighting: Literal["none", "binary", "log", "tfidf", "bm25"] | None = "none",
    recall: float | None = None,
    scale: Literal["none", "minmax", "zscore", "log", "quantile"] | None = "none",
    model: Any = None,
    p: float | None = 2.0,
    memory: float | str | None = None,
    block_items: int | None = None,
    sql: str | None = None,
    seed: int | None = 0,
    repeats: Literal["mean", "sum", "max", "last", "error"] | None = None,
    action: str | None = None,
    predict: str | None = None,
    window: float | str | None = None,
    date: Any = None,
    half_life: float | str | None = None,
    max_per_user: int | None = None,
    norm_exponent: float | None = 1.0,
    tversky: Sequence[float] | float | str | None = (1.0, 0.5),
    asymmetry: float | None = 0.3,
    popularity_exponent: float | None = None,
    pool: int | None = 100,
    penalty: float | None = 100.0,
    relative_penalty: float | None = 0.0,
    pool_shrinkage: float | None = 0.0,
    significance: float | None = None,
    user_exponent: float | None = 0.0,
    missing: Literal["skip", "zero"] | None = None,
    features: Any = {},
    postal_codes: Any = None,
    geonames: str | None = None,
    dry_run: bool | None = False,
    previous: Any = None,
) -> _Table:
    """Find each item's k most similar items.

    Returns a Spark DataFrame of `id, neighbor, rank, score`, and for long input `raw_score, support`.
    It also has `counts`, `plan` and `warnings`. The lists are computed by this call::

        simspark.neighbors(ratings, id="movie", over="user", value="rating", measure="pearson", k=20)
        simspark.neighbors(houses, id="id", columns=["price", "area"], measure="euclidean", queries=[7, 8])

    Args:
        id: The column that names the items.
        over: Long input: the column to compare items over, such as user, or several: shop,receipt.
        value: Long input: the rating or amount. Without it rows count 1.
        columns: Compare rows by these columns of numbers: a,b,c.
        vector: Compare rows by this array or MLlib vector column.
        measure: See `simspark measures`. By default auto for long input, cosine for columns, vectors
            and text, and gower for mixed features.
        k: How many neighbours each item gets at most.
        time: The column with each row's date, time or epoch seconds.
        where: Use only the rows that pass this SQL condition.
        items: A table with one row for each id, for title or group.
        title: The column of items that the report and `show` print.
        queries: A table of ids: only these get lists.
        candidates: A table of ids: only these may be listed.
        group: Find neighbours only within each value of this column, of the input or of items.
        against: Columns and vectors: take the neighbours from this second table.
        pairs: A table with the columns id and neighbor: score just these pairs.
        min_support: Long input: the fewest users that a pair must share.
        min_score: List no neighbour whose similarity is lower.
        shrinkage: Long input: score = raw_score * support / (support + shrinkage). By default 100 under
            missing skip, else 0.
        weighting: Long input: change the values first.
        recall: Columns and vectors: search approximately, and find at least this share of the exact
            neighbours, such as 0.9.
        scale: Columns and vectors: scale each column first.
        model: For mahalanobis: use the covariance of this output of `outliers`.
        p: For minkowski: the power.
        memory: What one task may use, such as 2g. By default, from the executor's settings.
        block_items: Force tiles, of about this many items a side.
        sql: Read this query's rows: SELECT ... FROM input, which is INPUT after where.
        seed: Seed of everything random.
        repeats: What a repeated (id, over) pair becomes; mean by default. In the other shapes a
            repeated id is an error, unless this is last. last needs time.
        action: Long input: the column with each event's kind, such as view, cart or buy.
        predict: The value of action that the lists are to predict, such as buy.
        window: Long input: use only the events of this span before date begins: 90d, 12h, 2w.
        date: The day before which `window` ends; today by default.
        half_life: Long input: an event this much older than the newest counts half: 30d, 12h, 2w.
        max_per_user: Long input: sample heavier users down to this many items.
        norm_exponent: For dot: 1 is the dot product, 0 the cosine.
        tversky: For tversky: s,t, the weights of the item's and the neighbour's other users.
        asymmetry: For asymmetric-cosine: 0.5 is the cosine.
        popularity_exponent: How hard to push down popular items. By default 0.5 for rp3beta, and 0 for
            ridge.
        pool: For ridge and auto: from how many other items each item is predicted.
        penalty: For ridge: how hard to pull weights towards 0. More trusts thin evidence less.
        relative_penalty: For ridge: adds this many times an item's own sum of squares to its penalty.
        pool_shrinkage: For ridge: the shrinkage of the search for pools, which keeps chance pairs out.
        significance: For ridge: a neighbour that over a quarter of the users have is listed only where
            the item makes it likelier, by this many standard errors.
        user_exponent: For ridge: a user with n items counts 1 / n to this power.
        missing: Long input: skip compares two items over the users who have both, zero counts an absent
            entry as 0. The default depends on the measure.
        features: A feature, as NAME=TYPE; repeat the flag for each. Types: numeric, ordinal, category,
            binary, flag, set, geo, postal, color, vector, text. Settings follow after commas:
            price=numeric,scale=log,weight=2 or size=ordinal,levels=S,M,L or
            place=geo,latitude=lat,longitude=long. With none, the types are inferred and logged.
        postal_codes: A table with the columns code, latitude and longitude, for postal features.
            Without it or geonames, codes are US ZIP codes.
        geonames: A GeoNames postal code file on the driver, such as DE.txt, for postal features.
        dry_run: Read the input, and give only the plan with its estimated time, memory and traffic.
        previous: The earlier OUTPUT that the gates compare with, and whose choice measure auto keeps.
            Default in a job: the one being replaced.
    """

def outliers(
    df: Any,
    *,
    id: str | None = None,
    columns: Sequence[str] | str | None = None,
    target: str | None = None,
    group: str | None = None,
    where: str | None = None,
    method: Literal["auto", "classical", "robust", "local"] | None = "auto",
    alpha: float | None = 0.001,
    cutoff: Literal["auto", "chi2", "empirical"] | None = "auto",
    scale: Literal["none", "log", "quantile"] | None = "none",
    ledoit_wolf: bool | None = False,
    model: Any = None,
    features: Any = {},
    previous: Any = None,
    accepted: Any = None,
    top: int | None = None,
    only_outliers: bool | None = False,
    sql: str | None = None,
    seed: int | None = 0,
    postal_codes: Any = None,
    geonames: str | None = None,
    date: Any = None,
) -> OutliersResult:
    """Score every row by its distance from the others, and say why the odd ones are odd.

    Returns the `table` (the input with `distance, distance_squared, p_value, is_outlier, reasons`),
    the `model`, `counts` and `warnings`. The option `model` takes an earlier result's, or the path
    of an output::

        found = simspark.outliers(houses, id="id")
        found.table.where("is_outlier").show()
        simspark.outliers(new_houses, id="id", model=found.model).table

    With `id` and `previous`, which is an earlier result or the path of an output, the table also has
    `outlier_status` and `first_flagged`. On a first night, `previous=False` gives those columns too.

    Args:
        id: The column that names a row. It is kept, not measured.
        columns: The columns to measure, as a,b,c. Default: all numeric but the id, the group and codes.
        target: Judge only this column, given the others.
        group: Fit one model for each value of this column.
        where: Use only the rows that pass this SQL condition.
        method: Measure from the centre of the ordinary rows, allowing for long tails and codes (auto);
            of all rows (classical); of their tightest half (robust); or from the nearest ordinary rows
            (local), which suits clusters, curves and categories.
        alpha: The share of ordinary rows that may be flagged.
        cutoff: Flag past where the ordinary rows' tail would end (auto), past the chi-square quantile,
            or past the training rows' own quantile.
        scale: Transform all columns before measuring. Without it, method auto chooses for each.
        ledoit_wolf: Shrink the correlations, for few rows per column.
        model: An earlier outliers OUTPUT whose model scores these rows, without fitting.
        features: With method local: a column that is not a plain number, as NAME=TYPE, such as
            brand=category. Repeat the flag for each. Types: numeric, ordinal, category, binary, flag,
            geo, postal, color.
        previous: The earlier OUTPUT that says, with id, which outliers are new. Gates compare with it
            too. Default in a job: the one being replaced.
        accepted: A table of rows that a person has looked at, with their id and measured columns. They
            are not flagged until those values change.
        top: Write only the N farthest rows.
        only_outliers: Write only the flagged rows.
        sql: Read this query's rows: SELECT ... FROM input, which is INPUT after where.
        seed: Seed of everything random.
        postal_codes: A table with the columns code, latitude and longitude, for postal features.
            Without it or geonames, codes are US ZIP codes.
        geonames: A GeoNames postal code file on the driver, such as DE.txt, for postal features.
        date: The `first_flagged` of new outliers. Default: today.
    """

def stats(
    df: Any,
    *,
    columns: Sequence[str] | str | None = None,
    where: str | None = None,
    group: str | None = None,
    previous: Any = None,
    merge: Any = None,
    sql: str | None = None,
    seed: int | None = 0,
    spearman: bool | None = False,
    columns_only: bool | None = False,
) -> StatsResult:
    """Summarise every column, with covariance and correlation for all pairs.

    Returns the tables `columns`, `covariance` and `axes`, and the `moments` behind them. `merge`
    takes those, or the path of an output::

        monday = simspark.stats(sales_of_monday)
        simspark.stats(sales_of_tuesday, merge=monday.moments).covariance.show()

    With `previous`, which is an earlier result or the path of an output, there is also a `drift` table,
    and with `group` a `groups` table.

    Args:
        columns: The columns to describe, as a,b,c. Default: all.
        where: Use only the rows that pass this SQL condition.
        group: A column, such as a store: also describe each of its values, and watch them for drift.
        previous: The one earlier OUTPUT that the `drift` table and the gates compare with. Default in a
            job: what is usual.
        merge: An earlier stats OUTPUT to fold this input into, without reading its rows again.
        sql: Read this query's rows: SELECT ... FROM input, which is INPUT after where.
        seed: Seed of everything random.
        spearman: Also give exact Spearman correlations. Takes two shuffles.
        columns_only: Skip covariance and principal axes, whose cost is the square of the columns.
    """

def embed(
    df: Any,
    *,
    id: str,
    label: Sequence[str] | str | None = None,
    dimensions: int | None = None,
    repeats: Literal["error", "last"] | None = "error",
    time: str | None = None,
    model: Any = None,
    warm_start: Any = None,
    hidden: Sequence[int] | int | str | None = None,
    min_count: int | None = 5,
    epochs: int | None = 200,
    patience: int | None = 10,
    validation: float | None = 0.1,
    batch_size: int | None = 256,
    learning_rate: float | None = None,
    workers: int | None = 1,
    where: str | None = None,
    sql: str | None = None,
    seed: int | None = 0,
    features: Any = {},
    postal_codes: Any = None,
    geonames: str | None = None,
) -> EmbedResult:
    """Learn a vector for each row of a mixed table.

    Without `label` an autoencoder is trained, and with it a predictor. `model` embeds without training,
    and `warm_start` trains on; each takes the `model` of an earlier result, or the path of an output.
    Returns the `table` of `id, embedding`, the `model`, and the record of the `training`::

        learned = simspark.embed(houses, id="id", label="price")
        simspark.neighbors(learned.table, id="id", vector="embedding", measure="euclidean")
        simspark.embed(new_houses, id="id", model=learned.model).table

    Args:
        id: The column that identifies a row.
        label: Columns or features to predict from the others. Without any, an autoencoder is trained.
        dimensions: Length of the embedding. Default: 16, or half the width of a narrow autoencoder.
        repeats: What a repeated id means: an error, or that its last row by time counts.
        time: The column that orders rows for repeats last.
        model: Embed with the model of this earlier OUTPUT, without training.
        warm_start: Continue from the model of this OUTPUT, so that embeddings stay comparable. Where
            the job's own output or {previous} is not there yet, training starts cold.
        hidden: Widths of the layers before the embedding, such as 128,64. Default: from the input.
        min_count: Categories in fewer rows than this share one bucket.
        epochs: The most passes over the rows.
        patience: Stop after this many epochs without a better validation loss.
        validation: The share of rows held out to judge each epoch.
        batch_size: Rows per training step, on each worker.
        learning_rate: Adam's first step size. Default: 0.005, or 0.0002 on a warm start.
        workers: Train on this many executor cores. 1 trains on the driver.
        where: Use only the rows that pass this SQL condition.
        sql: Read this query's rows: SELECT ... FROM input, which is INPUT after where.
        seed: Seed of everything random.
        features: A feature, as NAME=TYPE; repeat the flag for each. Types: numeric, ordinal, category,
            binary, flag, set, geo, postal, color, vector, text. Settings follow after commas:
            price=numeric,scale=log,weight=2 or size=ordinal,levels=S,M,L or
            place=geo,latitude=lat,longitude=long. With none, the types are inferred and logged.
        postal_codes: A table with the columns code, latitude and longitude, for postal features.
            Without it or geonames, codes are US ZIP codes.
        geonames: A GeoNames postal code file on the driver, such as DE.txt, for postal features.
    """

def evaluate(
    df: Any,
    *,
    id: str,
    over: str,
    value: str | None = None,
    time: str | None = None,
    measure: Sequence[str] | str | None = None,
    split: Literal["user", "time"] | None = "user",
    k: Sequence[int] | int | str | None = None,
    shrinkage: Sequence[float] | float | str | None = None,
    weighting: Sequence[Literal["none", "binary", "log", "tfidf", "bm25"]]
    | Literal["none", "binary", "log", "tfidf", "bm25"]
    | str
    | None = None,
    penalty: Sequence[float] | float | str | None = None,
    at: int | None = 20,
    holdout: float | None = 0.2,
    test_users: int | None = 10000,
    memory: float | str | None = None,
    block_items: int | None = None,
    where: str | None = None,
    sql: str | None = None,
    seed: int | None = 0,
    repeats: Literal["mean", "sum", "max", "last", "error"] | None = None,
    action: str | None = None,
    predict: str | None = None,
    window: float | str | None = None,
    date: Any = None,
    include_seen: bool | None = False,
    half_life: float | str | None = None,
    max_per_user: int | None = None,
    norm_exponent: float | None = 1.0,
    tversky: Sequence[float] | float | str | None = (1.0, 0.5),
    asymmetry: float | None = 0.3,
    popularity_exponent: float | None = None,
    pool: int | None = 100,
    relative_penalty: float | None = 0.0,
    pool_shrinkage: float | None = 0.0,
    significance: float | None = None,
    user_exponent: float | None = 0.0,
    missing: Literal["skip", "zero"] | None = None,
    min_support: int | None = 1,
    min_score: float | None = None,
) -> _Table:
    """Compare measures and settings on held-out history.

    Returns a Spark DataFrame with a row of metrics for each setting and for the baseline `popular`,
    the best first::

        simspark.evaluate(ratings, id="movie", over="user", measure=["cosine", "rp3beta"], k=[20, 100])

    Args:
        id: The column that names the items.
        over: The column that names the users.
        value: Long input: the rating or amount. Without it rows count 1.
        time: The column with each row's date, time or epoch seconds.
        measure: The measures to try. By default, a small grid of the usual winners.
        split: What to hold out: part of each test user's items, or all events from one moment on.
        k: The list lengths to try.
        shrinkage: The shrinkages to try.
        weighting: The weightings to try, on the measures that use values.
        penalty: The penalties to try, on ridge.
        at: How many recommendations each user is judged on.
        holdout: The share to hold out: of a test user's items, the latest with time; or under split
            time, of all users' items.
        test_users: Test on a seeded sample of so many users.
        memory: What one task may use, such as 2g. By default, from the executor's settings.
        block_items: Force tiles, of about this many items a side.
        where: Use only the rows that pass this SQL condition.
        sql: Read this query's rows: SELECT ... FROM input, which is INPUT after where.
        seed: Seed of everything random.
        repeats: What a repeated (id, over) pair becomes; mean by default. In the other shapes a
            repeated id is an error, unless this is last. last needs time.
        action: Long input: the column with each event's kind, such as view, cart or buy.
        predict: The value of action that the lists are to predict, such as buy.
        window: Long input: use only the events of this span before date begins: 90d, 12h, 2w.
        date: The day before which `window` ends; today by default.
        include_seen: The user's own items may be offered again. Under predict, seen means that action.
        half_life: Long input: an event this much older than the newest counts half: 30d, 12h, 2w.
        max_per_user: Long input: sample heavier users down to this many items.
        norm_exponent: For dot: 1 is the dot product, 0 the cosine.
        tversky: For tversky: s,t, the weights of the item's and the neighbour's other users.
        asymmetry: For asymmetric-cosine: 0.5 is the cosine.
        popularity_exponent: How hard to push down popular items. By default 0.5 for rp3beta, and 0 for
            ridge.
        pool: For ridge and auto: from how many other items each item is predicted.
        relative_penalty: For ridge: adds this many times an item's own sum of squares to its penalty.
        pool_shrinkage: For ridge: the shrinkage of the search for pools, which keeps chance pairs out.
        significance: For ridge: a neighbour that over a quarter of the users have is listed only where
            the item makes it likelier, by this many standard errors.
        user_exponent: For ridge: a user with n items counts 1 / n to this power.
        missing: Long input: skip compares two items over the users who have both, zero counts an absent
            entry as 0. The default depends on the measure.
        min_support: Long input: the fewest users that a pair must share.
        min_score: List no neighbour whose similarity is lower.
    """

def recommend(
    df: Any,
    *,
    id: str,
    over: str,
    neighbors: Any,
    k: int | None = 20,
    time: str | None = None,
    include_seen: bool | None = False,
    action: str | None = None,
    predict: str | None = None,
    where: str | None = None,
    queries: Any = None,
    candidates: Any = None,
    items: Any = None,
    title: str | None = None,
    memory: float | str | None = None,
    sql: str | None = None,
    value: str | None = None,
    repeats: Literal["mean", "sum", "max", "last", "error"] | None = None,
    window: float | str | None = None,
    date: Any = None,
    dry_run: bool | None = False,
) -> _Table:
    """List each user's best items, from a neighbour table.

    Returns a Spark DataFrame of `over, id, rank, score, reasons`, computed by this call::

        similar = simspark.neighbors(ratings, id="movie", over="user")
        simspark.recommend(ratings, id="movie", over="user", neighbors=similar, k=10)

    Args:
        id: The column that names the items.
        over: The column that names the users.
        neighbors: A table of similarities from `neighbors`.
        k: How many items each user gets at most.
        time: The column with each row's time or step. Without value, recent events count more.
        include_seen: The user's own items may be offered again. Under predict, seen means that action.
        action: Long input: the column with each event's kind, such as view, cart or buy.
        predict: The value of action that the lists are to predict, such as buy.
        where: Use only the rows that pass this SQL condition.
        queries: A table of users: only these get lists.
        candidates: A table of ids: only these may be listed.
        items: A table with one row for each id, which holds the column of title.
        title: The column of items that `show` prints for items and reasons.
        memory: What one task may use, such as 2g. By default, from the executor's settings.
        sql: Read this query's rows: SELECT ... FROM input, which is INPUT after where.
        value: The rating or amount: a liked item brings more like it, and a disliked one fewer. Without
            it every row counts alike.
        repeats: What a repeated (id, over) pair becomes; mean by default. In the other shapes a
            repeated id is an error, unless this is last. last needs time.
        window: Long input: use only the events of this span before date begins: 90d, 12h, 2w.
        date: The day before which `window` ends; today by default.
        dry_run: Read the input, and give only the plan with its estimated time, memory and traffic.
    """

def blend(
    df: Any,
    *,
    id: str,
    neighbors: Any,
    k: int | None = 10,
    popularity: str | None = None,
    category: str | None = None,
    rule: str | None = None,
    title: str | None = None,
    where: str | None = None,
    pinned: Any = None,
    blocked: Any = None,
    min_support: int | None = None,
    cap: str | None = None,
    queries: Any = None,
    layout: Literal["rows", "lists"] | None = "rows",
    columns: Sequence[str] | str | None = None,
    sql: str | None = None,
    seed: int | None = 0,
) -> _Table:
    """Give each item of a catalogue, or each user, the list that a shop shows.

    The input is the catalogue, with one row for each item. Returns a Spark DataFrame of
    `id, neighbor, rank, score, source`, or for users `over, id, rank, score, source`, computed by this call::

        simspark.blend(products, id="sku", neighbors={"together": bought, "alike": described},
                       popularity="sold", rule="neighbor.in_stock and neighbor.price <= 2 * item.price")

    Args:
        id: The column of the catalogue that names the items.
        neighbors: A table from `neighbors`, or for users' lists from `recommend`. Repeat the flag for
            each, the most trusted first. NAME is what the source column says; by default it is the
            folder's name.
        k: How many neighbours each item gets.
        popularity: The column, such as last month's sales, by which popular items fill the short lists.
            By default, those in the most lists of the first table do.
        category: Fill first with the popular items that have the item's own value of this column.
        rule: A SQL condition that every pair must pass, on the catalogue's columns: 'neighbor.in_stock
            and neighbor.price <= 2 * item.price'.
        title: The column that the report and `show` print.
        where: Use only the rows that pass this SQL condition.
        pinned: A table with the columns id, neighbor and perhaps rank: these pairs come first.
        blocked: A table with the columns id and neighbor: these pairs are never listed. The id * stands
            for every item.
        min_support: The fewest shared users of a pair, in the tables that have a support column.
        cap: COLUMN=N, such as brand=2: a list holds at most N items with each value.
        queries: For users' lists: a table of the users who get one, also if no table has theirs.
        layout: rows has a row for each pair, and lists one for each item, with an array.
        columns: Columns of the catalogue to write beside the ids: a,b,c.
        sql: Read this query's rows: SELECT ... FROM input, which is INPUT after where.
        seed: Seed of everything random.
    """

def publish(
    result: Result,
    output: str | PathLike[str],
    *,
    date: str | datetime.date | None = None,
    artifacts: str | None = None,
    output_format: Literal["parquet", "delta", "csv", "jsonl"] | None = "parquet",
    previous: str | None = None,
    max_input_drop: float | None = None,
    max_input_growth: float | None = None,
    max_age: float | str | None = None,
    time: str | None = None,
    keep: int | None = None,
    min_coverage: float | None = None,
    max_churn: float | None = None,
    max_outlier_share: float | None = None,
    max_drift: float | None = None,
) -> Output:
    """Store a result as a job would: with its manifest, report and model, and only if the gates pass.

    A gate that fails raises GateError, and the earlier output stands. `date` is what `{date}` stands for::

        similar = simspark.neighbors(ratings, id="movie", over="user")
        simspark.publish(similar, "lake/similar/{date}", min_coverage=0.9, max_churn=0.3)

    Args:
        output: A folder, or table:NAME.
        artifacts: With a table:NAME output: the folder for the manifest, model and report.
        output_format: The format of the rows in OUTPUT. A Delta table gets one commit for each run.
        previous: The one output that tonight's is compared with. Default: what is usual.
        max_input_drop: By what share the usable rows may fall short of the usual, such as 0.3.
        max_input_growth: By what share the usable rows may exceed the usual, such as 0.5.
        max_age: How old the newest event in time may be when date begins: 2d, 12h, 1w.
        time: The column with each row's date or time, for max_age.
        keep: With {date} in the output: after publishing, remove all but the newest N.
        min_coverage: The smallest share of the items, or users, with a list.
        max_churn: The largest share of neighbours that may change since the previous output.
        max_outlier_share: The largest share of rows that may be flagged.
        max_drift: The most that any column may drift from what is usual, such as 0.25.
    """
