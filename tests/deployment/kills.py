"""Kill runs at random moments, on every kind of destination, and look for a lost or mixed table.

    .venv/bin/python -m tests.deployment.kills [--kills 100]     (after scripts/test --all)

Each victim is a Python driver that claims, writes, commits and clears up with the product's own sink, and
gets SIGKILL. To spare each a Spark start, victims borrow a living JVM, whose jobs are then cancelled.
The last kill on each destination takes that JVM too, and a new Spark looks at what is left.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from simspark.spark.session import start_session
from tests.deployment.processes import ON_OLDEST, lake_servers
from tests.storage.destinations import Destination, lake_settings

KINDS = ("s3", "hive", "iceberg", "connector", "hdfs", "delta-s3", "jsonl-s3", "delta", "disk")


def victim(gateway, where, night, pipe):
    """Says when it begins to write, begins to commit, and has cleared up."""
    os.environ.update(gateway)
    SparkContext._ensure_initialized()
    jvm = SparkContext._jvm
    jvm.Thread.currentThread().setName("victim")
    session = jvm.SparkSession.getDefaultSession().get()
    context = jvm.JavaSparkContext(session.sparkContext())
    spark = SparkSession(SparkContext(conf=SparkConf(_jconf=context.getConf()), jsc=context), session)
    place = Destination(spark, *where)
    pipe.send(time.monotonic())
    with place.stage() as sink:
        sink.write("", place.rows_for(night))
        pipe.send(time.monotonic())
        place.commit(sink, night)
    pipe.send(time.monotonic())


def judge(place, before, night):
    """Whether the killed run's table stands. Fails unless that, or the one before it, does and is whole."""
    found = place.night_loaded()
    assert found in (before, night), f"night {found} stands, after {before} and {night}"
    if place.kind in ("s3", "jsonl-s3"):  # the copies follow the commit
        assert place.night_read_by_others() <= found
    elif place.kind != "hdfs":  # where the folder may be moved aside
        assert found <= place.night_read_by_others() <= night
    return found == night


def kill_runs(place, kills, notes):
    """Never returns: the last kill takes this process, its JVM and the victim."""
    context = place.spark.sparkContext
    parameters = context._gateway.gateway_parameters
    gateway = {"PYSPARK_GATEWAY_PORT": str(parameters.port), "PYSPARK_GATEWAY_SECRET": parameters.auth_token}
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.deployment.kills"])
    where, outcomes, seconds = [place.kind, place.parent, place.space], [], None
    place.publish(before := 0)
    for night in range(1, sys.maxsize):
        ours, theirs = processes.Pipe()
        (run := processes.Process(target=victim, args=(gateway, where, night, theirs))).start()
        theirs.close()
        # Two kills in three come once the rows are written, where the danger is.
        phase = random.choice([0, 1, 1])
        moments = [ours.recv() for _ in range(phase + 1)]
        if seconds and not ended_within(ours, 2 - phase, random.uniform(0, seconds[phase]), moments):
            if len(outcomes) == kills - 1:
                notes.write_text(json.dumps([where, before, night, outcomes]))
                os.killpg(os.getpid(), signal.SIGKILL)  # the group that `main` made for this Spark
            run.kill()
            context.cancelAllJobs()
            while "victim" in context._jvm.Thread.getAllStackTraces().keySet().toString():
                time.sleep(0.05)  # a call that had reached the JVM may still take effect
            outcomes.append(judge(place, before, night))
            before = night if outcomes[-1] else before
        else:  # it outlived its moment, and shows how long each phase takes
            moments += [ours.recv() for _ in range(3 - len(moments))]
            seconds, before = [moments[1] - moments[0], moments[2] - moments[1]], night
        run.join()


def ended_within(pipe, messages, seconds, moments):
    deadline = time.monotonic() + seconds
    for _ in range(messages):
        if not pipe.poll(max(0, deadline - time.monotonic())):
            return False
        moments.append(pipe.recv())
    return True


def one_spark(folder, kind, kills):
    """Look at the destination that the last Spark died on, and then kill runs on the next."""
    spark, notes = start_session(lake_settings(KINDS, folder)), folder / "notes.json"
    if notes.exists():
        where, before, night, outcomes = json.loads(notes.read_text())
        notes.unlink()
        place = Destination(spark, *where)
        stood = Counter([*outcomes, judge(place, before, night)])
        for _ in range(2):  # Hive spares the rows of a run that died in its commit for one more run
            place.publish(night + 1)
        assert place.night_loaded() == place.night_read_by_others() == night + 1
        assert place.debris() == [], place.debris()
        print(f"{place.kind:<10}{stood.total():>6}{stood[False]:>12}{stood[True]:>12}", flush=True)
    if kind:
        kill_runs(Destination.new(spark, kind, folder), kills, notes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100, help="in all")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    given = parser.parse_args()
    kinds = given.kinds[: given.kills]
    shares = [(kind, len(range(at, given.kills, len(kinds)))) for at, kind in enumerate(kinds)]
    with (
        tempfile.TemporaryDirectory() as folder,
        lake_servers(Path(folder), ("s3", "hdfs"), "3.5-connectors") as variables,
    ):
        print(f"{'sink':<10}{'kills':>6}{'old stands':>12}{'new stands':>12}", flush=True)
        for kind, kills in [*shares, ("", 0)]:
            code = f"from tests.deployment.kills import *; one_spark(Path({folder!r}), {kind!r}, {kills})"
            environment = os.environ | variables | ON_OLDEST  # the Iceberg jar is for Spark 3.5
            status = subprocess.call(
                [sys.executable, "-c", code], env=environment, cwd=folder, process_group=0
            )
            if status != (-signal.SIGKILL if kind else 0):
                sys.exit("A check failed: see above.")
    print("No table was lost or mixed, and the next run cleared all debris.")


if __name__ == "__main__":
    main()
