"""The options for long input, which `neighbors`, `evaluate` and `recommend` share."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from simspark.names import folded
from simspark.options.base import CommonOptions, SeededOptions, Wanted, named
from simspark.options.units import Days, Mebibytes, today


def _joined(columns: object) -> object:
    return ",".join(map(str, columns)) if isinstance(columns, list | tuple) else columns


def _as_text(value: object) -> object:
    """As the cells of --action are spelled."""
    return str(value).lower() if isinstance(value, int) else value


# One column, or several that make a key together.
Key = Annotated[str, BeforeValidator(_joined)]
Repeats = Literal["mean", "sum", "max", "last", "error"]


class LongOptions(CommonOptions):
    """How to read long input: one row for each rating, click or purchase."""

    topic = "Long input"

    id: str = Field(description="The column that names the items.")
    over: Key | None = Field(
        None,
        description="Long input: the column to compare items over, such as user, or several: shop,receipt.",
    )
    value: str | None = Field(None, description="Long input: the rating or amount. Without it rows count 1.")
    repeats: Repeats | None = Field(
        None,
        description="What a repeated (id, over) pair becomes; mean by default. "
        "In the other shapes a repeated id is an error, unless this is last. last needs --time.",
    )
    time: str | None = Field(None, description="The column with each row's date, time or epoch seconds.")
    action: str | None = Field(
        None, description="Long input: the column with each event's kind, such as view, cart or buy."
    )
    predict: Annotated[str, BeforeValidator(_as_text)] | None = Field(
        None, description="The value of --action that the lists are to predict, such as buy."
    )
    window: Days | None = Field(
        None, description="Long input: use only the events of this span before --date begins: 90d, 12h, 2w."
    )
    date: datetime.date | None = Field(
        None, description="The day before which `window` ends; today by default."
    )
    memory: Mebibytes | None = Field(
        None, description="What one task may use, such as 2g. By default, from the executor's settings."
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.repeats == "last" and self.time is None:
            yield "--repeats last needs the time of each row. Add --time COLUMN."
        if self.window and self.time is None:
            yield "--window needs the time of each row. Add --time COLUMN."
        if self.over and not self.value and self.repeats in ("mean", "sum", "max", "last"):
            yield f"--repeats {self.repeats} needs --value: without one, a repeated pair counts once."
        if self.action and self.predict is None:
            yield "--action needs the kind of event to predict. Add --predict VALUE, such as --predict buy."
        if self.predict is not None and not self.action:
            yield "--predict names a value of a column. Add --action COLUMN."
        if self.action and folded(self.action) in map(
            folded, named(self.id, self.over, self.value, self.time)
        ):
            yield f"--action {self.action!r} has another role too. Name the column with each event's kind."
        if self.over and folded(self.over) == folded(self.id):
            yield f"--id and --over are both {self.id!r}. Name the items in one and the users in the other."

    @property
    def uses_time(self) -> bool:
        return self.repeats == "last" or self.window is not None

    @property
    def span(self) -> tuple[float, float] | None:
        """The window's first moment and its end, in seconds since 1970. Days begin in UTC."""
        if self.window is None:
            return None
        end = datetime.datetime.combine(self.date or today(), datetime.time(), datetime.UTC)
        return end.timestamp() - self.window * 86_400, end.timestamp()

    def wanted(self, table: str = "input") -> Wanted:
        if table != "input":
            return Wanted()
        ids = named(self.id, self.over)
        return Wanted(
            text=ids + named(self.action), numbers=named(self.value), times=named(self.time), ids=ids
        )


class SeenOptions(LongOptions):
    """For the commands that make users' lists."""

    topic = "Long input"

    include_seen: bool = Field(
        False,
        description="The user's own items may be offered again. Under --predict, seen means that action.",
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.value and (self.action or self.include_seen):
            option = "--action" if self.action else "--include-seen"
            yield (
                f"{option} learns how much each event counts, so --value does not apply. "
                "Drop it, and leave out returns or dislikes with --where."
            )


class EventOptions(LongOptions, SeededOptions):
    """What changes the events before any measure does."""

    topic = "Long input"

    half_life: Days | None = Field(
        None, description="Long input: an event this much older than the newest counts half: 30d, 12h, 2w."
    )
    max_per_user: int | None = Field(
        None, ge=2, description="Long input: sample heavier users down to this many items."
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.half_life and self.time is None:
            yield "--half-life needs the time of each row. Add --time COLUMN."

    @property
    def uses_time(self) -> bool:
        return super().uses_time or self.half_life is not None
