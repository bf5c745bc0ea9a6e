"""How a job's cost grows with its input and with the cores that it is planned for, from Spark's event log."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.analytics import measurements
from benchmarks.dense import embeddings, vector_file
from benchmarks.harness import CORES, Bench, case
from benchmarks.sparse import LONG, our_job
from benchmarks.workloads import rating_log


@case("scaling", by_default=False)
def scaling(bench: Bench) -> None:
    """Task time and traffic as planned for more cores; --set logs=m20, cores=4,16,64,256, memory=512m."""
    names, memory = bench.arguments.get("logs", "m20").split(","), bench.arguments.get("memory", "512m")
    for cores in bench.arguments.get("cores", "4,16,64,256").split(","):
        jobs = {
            f"{name} for {cores} cores": _neighbors(rating_log(bench, name), memory=memory) for name in names
        }
        run_logged(bench, jobs, int(cores))


@case("growth", by_default=False)
def growth(bench: Bench) -> None:
    """Each command at one size and ten times that, at --memory 512m; --set only=neighbors,stats."""
    jobs = {}
    for size, wide, dense, rows in (("1x", "wide1", "m2", 10**6), ("10x", "wide", "m20", 10**7)):
        log, numbers = rating_log(bench, wide), measurements(bench, rows // (100 if bench.small else 1), 8)
        table, catalogue = bench.folder / f"neighbors {size}", bench.folder / f"catalogue {size}.parquet"
        pd.read_parquet(log, columns=["item"]).drop_duplicates().to_parquet(catalogue, index=False)
        users = {"input": log, "id": "item", "over": "user", "memory": "512m"}
        jobs |= {
            f"neighbors {size}": _neighbors(log, memory="512m"),
            f"recommend {size}": {"kind": "recommend", **users, "neighbors": table},
            f"blend {size}": {"kind": "blend", "input": catalogue, "id": "item", "neighbors": [table]},
            f"evaluate {size}": {
                **_neighbors(rating_log(bench, dense), memory="512m"),
                "kind": "evaluate",
                "measure": "cosine",
            },
            f"stats {size}": {"kind": "stats", "input": numbers},
            f"outliers {size}": {"kind": "outliers", "input": numbers, "only_outliers": True},
        }
    run_logged(bench, jobs)


@case("awkward", by_default=False)
def awkward(bench: Bench) -> None:
    """Inputs that invite a slow path, each after its plain twin: copies, odd values, pairs of a huge item."""
    vectors = embeddings(2000 if bench.small else 50_000, 128)
    stars, skew = rating_log(bench, "m20"), rating_log(bench, "skew")
    repeated = bench.folder / "repeated"
    repeated.mkdir(exist_ok=True)
    (repeated / "all.parquet").write_bytes(stars.read_bytes())
    pq.ParquetFile(stars).read_row_group(0)[:100].to_pandas().assign(rating=3.0).to_parquet(
        repeated / "more.parquet"
    )
    huge = pd.read_parquet(skew, columns=["item"])["item"].max()
    pd.DataFrame({"id": huge, "neighbor": np.arange(1000)}).to_parquet(
        pairs := bench.folder / "pairs.parquet"
    )
    by_vector = {"kind": "neighbors", "id": "id", "vector": "vector", "k": 10}
    jobs = {
        "random vectors": {**by_vector, "input": vector_file(bench, "random", vectors)},
        "identical vectors": {
            **by_vector,
            "input": vector_file(bench, "identical", 0 * vectors + vectors[0]),
        },
        "stars": _neighbors(stars),
        "stars with 100 repeats": _neighbors(repeated),
        **{
            f"{measure} of {name}": _neighbors(source, measure=measure)
            for measure in ("spearman", "pearson")
            for name, source in (("stars", stars), ("repeats", repeated))
        },
        "the table of skew": _neighbors(skew),
        "1,000 pairs of its huge item": _neighbors(skew, k=None, pairs=pairs),
    }
    run_logged(bench, jobs)


@case("heavy-user", by_default=False)
def heavy_user(bench: Bench) -> None:
    """One user with 50,000 items among 100,000 other events, by default and under the plain plan."""
    rng, items = np.random.default_rng(0), 2000 if bench.small else 50_000
    others = pd.DataFrame(
        {"user": rng.integers(20_000, size=2 * items), "item": rng.integers(items, size=2 * items)}
    )
    pd.concat([others, pd.DataFrame({"user": -1, "item": range(items)})]).to_parquet(
        log := bench.folder / "heavy.parquet"
    )
    job = _neighbors(log, value=None)
    # With --queries, no pair serves two lists.
    run_logged(bench, {"by default": job, "the plain plan": job | {"queries": log}})


def _neighbors(source: Path, **keys: Any) -> dict[str, Any]:
    return {"kind": "neighbors", "input": source, **LONG, **keys}


def run_logged(bench: Bench, jobs: Mapping[str, Mapping[str, Any]], cores: int = CORES) -> None:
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
        wanted = bench.arguments.get("only", "").split(",")
        for title, job in jobs.items():
            if not title.startswith(tuple(wanted)):
                continue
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
