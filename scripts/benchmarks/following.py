"""`--measure next` beside the self-join that people write for it in Spark SQL."""

import shutil

import pandas as pd

from benchmarks.harness import OURS, Bench, case
from benchmarks.sparse import same_scores
from benchmarks.workloads import daily_folders

_WHERE = "day < '2025-01-10'"
_QUERY = """
with events as (
  select user, item, row_number() over (partition by user order by time) as step from log
), users as (
  select item, count(distinct user) as users from log group by item
), closest as (
  select a.item as id, b.item as neighbor,
         max(pow(abs(b.step - a.step), -{decay}) * if(b.step > a.step, 1, {backward})) as weight
  from events a join events b on a.user = b.user
  where abs(b.step - a.step) <= {reach} and a.item != b.item
  group by a.user, a.item, b.item
), scored as (
  select /*+ broadcast(x, y) */ id, neighbor,
         pow(total / (x.users + 5) / pow(y.users, {popularity_exponent}), 0.75) as score
  from (select id, neighbor, sum(weight) as total from closest where weight > 0 group by id, neighbor)
  join users x on id = x.item join users y on neighbor = y.item
)
select *
from (select *, row_number() over (partition by id order by score desc, neighbor) as rank from scored)
where rank <= 50
"""


@case("next")
def following(bench: Bench) -> None:
    """What follows each item in 2 million events, with learning, against a query with the same weights."""
    source, output, learned = daily_folders(bench), bench.folder / "next", {}
    bench.spark.read.parquet(str(source)).where(_WHERE).createOrReplaceTempView("log")

    def ours() -> pd.DataFrame:
        shutil.rmtree(output, ignore_errors=True)
        names = {"id": "item", "over": "user", "time": "time", "where": _WHERE}
        job = bench.job(kind="neighbors", input=source, output=output, measure="next", k=50, **names)
        learned.update(job.manifest["choice"]["recipe"]["transitions"])
        return pd.read_parquet(output)

    def query() -> pd.DataFrame:
        bench.spark.sql(_QUERY.format(**learned)).write.parquet(str(bench.folder / "joined"), "overwrite")
        return pd.read_parquet(bench.folder / "joined")

    bench.repeats = 1
    bench.compare("next on 2 million events", {OURS: ours, "a self-join in Spark SQL": query}, same_scores)
