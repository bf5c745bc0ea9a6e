"""What `evaluate` prints: the table of settings, and the job that runs the best one."""

from collections.abc import Mapping
from typing import Any

from simspark.commands.neighbors.options import NeighborsOptions
from simspark.features.definition import toml_value
from simspark.options.reading import ReadOptions

BASELINE = "popular"


def printed(
    rows: list[dict[str, Any]], at: int, winner: NeighborsOptions, manifest: Mapping[str, Any]
) -> str:
    given = manifest["options"]
    # As they were typed: the winner's have tonight's date filled in.
    typed = {name: given[name] for name in (*ReadOptions.model_fields, "where") if name in given}
    job = {"kind": "neighbors", "input": manifest["input_as_given"], "output": "neighbors/{date}"}
    job |= winner.model_dump(mode="json", exclude_unset=True) | typed
    lines = [f"{key} = {toml_value(value)}" for key, value in job.items()]
    verdict = "The best by NDCG" if rows[0]["measure"] != BASELINE else "None beats `popular`. The best"
    return "\n".join([*_table(rows, at), "", f"# {verdict}:", "[[job]]", *lines])


def _table(rows: list[dict[str, Any]], at: int) -> list[str]:
    def cells(row: Mapping[str, Any]) -> list[str]:
        setting = [
            row["measure"],
            row["weighting"] or "",
            *(f"{row[name]:g}" if row["k"] else "" for name in ("shrinkage", "k")),
        ]
        ndcg = f"{row['ndcg']:.4f} ({row['ndcg_low']:.4f}-{row['ndcg_high']:.4f})"
        return [*setting, ndcg, *(f"{row[name]:.4f}" for name in ("recall", "hit_rate", "coverage"))]

    table = [
        ["measure", "weighting", "shrinkage", "k", f"ndcg@{at} (95%)", "recall", "hit_rate", "coverage"],
        *map(cells, rows),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
