"""From a result to a published output: write it aside, review it, judge the gates, and commit."""

import datetime
import json
import logging
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pyspark.sql import DataFrame

from simspark.command.history import History
from simspark.command.result import Computed, Result, Review, Staged
from simspark.errors import GateError, InputError
from simspark.jobs.accounting import check_rows
from simspark.jobs.dates import JobContext
from simspark.jobs.freshness import age_in_days, warn_if_unchanged
from simspark.jobs.gates import judge, waived
from simspark.jobs.interrupts import stop_if_interrupted
from simspark.jobs.options import PublishOptions
from simspark.jobs.previous import Previous, damage_behind, do_without, find_previous
from simspark.jobs.registry import COMMANDS
from simspark.jobs.usual import Tonight, find_history, history_of
from simspark.logs import recorded_warnings, redacted
from simspark.spark.failures import failures_explained
from simspark.spark.writing import as_frame
from simspark.storage.fs.locations import locate
from simspark.storage.outputs import HISTORY_FILE, REPORT_FILE, Manifest, StoredOutput
from simspark.storage.read.fingerprints import content_fingerprint
from simspark.storage.write.opening import open_sink
from simspark.storage.write.ownership import keep_newest
from simspark.storage.write.sink import Sink
from simspark.version import __version__

log = logging.getLogger(__name__)

_CHANGES_TOLD = 3


@dataclass(frozen=True)
class Published:
    state: Literal["published", "held", "planned"]
    manifest: Manifest
    printed: str  # for standard output
    stored: StoredOutput | None = None  # None for a catalog table without side files
    rows: int = 0  # in all its tables
    report: str | None = None  # its path

    @property
    def output(self) -> str:
        return self.manifest["output"]


