"""Long input, with a row for each rating, click or purchase: reading it, and planning its search."""

from dataclasses import replace

from simspark.options.base import named
from simspark.search import keys
from simspark.search.keyed import Keyed, keyed_input, with_roles
from simspark.search.measures import Sums
from simspark.search.options import SearchOptions
from simspark.search.ratings.events import EventRules
from simspark.search.ratings.histories import EventColumns, Histories, advise_on_heavy_users, read_histories
from simspark.search.ratings.planning import plan_ratings
from simspark.search.ridge.plan import plan_ridge
from simspark.search.searching import Planned
from simspark.search.sequences.log import EventLog
from simspark.search.workload import Cluster
from simspark.spark.table import Table


def read_long(
    table: Table, options: SearchOptions, cluster: Cluster, rules: EventRules | None = None
) -> tuple[Keyed, Histories]:
    keyed, columns = _columns(table, options)
    histories = read_histories(keyed.table, columns, rules or EventRules.of(options), cluster)
    advise_on_heavy_users(histories.census, options)
    return keyed, histories


def read_log(
    table: Table, options: SearchOptions, cluster: Cluster, keeps_times: bool = False
) -> tuple[Keyed, EventLog]:
    """For `next`, which needs every event and their order."""
    keyed, columns = _columns(table, options)
    rules = replace(EventRules.of(options, keeps_times), predict=options.predict, only_positive=True)
    return keyed, EventLog.read(keyed.table, columns, rules, cluster)


def _columns(table: Table, options: SearchOptions) -> tuple[Keyed, EventColumns]:
    keyed, names = keyed_input(table, options, named(options.over, options.value, options.time))
    keyed = with_roles(keyed, options, (keys.IS_QUERY, keys.IS_CANDIDATE))
    value, time = (name and names[name] for name in (options.value, options.time))
    return keyed, EventColumns(keyed.keys, names[str(options.over)], value, time)


def plan_long(histories: Histories, options: SearchOptions, cluster: Cluster) -> Planned:
    return (plan_ridge if options.chosen.sums == Sums.LEARNED else plan_ratings)(histories, options, cluster)
