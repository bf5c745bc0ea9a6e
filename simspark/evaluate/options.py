"""The options of `evaluate`, and the settings that they spell out."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from simspark.errors import InputError, refuse
from simspark.options.base import as_list, flag
from simspark.search.event_options import EventOptions, Key, SeenOptions
from simspark.search.measure_options import (
    Amount,
    Count,
    MeasureName,
    PairOptions,
    Parameters,
    Penalty,
    Weighting,
)
from simspark.search.measures import MEASURES, Sums
from simspark.search.options import SearchOptions

_Several = BeforeValidator(as_list), Field(min_length=1)
_MOST_SETTINGS = 500

# What is tried when no measure is named: each with the weightings that are worth a try.
_USUAL: dict[str, list[Weighting]] = {
    "cosine": ["none", "binary", "bm25"],
    "asymmetric-cosine": ["binary"],
    "jaccard": ["none"],
    "llr": ["none"],
    "rp3beta": ["none"],
    "pearson": ["none"],
    "ridge": ["binary"],
}
_USUAL_K, _USUAL_SHRINKAGE, _USUAL_PENALTY = [20, 100], [0.0, 20.0], [30.0, 300.0]


class EvaluateOptions(PairOptions, EventOptions, SeenOptions):
    over: Key = Field(description="The column that names the users.")
    measure: Annotated[list[MeasureName], *_Several] | None = Field(
        None, description="The measures to try. By default, a small grid of the usual winners."
    )
    k: Annotated[list[Count], *_Several] | None = Field(None, description="The list lengths to try.")
    shrinkage: Annotated[list[Amount], *_Several] | None = Field(None, description="The shrinkages to try.")
    weighting: Annotated[list[Weighting], *_Several] | None = Field(
        None, description="The weightings to try, on the measures that use values."
    )
    penalty: Annotated[list[Penalty], *_Several] | None = Field(  # type: ignore[assignment]
        None, description="The penalties to try, on ridge."
    )
    split: Literal["user", "time"] = Field(
        "user",
        description="What to hold out: part of each test user's items, or all events from one moment on.",
    )
    at: int = Field(20, ge=1, le=1000, description="How many recommendations each user is judged on.")
    holdout: float = Field(
        0.2,
        gt=0,
        lt=1,
        description="The share to hold out: of a test user's items, the latest with --time; "
        "or under --split time, of all users' items.",
    )
    test_users: int = Field(10_000, ge=2, le=100_000, description="Test on a seeded sample of so many users.")

    @property
    def uses_time(self) -> bool:
        return True

    @property
    def follows_events(self) -> bool:
        """Whether events count by their action and age, as in `recommend --time`."""
        return bool(self.action or self.include_seen or "next" in (self.measure or ()))

    @property
    def measures(self) -> list[str]:
        if self.measure or not self.follows_events:
            return self.measure or list(_USUAL)
        return ["next"] if self.action else [*["next"] * bool(self.time), "cosine", "ridge"]

    def settings(self) -> list[SearchOptions]:
        """Every combination to try. A named measure must have one that is valid."""
        found, refusals = {}, {}
        for values in self._combinations():
            try:
                each = self.setting(values)
                found[each.measure, each.weighting, each.shrinks_by, each.penalty, each.k] = each
            except InputError as error:
                refusals[values["measure"]] = str(error)
        tried = {setting.measure for setting in found.values()}
        refuse(refusals[name] for name in self.measure or () if name not in tried)
        return list(found.values())

    def setting(self, values: Mapping[str, Any]) -> SearchOptions:
        """The options of `neighbors` with these values, and with what applies to every measure."""
        shared = {*EventOptions.model_fields, *PairOptions.model_fields}
        shared -= {*Parameters.model_fields, "missing", "date"}
        if self.repeats != "last" and not (self.half_life or self.window or values.get("measure") == "next"):
            shared.remove("time")
        return SearchOptions.parse(
            {name: getattr(self, name) for name in shared if self.given(name)} | {**values}
        )

    def _combinations(self) -> Iterator[dict[str, Any]]:
        usual = self.measure is None and not self.follows_events
        defaults: list[object] = [None]
        for name in self.measures:
            measure, own = MEASURES[name], {"measure": name}
            own |= {option: getattr(self, option) for option in measure.options if self.given(option)}
            if self.missing and self.missing in measure.missing:
                own["missing"] = self.missing
            if name == "next":
                yield from (dict(own, k=k) for k in self.k or defaults)
                continue
            weightings = self.weighting or (_USUAL[name] if usual else ["none"])
            if self.half_life and not self.weighting:
                weightings = ["none" if each == "binary" else each for each in weightings]
            is_learned = measure.sums == Sums.LEARNED
            shrinkages = (
                _USUAL_SHRINKAGE if usual and not (measure.is_correlation or is_learned) else defaults
            )
            penalties = (self.penalty or (_USUAL_PENALTY if usual else defaults)) if is_learned else defaults
            lengths = self.k or (_USUAL_K if usual else defaults)
            for weighting, shrinkage, penalty, k in product(
                weightings, self.shrinkage or shrinkages, penalties, lengths
            ):
                # Without values every row counts 1 already.
                idle = measure.sets or (weighting == "binary" and not self.value and not self.half_life)
                yield dict(
                    own, weighting=None if idle else weighting, shrinkage=shrinkage, penalty=penalty, k=k
                )

    def mistakes(self) -> Iterator[str]:
        if general := list(super().mistakes()):
            yield from general
            return
        if self.split == "time" and self.time is None:
            yield "--split time needs the time of each row. Add --time COLUMN."
        for option in filter(self.given, ("value", "half_life", "max_per_user", "repeats")):
            if self.follows_events:
                yield f"next, --action and --include-seen learn how events count. Drop {flag(option)}."
                return
        if "auto" in (self.measure or ()):
            yield "auto is a search like this one, and not a measure to try. Give it to `neighbors`."
            return
        try:
            settings = self.settings()
        except InputError as error:
            yield str(error)
            return
        if not 0 < len(settings) <= _MOST_SETTINGS:
            yield f"These options make {len(settings)} settings, not 1 to {_MOST_SETTINGS}. Change the lists."
        for option in (*Parameters.model_fields, "missing", "weighting", "shrinkage"):
            if self.given(option) and not any(setting.given(option) for setting in settings):
                yield f"{flag(option)} applies to none of the measures tried. Drop it, or add such a measure."
