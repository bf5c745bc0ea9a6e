"""The options of `recommend`."""

from collections.abc import Iterator

from pydantic import Field

from simspark.options.base import OptionalTable, SecondTable, Wanted, named
from simspark.search.event_options import Key, SeenOptions
from simspark.search.measure_options import Count
from simspark.search.options import DryRunOptions


class RecommendOptions(DryRunOptions, SeenOptions):
    topic = "Long input"

    over: Key = Field(description="The column that names the users.")
    value: str | None = Field(
        None,
        description="The rating or amount: a liked item brings more like it, and a disliked one fewer. "
        "Without it every row counts alike.",
    )
    time: str | None = Field(
        None,
        description="The column with each row's time or step. Without --value, recent events count more.",
    )
    neighbors: SecondTable = Field(description="A table of similarities from `neighbors`.")
    k: Count = Field(20, description="How many items each user gets at most.")
    queries: OptionalTable = Field(None, description="A table of users: only these get lists.")
    candidates: OptionalTable = Field(None, description="A table of ids: only these may be listed.")
    items: OptionalTable = Field(
        None, description="A table with one row for each id, which holds the column of --title."
    )
    title: str | None = Field(
        None, description="The column of --items that `show` prints for items and reasons."
    )

    @property
    def uses_time(self) -> bool:
        return super().uses_time or not self.value

    def follows_events(self, has_recipe: bool) -> bool:
        """Whether events count by action and age. For a classic table, --window only picks rows."""
        by_age = self.time and not (self.value or self.repeats) and (has_recipe or not self.window)
        return bool(self.action or self.include_seen or by_age)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.time and not (self.uses_time or self.given("max_age")):
            yield "With --value, --time serves --window, --repeats last and --max-age. Add one, or drop it."
        if self.repeats == "error" and (self.action or self.include_seen):
            yield "--action and --include-seen count repeated events, so --repeats does not apply. Drop it."
        if self.given("title") != self.given("items"):
            yield "--title names a column of --items. Give both, or neither."

    def wanted(self, table: str = "input") -> Wanted:
        if table in ("queries", "candidates", "items"):
            return Wanted(text=named(self.title) if table == "items" else (), ids=(self.id, self.over, "id"))
        pair = ("id", "neighbor")
        text = (*pair, "action") if self.action else pair
        return super().wanted() if table == "input" else Wanted(text, ("score",), ids=pair)
