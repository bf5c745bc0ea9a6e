"""losses.py MARKS JOBS: a search and a blend that each lose an executor, and then all of them.

MARKS is a folder that every executor sees, and JOBS has the two jobs as JSON.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from pyspark import TaskContext
from pyspark.sql import SparkSession

import simspark
from simspark.search.ratings.scorer import RatingsScorer
from simspark.spark.cluster import task_slots

if __name__ == "__main__":
    marks, (tiles, blend) = Path(sys.argv[1]), json.loads(sys.argv[2])

    def kill_executor_once(mark):
        with suppress(FileExistsError):
            (marks / mark).touch(exist_ok=False)
            jvm = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]
            os.kill(int(jvm), signal.SIGKILL)  # the parent of this worker's daemon
            os._exit(1)

    class Dying(RatingsScorer):
        def top_k(self, tile):
            kill_executor_once("killed-scoring")
            return super().top_k(tile)

    def dying(value):
        """Not in the first round, so that lists are lost with the executor."""
        (marks / f"stage-{TaskContext.get().stageId()}").touch()
        if len([*marks.glob("stage-*")]) > 1:
            kill_executor_once("killed-blending")
        return value

    def computed(job, **changes):
        options = {key: job[key] for key in job.keys() - {"kind", "name", "input", "output"}}
        return getattr(simspark, job["kind"])(spark.read.parquet(job["input"]), **options | changes)

    spark = SparkSession.builder.getOrCreate()
    spark.udf.register("dying", dying, "double")
    with patch("simspark.search.ratings.planning.RatingsScorer", Dying):
        results = [
            computed(tiles),
            computed(blend, rule=blend["rule"].replace("item.rooms", "dying(item.rooms)")),
        ]
    while not spark._jsc.sc().getExecutorIds().isEmpty():  # until dynamic allocation has given all back
        time.sleep(0.1)
    assert task_slots(spark) == 3  # those of the executor that can be had, so that plans make work for it
    for job, result in zip((tiles, blend), results, strict=True):
        result.write.parquet(job["output"])
    spark.stop()
