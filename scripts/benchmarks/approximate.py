"""`--recall 0.9`: in memory beside faiss, hnswlib and pynndescent, and as a job beside our exact one."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from benchmarks import vector_sets
from benchmarks.dense import vector_file
from benchmarks.harness import CORES, OURS, Bench, case
from simspark.neighbors.options import NeighborsOptions
from simspark.search import keys, tiling
from simspark.search.ivf.planning import tuned_index
from simspark.search.ivf.sampling import noted
from simspark.search.matrix import BlockMatrix, Index
from simspark.search.vectors.scorer import VectorScorer, VectorSource
from simspark.search.workload import Cluster, Size, Workload
from simspark.spark.chunks import Chunk, LocalChunks, Step

K, TARGET = 10, 0.9
SEARCHED = 20_000  # a peer searches for so many rows, and its time is scaled up to all


@dataclass(frozen=True)
class OnThreads(LocalChunks):
    """Chunks in memory, with a thread for each task. Steps wait, as on Spark, until they are needed."""

    @classmethod
    def of(cls, step: Step, tasks: Iterable[list[Chunk]]) -> "OnThreads":
        with ThreadPoolExecutor(CORES) as pool:
            return cls(list(chain.from_iterable(pool.map(lambda own: list(step(iter(own))), tasks))))

    def map(self, step: Step) -> "OnThreads":
        return self.of(step, [self.chunks[task::CORES] for task in range(min(CORES, len(self.chunks)))])

    def shuffle(self, tasks: int, step: Step) -> "OnThreads":
        ordered = sorted(self.chunks, key=lambda chunk: chunk[1:])
        return self.of(step, [list(same) for _, same in groupby(ordered, lambda chunk: chunk.key)])


def _no_exact_search() -> Index:
    raise RuntimeError("These vectors are searched exactly.")


def our_lists(vectors: np.ndarray, measure: str) -> tuple[np.ndarray, dict[str, Any]]:
    """All that a job does between reading and writing: training, tuning, searching and measuring."""
    count, length = vectors.shape
    options = NeighborsOptions.parse(
        {"id": "id", "vector": "v", "measure": measure, "k": K, "recall": TARGET}
    )
    scorer = VectorScorer(measure, options.parameters(options.chosen), VectorSource((), length), length)
    size = Size(count, vectors.nbytes, vectors.nbytes)
    workload = Workload(
        size, size, K, work := count * count * length, scorer.cost(work, count * count), symmetric=True
    )

    def run_tasks(tasks: int, work: Callable[[int], Iterable[Chunk]]) -> OnThreads:
        return OnThreads.of(lambda one: work(next(one).value), [[Chunk(task)] for task in range(tasks)])

    def block(task: int) -> list[Chunk]:
        first, stop = count * task // CORES, count * (task + 1) // CORES
        items, roles = pa.table({keys.ID: np.arange(first, stop)}), (keys.IS_QUERY, keys.IS_CANDIDATE)
        return [Chunk(noted(items, vectors[first:stop], roles, K, Counter(), False))]

    with threadpool_limits(1):
        blocks, notes = zip(*run_tasks(CORES, block).values(), strict=True)
        matrix = BlockMatrix(OnThreads(list(map(Chunk, blocks))), list(notes))
        index = tuned_index(
            [matrix], scorer, _no_exact_search, workload, options, Cluster(4 << 30, CORES, 0, None, run_tasks)
        )
        found = index.search(tiling.Search(scorer, K))
    neighbors = np.full((count, K), -1)
    for lists in found.lists.values():
        neighbors[lists.queries[keys.ID].to_numpy()[lists.query_rows], lists.ranks - 1] = lists.neighbor_ids
    return neighbors, found.details["recall"] | found.plan.to_json()


class Truth:
    """The tenth best exact score of 5,000 rows, by NumPy."""

    def __init__(self, vectors: np.ndarray, measure: str, count: int = 5000) -> None:
        self.points = _unit(vectors) if measure == "cosine" else vectors
        self.rows = np.random.default_rng(1).choice(len(vectors), count, replace=False)
        halves, best = np.einsum("ij,ij->i", self.points, self.points) / 2, []
        for rows in np.array_split(self.rows, max(1, count * len(vectors) // 10**8)):
            scores = self.points[rows] @ self.points.T
            scores -= halves
            scores[np.arange(len(rows)), rows] = -np.inf
            bar = np.partition(scores[:, : 10**5], -K)[:, -K]
            for own, least in zip(scores, bar, strict=True):
                passed = np.flatnonzero(own >= least)
                best.append(passed[np.argsort(-own[passed])[:K]])
        self.reach = self._squares(np.array(best)).max(axis=1) * (1 + 1e-6)

    def recall(self, neighbors: np.ndarray) -> float:
        """Of lists for all rows, or for `rows`. They may include the row itself, in one more place."""
        listed = neighbors if len(neighbors) == len(self.rows) else neighbors[self.rows]
        hits = (self._squares(listed) <= self.reach[:, None]) & (listed >= 0) & (listed != self.rows[:, None])
        return float(np.minimum(K, hits.sum(axis=1)).mean() / K)

    def _squares(self, listed: np.ndarray) -> np.ndarray:
        return ((self.points[listed] - self.points[self.rows, None]) ** 2).sum(axis=2, dtype=np.float64)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]


Search = Callable[[np.ndarray, int], np.ndarray]  # from queries and an effort to their neighbours


def _ivf(points: np.ndarray, factor: float) -> Search:
    import faiss

    index = faiss.index_factory(points.shape[1], f"IVF{int(factor * len(points) ** 0.5)},Flat")
    index.cp.max_points_per_centroid, index.cp.min_points_per_centroid, index.cp.niter = 32, 1, 5
    index.train(points)
    index.add(points)
    return lambda rows, effort: index.search(rows, K + 1, params=faiss.SearchParametersIVF(nprobe=effort))[1]


def _faiss_hnsw(points: np.ndarray, links: int, care: int) -> Search:
    import faiss

    index = faiss.IndexHNSWFlat(points.shape[1], links)
    index.hnsw.efConstruction = care
    index.add(points)
    return lambda rows, effort: index.search(
        rows, K + 1, params=faiss.SearchParametersHNSW(efSearch=K + effort)
    )[1]


def _hnswlib(points: np.ndarray, links: int, care: int) -> Search:
    import hnswlib

    index = hnswlib.Index("l2", points.shape[1])
    index.init_index(len(points), links, care)
    index.add_items(points)

    def search(rows: np.ndarray, effort: int) -> np.ndarray:
        index.set_ef(K + effort)
        return index.knn_query(rows, K + 1)[0].astype(np.int64)

    return search


def _descent(points: np.ndarray, width: int) -> Search:
    """It builds the lists of all rows, so there is nothing left to search."""
    from pynndescent import NNDescent

    lists = NNDescent(points, n_neighbors=width, random_state=0, n_jobs=CORES).neighbor_graph[0]
    return lambda rows, effort: lists[:, : K + 1]


# Each peer's ways to build, from the cheapest.
PEERS: dict[str, tuple[Callable[..., Search], list[tuple[Any, ...]]]] = {
    "faiss-IVF": (_ivf, [(1,), (2,), (4,)]),
    "faiss-HNSW": (_faiss_hnsw, [(8, 24), (12, 40), (16, 64), (32, 80)]),
    "hnswlib": (_hnswlib, [(8, 24), (12, 40), (16, 64), (32, 80)]),
    "pynndescent": (_descent, [(width,) for width in (11, 15, 20, 26, 34, 45, 60)]),
}


def _least_effort(search: Search, truth: Truth, recall: float) -> int | None:
    def reaches(effort: int) -> bool:
        return truth.recall(search(truth.points[truth.rows], effort)) >= recall

    if (most := next((2**power for power in range(10) if reaches(2**power)), None)) is None:
        return None
    return bisect_left(range(most), True, most // 2 + 1, key=reaches)


def _best_of(peer: str, truth: Truth, recall: float) -> tuple[float, str]:
    """The seconds to build and search at the peer's best setting. Finding that setting is not counted."""
    build, settings = PEERS[peer]
    build(truth.points[:3000], *settings[0])  # compiles
    best, some = (np.inf, "no setting reaches it"), truth.points[:SEARCHED]
    for setting in settings:
        started = perf_counter()
        search = build(truth.points, *setting)
        building = perf_counter() - started
        if effort := _least_effort(search, truth, recall):
            started = perf_counter()
            search(some, effort)
            searching = (perf_counter() - started) * len(truth.points) / len(some)
            if building + searching > best[0]:
                break
            best = building + searching, f"{setting} built in {building:.1f} s, effort {effort}"
        if 1.3 * building > best[0]:  # the next costs more to build alone
            break
    return best


