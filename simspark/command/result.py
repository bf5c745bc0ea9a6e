"""What a command returns: a result for its caller, and behind it all that publishing needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from simspark.options.base import Options
from simspark.spark.private import as_subclass
from simspark.spark.table import Table
from simspark.spark.writing import OutputTable, as_frame
from simspark.storage.outputs import Manifest


@dataclass(frozen=True)
class Staged:
    """An output that is written aside, but not yet committed."""

    table: Callable[[], DataFrame]  # read back, for an output that has just one
    manifest: Manifest
    previous: Callable[[], DataFrame] | None  # the one that tonight's is compared with


@dataclass(frozen=True)
class Trend:
    """A figure that is followed from night to night."""

    title: str
    read: Callable[[Any], float]  # from a night's profile; LookupError if that lacks it
    is_share: bool = False


@dataclass(frozen=True)
class Review:
    """What a command has to say about its staged output."""

    files: Mapping[str, bytes] = field(default_factory=dict)  # such as "_model/model.json"
    figures: Mapping[str, Any] = field(default_factory=dict)  # the manifest's "figures", which gates read
    report: Callable[[Manifest], bytes] | None = None  # called last, with the gates' verdicts and warnings
    printed: str = ""  # for standard output, in place of the headline
    findings: Mapping[str, str] = field(default_factory=dict)  # figures in words, for their gates
    changes: Sequence[str] = ()  # what is not as usual, in the data's own units
    profile: Mapping[str, Any] = field(default_factory=dict)  # for tonight's entry in the history
    trends: Sequence[Trend] = ()  # for the report to chart


@dataclass(frozen=True)
class Computed:
    tables: Mapping[str, OutputTable]  # by subfolder; "" is the output folder itself
    counts: dict[str, int]  # always with "input_rows"
    headline: str  # the outcome in one sentence
    rows: Mapping[str, int] = field(default_factory=dict)  # that each table must have once it is written
    details: Mapping[str, Any] = field(default_factory=dict)  # more sections of the manifest, such as "plan"
    review: Callable[[Staged], Review] = lambda staged: Review()
    is_filtered: bool = False  # whether an option other than --where kept rows out of "input_rows"


@dataclass(frozen=True)
class Call:
    """How a result was made."""

    kind: str
    input: Table  # after --where and --sql
    options: Options  # as they were given
    opened: Options  # with Tables and stored outputs in place of paths
    warnings: list[str]


@dataclass(eq=False, repr=False)
class Result:
    """What every result has. `simspark.publish` stores it with its report and model."""

    _computed: Computed
    _call: Call = field(init=False)

    @property
    def counts(self) -> dict[str, int]:
        """The input's rows, those left out or merged, and what came of them, as in the manifest."""
        return self._computed.counts

    @property
    def plan(self) -> dict[str, Any] | None:
        """How the work was divided into blocks and tasks, for a command that plans it."""
        return self._computed.details.get("plan")

    @property
    def warnings(self) -> list[str]:
        return self._call.warnings

    def __repr__(self) -> str:
        return f"<simspark.{self._call.kind}: {self._computed.headline}>"

    def _repr_html_(self) -> str:
        from simspark.reports.notebook import result_html

        tables = {name: as_frame(table) for name, table in self._computed.tables.items()}
        return result_html(self._computed.headline, tables, self.counts, self.plan, self.warnings)


def as_dataframe(computed: Computed, kind: type[Result] = Result) -> Result:
    """The one table, as a DataFrame that is a Result too."""
    result = as_subclass(as_frame(computed.tables[""]), kind)
    result._computed = computed
    return result


def dry_run(description: str, forecast: str, plan: Mapping[str, object]) -> Result:
    """A result that has a plan and no table."""
    return Result(Computed({}, {}, f"{description}\n{forecast}", details={"plan": plan}))
