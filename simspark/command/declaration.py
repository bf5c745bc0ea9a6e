"""What a command declares. Nothing here imports Spark, so that help and `show` start at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic.fields import FieldInfo

from simspark.command.views import Show, plain
from simspark.options.base import CommonOptions, Options
from simspark.options.describing import docstring, signature

if TYPE_CHECKING:
    from simspark.command.result import Result


@dataclass(frozen=True)
class Command:
    compute: Callable[[Any, Any], "Result"]  # from a Table and the checked options
    options: type[CommonOptions]
    example: str  # a command line, for --help
    topics: Mapping[str, str] = field(default_factory=dict)  # headings of --help, each with its options
    gates: type[Options] = Options  # the options that only judge the output, and so belong to publishing
    main_table: str = ""  # its subfolder, where the output has several tables
    key: str = ""  # the column that says whose list a row belongs to, or several that may: "id over"
    show: Show = plain  # what `simspark show` prints

    def key_of(self, columns: Sequence[str]) -> str:
        return next((name for name in columns if name in self.key.split()), "")

    @property
    def name(self) -> str:
        return self.compute.__name__

    @property
    def summary(self) -> str:
        return (self.compute.__doc__ or "").partition("\n")[0]

    @property
    def fields(self) -> dict[str, FieldInfo]:
        """The options, with those of the topics first."""
        fields = self.options.model_fields
        return {
            name: fields[name]
            for name in [*" ".join(self.topics.values()).split(), *fields]
            if name in fields
        }

    @cached_property
    def function(self) -> Callable[..., "Result"]:
        """The public function."""

        def function(df: object, **options: object) -> "Result":
            from simspark.command.calling import call_from_python

            return call_from_python(self, df, options)

        function.__name__ = function.__qualname__ = self.name
        function.__module__ = "simspark"
        function.__doc__ = docstring(self.compute.__doc__ or "", self.fields)
        function.__signature__ = signature(function, self.fields)  # type: ignore[attr-defined]
        return function


def command(
    options: type[CommonOptions], **declared: Any
) -> Callable[[Callable[[Any, Any], "Result"]], Command]:
    """Declare a command. The function gives it its name, and its docstring to `help()`."""
    return lambda compute: Command(compute, options, **declared)