def _sets(bench: Bench, default: str) -> Iterator[tuple[str, np.ndarray, str]]:
    makers = {
        "fashion": (vector_sets.fashion_mnist, "euclidean"),
        "minilm": (partial(vector_sets.minilm, bench.folder), "cosine"),
        "200k": (partial(vector_sets.clustered, 200_000), "euclidean"),
        "2m": (partial(vector_sets.clustered, 2_000_000), "euclidean"),
    }
    for name in bench.arguments.get("sets", default).split(","):
        make, measure = makers[name]
        yield name, make()[: 60_000 if bench.small else None], measure


@case("recall", by_default=False)
def recall(bench: Bench) -> None:
    """--recall 0.9 in memory, beside peers at the same recall; --set sets=fashion,minilm,200k,2m."""
    for name, vectors, measure in _sets(bench, "fashion,minilm,200k"):
        title, truth = f"Top-10 at recall 0.9 in memory, {name}", Truth(vectors, measure)
        ours = bench.compare(title, {OURS: partial(our_lists, vectors, measure)}, None)[OURS]
        reached, seconds = truth.recall(ours.answer[0]), {OURS: ours.seconds}
        print(f"  True recall {reached:.3f}; {ours.answer[1]}")
        for peer in filter(None, bench.arguments.get("peers", ",".join(PEERS)).split(",")):
            seconds[peer], setting = _best_of(peer, truth, reached)
            ratio = seconds[peer] / ours.seconds
            print(f"  {peer:<30}{seconds[peer]:8.2f} s; ours is {ratio:.1f}x as fast; {setting}", flush=True)
        bench.record(title, seconds)


@case("job-recall", by_default=False)
def job_recall(bench: Bench) -> None:
    """The whole job with --recall 0.9 at --memory 2g, and on MiniLM beside the exact job."""
    for name, vectors, measure in _sets(bench, "fashion,minilm,200k,2m"):
        columns = {"id": "id", "vector": "vector", "measure": measure, "k": K, "memory": "2g"}
        job = partial(bench.job, kind="neighbors", input=vector_file(bench, name, vectors), **columns)
        contenders = {OURS: partial(job, output=bench.folder / name, recall=TARGET)}
        if name == "minilm":
            contenders["the exact job"] = partial(job, output=bench.folder / "exact")
        results = bench.compare(f"The whole job at recall 0.9, {name}", contenders, None, ("the exact job",))
        table, neighbors = pd.read_parquet(bench.folder / name), np.full((len(vectors), K), -1)
        neighbors[table["id"], table["rank"] - 1] = table["neighbor"]
        manifest = results[OURS].answer.manifest
        print(f"  True recall {Truth(vectors, measure).recall(neighbors):.3f}")
        print(
            "", manifest["recall"]["summary"], manifest["plan"], manifest["timings"], sep="\n  ", flush=True
        )
