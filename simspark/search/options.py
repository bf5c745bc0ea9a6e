"""What to compare and how: the options that the engine reads."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from simspark.features.options import FeatureOptions
from simspark.names import folded
from simspark.options.base import EarlierOutput, Names, OptionalTable, Options, flag
from simspark.search.event_options import EventOptions
from simspark.search.measure_options import Amount, Count, MeasureName, PairOptions, Weighting
from simspark.search.measures import MEASURES, Measure, Sums

SHAPE_OPTIONS = {"long": "over", "columns": "columns", "vector": "vector", "features": "features"}

_LONG_ONLY = (
    "value",
    "missing",
    "min_support",
    "shrinkage",
    "weighting",
    "half_life",
    "max_per_user",
    "window",
    "action",
)
# They treat a user's events as a bag of pairs.
NOT_FOR_NEXT = ("weighting", "shrinkage", "half_life", "max_per_user", "repeats", "pairs")
_CHOSEN_BY_AUTO = ("weighting", "shrinkage", "min_score")
_SHAPES_OF = {
    **dict.fromkeys(_LONG_ONLY, ("long",)),
    **dict.fromkeys(("scale", "model", "against", "recall"), ("columns", "vector")),
    **dict.fromkeys(("postal_codes", "geonames"), ("features",)),
}


class DryRunOptions(Options):
    topic = "Tasks and memory"

    dry_run: bool = Field(
        False,
        description="Read the input, and give only the plan with its estimated time, memory and traffic.",
    )


class SearchOptions(FeatureOptions, PairOptions, EventOptions):
    columns: Names | None = Field(None, description="Compare rows by these columns of numbers: a,b,c.")
    vector: str | None = Field(None, description="Compare rows by this array or MLlib vector column.")
    measure: MeasureName | None = Field(
        None,
        description="See `simspark measures`. By default auto for long input, cosine for columns, vectors "
        "and text, and gower for mixed features.",
    )
    k: Count = Field(20, description="How many neighbours each item gets at most.")
    recall: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Columns and vectors: search approximately, and find at least this share of the exact "
        "neighbours, such as 0.9.",
    )
    shrinkage: Amount | None = Field(
        None,
        description="Long input: score = raw_score * support / (support + shrinkage). "
        "By default 100 under --missing skip, else 0.",
    )
    weighting: Weighting = Field("none", description="Long input: change the values first.")
    p: float = Field(2.0, gt=0, description="For minkowski: the power.")
    scale: Literal["none", "minmax", "zscore", "log", "quantile"] = Field(
        "none", description="Columns and vectors: scale each column first."
    )
    model: Annotated[Any, EarlierOutput()] = Field(
        None, description="For mahalanobis: use the covariance of this output of `outliers`."
    )
    queries: OptionalTable = Field(None, description="A table of ids: only these get lists.")
    candidates: OptionalTable = Field(None, description="A table of ids: only these may be listed.")
    group: str | None = Field(
        None, description="Find neighbours only within each value of this column, of the input or of --items."
    )
    against: OptionalTable = Field(
        None, description="Columns and vectors: take the neighbours from this second table."
    )
    pairs: OptionalTable = Field(
        None, description="A table with the columns id and neighbor: score just these pairs."
    )
    items: OptionalTable = Field(
        None, description="A table with one row for each id, for --title or --group."
    )

    @property
    def shape(self) -> str:
        return next((shape for shape, option in SHAPE_OPTIONS.items() if getattr(self, option)), "features")

    @property
    def chosen(self) -> Measure:
        if self.shape == "long" and self.action and self.measure in (None, "auto"):
            return MEASURES["next"]
        if self.measure:
            return MEASURES[self.measure]
        if self.shape == "long":
            is_refused = self.missing == "skip" or any(map(self.given, (*_CHOSEN_BY_AUTO, "pairs")))
            return MEASURES["cosine" if is_refused else "auto"]
        return MEASURES["gower" if self.shape == "features" and not self.is_text_alone else "cosine"]

    @property
    def skips_missing(self) -> bool:
        return self.shape == "long" and (self.missing or self.chosen.missing[0]) == "skip"

    @property
    def shrinks_by(self) -> float:
        return (100.0 if self.skips_missing else 0.0) if self.shrinkage is None else self.shrinkage

    @property
    def weighs_by_corpus(self) -> bool:
        return self.weighting in ("tfidf", "bm25")

    def without_tables(self) -> "SearchOptions":
        """A copy that can travel to the executors."""
        plain = {
            name: getattr(self, name)
            for name, field in SearchOptions.model_fields.items()
            if field.annotation is not Any
        }
        return SearchOptions.model_construct(self.model_fields_set & {*plain}, **plain)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        measure, shape = self.chosen, self.shape
        if len(given := [flag(option) for option in SHAPE_OPTIONS.values() if getattr(self, option)]) > 1:
            yield f"{' and '.join(given)} describe different input shapes. Give one of them."
            return
        if shape not in measure.shapes and not (self.is_text_alone and measure.name == "cosine"):
            ways = " or ".join(flag(SHAPE_OPTIONS[each]) for each in measure.shapes)
            yield f"--measure {measure.name} works on {' or '.join(measure.shapes)} input. Use {ways}."
            return
        for option, shapes in _SHAPES_OF.items():
            if self.given(option) and shape not in shapes:
                ways = " or ".join(flag(SHAPE_OPTIONS[each]) for each in shapes)
                yield f"{flag(option)} applies only with {ways}, not to {shape} input. Drop it."
        yield from self.stray_parameters(measure)
        yield from self._long_mistakes(measure) if shape == "long" else self._row_mistakes(measure)
        for option in ("k", "queries", "candidates", "min_score", "recall"):
            if self.given("pairs") and self.given(option):
                yield f"--pairs scores every named pair, so {flag(option)} does not apply. Drop it."

    def _long_mistakes(self, measure: Measure) -> Iterator[str]:
        name = f"--measure {measure.name}"
        if self.missing and self.missing not in measure.missing:
            yield f"{name} is defined only for --missing {measure.missing[0]}. Drop --missing."
        elif (measure.is_correlation or self.skips_missing) and (
            not self.value or self.weighting == "binary"
        ):
            fix = "Drop --weighting binary" if self.value else "Add --value COLUMN"
            yield f"{name} compares values here, and all would be 1. {fix}, or use --measure jaccard."
        if measure.sets:
            for option in ("weighting", "half_life"):
                if getattr(self, option) not in (None, "none"):
                    yield f"{name} ignores values, so {flag(option)} does not apply. Use cosine, or drop it."
        if measure.centered_by == "user" and self.weighs_by_corpus:
            yield f"{name} is for ratings and --weighting {self.weighting} for counts. Use one of them."
        if measure.sums == Sums.LEARNED:
            yield from self._learning_mistakes(name)
        if measure.sums == Sums.TRANSITIONS:
            yield from self._next_mistakes()
        elif self.action:
            yield f"{name} knows one kind of event. Drop --measure, or pick one with --where, not --action."
        if self.half_life and self.weighting == "binary":
            yield "--weighting binary would undo --half-life. Drop it, and --value too, to count rows as 1."

    def _next_mistakes(self) -> Iterator[str]:
        if not (self.time or self.action):
            yield "--measure next needs the order of the events. Add --time COLUMN, with times or steps."
        for option in filter(self.given, NOT_FOR_NEXT):
            name = "--action" if self.action else "--measure next"
            yield f"{name} learns how much each event counts, so {flag(option)} does not apply. Drop it."

    def _learning_mistakes(self, name: str) -> Iterator[str]:
        if self.given("pairs"):
            yield f"{name} gives no score to a pair by itself. Drop --pairs, or use --measure cosine."
        if self.measure == "auto":
            for option in filter(self.given, _CHOSEN_BY_AUTO):
                yield f"{name} chooses how pairs are scored, so {flag(option)} does not apply. Drop it."
        elif self.weighs_by_corpus:
            yield f"{name} takes --weighting binary or log. To discount heavy users, add --user-exponent 0.5."

    def _row_mistakes(self, measure: Measure) -> Iterator[str]:
        if self.repeats in ("mean", "sum", "max"):
            yield f"--repeats {self.repeats} applies only to long input. Use --repeats last --time COLUMN."
        if measure.is_distance and self.given("min_score"):
            yield f"--min-score applies to similarities, and {measure.name} is a distance. Drop it."
        if self.recall and self.shape != "features" and not measure.has_nearest_points:
            able = ", ".join(name for name, each in MEASURES.items() if each.has_nearest_points)
            yield f"--recall works with {able}, not {measure.name}. Use one of those, or drop it."
        if self.given("model") and measure.sums != Sums.WHITENED:
            yield f"--model applies only to mahalanobis, not {measure.name}. Drop it."
        if self.scale != "none" and (self.given("model") or measure.sets):
            reason = "--model brings its own scale" if self.given("model") else f"{measure.name} is for 0/1"
            yield f"{reason}, so --scale does not apply. Drop it."
        if len({folded(name) for name in self.columns or ()}) < len(self.columns or ()):
            yield f"--columns names a column twice: {','.join(self.columns or ())}. Name each once."
