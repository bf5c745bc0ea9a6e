"""`--feature` for the local method: features as columns of numbers, and those numbers back as text."""

import datetime

import numpy as np
import pyarrow as pa

from simspark.errors import InputError
from simspark.features.definition import Feature
from simspark.features.encoders import Category, Encoder, FitSettings, Numeric, Ordinal, Postal
from simspark.features.encoding import Encoding
from simspark.features.fitting import fit_encoding, gazetteers
from simspark.features.labels import to_labels
from simspark.names import folded
from simspark.numerics.scales import ColumnScales, Scale
from simspark.outliers.options import OutliersOptions
from simspark.spark.columns import resolve
from simspark.spark.table import Table

RARE = "a rare value"
_PARTS = {"postal": ("latitude", "longitude"), "color": ("red", "green", "blue")}


def fit_features(table: Table, numbers: list[str], options: OutliersOptions) -> tuple[Encoding, Scale]:
    """The features that were given, and a numeric one for each of the `numbers` that they do not read."""
    read = {folded(column) for name, each in options.features.items() for column in each.columns(name)}
    plain = Feature(type="numeric", scale="minmax" if options.scale == "none" else options.scale)
    every = {name: plain for name in numbers if folded(name) not in read} | options.features
    encoding = fit_encoding(
        table, Encoding.unfitted(every), FitSettings(gazetteers(options)), options.seed
    ).encoding
    return encoding, ColumnScales(options.scale, parts=tuple(map(_scale, encoders(encoding))))


def for_new_rows(table: Table, encoding: Encoding, options: OutliersOptions) -> Encoding:
    """A model's features, which learn nothing but where this table's postal codes lie."""
    if not any(isinstance(each, Postal) for each in encoding.encoders):
        return encoding.reading(resolve(table, encoding.columns))
    settings = FitSettings(gazetteers(options), min_count=np.inf, is_first=False)
    return fit_encoding(table, encoding, settings, options.seed).encoding


def common_labels(encoder: Encoder) -> list[str]:
    """The texts of this feature that a report may show."""
    encoder = encoder.without_rare_text()
    if isinstance(encoder, Category | Ordinal):
        return encoder.labels if isinstance(encoder, Category) else encoder.levels
    return list(encoder.places) if isinstance(encoder, Postal) else []


def encoders(encoding: Encoding) -> list[Encoder]:
    """The encoder behind each column of numbers."""
    return [encoder for encoder in encoding.encoders for _ in range(encoder.width)]


def names(encoding: Encoding) -> list[str]:
    def of(encoder: Encoder) -> list[str]:
        return [
            f"{encoder.column} {part}" for part in _PARTS.get(encoder.feature.type, ())
        ] or encoder.columns

    return [name for encoder in encoding.encoders for name in of(encoder)]


def check_target(encoding: Encoding, target: str | None) -> None:
    if target and not any(isinstance(each, Numeric) and each.column == target for each in encoding.encoders):
        raise InputError(f"--target {target} must be a plain number, but --feature gives it another type.")


def values(encoding: Encoding, table: pa.Table) -> np.ndarray:
    """Numbers in their own units, and categories as codes."""
    parts = [
        each.values(table) if isinstance(each, Numeric) else each.encode(table) for each in encoding.encoders
    ]
    return np.hstack(parts)


def feature_weights(encoding: Encoding | None, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """What each column's differences are multiplied by, and which columns are categories."""
    if encoding is None:
        return np.ones(columns), np.zeros(columns, bool)
    weights = [each.feature.weight / each.width for each in encoders(encoding)]
    return np.sqrt(weights), np.array([isinstance(each, Category) for each in encoders(encoding)])


def as_text(
    encoder: Encoder, cells: pa.ChunkedArray, expected: np.ndarray
) -> tuple[list[str], list[str]] | None:
    """Some cells and the values expected for them, if the feature is one that numbers would not explain."""
    if isinstance(encoder, Category):
        words = [(code and encoder.labels[round(code) - 1]) or RARE for code in expected]
    elif isinstance(encoder, Ordinal):
        words = [encoder.levels[round(place * (len(encoder.levels) - 1))] or RARE for place in expected]
    elif pa.types.is_temporal(cells.type):
        words = [
            str(datetime.date(1970, 1, 1) + datetime.timedelta(seconds=round(each))) for each in expected
        ]
    else:
        return None
    return to_labels(cells, encoder.column, encoder.feature.levels or ()).to_pylist(), words


def _scale(encoder: Encoder) -> Scale:
    if isinstance(encoder, Numeric) and encoder.quantiles:
        return Scale.from_json(encoder.quantiles)
    return Scale("log" if encoder.feature.scale == "log" else "none")
