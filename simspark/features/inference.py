"""Guessing feature types from a table, for a user who has named none."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from simspark.errors import InputError
from simspark.features.colors import to_rgb
from simspark.features.definition import Feature
from simspark.features.labels import is_list, to_labels
from simspark.features.places import Gazetteer
from simspark.numerics.cells import Cells, to_amounts, to_numbers

_SAMPLE = 1000
_LATITUDE = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])")
_LONGITUDES = ("longitude", "long", "lon", "lng")
_POSTAL = re.compile(r"(?<![a-z])(zip|zipcode|postal|postalcode|post_?code|plz)(?![a-z])")
# Fewer distinct texts than this are categories, even in a table so small that few of them repeat.
_FEW = 30
_LONG_TAIL = 3
_BY_KIND = {"time": "numeric", "vector": "vector", "list": "set"}


@dataclass
class Profile:
    """A column's distinct values with the smallest hashes: a sample that no row order changes."""

    kind: str = "text"  # or number, time, vector, list, other
    present: int = 0
    sample: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: Cells, column: str) -> "Profile":
        kind = _kind(cells.type)
        if kind not in ("text", "number"):
            return cls(kind, len(cells) - cells.null_count)
        if kind == "number":
            to_numbers(cells, column)  # an infinity is refused here, not taken for a word
        labels = to_labels(cells, column).drop_null()
        distinct = pc.unique(labels).to_numpy(zero_copy_only=False)
        hashes = hash_array(distinct, categorize=False)
        return cls(kind, len(labels), {int(hashes[at]): distinct[at] for at in np.argsort(hashes)[:_SAMPLE]})

    def merged(self, other: "Profile") -> "Profile":
        sample = dict(sorted((self.sample | other.sample).items())[:_SAMPLE])
        return Profile(self.kind, self.present + other.present, sample)

    @property
    def distinct(self) -> float:
        """Exact for few values; else estimated from how closely the smallest hashes lie."""
        return len(self.sample) if len(self.sample) < _SAMPLE else (_SAMPLE - 1) * 2**64 / max(self.sample)

    def share(self, test: Callable[[str], object]) -> float:
        return sum(bool(test(value)) for value in self.sample.values()) / len(self.sample)

    def as_numbers(self) -> np.ndarray:
        """The sample's numbers, or its dates as seconds."""
        return to_amounts(pa.array(self.sample.values(), pa.string()), "")

    @property
    def numbers(self) -> bool:
        try:
            values = self.as_numbers()
        except InputError:
            return False
        # A leading zero marks a code. Other kinds than text and number have no sample.
        return not np.isnan(values).all() and not self.share(re.compile(r"0\d").match)


def _kind(data_type: pa.DataType) -> str:
    if is_list(data_type):
        if pa.types.is_nested(data_type.value_type):
            return "other"
        return "vector" if pa.types.is_floating(data_type.value_type) else "list"
    if pa.types.is_date(data_type) or pa.types.is_timestamp(data_type):
        return "time"
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        return "number"
    return "text" if data_type in (pa.string(), pa.large_string(), pa.bool_()) else "other"


def infer(
    profiles: Mapping[str, Profile], gazetteer: Callable[[], Gazetteer]
) -> tuple[dict[str, Feature], dict[str, str]]:
    """The features of these columns, and the reason for each column that is left out."""
    features, skipped = {}, {}
    longitudes = _coordinate_pairs(profiles)
    for column, profile in profiles.items():
        if column in longitudes:
            name = "location" if len(longitudes) == 1 and "location" not in profiles else column
            features[name] = Feature(type="geo", latitude=column, longitude=longitudes[column])
        elif column in longitudes.values():
            continue
        elif not profile.present:
            skipped[column] = "it is empty"
        elif profile.kind == "other":
            skipped[column] = "no feature type reads it"
        elif kind := _guess(column, profile, gazetteer):
            features[column] = Feature.model_validate(kind)
        else:
            skipped[column] = "most of its texts differ, like names or ids (the type text reads titles)"
    return features, skipped


def infer_label(profile: Profile) -> Feature:
    """A column to predict is never left out."""
    kind = _BY_KIND.get(profile.kind) or ("numeric" if profile.numbers else "category")
    if profile.kind in ("text", "number") and profile.distinct == 2:
        kind = "binary"
    elif kind == "category" and any("|" in value for value in profile.sample.values()):
        kind = "set"
    return on_fitting_scale(Feature.model_validate(kind), profile)


def on_fitting_scale(feature: Feature, profile: Profile | None) -> Feature:
    """Put long-tailed amounts on a log scale, or a few huge ones would make up most of a squared error."""
    if feature.type != "numeric" or profile is None or not profile.numbers:
        return feature
    values = profile.as_numbers()
    long_tailed = np.nanmin(values) >= 0 and np.nanmax(values) > _LONG_TAIL * np.nanmedian(values)
    return Feature(type="numeric", scale="log") if long_tailed else feature


def _guess(column: str, profile: Profile, gazetteer: Callable[[], Gazetteer]) -> str | None:
    if profile.kind in _BY_KIND:
        return _BY_KIND[profile.kind]
    if _POSTAL.search(column.lower()):
        return "postal" if profile.share(gazetteer().find) >= 0.8 else "category"
    if profile.numbers:
        return "binary" if profile.distinct == 2 else "numeric"
    if profile.share(lambda value: "|" in value) >= 0.2:
        return "set"
    if profile.share(_is_surely_a_color) >= (0.5 if re.search("colou?r", column.lower()) else 0.9):
        return "color"
    if profile.distinct > max(_FEW, profile.present / 2):
        return None
    return "binary" if profile.distinct == 2 else "category"


def _is_surely_a_color(text: str) -> bool:
    # Six bare hex digits are more often a code.
    return to_rgb(text) is not None and not re.fullmatch("[0-9a-fA-F]{6}", text)


def _coordinate_pairs(profiles: Mapping[str, Profile]) -> dict[str, str]:
    """The longitude column of each latitude column, as `pickup_lng` for `pickup_lat`."""
    numeric = {column.lower(): column for column, own in profiles.items() if own.present and own.numbers}
    return {
        column: numeric[partner]
        for folded, column in numeric.items()
        if _LATITUDE.search(folded)
        for word in _LONGITUDES
        if (partner := _LATITUDE.sub(word, folded)) in numeric
    }
