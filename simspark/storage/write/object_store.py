"""Parquet and text on an object store.

OUTPUT/_run-TOKEN/part-*    the rows that the manifest names, hidden from readers that list the folder
OUTPUT/part-*               copies for those readers, made by the store once the run has committed

Each copy replaces last night's in one step, and an id is in the same part every night, so no listing has
an id twice. Where the parts cannot stay the same, they have other names, and the old ones go first.
"""

import math
from functools import cached_property

from pyspark.sql import types as T

from simspark.spark.writing import Buckets, OutputTable, as_frame
from simspark.storage.fs.locations import Location
from simspark.storage.outputs import MANIFEST, UNFINISHED, Manifest, StoredOutput
from simspark.storage.write.files import Written, write_files
from simspark.storage.write.ownership import SUCCESS
from simspark.storage.write.versioned import VersionedSink

PART_CELLS = 16_000_000
_CELLS_IN_AN_ARRAY = 32
_MOST_GROWTH = 4  # of its parts, before a table is given more of them


class ObjectStoreSink(VersionedSink):
    def __init__(self, output: Location, format: str = "parquet") -> None:
        super().__init__(output, format)
        self._buckets: dict[str, Buckets | None] = {}

    @cached_property
    def _earlier_tables(self) -> Manifest:
        return (StoredOutput(self.output).whole_manifest or {}).get("tables", {})

    def _write_rows(self, name: str, table: OutputTable, rows: int, key: str) -> Written:
        arrays = [isinstance(own.dataType, T.ArrayType) for own in as_frame(table).schema]
        cells = rows * sum(_CELLS_IN_AN_ARRAY if is_array else 1 for is_array in arrays)
        needed = max(1, math.ceil(cells / PART_CELLS))
        earlier = self._earlier_tables.get(name, {}).get("buckets", needed if key else 1)
        count = earlier if needed <= _MOST_GROWTH * earlier else needed
        self._buckets[name] = buckets = Buckets(count, key, cells) if key or count == 1 else None
        folder = self.output / name / self._run.name
        return write_files(table, folder, self.format, None, folder, buckets)

    def _described(self, root: Location, name: str) -> Manifest:
        described, buckets = super()._described(root, name), self._buckets.get(name)
        if root != self.output or self.written[name].catalog:
            return described
        layout = f"-{self.token}" if not buckets else f"-of-{buckets.count:05}" if buckets.count > 1 else ""
        copies = {
            f"part-{part.number:05}{layout}.{self.format}": part.location.below(root / name)
            for part in self.written[name].parts
        }
        return {**described, "copies": copies, **({"buckets": buckets.count} if buckets else {})}

    def _remove_runs(self, folders: list[Location]) -> None:
        self._remove(folders)

    def _update_copies(self, stored: StoredOutput, present: list[Location]) -> None:
        copies, tables = stored.copies(), stored.manifest["tables"]
        kept = {MANIFEST, UNFINISHED, *tables, *(at.below(self.output).partition("/")[0] for at in copies)}
        paths = {*stored.sizes(), *(at.path for at in copies), *((self.output / name).path for name in kept)}
        self._remove(at for at in present if at.path not in paths)  # with `_SUCCESS`
        self._copy(copies)
        for name in tables:
            if "catalog" not in tables[name]:
                (self.output / name / SUCCESS).write_bytes(b"")
