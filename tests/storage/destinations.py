"""One destination of each kind, with a reader that is not simspark's and a way to see debris."""

import json
import os
import re
import secrets
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder

from simspark.jobs.registry import COMMANDS
from simspark.storage.fs.locations import locate
from simspark.storage.outputs import open_output
from simspark.storage.write.opening import open_sink
from simspark.storage.write.options import WriteOptions

ON_SERVERS = os.environ.get("SIMSPARK_TEST_SINKS")
KINDS = (ON_SERVERS or "disk,delta,jsonl,memory").split(",")


def only(*kinds):
    """A test for those of them that this run has."""
    kinds = [kind for kind in kinds if kind in KINDS]
    return pytest.mark.parametrize("kind", kinds) if kinds else lambda test: None


def lake_settings(kinds, folder):
    """For a Spark that also reads the spark-defaults.conf of scripts/lake."""
    return {
        "spark.driver.memory": "1g",
        "spark.driver.extraJavaOptions": f"-XX:TieredStopAtLevel=1 -Dderby.system.home={folder}",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        "spark.sql.catalogImplementation": "hive" if "hive" in kinds else "in-memory",
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/metastore;create=true",
        "spark.sql.catalog.ice.cache-enabled": "false",
        "spark.databricks.delta.snapshotPartitions": "1",  # of 50, which only take time here
    }


@dataclass
class Destination:
    spark: object
    # disk, hdfs, abfs, s3, delta, delta-s3, jsonl, jsonl-s3, memory, hive, iceberg or connector (Delta's)
    kind: str
    parent: str
    space: str | None = None

    @classmethod
    def new(cls, spark, kind, folder):
        name = f"t{secrets.token_hex(4)}"
        roots = {
            "hdfs": os.environ.get("HDFS"),
            "abfs": os.environ.get("ABFS"),
            "s3": "s3a://lake",
            "delta-s3": "s3a://lake",
            "jsonl-s3": "s3a://lake",
        }
        space = {
            "memory": name,
            "connector": name,
            "hive": f"spark_catalog.{name}",
            "iceberg": f"ice.{name}",
        }.get(kind)
        if space:
            spark.sql(
                f"CREATE NAMESPACE {space}" + f" LOCATION 's3a://lake/{name}.db'" * (kind == "connector")
            )
        return cls(spark, kind, f"{roots.get(kind, folder)}/{name}", space)

    @property
    def folder(self):
        return f"{self.parent}/out"

    @property
    def table(self):
        return f"{self.space}.`Out`"

    def options(self, dated=""):
        if self.space:
            self.spark.conf.set(
                "spark.sql.sources.default", "delta" if self.kind == "connector" else "parquet"
            )
            return {"output": f"table:{self.table}", "artifacts": self.folder + dated}
        format = self.kind.removesuffix("-s3")
        return {"output": self.folder + dated} | (
            {"output_format": format} if format in ("delta", "jsonl") else {}
        )

    def stage(self, kind="neighbors"):
        options = WriteOptions(**self.options())
        return open_sink(self.spark, options, kind, [], COMMANDS[kind].main_table).stage()

    def rows_for(self, night):
        """Night N has N + 10 rows, each of which says N."""
        return self.spark.range(0, night + 10, 1, 2).selectExpr("id", f"{night} AS night")

    def commit(self, sink, night):
        sink.commit({"_model/model.json": str(night).encode()}, {"kind": "neighbors", "night": night})

    def publish(self, night):
        with self.stage() as sink:
            sink.write("", self.rows_for(night))
            self.commit(sink, night)

    def night_loaded(self):
        """The night that simspark finds, which must be whole and unmixed."""
        if self.space:
            self.spark.catalog.refreshTable(self.table)
        stored = open_output(self.spark, self.folder)
        night = whole_night([row.night for row in stored.tables(self.spark)[""].collect()])
        # A catalog's table is committed just before its side files.
        assert stored.manifest["night"] == night or (self.space and stored.manifest["night"] < night)
        assert stored.read_bytes("_model/model.json") == str(stored.manifest["night"]).encode()
        return night

    def night_read_by_others(self):
        if self.space:
            return whole_night([row.night for row in self.spark.table(self.table).collect()])
        if "delta" in self.kind:
            table = DeltaTable(self.folder.replace("s3a:", "s3:"), storage_options={"AWS_ALLOW_HTTP": "true"})
            return whole_night(delta_nights(table))
        if "jsonl" in self.kind:
            text = b"".join(file.read_bytes() for file in locate(None, self.folder).data_files())
            return whole_night([json.loads(line)["night"] for line in text.splitlines()])
        if self.kind in ("hdfs", "abfs"):
            rows = pa.Table.from_pylist(
                [row.asDict() for row in self.spark.read.parquet(self.folder).collect()]
            )
        else:
            at = locate(None, self.folder)
            rows = pa.concat_tables(
                pq.read_table(pa.BufferReader(file.read_bytes())) for file in at.data_files()
            )
        return whole_night(rows["night"].to_pylist())

    def debris(self):
        """All but the output's own files and, for Delta, the rows of its earlier versions."""
        stored, parent = open_output(self.spark, self.folder), locate(self.spark, self.parent)
        own = [
            r"_manifest\.json",
            "_SUCCESS",
            f"({stored.manifest.get('side_folder')}/)?(_model/model.json|_started|_commit|_SUCCESS)",
        ]
        own += [re.escape(file) for file in stored.manifest["tables"][""].get("files", ())]
        own += [re.escape(file) for file in stored.manifest["tables"][""].get("copies", ())]
        own += [f"{path.rpartition('/')[0]}/.*" for path in stored.manifest["tables"][""].get("parquet", ())]
        if "delta" in self.kind:
            log = "".join(
                file.read_bytes().decode("latin-1") for file in (stored.location / "_delta_log").children()
            )
            own += ["_delta_log/.*", *(f"{run}/.*" for run in set(re.findall(r"run-[0-9a-f]{12}", log)))]
        files = [file.location.below(parent) for file in parent.walk(side_files=True)]
        found = [at for at in files if not re.fullmatch(f"out/({'|'.join(own)}|.*\\.crc)", at)]
        if self.space:
            found += [row.tableName for row in self.spark.sql(f"SHOW TABLES IN {self.space}").collect()]
            found = [name for name in found if name.lower() != "out"]
        if self.kind in ("memory", "hive"):
            used = {file.rpartition("/")[2] for file in self.spark.table(self.table).inputFiles()}
            database = locate(self.spark, self.spark.catalog.getDatabase(self.space).locationUri)
            found += [file.location.path for file in database.walk() if file.location.name not in used]
        return found


def delta_nights(table):
    """By DataFusion, which shares no code with Spark's reader or ours."""
    return pa.table(QueryBuilder().register("t", table).execute("SELECT night FROM t").read_all())[
        "night"
    ].to_pylist()


def whole_night(nights):
    assert nights and nights == [nights[0]] * (nights[0] + 10), f"mixed or partial: {nights}"
    return nights[0]
