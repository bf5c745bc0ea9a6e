"""CSV and JSON Lines. Text loses the types, so simspark keeps a Parquet copy, which it reads in their place.

OUTPUT/part-*.csv                 the rows, for other programs
OUTPUT/_run-TOKEN/parquet/        the copy, for `show`, `load` and the next night's gates
"""

import re
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.spark.columns import column
from simspark.spark.writing import OutputTable, as_frame
from simspark.storage.fs.locations import Location, in_parallel
from simspark.storage.outputs import Manifest, StoredOutput
from simspark.storage.write import sink
from simspark.storage.write.in_place import ObjectStoreSink
from simspark.storage.write.ownership import SUCCESS
from simspark.storage.write.renaming import RenamingSink
from simspark.storage.write.sink import Files, FolderSink, Written

_ROWS_IN_ONE_FILE = 1_000_000
# The start of what a spreadsheet would run. A plain number with a sign is harmless. Java reads this too.
_FORMULA = r"^(?=[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20])(?![-+][0-9]+(\.[0-9]+)?(?![\s\S]))"
_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_JSON = {"ignoreNullFields": "false", **_TIMES}
_CSV = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
    **_TIMES,
}


class _Exporting(FolderSink):
    def _export(self, df: DataFrame, root: Location, name: str, suffix: str = "") -> Written:
        scratch = root / f"_run-{self.token}" / "text"
        copy = sink.write_folder(df, scratch.beside("parquet") / name)
        rows = copy.table.coalesce(1) if copy.rows <= _ROWS_IN_ONE_FILE else copy.table
        sink.check_count(copy.rows, sink.counted(rows, lambda rows: self._save(rows, scratch)), scratch)
        parts = sorted(scratch.walk(), key=lambda part: part.location.name)
        folder = root / name
        places = {part: folder / f"part-{at:05}{suffix}.{self.format}" for at, part in enumerate(parts)}
        in_parallel(lambda part: part.location.rename(places[part]), parts, root)
        scratch.remove()
        files = {part._replace(location=place): 0 for part, place in places.items()}  # counts are for Delta
        return replace(copy, files=files, copy={at.below(root): size for at, size, _ in copy.files})

    def _save(self, rows: DataFrame, folder: Location) -> None:
        if self.format == "jsonl":
            rows.write.options(**_JSON).json(folder.address, compression="none")
        else:
            cells = [_as_cell(own).alias(re.sub(_FORMULA, "'", own.name)) for own in rows.schema]
            rows.select(cells).write.options(**_CSV).csv(folder.address, compression="none")


class RenamingTextSink(_Exporting, RenamingSink):
    def write(self, name: str, table: OutputTable) -> Written:
        (self._new / name / SUCCESS).write_bytes(b"")
        self.written[name] = self._export(as_frame(table), self._new, name)
        return self.written[name]


class ObjectStoreTextSink(_Exporting, ObjectStoreSink):
    def _write_rows(self, folder: Location, df: DataFrame) -> Written:
        (folder / SUCCESS).remove()
        return self._export(df, self.output, self._names[-1], f"-{self.token}")

    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        held = super().hold(files, manifest)
        copies = [path for each in self.written.values() for path in each.copy]
        in_parallel(lambda path: (self.output / path).rename(held.location / path), copies, self.output)
        return held

    def _remove_own_rows(self, kept: set[str]) -> None:
        files = [file.location for name in self._names for file in (self.output / name).walk()]
        self._remove([file for file in files if self.token in file.name], kept)


def _as_cell(field: T.StructField) -> Column:
    cells, kind = column(field.name), field.dataType
    if isinstance(kind, T.NumericType | T.BooleanType | T.DateType | T.TimestampType | T.TimestampNTZType):
        return cells
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
        return F.to_json(cells, _JSON)
    return F.hex(cells) if kind == T.BinaryType() else F.regexp_replace(cells.cast("string"), _FORMULA, "'")
