"""The local outlier method, `--target` and drift, against scikit-learn, PyOD and SciPy."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.analytics import measurements
from benchmarks.harness import OURS, Bench, case
from simspark.outliers.fit import fit
from simspark.outliers.measured import Measured
from simspark.outliers.options import OutliersOptions
from simspark.outliers.scoring import Scorer, Scores
from simspark.outliers.status import History
from simspark.stats.drift import ColumnDrift, compare_summaries
from simspark.stats.moments import TableSummary


class InMemory:
    """Stands in for a Scan, since quality does not depend on Spark."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.columns = list(frame.columns)
        self.table = pa.Table.from_pandas(frame, preserve_index=False)

    def summarize(self, function):
        return [function(iter([self.table]))]


def scores_of(frame: pd.DataFrame, **options: object) -> Scores:
    scan, parsed = InMemory(frame), OutliersOptions.parse(options)
    measured = Measured(list(frame.columns), None, None, parsed.target)
    return Scorer(measured, fit(scan, measured, parsed), History(datetime.date.min)).score(scan.table)


def sales(bench: Bench) -> pd.DataFrame:
    return pd.read_csv(Path(bench.arguments["data"], "king-county", "kc_house_data.csv")).drop(
        columns=["id", "date"]
    )


@case("local")
def speed(bench: Bench) -> None:
    """The whole job of local outliers on 1 million x 20, against the isolation forest in memory."""
    rows, columns = 5000 if bench.small else 1_000_000, 20
    path, output = measurements(bench, rows, columns), bench.folder / "outliers"
    matrix = pq.read_table(path).to_pandas().to_numpy()

    def agree(ours: object, theirs: np.ndarray) -> None:
        written = pq.read_table(output, columns=["x0", "distance"]).sort_by("x0")
        is_stray = np.arange(rows) % 50 == 0
        assert roc_auc_score(is_stray[matrix[:, 0].argsort()], written["distance"]) > 0.99
        assert roc_auc_score(is_stray, -theirs) > 0.99

    contenders = {
        OURS: lambda: bench.job(kind="outliers", input=path, output=output, method="local"),
        "scikit-learn IsolationForest": lambda: IsolationForest(n_jobs=-1).fit(matrix).score_samples(matrix),
    }
    bench.compare(f"Local outliers, {rows:,} x {columns}", contenders, agree)


@case("local-quality", by_default=False)
def quality(bench: Bench) -> None:
    """With --set data=FOLDER: ROC-AUC on its adbench and odds sets, as the mean of --repeats seeds."""
    from pyod.models.ecod import ECOD
    from pyod.models.knn import KNN

    found, data = {}, Path(bench.arguments["data"])
    for path in sorted([*data.glob("adbench/*.parquet"), *data.glob("odds/*.parquet")]):
        frame = pd.read_parquet(path)
        labels, matrix, seeds = frame.pop("label"), frame.to_numpy(float), range(bench.repeats)
        local = [scores_of(frame, method="local", seed=seed) for seed in seeds]
        scores = {
            "local": [each.distances.squared for each in local],
            "forest": [
                -IsolationForest(random_state=seed).fit(matrix).score_samples(matrix) for seed in seeds
            ],
            "ECOD": [ECOD().fit(matrix).decision_scores_],
            "kNN": [KNN().fit(matrix).decision_scores_],
        }
        found[path.stem] = {
            name: np.mean([roc_auc_score(labels, run) for run in runs]) for name, runs in scores.items()
        }
        found[path.stem]["flagged %"] = 100 * max(each.flags.mean() for each in local)
    table = pd.DataFrame(found).T
    print(pd.concat([table, table.agg(["mean", "max"])]).round(3).to_string())


