"""The options of `stats`."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from simspark.options.base import EarlierOutput, Gate, Names, Options, SeededOptions, Wanted, named


class StatsOptions(SeededOptions):
    """Column statistics, covariance, correlation and principal axes, in one pass."""

    columns: Names | None = Field(None, description="The columns to describe, as a,b,c. Default: all.")
    group: str | None = Field(
        None,
        description="A column, such as a store: also describe each of its values, and watch them for drift.",
    )
    spearman: bool = Field(False, description="Also give exact Spearman correlations. Takes two shuffles.")
    columns_only: bool = Field(
        False, description="Skip covariance and principal axes, whose cost is the square of the columns."
    )
    merge: Annotated[Any, EarlierOutput(first_night="the history starts here")] = Field(
        None, description="An earlier stats OUTPUT to fold this input into, without reading its rows again."
    )
    previous: Annotated[Any, EarlierOutput(or_history=True)] = Field(
        None,
        description="The one earlier OUTPUT that the `drift` table and the gates compare with. "
        "Default in a job: what is usual.",
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.spearman and self.merge is not None:
            yield "--spearman cannot go with --merge: ranks need every row. Run it on the whole history."
        if self.group and self.merge is not None:
            yield "--group cannot go with --merge, which keeps no sums by group. Make it a job of its own."
        if self.spearman and self.columns_only:
            yield "--spearman cannot go with --columns-only, which skips all pairs of columns. Drop one."

    def wanted(self, table: str = "input") -> Wanted:
        return Wanted(inferred=(*(self.columns or ()), *named(self.group)), infer_others=self.columns is None)


class StatsGates(Options):
    topic = "Gates"

    max_drift: Annotated[
        float | None,
        Gate("drift", "the largest drift of a column is {:,.2f}", compares=True, in_function=True),
    ] = Field(None, ge=0, description="The most that any column may drift from what is usual, such as 0.25.")
