"""What drift knows of a night's input, and the typical one of several nights."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simspark.command.history import middle
from simspark.names import LEAST_ROWS_SHOWN, folded
from simspark.numerics.columns import ColumnSummary, Kind
from simspark.numerics.sketches import Quantiles
from simspark.stats.groups import Groups

_SHARES = (np.arange(100) + 0.5) / 100
_CATEGORIES_KEPT = 100
_GROUPS_KEPT, _MEDIANS_KEPT = 1000, 2000
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}")


def is_time(type: str | None) -> bool:
    return (type or "").startswith(("date", "timestamp"))


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    kind: Kind
    type: str | None  # Spark's
    count: int
    missing: int
    distinct: int
    is_dated: bool  # text that spells dates
    quantiles: Quantiles = field(default_factory=Quantiles)
    categories: Counter[str] | None = None
    undercount: float = 0  # the most rows that a category may lack

    @classmethod
    def of(cls, column: ColumnSummary, type: str | None) -> "ColumnProfile":
        ends = (
            [*filter(None, column.text_range), *list(column.categories or ())[:20]]
            if column.kind == "text"
            else []
        )
        return cls(
            *(column.name, column.kind, type, column.count, column.missing, column.distinct or 0),
            bool(ends) and all(map(_DATE.match, ends)),
            column.quantiles,
            column.categories if column.kind == "text" and not is_time(type) else None,
            column.undercount,
        )

    @property
    def missing_share(self) -> float:
        return self.missing / (self.count + self.missing)

    @property
    def median(self) -> float:
        return float(self.quantiles.ranked(0.5))

    def in_percentiles(self) -> "ColumnProfile":
        """Numbers as a history keeps them, to four digits of their spread."""
        if not len(self.quantiles.values):
            return self
        values = self.quantiles.ranked(_SHARES)
        steps = np.diff(np.unique(values))
        digits = 3 - math.floor(math.log10(np.median(steps))) if len(steps) else 300
        return replace(
            self, quantiles=_percentiles([round(each, max(digits, 0)) for each in values.tolist()])
        )

    def stored(self) -> dict[str, Any]:
        """With only the commonest texts, and no rare one."""
        ranked = (self.categories or Counter()).most_common()
        kept = [each for each in ranked[:_CATEGORIES_KEPT] if each[1] >= LEAST_ROWS_SHOWN]
        return vars(self) | {
            "quantiles": self.in_percentiles().quantiles.values.tolist(),
            "categories": None if self.categories is None else dict(kept),
            "undercount": self.undercount + sum(rows for _, rows in ranked[len(kept) :][:1]),
        }

    @classmethod
    def typical(cls, nights: Sequence[Mapping[str, Any]], tonight: "ColumnProfile | None") -> "ColumnProfile":
        """From stored nights: the median of each percentile, of each text's share, and of the counts."""
        kind = Counter(night["kind"] for night in nights if night["count"]).most_common(1) or [
            (nights[-1]["kind"], 0)
        ]
        alike = [night for night in nights if night["kind"] == kind[0][0] and night["count"]] or nights
        rows = np.array([night["count"] + night["missing"] for night in nights])
        share = middle([night["missing"] for night in nights] / rows, tonight.missing_share if tonight else 0)
        missing = round(share * (total := int(np.median(rows))))
        count, distinct = total - missing, int(np.median([night["distinct"] for night in alike]))
        found = cls(
            alike[-1]["name"], kind[0][0], alike[-1]["type"], count, missing, distinct, alike[-1]["is_dated"]
        )
        if not (count and tonight and tonight.count and tonight.kind == found.kind):
            return found
        if found.kind == "number":
            values = middle([night["quantiles"] for night in alike], tonight.quantiles.values)
            return replace(found, quantiles=_percentiles(values))
        if tonight.categories is None or any(night["categories"] is None for night in alike):
            return found
        names = sorted({name for night in alike for name in night["categories"]})
        shares = [[night["categories"].get(name, 0) / night["count"] for name in names] for night in alike]
        usual = count * middle(shares, [tonight.categories[name] / tonight.count for name in names])
        undercount = count * max(night["undercount"] / night["count"] for night in alike)
        # Where most values are new each night, the medians leave most rows unaccounted for.
        undercount = undercount or float(usual.sum() < count / 2)
        return replace(
            found, categories=+Counter(dict(zip(names, usual.tolist(), strict=True))), undercount=undercount
        )


def _percentiles(values: Sequence[float] | np.ndarray) -> Quantiles:
    return Quantiles(np.array(values, float), np.ones(len(values)))


def stored_groups(groups: Groups, by: str, columns: Sequence[str], measured: Sequence[str]) -> dict[str, Any]:
    """The rows of the largest groups, and their medians in the `measured` columns. No name is rare."""
    names, medians = groups.names.to_pylist(), groups.medians
    largest = np.argsort(-groups.rows, kind="stable")[:_GROUPS_KEPT].tolist()
    largest = [at for at in largest if names[at] is not None and groups.rows[at] >= LEAST_ROWS_SHOWN]
    with_medians = largest[: _MEDIANS_KEPT // max(len(measured), 1)]
    return {
        "by": folded(by),
        "total": int(groups.rows.sum()),
        "rows": {names[at]: int(groups.rows[at]) for at in largest},
        "medians": {
            folded(column): [
                None if math.isnan(median) else float(f"{median:.9g}")
                for median in medians[with_medians, columns.index(column)].tolist()
            ]
            for column in measured
        },
    }
