import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simspark.spark.parquet import Footer, read_row_groups


def test_a_row_group_of_long_vectors_is_read_in_parts(tmp_path):
    numbers = np.arange(20_000_000, dtype=np.int32) % 7
    vectors = pa.ListArray.from_arrays(np.arange(0, len(numbers) + 1, 1000, dtype=np.int32), numbers)
    table, path = pa.table({"id": np.arange(20_000), "vector": vectors}), str(tmp_path / "vectors.parquet")
    pq.write_table(table, path)
    groups = Footer.of(path, path).row_groups(path, {})
    assert len(groups) == 1

    parts = list(read_row_groups(pa.OSFile, groups, table.schema, 10**6))
    assert max(part.nbytes for part in parts) < table.nbytes / 2
    assert pa.concat_tables(parts).equals(table)
    assert len(list(read_row_groups(pa.OSFile, groups, table.select(["id"]).schema, 10**6))) == 1
