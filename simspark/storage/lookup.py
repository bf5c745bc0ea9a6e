"""Finding a few rows in Parquet files, one row group in memory at a time.

No Python value is turned into an Arrow one here: that imports pandas, which doubles the start-up time.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from simspark.errors import InputError
from simspark.storage.outputs import TITLES_FILE, StoredOutput

Row = dict[str, Any]


class Lookup:
    """An output's rows and its items' titles. A table that the output lacks has no rows."""

    def __init__(self, output: StoredOutput) -> None:
        self.path, self.manifest, self._output = output.path, output.manifest, output

    def first(self, most: int, table: str = "") -> list[Row]:
        rows: list[Row] = []
        for file, group in self._row_groups(table):
            rows += file.read_row_group(group).slice(0, most - len(rows)).to_pylist()
            if len(rows) == most:
                break
        return rows

    def where(self, column: str, value: str, table: str = "") -> list[Row]:
        """The rows whose cell, written as text, is the value."""
        rows: list[Row] = []
        for file, group in self._row_groups(table):
            found = _equal_to(file.read_row_group(group, [column])[column], [value])
            if pc.any(found).as_py():
                rows += file.read_row_group(group).filter(found).to_pylist()
        return rows

    def required(self, column: str, value: str, table: str = "") -> list[Row]:
        if rows := self.where(column, value, table):
            return rows
        raise InputError(
            f"No row of {self.path} has the {column} {value!r}. `simspark show OUTPUT` lists some."
        )

    def largest(self, column: str, most: int) -> list[Row]:
        """Largest first, without the rows where the column is null."""
        rows: list[Row] = []
        for file, group in self._row_groups(""):
            cells = file.read_row_group(group, [column])[column]
            largest = pc.max(cells).as_py()
            if largest is not None and (len(rows) < most or largest > rows[-1][column]):
                best = file.read_row_group(group).take(pc.top_k_unstable(cells, most)).to_pylist()
                rows += [row for row in best if row[column] is not None]
                rows = sorted(rows, key=lambda row: -row[column])[:most]
        return rows

    def titles(self, ids: Iterable[object]) -> dict[str, str]:
        """By id as text."""
        return self._titles_where(lambda table: _equal_to(table["id"], list(map(str, ids))))

    def titles_containing(self, part: str) -> dict[str, str]:
        """Shortest first, which puts a whole title before its sequels."""
        found = self._titles_where(
            lambda table: pc.match_substring(table["title"].cast(pa.string()), part, ignore_case=True)
        )
        return dict(sorted(found.items(), key=lambda pair: len(pair[1])))

    def titled(self, rows: list[Row], *columns: str) -> list[Row]:
        """Each of these columns of ids, followed by its titles."""
        titles = self.titles([row[column] for row in rows for column in columns])

        def cells(row: Row) -> Iterator[tuple[str, object]]:
            for column, cell in row.items():
                yield column, cell
                if titles and column in columns:
                    yield "title" if len(columns) == 1 else f"{column} title", titles.get(str(cell))

        return [dict(cells(row)) for row in rows]

    @cached_property
    def _titles(self) -> pa.Table | None:
        output = self._output
        return (
            pa.ipc.open_file(output.read_bytes(TITLES_FILE)).read_all() if output.has(TITLES_FILE) else None
        )

    def _titles_where(self, test: Callable[[pa.Table], pa.ChunkedArray]) -> dict[str, str]:
        rows = [] if self._titles is None else self._titles.filter(test(self._titles)).to_pylist()
        return {str(row["id"]): str(row["title"]) for row in rows if row["title"] is not None}

    def _row_groups(self, table: str) -> Iterator[tuple[pq.ParquetFile, int]]:
        for location in self._output.files(table) if table in self.manifest["tables"] else ():
            with location.open() as opened, pq.ParquetFile(opened, coerce_int96_timestamp_unit="us") as file:
                for group in range(file.num_row_groups):
                    yield file, group


def _equal_to(cells: pa.ChunkedArray, values: list[str]) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells.cast(pa.string()), f"^({'|'.join(map(re.escape, values))})$")
