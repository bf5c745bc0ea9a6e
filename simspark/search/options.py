"""What to compare and how: the options that the engine reads."""

from typing import Annotated, Any, Literal

from pydantic import Field

from simspark.features.options import FeatureOptions
from simspark.options.base import EarlierOutput, Names, OptionalTable, Options
from simspark.search.measure_options import Amount, Count, MeasureName, PairOptions, Weighting
from simspark.search.measures import MEASURES, Measure
from simspark.search.ratings.options import EventOptions

SHAPE_OPTIONS = {"long": "over", "columns": "columns", "vector": "vector", "features": "features"}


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
        None, description="See `simspark measures`. By default cosine, and gower for mixed features."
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
        is_mixed = self.shape == "features" and not self.is_text_alone
        return MEASURES[self.measure or ("gower" if is_mixed else "cosine")]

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
