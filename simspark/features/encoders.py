"""One encoder for each feature type: cells to the numbers that both Gower and the networks read."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field
from scipy import sparse

from simspark.errors import InputError
from simspark.features.colors import to_palette, to_rgb
from simspark.features.definition import Feature
from simspark.features.labels import count_labels, is_list, look_up, to_labels, to_members, whole
from simspark.features.places import Gazetteer, Place, check_degrees
from simspark.features.sentences import sentence_length, sentence_vectors
from simspark.features.survey import MOST_LABELS, Survey, sample_distinct
from simspark.features.terms import term_counts
from simspark.names import LEAST_ROWS_SHOWN
from simspark.numerics.cells import (
    AROUND_VECTOR,
    WITHIN_VECTOR,
    dwarfing,
    refuse_no_data_mark,
    to_amounts,
    to_matrix,
    to_numbers,
)
from simspark.numerics.scales import Scale, signed_log

_FLAGS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], (1.0,)) | dict.fromkeys(
    ["0", "0.0", "false", "f", "no", "n"], (0.0,)
)
_WILD_SPREADS, _FEWEST_DISTINCT = 10, 5


@dataclass(frozen=True)
class FitSettings:
    """What an encoder may add to what it knows."""

    gazetteer: Callable[[Feature], Gazetteer]
    min_count: float = 1
    most_labels: int = MOST_LABELS
    least_stored: int = LEAST_ROWS_SHOWN  # a label in fewer rows is used in this run, and then forgotten
    is_first: bool = True  # False for the features of an earlier model
    ignores_wild_values: bool = False  # whether a number's range leaves them out


class Encoder(BaseModel):
    """A feature with what was learned about it, all of it plain data."""

    model_config = ConfigDict(extra="forbid")

    name: str
    feature: Feature
    columns: list[str] = Field([], exclude=True)  # as the table at hand spells them
    rare: frozenset[str] = Field(frozenset(), exclude=True)  # labels that may be neither stored nor shown

    def model_post_init(self, context: object) -> None:
        self.columns = list(self.feature.columns(self.name))

    @property
    def column(self) -> str:
        return self.columns[0]

    @property
    def width(self) -> int:
        return 1

    def survey(self, table: pa.Table) -> Survey:
        return Survey.of_labels(self._labels(table))

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        """Fit what is not yet fitted. Whatever was learned before keeps its numbers."""

    def unknown(self, survey: Survey) -> Counter[str]:
        """The surveyed labels that count as missing because they cannot be resolved."""
        return Counter()

    def without_rare_text(self) -> Self:
        """A copy to which the rare labels are unknown. All others keep their numbers."""
        return self

    def encode(self, table: pa.Table) -> np.ndarray:
        """A float64 array of (rows, width), with NaN throughout a row whose value is missing."""
        raise NotImplementedError

    def _blanked(self, labels: list[str]) -> list[str]:
        return ["" if label in self.rare else label for label in labels]  # no cell has the empty label

    def _labels(self, table: pa.Table) -> pa.Array:
        return to_labels(table[self.column], self.column, self.feature.levels or ())


class Numeric(Encoder):
    """The fitted range mapped to [0, 1]: evenly, after a logarithm, or by rank."""

    quantiles: dict[str, Any] | None = None
    extremes: tuple[float, float] | None = None
    has_wild_values: bool = Field(False, exclude=True)  # beyond the extremes

    def values(self, table: pa.Table) -> np.ndarray:
        """Numbers as they are, and dates as seconds."""
        return to_amounts(table[self.column], self.column)[:, None]

    def survey(self, table: pa.Table) -> Survey:
        return replace(Survey.of_numbers(values := self.values(table)), distinct=sample_distinct(values))

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        if self.extremes is None and survey.present:
            low, high = self._scaled(np.array([survey.low, survey.high]))[:, 0].tolist()
            self.extremes = (0.0, 1.0) if self.quantiles else (low, high)
            refuse_no_data_mark(max(self.extremes, key=abs), self.column)
            if settings.ignores_wild_values and "scale" not in self.feature.model_fields_set:
                self.extremes = _ordinary_range(np.union1d(survey.distinct, [low, high]))
                self.has_wild_values = self.extremes != (low, high)

    def encode(self, table: pa.Table) -> np.ndarray:
        low, high = self.extremes or (np.nan, np.nan)
        with np.errstate(over="ignore"):
            encoded = (self._scaled(values := self.values(table)) - low) / (high - low or np.inf)
        if self.has_wild_values:
            return np.clip(encoded, -1, 2)  # a whole range away is as far as a distance goes
        if (beyond := np.abs(encoded) > 1e20).any():  # of a stored model, whose network takes float32
            raise dwarfing(values[beyond][0], self.column)
        return encoded

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        if self.quantiles:
            return Scale.from_json(self.quantiles).apply(values)
        return signed_log(values) if self.feature.scale == "log" else values


def _ordinary_range(distinct: np.ndarray) -> tuple[float, float]:
    """Of ascending values, without those that lie many spreads beyond the middle four fifths."""
    if len(distinct) >= _FEWEST_DISTINCT:
        tenth = max(1, len(distinct) // 10)
        low, high = distinct[tenth], distinct[-1 - tenth]
        reach = _WILD_SPREADS * (high - low)
        distinct = distinct[(distinct >= low - reach) & (distinct <= high + reach)]
    return float(distinct[0]), float(distinct[-1])


class Ordinal(Encoder):
    """The position among the levels, from 0 to 1."""

    levels: list[str] = []

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        if not self.levels:
            self.levels = self.feature.levels or _in_order(survey.labels)
            words = [] if self.feature.levels else [each for each in self.levels if _level(each) == each]
            self.rare = survey.rare(words, settings.least_stored)
        if self.feature.levels and (unknown := self.unknown(survey)):
            raise InputError(
                f"Column {self.column!r} holds {min(unknown)!r}, which is not among the levels of feature "
                f"{self.name!r}: {', '.join(self.levels)}. Add it to `levels`."
            )

    def without_rare_text(self) -> Self:
        return self.model_copy(update={"levels": self._blanked(self.levels)})

    def unknown(self, survey: Survey) -> Counter[str]:
        find = self._finder()
        return Counter({label: rows for label, rows in survey.labels.items() if find(label) is None})

    def encode(self, table: pa.Table) -> np.ndarray:
        return look_up(self._labels(table), self._finder(), 1) / max(1, len(self.levels) - 1)

    def _finder(self) -> Callable[[str], tuple[float] | None]:
        positions = {_level(level): at for at, level in enumerate(self.levels)}
        # A number that turns up after the fit has a place between its neighbours; a new word has none.
        between = (
            bool(positions) and not self.feature.levels and all(isinstance(key, float) for key in positions)
        )

        def find(label: str) -> tuple[float] | None:
            level = _level(label)
            if level in positions:
                return (positions[level],)
            if between and isinstance(level, float):
                return (np.interp(level, np.array(list(positions)), np.arange(len(positions))).item(),)
            return None

        return find


def _level(label: str) -> float | str:
    try:
        return float(label)
    except ValueError:
        return label


def _in_order(labels: Counter[str]) -> list[str]:
    """Numbers by value and before words, each spelled once."""
    spellings = {_level(label): label for label in sorted(labels)}
    return [spellings[level] for level in sorted(spellings, key=lambda key: (isinstance(key, str), key))]


class Category(Encoder):
    """A code from 1 up, or 0 for the bucket of rare and unseen labels."""

    labels: list[str] = []

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        if self.feature.type == "binary" and not self.labels and len(survey.labels) > 2:
            raise InputError(
                f"Feature {self.name!r} is binary, but has {len(survey.labels):,} values. "
                "Give it the type category."
            )
        known = set(self.labels)
        new = [
            label
            for label, rows in survey.labels.items()
            if rows >= settings.min_count and label not in known
        ]
        new.sort(key=lambda label: (-survey.labels[label], label))
        self.labels = self.labels + new[: max(0, settings.most_labels - len(known))]
        self.rare = survey.rare(new, settings.least_stored)

    def without_rare_text(self) -> Self:
        return self.model_copy(update={"labels": self._blanked(self.labels)})

    def encode(self, table: pa.Table) -> np.ndarray:
        labels = self._labels(table)
        return np.where(labels.is_valid().to_numpy(zero_copy_only=False), self._codes(labels), np.nan)[
            :, None
        ]

    def _codes(self, labels: pa.Array) -> np.ndarray:
        codes = pc.index_in(labels, pa.array(self.labels, pa.string())).fill_null(-1).to_numpy() + 1
        if np.count_nonzero(codes) < len(labels) - labels.null_count:
            # A later run's reader may have turned the text `TRUE` or `1.50` into `true` or `1.5`.
            by_value = {_value(label): (code,) for code, label in enumerate(self.labels, 1)}
            respelled = look_up(labels, lambda label: by_value.get(_value(label), (0,)), 1)[:, 0]
            return np.where(codes > 0, codes, np.nan_to_num(respelled).astype(int))
        return codes


def _value(label: str) -> str:
    if re.fullmatch(r"-?\d+\.\d+", label):
        return label.rstrip("0").removesuffix(".")
    return label.lower() if label.lower() in ("true", "false") else label


class Set(Category):
    """The number of members; `members` gives their codes."""

    def survey(self, table: pa.Table) -> Survey:
        rows, labels, _ = to_members(table[self.column], self.column, self.feature.separator)
        return Survey(len(np.unique(rows)), count_labels(labels))

    def members(self, table: pa.Table) -> tuple[np.ndarray, sparse.csr_array]:
        """The encoded sizes, and the members in a column for each code. Those in the bucket add up."""
        rows, labels, known = to_members(table[self.column], self.column, self.feature.separator)
        sizes = np.where(known, np.bincount(rows, minlength=len(known)), np.nan)
        cells = np.ones(len(rows)), (rows, self._codes(labels))
        return sizes[:, None], sparse.csr_array(cells, (len(known), len(self.labels) + 1))

    def encode(self, table: pa.Table) -> np.ndarray:
        return self.members(table)[0]


class Words(Set):
    """A text as the set of its terms. Their TF-IDF weights make a vector of length 1."""

    rarities: list[float] = []  # the inverse document frequency of each code
    usual_size: float = 1

    def survey(self, table: pa.Table) -> Survey:
        counts, terms = term_counts(self._labels(table))
        texts = np.bincount(counts.indices, minlength=len(terms)).tolist()
        present = int(np.count_nonzero(np.diff(counts.indptr)))
        return Survey(present, Counter(dict(zip(terms.to_pylist(), texts, strict=True))))

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        super().learn(survey, settings)
        texts = [1, *(survey.labels[term] for term in self.labels)][len(self.rarities) :]
        self.rarities = self.rarities + [1 + math.log((1 + survey.present) / (1 + each)) for each in texts]
        self.usual_size = max(1, survey.labels.total() / max(1, survey.present))

    def members(self, table: pa.Table) -> tuple[np.ndarray, sparse.csr_array]:
        counts, terms = term_counts(self._labels(table))
        cells = counts.data, self._codes(terms)[counts.indices], counts.indptr
        members = sparse.csr_array(cells, (table.num_rows, len(self.rarities)))
        members.sum_duplicates()
        # From a table, since NumPy's logarithm of a number can depend on its place in the array.
        damped = [1 + math.log(count) for count in range(1, 1 + members.data.max(initial=0))]
        weights = np.take(damped, members.data - 1) * np.take(self.rarities, members.indices)
        sizes = np.diff(members.indptr)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        members.data = weights / np.sqrt(np.bincount(rows, weights * weights))[rows]
        return np.where(sizes, sizes, np.nan)[:, None], members


class Flag(Encoder):
    """1 for true and 0 for false."""

    def survey(self, table: pa.Table) -> Survey:
        return Survey.of_numbers(self.encode(table))

    def encode(self, table: pa.Table) -> np.ndarray:
        return look_up(self._labels(table), self._truth, 1)

    def _truth(self, label: str) -> tuple[float]:
        if label.lower() not in _FLAGS:
            raise InputError(
                f"Column {self.column!r} holds {label!r}, but a flag is true or false, yes or no, 1 or 0. "
                "Use the type binary or category for other values."
            )
        return _FLAGS[label.lower()]


class Geo(Encoder):
    """Latitude and longitude in degrees."""

    corners: tuple[Place, Place] | None = None
    waves: int = 0  # how many `places.waves` a network is given with each point

    @property
    def width(self) -> int:
        return 2

    def survey(self, table: pa.Table) -> Survey:
        return Survey.of_numbers(self.encode(table))

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        if self.corners is None and survey.present:
            (south, west), (north, east) = np.array([survey.low, survey.high]).tolist()
            self.corners = ((south, west), (north, east))

    def encode(self, table: pa.Table) -> np.ndarray:
        points = to_matrix(table, self.columns)
        check_degrees(points, f"Feature {self.name!r}")
        points[np.isnan(points).any(axis=1)] = np.nan
        return points


class Postal(Geo):
    """The latitude and longitude of the code. Only the codes in use are kept, so workers need no lookup."""

    places: dict[str, Place] = {}
    us_zip_codes: bool = True

    def survey(self, table: pa.Table) -> Survey:
        return Survey.of_labels(self._labels(table))

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        if new := sorted(self.unknown(survey)):
            gazetteer = settings.gazetteer(self.feature)
            # Another country's codes, met without their table, must not be looked up as ZIP codes.
            if self.us_zip_codes or not gazetteer.us_zip_codes:
                self.us_zip_codes = gazetteer.us_zip_codes
                self.places = self.places | {code: place for code in new if (place := gazetteer.find(code))}
        super().learn(Survey.of_numbers(np.reshape(list(self.places.values()), (-1, 2))), settings)
        self.rare = survey.rare(self.places, settings.least_stored)

    def without_rare_text(self) -> Self:
        common = {code: place for code, place in self.places.items() if code not in self.rare}
        return self.model_copy(update={"places": common})

    def unknown(self, survey: Survey) -> Counter[str]:
        return Counter({code: rows for code, rows in survey.labels.items() if code not in self.places})

    def encode(self, table: pa.Table) -> np.ndarray:
        return look_up(self._labels(table), self.places.get, 2)


class Color(Encoder):
    """Red, green and blue, from 0 to 1."""

    @property
    def width(self) -> int:
        return 3

    def unknown(self, survey: Survey) -> Counter[str]:
        palette = to_palette(self.feature.names)
        return Counter({name: rows for name, rows in survey.labels.items() if to_rgb(name, palette) is None})

    def encode(self, table: pa.Table) -> np.ndarray:
        palette = to_palette(self.feature.names)
        return look_up(self._labels(table), lambda name: to_rgb(name, palette), 3) / 255


class Vector(Encoder):
    """The direction, as a vector of length 1. One of zeros, or with a missing number, is missing."""

    length: int = 0

    @property
    def width(self) -> int:
        return max(1, self.length)

    def survey(self, table: pa.Table) -> Survey:
        lengths = self._lengths(table)
        return Survey.of_numbers(lengths[lengths > 0, None].astype(float))

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        if survey.present:
            lengths = sorted({int(end) for end in np.ravel([survey.low, survey.high])} | {self.length} - {0})
            if len(lengths) > 1:
                raise InputError(
                    f"Feature {self.name!r} has vectors of {lengths[0]} and of {lengths[-1]} numbers. "
                    "All must have one length."
                )
            self.length = lengths[0]

    def encode(self, table: pa.Table) -> np.ndarray:
        vectors = np.full((table.num_rows, self.width), np.nan)
        numbers = to_numbers(self._lists(table).flatten(), self.column)
        vectors[self._lengths(table) > 0] = numbers.reshape(-1, self.width)
        with np.errstate(invalid="ignore"):
            vectors /= np.abs(vectors).max(axis=1, keepdims=True)  # so that no square overflows
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _lengths(self, table: pa.Table) -> np.ndarray:
        return pc.list_value_length(self._lists(table)).fill_null(0).to_numpy()

    def _lists(self, table: pa.Table) -> pa.Array:
        cells = whole(table[self.column])
        if cells.type == pa.string():
            numbers = pc.replace_substring_regex(cells, AROUND_VECTOR, "")
            return pc.split_pattern_regex(pc.if_else(pc.equal(numbers, ""), None, numbers), WITHIN_VECTOR)
        if not is_list(cells.type):
            raise InputError(
                f"Column {self.column!r} holds {cells.type}, but a vector is an array of numbers."
            )
        return cells


class Sentences(Vector):
    """A text as the direction that a sentence encoder gives it."""

    def survey(self, table: pa.Table) -> Survey:
        return Survey(table.num_rows - self._labels(table).null_count)

    def learn(self, survey: Survey, settings: FitSettings) -> None:
        self.length = self.length or sentence_length(str(self.feature.model))

    def encode(self, table: pa.Table) -> np.ndarray:
        return sentence_vectors(str(self.feature.model), self._labels(table), self.length)


_ENCODERS: dict[str, type[Encoder]] = {
    "numeric": Numeric,
    "ordinal": Ordinal,
    "category": Category,
    "binary": Category,
    "flag": Flag,
    "set": Set,
    "geo": Geo,
    "postal": Postal,
    "color": Color,
    "vector": Vector,
    "text": Words,
}


def encoder_type(feature: Feature) -> type[Encoder]:
    return Sentences if feature.model else _ENCODERS[feature.type]
