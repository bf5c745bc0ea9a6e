"""S3A, ABFS, Delta's connector and Iceberg's runtime. `scripts/test --all` runs this file on each Spark."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack

import pytest

from simspark.errors import InputError
from simspark.options.base import Wanted
from simspark.storage.fs.locations import locate
from simspark.storage.fs.stores import HadoopLocation
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions
from simspark.storage.write import object_store
from simspark.storage.write.catalog import CatalogSink
from tests.storage.destinations import Destination, only
from tests.storage.on_servers import cli, houses, one_line, s3_requests

CLOUD = "org.apache.spark.internal.io.cloud"
PROTOCOL, PARQUET = "spark.sql.sources.commitProtocolClass", "spark.sql.parquet.output.committer.class"
COMMITTERS = {
    "magic": {
        PROTOCOL: f"{CLOUD}.PathOutputCommitProtocol",
        PARQUET: f"{CLOUD}.BindingParquetOutputCommitter",
    },
    "file": {
        PROTOCOL: "org.apache.spark.sql.execution.datasources.SQLHadoopMapReduceCommitProtocol",
        PARQUET: "org.apache.parquet.hadoop.ParquetOutputCommitter",
    },
}


@pytest.fixture
def configure(spark):
    """Changes Spark's settings until the test ends."""
    with ExitStack() as undo:

        def change(settings):
            for key, value in settings.items():
                spark.conf.set(key, value)
                undo.callback(spark.conf.unset, key)

        yield change


@pytest.fixture
def bucket(servers, configure, tmp_path):
    """A new bucket, a way to give it S3A settings, and MinIO's client."""
    name, host = f"b{secrets.token_hex(4)}", os.environ["AWS_ENDPOINT_URL"]
    variables = {"MC_HOST_lake": host.replace("//", "//trial:trial-secret@"), "HOME": str(tmp_path)}

    def mc(*arguments):
        program = f"{os.environ['SIMSPARK_LAKE_TOOLS']}/programs/bin/mc"
        return subprocess.check_output([program, "--json", *arguments], env=variables, text=True)

    mc("mb", f"lake/{name}")
    return name, lambda own: configure({f"fs.s3a.bucket.{name}.{key}": own[key] for key in own}), mc


def rows_read(spark, path):
    return sorted(row.id for row in read_input(spark, path, ReadOptions(), Wanted()).df.collect())


@pytest.mark.parametrize("committer", COMMITTERS)
def test_a_committer_replaces_an_output_in_several_parts(spark, committer, configure, tmp_path, monkeypatch):
    configure(COMMITTERS[committer] | {"fs.s3a.committer.name": committer})
    monkeypatch.setattr(HadoopLocation, "for_arrow", lambda self: None)  # as under a role
    monkeypatch.setattr(object_store, "PART_CELLS", 12)
    place, before = Destination.new(spark, "s3", tmp_path), s3_requests("CompleteMultipartUpload")
    for night in (1, 2):
        with place.stage() as sink:
            sink.write("", place.rows_for(night), night + 10, "id")
            place.commit(sink, night)
    # The magic committer leaves each file an unfinished upload, until the job ends.
    assert s3_requests("CompleteMultipartUpload") - before == (4 if committer == "magic" else 0)
    with pytest.raises(Exception, match="disk is full"), place.stage() as sink:
        sink.write("", place.rows_for(3).where("id < 6 OR raise_error('the disk is full') IS NULL"))
    assert place.night_loaded() == place.night_read_by_others() == 2
    place.publish(4)
    assert place.night_read_by_others() == 4 and place.debris() == []


def test_a_bucket_that_may_only_be_read_is_refused_before_the_work(spark, bucket, tmp_path):
    name, configure, mc = bucket
    rights = {"Effect": "Allow", "Action": ["s3:Get*", "s3:List*"], "Resource": [f"arn:aws:s3:::{name}*"]}
    (policy := tmp_path / "policy.json").write_text(
        json.dumps({"Version": "2012-10-17", "Statement": [rights]})
    )
    mc(
        "admin",
        "accesskey",
        "create",
        "lake",
        "--access-key",
        name,
        "--secret-key",
        "reads-only",
        "--policy",
        policy,
    )
    configure({"access.key": name, "secret.key": "reads-only"})
    locate(None, source := f"s3a://{name}/houses.parquet").write_bytes(houses(1).to_parquet())
    assert read_input(spark, source, ReadOptions(), Wanted()).df.count() == 3000
    for format in ("parquet", "delta"):  # a job that has begun says so, in a line of its own
        assert "Permission denied" in one_line(
            "stats", source, f"s3a://{name}/out", "--output-format", format
        )


def test_a_delta_log_is_written_with_sparks_role_and_encryption_key(spark, bucket, monkeypatch):
    name, configure, mc = bucket
    configure(
        {
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider",
            "assumed.role.arn": "arn:aws:iam::123456789012:role/nightly",
            "endpoint": os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"),
            "connection.ssl.enabled": "false",
        }
    )
    if spark.version.startswith("3."):  # its S3A sends a KMS key only over HTTPS
        sts, header, encryption = "assumed.role.sts.endpoint", "", "AES256"
        configure({sts: os.environ["AWS_ENDPOINT_URL"], f"{sts}.region": "us-east-1"})
        configure({"encryption.algorithm": "AES256"})
    else:  # its S3A asks AWS_ENDPOINT_URL for the role
        header, encryption = "-Aws-Kms-Key-Id", "arn:aws:kms:trial"
        configure({"encryption.algorithm": "SSE-KMS", "encryption.key": "trial"})
    place = Destination(spark, "delta-s3", f"s3a://{name}")
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        place.publish(1)
    assert place.night_read_by_others() == 1
    given = locate(spark, place.folder).s3_settings()
    assert given["AWS_SESSION_TOKEN"] and given["AWS_ACCESS_KEY_ID"] != "trial"
    stored = json.loads(mc("stat", f"lake/{name}/out/_delta_log/{0:020}.json"))["metadata"]
    assert stored[f"X-Amz-Server-Side-Encryption{header}"] == encryption


