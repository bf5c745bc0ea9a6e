"""The figures of an output's recent nights, and what they make usual for tonight."""

import datetime
import gzip
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import to_json

from simspark.errors import DamagedError
from simspark.storage.outputs import StoredOutput
from simspark.storage.side_files import open_stored

_FORMAT, _FORMAT_VERSION = "history", 1
_NIGHTS_KEPT, _WEEK = 35, 7
_LASTING = 4  # so many of the last seven nights make a change the usual
_NIGHTS_TO_A_FALL = 14  # in a table that grows; a weekly pattern has twice as many falls

State = Literal["published", "held", "approved"]


@dataclass(frozen=True)
class Night:
    date: datetime.date
    state: State
    figures: Mapping[str, float]  # always with the usable "rows"
    profile: Mapping[str, Any] = field(default_factory=dict)  # the command's own, as JSON

    @property
    def rows(self) -> float:
        return max(self.figures["rows"], 1)


@dataclass(frozen=True)
class Baseline:
    name: str  # to follow "compared with"
    nights: Sequence[Night]


def middle(values: ArrayLike, tonight: ArrayLike) -> np.ndarray:
    """The median along the first axis. Between two middle values, tonight has the benefit of the doubt."""
    ordered = np.sort(values, axis=0)
    return np.clip(tonight, ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2])


@dataclass(frozen=True)
class History:
    date: datetime.date  # tonight's
    nights: Sequence[Night] = ()  # oldest first
    output: StoredOutput | None = None  # the published one that tonight's follows

    @cached_property
    def earlier(self) -> list[Night]:
        """A date that is run again is not its own baseline, unless there is no other."""
        before = [night for night in self.nights if night.date < self.date]
        published = [night for night in self.nights if night.state != "held"]
        return before if any(night.state != "held" for night in before) else published or before

    @cached_property
    def recent(self) -> list[Night]:
        """The last seven nights. Those that were held count only once they are most of them."""
        week = self.earlier[-_WEEK:]
        passed = [night for night in week if night.state != "held"]
        return week if len(week) - len(passed) >= _LASTING else passed

    @property
    def baselines(self) -> list[Baseline]:
        """Tonight is ordinary if it is like any one of these."""
        if not self.recent:
            return []
        found = [_baseline(self.recent, "recent nights")]
        if len(weekdays := self._on(self.date)) not in (0, len(self.earlier)):
            found.append(_baseline(weekdays, f"earlier {self.date:%A}s"))
        return found + self._approved

    def usual_rows(self, tonight: int) -> tuple[float, str] | None:
        """The rows to expect, and where that figure comes from."""
        if not self.recent:
            return None
        rows = np.array([night.rows for night in self.earlier])
        if (np.diff(rows) < 0).sum() <= (len(rows) - 1) // _NIGHTS_TO_A_FALL:
            found = [(night.rows, f"the night of {night.date}") for night in self._last_nights]
        else:
            levels = [night.rows / np.median(self._ratios(night.date)) for night in self.recent]
            ratios = self._ratios(self.date)
            ratios += [1] * (len(ratios) == 1)  # one such day may have been odd
            usual = middle(middle(np.outer(levels, ratios), tonight), tonight)
            name = (
                f"a usual {self.date:%A}"
                if len(rows) >= _WEEK
                else _baseline(self.recent, "recent nights").name
            )
            found = [(float(usual), name)]
            for each in self._approved:
                (night,) = each.nights
                found.append(
                    (float(night.rows / np.median(self._ratios(night.date)) * np.median(ratios)), each.name)
                )
        return min(found, key=lambda each: abs(np.log(max(tonight, 1) / each[0])))

    @property
    def _last_nights(self) -> list[Night]:
        """Of a table that grows: last night, and the one before it if the table leapt between them."""
        steps = np.abs(np.diff(np.log([night.rows for night in self.recent])))
        has_leapt = len(steps) and steps[-1] > 0.1 + 3 * np.median(steps[:-1] if len(steps) > 1 else 0)
        return self.recent[-2 if has_leapt else -1 :]

    @property
    def _approved(self) -> list[Baseline]:
        """A change that a person has approved need not wait to become the usual."""
        nights = [night for night in self.earlier[1 - _LASTING :] if night.state == "approved"]
        return [Baseline(f"the approved night of {night.date}", [night]) for night in nights]

    def _on(self, date: datetime.date) -> list[Night]:
        return [night for night in self.earlier if night.date.weekday() == date.weekday()]

    def _ratios(self, date: datetime.date) -> list[float]:
        """The rows of each night on that weekday, over the median of the week around it."""
        rows, ratios = [night.rows for night in self.earlier], []
        for night in self._on(date) if len(rows) >= _WEEK else ():
            start = np.clip(self.earlier.index(night) - _WEEK // 2, 0, len(rows) - _WEEK)
            ratios.append(float(night.rows / np.median(rows[start : start + _WEEK])))
        return ratios or [1]

    def with_night(self, new: Night) -> "History":
        """It takes the place of its date's earlier runs, but a held night never that of a published one."""
        kept = [
            night
            for night in self.nights
            if night.date != new.date or (new.state == "held" and night.state != "held")
        ]
        return replace(self, nights=sorted([*kept[1 - _NIGHTS_KEPT :], new], key=lambda night: night.date))

    def encoded(self) -> bytes:
        stored = {"format": _FORMAT, "format_version": _FORMAT_VERSION, "nights": self.nights}
        return gzip.compress(to_json(stored, inf_nan_mode="null"), 3, mtime=0)

    @classmethod
    def decoded(cls, content: bytes, date: datetime.date) -> "History":
        def build(stored: Any) -> "History":
            nights = [
                Night(
                    datetime.date.fromisoformat(each["date"]), each["state"], each["figures"], each["profile"]
                )
                for each in stored["nights"]
            ]
            return cls(date, nights)

        try:
            text = gzip.decompress(content)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DamagedError(f"The stored history is damaged ({error}).") from None
        return open_stored(text, _FORMAT, _FORMAT_VERSION, build)


def _baseline(nights: Sequence[Night], several: str) -> Baseline:
    return Baseline(
        f"{len(nights)} {several}" if len(nights) > 1 else f"the night of {nights[0].date}", nights
    )
