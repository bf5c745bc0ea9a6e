"""The options of `neighbors`."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from simspark.names import folded
from simspark.options.base import EarlierOutput, Gate, Options, Share, Wanted, flag, named
from simspark.search.measures import MEASURES, Measure, Sums
from simspark.search.options import SHAPE_OPTIONS, DryRunOptions, SearchOptions

_LONG_ONLY = (
    "value",
    "missing",
    "min_support",
    "shrinkage",
    "weighting",
    "half_life",
    "max_per_user",
    "window",
)
_SHAPES_OF = {
    **dict.fromkeys(_LONG_ONLY, ("long",)),
    **dict.fromkeys(("scale", "model", "against", "recall"), ("columns", "vector")),
    **dict.fromkeys(("postal_codes", "geonames"), ("features",)),
}


class NeighborsOptions(DryRunOptions, SearchOptions):
    title: str | None = Field(None, description="The column of --items that the report and `show` print.")
    previous: Annotated[Any, EarlierOutput()] = Field(
        None,
        description="The earlier OUTPUT that the gates compare with, and whose choice --measure auto "
        "prefers. Default in a job: the one being replaced.",
    )

    @property
    def uses_time(self) -> bool:
        return super().uses_time or self.measure == "auto"

    def wanted(self, table: str = "input") -> Wanted:
        if table == "postal_codes":
            return self.wanted_features(table)
        if table not in ("input", "against"):
            return Wanted(text=named(self.title) if table == "items" else (), ids=(self.id, "id", "neighbor"))
        events = super().wanted()
        features = self.wanted_features() if self.shape == "features" else Wanted()
        return Wanted(
            text=events.text
            + features.text
            + named(self.vector, None if self.given("items") else self.group),
            numbers=events.numbers + features.numbers + tuple(self.columns or ()),
            times=events.times,
            ids=events.ids,
            inferred=features.inferred,
            infer_others=features.infer_others,
        )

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
        if self.time and not (self.uses_time or self.given("max_age")):
            yield "--time is used by --repeats last, --half-life, --window and --max-age. Add one or drop it."
        if self.title and not self.given("items"):
            yield "--title names a column of --items. Add --items TABLE."
        if self.given("items") and not (self.title or self.group):
            yield "--items is used by --title and by --group. Add one of them, or drop it."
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
        if self.half_life and self.weighting == "binary":
            yield "--weighting binary would undo --half-life. Drop it, and --value too, to count rows as 1."

    def _learning_mistakes(self, name: str) -> Iterator[str]:
        if self.given("pairs"):
            yield f"{name} gives no score to a pair by itself. Drop --pairs, or use --measure cosine."
        if self.measure == "auto":
            for option in filter(self.given, ("weighting", "shrinkage", "min_score")):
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


class NeighborGates(Options):
    topic = "Gates"

    min_coverage: Annotated[Share | None, Gate("coverage", "{:.2%} of the items have a list", True)] = Field(
        None, description="The smallest share of items with a list."
    )
    max_churn: Annotated[Share | None, Gate("churn", "{:.2%} of the neighbours changed", compares=True)] = (
        Field(None, description="The largest share of neighbours that may change since the previous output.")
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.given("pairs") and (self.given("min_coverage") or self.given("max_churn")):
            yield "--min-coverage and --max-churn judge lists, and --pairs makes none. Drop the gate."
