"""The options of `outliers`."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from simspark.features.definition import Feature
from simspark.features.options import FeatureOptions
from simspark.names import folded
from simspark.options.base import (
    EarlierOutput,
    Gate,
    Names,
    OptionalTable,
    Options,
    SeededOptions,
    Share,
    Wanted,
    flag,
    named,
)

_FEATURE_TYPES = ("numeric", "ordinal", "category", "binary", "flag", "geo", "postal", "color")


class OutliersOptions(FeatureOptions, SeededOptions):
    """Score every row by its distance from the others, and say why the outliers stand out."""

    topic = SeededOptions.topic

    id: str | None = Field(None, description="The column that names a row. It is kept, not measured.")
    columns: Names | None = Field(
        None,
        description="The columns to measure, as a,b,c. Default: all numeric but the id, the group and codes.",
    )
    method: Literal["auto", "classical", "robust", "local"] = Field(
        "auto",
        description="Measure from the centre of the ordinary rows, allowing for long tails and codes "
        "(auto); of all rows (classical); of their tightest half (robust); or from the nearest ordinary "
        "rows (local), which suits clusters, curves and categories.",
    )
    target: str | None = Field(None, description="Judge only this column, given the others.")
    features: Annotated[dict[str, Feature], *FeatureOptions.model_fields["features"].metadata] = Field(
        {},
        description="With --method local: a column that is not a plain number, as NAME=TYPE, such as "
        f"brand=category. Repeat the flag for each. Types: {', '.join(_FEATURE_TYPES)}.",
    )
    alpha: float = Field(0.001, gt=0, lt=1, description="The share of ordinary rows that may be flagged.")
    cutoff: Literal["auto", "chi2", "empirical"] = Field(
        "auto",
        description="Flag past where the ordinary rows' tail would end (auto), past the chi-square "
        "quantile, or past the training rows' own quantile.",
    )
    scale: Literal["none", "log", "quantile"] = Field(
        "none",
        description="Transform all columns before measuring. Without it, --method auto chooses for each.",
    )
    ledoit_wolf: bool = Field(False, description="Shrink the correlations, for few rows per column.")
    group: str | None = Field(None, description="Fit one model for each value of this column.")
    model: Annotated[Any, EarlierOutput()] = Field(
        None, description="An earlier outliers OUTPUT whose model scores these rows, without fitting."
    )
    top: int | None = Field(None, ge=1, le=1_000_000, description="Write only the N farthest rows.")
    only_outliers: bool = Field(False, description="Write only the flagged rows.")
    previous: Annotated[Any, EarlierOutput()] = Field(
        None,
        description="The earlier OUTPUT that says, with --id, which outliers are new. Gates compare with it "
        "too. Default in a job: the one being replaced.",
    )
    accepted: OptionalTable = Field(
        None,
        description="A table of rows that a person has looked at, with their id and measured columns. "
        "They are not flagged until those values change.",
    )
    date: datetime.date | None = Field(
        None, description="The `first_flagged` of new outliers. Default: today."
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        measured = {folded(name) for name in self.columns or ()}
        for option in ("id", "group"):
            if (name := getattr(self, option)) is not None and folded(name) in measured:
                yield f"{name!r} is both {flag(option)} and one of --columns. Take it out of --columns."
        if self.target is not None and folded(self.target) in map(folded, named(self.id, self.group)):
            yield f"--target {self.target} is also the id or the group. Name a column of numbers."
        if self.accepted is not None and self.id is None:
            yield "--accepted finds its rows by their id. Add --id COLUMN."
        if self.method == "local" and self.ledoit_wolf:
            yield "--ledoit-wolf shrinks a covariance, and --method local has none. Drop one of them."
        if self.method == "local" and self.cutoff == "chi2":
            yield "Local distances follow no chi-square law. Drop --cutoff."
        if self.features and self.method != "local" and self.model is None:
            yield "--feature needs --method local. The other methods measure only numbers."
        for name, feature in self.features.items():
            if feature.type not in _FEATURE_TYPES:
                yield f"Feature {name!r} is a {feature.type}, but outliers takes {', '.join(_FEATURE_TYPES)}."

    def wanted(self, table: str = "input") -> Wanted:
        if table == "postal_codes":
            return self.wanted_features(table)
        if table == "accepted":
            return Wanted(text=named(self.id), infer_others=True)
        columns, group, described = (*(self.columns or ()), *named(self.target)), self.group, self.features
        if self.model is not None:
            from simspark.outliers.model import OutlierModel

            # A model's group is text, as it was for the fit: read as a number, 1.50 would be an unknown 1.5.
            model = OutlierModel.load(self.model)
            group, described = model.group, model.features.features if model.features else {}
            columns = () if described else tuple(model.columns)
        of_features = self.model_copy(update={"features": described}).wanted_features()
        return Wanted(
            text=named(self.id, group) + of_features.text,
            numbers=columns + of_features.numbers,
            inferred=of_features.inferred,
            infer_others=self.model is None and not self.names_its_numbers,
            ids=named(self.id, group),
            carry_others=True,
        )

    @property
    def names_its_numbers(self) -> bool:
        """Otherwise every numeric column is measured."""
        return bool(self.columns) or any(each.type == "numeric" for each in self.features.values())


class OutlierGates(Options):
    topic = "Gates"

    max_outlier_share: Annotated[Share | None, Gate("outlier_share", "{:.2%} of the rows are flagged")] = (
        Field(None, description="The largest share of rows that may be flagged.")
    )
