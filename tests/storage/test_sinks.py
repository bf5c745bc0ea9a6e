# ruff: noqa: F811
"""What every sink must do. `scripts/test --all` runs this file again on real servers."""

import itertools
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from deltalake import DeltaTable
from pyspark.sql import SparkSession

from simspark.errors import GateError, InputError, LostRaceError
from simspark.jobs.approving import approve
from simspark.storage import delta
from simspark.storage.fs.locations import LocalLocation, locate
from simspark.storage.outputs import open_output
from simspark.storage.read.listing import list_files
from simspark.storage.write import catalog
from simspark.storage.write import files as base
from simspark.storage.write.catalog import CatalogTable
from simspark.storage.write.ownership import held_copy, keep_newest
from tests.jobs.copying import COMPARES, run  # noqa: F401
from tests.storage.destinations import KINDS, Destination, delta_nights, only

# Spark's in-memory catalog takes the steps of Hive, so a few of the tests serve for it.
every_sink = only(*(kind for kind in KINDS if kind != "memory"))


@pytest.fixture
def place(spark, kind, tmp_path):
    return Destination.new(spark, kind, tmp_path)


@only(*KINDS)
def test_a_first_night_a_rerun_and_a_held_gate(place, run, spark):
    options = place.options("/{date}") | {"max_input_drop": 0.2, "seed": COMPARES}
    first, second = (locate(spark, f"{place.folder}/2024-01-0{day}") for day in (1, 2))

    def rows(folder):
        return open_output(spark, folder.path).tables(spark)[""].count()

    assert run(9, **options)["figures"]["before"] is None
    assert run(10, **options)["tables"][""]["rows"] == rows(first) == 10
    with pytest.raises(GateError):
        run(5, day=2, **options)
    assert (rows(first), rows(held_copy(second).location)) == (10, 5)
    assert not open_output(spark, second.path).exists
    assert run(11, day=2, **options)["figures"]["before"] == 10
    assert (rows(second), held_copy(second)) == (11, None)
    assert keep_newest(spark, place.folder + "/{date}", 1) == [first.path] and not first.exists()


@only(*KINDS)
def test_a_held_output_is_approved_unless_a_newer_one_is_published(place, run, spark):
    options = place.options() | {"max_input_drop": 0.2}
    destination = options["output"], options.get("artifacts")
    run(10, **options)
    with pytest.raises(GateError):
        run(5, day=2, **options)
    Path("in.parquet").unlink()
    approve(spark, *destination)
    stored = open_output(spark, place.folder)
    assert sorted(row.x for row in stored.tables(spark)[""].collect()) == [0, 1, 2, 3, 4]
    assert stored.manifest["approved"] and stored.read_bytes("_model/model.json") == b"{}"
    assert not stored.damage() and not held_copy(stored.location)
    with pytest.raises(InputError, match=r"output of 2024-01-02.*nothing is held"):
        approve(spark, *destination)
    with pytest.raises(GateError):
        run(1, day=1, **options)
    with pytest.raises(InputError, match="which is newer than"):
        approve(spark, *destination)


@only("memory", "hive", "iceberg")
def test_a_table_is_not_approved_over_a_later_date(place, run, spark):
    options = place.options("/{date}") | {"max_input_drop": 0.2}
    run(10, **options)
    with pytest.raises(GateError):
        run(5, day=2, **options)
    run(11, day=3, **options)
    with pytest.raises(InputError, match="output of 2024-01-03"):
        approve(spark, options["output"], f"{place.folder}/2024-01-02")


# On a disk, text is claimed and swapped by the very code that Parquet is.
every_commit = only(*(kind for kind in KINDS if kind not in ("memory", "jsonl")))


@every_commit
def test_of_two_runs_at_once_the_later_commits(place):
    with pytest.raises(LostRaceError), place.stage() as earlier:
        with place.stage() as later:
            later.write("", place.rows_for(2))
            with suppress(LostRaceError):
                earlier.write("", place.rows_for(1))
            place.commit(later, 2)
        assert place.night_loaded() == 2
        place.commit(earlier, 1)
    assert place.night_loaded() == place.night_read_by_others() == 2
    assert place.debris() == []


