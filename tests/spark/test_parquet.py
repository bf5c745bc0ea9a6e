import io
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from simspark.errors import InputError
from simspark.spark.parquet import Footer, read_footers, read_row_groups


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


class Store:
    """Opens local files, and notes each request for their bytes."""

    def __init__(self, on_read=lambda path, size: None):
        self.sizes, self.on_read = [], on_read

    def open(self, path):
        store = self

        class Noted(io.FileIO):
            def read(self, size=-1):
                store.on_read(path, size)
                store.sizes.append(size)
                return super().read(size)

        return pa.PythonFile(Noted(path))


def written(folder, tables, **options):
    """The row groups of a file for each table."""
    paths = [str(folder / f"part-{number}.parquet") for number in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        pq.write_table(table, path, **options)
    return [group for path in paths for group in Footer.of(path, path).row_groups(path, {})]


def noise(rows, columns, seed=0):
    return pa.table(
        {f"x{at}": each for at, each in enumerate(np.random.default_rng(seed).random((columns, rows)))}
    )


@pytest.mark.parametrize("seed", range(12))
def test_fetched_and_streamed_chunks_give_the_rows_in_order(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("simspark.spark.parquet._PAGE_BYTES", int(rng.choice([1, 2000, 10**6])))
    monkeypatch.setattr("simspark.spark.parquet._LEAST_BYTES", int(rng.choice([1, 10**7])))
    monkeypatch.setattr("simspark.spark.read_ahead._HOLE_BYTES", int(rng.choice([0, 10**5])))

    def table(rows):
        return pa.table(
            {
                "number": rng.random(rows),
                "text": pa.array(rng.integers(9, size=rows).astype(str), mask=rng.random(rows) < 0.2),
                "list": [rng.integers(99, size=size).tolist() for size in rng.integers(1, 4, size=rows)],
                "pair": [{"a": row, "b": str(row)} for row in range(rows)],
            }
        )

    tables = [table(rows) for rows in rng.integers(1, 2000, size=5)]
    groups = written(tmp_path, tables, row_group_size=700, data_page_size=500, use_dictionary=bool(seed % 2))
    wanted = pa.concat_tables(tables).select(rng.permutation(4)[: rng.integers(1, 5)].tolist())
    found = read_row_groups(pa.OSFile, groups, wanted.schema, int(rng.choice([30, 10**6])))
    assert pa.concat_tables(found).equals(wanted)


def test_a_wide_row_group_takes_few_requests(tmp_path):
    table, store = noise(1000, 500), Store()
    assert (
        pa.concat_tables(read_row_groups(store.open, written(tmp_path, [table]), table.schema, 6000)) == table
    )
    assert len(store.sizes) < 10


def test_later_files_are_fetched_meanwhile_but_only_a_few(tmp_path):
    table, has_begun = noise(250_000, 2), threading.Event()
    groups = written(tmp_path, [table] * 24, use_dictionary=False)
    store = Store(lambda path, size: path == groups[2].path and size > 10**6 and has_begun.set())
    tables = read_row_groups(store.open, groups, table.schema, 10**6)
    assert next(tables) == table and has_begun.wait(60)
    tables.close()
    assert sum(store.sizes) < 12 * table.nbytes


def test_a_store_that_fails_meanwhile_is_not_taken_for_damage(tmp_path):
    def fail(path, size):
        if path == groups[1].path and size > 10**6:
            raise OSError("AWS Error NETWORK_CONNECTION during GetObject")

    table = noise(250_000, 1)
    groups = written(tmp_path, [table] * 3)
    with pytest.raises(OSError, match="NETWORK_CONNECTION"):
        list(read_row_groups(Store(fail).open, groups, table.schema, 10**6))
    Path(groups[2].path).write_bytes(b"PAR1 and no more")
    with pytest.raises(InputError, match=r"part-2\.parquet is not a whole Parquet file"):
        list(read_row_groups(pa.OSFile, groups, table.schema, 10**6))


def test_threads_share_a_python_file_that_has_one_position(tmp_path):
    class Unhurried(io.FileIO):
        def seek(self, *arguments):
            position = super().seek(*arguments)
            time.sleep(0.002)
            return position

    def opened(path):
        return pa.PythonFile(Unhurried(path), "r")

    rows = pa.table({name: np.random.default_rng(at).random(200_000) for at, name in enumerate("abcde")})
    pq.write_table(rows, path := str(tmp_path / "data.parquet"), row_group_size=10_000)
    groups, wanted = read_footers(opened, [path])[path].row_groups(path, {}), rows.select(["a", "c", "e"])
    assert pa.concat_tables(read_row_groups(opened, groups, wanted.schema, 10**6)) == wanted