@dataclass(frozen=True)
class Publication:
    context: JobContext
    kind: str
    options: PublishOptions
    sink: Sink
    previous: Previous
    history: History
    warnings: list[str]
    started: float
    timings: dict[str, float] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.context.dated(self.options.output)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.timings[step] = round(time.perf_counter() - started, 3)

    def publish(self, result: Result, origin: Manifest) -> Published:
        """`origin` is the manifest's account of the input and the options."""
        computed, figures = result._computed, self._age(result)
        key_of = COMMANDS[self.kind].key_of
        with self.timed("write"):
            written = {
                name: self.sink.write(
                    name, table, computed.rows.get(name, 0), key_of(as_frame(table).columns)
                )
                for name, table in sorted(computed.tables.items())
            }
        rows = {name: each.rows for name, each in written.items()}
        check_rows(result, rows)
        manifest = self._manifest(
            computed, {**origin, "input_fingerprint": content_fingerprint(result._call.input)}
        )
        warn_if_unchanged(manifest, self.previous.manifest)
        with self.timed("review"):
            review = self._review(computed, lambda: written[""].table, manifest)
        manifest["figures"] = {**review.figures, **figures}
        failed, files = self._judge(manifest, review, result.warnings)
        self.timings["total"] = round(time.perf_counter() - self.started, 3)

        stop_if_interrupted()
        stored = self.sink.hold(files, manifest) if failed else self.sink.commit(files, manifest)
        published = Published(
            "held" if failed else "published",
            stored.manifest if stored else manifest,
            review.printed or computed.headline,
            stored,
            sum(rows.values()),
            str(stored.location / REPORT_FILE) if stored and review.report else None,
        )
        if failed and stored:
            others = [f"Also: {change}." for change in manifest["changes"] if change not in "".join(failed)]
            fate = [
                f"Nothing is published to {self.output}. The new output is kept in {stored.path}",
                *([f"Its report is {published.report}"] if published.report else []),
                f"If it is right, publish it with: {self._approval}",
            ]
            error = GateError("\n".join([*failed, *others[:_CHANGES_TOLD], *fate]))
            error._held = published
            raise error
        for verdict in manifest["gates"]:
            log.info("%s", verdict["finding"])
        log.info("Published %s in %.1f s.", self.output, time.perf_counter() - self.started)
        return published

    def _age(self, result: Result) -> dict[str, float]:
        if not (self.options.max_age and self.options.time):
            return {}
        return {"age_days": age_in_days(result._call.input, self.options.time, self.context.date)}

    def _judge(
        self, manifest: dict[str, Any], review: Review, warnings: list[str]
    ) -> tuple[list[str], dict[str, bytes]]:
        """Completes the manifest. Returns the findings of the gates that failed, and the side files."""
        previous = self.previous.manifest
        baseline = history_of(previous, self.context.date) if self.options.previous else self.history
        tonight = Tonight(manifest, review, baseline)
        manifest["figures"] |= tonight.figures
        if jump := tonight.jump_in_duplicates:
            log.warning("Rows may have been loaded twice: %s.", jump)
        verdicts = judge(
            self.options, manifest["figures"], tonight.findings, previous["date"] if previous else ""
        )
        if not all(verdict.passed for verdict in verdicts) and (approved := self._approved_twin(manifest)):
            verdicts, manifest["approved"] = waived(verdicts, approved["gates"]), approved["approved"]
            if not all(verdict.passed for verdict in verdicts):
                del manifest["approved"]
        manifest["gates"] = [asdict(verdict) for verdict in verdicts]
        manifest["changes"] = tonight.changes
        manifest["warnings"] = list(dict.fromkeys([*self.warnings, *warnings]))
        failed = [verdict.finding for verdict in verdicts if not verdict.passed]
        history = tonight.added_to(
            self.history, "held" if failed else "approved" if "approved" in manifest else "published"
        )
        files = {**review.files, HISTORY_FILE: history.encoded()}
        if review.report:
            for_report = {"charts": tonight.charts(history), "approval": self._approval}
            files[REPORT_FILE] = review.report(manifest | for_report)
        return failed, files

    def _approved_twin(self, manifest: Manifest) -> Manifest | None:
        """The output in tonight's place, if it is approved and came from the same date and input."""
        if not (self.options.side_folder and manifest["input_fingerprint"]):
            return None
        folder = locate(self.context.spark, self.context.dated(self.options.side_folder))
        earlier = StoredOutput(folder).whole_manifest or {}
        is_twin = all(earlier.get(key) == manifest[key] for key in ("date", "input_fingerprint", "counts"))
        return earlier if is_twin and "approved" in earlier else None

    @property
    def _approval(self) -> str:
        artifacts = (
            ["--artifacts", self.context.dated(self.options.artifacts)] if self.options.artifacts else []
        )
        return redacted(shlex.join(["simspark", "approve", self.output, *artifacts]))

    def _review(self, computed: Computed, table: Callable[[], DataFrame], manifest: Manifest) -> Review:
        if (earlier := self.previous.output) is None:
            return computed.review(Staged(table, manifest, None))
        try:
            return computed.review(Staged(table, manifest, lambda: earlier.tables(self.context.spark)[""]))
        except Exception as error:
            # Damage inside a file shows only when it is read. A fault of tonight's own is raised again here.
            stop_if_interrupted()
            review = computed.review(Staged(table, manifest, None))
            do_without(damage_behind(error, earlier), self.options, has_manifest=True)
            return review

    def _manifest(self, computed: Computed, origin: Manifest) -> dict[str, Any]:
        return {
            "versions": {"simspark": __version__, "spark": self.context.spark.version},
            "kind": self.kind,
            "date": self.context.date.isoformat(),
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            **json.loads(redacted(json.dumps(origin))),
            "output": self.output,
            "headline": computed.headline,
            "counts": dict(computed.counts),
            **computed.details,
            "timings": self.timings,
        }


@contextmanager
def publication(
    context: JobContext, kind: str, options: PublishOptions, inputs: Iterable[str]
) -> Iterator[Publication]:
    """Refuses a bad destination before the work. `inputs` are the paths and tables that must survive."""
    started = time.perf_counter()
    main_table = COMMANDS[kind].main_table
    places = {
        name: context.dated(getattr(options, name)) for name in filter(options.given, ("output", "artifacts"))
    }
    with (
        recorded_warnings() as warnings,
        open_sink(context.spark, options.model_copy(update=places), kind, inputs, main_table).stage() as sink,
        failures_explained(),
    ):
        previous, history = (
            find_previous(context, kind, options),
            find_history(context, kind, options.side_folder),
        )
        yield Publication(context, kind, options, sink, previous, history, warnings, started)
    if options.keep:
        _remove_old_dates(context, options.output, options.keep)


def _remove_old_dates(context: JobContext, template: str, keep: int) -> None:
    try:
        for path in keep_newest(context.spark, template, keep, spare=context.dated(template)):
            log.info("Removed %s, since --keep is %d.", path, keep)
    except (InputError, OSError) as error:  # tonight's output is published all the same
        log.warning("--keep could not remove an old output: %s", error)
