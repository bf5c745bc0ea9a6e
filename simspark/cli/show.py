"""`simspark show`: part of any output on the terminal."""

import sys
from typing import Any

import click

from simspark.cli.terminal import print_table
from simspark.errors import InputError
from simspark.lake.lookup import Row, Titles, first_rows, largest_rows, rows_where
from simspark.lake.outputs import MANIFEST, StoredOutput, open_output
from simspark.lake.stores import ARROW_SCHEMES
from simspark.names import folded

View = tuple[str, list[Row]]  # a heading, and the rows under it

_SUMMARY = ("column", "type", "count", "missing", "mean", "std", "min", "max")
_LISTED = 3  # other titles that match


def show_output(path: str, id: str | None, most: int) -> None:
    stored = open_output(_spark_for(path), path)
    if not stored.exists:
        inner = [child.name for child in stored.location.children() if (child / MANIFEST).exists()]
        hint = f"Did you mean {path.rstrip('/')}/{inner[-1]}?" if inner else "Name a job's OUTPUT folder."
        raise InputError(f"{path} is not a simspark output: it has no {MANIFEST}. {hint}")
    if damage := stored.damage():
        raise InputError(f"{damage} Run the job that writes {path} again.")
    manifest = stored.manifest
    if any("catalog" in table for table in manifest["tables"].values()):
        raise InputError(f"The rows of {path} are in {manifest['output']}, which takes Spark to read.")
    views = {
        "neighbors": _neighbors,
        "blend": _neighbors,
        "recommend": _recommended,
        "outliers": _outliers,
        "stats": _stats,
    }
    title, rows = views.get(manifest["kind"], _plain)(stored, id, most)
    rows = rows[:most]
    header = list(rows[0]) if rows else []
    print_table(header, [[row[name] for name in header] for row in rows], title)


def _spark_for(path: str) -> Any:
    """Only HDFS and the stores that Arrow lacks take Spark, and the seconds that it needs to start."""
    if "://" not in path or path.partition("://")[0] in ("file", *ARROW_SCHEMES):
        return None
    from simspark.spark.session import current_session

    return current_session()


def _neighbors(stored: StoredOutput, id: str | None, most: int) -> View:
    titles = Titles(stored)
    if id is None:
        rows = sorted(
            _pairs(first_rows(stored.files(), most)), key=lambda row: (row["id"], row.get("rank", 0))
        )
        return "", _titled(rows, ["id", "neighbor"], titles)
    rows = _pairs(rows_where(stored.files(), "id", id))
    if not rows and not titles.of([id]) and (matches := titles.containing(id)):
        id, *others = matches
        rows = _pairs(rows_where(stored.files(), "id", id))
        if others:
            listed = "; ".join(f"{matches[other]!r} ({other})" for other in others[:_LISTED])
            click.echo(f"Other matches ({len(others)}): {listed}", err=True)
    name = f"{title} ({id})" if (title := titles.of([id]).get(id)) else id
    if not rows:
        raise InputError(
            f"{name!r} has no neighbours in {stored.path}. `simspark show OUTPUT` lists some ids."
        )
    rows.sort(key=lambda row: (str(row.get("group")), row.get("rank", 0)))
    first = ["rank"] if "rank" in rows[0] else []
    rows = [{key: row[key] for key in (*first, *row) if key != "id"} for row in rows[:most]]
    return f"Neighbours of {name}", _titled(rows, ["neighbor"], titles)


def _recommended(stored: StoredOutput, id: str | None, most: int) -> View:
    rows, titles = _plain(stored, id, most)[1][:most], Titles(stored)
    reasons = [reason for row in rows for reason in row["reasons"]]
    names = titles.of([reason["id"] for reason in reasons])
    for reason in reasons:
        reason["id"] = names.get(str(reason["id"]), reason["id"])
    return "", _titled(rows, ["id"], titles)


def _pairs(rows: list[Row]) -> list[Row]:
    """`blend --layout lists` keeps an item's pairs in an array."""
    return [{"id": row["id"], **pair} for row in rows for pair in row.get("neighbors", [row])]


def _titled(rows: list[Row], columns: list[str], titles: Titles) -> list[Row]:
    """Each id column followed by its titles."""
    names = titles.of([row[column] for row in rows for column in columns])
    titled = []
    for row in rows:
        cells: Row = {}
        for column, cell in row.items():
            cells[column] = cell
            if names and column in columns:
                cells["title" if len(columns) == 1 else f"{column} title"] = names.get(str(cell))
        titled.append(cells)
    return titled


def _outliers(stored: StoredOutput, id: str | None, most: int) -> View:
    present = next(iter(first_rows(stored.files(), 1)), {})
    if not present:
        return "No row is flagged.", []
    own = {folded(name): name for name in present}
    named = [folded(stored.manifest["options"].get(option, "")) for option in ("id", "group")]
    key, group = (own.get(f"input_{name}", own.get(name)) for name in named)
    if id is None:
        title, rows = "The oddest rows", largest_rows(stored.files(), "distance", most)
    elif key is None:
        raise InputError(f"{stored.path} was written without --id, so no row is named {id!r}. Leave ID out.")
    else:
        title, rows = "", _required(rows_where(stored.files(), key, id), key, id, stored)
    status = own.get("simspark_outlier_status", own.get("outlier_status"))
    p_value = "p_value" if any(row["p_value"] is not None for row in rows) else None
    columns = [key or next(iter(present)), group, "distance", p_value, "is_outlier", status, "reasons"]
    return title, [{column: row[column] for column in columns if column} for row in rows]


def _stats(stored: StoredOutput, id: str | None, most: int) -> View:
    if id is None:
        rows = first_rows(stored.files("columns"), most + 1)
        title = f"The first {most} columns (--rows shows more)" if len(rows) > most else ""
        drifts = (
            rows_where(stored.files("drift"), "drifted", "true")
            if "drift" in stored.manifest["tables"]
            else []
        )
        if drifts:
            click.echo(f"Drifted since the previous output: {[row['column'] for row in drifts]}", err=True)
        return title, [{name: row[name] for name in _SUMMARY} for row in rows]
    columns = first_rows(stored.files("columns"), sys.maxsize)
    alike = [row for row in columns if folded(row["column"]) == folded(id)]
    summary = _required(alike, "column", id, stored)[0]
    id = summary["column"]
    print_table(["statistic", id], [[name, cell] for name, cell in summary.items()][1:])
    pairs = (
        rows_where(stored.files("covariance"), "column_a", id)
        if "covariance" in stored.manifest["tables"]
        else []
    )
    pairs = sorted(
        (row for row in pairs if row["column_b"] != id), key=lambda row: -abs(row["correlation"] or 0)
    )
    return "Strongest correlations" if pairs else "", pairs


def _plain(stored: StoredOutput, id: str | None, most: int) -> View:
    """The first column names the rows: an item, a user or a measure."""
    rows = first_rows(stored.files(), most)
    if id is not None and rows:
        key = next(iter(rows[0]))
        rows = sorted(
            _required(rows_where(stored.files(), key, id), key, id, stored),
            key=lambda row: row.get("rank", 0),
        )
    return "", rows


def _required(rows: list[Row], column: str, id: str, stored: StoredOutput) -> list[Row]:
    if not rows:
        raise InputError(
            f"No row of {stored.path} has the {column} {id!r}. `simspark show OUTPUT` lists some."
        )
    return rows
