"""The options of `recommend`."""

from typing import Annotated, Any

from pydantic import Field

from simspark.options.base import SideTable, Wanted
from simspark.options.events import Key, LongOptions
from simspark.options.measures import Count
from simspark.options.search import DryRunOptions


class RecommendOptions(DryRunOptions, LongOptions):
    over: Key = Field(description="The column that names the users.")
    neighbors: Annotated[Any, SideTable()] = Field(description="A table of similarities from `neighbors`.")
    k: Count = Field(20, description="How many items each user gets at most.")

    def wanted(self, table: str = "input") -> Wanted:
        return super().wanted() if table == "input" else Wanted(text=("id", "neighbor"), numbers=("score",))
