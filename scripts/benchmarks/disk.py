"""Whole jobs on a local disk, under a local Spark on all cores."""

import shutil
import subprocess
import sys
from functools import partial

from benchmarks.analytics import measurements
from benchmarks.harness import OURS, Bench, case
from benchmarks.sparse import LONG, K, our_job, same_tables, script
from benchmarks.workloads import rating_log
from simspark.options.base import flag


@case("disk")
def disk(bench: Bench) -> None:
    """Neighbours of 20 million ratings, stats and outliers of 10 million rows, and a cold start."""
    ratings, few_ratings = rating_log(bench, "m20"), rating_log(bench, "m1")
    rows = 100_000 if bench.small else 10**7
    numbers, few_numbers = measurements(bench, rows, 8), measurements(bench, rows // 10, 8)
    shutil.rmtree(outputs := bench.folder / "outputs", ignore_errors=True)  # so that each has a first night
    job = partial(bench.job, kind="neighbors", id="item", over="user", k=K)

    # Compiling the kernels is not timed.
    job(input=few_ratings, output=outputs / "warm auto")
    for kind in ("stats", "outliers"):
        bench.job(kind=kind, input=few_numbers, output=outputs / f"warm {kind}")

    contenders = {
        OURS: partial(our_job, bench, ratings, **LONG),
        "a script with similaripy": partial(script, ratings, bench.folder / "script.parquet"),
    }
    bench.compare("The whole cosine job on a local disk", contenders, same_tables)
    for night in ("a first night", "a later night"):
        measured = bench.measure(partial(job, input=ratings, output=outputs / "auto"))
        bench.record(f"The default measure on that disk, on {night}", measured)
    for kind in ("stats", "outliers"):
        measured = bench.measure(partial(bench.job, kind=kind, input=numbers, output=outputs / kind))
        bench.record(f"`{kind}` on 10 million rows of 8 numbers", measured)

    bench.spark.stop()
    command = [sys.executable, "-m", "simspark", "neighbors", few_ratings, outputs / "cold"]
    command += [word for name, value in LONG.items() for word in (flag(name), str(value))]
    measured = bench.measure(partial(subprocess.run, command, capture_output=True, check=True))
    bench.record("Cosine on 1 million ratings, from a new process", measured)
