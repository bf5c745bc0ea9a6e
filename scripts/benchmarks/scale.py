"""Neighbours past the broadcast limit: time, memory and a check against brute force."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp

from benchmarks.harness import Bench, case
from benchmarks.sparse import LONG, K, our_job
from benchmarks.workloads import rating_log


def run_within_budget(bench: Bench, title: str, source: Path) -> None:
    bench.settings = {"spark.driver.memory": "4g"}
    our_job(bench, rating_log(bench, "m1"), **LONG, block_items=2000)  # starts Spark and the workers
    measured = bench.measure(partial(our_job, bench, source, **LONG, memory="2g"))
    manifest = json.loads((measured.answer / "_manifest.json").read_text())
    print(
        f"\n{title}\n  {measured}\n  {manifest['plan']}\n  {manifest['counts']}\n  {manifest['timings']}",
        flush=True,
    )
    bench.spark.stop()
    spot_check(source, measured.answer)


def _numbers(ids: pa.ChunkedArray) -> np.ndarray:
    return (
        (pc.utf8_slice_codeunits(ids, 5) if pa.types.is_string(ids.type) else ids).cast(pa.int32()).to_numpy()
    )


def spot_check(source: Path, output: Path, count: int = 100) -> None:
    """The lists of random items, against one SciPy product with all others."""
    file = pq.ParquetFile(source)
    parts = [
        (part["rating"].to_numpy().astype(np.float32), _numbers(part["item"]), _numbers(part["user"]))
        for part in map(file.read_row_group, range(file.num_row_groups))
    ]
    stars, items, users = map(np.concatenate, zip(*parts, strict=True))
    del parts
    matrix = sp.csr_matrix((stars, (items, users)))
    norms = np.sqrt(np.bincount(items, np.square(stars)))
    chosen = np.random.default_rng(0).choice(np.flatnonzero(norms), count, replace=False)
    products = (matrix @ matrix[chosen].T.astype(float)).T.tocsr()
    table = pq.read_table(output, columns=["id", "neighbor", "rank", "score"])
    table = table.filter(np.isin(_numbers(table["id"]), chosen))
    found = pd.DataFrame({name: _numbers(table[name]) for name in ("id", "neighbor", "rank")})
    found = found.assign(score=table["score"].to_numpy()).sort_values("rank")
    for item, row in zip(chosen, products, strict=True):
        scores = pd.Series(row.data / norms[item] / norms[row.indices], row.indices).drop(item)
        ours = found[found["id"] == item]
        np.testing.assert_allclose(ours["score"], scores.nlargest(K), rtol=1e-9)
        np.testing.assert_allclose(ours["score"], scores[ours["neighbor"]], rtol=1e-9)
    print(f"  {count} lists equal brute force.")


@case("scale-20m")
def scale_20m(bench: Bench) -> None:
    """20 million ratings over 100,000 items, with 2 GB a worker and a 4 GB heap."""
    run_within_budget(bench, "20 million ratings", rating_log(bench, "lake20"))


@case("scale-200m")
def scale_200m(bench: Bench) -> None:
    """200 million ratings over 1 million items, in the same memory; --set ids=text for string ids."""
    text = bench.arguments.get("ids") == "text"
    source = rating_log(bench, "lake200", text)
    run_within_budget(bench, "200 million ratings" + ", string ids" * text, source)
