"""A fitted outlier model, and its stored form.

`_model/model.json` has the settings, the `scale`, and each group's fit under `fits`. A fit has `rows` and
`cutoff_squared`, with either a `mean` and a `covariance` in scaled units or the local method's sample. The
default method adds a second pair under `log`. `too_small` lists the groups of five rows or more that have no
fit. A category, postal code or group that fewer than five rows have is not stored.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtri

from simspark.errors import InputError
from simspark.features.encoding import Encoding
from simspark.names import LEAST_ROWS_SHOWN
from simspark.numerics.scales import Scale
from simspark.numerics.whitening import whitening_matrix
from simspark.outliers.distances import Distances, Ellipsoids
from simspark.outliers.local import LocalFits
from simspark.outliers.target import LinearRegressions
from simspark.outliers.trimmed import TrimmedFits, judging
from simspark.storage.side_files import open_stored, read_side_file

MODEL_FILE = "_model/model.json"
_FORMAT, _FORMAT_VERSION = "outlier-model", 3
_SETTINGS = ("columns", "method", "ledoit_wolf", "cutoff", "alpha", "group")

Fit = Ellipsoids | LinearRegressions | LocalFits | TrimmedFits


@dataclass(frozen=True, eq=False, repr=False)
class OutlierModel:
    """What `outliers` fitted. Pass it as `model=` to score other rows."""

    columns: list[str]
    method: str
    ledoit_wolf: bool
    cutoff: str
    alpha: float
    group: str | None
    scale: Scale
    keys: list[str | None]  # each fitted group's value, as text; [None] without groups
    fit: Fit  # in scaled units
    limits: np.ndarray  # each group's cutoff, as a squared distance
    too_small: Mapping[str, int] = field(default_factory=dict)  # groups left out, with their complete rows
    target: str | None = None
    features: Encoding | None = None  # if given, `columns` names the numbers that they become
    ranges: list[list[float]] | None = None  # each column's lowest and highest value in the training input

    def __repr__(self) -> str:
        groups = f", {len(self.keys):,} groups of {self.group!r}" if self.group else ""
        return f"OutlierModel({self.method}, {len(self.columns)} columns{groups})"

    @property
    def ellipsoids(self) -> Ellipsoids:
        if isinstance(self.fit, LocalFits):
            raise InputError(
                "--model is a local model, which has no covariance. Fit one with another --method."
            )
        if isinstance(self.fit, TrimmedFits):
            return self.fit.logged
        return self.fit if isinstance(self.fit, Ellipsoids) else self.fit.ellipsoids

    @cached_property
    def shown_keys(self) -> list[str | None]:
        """The groups' names, without those that only a few rows have."""
        return [
            key if rows >= LEAST_ROWS_SHOWN else None
            for key, rows in zip(self.keys, self.fit.count, strict=True)
        ]

    @property
    def shown_too_small(self) -> dict[str, int]:
        return {key: rows for key, rows in self.too_small.items() if rows >= LEAST_ROWS_SHOWN}

    def flags(self, distances: Distances, groups: np.ndarray) -> np.ndarray:
        """Which rows pass the cutoff. With cells missing, it shrinks as the chi-square quantile does."""
        quantiles = chi_square_limits(np.arange(len(self.columns) + 1), self.alpha)
        limits = (self.limits / quantiles[self.fit.rank])[groups] * quantiles[distances.freedom]
        # The margin keeps rounding from flagging the training rows that are an empirical cutoff.
        return distances.squared > limits * (1 + 1e-9)

    def whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the (columns, rank) matrix that makes distances Euclidean, in scaled units."""
        if self.group is not None:
            raise InputError(f"--model has a covariance for each {self.group!r}. Fit one without --group.")
        fit = self.fit.plain if isinstance(self.fit, TrimmedFits) else self.ellipsoids
        return fit.mean[0], whitening_matrix(fit.covariance[0], fit.mean[0])

    def to_json(self) -> str:
        head: dict[str, object] = {"format": _FORMAT, "format_version": _FORMAT_VERSION}
        head |= {name: getattr(self, name) for name in _SETTINGS}
        head |= {"scale": self.scale.to_json(), "too_small": self.shown_too_small, "ranges": self.ranges}
        features = self.features and self.features.without_rare_text().to_json()
        head |= {"target": self.target, "features": features}
        if isinstance(self.fit, TrimmedFits):
            head["log_units"] = self.fit.log_units.tolist()
        # A line for each setting and each fit: readable, and never all groups as Python lists at once.
        settings = "".join(f"{json.dumps(name)}: {json.dumps(value)},\n" for name, value in head.items())
        fits = ",\n".join(json.dumps(self._fit(group)) for group in range(len(self.keys)))
        return f'{{\n{settings}"fits": [\n{fits}\n]\n}}\n'

    @classmethod
    def from_json(cls, text: bytes | str) -> "OutlierModel":
        def build(stored: Any) -> "OutlierModel":
            fits, target, features = stored["fits"], stored.get("target"), stored.get("features")
            count = np.array([fit["rows"] for fit in fits], np.int64)
            at = stored["columns"].index(target) if target else None
            if stored["method"] == "local":
                fit: Fit = LocalFits.opened(count, [each["local"] for each in fits], bool(target))
            elif stored["method"] == "auto":
                fit = TrimmedFits.opened(count, fits, stored["log_units"], at)
            else:
                fit = judging(Ellipsoids.opened(count, fits), at)
            return cls(
                **{name: stored[name] for name in _SETTINGS},
                scale=Scale.from_json(stored["scale"]),
                keys=[fit["group"] for fit in fits],
                fit=fit,
                limits=np.array([fit["cutoff_squared"] for fit in fits], float),
                too_small=stored["too_small"],
                target=target,
                features=features and Encoding.from_json(features),
                ranges=stored.get("ranges"),
            )

        return open_stored(text, _FORMAT, _FORMAT_VERSION, build)

    @classmethod
    def load(cls, earlier: object) -> "OutlierModel":
        """From a stored output of `outliers`; a model is passed through."""
        if isinstance(earlier, cls):
            return earlier
        return cls.from_json(read_side_file(earlier, MODEL_FILE, "--model", "a result's `model`"))

    def _fit(self, group: int) -> dict[str, object]:
        head: dict[str, object] = {
            "group": self.shown_keys[group],
            "rows": int(self.fit.count[group]),
            "cutoff_squared": float(self.limits[group]),
        }
        if isinstance(self.fit, LocalFits):
            return head | {"local": self.fit.stored(group)}
        return head | (self.fit if isinstance(self.fit, TrimmedFits) else self.ellipsoids).stored(group)


def chi_square_limits(ranks: np.ndarray, alpha: float) -> np.ndarray:
    distinct, places = np.unique(np.maximum(ranks, 1), return_inverse=True)
    return chdtri(distinct, alpha)[places]
