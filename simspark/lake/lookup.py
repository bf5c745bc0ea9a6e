"""Finding a few rows in Parquet files, one row group in memory at a time.

No Python value is turned into an Arrow one here: that imports pandas, which doubles the start-up time.
"""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from simspark.lake.locations import Location
from simspark.lake.outputs import TITLES_FILE, StoredOutput

Row = dict[str, Any]


def first_rows(files: list[Location], most: int) -> list[Row]:
    rows: list[Row] = []
    for file, group in _row_groups(files):
        rows += file.read_row_group(group).slice(0, most - len(rows)).to_pylist()
        if len(rows) == most:
            break
    return rows


def rows_where(files: list[Location], column: str, value: str) -> list[Row]:
    """The rows whose cell, written as text, is the value."""
    rows: list[Row] = []
    for file, group in _row_groups(files):
        found = equal_to(file.read_row_group(group, [column])[column], [value])
        if pc.any(found).as_py():
            rows += file.read_row_group(group).filter(found).to_pylist()
    return rows


def largest_rows(files: list[Location], column: str, most: int) -> list[Row]:
    """Largest first, without the rows where the column is null."""
    rows: list[Row] = []
    for file, group in _row_groups(files):
        cells = file.read_row_group(group, [column])[column]
        largest = pc.max(cells).as_py()
        if largest is not None and (len(rows) < most or largest > rows[-1][column]):
            best = file.read_row_group(group).take(pc.top_k_unstable(cells, most)).to_pylist()
            rows += [row for row in best if row[column] is not None]
            rows = sorted(rows, key=lambda row: -row[column])[:most]
    return rows


def equal_to(cells: pa.ChunkedArray, values: list[str]) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells.cast(pa.string()), f"^({'|'.join(map(re.escape, values))})$")


class Titles:
    """The names of a neighbour table's items, where the job was given them."""

    def __init__(self, output: StoredOutput) -> None:
        self._table = (
            pa.ipc.open_file(output.read_bytes(TITLES_FILE)).read_all() if output.has(TITLES_FILE) else None
        )

    def of(self, ids: list[Any]) -> dict[str, str]:
        """By id as text."""
        if self._table is None:
            return {}
        return self._by_id(self._table.filter(equal_to(self._table["id"], list(map(str, ids)))))

    def containing(self, part: str) -> dict[str, str]:
        """Shortest first, which puts a whole title before its sequels."""
        if self._table is None:
            return {}
        found = pc.match_substring(self._table["title"].cast(pa.string()), part, ignore_case=True)
        return dict(sorted(self._by_id(self._table.filter(found)).items(), key=lambda pair: len(pair[1])))

    @staticmethod
    def _by_id(table: pa.Table) -> dict[str, str]:
        return {str(row["id"]): str(row["title"]) for row in table.to_pylist() if row["title"] is not None}


def _row_groups(files: list[Location]) -> Iterator[tuple[pq.ParquetFile, int]]:
    for location in files:
        with location.open() as opened, pq.ParquetFile(opened, coerce_int96_timestamp_unit="us") as file:
            for group in range(file.num_row_groups):
                yield file, group
