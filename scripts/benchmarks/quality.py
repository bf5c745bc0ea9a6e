"""How well `auto` and `ridge` foresee what people pick."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from scipy import sparse

from benchmarks import rivals
from benchmarks.harness import Bench, case
from tests import public_splits

_OURS = {"auto": {"time": "time"}, "ridge": {"measure": "ridge"}, "cosine": {"measure": "cosine"}}


@case("quality")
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


@case("splits")
def splits(bench: Bench) -> None:
    """The public splits, each from its folder: --set gowalla, diginetica, taobao and grocer."""
    print(f"On Spark {bench.spark.version}")
    for name, data in bench.arguments.items():
        with TemporaryDirectory(dir=bench.folder) as folder:
            print(name, getattr(public_splits, name)(Path(data), Path(folder)), flush=True)
