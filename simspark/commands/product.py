"""What a command returns: a result for its caller, and behind it a product for publishing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, cast

from pyspark.sql import DataFrame

from simspark.lake.outputs import Manifest
from simspark.options.base import Options


@dataclass(frozen=True)
class Staged:
    """An output that is written aside, but not yet committed."""

    tables: Mapping[str, DataFrame]
    manifest: Manifest
    previous: Mapping[str, DataFrame] | None  # the tables that tonight's are compared with


@dataclass(frozen=True)
class Review:
    """What a command has to say about its staged output."""

    files: Mapping[str, bytes] = field(default_factory=dict)  # such as "_model/model.json"
    figures: Mapping[str, Any] = field(default_factory=dict)  # the manifest's "figures", which gates read
    report: Callable[[Manifest], bytes] | None = None  # called last, with the gates' verdicts and warnings
    printed: str = ""  # for standard output, in place of the headline


@dataclass(frozen=True)
class Product:
    tables: Mapping[str, DataFrame]  # by subfolder; "" is the output folder itself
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
    input: DataFrame
    options: Options  # as they were given
    opened: Options  # with DataFrames and stored outputs in place of paths
    warnings: list[str]


@dataclass(eq=False, repr=False)
class Result:
    """What every result has. `simspark.publish` stores it with its report and model."""

    _product: Product
    _call: Call = field(init=False)

    @property
    def counts(self) -> dict[str, int]:
        """The input's rows, those left out or merged, and what came of them, as in the manifest."""
        return self._product.counts

    @property
    def plan(self) -> dict[str, Any] | None:
        """How the work was divided into blocks and tasks, for a command that plans it."""
        return self._product.details.get("plan")

    @property
    def choice(self) -> dict[str, Any] | None:
        """What measure="auto" chose and why, with its rivals, as in the manifest."""
        return self._product.details.get("choice")

    @property
    def recall(self) -> dict[str, Any] | None:
        """With recall=, whether the table is exact and the recall that was measured, as in the manifest."""
        return self._product.details.get("recall")

    @property
    def warnings(self) -> list[str]:
        return self._call.warnings

    def __repr__(self) -> str:
        return f"<simspark.{self._call.kind}: {self._product.headline}>"

    def _repr_html_(self) -> str:
        from simspark.reports.notebook import result_html

        return result_html(
            self._product.headline, self._product.tables, self.counts, self.plan, self.warnings
        )


def as_dataframe(product: Product) -> Result:
    """The product's one table, which stays a DataFrame and becomes a Result too."""
    table: Any = product.tables[""].select("*")
    table.__class__ = _result_class(table.__class__)
    table._product = product
    return cast(Result, table)


@cache
def _result_class(frame_class: type) -> type:
    # Classic Spark and Connect have a DataFrame class each, and the module tells which it is.
    own = {"__module__": frame_class.__module__, "__repr__": frame_class.__repr__}
    return type(frame_class.__name__, (Result, frame_class), own)
