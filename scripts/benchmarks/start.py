"""What a run costs before it does any work."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import Bench, Measured, case
from benchmarks.workloads import rating_log

_BARE_SPARK = "from simspark.spark.session import start_session; start_session({}).read.parquet(sys.argv[1])"


@case("start")
def start(bench: Bench) -> None:
    """Whole processes: --help, show, and the job on 1 million ratings with and without compiled kernels."""
    source, output = rating_log(bench, "m1"), bench.folder / "cold"
    job = [
        "-m",
        "simspark",
        "neighbors",
        source,
        output,
        "--id",
        "item",
        "--over",
        "user",
        "--value",
        "rating",
        "--measure",
        "cosine",
        "-k",
        "50",
    ]

    def python(*words: object, **environment: str) -> None:
        subprocess.run(
            [sys.executable, *map(str, words)], env=os.environ | environment, capture_output=True, check=True
        )

    print("\nFrom a new process")
    with tempfile.TemporaryDirectory() as cache:
        bare, archive = ("-c", f"import sys; {_BARE_SPARK}", source), f"{cache}/spark.jsa"
        saving, sharing = (
            {"NUMBA_CACHE_DIR": cache, "JAVA_TOOL_OPTIONS": f"-XX:{option}={archive}"}
            for option in ("ArchiveClassesAtExit", "SharedArchiveFile")
        )
        commands = {
            "the job on m1, compiling": (partial(python, *job, NUMBA_CACHE_DIR=cache), 1),
            "the job on m1": (partial(python, *job, NUMBA_CACHE_DIR=cache), bench.repeats),
            "only Spark, opening m1": (partial(python, *bare), bench.repeats),
            "the job, saving classes": (partial(python, *job, **saving), 1),
            "the job, with them": (partial(python, *job, **sharing), bench.repeats),
            "only Spark, with them": (partial(python, *bare, **sharing), bench.repeats),
            "--help": (partial(python, "-m", "simspark", "neighbors", "--help"), bench.repeats),
            "show": (partial(python, "-m", "simspark", "show", output, "7"), bench.repeats),
        }
        for name, (run, repeats) in commands.items():
            measured = Measured()
            for _ in range(repeats):
                bench.measure(run, measured)
            print(f"  {name:<26}{measured.seconds:8.2f} s", flush=True)
