"""From a result to a published output: write it aside, review it, judge the gates, and commit."""

import datetime
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from simspark import __version__
from simspark.commands.product import Previous, Product, Result, Staged
from simspark.errors import GateError
from simspark.lake.gates import input_figures, judge
from simspark.lake.inputs import bad_files_explained
from simspark.lake.outputs import REPORT_FILE, StoredOutput
from simspark.lake.sinks import Stage, open_sink
from simspark.logs import recorded_warnings
from simspark.options.job import PublishOptions
from simspark.runner.accounting import check_rows
from simspark.runner.night import Night
from simspark.spark.failures import input_errors_unwrapped

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Published:
    output: str
    manifest: Mapping[str, Any]
    printed: str  # for standard output
    stored: StoredOutput | None = None  # None for a catalog table without side files


@dataclass(frozen=True)
class Publication:
    night: Night
    kind: str
    options: PublishOptions  # with its dates filled in
    stage: Stage
    previous: StoredOutput | None
    warnings: list[str]
    started: float
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.timings[step] = round(time.perf_counter() - started, 3)

    def publish(self, result: Result, origin: Mapping[str, Any]) -> Published:
        """`origin` is the manifest's account of the input and the options."""
        product, output = result._product, self.options.output
        with self.timed("write"):
            written = {name: self.stage.write(name, df) for name, df in sorted(product.tables.items())}
        check_rows(result, {name: each.rows for name, each in written.items()})
        manifest = self._manifest(product, origin)
        with self.timed("review"):
            tables = {name: each.table for name, each in written.items()}
            review = product.review(Staged(tables, manifest, self._compared()))
        before = self.previous.manifest if self.previous else None
        figures = {**review.figures, **input_figures(product.counts, before)}
        verdicts = judge(self.options, figures)
        manifest |= {
            "figures": figures,
            "gates": [asdict(verdict) for verdict in verdicts],
            "warnings": list(dict.fromkeys([*self.warnings, *result.warnings])),
        }
        files = {**review.files, **({REPORT_FILE: review.report(manifest)} if review.report else {})}
        self.timings["total"] = round(time.perf_counter() - self.started, 3)
        if failed := [verdict for verdict in verdicts if not verdict.passed]:
            held = self.stage.hold(files, manifest)
            fate = f"{output} is unchanged. The new output is kept for inspection in {held.path}"
            raise GateError("\n".join([*map(str, failed), fate]))
        stored = self.stage.commit(files, manifest)
        for verdict in verdicts:
            log.info("%s", verdict)
        log.info("Published %s in %.1f s.", output, time.perf_counter() - self.started)
        return Published(
            output, stored.manifest if stored else manifest, review.printed or product.headline, stored
        )

    def _compared(self) -> Previous | None:
        if self.previous is not None:
            with suppress(AnalysisException):  # its table was dropped
                tables: Mapping[str, DataFrame] = self.previous.tables(self.night.spark)
                return Previous(self.previous.manifest, tables)
        return None

    def _manifest(self, product: Product, origin: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "versions": {"simspark": __version__, "spark": self.night.spark.version},
            "kind": self.kind,
            "date": self.night.date.isoformat(),
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            **origin,
            "output": self.options.output,
            "headline": product.headline,
            "counts": dict(product.counts),
            **product.details,
            "timings": self.timings,
        }


@contextmanager
def publication(
    night: Night, kind: str, options: PublishOptions, inputs: Iterable[str]
) -> Iterator[Publication]:
    """Refuses a bad destination before the work. `inputs` are the paths and tables that must survive."""
    started = time.perf_counter()
    places = {
        name: night.dated(getattr(options, name)) for name in filter(options.given, ("output", "artifacts"))
    }
    dated = options.model_copy(update=places)
    with (
        recorded_warnings() as warnings,
        open_sink(night.spark, dated, kind, inputs).stage() as stage,
        bad_files_explained(),
        input_errors_unwrapped(),
    ):
        yield Publication(night, kind, dated, stage, night.previous(kind, options), warnings, started)
