"""Whole jobs on real stores. `scripts/test --all` runs this file with SIMSPARK_TEST_SINKS set."""

import os
import re
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import BytesIO
from threading import Event
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from deltalake import DeltaTable, write_deltalake

from simspark.cli.main import simspark
from simspark.command.calling import call
from simspark.errors import InputError
from simspark.jobs.registry import COMMANDS
from simspark.neighbors.options import NeighborsOptions
from simspark.options.base import Wanted
from simspark.spark import scan
from simspark.spark.scan import Scan
from simspark.storage.fs.locations import in_parallel, locate
from simspark.storage.fs.stores import HadoopLocation
from simspark.storage.outputs import open_output
from simspark.storage.read.frames import table_of
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions
from simspark.storage.write import files as base
from simspark.storage.write import object_store
from tests.brute_force import random_ratings
from tests.deployment.processes import free_port, started, wait_until
from tests.storage.destinations import Destination, only


def cli(*arguments, status=0):
    result = CliRunner().invoke(simspark, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def one_line(*arguments):
    (line,) = cli(*arguments, status=2).splitlines()
    return line


def houses(day):
    random = np.random.default_rng(day)
    area = random.normal(150, 30, 3000).round(1)
    price = (2000 * area + random.normal(0, 9000, 3000)).round()
    price[7] *= 5
    return pd.DataFrame({"house": [f"h{day}-{at}" for at in range(3000)], "area": area, "price": price})


@pytest.fixture
def small(tmp_path):
    houses(1).to_parquet(tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


@only("s3", "hdfs")
def test_text_merge_model_delta_and_show(spark, kind, tmp_path):
    root = locate(spark, Destination.new(spark, kind, tmp_path).parent)
    monday, tuesday, stats, odd, scored = (root / name for name in ("1.csv", "2", "stats", "odd", "scored"))
    monday.write_bytes(houses(1).to_csv(sep=";", decimal=",", index=False).encode())
    (tuesday / "2.parquet").write_bytes(houses(2).assign(seen=pd.Timestamp(10**18 + 1)).to_parquet())

    merging = ["--columns", "area,price", "--merge", stats]
    cli("stats", monday, stats, *merging)
    cli("stats", tuesday, stats, *merging)
    (root / "copy.parquet").write_bytes((tuesday / "2.parquet").read_bytes())
    for again in (tuesday, root / "copy.parquet"):
        assert "count twice" in cli("stats", again, stats, *merging, status=2)
    area = open_output(spark, stats.path).tables(spark)["columns"].where("column = 'area'").first()
    both = pd.concat([houses(1), houses(2)]).area
    assert (area["count"], area["std"]) == (6000, pytest.approx(both.std()))

    cli("outliers", monday, odd, "--id", "house")
    cli("outliers", tuesday, scored, "--id", "house", "--model", odd, "--output-format", "delta")
    assert "h2-7 " in cli("show", scored, "--rows", 1)
    flagged = read_input(spark, scored.path, ReadOptions(), Wanted()).df
    assert flagged.orderBy(flagged.distance.desc()).first().house == "h2-7"

    (part := open_output(spark, odd.path).files()[0]).remove()
    assert f"{part} is missing" in one_line("show", odd)


@only("s3")
def test_a_delta_table_of_another_writer_is_read_at_its_current_version(spark, kind):
    path, http = f"lake/{secrets.token_hex(4)}", {"AWS_ALLOW_HTTP": "true"}
    write_deltalake(f"s3://{path}", pa.table({"x": range(5)}), storage_options=http)
    DeltaTable(f"s3://{path}", storage_options=http).delete("x < 3")
    rows = read_input(spark, f"s3a://{path}", ReadOptions(), Wanted()).df.collect()
    assert sorted(row.x for row in rows) == [3, 4]


@only("hive")
def test_a_table_with_its_rows_and_side_files_on_s3_is_replaced(spark, kind):
    name = f"t{secrets.token_hex(4)}"
    spark.sql(f"CREATE DATABASE {name} LOCATION 's3a://lake/{name}.db'")
    place = Destination(spark, kind, f"s3a://lake/{name}", name)
    for night in (1, 2):
        place.publish(night)
    assert place.night_loaded() == open_output(spark, place.folder).manifest["night"] == 2
    assert place.debris() == []


def s3_requests(name=""):
    with urlopen(f"{os.environ['AWS_ENDPOINT_URL']}/minio/metrics/v3/api/requests") as page:
        counts = re.findall(rf"^minio_api_requests_total\{{.*{name}.*\}} (\S+)", page.read().decode(), re.M)
    return sum(map(float, counts))


@only("s3")
def test_a_thousand_partition_folders_take_few_requests(spark, kind, tmp_path):
    table = locate(None, Destination.new(spark, kind, tmp_path).folder)
    pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "part")
    content = (tmp_path / "part").read_bytes()
    in_parallel(lambda day: (table / f"day={day}/part-0.parquet").write_bytes(content), range(1000), table)
    before = s3_requests()
    opened = read_input(spark, table.path, ReadOptions(), Wanted())
    assert 2000 <= s3_requests() - before < 2100  # each file's size, and its footer
    before = s3_requests()
    one_day = Scan(opened.where("day = 777"), ["x", "day"]).collect()
    assert one_day.to_pydict() == {"x": [1, 2], "day": [777, 777]}
    assert s3_requests() - before < 10


@only("s3")
def test_a_missing_bucket_and_wrong_keys_are_one_line(spark, kind, small, tmp_path, monkeypatch):
    spark.conf.set("fs.s3a.bucket.locked.secret.key", "wrong")
    for bucket, said in (("absent", "bucket does not exist"), ("locked", "the keys")):
        assert said in one_line("stats", small, f"s3a://{bucket}/out")
        assert said in one_line("stats", f"s3a://{bucket}/in", tmp_path / "out")
    assert "s3a://absent" in one_line("show", "s3a://absent/out")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "the keys" in one_line("show", "s3a://lake/out")
    assert "no connector" in one_line("stats", small, "nowhere://lake/out")


@only("hdfs")
def test_no_permission_is_one_line(spark, kind, small):
    users = spark._jvm.org.apache.hadoop.security.UserGroupInformation
    owner = users.getLoginUser()
    users.setLoginUser(users.createRemoteUser("stranger"))
    try:
        assert "Permission denied" in one_line("stats", small, f"{os.environ['HDFS']}/out")
    finally:
        users.setLoginUser(owner)


@contextmanager
def s3_server(folder, port):
    """A second one, which a test may kill."""
    (folder / "frail").mkdir(parents=True, exist_ok=True)
    command = [f"{os.environ['SIMSPARK_LAKE_TOOLS']}/programs/bin/minio", "server", folder]
    keys = {"MINIO_ROOT_USER": "trial", "MINIO_ROOT_PASSWORD": "trial-secret"}
    settings = {"HOME": str(folder.parent), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off", **keys}
    log = folder.with_suffix(".log")
    with started([*command, "--address", f"127.0.0.1:{port}"], log, env=settings) as server:
        wait_until(lambda: "API: http" in log.read_text(), server, log)
        yield


@only("s3")
def test_a_store_that_goes_away_is_worth_a_retry_and_loses_nothing(spark, kind, small, tmp_path, monkeypatch):
    port, output = free_port(), "s3a://frail/out"
    spark.conf.set("fs.s3a.bucket.frail.endpoint", f"http://127.0.0.1:{port}")
    with ExitStack() as server, monkeypatch.context() as patch:
        server.enter_context(s3_server(tmp_path / "s3", port))
        cli("outliers", small, output, "--date", "2025-01-01")
        first = open_output(spark, output).manifest
        patch.setattr(base, "check_count", lambda *counts: server.close())
        assert output in cli("outliers", small, output, status=1)
    cli("stats", output, tmp_path / "out", status=1)
    with s3_server(tmp_path / "s3", port):
        assert (stored := open_output(spark, output)).manifest == first and stored.damage() is None
        cli("outliers", small, output)
        assert [file.name for file in locate(spark, output).data_files()] == ["part-00000.parquet"]


def listed_rows(folder, hidden=False):
    """What a reader finds that takes every Parquet file, at any depth. None if one went while it read."""
    files = [file.location for file in folder.walk(hidden) if file.location.name.endswith(".parquet")]
    try:
        return pd.concat(pq.read_table(pa.BufferReader(file.read_bytes())).to_pandas() for file in files)
    except (OSError, pa.ArrowException):
        return None


@only("s3")
def test_a_reader_that_lists_the_folder_finds_each_list_once_and_no_held_rows(
    spark, kind, tmp_path, monkeypatch
):
    monkeypatch.setattr(object_store, "PART_CELLS", 1000)
    folder, seen, done = locate(None, Destination.new(spark, kind, tmp_path).folder), [], Event()
    through_hadoop, ids = Event(), [f"é{at}" for at in range(300)]

    def night(k, *more, status=0):
        """Its lists are told from other nights' by their length."""
        points = np.random.default_rng(k).normal(size=(len(ids), 2))
        pd.DataFrame(points, columns=["x", "y"]).assign(id=ids).to_parquet(tmp_path / "in")
        job = ["neighbors", tmp_path / "in", folder, "--id", "id", "--columns", "x,y", "-k", k]
        cli(*job, "--measure", "euclidean", *more, status=status)

    def parts():
        return {file.name: {*pd.read_parquet(BytesIO(file.read_bytes())).id} for file in folder.data_files()}

    def poll():
        while not done.wait(0.02):
            seen.append(listed_rows(folder, hidden=not through_hadoop.is_set()))

    night(3)
    first = parts()
    with ThreadPoolExecutor() as pool:
        polling = pool.submit(poll)
        try:
            night(4, "--max-churn", 0, status=3)
            night(5)
            assert parts() == first and len(first) == 4
            # Spark's own writer, and copies through the driver, as on a store that Arrow cannot reach.
            through_hadoop.set()
            monkeypatch.setattr(HadoopLocation, "for_arrow", lambda self: None)
            night(6)
        finally:
            done.set()
        polling.result()
    assert parts() == first
    lengths = set()
    for rows in (rows for rows in [*seen, listed_rows(folder)] if rows is not None):
        assert not rows.duplicated(["id", "rank"]).any() and {*rows.id} == {*ids}
        lengths |= {*rows.groupby("id").size()}
    assert lengths == {3, 5, 6}


@only("s3")
def test_an_output_that_hides_inside_its_input_is_no_part_of_it(spark, kind, small, tmp_path):
    folder = locate(spark, Destination.new(spark, kind, tmp_path).folder)
    (folder / "houses.parquet").write_bytes(small.read_bytes())
    for _ in range(2):
        cli("outliers", folder, folder / "_odd")
    assert open_output(spark, (folder / "_odd").path).manifest["counts"]["input_rows"] == 3000


@only("s3")
def test_the_store_makes_the_copies_and_delta_has_sparks_keys(spark, kind, small, tmp_path, monkeypatch):
    def call(location, method, *arguments, real=HadoopLocation._call):
        assert method != "createFile", "the bytes passed through the driver"
        return real(location, method, *arguments)

    folder = Destination.new(spark, kind, tmp_path).parent
    monkeypatch.setattr(HadoopLocation, "_call", call)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    cli("outliers", small, odd := f"{folder}/é a+b=1%20")
    assert spark.read.parquet(odd).count() == 3000
    cli("outliers", small, f"{folder}/delta", "--output-format", "delta")


@only("s3")
def test_a_table_that_outgrows_its_parts_never_shows_an_id_twice(spark, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(object_store, "PART_CELLS", 10)
    place, copy = Destination.new(spark, kind, tmp_path), HadoopLocation.copy
    folder = locate(None, place.folder)

    def watched(source, target):
        copy(source, target)
        if target.name.startswith("part-") and (rows := listed_rows(folder)) is not None:
            assert rows.id.is_unique

    monkeypatch.setattr(HadoopLocation, "copy", watched)
    for night, key, parts in ((0, "id", 2), (40, "id", 10), (300, "", 2), (301, "", 2)):
        with place.stage() as sink:
            sink.write("", place.rows_for(night), night + 10, key)
            place.commit(sink, night)
        assert (place.night_read_by_others(), len(folder.data_files())) == (night, parts)


@only("iceberg")
def test_a_worker_that_cannot_see_the_drivers_disk(spark, kind, drivers_disk, tmp_path):
    if not spark.conf.get("spark.master").startswith("local-cluster"):
        pytest.skip("this user may not mount a folder with unshare")
    space = Destination.new(spark, kind, tmp_path).space
    spark.createDataFrame(houses(1)).writeTo(f"{space}.houses").create()
    job = ["outliers", f"table:{space}.houses", f"table:{space}.odd", "--id", "house"]
    for _ in range(2):
        cli(*job)
    assert spark.table(f"{space}.odd").count() == 3000

    (shared := Destination.new(spark, "disk", tmp_path)).publish(1)
    private = Destination(spark, "disk", str(shutil.move(shared.parent, drivers_disk)))
    for place in (private, catalog := Destination.new(spark, "memory", tmp_path)):
        with pytest.raises(InputError, match=r"wrote 12 rows .* finds 0"):
            place.publish(2)
    assert private.night_read_by_others() == 1 and not spark.catalog.tableExists(catalog.table)


@only("s3")
def test_every_route_from_a_store_gives_the_same_bits(spark, kind, tmp_path, monkeypatch):
    place = Destination.new(spark, kind, tmp_path)
    rows, tables = random_ratings(0, items=30, users=200, values="continuous").astype({"user": str}), []
    for day in range(3):
        (locate(spark, place.folder) / f"in/day={day}/a b.parquet").write_bytes(
            rows[day::3].to_parquet(index=False, row_group_size=300)
        )
    # A setting that Python does not know stands for a role, a proxy or an encryption key.
    unknown = {"fs.s3a.impl.disable.cache": "true", "fs.s3a.some.day": "x"}
    for route, settings, reader in (("tasks", {}, "auto"), ("files", unknown, "auto"), ("rows", {}, "spark")):
        monkeypatch.setattr("simspark.spark.scan._DRIVER_ROWS", 0)
        with ExitStack() as undo:
            for key, value in settings.items():
                spark.conf.set(key, value)
                undo.callback(spark.conf.unset, key)
            table = read_input(spark, f"{place.folder}/in", ReadOptions(reader=reader), Wanted())
            assert route == ("rows" if not table.direct else "files" if table.direct.fetch else "tasks")
            given = {"id": "item", "over": "user", "value": "value", "measure": "cosine"}
            options = NeighborsOptions.parse(given | {"where": "day < 2"})
            tables.append(sorted(call(COMMANDS["neighbors"], table, options).collect()))
            if reader == "auto":
                table = table_of(spark.read.parquet(*(f"{place.folder}/in/day={day}" for day in range(2))))
                assert route == ("files" if table.direct.fetch else "tasks")
                for driver_rows in (0, 10**6):
                    monkeypatch.setattr("simspark.spark.scan._DRIVER_ROWS", driver_rows)
                    assert (Scan(table, ["user"]).on_driver() is None) == (driver_rows == 0)
                    found = call(COMMANDS["neighbors"], table, NeighborsOptions.parse(given))
                    tables.append(sorted(found.collect()))
    assert all(table == tables[0] for table in tables) and len(tables[0]) > 100


@only("hdfs", "iceberg")  # the second runs on the oldest Spark, whose batches have no limit in bytes
def test_fetched_files_reach_a_task_a_few_at_a_time(spark, kind, tmp_path, monkeypatch):
    folder, rng = locate(spark, f"{os.environ['HDFS']}/{secrets.token_hex(4)}"), np.random.default_rng(0)
    parts = [rng.integers(2**40, size=400_000) for _ in range(16)]
    for number, cells in enumerate(parts):
        pq.write_table(pa.table({"x": cells}), tmp_path / "part", compression="none", use_dictionary=False)
        (folder / f"part-{number}.parquet").write_bytes((tmp_path / "part").read_bytes())

    def watched(of_file, batches, *rest, real=scan._read_fetched):
        for batch in batches:
            assert batch.nbytes < 30 << 20
            yield from real(of_file, [batch], *rest)

    def summed(tables):
        yield pa.record_batch({"total": [int(table["x"].to_numpy().sum()) for table in tables]})

    monkeypatch.setattr(scan, "_read_fetched", watched)
    table = read_input(spark, folder.path, ReadOptions(), Wanted())
    assert table.direct.fetch(["x"], [file.path for file in table.files])
    found = Scan(table, ["x"]).map(summed, "total long", most_tasks=1).collect()
    assert sum(row.total for row in found) == sum(int(cells.sum()) for cells in parts)
