"""How well `auto` and `ridge` foresee what people pick, and what they cost."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from benchmarks import rivals
from benchmarks.harness import OURS, Bench, case
from benchmarks.workloads import rating_log

_OURS = {"auto": {"time": "time"}, "ridge": {"measure": "ridge"}, "cosine": {"measure": "cosine"}}


@case("quality", by_default=False)
def quality(bench: Bench) -> None:
    """NDCG beside tuned peers: MovieLens, and by --set tweetings, retail, lastfm, filmtrust and books."""
    for name, log in rivals.logs(bench.arguments):
        cut = rivals.Cut.of(log, int(bench.arguments.get("seed", 0)))
        print(
            f"\n{name}: {cut.known.shape} users and items, {cut.known.nnz + cut.test.nnz:,} events",
            flush=True,
        )
        found = ours(bench, cut)
        for peer in bench.arguments.get("peers", ",".join(rivals.installed_peers())).split(","):
            for form, settings, _, users in rivals.tuned(peer, cut, whole=peer == "EASE"):
                gap = found["auto"] - users
                print(
                    f"  {form:<12}{users.mean():.4f}; auto has {found['auto'].mean() / users.mean():.1%} "
                    f"({gap.mean():+.4f} +- {1.96 * gap.sem():.4f}); {settings}",
                    flush=True,
                )


def ours(bench: Bench, cut: rivals.Cut) -> dict[str, pd.Series]:
    """`auto` holds out each user's latest events, which are those that the peers are tuned on."""
    cut.events.to_parquet(known := bench.folder / "known.parquet", index=False)
    found = {}
    for name, keys in _OURS.items():
        with TemporaryDirectory(dir=bench.folder) as folder:  # so that there is no earlier choice
            job = {
                "kind": "neighbors",
                "input": known,
                "output": f"{folder}/out",
                "id": "item",
                "over": "user",
            }
            manifest = bench.job(**job, k=rivals.K, **keys).manifest
            table = pd.read_parquet(job["output"])
        weights = sparse.csr_matrix(
            (table["score"], (table["id"], table["neighbor"])), 2 * cut.known.shape[1:]
        )
        found[name] = rivals.ndcg(weights, cut.known, cut.test)
        setting = manifest.get("choice", {}).get("setting", "")
        print(
            f"  {name:<12}{found[name].mean():.4f} in {manifest['timings']['total']:.0f} s {setting}",
            flush=True,
        )
    return found


@case("learning", by_default=False)
def learning(bench: Bench) -> None:
    """The jobs of ridge and auto beside cosine's; with --slow-peers, irspack too; --set peers=EASE,SLIM."""
    for log in bench.arguments.get("logs", "m20,wide").split(","):
        path = rating_log(bench, log)
        columns = {"id": "item", "over": "user", "value": "rating", "k": 50}
        job = partial(_job, bench, input=path, memory=bench.arguments.get("memory", "2g"), **columns)
        contenders = {
            OURS: partial(job, measure="ridge", weighting="binary"),
            "the cosine job": partial(job, measure="cosine"),
            **({"the auto job": job} if log == "m20" else {}),
        }
        if log == "m20" and bench.slow_peers:
            settings = {"EASE": {"reg": 100}, "SLIM": {"l1": 1, "l2": 100}}
            for peer in bench.arguments.get("peers", "EASE,SLIM").split(","):
                contenders[f"irspack {peer}"] = partial(_peer, path, peer, **settings[peer])
        once = tuple(contenders)[2:]
        for name, result in bench.compare(f"Ridge on {log}", contenders, None, once).items():
            if isinstance(result.answer, dict):
                print(f"  {name}:", *(result.answer[key] for key in ("headline", "plan", "timings")))


def _job(bench: Bench, **keys: Any) -> dict[str, Any]:
    with TemporaryDirectory(dir=bench.folder) as folder:
        return dict(bench.job(kind="neighbors", output=f"{folder}/out", **keys).manifest)


def _peer(path: Path, name: str, **settings: float) -> None:
    """Only the reading and the fit: the weights are neither cut nor written."""
    log = pd.read_parquet(path, columns=["user", "item"])
    events = sparse.csr_matrix((np.ones(len(log)), (log["user"], log["item"])))
    with patch("scipy.linalg.inv", _inverse):
        rivals.PEERS[name][0](events, **settings)


def _inverse(matrix: np.ndarray, overwrite_a: bool) -> np.ndarray:
    """SciPy 1.17's `inv` crashes on m20's 27,000 items, so this calls LAPACK's inversion itself."""
    columns = np.asarray(matrix if matrix.flags.f_contiguous else matrix.T)  # it is symmetric
    factors, pivots, _ = lapack.sgetrf(columns, overwrite_a=overwrite_a)
    inverse, failed = lapack.sgetri(factors, pivots, lwork=256 * len(columns), overwrite_lu=True)
    assert not failed
    return inverse
