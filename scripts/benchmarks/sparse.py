"""Ratings: the kernels and the whole job, beside the sparse libraries and Spark's own tools."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from benchmarks.harness import CORES, OURS, Bench, case
from benchmarks.workloads import rating_log
from simspark.neighbors.options import NeighborsOptions
from simspark.search.csr import CSR, count_values
from simspark.search.planner import choose_plan
from simspark.search.ratings.matrix import Ratings, compact
from simspark.search.ratings.scorer import RatingsScorer, distinct_halves
from simspark.search.tile import Tile
from simspark.search.topk import Found, merge_found
from simspark.search.workload import Cluster, Size, Workload
from simspark.spark.chunks import LocalChunks

K = 50
LONG = {"id": "item", "over": "user", "value": "rating", "k": K, "measure": "cosine"}


def matrix_of(path: Path) -> sp.csr_matrix:
    """Items by users, in float32, which the peers are fastest with."""
    table = pq.read_table(path)
    cells = (
        table["rating"].to_numpy().astype(np.float32),
        (table["item"].to_numpy(), table["user"].to_numpy()),
    )
    return sp.csr_matrix(cells)


def top_k(matrix: sp.csr_matrix, measure: str, threads: int = CORES, **more: Any) -> Found:
    """What the tasks of a broadcast plan do, on threads: from the bare matrix to finished lists."""
    options = NeighborsOptions.parse({**LONG, "measure": measure, **more})
    items, users = matrix.shape
    rows = CSR(matrix.indptr.astype(np.int64), matrix.indices.view(np.uint32), compact(matrix.data))
    ratings = Ratings(rows, np.arange(users), population=np.full(items, users))
    scorer = RatingsScorer.of(options, distinct_halves(rows.data) if options.skips_missing else None)
    work = float(np.square(count_values(rows.indices, users)).sum())
    size, cluster = Size(items, 0, 0), Cluster(1 << 40, threads, 1 << 40, None, LocalChunks.of_tasks)
    mirrored = choose_plan(Workload(size, size, K, work, work * 1e-9, symmetric=True), cluster).mirrored
    self_rows = np.arange(items, dtype=np.int32)
    tile = Tile(ratings, ratings, self_rows, np.empty(0), K, -np.inf, np.full(items, -np.inf), mirrored)
    laid_out = scorer.lay_out(tile)
    lists = [tile.new_top_k() for _ in range(threads if mirrored else 1)]
    turns = np.arange(items)
    shares = (
        [turns[task::threads].copy() for task in range(threads)]
        if mirrored
        else np.array_split(turns, 16 * threads)
    )
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(laid_out.fill, cycle(lists), shares))
    return merged(list(map(laid_out.finish, lists)), K)


def merged(parts: list[Found], k: int) -> Found:
    return reduce(lambda first, second: merge_found(first, second, k)[0], parts)


def _unit_rows(matrix: sp.csr_matrix) -> sp.csr_matrix:
    from sklearn.preprocessing import normalize

    return normalize(matrix)


def _similaripy(matrix: sp.csr_matrix) -> sp.spmatrix:
    import similaripy

    return similaripy.cosine(matrix, k=K + 1, verbose=False, num_threads=CORES)


def _implicit(matrix: sp.csr_matrix) -> sp.spmatrix:
    from implicit.nearest_neighbours import all_pairs_knn

    by_user = _unit_rows(matrix).T.tocsr().astype(np.float64)
    return all_pairs_knn(by_user, K + 1, num_threads=CORES, show_progress=False)


def _sparse_dot_topn(matrix: sp.csr_matrix) -> sp.spmatrix:
    from sparse_dot_topn import sp_matmul_topn

    unit = _unit_rows(matrix)
    return sp_matmul_topn(unit, unit.T.tocsr(), K + 1, n_threads=CORES)


# Each lists an item as its own neighbour, so each is asked for one more.
PEERS: dict[str, Callable[[sp.csr_matrix], sp.spmatrix]] = {
    "similaripy": _similaripy,
    "implicit": _implicit,
    "sparse_dot_topn": _sparse_dot_topn,
}


def _peers(bench: Bench) -> list[str]:
    """All of them, or those of --set peers=similaripy,implicit."""
    return bench.arguments.get("peers", ",".join(PEERS)).split(",")


def list_rows(lists: sp.spmatrix) -> pd.DataFrame:
    lists = lists.tocoo()
    kept = (lists.row != lists.col) & (lists.data != 0)
    return pd.DataFrame({"id": lists.row[kept], "neighbor": lists.col[kept], "score": lists.data[kept]})


def same_scores(ours: pd.DataFrame, theirs: pd.DataFrame, k: int = K, tolerance: float = 1e-3) -> None:
    """Rank by rank, on a sample of lists. Ties may go to other neighbours, and the peers sum in float32."""
    sample = np.random.default_rng(0).choice(ours["id"].unique(), 500)
    ranked = [
        table[table["id"].isin(sample)]
        .sort_values(["id", "score"], ascending=[True, False])
        .groupby("id")
        .head(k)
        for table in (ours, theirs)
    ]
    np.testing.assert_array_equal(*(table["id"] for table in ranked))
    np.testing.assert_allclose(*(table["score"] for table in ranked), rtol=tolerance)


def found_rows(found: Found) -> pd.DataFrame:
    ids = np.repeat(np.arange(len(found.starts) - 1), np.diff(found.starts))
    return pd.DataFrame(
        {
            "id": ids,
            **{name: found.entries[name] for name in ("neighbor", "raw", "support")},
            "score": found.entries["merit"],
        }
    )


def _cosine(bench: Bench, name: str) -> tuple[sp.csr_matrix, dict[str, Any]]:
    matrix = matrix_of(rating_log(bench, name))
    contenders = {OURS: partial(top_k, matrix, "cosine")} | {
        peer: partial(PEERS[peer], matrix) for peer in _peers(bench)
    }
    title = f"Cosine top-50 in memory, {name}"
    return matrix, bench.compare(
        title, contenders, lambda ours, theirs: same_scores(found_rows(ours), list_rows(theirs))
    )


@case("m1")
def m1(bench: Bench) -> None:
    """Cosine in memory, 1 million ratings."""
    _cosine(bench, "m1")


@case("wide")
def wide(bench: Bench) -> None:
    """Cosine in memory, 500,000 items."""
    _cosine(bench, "wide")


@case("m20")
def m20(bench: Bench) -> None:
    """Cosine and the co-rated correlations in memory, 20 million ratings; one core against all."""
    from scipy import stats

    matrix, cosines = _cosine(bench, "m20")
    peer = min(_peers(bench), key=lambda name: cosines[name].seconds)
    alone = bench.measure(partial(top_k, matrix, "cosine", threads=1))
    print(f"  {'simspark on one core':<30}{alone}")
    for measure, test in {
        "pearson": stats.pearsonr,
        "spearman": stats.spearmanr,
        "kendall": stats.kendalltau,
    }.items():
        title = f"Co-rated {measure.title()} top-50 in memory, m20"
        ours = bench.compare(title, {OURS: partial(top_k, matrix, measure)}, None)[OURS]
        for pair in found_rows(ours.answer).sample(200, random_state=0).itertuples():
            a, b = matrix[[pair.id, pair.neighbor]].toarray().astype(float)
            np.testing.assert_allclose(pair.raw, test(a[a * b > 0], b[a * b > 0])[0], rtol=1e-9, atol=1e-14)
        print(f"  Equal to SciPy on 200 pairs; {ours.seconds / cosines[peer].seconds:.2f} of {peer}'s time.")
        bench.record(title, {OURS: ours.seconds, f"{peer}'s plain cosine": cosines[peer].seconds})


@case("surprise")
def surprise(bench: Bench) -> None:
    """Co-rated Pearson in memory, 1 million ratings."""
    from surprise import Dataset, KNNBasic, Reader

    path = rating_log(bench, "m1")
    matrix, training = (
        matrix_of(path),
        Dataset.load_from_df(pd.read_parquet(path), Reader()).build_full_trainset(),
    )

    def theirs() -> np.ndarray:
        return KNNBasic(sim_options={"name": "pearson", "user_based": False}, verbose=False).fit(training).sim

    def agree(ours: Found, everything: np.ndarray) -> None:
        rows = found_rows(ours)
        cells = tuple(rows[name].map(training.to_inner_iid) for name in ("id", "neighbor"))
        np.testing.assert_allclose(rows["raw"], everything[cells], atol=1e-9)

    bench.compare(
        "Co-rated Pearson in memory, m1", {OURS: partial(top_k, matrix, "pearson"), "Surprise": theirs}, agree
    )


def our_job(bench: Bench, source: Path, **keys: Any) -> Path:
    output = bench.folder / "neighbors"
    bench.job(kind="neighbors", input=source, output=output, **keys)
    return output


def same_tables(ours: Path, theirs: Path, k: int = K) -> None:
    same_scores(pd.read_parquet(ours), pd.read_parquet(theirs), k)


def script(peer: str, source: Path, output: Path) -> Path:
    pq.write_table(pa.Table.from_pandas(list_rows(PEERS[peer](matrix_of(source)))), output)
    return output


@case("job-m20")
def job_m20(bench: Bench) -> None:
    """The whole job, Parquet to published Parquet, 20 million ratings."""
    source, output = rating_log(bench, "m20"), bench.folder / "script.parquet"
    scripts = {f"a script with {peer}": partial(script, peer, source, output) for peer in _peers(bench)}
    bench.compare(
        "The whole cosine job, m20", {OURS: partial(our_job, bench, source, **LONG)} | scripts, same_tables
    )


@case("baskets")
def baskets(bench: Bench) -> None:
    """The whole job on 10 million lines of short baskets, beside one DuckDB query."""
    import duckdb

    source, output = rating_log(bench, "baskets"), bench.folder / "duckdb.parquet"
    # Each pair is counted once, under narrow keys, and max_by keeps the best without sorting them all.
    query = f"""
        copy (
            with lines as materialized (
                select "user"::int as basket, item::int as item from read_parquet($source)
            ),
            sizes as materialized (select item, sqrt(count(*)) as norm from lines group by item),
            pairs as (
                select a.item as i, b.item as j, count(*) as shared
                from lines a join lines b on a.basket = b.basket and a.item < b.item group by all
            ),
            scored as (
                select unnest([i, j]) as id, unnest([j, i]) as neighbor, shared / (a.norm * b.norm) as score
                from pairs join sizes a on a.item = i join sizes b on b.item = j
            )
            select id, unnest(max_by({{'neighbor': neighbor, 'score': score}}, score, {K}), recursive := true)
            from scored group by id
        ) to $output (format parquet)
    """

    def theirs() -> Path:
        duckdb.execute(query, {"source": str(source), "output": str(output)})
        return output

    ours = partial(our_job, bench, source, id="item", over="user", k=K, measure="cosine")
    bench.compare("The whole cosine job, short baskets", {OURS: ours, "DuckDB": theirs}, same_tables)


def write_best(pairs: DataFrame, output: Path, k: int = K) -> Path:
    place = F.row_number().over(Window.partitionBy("id").orderBy(F.desc("score"), "neighbor"))
    shutil.rmtree(output, ignore_errors=True)
    pairs.withColumn("rank", place).where(F.col("rank") <= k).write.parquet(str(output))
    return output


@case("job-m1")
def job_m1(bench: Bench) -> None:
    """The whole job on m1; with --slow-peers, beside MLlib and SQL; --set log=k100 is quicker."""
    from pyspark.mllib.linalg.distributed import CoordinateMatrix

    name = bench.arguments.get("log", "m1")
    source, spark = rating_log(bench, name), bench.spark

    def mllib() -> Path:
        # A DataFrame keeps the rows in the JVM, both ways.
        entries = spark.read.parquet(str(source)).select("user", "item", "rating")
        entries = entries.repartition(2 * CORES, "user")  # one row group would keep one core busy
        jvm = spark._jvm.org.apache.spark.mllib.api.python.PythonMLLibAPI()
        similar = (
            CoordinateMatrix(jvm.createCoordinateMatrix(entries._jdf, 0, 0))
            .toRowMatrix()
            .columnSimilarities()
        )
        upper = DataFrame(jvm.getMatrixEntries(similar._java_matrix_wrapper._java_model), spark)
        return write_best(
            upper.selectExpr("stack(2, i, j, value, j, i, value) as (id, neighbor, score)"),
            bench.folder / "mllib",
        )

    def self_join() -> Path:
        norm = F.sqrt(F.sum(F.col("rating") ** 2).over(Window.partitionBy("item")))
        # By item and against a broadcast, so that no pair is shuffled before it is summed.
        ratings = spark.read.parquet(str(source)).repartition(2 * CORES, "item")
        unit = ratings.select("user", "item", (F.col("rating") / norm).alias("x"))
        both = unit.toDF("user", "i", "x").join(F.broadcast(unit.toDF("user", "j", "y")), "user")
        upper = both.where("i < j").groupBy("i", "j").agg(F.sum(F.col("x") * F.col("y")).alias("value"))
        return write_best(
            upper.selectExpr("stack(2, i, j, value, j, i, value) as (id, neighbor, score)"),
            bench.folder / "sql",
        )

    peers = {"MLlib columnSimilarities": mllib, "a SQL self-join": self_join} if bench.slow_peers else {}
    contenders = {OURS: partial(our_job, bench, source, **LONG)} | peers
    bench.compare(
        f"The whole cosine job, {name}", contenders, same_tables if peers else None, once=tuple(peers)
    )
