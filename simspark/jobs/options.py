"""The options that a job has beyond its command's: where it reads, where it writes, and its gates."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from simspark.jobs.notices import NOTIFY_HELP
from simspark.names import folded
from simspark.options.base import Gate, Names, Share, SideTable, marked
from simspark.options.units import Days
from simspark.storage.read.options import ReadOptions
from simspark.storage.write.options import WriteOptions

_INPUT_DROP = Gate("input_drop", "{:.2%} of the usable rows are lost", compares=True)
_INPUT_GROWTH = Gate("input_growth", "the usable rows have grown by {:.2%}", compares=True)
_AGE = Gate("age_days", "the newest event is {:.1f} days old", unit="d")


class PublishOptions(WriteOptions):
    """What `simspark.publish` takes, beside the gates of the result's own command."""

    topic = "Gates"

    previous: str | None = Field(
        None, description="The one output that tonight's is compared with. Default: what is usual."
    )
    max_input_drop: Annotated[Share | None, _INPUT_DROP] = Field(
        None, description="By what share the usable rows may fall short of the usual, such as 0.3."
    )
    max_input_growth: Annotated[float | None, _INPUT_GROWTH] = Field(
        None, ge=0, description="By what share the usable rows may exceed the usual, such as 0.5."
    )
    max_age: Annotated[Days | None, _AGE] = Field(
        None, description="How old the newest event in --time may be when --date begins: 2d, 12h, 1w."
    )
    time: str | None = Field(None, description="The column with each row's date or time, for --max-age.")
    keep: int | None = Field(
        None, ge=1, description="With {date} in the output: after publishing, remove all but the newest N."
    )

    def comparing_gates(self) -> list[str]:
        """The gates that are set and need the previous output."""
        return [name for name, gate in marked(type(self), Gate).items() if gate.compares and self.given(name)]

    def gates_on_results(self) -> list[str]:
        """Those that are a command's own, and compare what it computed. The others need only a manifest."""
        return [name for name in self.comparing_gates() if name not in PublishOptions.model_fields]

    def gates_in_function(self) -> list[str]:
        return [name for name in self.comparing_gates() if marked(type(self), Gate)[name].in_function]

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.comparing_gates() and not (self.side_folder or self.previous):
            yield "A gate on a table:NAME output needs --artifacts PATH, to keep the last run's figures."
        if self.max_age and self.time is None:
            yield "--max-age needs the time of each row. Add --time COLUMN."
        if self.keep and (self.output.startswith("table:") or "{date}" not in self.output):
            yield "--keep removes older dated folders, and this output has none. Put {date} in its path."


def _by_table(names: object) -> object:
    """The command line gives a list of `a,b,c`, which are the input's, and `TABLE=a,b,c`."""
    if isinstance(names, Mapping):
        return names
    tables: dict[str, list[str]] = {}
    for text in names if isinstance(names, list | tuple) else [names]:
        if not isinstance(text, str):
            raise ValueError("write the names as text, such as user,movie or items=movie,title")
        prefixed = re.fullmatch(r"([\w-]+)=(.*)", text)
        table, columns = prefixed.groups() if prefixed else ("input", text)
        tables.setdefault(table.replace("-", "_"), []).append(columns)
    return {table: ",".join(parts) for table, parts in tables.items()}


class Job(ReadOptions, PublishOptions):
    """What every kind of job has. `simspark.jobs.parsing` joins it with each command's options."""

    kind: str
    name: str | None = Field(None, description="A name for the log and for --only.")
    # A secret, which `exclude` keeps out of the log and the manifest.
    notify: str | None = Field(None, exclude=True, repr=False, description=NOTIFY_HELP)
    input: str = Field(min_length=1, description="A file, folder or glob, or table:NAME.")
    names: Annotated[dict[str, Names], BeforeValidator(_by_table)] = Field(  # type: ignore[assignment]
        {},
        description="Text: the columns of a file without a header, in order. For a second table, repeat "
        "the flag with that table's option in front: items=movie,title.",
    )

    @property
    def reading(self) -> ReadOptions:
        """The options for the input's files alone, which can travel to the tasks."""
        given = {name: getattr(self, name) for name in filter(self.given, ReadOptions.model_fields)}
        if given.pop("names", {}).get("input"):
            given["names"] = self.names["input"]
        return ReadOptions.model_construct(set(given), **given)

    @property
    def display_name(self) -> str:
        return self.name or self.kind

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        tables = ["input", *filter(self.given, marked(type(self), SideTable))]
        for table, names in self.names.items():
            if table not in tables:
                yield (
                    f"--names is given for {table!r}, and this job reads no such table. "
                    f"Write {' or '.join(f'{each}=' for each in tables)} before the names."
                )
            if len({folded(name) for name in names}) < len(names):
                yield f"--names {','.join(names)} repeats a name. Give each column its own."
        if self.given("date"):
            yield "A job has no date of its own. Give the run's with --date."