@case("target-quality", by_default=False)
def target(bench: Bench) -> None:
    """With --set data=FOLDER: how many halved or doubled King County prices reach the top 3% of rows."""
    found = []
    for seed in range(bench.repeats):
        frame, rng = sales(bench), np.random.default_rng(seed)
        planted = rng.choice(len(frame), len(frame) // 100, replace=False)
        frame.loc[planted, "price"] *= rng.choice([0.5, 2], len(planted))
        scores = {
            f"{method}, --scale {scale}": scores_of(
                frame, method=method, scale=scale, target="price"
            ).distances.squared
            for method in ("classical", "robust", "local")
            for scale in ("none", "log")
        }
        for name, prices in (("prices", frame.price), ("log prices", np.log(frame.price))):
            model, folds = (
                HistGradientBoostingRegressor(random_state=0),
                KFold(5, shuffle=True, random_state=0),
            )
            predicted = cross_val_predict(model, frame.drop(columns="price"), prices, cv=folds)
            scores[f"gradient boosting on {name}"] = np.abs(prices - predicted).to_numpy()
        top = 3 * len(frame) // 100
        found.append({name: np.isin(planted, np.argsort(-each)[:top]).sum() for name, each in scores.items()})
    print(f"Of {len(planted)} planted prices:\n{pd.DataFrame(found).agg(['mean', 'min', 'max']).T.round(1)}")


def drift_between(before: pd.DataFrame, now: pd.DataFrame) -> dict[str, ColumnDrift]:
    kinds = {name: "text" if kind == "object" else "number" for name, kind in before.dtypes.items()}
    days, rng = [], np.random.default_rng(0)
    for frame in (before, now):
        days.append(summary := TableSummary.empty(kinds, pairs=True))
        for batch in pa.Table.from_pandas(frame).to_batches(100_000):
            summary.add(pa.Table.from_batches([batch]), rng)
    return {each.column: each for each in compare_summaries(*days, kinds, kinds)}


@case("drift-quality", by_default=False)
def drift(bench: Bench) -> None:
    """With --set data=FOLDER: drift against SciPy, false alarms and changed units, on King County."""
    frame, rng = sales(bench).astype({"zipcode": str}), np.random.default_rng(0)
    numbers = list(frame.select_dtypes("number"))

    def exact(before: pd.Series, now: pd.Series) -> float:
        if before.dtype == "object":
            return jensenshannon(
                *pd.concat([before.value_counts(), now.value_counts()], axis=1).fillna(0).to_numpy().T
            )
        return wasserstein_distance(before, now) / before.std()

    def skewed(shift: float) -> pd.DataFrame:
        rows = 10_000 if bench.small else 1_000_000
        draws = {"normal": rng.normal(shift, 1 + shift, rows), "lognormal": rng.lognormal(shift, 1.5, rows)}
        return pd.DataFrame(
            draws | {"t": rng.standard_t(3, rows) * (1 + shift), "count": rng.poisson(1 + shift, rows)}
        )

    pairs = {
        "two halves": (frame[::2], frame[1::2]),
        "old and new houses": (frame[frame.yr_built < 1975], frame[frame.yr_built >= 1975]),
        "units times 10": (frame[::2], frame[1::2].assign(**{name: 10 * frame[name] for name in numbers})),
        "a million skewed rows": (skewed(0), skewed(0.3)),
    }
    for name, (before, now) in pairs.items():
        errors = {
            column: abs(each.shift - exact(before[column], now[column]))
            for column, each in drift_between(before, now).items()
        }
        print(f"{name:<24}largest error {max(errors.values()):.4f}, in {max(errors, key=errors.get)}")

    def samples(rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        drawn = frame.sample(2 * rows, random_state=rng)
        return drawn[:rows], drawn[rows:]

    for rows in (100, 1000, 10_000):
        found = [drift_between(*samples(rows)).values() for _ in range(100)]
        alarms = sum(any(each.drifted or each.correlations for each in pair) for pair in found)
        missed, factors = [], (0.01, 0.0929, 0.3048, 2.54, 1000)
        for factor in factors:
            before, now = samples(rows)
            changed = drift_between(before, now.assign(**{name: factor * now[name] for name in numbers}))
            missed += [f"{name} x {factor:g}" for name in numbers if not changed[name].drifted]
        caught = f"{len(numbers) * len(factors) - len(missed)} of {len(numbers) * len(factors)}"
        print(f"{rows:>6,} rows: {alarms} of 100 pairs alarm; {caught} changed units do. Missed: {missed}")
