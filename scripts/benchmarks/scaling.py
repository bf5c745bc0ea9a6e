"""How a job's cost grows with the cores that it is planned for, from Spark's event log."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, case
from benchmarks.sparse import LONG, our_job
from benchmarks.workloads import rating_log


@case("scaling")
def scaling(bench: Bench) -> None:
    """Task time and traffic as planned for more cores; --set logs=m20, cores=4,16,64,256, memory=512m."""
    names, memory = bench.arguments.get("logs", "m20").split(","), bench.arguments.get("memory", "512m")
    for cores in bench.arguments.get("cores", "4,16,64,256").split(","):
        jobs = {
            f"{name} for {cores} cores": _neighbors(rating_log(bench, name), memory=memory) for name in names
        }
        run_logged(bench, jobs, int(cores))


def _neighbors(source: Path, **keys: Any) -> dict[str, Any]:
    return {"kind": "neighbors", "input": source, **LONG, **keys}


def run_logged(bench: Bench, jobs: Mapping[str, Mapping[str, Any]], cores: int) -> None:
    """Run each job once, in a session of its own that has so many cores as far as the planner knows."""
    with tempfile.TemporaryDirectory() as folder:
        bench.settings = {
            "spark.default.parallelism": str(cores),
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": Path(folder).as_uri(),
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
            "spark.eventLog.logBlockUpdates.enabled": "true",
        }
        our_job(bench, rating_log(bench, "m1"), **LONG, block_items=2000)  # starts the workers
        for title, job in jobs.items():
            bench.spark.sparkContext.setJobGroup(title, "")
            measured = bench.measure(partial(bench.job, output=bench.folder / title, **job))
            print(f"\n{title}: {measured}\n  {measured.answer.manifest.get('plan', '')}", flush=True)
        bench.spark.stop()
        report(next(file for file in Path(folder).iterdir() if not file.name.startswith(".")))


def report(event_log: Path) -> None:
    """Bytes move in shuffles, in results for the driver, and in broadcasts, counted for one executor."""
    seconds: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    moved: dict[str, dict[object, int]] = defaultdict(lambda: defaultdict(int))
    title = ""
    for event in map(json.loads, event_log.read_text().splitlines()):
        title = event.get("Properties", {}).get("spark.jobGroup.id", title)
        if metrics := event.get("Task Metrics"):
            seconds[title][event["Stage ID"]].append(metrics["Executor Run Time"] / 1000)
            written = metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            moved[title][event["Stage ID"]] += written + metrics["Result Size"]
        elif "_piece" in (block := event.get("Block Updated Info", {})).get("Block ID", ""):
            moved[title]["broadcasts"] += block["Memory Size"] + block["Disk Size"]
    for title in filter(None, seconds):
        total = sum(map(sum, seconds[title].values()))
        print(f"\n{title}: {total:.1f} s of tasks and {sum(moved[title].values()) / 1e9:.2f} GB")
        for stage, times in seconds[title].items():
            longest = f"the longest {max(times) * len(times) / max(sum(times), 1e-9):.1f}x the mean"
            print(
                f"  {len(times):4} tasks {sum(times):6.1f} s {moved[title][stage] / 1e6:7.0f} MB, {longest}"
            )
