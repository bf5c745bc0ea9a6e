"""What `evaluate` prints and reports: the table of settings, and the job that runs the best one."""

from collections.abc import Mapping
from typing import Any

from simspark.evaluate.options import EvaluateOptions
from simspark.features.definition import toml_value
from simspark.options.describing import as_flags
from simspark.reports.page import render
from simspark.search.measures import MEASURES
from simspark.search.options import SearchOptions
from simspark.storage.read.options import ReadOptions

Rows = list[dict[str, Any]]


def printed(rows: Rows, options: EvaluateOptions, winner: SearchOptions, manifest: Mapping[str, Any]) -> str:
    best = rows[0]["measure"]
    verdict = "The best by NDCG" if best in MEASURES else f"None beats `{best}`. The best"
    return "\n".join([*_table(rows, options.at), "", f"# {verdict}:", _job(winner, options, manifest)])


def report(
    headline: str, rows: Rows, options: EvaluateOptions, winner: SearchOptions, manifest: Mapping[str, Any]
) -> bytes:
    rows = [row | {"setting": _setting(row)} for row in rows]
    job = _job(winner, options, manifest)
    return render("evaluate/report.html", manifest, headline=headline, rows=rows, options=options, job=job)


def _setting(row: Mapping[str, Any]) -> dict[str, Any]:
    """Without the values that change nothing."""
    names = ("measure", "weighting", "shrinkage", "penalty", "k")
    return {name: row[name] for name in names if row[name] not in (None, "none", 0)}


def _job(winner: SearchOptions, options: EvaluateOptions, manifest: Mapping[str, Any]) -> str:
    given = manifest["options"]
    # As they were typed: the winner's have tonight's date filled in.
    typed = {name: given[name] for name in (*ReadOptions.model_fields, "where", "sql") if name in given}
    job = {"kind": "neighbors", "input": manifest["input_as_given"], "output": "neighbors/{date}"}
    job |= winner.model_dump(mode="json", exclude_unset=True) | typed
    lines = ["[[job]]", *(f"{key} = {toml_value(value)}" for key, value in job.items())]
    if options.follows_events:  # the figures are those of both commands together
        alike = {
            name: given[name] for name in ("time", "action", "predict", "include_seen") if given.get(name)
        }
        lines.append(f"# Then give recommend {as_flags(alike)}")
    return "\n".join(lines)


def _table(rows: Rows, at: int) -> list[str]:
    numbers, shares = ("shrinkage", "penalty", "k"), ("recall", "hit_rate", "coverage")

    def cells(row: Mapping[str, Any]) -> list[str]:
        return [
            row["measure"],
            row["weighting"] or "",
            *("" if row[name] is None else f"{row[name]:g}" for name in numbers),
            f"{row['ndcg']:.4f}",
            "" if row is rows[0] else f"{row['ndcg_gap_low']:+.4f} to {row['ndcg_gap_high']:+.4f}",
            *(f"{row[name]:.4f}" for name in shares),
        ]

    table = [
        ["measure", "weighting", *numbers, f"ndcg@{at}", "gap to best (95%)", *shares],
        *map(cells, rows),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
