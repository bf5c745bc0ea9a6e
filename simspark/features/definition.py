"""What a user says about one feature. It imports nothing heavy, since `--help` loads it."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator

FeatureType = Literal[
    "numeric", "ordinal", "category", "binary", "flag", "set", "geo", "postal", "color", "vector", "text"
]
TYPES: tuple[str, ...] = get_args(FeatureType)

_SETTINGS = {
    "numeric": ("column", "scale"),
    "ordinal": ("column", "levels"),
    "set": ("column", "separator"),
    "geo": ("latitude", "longitude", "metric", "radius_km"),
    "postal": ("column", "country", "metric", "radius_km"),
    "color": ("column", "names"),
    "text": ("column", "model"),
}
# A comma starts a new setting only before `key=`, so that levels and separators may hold commas.
_NEXT_SETTING = re.compile(r",\s*(?=\w+(?:\.[^=,]+)?\s*=)")


class Feature(BaseModel):
    """A feature's type and settings. It reads the column of its own name unless it names others."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    type: FeatureType
    weight: Annotated[float, Field(gt=0)] = 1.0
    column: str | None = None
    scale: Literal["minmax", "log", "quantile"] = "minmax"
    levels: Annotated[list[str], Field(min_length=2)] | None = None
    separator: Annotated[str, Field(min_length=1)] = "|"
    latitude: str | None = None
    longitude: str | None = None
    metric: Literal["great-circle", "manhattan"] = "great-circle"
    radius_km: Annotated[float, Field(gt=0)] | None = None
    country: str | None = None
    names: dict[str, str] = {}
    model: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, spec: object) -> object:
        settings = _parse(spec) if isinstance(spec, str) else spec
        if not isinstance(settings, Mapping):
            return settings
        kind = settings.get("type")
        if kind not in TYPES:
            raise ValueError(f"its type must be one of {', '.join(TYPES)}")
        allowed = ("weight", *_SETTINGS.get(kind, ("column",)))
        if foreign := [key for key in settings if key not in ("type", *allowed)]:
            raise ValueError(f"a {kind} feature has no setting {foreign[0]!r}, only {', '.join(allowed)}")
        return settings

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.type == "geo" and not (self.latitude and self.longitude):
            raise ValueError("a geo feature names two columns, as in place=geo,latitude=lat,longitude=long")
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("each level may be listed only once")
        return self

    def columns(self, name: str) -> tuple[str, ...]:
        """The columns that the feature of this name reads."""
        if self.latitude and self.longitude:
            return (self.latitude, self.longitude)
        return (self.column or name,)

    @model_serializer
    def settings(self) -> dict[str, Any]:
        """The type, and the settings that differ from their defaults."""
        return {key: value for key, value in self if value != Feature.model_fields[key].default}


def _parse(spec: str) -> dict[str, Any]:
    """Read `TYPE,key=value,...`."""
    kind, *pairs = _NEXT_SETTING.split(spec)
    settings: dict[str, Any] = {"type": kind.strip()}
    for pair in pairs:
        key, _, value = pair.partition("=")
        key = key.strip()
        if key.startswith("names."):
            settings.setdefault("names", {})[key.removeprefix("names.")] = value
        elif key == "levels":
            settings[key] = [level.strip() for level in value.split(",")]
        else:
            settings[key] = value if key == "separator" else value.strip()
    return settings


def as_toml(features: Mapping[str, Feature]) -> str:
    """The features as a table of a job file."""
    lines = [f"{_toml_key(name)} = {toml_value(feature.settings())}" for name, feature in features.items()]
    return "\n".join(["[job.features]", *lines])


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)


def toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml_key(key)} = {toml_value(own)}" for key, own in value.items()) + " }"
    # JSON's strings, numbers and arrays are TOML's too, but TOML also wants DEL escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
