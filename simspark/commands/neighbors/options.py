"""The options of `neighbors`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from simspark.measures.catalog import MEASURES, Measure, Sums
from simspark.names import folded
from simspark.options.base import (
    EarlierOutput,
    Gate,
    Names,
    Options,
    Share,
    SideTable,
    Wanted,
    flag,
    named,
)
from simspark.options.events import EventOptions
from simspark.options.features import FeatureOptions
from simspark.options.measures import Amount, Count, MeasureName, PairOptions, Weighting

_LONG_ONLY = ("value", "missing", "min_support", "shrinkage", "weighting", "half_life", "max_per_user")
_SHAPES_OF = {
    **dict.fromkeys(_LONG_ONLY, ("long",)),
    **dict.fromkeys(("scale", "model", "against"), ("columns", "vector")),
    **dict.fromkeys(("postal_codes", "geonames"), ("features",)),
}
_SHAPE_OPTIONS = {"long": "over", "columns": "columns", "vector": "vector", "features": "features"}


class NeighborsOptions(FeatureOptions, PairOptions, EventOptions):
    columns: Names | None = Field(None, description="Compare rows by these columns of numbers: a,b,c.")
    vector: str | None = Field(None, description="Compare rows by this array or MLlib vector column.")
    measure: MeasureName | None = Field(
        None, description="See `simspark measures`. By default cosine, and gower for features."
    )
    k: Count = Field(20, description="How many neighbours each item gets at most.")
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
    queries: Annotated[Any, SideTable()] = Field(None, description="A table of ids: only these get lists.")
    candidates: Annotated[Any, SideTable()] = Field(
        None, description="A table of ids: only these may be listed."
    )
    group: str | None = Field(
        None, description="Find neighbours only within each value of this column, of the input or of --items."
    )
    against: Annotated[Any, SideTable()] = Field(
        None, description="Columns and vectors: take the neighbours from this second table."
    )
    pairs: Annotated[Any, SideTable()] = Field(
        None, description="A table with the columns id and neighbor: score just these pairs."
    )
    items: Annotated[Any, SideTable()] = Field(
        None, description="A table with one row for each id, for --title or --group."
    )
    title: str | None = Field(None, description="The column of --items that the report and `show` print.")

    @property
    def shape(self) -> str:
        return next((shape for shape, option in _SHAPE_OPTIONS.items() if getattr(self, option)), "features")

    @property
    def chosen(self) -> Measure:
        return MEASURES[self.measure or ("gower" if self.shape == "features" else "cosine")]

    @property
    def skips_missing(self) -> bool:
        return self.shape == "long" and (self.missing or self.chosen.missing[0]) == "skip"

    @property
    def shrinks_by(self) -> float:
        return (100.0 if self.skips_missing else 0.0) if self.shrinkage is None else self.shrinkage

    def without_tables(self) -> "NeighborsOptions":
        """A copy that can travel to the executors."""
        plain = {
            name: getattr(self, name)
            for name, field in NeighborsOptions.model_fields.items()
            if field.annotation is not Any
        }
        return NeighborsOptions.model_construct(**plain)

    def wanted(self, table: str = "input") -> Wanted:
        if table == "items":
            return Wanted(text=named(self.title))
        if table == "postal_codes":
            return self.wanted_features(table)
        if table not in ("input", "against"):
            return Wanted()
        events = super().wanted()
        features = self.wanted_features() if self.shape == "features" else Wanted()
        return Wanted(
            text=events.text + features.text + (() if self.given("items") else named(self.group)),
            numbers=events.numbers + features.numbers + tuple(self.columns or ()),
            times=events.times,
            inferred=features.inferred + named(self.vector),
            infer_others=features.infer_others,
        )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        measure, shape = self.chosen, self.shape
        if len(given := [flag(option) for option in _SHAPE_OPTIONS.values() if getattr(self, option)]) > 1:
            yield f"{' and '.join(given)} describe different input shapes. Give one of them."
            return
        if shape not in measure.shapes:
            ways = " or ".join(flag(_SHAPE_OPTIONS[each]) for each in measure.shapes)
            yield f"--measure {measure.name} works on {' or '.join(measure.shapes)} input. Use {ways}."
            return
        for option, shapes in _SHAPES_OF.items():
            if self.given(option) and shape not in shapes:
                ways = " or ".join(flag(_SHAPE_OPTIONS[each]) for each in shapes)
                yield f"{flag(option)} applies only with {ways}, not to {shape} input. Drop it."
        yield from self.stray_parameters(measure)
        yield from self._long_mistakes(measure) if shape == "long" else self._row_mistakes(measure)
        if self.time and not (self.uses_time or self.given("max_age")):
            yield "--time is used by --repeats last, --half-life and --max-age. Add one of them, or drop it."
        if self.title and not self.given("items"):
            yield "--title names a column of --items. Add --items TABLE."
        if self.given("items") and not (self.title or self.group):
            yield "--items is used by --title and by --group. Add one of them, or drop it."
        for option in ("k", "queries", "candidates", "min_score"):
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
        if measure.centered_by == "user" and self.weighting in ("tfidf", "bm25"):
            yield f"{name} is for ratings and --weighting {self.weighting} for counts. Use one of them."
        if self.half_life and self.weighting == "binary":
            yield "--weighting binary would undo --half-life. Drop it, and --value too, to count rows as 1."

    def _row_mistakes(self, measure: Measure) -> Iterator[str]:
        if self.repeats in ("mean", "sum", "max"):
            yield f"--repeats {self.repeats} applies only to long input. Use --repeats last --time COLUMN."
        if measure.is_distance and self.given("min_score"):
            yield f"--min-score applies to similarities, and {measure.name} is a distance. Drop it."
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