def test_deltalake_is_not_given_the_endpoint_that_spark_3_fills_in(spark, bucket):
    """It is us-east-1's, and deltalake cannot follow a redirect from there."""
    folder = locate(spark, f"s3a://{bucket[0]}")
    assert folder.s3_settings()["AWS_ENDPOINT_URL"] == os.environ["AWS_ENDPOINT_URL"]
    folder._files.getConf().set("fs.s3a.endpoint", "s3.amazonaws.com")  # S3A's client keeps the one it has
    assert "AWS_ENDPOINT_URL" not in folder.s3_settings()


@only("abfs")
def test_two_nights_and_a_held_one_on_azure(spark, kind, tmp_path):
    root = locate(spark, Destination.new(spark, kind, tmp_path).parent)
    job = ["outliers", root / "houses.parquet", root / "odd", "--id", "house"]
    for day, gate, status in ((1, 1, 0), (2, 1, 0), (3, 0, 3)):
        (root / "houses.parquet").write_bytes(houses(day).to_parquet())
        cli(*job, "--max-outlier-share", gate, status=status)
    listed = spark.read.parquet((root / "odd").path).collect()
    assert sorted(row.house for row in listed) == sorted(houses(2).house)


@only("connector", "iceberg")
def test_deleted_rows_are_not_read(spark, kind, tmp_path):
    """Both formats keep them in their Parquet files, and only mark them."""
    table = f"{Destination.new(spark, kind, tmp_path).space}.sales"
    marking = "USING delta TBLPROPERTIES ('delta.enableDeletionVectors' = true)"
    if kind == "iceberg":
        marking = "USING iceberg TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"
    spark.sql(f"CREATE TABLE {table} {marking} AS SELECT * FROM range(0, 6, 1, 1)")
    spark.sql(f"DELETE FROM {table} WHERE id % 2 = 1")
    folder = spark.sql(f"DESCRIBE EXTENDED {table}").where("col_name = 'Location'").first()[1]
    assert rows_read(spark, f"table:{table}") == rows_read(spark, folder) == [0, 2, 4]


class Killed(BaseException):
    pass


@only("connector")
def test_a_delta_table_through_a_death_and_a_changed_column(spark, kind, tmp_path, monkeypatch):
    def die(*arguments):
        raise Killed

    place = Destination.new(spark, kind, tmp_path)
    place.publish(1)
    spark.sql(f"ALTER TABLE {place.table} SET TBLPROPERTIES ('team' = 'Ann')")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        for step in ("_overwrite", "_clear"):
            patch.setattr(CatalogSink, step, die)
        place.publish(2)
    assert place.night_loaded() == 1 and place.debris()
    place.publish(3)
    with place.stage() as sink:
        sink.write("", place.rows_for(4).selectExpr("string(id) AS id", "night", "'x' AS added"))
        place.commit(sink, 4)
    assert place.night_loaded() == 4 and place.debris() == []
    assert spark.table(place.table).dtypes == [("id", "string"), ("night", "int"), ("added", "string")]
    assert ("team", "Ann") in map(tuple, spark.sql(f"SHOW TBLPROPERTIES {place.table}").collect())
    assert spark.sql(f"SELECT * FROM {place.table} VERSION AS OF 0").count() == 11


@only("connector")
def test_the_connector_reads_a_delta_folder_and_what_it_turns_on_is_refused(spark, kind, tmp_path):
    for change in ("CLUSTER BY (id)", "SET TBLPROPERTIES ('delta.enableRowTracking' = true)"):
        (place := Destination.new(spark, "delta", tmp_path)).publish(1)
        spark.sql(f"ALTER TABLE delta.`{place.folder}` {change}")
        with pytest.raises(InputError, match="the feature"), place.stage():
            pytest.fail("the work began")
    assert rows_read(spark, place.folder) == [*range(11)]


@only("iceberg")
def test_an_iceberg_catalog_that_knows_the_current_version_and_forbids_purging(
    spark, kind, configure, tmp_path
):
    """Glue keeps that version as Hive does, and Nessie forbids purging by default."""
    catalog = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "hive",
        ".hadoop.datanucleus.schema.autoCreateAll": "true",
        ".hadoop.hive.metastore.schema.verification": "false",
        ".hadoop.iceberg.engine.hive.lock-enabled": "false",  # an embedded metastore has no tables for locks
        ".warehouse": f"{os.environ['HDFS']}/kept",
        ".table-default.gc.enabled": "false",
    }
    configure({f"spark.sql.catalog.kept{key}": value for key, value in catalog.items()})
    spark.sql("CREATE NAMESPACE kept.shop")
    place = Destination(spark, kind, str(tmp_path / "side"), "kept.shop")
    place.publish(1)
    assert place.night_loaded() == 1 and place.debris() == []
    assert "table:NAME" in one_line("stats", f"{os.environ['HDFS']}/kept/shop.db/Out", tmp_path / "stats")
