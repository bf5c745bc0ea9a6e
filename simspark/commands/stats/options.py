"""The options of `stats`."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from simspark.options.base import CommonOptions, EarlierOutput, Names, Wanted


class StatsOptions(CommonOptions):
    """Column statistics, covariance, correlation and principal axes, in one pass."""

    columns: Names | None = Field(None, description="The columns to describe, as a,b,c. Default: all.")
    spearman: bool = Field(False, description="Also give exact Spearman correlations. Takes two shuffles.")
    columns_only: bool = Field(
        False, description="Skip covariance and principal axes, whose cost is the square of the columns."
    )
    merge: Annotated[Any, EarlierOutput(first_night="the history starts here")] = Field(
        None, description="An earlier stats OUTPUT to fold this input into, without reading its rows again."
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.spearman and self.merge is not None:
            yield "--spearman cannot go with --merge: ranks need every row. Run it on the whole history."
        if self.spearman and self.columns_only:
            yield "--spearman cannot go with --columns-only, which skips all pairs of columns. Drop one."

    def wanted(self, table: str = "input") -> Wanted:
        return Wanted(inferred=tuple(self.columns or ()), infer_others=self.columns is None)
