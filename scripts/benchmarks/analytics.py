"""Covariance against MLlib, robust outliers against scikit-learn, and both at scale."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.stat import Correlation
from scipy.stats import chi2
from sklearn.covariance import MinCovDet
from sklearn.metrics import roc_auc_score

import simspark
from benchmarks.harness import OURS, Bench, case

_ROW_GROUP = 250_000
_STRAY_EVERY = 50


def measurements(bench: Bench, rows: int, columns: int, precision: type = np.float64) -> Path:
    """Correlated Gaussian columns x0, x1, ... in which every 50th row is a stray."""
    path = bench.folder / f"measurements-{rows}x{columns}.parquet"
    if not path.exists():
        rng = np.random.default_rng(0)
        mixing = np.eye(columns) + rng.normal(size=(columns, columns)) / (2 * columns**0.5)
        schema = pa.schema([(f"x{at}", pa.from_numpy_dtype(precision)) for at in range(columns)])
        with pq.ParquetWriter(unfinished := path.with_suffix(".part"), schema) as writer:
            for start in range(0, rows, _ROW_GROUP):
                block = rng.normal(size=(columns, min(_ROW_GROUP, rows - start)))
                block[:, ::_STRAY_EVERY] += 4
                writer.write_table(pa.table(list((mixing @ block).astype(precision)), schema=schema))
        unfinished.rename(path)
    return path


@case("covariance")
def covariance(bench: Bench) -> None:
    """Covariance and correlation of 4 million x 32, against MLlib."""
    rows, columns = 20_000 if bench.small else 4_000_000, 32
    path, spark = measurements(bench, rows, columns), bench.spark

    def ours() -> np.ndarray:
        pairs = simspark.stats(spark.read.parquet(str(path))).covariance.collect()
        return np.reshape([pair.correlation for pair in pairs], (columns, columns))

    def mllib() -> np.ndarray:
        df = spark.read.parquet(str(path))
        vectors = VectorAssembler(inputCols=df.columns, outputCol="vector").transform(df)
        return Correlation.corr(vectors, "vector").first()[0].toArray()

    bench.compare(
        f"Covariance and correlation, {rows:,} x {columns}",
        {OURS: ours, "MLlib Correlation": mllib},
        partial(np.testing.assert_allclose, atol=1e-9),
    )
    job = bench.measure(lambda: bench.job(kind="stats", input=path, output=bench.folder / "stats"))
    job = bench.measure(lambda: bench.job(kind="stats", input=path, output=bench.folder / "stats"), job)
    print(f"  {'with tables and report':<30}{job}")


@case("robust")
def robust(bench: Bench) -> None:
    """Robust outliers of 1 million x 20; with --slow-peers, against scikit-learn."""
    rows, columns = 5000 if bench.small else 1_000_000, 20
    path, output = measurements(bench, rows, columns), bench.folder / "outliers"

    def min_cov_det() -> np.ndarray:
        matrix = pq.read_table(path).to_pandas().to_numpy()
        return MinCovDet(random_state=0).fit(matrix).dist_

    def agree(_: object, theirs: np.ndarray) -> None:
        written = pq.read_table(output, columns=["x0", "distance_squared", "is_outlier"]).sort_by("x0")
        theirs = theirs[pq.read_table(path, columns=["x0"])["x0"].to_numpy().argsort()]
        # Two estimates from different random starts are close, not equal.
        assert np.median(np.abs(written["distance_squared"].to_numpy() / theirs - 1)) < 0.03
        assert np.mean(written["is_outlier"].to_numpy() == (theirs > chi2.isf(0.001, columns))) > 0.999

    contenders = {OURS: lambda: bench.job(kind="outliers", input=path, output=output, method="robust")}
    peers = {"scikit-learn MinCovDet": min_cov_det} if bench.slow_peers else {}
    title = f"Robust outliers, {rows:,} x {columns}"
    bench.compare(title, contenders | peers, agree if peers else None, once=tuple(peers))


@case("analytics-scale", by_default=False)
def at_scale(bench: Bench) -> None:
    """Time and memory of stats and outliers at 10 and 100 million rows of 8 columns."""
    bench.settings = {"spark.driver.memory": "4g"}
    jobs = {
        "stats": {"kind": "stats"},
        "classical, flagged rows": {"kind": "outliers", "method": "classical", "only_outliers": True},
        "robust, flagged rows": {"kind": "outliers", "method": "robust", "only_outliers": True},
        "robust, every row": {"kind": "outliers", "method": "robust"},
    }
    warm_up = measurements(bench, 2000, 8, np.float32)
    for keys in jobs.values():
        bench.job(input=warm_up, output=bench.folder / keys["kind"], **keys)
    for rows in (10_000, 100_000) if bench.small else (10_000_000, 100_000_000):
        print(f"\n{rows:,} rows x 8", flush=True)
        path = measurements(bench, rows, 8, np.float32)
        for name, keys in jobs.items():
            measured = bench.measure(
                partial(bench.job, input=path, output=bench.folder / keys["kind"], **keys)
            )
            counts = measured.answer.manifest["counts"]
            assert counts["input_rows"] == rows
            if keys.get("method") == "robust":
                assert 1 <= counts["outliers"] * _STRAY_EVERY / rows < 1.1
            print(f"  {name:<26}{measured}", flush=True)


@case("outlier-quality", by_default=False)
def quality(bench: Bench) -> None:
    """False alarms on Gaussian rows; with --set odds=FOLDER, ROC-AUC on labelled Parquet files."""

    def scored(path: Path, **options: object) -> pa.Table:
        table = simspark.outliers(bench.spark.read.parquet(str(path)), **options).table
        return pa.Table.from_pandas(table.drop("reasons").toPandas())

    for path in sorted(Path(bench.arguments["odds"]).glob("*.parquet")) if "odds" in bench.arguments else ():
        columns = [name for name in pq.read_schema(path).names if name != "label"]
        for method in ("classical", "robust"):
            table = scored(path, columns=columns, method=method, cutoff="chi2")
            area, flagged = roc_auc_score(table["label"], table["distance"]), np.mean(table["is_outlier"])
            print(f"{path.stem:<12}{method:<11}ROC-AUC {area:.4f}, flagged {flagged:.1%}", flush=True)

    rng, path = np.random.default_rng(0), bench.folder / "gaussian.parquet"
    total = 2000 if bench.small else 100_000
    for rows, columns in [(total, 2), (total, 10), (total, 50), (2000, 50), (200, 5), (30, 5)]:
        # Many small tables are fitted as groups, to count enough rows.
        cells = {f"x{at}": rng.normal(size=total) for at in range(columns)}
        pq.write_table(pa.table(cells | {"table": np.arange(total) // rows}), path)
        for method in ("classical", "robust"):
            p_values = scored(path, group="table", method=method)["p_value"].to_numpy()
            shares = ", ".join(f"{np.mean(p_values < alpha):.3%} at {alpha}" for alpha in (0.001, 0.025))
            print(f"{rows:>7,} x {columns:<3}{method:<11}flagged {shares}", flush=True)
