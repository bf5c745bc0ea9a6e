"""Tonight against what is usual: finding an output's history, comparing with it, and adding to it."""

import datetime
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simspark.command.history import History, Night, State
from simspark.command.result import Review, Trend
from simspark.errors import DamagedError, InputError
from simspark.jobs.accounting import usable_rows
from simspark.jobs.dates import JobContext
from simspark.jobs.previous import is_comparable
from simspark.reports.nights import NightChart, Point
from simspark.storage.fs.locations import locate
from simspark.storage.outputs import HISTORY_FILE, Manifest, StoredOutput, days_found, open_output
from simspark.storage.write.ownership import held_folder

log = logging.getLogger(__name__)

_SHARES = {
    "duplicate_share": "duplicate rows",
    "coverage": "coverage",
    "churn": "neighbours changed",
    "outlier_share": "rows flagged",
}
_NOTABLE_CHANGE = 0.3  # of the rows
_LEAST_JUMP = 0.05  # of the share of duplicates, beyond half as many again as usual
_MOST_TRENDS = 6


def find_history(context: JobContext, kind: str, folder: str | None) -> History:
    """From the newest output before tonight's, published or held. One without a history is its only night."""
    for stored, is_held in _earlier_outputs(context, folder) if folder else ():
        manifest = None
        with suppress(InputError):  # another program's
            manifest = stored.whole_manifest
        if not (manifest and is_comparable(manifest) and manifest["kind"] == kind):
            continue
        if HISTORY_FILE in manifest.get("side_files", ()):
            try:
                return History.decoded(stored.read_bytes(HISTORY_FILE), context.date)
            except DamagedError:
                log.warning(
                    "The history %s is damaged, and its nights are lost.", stored.location / HISTORY_FILE
                )
        if not is_held:
            return history_of(manifest, context.date)
    return History(context.date)


def _earlier_outputs(context: JobContext, folder: str) -> Iterator[tuple[StoredOutput, bool]]:
    """The newest first, each with whether it is held."""
    is_dated = "{date}" in folder
    days = days_found(context.spark, folder, "{date}") if is_dated else [""]
    for path in (folder.replace("{date}", day) for day in days if day < context.date.isoformat()):
        with suppress(InputError):
            published = open_output(context.spark, path)
            if is_dated or published.exists:  # whoever removes an output means to start afresh
                yield StoredOutput(held_folder(locate(context.spark, path))), True
            yield published, False


def history_of(manifest: Manifest | None, date: datetime.date) -> History:
    """With that output as its one night."""
    return History(date, [_night(manifest)] if manifest else [])


def _night(manifest: Manifest) -> Night:
    counts, figures = manifest["counts"], manifest.get("figures", {})
    own = {name: figures[name] for name in _SHARES if figures.get(name) is not None}
    if (merged := counts.get("repeats_merged", counts.get("events_merged"))) is not None:
        own["duplicate_share"] = merged / max(usable_rows(counts), 1)
    return Night(
        datetime.date.fromisoformat(manifest["date"]), "published", {"rows": usable_rows(counts), **own}
    )


@dataclass(frozen=True)
class Tonight:
    manifest: Manifest  # with the review's figures
    review: Review
    baseline: History  # the output's own, or that of --previous

    @cached_property
    def night(self) -> Night:
        return replace(_night(self.manifest), profile=self.review.profile)

    @cached_property
    def _usual_rows(self) -> tuple[float, str] | None:
        return self.baseline.usual_rows(int(self.night.rows))

    @property
    def figures(self) -> dict[str, float]:
        if not self._usual_rows:
            return {}
        rows, usual = self.night.figures["rows"], self._usual_rows[0]
        return {"input_drop": max(0, usual - rows) / usual, "input_growth": max(0, rows - usual) / usual}

    @property
    def findings(self) -> dict[str, str]:
        """Figures in words, for their gates."""
        return {**self.review.findings, **dict.fromkeys(self.figures, self._rows_in_words)}

    @property
    def _rows_in_words(self) -> str:
        usual, name = self._usual_rows or (1, "")
        rows = self.night.figures["rows"]
        return f"usable rows {usual:,.0f} → {rows:,.0f} ({rows / usual - 1:+.1%}), compared with {name}"

    @property
    def jump_in_duplicates(self) -> str | None:
        share, baselines = self.night.figures.get("duplicate_share", 0), self.baseline.baselines
        known = [[night.figures.get("duplicate_share") for night in each.nights] for each in baselines]
        usual = [float(np.median(shares)) for each in known if (shares := [x for x in each if x is not None])]
        if not usual or share < 1.5 * max(usual) + _LEAST_JUMP:
            return None
        return f"duplicate rows {usual[0]:.1%} → {share:.1%}, compared with {baselines[0].name}"

    @property
    def changes(self) -> list[str]:
        """What is not as usual, whether or not a gate looks at it."""
        of_rows = self._rows_in_words if max(self.figures.values(), default=0) > _NOTABLE_CHANGE else None
        return [*filter(None, (of_rows, self.jump_in_duplicates)), *self.review.changes]

    def added_to(self, history: History, state: State) -> History:
        figures = {**self.night.figures, **({"usual_rows": self._usual_rows[0]} if self._usual_rows else {})}
        return history.with_night(replace(self.night, state=state, figures=figures))

    def charts(self, history: History) -> list[NightChart]:
        """The history has tonight in it."""
        nights = [night for night in history.nights if night.date <= history.date]

        def chart(trend: Trend, part: str, expected: str = "") -> NightChart:
            points: dict[int, Point] = {}
            for at, night in enumerate(nights):
                with suppress(LookupError):
                    value = trend.read(getattr(night, part))
                    points[at] = Point(night.date, value, night.state == "held", night.figures.get(expected))
            return NightChart(
                trend.title, [*points.values()] if len(nights) - 1 in points else [], trend.is_share
            )

        def reader(name: str) -> Trend:
            def read(figures: Mapping[str, float]) -> float:
                return figures[name]

            return Trend(_SHARES.get(name, "usable rows"), read, name in _SHARES)

        found = [chart(trend, "profile") for trend in self.review.trends[:_MOST_TRENDS]]
        found += [
            chart(reader("rows"), "figures", "usual_rows"),
            *(chart(reader(name), "figures") for name in _SHARES),
        ]
        return [each for each in found if len(each.points) > 1 and any(point.value for point in each.points)]
