"""Long input: learning what the measure leaves open, or keeping last night's, and planning the search."""

import logging
from functools import cache, partial

from pydantic import ValidationError

from simspark.neighbors.auto import choose
from simspark.neighbors.choice import Choice, earlier_choice, reused, still_holds, tuned_for
from simspark.neighbors.options import NeighborsOptions
from simspark.search.keyed import Keyed
from simspark.search.long import plan_long, read_log, read_long
from simspark.search.ratings.events import EventRules
from simspark.search.searching import Planned
from simspark.search.sequences.learning import learn, usual_recipe
from simspark.search.sequences.log import EventLog
from simspark.search.sequences.planning import plan_next
from simspark.search.sequences.recipe import Recipe
from simspark.search.workload import Cluster
from simspark.spark.table import Table

log = logging.getLogger(__name__)


def planned_long(
    table: Table, options: NeighborsOptions, cluster: Cluster
) -> tuple[Keyed, Planned, Choice | None]:
    measure = options.chosen.name
    if measure not in ("auto", "next"):
        keyed, histories = read_long(table, options, cluster)
        return keyed, plan_long(histories, options, cluster), None
    earlier = earlier_choice(options)
    # Only next needs every event. auto compares on each user's first event of each item.
    read_events = cache(partial(read_log, table, options, cluster))
    if earlier and "recipe" in earlier and _serves(earlier, read_events()[1]):
        choice = reused(earlier, f"{measure} keeps {'its' if measure == 'next' else 'next and its'} weights")
    elif measure == "next":
        choice = Choice(setting={"measure": "next"}, reason="learned", summary="")
    else:
        rules = EventRules.of(options, keeps_times=options.time is not None)
        keyed, histories = read_long(table, options, cluster, rules)
        choice, histories = choose(histories, options, cluster, earlier)
        if choice["setting"]["measure"] != "next":
            log.info("%s", choice["summary"])
            return keyed, plan_long(histories, options.model_copy(update=choice["setting"]), cluster), choice
    keyed, events = read_events()
    choice = choice if "recipe" in choice else _with_recipe(choice, events, options)
    log.info("%s", choice["summary"])
    recipe = Recipe.model_validate(choice["recipe"])
    return keyed, plan_next(events, recipe, options.model_copy(update=choice["setting"]), cluster), choice


def _serves(earlier: Choice, events: EventLog) -> bool:
    try:
        actions = Recipe.model_validate(earlier["recipe"]).unseen.lists
    except ValidationError:  # a newer simspark's, which is learned afresh
        return False
    return still_holds(earlier, events.counts["ratings"]) and actions.keys() >= events.census.events.keys()


def _with_recipe(choice: Choice, events: EventLog, options: NeighborsOptions) -> Choice:
    if options.dry_run:
        summary = "A dry run learns nothing. This plan is without the time that learning takes first."
        return choice | {"reason": "dry_run", "summary": summary, "recipe": usual_recipe(events).model_dump()}
    support = int(choice["setting"].get("min_support", options.min_support))
    learned = learn(events, options.k, support, options.seed)
    summary = f"{choice['summary']} {learned.describe(str(options.over))}".lstrip()
    choice = choice | {"summary": summary, "recipe": learned.recipe.model_dump()}
    if not learned.test_users:
        return choice | {"reason": "too_little_data"}
    return choice | {"tuned_for": tuned_for(options), "tuned_on_ratings": events.counts["ratings"]}
