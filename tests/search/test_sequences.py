"""`next` and the recommendations from sequences, against their definitions written out in plain Python."""

from collections import Counter, defaultdict
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simspark import InputError
from simspark.evaluate.trials import offered
from simspark.neighbors.options import NeighborsOptions
from simspark.search import keys
from simspark.search.links.planning import Links
from simspark.search.links.scorer import Recommender, link_piece
from simspark.search.long import read_log
from simspark.search.sequences.learning import learn, usual_recipe
from simspark.search.sequences.offering import Offering
from simspark.search.sequences.planning import plan_next
from simspark.search.sequences.recipe import Transitions, Weights
from simspark.spark.chunks import Chunk, LocalChunks
from simspark.spark.table import Table
from tests.brute_force import assert_top_k
from tests.neighbors.logs import tastes, walks
from tests.search.searching import CLUSTER, PLANS, run

ACTIONS = {"action": "action", "predict": "buy"}
SMALL_BUCKETS = replace(CLUSTER, memory=40_000, driver=0)


def random_events(seed, users=30, items=15, times=12):
    rng = np.random.default_rng(seed)
    size = 10 * users
    cells = {"user": rng.integers(users, size=size) ** 2 // users, "item": rng.integers(items, size=size)}
    return pd.DataFrame(
        cells | {"step": rng.integers(times, size=size), "action": rng.choice(["buy", "view"], size)}
    )


def log_of(rows, cluster=CLUSTER, **given):
    """Without Spark there is one bucket of users, so for a small cluster they are dealt out here."""
    options = NeighborsOptions.parse({"id": "item", "over": "user", "measure": "next", "k": 4} | given)
    with patch("simspark.spark.scan._DRIVER_ROWS", 10**9):
        _, log = read_log(
            Table.in_memory(pa.Table.from_pandas(rows, preserve_index=False), 2), options, CLUSTER
        )
    if cluster is not CLUSTER:
        [part] = log.parts.values()
        parts = [Chunk(part.of_users(keys.buckets(part.users, 3) == key), key) for key in range(3)]
        log = replace(log, parts=LocalChunks(parts)).changed(lambda part: part, CLUSTER)
    return log, options


def table_of(rows, transitions, plan="broadcast", cluster=CLUSTER, **given):
    log, options = log_of(rows, cluster, **given)
    recipe = usual_recipe(log).model_copy(update={"transitions": transitions})
    with patch("simspark.search.sequences.planning.choose_plan", PLANS[plan]):
        return run(plan_next(log, recipe, options, CLUSTER), options)[0]


def as_defined(rows, given):
    """The events that count, where one action stands for none, and one time for none."""
    rows = rows if "action" in given else rows.assign(action="buy")
    return rows.drop_duplicates() if "time" in given else rows.assign(step=0)


def scores_by_hand(rows, rule):
    users, closest = rows.groupby(["item", "action"])["user"].nunique(), defaultdict(dict)
    for user, own in rows.groupby("user"):
        events, steps = list(own.itertuples()), own["step"].to_numpy()
        for a, b in ((a, b) for a in events for b in events if b.action == "buy" and a.item != b.item):
            distance = np.count_nonzero((steps >= min(a.step, b.step)) & (steps <= max(a.step, b.step))) - 1
            direction = (
                1 if b.step > a.step else rule.backward if b.step < a.step else (1 + rule.backward) / 2
            )
            if distance <= rule.reach and direction:
                pair = closest[a.item, a.action, b.item]
                pair[user] = max(pair.get(user, 0), direction / distance**rule.decay)
    return pd.DataFrame(
        [
            (item, action, other, len(own), share**0.75)
            for (item, action, other), own in closest.items()
            for share in [
                sum(own.values())
                / (users[item, action] + 5)
                / users[other, "buy"] ** rule.popularity_exponent
            ]
        ],
        columns=["id", "action", "neighbor", "support", "score"],
    )


def rates_by_hand(rows, has_times):
    def returned(own):
        buys = rows[(rows["user"] == own.name[0]) & (rows["item"] == own.name[1]) & (rows["action"] == "buy")]
        return (buys["step"] > own.min()).any() if has_times else len(buys) > (own.name[2] == "buy")

    flags = rows.groupby(["user", "item", "action"])["step"].apply(returned)
    usual = (flags.groupby("action").sum() + 1) / (flags.groupby("action").size() + 2)
    by_source = flags.groupby(["item", "action"])
    return by_source.sum().add(10 * usual, level="action") / (by_source.size() + 10)


@pytest.mark.parametrize("given", [{"time": "step"}, ACTIONS, {"time": "step", **ACTIONS}], ids=str)
@pytest.mark.parametrize("backward", [0, 0.25])
def test_next_is_its_definition_with_the_same_bits_under_every_plan_and_row_order(given, backward):
    rows = random_events(int(backward > 0))
    rule = Transitions(
        reach=7 if "time" in given else 12, decay=0.5, backward=backward, popularity_exponent=backward
    )
    table, events = table_of(rows, rule, **given), as_defined(rows, given)
    tiled = table_of(rows.sample(frac=1, random_state=0), rule, "grid", SMALL_BUCKETS, **given)
    order = [name for name in ("id", "action", "rank") if name in table]
    assert table.sort_values(order, ignore_index=True).equals(tiled.sort_values(order, ignore_index=True))
    table = table if "action" in given else table.assign(action="buy")
    for action, expected in scores_by_hand(events, rule).groupby("action"):
        assert_top_k(table[table["action"] == action], expected, 4)
    rates = rates_by_hand(events, "time" in given)
    np.testing.assert_allclose(
        table["return_rate"], rates[list(zip(table["id"], table["action"], strict=True))]
    )


@pytest.mark.parametrize("offers_seen", [False, True])
@pytest.mark.parametrize("cluster", [CLUSTER, SMALL_BUCKETS], ids=["broadcast", "tiles"])
def test_offers_are_the_weighted_sums_of_lists_and_own_items(offers_seen, cluster):
    rows, rng = random_events(2).drop_duplicates(), np.random.default_rng(0)
    links = {
        (item, action, other): rng.random()
        for item in range(12)
        for action in ("buy", "view")
        for other in rng.choice(20, 4)
    }
    weights = Weights(
        lists={"buy": 1, "view": 0.3}, half_life=2, own={"buy": 0.7, "view": 2}, own_half_life=5
    )
    rates, expected = rates_by_hand(rows, True), []
    for user, own in rows.groupby("user"):
        scores, own = Counter(), own.assign(age=own["step"].rank(method="dense", ascending=False) - 1)
        for (item, action), ages in own.groupby(["item", "action"])["age"]:
            scores[item] += weights.own[action] * (0.5 ** (ages / 5)).sum() * rates[item, action] ** 0.25
            for other in range(20):
                scores[other] += (
                    weights.lists[action] * 0.5 ** (ages.min() / 2) * links.get((item, action, other), 0)
                )
        bought = set() if offers_seen else set(own["item"][own["action"] == "buy"])
        best = [item for item, score in scores.most_common() if score > 0 and item not in bought]
        expected += [(user, item, rank) for rank, item in enumerate(best[:5], 1)]

    ids, actions, others = map(pa.array, zip(*links, strict=True))
    piece = link_piece(pa.table({"id": ids, "action": actions}), others, np.array(list(links.values())))
    log, _ = log_of(rows, cluster, time="step", **ACTIONS)
    offering = Offering(Links(LocalChunks([Chunk(piece)]), len(links), 4), weights, log)
    job = offering.to(log, Recommender(0, "buy", offers_seen), 5, cluster)
    assert job.plan(cluster).kind == ("broadcast" if cluster is CLUSTER else "tiles")
    assert sorted(offered(job, cluster).itertuples(index=False, name=None)) == sorted(expected)


@given(st.integers(0, 999), st.floats(0.01, 0.9))
def test_nothing_is_kept_from_the_time_of_a_held_out_target_on(seed, share):
    rows = random_events(seed, users=6).drop_duplicates()
    options = NeighborsOptions.parse({"id": "item", "over": "user", "time": "step", **ACTIONS})
    table = Table.in_memory(pa.Table.from_pandas(rows, preserve_index=False))
    [part] = read_log(table, options, CLUSTER, keeps_times=True)[1].parts.values()
    hidden = part.last_targets(share, 0)
    for number, user in enumerate(part.users["id"].to_pylist()):
        buys = np.sort(rows["step"][(rows["user"] == user) & (rows["action"] == "buy")])
        cut = buys[-max(1, round(share * len(buys)))] if len(buys) else np.inf
        own = part.user_of == number
        assert (hidden[own] == (part.times[own] >= cut)).all()


@pytest.mark.parametrize("at_once", [False, True])
def test_a_robot_with_a_million_events_counts_as_one_user_at_most(at_once):
    count, rule = 1_000_000, Transitions(reach=20, decay=0.5, backward=0, popularity_exponent=0)
    items = np.arange(count) if at_once else np.arange(count) % 2 * 150
    robot = pd.DataFrame({"user": -1, "step": 0 if at_once else np.arange(count), "item": items})
    table = table_of(pd.concat([walks(), robot]), rule, time="step")
    assert table["id"].max() < 300 and ((table["neighbor"] - table["id"]) % 300 <= 15).all()


@pytest.mark.parametrize(("reach", "given"), [(20, {"time": "step"}), (1000, ACTIONS)])
def test_the_rows_that_are_said_to_make_no_pairs_are_those_without_a_list(reach, given):
    users = np.repeat([0, 1], [reach + 1, reach + 2])
    rows = pd.DataFrame({"user": users, "item": range(len(users)), "step": 0, "action": "buy"})
    table = table_of(rows, Transitions(reach=reach, decay=0, backward=1, popularity_exponent=0), **given)
    assert set(table["id"]) == set(range(reach + 1))
    assert log_of(rows, **given)[0].census.events_without_pairs(reach) == reach + 2


def test_direction_is_learned_and_the_weight_of_own_items_follows_the_repeats():
    rare, common = (learn(log_of(walks(again=again), time="step")[0], 20).recipe for again in (0.05, 0.5))
    assert rare.transitions.backward <= 0.1 and rare.unseen.half_life <= 1
    assert common.with_seen.own["event"] >= 4 * rare.with_seen.own["event"]


def test_an_action_that_foretells_nothing_loses_its_weight_whatever_the_buckets():
    buys = tastes().assign(action="buy")
    views = pd.concat([buys] * 3).assign(
        action="view", item=np.random.default_rng(0).integers(200, size=3 * len(buys))
    )
    whole, dealt = (
        learn(log_of(pd.concat([buys, views]), each, **ACTIONS)[0], 20) for each in (CLUSTER, SMALL_BUCKETS)
    )
    assert whole == dealt and whole.test_users == 400
    assert whole.recipe.unseen.lists["view"] <= 1 / 4 and whole.recipe.unseen.own["view"] <= 1 / 4


def test_where_users_buy_only_once_half_of_the_purchases_stay_in_training():
    rows = walks(400, steps=3).assign(action=lambda rows: np.where(rows["step"] == 2, "buy", "view"))
    assert learn(log_of(rows, time="step", **ACTIONS)[0], 20).test_users == 200


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predict": "Buy"}, "'Buy' never occurs in the column 'action', whose actions are 'buy' and 'view'"),
        ({"action": "step"}, "has 300 different values or more, and 20 is the limit"),
        ({"predict": None}, "Add --predict VALUE"),
        ({"action": None, "time": "step"}, "Add --action COLUMN"),
        ({"action": None, "predict": None}, "needs the order of the events"),
        ({"measure": "cosine"}, "knows one kind of event"),
        ({"value": "qty"}, "300 rows with a --value of 0 or less"),
        ({"shrinkage": 5}, "--shrinkage does not apply"),
    ],
)
def test_mistakes_with_actions_are_named(change, message):
    with pytest.raises(InputError, match=message):
        log_of(random_events(0).assign(step=range(300), qty=0), **ACTIONS | change)
