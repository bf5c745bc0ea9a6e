"""Reading Delta folders that the Delta project's own library wrote."""

import json

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from simspark.errors import InputError
from simspark.options.base import Wanted
from simspark.storage.delta import snapshot
from simspark.storage.fs.locations import LocalLocation
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

ROWS = {"town": ["a b", "c/%d", None, "007"], "x": [1, 2, 3, 4]}


@pytest.mark.parametrize("partitions", [None, ["town"]])
def test_only_the_current_version_is_read(spark, tmp_path, partitions):
    write_deltalake(tmp_path, pa.table({"town": ["old"], "x": [0]}), partition_by=partitions)
    write_deltalake(tmp_path, pa.table(ROWS), mode="overwrite")
    DeltaTable(tmp_path).delete("x = 1")
    rows = read_input(spark, str(tmp_path), ReadOptions(), Wanted()).df.select("town", "x").collect()
    assert sorted(map(tuple, rows), key=lambda row: row[1]) == [("c/%d", 2), (None, 3), ("007", 4)]


def test_deletion_vectors_are_refused_once_a_file_has_one(tmp_path):
    write_deltalake(tmp_path, pa.table(ROWS), configuration={"delta.enableDeletionVectors": "true"})
    assert len(snapshot(LocalLocation(tmp_path)).files) == 1
    # The commit of a DELETE, with the inline vector that the protocol gives as its example.
    log = tmp_path / "_delta_log"
    (added,) = (line["add"] for line in map(json.loads, (log / f"{0:020}.json").open()) if "add" in line)
    vector = {"storageType": "i", "pathOrInlineDv": "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"}
    actions = [
        {"remove": {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}},
        {"add": added | {"deletionVector": vector | {"sizeInBytes": 40, "cardinality": 6}}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(InputError, match="has deletion vectors"):
        snapshot(LocalLocation(tmp_path))


def test_a_damaged_log_is_named(tmp_path):
    write_deltalake(tmp_path, pa.table(ROWS))
    (tmp_path / "_delta_log" / f"{1:020}.json").write_text('{"add": {"pa')
    with pytest.raises(InputError, match="Cannot read the Delta log"):
        snapshot(LocalLocation(tmp_path))