@every_commit
def test_a_run_that_stalls_after_its_last_check_cannot_spoil_a_later_one(place, spark, monkeypatch):
    def overtaken(owner, name):
        def step(*arguments, **options):
            patch.undo()
            place.publish(2)
            return getattr(owner, name)(*arguments, **options)

        patch.setattr(owner, name, step)

    place.publish(0)
    with monkeypatch.context() as patch, pytest.raises(LostRaceError), place.stage() as sink:
        sink.write("", place.rows_for(1))
        if "delta" in place.kind:
            overtaken(DeltaTable, "create_write_transaction")
        elif place.kind == "hive":
            overtaken(CatalogTable, "alter")
        elif place.kind in ("iceberg", "connector"):
            overtaken(type(spark.range(1).writeTo("any")), "overwrite")
        elif "s3" in place.kind:
            overtaken(type(sink.output), "overwrite")
        else:
            overtaken(type(sink.output), "exchange")
        place.commit(sink, 1)
    if place.kind == "hive":  # a metastore has no conditional step, so the stalled run's rows stand, whole
        assert place.night_read_by_others() == 1
    else:
        assert place.night_loaded() == place.night_read_by_others() == 2 and place.debris() == []


CHANGES = re.compile("ALTER|CREATE|DROP").match


class Killed(BaseException):
    pass


@every_commit
@pytest.mark.slow
def test_a_death_at_each_step_leaves_the_old_table_or_the_new(place, spark, monkeypatch):
    def mortal(method, changes=lambda *arguments: True):
        def step(*arguments, **options):
            if changes(*arguments) and next(left) < 0:  # and so does every later step, as in a dead process
                raise Killed
            return method(*arguments, **options)

        return step

    def own_step(at, *arguments):
        """A table's side files have the sink of a disk, whose swap stands for all its steps."""
        return not (place.space and at.path.startswith(place.parent))

    place.publish(current := 0)
    others = 0
    stores, outcomes = {type(locate(spark, path)) for path in (place.folder, "/")}, []
    for night in itertools.count(1):
        with monkeypatch.context() as patch, suppress(Killed), place.stage() as sink:
            sink.write("", place.rows_for(night))
            left = itertools.count(night - 2, -1)
            for store, name in itertools.product(
                stores, ("write_bytes", "rename", "remove", "copy", "overwrite")
            ):
                patch.setattr(store, name, mortal(getattr(store, name), own_step))
            patch.setattr(LocalLocation, "exchange", mortal(LocalLocation.exchange))
            for writer in (delta, type(spark.range(1).writeTo("any"))):
                patch.setattr(writer, "overwrite", mortal(writer.overwrite))
            patch.setattr(SparkSession, "sql", mortal(SparkSession.sql, lambda _, query: CHANGES(query)))
            place.commit(sink, night)
        found = place.night_loaded()
        assert found in (current, night)
        outcomes.append(found == night)
        if place.kind in ("s3", "jsonl-s3"):
            read = list_files(spark, place.folder, [locate(spark, place.folder)])
            others, last_shown = place.night_read_by_others(), others
            assert others in (last_shown, found)
            assert len(read) == 1 and (
                others == found or read[0].location.ancestors[0].name.startswith("_run-")
            )
        elif place.kind != "hdfs":
            assert place.night_read_by_others() >= found
        if next(left) >= -1:
            break
        current = found
    assert set(outcomes[:-1]) == {False, True}
    assert place.night_read_by_others() == night
    if place.kind == "hive":  # a run that died in its commit may only have stalled, so it is spared once
        place.publish(night + 1)
    assert place.debris() == []


