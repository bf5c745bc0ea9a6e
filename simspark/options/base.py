"""The base of all option models, and the options that several commands share.

A field is a Python argument, a job-file key and, with dashes, a flag. Its description is its help.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from simspark.errors import InputError, did_you_mean, refuse

Marker = TypeVar("Marker")


def flag(option: str) -> str:
    """How messages and the command line spell an option."""
    return {"k": "-k", "features": "--feature"}.get(option, "--" + option.replace("_", "-"))


def as_list(value: object) -> object:
    """Lists may also be written `a,b,c`, or as one bare value."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


@dataclass(frozen=True)
class SideTable:
    """Marks an option that holds a second table. A command gets it as a Table."""

    several: bool = False  # the option holds a dict of them, by name


def each_table(option: Any, change: Callable[[Any], Any]) -> Any:
    """Change an option's one table, or each of its several."""
    return {name: change(one) for name, one in option.items()} if isinstance(option, dict) else change(option)


def all_tables(options: Iterable[Any]) -> list[Any]:
    return [one for option in options for one in (option.values() if isinstance(option, dict) else [option])]


@dataclass(frozen=True)
class EarlierOutput:
    """Marks an option that names an earlier OUTPUT; in Python it may be the model object itself."""

    first_night: str = ""  # what happens without it, if a job may do without its own earlier output
    or_history: bool = False  # where a job names none, the command gets the History of its output


@dataclass(frozen=True)
class Gate:
    """Marks an option that is a limit on one of the manifest's figures."""

    figure: str
    finding: str  # the figure in words, as a format string
    is_floor: bool = False
    compares: bool = False  # needs the previous output
    unit: str = ""  # written after the limit
    in_function: bool = False  # the command compares while it computes, and not when its output is reviewed


@dataclass(frozen=True)
class Wanted:
    """The columns that a job names, by the way a text file's cells are to be read."""

    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    times: tuple[str, ...] = ()
    inferred: tuple[str, ...] = ()
    infer_others: bool = False
    ids: tuple[str, ...] = ()  # those of `text` that identify, and are checked for a spreadsheet's damage
    carry_others: bool = False  # they are written out again, so any that is not measured keeps its spelling
    query: str = ""  # --sql, which may make the named columns from those that it mentions

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.text + self.numbers + self.times + self.inferred))


def named(*columns: str | None) -> tuple[str, ...]:
    return tuple(column for column in columns if column is not None)


if TYPE_CHECKING:
    from simspark.spark.table import Table

    # What a command finds in such an option. Its caller may give a path, or a table of any kind.
    SecondTable: TypeAlias = Table
    OptionalTable: TypeAlias = Table | None
else:
    SecondTable = OptionalTable = Annotated[Any, SideTable()]

Share = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31, description="Seed of everything random.")]
Where = Annotated[str | None, Field(description="Use only the rows that pass this SQL condition.")]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)
    topic: ClassVar[str] = "More options"  # the heading in --help of the fields that this class declares

    def mistakes(self) -> Iterator[str]:
        """What is wrong between options. An override starts with `yield from super().mistakes()`."""
        yield from ()

    def wanted(self, table: str = "input") -> Wanted:
        """The columns needed from the input, or from the SideTable option of that name."""
        return Wanted()

    def given(self, option: str) -> bool:
        """Whether the user set the option, as opposed to leaving its default."""
        return option in self.model_fields_set and getattr(self, option) is not None

    def given_values(self) -> dict[str, Any]:
        return {option: getattr(self, option) for option in type(self).model_fields if self.given(option)}

    @property
    def uses_time(self) -> bool:
        """Whether the command reads the column `time` under these options."""
        return False

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Check the values, and report all mistakes in one InputError."""
        try:
            options = cls.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            raise InputError("\n".join(cls._explain(problem) for problem in error.errors())) from None
        refuse(options.mistakes())
        return options

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        option, *inner = problem["loc"]
        if problem["type"] == "extra_forbidden" and not inner:
            return f"Unknown option {option!r}.{did_you_mean(option, cls.model_fields)}"
        place = " ".join([flag(option), *(part for part in inner if isinstance(part, str))])
        if problem["type"] == "missing":
            return f"{place} is required. {cls.model_fields[option].description or ''}".rstrip()
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return f"{place} is {problem['input']!r}: {reason}."


def marked(model: type[Options], marker: type[Marker]) -> dict[str, Marker]:
    """The options that carry a marker, such as SideTable, each with its own."""
    fields = model.model_fields.items()
    return {name: each for name, field in fields for each in field.metadata if isinstance(each, marker)}


class CommonOptions(Options):
    """What every command takes, through every door."""

    where: Where = None
    sql: str | None = Field(
        None, description="Read this query's rows: SELECT ... FROM input, which is INPUT after --where."
    )


class SeededOptions(CommonOptions):
    seed: Seed = 0
