"""How a job's cost grows with the cores that it is planned for. Spark's event log tells, on any machine."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import Bench, case
from benchmarks.sparse import LONG, our_job
from benchmarks.workloads import rating_log

_MEASURED = "measured"


@case("scaling", by_default=False)
def scaling(bench: Bench) -> None:
    """Task time and traffic as planned for more cores; --set log=m20, cores=4,16,64,256, memory=512m."""
    name, memory = bench.arguments.get("log", "m20"), bench.arguments.get("memory", "512m")
    source, small = rating_log(bench, name), rating_log(bench, "m1")
    print(f"\nCosine top-50 on {name}, at --memory {memory}")
    for cores in bench.arguments.get("cores", "4,16,64,256").split(","):
        with tempfile.TemporaryDirectory() as folder:
            bench.settings = {
                "spark.default.parallelism": cores,
                "spark.eventLog.enabled": "true",
                "spark.eventLog.dir": Path(folder).as_uri(),
                "spark.eventLog.compress": "false",
                "spark.eventLog.rolling.enabled": "false",
                "spark.eventLog.logBlockUpdates.enabled": "true",
            }
            our_job(bench, small, **LONG, block_items=2000)  # starts the workers
            bench.spark.sparkContext.setJobGroup(_MEASURED, "")
            measured = bench.measure(lambda: our_job(bench, source, **LONG, memory=memory))
            bench.spark.stop()
            plan = json.loads((measured.answer / "_manifest.json").read_text())["plan"]
            print(f"  For {cores} cores: {plan}\n  {measured}")
            report(next(file for file in Path(folder).iterdir() if not file.name.startswith(".")))


def report(event_log: Path) -> None:
    """Bytes move in shuffles, in results for the driver, and in broadcasts, counted for one executor."""
    seconds: dict[int, list[float]] = defaultdict(list)
    moved: dict[object, int] = defaultdict(int)
    events = map(json.loads, event_log.read_text().splitlines())
    next(each for each in events if each.get("Properties", {}).get("spark.jobGroup.id") == _MEASURED)
    for event in events:
        if metrics := event.get("Task Metrics"):
            seconds[event["Stage ID"]].append(metrics["Executor Run Time"] / 1000)
            written = metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            moved[event["Stage ID"]] += written + metrics["Result Size"]
        elif "_piece" in (block := event.get("Block Updated Info", {})).get("Block ID", ""):
            moved["broadcasts"] += block["Memory Size"] + block["Disk Size"]
    for stage, times in seconds.items():
        longest = f"the longest {max(times) * len(times) / max(sum(times), 1e-9):.1f}x the mean"
        print(f"    {len(times):4} tasks {sum(times):6.1f} s {moved[stage] / 1e6:7.0f} MB, {longest}")
    print(
        f"    In all, {sum(map(sum, seconds.values())):.1f} s of tasks and {sum(moved.values()) / 1e9:.2f} GB"
    )