@every_sink
def test_a_failed_or_short_write_publishes_nothing(place, monkeypatch):
    place.publish(1)
    with pytest.raises(Exception, match="disk is full"), place.stage() as sink:
        sink.write("", place.rows_for(2).where("id < 6 OR raise_error('the disk is full') IS NULL"))
    assert place.night_loaded() == 1
    if place.kind == "connector":  # Spark cannot count what Delta writes, so the job's own counts must serve
        return
    counted = base.counted
    for module in (base, catalog):
        monkeypatch.setattr(module, "counted", lambda df, write: counted(df, write) + 1)
    monkeypatch.setattr(base, "can_write_batches", lambda *arguments: False)
    with pytest.raises(InputError, match=r"wrote 14 rows .* finds 13"):
        place.publish(3)
    assert place.night_loaded() == 1


@every_commit
def test_a_part_that_is_no_longer_written_loses_its_rows(place, spark):
    for night, names in ((1, ["columns", "drift"]), (2, ["columns"])):
        with place.stage("stats") as sink:
            for name in names:
                sink.write(name, place.rows_for(night))
            sink.commit({}, {"kind": "stats"})
    assert {name: df.count() for name, df in open_output(spark, place.folder).tables(spark).items()} == {
        "columns": 12
    }
    drift = locate(spark, place.folder) / "drift"
    if place.space:
        assert not spark.catalog.tableExists(f"{place.space}.out_drift")
    else:
        assert not (delta.snapshot(drift).files if "delta" in place.kind else drift.exists())


@only("memory", "hive", "iceberg", "connector")
def test_a_table_keeps_its_properties_through_new_rows_and_new_columns(place, spark):
    place.publish(1)
    spark.sql(f"ALTER TABLE {place.table} SET TBLPROPERTIES ('team' = 'Ann\\'s')")
    place.publish(2)
    with place.stage() as sink:
        sink.write("", place.rows_for(3).selectExpr("*", "'x' AS added"))
        place.commit(sink, 3)
    assert (place.night_loaded(), spark.table(place.table).columns) == (3, ["id", "night", "added"])
    assert ("team", "Ann's") in map(tuple, spark.sql(f"SHOW TBLPROPERTIES {place.table}").collect())
    assert place.debris() == []


@only("memory", "hive")
def test_a_table_is_never_made_anew_which_would_lose_its_grants(place, spark, monkeypatch):
    def publish(night, *more):
        with place.stage() as sink:
            sink.write("", place.rows_for(night).selectExpr("*", *more))
            place.commit(sink, night)

    def sql(session, query, real=SparkSession.sql):
        assert not re.match(r"(DROP|CREATE) TABLE.*`Out`|.*RENAME", query)
        return real(session, query)

    place.publish(1)
    monkeypatch.setattr(SparkSession, "sql", sql)
    publish(2, "array(named_struct('a_b', 1)) AS added")
    assert spark.table(place.table).first().added[0].a_b == 1
    with pytest.raises(InputError, match=r"'added' .* would become string"):
        publish(3, "'x' AS added")
    assert place.night_loaded() == 2
    publish(4)
    assert (place.night_loaded(), spark.table(place.table).first().added) == (4, None)


@only("hive")
def test_a_table_of_the_release_is_replaced(place):
    writer = place.rows_for(1).writeTo(place.table).using("parquet")
    writer.tableProperty("simspark.format_version", "1").create()
    for night in (2, 3):
        place.publish(night)
        assert place.night_loaded() == night and place.debris() == []


@only("hive")
def test_a_renamed_table_keeps_its_rows(place, spark):
    place.publish(2)
    spark.sql(f"ALTER TABLE {place.table} RENAME TO {place.space.split('.')[-1]}.backup")
    place.publish(3)
    assert (place.night_loaded(), spark.table(f"{place.space}.backup").count()) == (3, 12)


@only("delta")
def test_delta_gains_the_feature_for_a_time_without_a_zone(place):
    place.publish(1)
    with place.stage() as sink:
        sink.write("", place.rows_for(2).selectExpr("*", "array(timestamp_ntz'2025-01-31 01:02') AS seen"))
        place.commit(sink, 2)
    assert "timestampNtz" in DeltaTable(place.folder).protocol().reader_features
    assert place.night_read_by_others() == 2


