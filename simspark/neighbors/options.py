"""The options of `neighbors`."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from simspark.options.base import EarlierOutput, Gate, Options, Share, Wanted, named
from simspark.search.options import DryRunOptions, SearchOptions


class NeighborsOptions(DryRunOptions, SearchOptions):
    title: str | None = Field(None, description="The column of --items that the report and `show` print.")
    previous: Annotated[Any, EarlierOutput()] = Field(
        None,
        description="The earlier OUTPUT that the gates compare with, and whose choice --measure auto "
        "keeps. Default in a job: the one being replaced.",
    )

    @property
    def uses_time(self) -> bool:
        return super().uses_time or self.chosen.name in ("auto", "next")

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
        if self.time and not (self.uses_time or self.given("max_age")):
            yield "--time serves auto, next, --repeats last, --half-life, --window and --max-age. Drop it."
        if self.title and not self.given("items"):
            yield "--title names a column of --items. Add --items TABLE."
        if self.given("items") and not (self.title or self.group):
            yield "--items is used by --title and by --group. Add one of them, or drop it."


class NeighborGates(Options):
    topic = "Gates"

    min_coverage: Annotated[Share | None, Gate("coverage", "{:.2%} have a list", True)] = Field(
        None, description="The smallest share of the items, or users, with a list."
    )
    max_churn: Annotated[Share | None, Gate("churn", "{:.2%} of the neighbours changed", compares=True)] = (
        Field(None, description="The largest share of neighbours that may change since the previous output.")
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.given("pairs") and (self.given("min_coverage") or self.given("max_churn")):
            yield "--min-coverage and --max-churn judge lists, and --pairs makes none. Drop the gate."
