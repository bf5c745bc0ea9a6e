"""Telling users' lists, as `recommend` writes them, from items' lists."""

from functools import reduce

from pyspark.sql import DataFrame

from simspark.blend.options import BlendOptions
from simspark.errors import InputError
from simspark.names import folded, listed
from simspark.search.keyed import as_type, id_column
from simspark.search.keys import ACTION
from simspark.search.links.planning import has_values
from simspark.spark.columns import resolve
from simspark.spark.private import with_short_plan


def users_of(options: BlendOptions) -> DataFrame | None:
    """The users who get lists, in the column id. None if the tables hold items' lists."""
    columns = {name: set(map(folded, table.columns)) for name, table in options.neighbors.items()}
    for name, table in options.neighbors.items():
        if "neighbor" in columns[name] and has_values(table, ACTION):
            raise InputError(
                f"--neighbors {name} has a list for each item and action. Keep the rows of one action and "
                "drop that column, or blend the lists that `recommend` makes from it."
            )
    of_users = [name for name, own in columns.items() if "over" in own and "neighbor" not in own]
    if not of_users:
        if options.queries is not None:
            raise InputError(
                "--queries names users, but --neighbors holds items' lists. Use --where instead."
            )
        return None
    if others := [name for name in columns if name not in of_users]:
        raise InputError(
            f"--neighbors mixes users' lists ({listed(of_users)}) with items' lists ({listed(others)}). "
            "Run `recommend` on the latter first."
        )
    if clashes := {"over", "items"} & set(map(folded, options.columns or ())):
        raise InputError(f"--columns would give users' lists two columns named {min(clashes)!r}. Drop it.")
    if options.category:
        raise InputError(
            "--category fills a list from its item's own category, and users have none. Drop it."
        )
    tables = [
        (table.df, resolve(table, ["over", "id", "rank"], f"--neighbors {name}")["over"])
        for name, table in options.neighbors.items()
    ]
    kind = tables[0][0].schema[tables[0][1]].dataType
    if options.queries is not None:
        tables = [(options.queries.df, id_column(options.queries, "over", "--queries"))]
    users = reduce(DataFrame.union, (df.select(as_type(name, kind).alias("id")) for df, name in tables))
    users = with_short_plan(users.dropna().distinct())
    if users.isEmpty():
        raise InputError(
            "--neighbors has no rows, so no user gets a list. Check it, or name the users with --queries."
            if options.queries is None
            else f"--queries has no id that is a {kind.simpleString()}, as the users in --neighbors are. "
            "Check that they are written alike."
        )
    return users
