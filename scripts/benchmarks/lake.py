"""Whole jobs on the S3 server of scripts/lake, which shares this machine's cores with two executors."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from pyarrow import fs

from benchmarks.distance import at_a_distance
from benchmarks.harness import OURS, Bench, case
from benchmarks.sparse import LONG, PEERS, list_rows, same_scores
from benchmarks.workloads import daily_folders
from simspark.storage.fs.locations import locate
from tests.deployment.processes import lake_servers


@contextmanager
def _on_s3(bench: Bench, source: Path) -> Iterator[tuple[str, fs.S3FileSystem]]:
    """The source's address there."""
    with tempfile.TemporaryDirectory() as folder, lake_servers(Path(folder)) as variables:
        os.environ.update(variables)
        bench.settings = {"spark.master": "local-cluster[2,1,4096]", "spark.executor.memory": "4g"}
        s3 = fs.S3FileSystem(endpoint_override=variables["AWS_ENDPOINT_URL"])
        for file in locate(None, source).data_files():
            with s3.open_output_stream(f"lake/{file.below(locate(None, source.parent))}") as copy:
                copy.write(file.read_bytes())
        yield f"s3a://lake/{source.name}", s3


def _script(s3: fs.S3FileSystem, source: str) -> pd.DataFrame:
    table = pq.read_table(source.removeprefix("s3a://"), columns=["user", "item", "rating"], filesystem=s3)
    users, items = (table[name].dictionary_encode().combine_chunks() for name in ("user", "item"))
    cells = table["rating"].to_numpy().astype("f4"), (items.indices.to_numpy(), users.indices.to_numpy())
    rows = pa.Table.from_pandas(list_rows(PEERS["similaripy"](sp.csr_matrix(cells))))
    lists = pa.table(
        {name: items.dictionary.take(rows[name]) for name in ("id", "neighbor")} | {"score": rows["score"]}
    )
    pq.write_table(lists, "lake/script.parquet", filesystem=s3)
    return lists.to_pandas()


def _by_connector(bench: Bench, source: str) -> dict[str, str]:
    """A job's paths under s3://, whose connector is made with a setting that stands for a role or a proxy."""
    bench.spark.conf.set("fs.s3.impl", "org.apache.hadoop.fs.s3a.S3AFileSystem")
    bench.spark.conf.set("fs.s3a.unknown", "true")
    locate(bench.spark, "s3://lake")
    bench.spark.conf.unset("fs.s3a.unknown")
    return {"input": source.replace("s3a:", "s3:"), "output": "s3://lake/other"}


def _job(bench: Bench, source: str, **keys: Any) -> Any:
    return bench.job(**_keys(source) | keys)


def _keys(source: str) -> dict[str, Any]:
    return {"kind": "neighbors", "input": source, "output": "s3a://lake/similar", **LONG}


def _in_a_new_application(bench: Bench, source: str) -> None:
    tables = {"[spark]": bench.settings, "[[job]]": _keys(source)}
    (job_file := bench.folder / "cold.toml").write_text(
        "".join(
            f"{name}\n" + "".join(f'"{key}" = {json.dumps(value)}\n' for key, value in table.items())
            for name, table in tables.items()
        )
    )
    subprocess.run([sys.executable, "-m", "simspark", "run", job_file], capture_output=True, check=True)


@case("lake")
def lake(bench: Bench) -> None:
    """The headline: cosine top-50 on 20 million ratings with text ids, in 90 daily folders, S3 to S3."""
    with _on_s3(bench, daily_folders(bench)) as (source, s3):
        bench.spark.read.parquet(source).where("rating > 0").createOrReplaceTempView("ratings")
        job = partial(_job, bench, source)
        following = partial(job, measure="next", value=None, time="time", output="s3a://lake/next")
        contenders = {
            "with --half-life 90d": partial(job, time="time", half_life="90d", output="s3a://lake/faded"),
            "with the connector alone": partial(job, **_by_connector(bench, source)),
            "from a catalog's view": partial(job, input="table:ratings"),
            "with --measure next, on a first night": following,
        }
        for warm_up in contenders.values():
            warm_up(where="day < '2025-01-16'")
        contenders["with --measure next, on a later night"] = following
        contenders = {OURS: job, "a script with similaripy": partial(_script, s3, source), **contenders}
        results = bench.compare("The whole cosine job on a lake", contenders, None)
        ours = pq.read_table("lake/similar", filesystem=s3).to_pandas()
        script = results.pop("a script with similaripy")
        same_scores(ours, script.answer)
        print("  The answers agree.")
        for name, result in results.items():
            manifest = result.answer.manifest
            print(
                f"  {name}: estimated at {manifest['plan']['estimates']['seconds']} s; {manifest['timings']}"
            )
        bench.spark.stop()
        cold = bench.measure(partial(_in_a_new_application, bench, source))
        bench.record("... in a new application, with Spark's start", cold, script)


@case("distant-lake")
def distant_lake(bench: Bench) -> None:
    """The headline job on a store that takes 30 ms to answer, and sends 90 MB/s on each connection."""
    with (
        _on_s3(bench, daily_folders(bench)) as (source, near),
        at_a_distance(os.environ["AWS_ENDPOINT_URL"]) as endpoint,
    ):
        bench.settings = {**bench.settings, "spark.hadoop.fs.s3a.endpoint": endpoint}
        by_connector = partial(_job, bench, source, **_by_connector(bench, source))
        by_connector(where="day < '2025-01-16'")
        contenders = {
            OURS: partial(_job, bench, source),
            "a script with similaripy": partial(_script, fs.S3FileSystem(endpoint_override=endpoint), source),
            "with the connector alone": by_connector,
        }
        bench.compare(
            "The whole cosine job on a distant lake",
            contenders,
            lambda _, theirs: same_scores(pq.read_table("lake/similar", filesystem=near).to_pandas(), theirs),
        )
