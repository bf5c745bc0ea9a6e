"""Dense vectors: the kernel beside faiss, and the whole job beside Spark's own nearest-neighbour join."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F
from threadpoolctl import threadpool_limits

from benchmarks.harness import CORES, OURS, Bench, case
from benchmarks.sparse import found_rows, merged, our_job, same_scores, same_tables
from simspark.search.tile import Tile
from simspark.search.topk import Found
from simspark.search.vectors.scorer import Vectors, VectorScorer, VectorSource

K = 10


def embeddings(rows: int, length: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, length), np.float32)


def vector_file(bench: Bench, name: str, matrix: np.ndarray) -> Path:
    cells = pa.ListArray.from_arrays(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())
    pq.write_table(
        pa.table({"id": np.arange(len(matrix)), "vector": cells}), path := bench.folder / f"{name}.parquet"
    )
    return path


def top_k(matrix: np.ndarray) -> Found:
    """What the tasks of a broadcast plan do, on threads."""
    count, length = matrix.shape
    scorer = VectorScorer("cosine", (1.0, 0.0), VectorSource((), length), length)
    rows, own = scorer.readied(Vectors.dense(matrix)), np.arange(count, dtype=np.int32)
    everything = np.array([[0, count, 0, count]])
    tile = Tile(rows, rows, own, everything, K, -np.inf, np.full(count, -np.inf), mirrored=True, tasks=CORES)
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        return merged(list(pool.map(scorer.score, (replace(tile, task=task) for task in range(CORES)))), K)


@case("dense")
def dense(bench: Bench) -> None:
    """Dense cosine in memory, 100,000 x 128."""
    import faiss

    matrix = embeddings(5000 if bench.small else 100_000, 128)

    def flat_index() -> pd.DataFrame:
        unit = matrix.copy()
        faiss.normalize_L2(unit)
        index = faiss.IndexFlatIP(unit.shape[1])
        index.add(unit)
        scores = index.search(unit, K + 1)[0][:, 1:]  # the first is the item itself
        return pd.DataFrame({"id": np.repeat(np.arange(len(unit)), K), "score": scores.ravel()})

    contenders = {OURS: partial(top_k, matrix), "faiss IndexFlatIP": flat_index}
    title = "Dense cosine top-10 in memory, 100,000 x 128"
    bench.compare(title, contenders, lambda ours, theirs: same_scores(found_rows(ours), theirs, K))


@case("job-dense")
def job_dense(bench: Bench) -> None:
    """The whole dense job, 10,000 x 128; with --slow-peers, beside nearestByJoin (55 GB of disk)."""
    source = vector_file(bench, "vectors", embeddings(300 if bench.small else 10_000, 128))

    def nearest_by_join() -> Path:
        rows, output = bench.spark.read.parquet(str(source)), bench.folder / "nearest"
        mine, others = rows.repartition(CORES), rows.toDF("neighbor", "other")
        similarity = F.expr("vector_cosine_similarity(vector, other)")
        nearest = mine.nearestByJoin(others, similarity, K + 1, "exact", "similarity")
        shutil.rmtree(output, ignore_errors=True)
        nearest.where("id != neighbor").select("id", "neighbor", similarity.alias("score")).write.parquet(
            str(output)
        )
        return output

    peers = {"nearestByJoin": nearest_by_join} if bench.slow_peers else {}
    contenders = {OURS: partial(our_job, bench, source, id="id", vector="vector", k=K)} | peers
    agree = partial(same_tables, k=K) if peers else None
    bench.compare("The whole dense job, 10,000 x 128", contenders, agree, once=tuple(peers))