def _next_commit(folder, **changes):
    """As the table's owner would make it with Spark's connector."""
    log = Path(folder, "_delta_log")
    actions = {
        key: value for line in (log / f"{0:020}.json").open() for key, value in json.loads(line).items()
    }
    lines = [json.dumps({key: actions[key] | change}) for key, change in changes.items()]
    (log / f"{1:020}.json").write_text("\n".join(lines))


def _map_columns(folder):
    schema = json.loads(DeltaTable(folder).schema().to_json())
    for at, field in enumerate(schema["fields"], 1):
        field["metadata"] = {"delta.columnMapping.id": at, "delta.columnMapping.physicalName": field["name"]}
    settings = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "2"}
    table = {"schemaString": json.dumps(schema), "configuration": settings}
    _next_commit(folder, protocol={"minReaderVersion": 2, "minWriterVersion": 5}, metaData=table)


@only("delta")
def test_what_a_delta_tables_owner_turns_on_is_refused_before_the_work(place):
    place.publish(1)
    for change, said in (
        (_map_columns, "column mapping"),
        (
            lambda folder: DeltaTable(folder).alter.set_table_properties({"delta.appendOnly": "true"}),
            "appendOnly",
        ),
        (lambda folder: DeltaTable(folder).alter.add_constraint({"early": "night < 2"}), "constraints"),
    ):
        change(place.folder)
        with pytest.raises(InputError, match=said), place.stage():
            pytest.fail("the work began")
        assert DeltaTable(place.folder).version() == 1
        Path(place.folder, "_delta_log", f"{1:020}.json").unlink()
    with pytest.raises(InputError, match="column mapping"), place.stage() as sink:
        sink.write("", place.rows_for(2))
        _map_columns(place.folder)
        place.commit(sink, 2)
    assert place.night_read_by_others() == 1


@only("delta", "delta-s3")
def test_delta_has_one_commit_a_night_and_keeps_its_history(place, spark):
    place.publish(1)
    with place.stage() as sink:
        sink.write("", place.rows_for(2).selectExpr("*", "array(named_struct('a b', now())) AS reasons"))
        place.commit(sink, 2)
    root = locate(spark, place.folder)
    assert delta.snapshot(root).schema.names == ["id", "night", "reasons"]
    table = delta.open_log(root)
    assert (table.version(), place.night_read_by_others()) == (1, 2)
    table.load_as_version(0)
    assert delta_nights(table) == [1] * 11


@only("s3")
def test_an_output_of_the_release_stays_whole_until_it_is_replaced(place, spark, tmp_path):
    released = Path(__file__).parents[1] / "release" / "0.1.0" / "stored" / "cosine"
    for file in locate(None, shutil.copytree(released, tmp_path / "copy")).walk(side_files=True):
        (locate(spark, place.folder) / file.location.name).write_bytes(file.location.read_bytes())
    rows = spark.read.parquet(str(released)).count()
    with place.stage() as sink:
        sink.write("", place.rows_for(1))
        assert open_output(spark, place.folder).tables(spark)[""].count() == rows
    assert spark.read.parquet(place.folder).count() == rows and open_output(spark, place.folder).has(
        "_report.html"
    )
    place.publish(2)
    assert place.night_read_by_others() == 2 and place.debris() == []


@only("hdfs")
def test_hdfs_keeps_permissions(place, spark):
    place.publish(1)
    hadoop = spark._jvm.org.apache.hadoop.fs
    path = hadoop.Path(place.folder)
    files = path.getFileSystem(spark._jsc.hadoopConfiguration())
    files.setPermission(path, hadoop.permission.FsPermission("750"))
    files.setOwner(path, None, "analysts")
    files.modifyAclEntries(path, hadoop.permission.AclEntry.parseAclSpec("user:ann:r-x", True))
    before = files.getAclStatus(path).toString()
    place.publish(2)
    assert files.getAclStatus(path).toString() == before and "analysts" in before and "ann" in before
    assert files.getFileStatus(path).getPermission().toString() == "rwxr-x---"
