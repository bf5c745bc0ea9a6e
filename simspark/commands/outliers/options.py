"""The options of `outliers`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from simspark.names import folded
from simspark.options.base import (
    CommonOptions,
    EarlierOutput,
    Gate,
    Names,
    Options,
    Share,
    Wanted,
    flag,
    named,
)


class OutliersOptions(CommonOptions):
    """Score every row by its Mahalanobis distance, and say why the outliers stand out."""

    id: str | None = Field(None, description="The column that names a row. It is kept, not measured.")
    columns: Names | None = Field(
        None, description="The columns to measure, as a,b,c. Default: all numeric but the id and the group."
    )
    method: Literal["classical", "robust"] = Field(
        "classical", description="Fit on all rows, or on their core, so that outliers cannot hide each other."
    )
    alpha: float = Field(0.001, gt=0, lt=1, description="The share of ordinary rows that may be flagged.")
    cutoff: Literal["chi2", "empirical"] = Field(
        "chi2", description="Flag past the chi-square quantile, or past the training rows' own quantile."
    )
    scale: Literal["none", "log", "quantile"] = Field(
        "none", description="Transform skewed columns, such as amounts, before measuring."
    )
    ledoit_wolf: bool = Field(False, description="Shrink the correlations, for few rows per column.")
    group: str | None = Field(None, description="Fit one model for each value of this column.")
    model: Annotated[Any, EarlierOutput()] = Field(
        None, description="An earlier outliers OUTPUT whose model scores these rows, without fitting."
    )
    top: int | None = Field(None, ge=1, le=1_000_000, description="Write only the N farthest rows.")
    only_outliers: bool = Field(False, description="Write only the flagged rows.")

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        measured = {folded(name) for name in self.columns or ()}
        for option in ("id", "group"):
            if (name := getattr(self, option)) is not None and folded(name) in measured:
                yield f"{name!r} is both {flag(option)} and one of --columns. Take it out of --columns."

    def wanted(self, table: str = "input") -> Wanted:
        text = named(self.id, self.group)
        if self.model is not None:
            from simspark.moments.model import OutlierModel

            # A model's group is text, as it was for the fit: read as a number, 1.50 would be an unknown 1.5.
            text += named(OutlierModel.load(self.model).group)
        return Wanted(text=text, numbers=tuple(self.columns or ()), infer_others=True)


class OutlierGates(Options):
    topic = "Gates"

    max_outlier_share: Annotated[Share | None, Gate("outlier_share", "{:.2%} of the rows are flagged")] = (
        Field(None, description="The largest share of rows that may be flagged.")
    )
