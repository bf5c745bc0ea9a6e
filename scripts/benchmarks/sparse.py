"""The cosine job on ratings, and the script around similaripy that it is compared with."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp

from benchmarks.harness import CORES, Bench

K = 50
LONG = {"id": "item", "over": "user", "value": "rating", "k": K, "measure": "cosine"}


def matrix_of(path: Path) -> sp.csr_matrix:
    """Items by users, in float32, which similaripy is fastest with."""
    table = pq.read_table(path)
    cells = (
        table["rating"].to_numpy().astype(np.float32),
        (table["item"].to_numpy(), table["user"].to_numpy()),
    )
    return sp.csr_matrix(cells)


def _similaripy(matrix: sp.csr_matrix) -> sp.spmatrix:
    import similaripy

    # It lists an item as its own neighbour, so it is asked for one more.
    return similaripy.cosine(matrix, k=K + 1, verbose=False, num_threads=CORES)


PEERS: dict[str, Callable[[sp.csr_matrix], sp.spmatrix]] = {"similaripy": _similaripy}


def list_rows(lists: sp.spmatrix) -> pd.DataFrame:
    lists = lists.tocoo()
    kept = (lists.row != lists.col) & (lists.data != 0)
    return pd.DataFrame({"id": lists.row[kept], "neighbor": lists.col[kept], "score": lists.data[kept]})


def same_scores(ours: pd.DataFrame, theirs: pd.DataFrame, k: int = K, tolerance: float = 1e-3) -> None:
    """Rank by rank, on a sample of lists. Ties may go to other neighbours, and the peer sums in float32."""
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


def our_job(bench: Bench, source: Path, **keys: Any) -> Path:
    output = bench.folder / "neighbors"
    bench.job(kind="neighbors", input=source, output=output, **keys)
    return output


def same_tables(ours: Path, theirs: Path, k: int = K) -> None:
    same_scores(pd.read_parquet(ours), pd.read_parquet(theirs), k)


def script(source: Path, output: Path) -> Path:
    pq.write_table(pa.Table.from_pandas(list_rows(_similaripy(matrix_of(source)))), output)
    return output
