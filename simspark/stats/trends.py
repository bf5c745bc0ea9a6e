"""Ways to read one figure from each night's stored profile, for the report's charts."""

from simspark.command.result import Trend
from simspark.names import folded
from simspark.stats.group_drift import medians_of, rows_of
from simspark.stats.profiles import ColumnProfile

PERCENTILES = {50: "median", 5: "5th percentile of", 95: "95th percentile of", 99: "99th percentile of"}


def percentile(column: ColumnProfile, rank: int) -> Trend:
    name = folded(column.name)
    return Trend(
        f"{PERCENTILES[rank]} {column.name}", lambda night: night["columns"][name]["quantiles"][rank - 1]
    )


def missing(column: ColumnProfile) -> Trend:
    def read(night: dict) -> float:
        own = night["columns"][folded(column.name)]
        return own["missing"] / (own["missing"] + own["count"])

    return Trend(f"missing {column.name}", read, is_share=True)


def category(column: ColumnProfile, text: str) -> Trend:
    def read(night: dict) -> float:
        own = night["columns"][folded(column.name)]
        return (own["categories"] or {}).get(text, 0) / max(own["count"], 1)

    return Trend(f"{column.name} {text[:40]}", read, is_share=True)


def of_group(by: str, group: str, column: str | None) -> Trend:
    """Its median in a column, or else its rows."""

    def read(night: dict) -> float:
        groups = {(night["groups"] or {}).get("by"): night["groups"]}[folded(by)]
        return medians_of(folded(column), groups)[group] if column else rows_of(group, groups)

    return Trend(f"{f'median {column}' if column else 'rows'} where {by} is {group[:40]}", read)
