"""`table:NAME`. The table itself stays, with its grants and properties, and only its rows are switched.

Iceberg and Delta stage the rows in a table of their own, and overwrite NAME in one commit. A Hive
table has no such commit, so its rows go to a new folder, `NAME_simspark/TOKEN`, and NAME is pointed there.
An empty table, `NAME_simspark_TOKEN`, is the run's claim: a later run takes over by dropping it.
"""

import logging
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from simspark.errors import InputError
from simspark.spark.columns import quoted
from simspark.spark.writing import OutputTable, as_frame
from simspark.storage.fs.locations import Location, locate
from simspark.storage.outputs import TABLE_NAMES, Manifest, StoredOutput
from simspark.storage.write import sink
from simspark.storage.write.ownership import held_folder
from simspark.storage.write.sink import Files, FolderSink, Sink, Written

log = logging.getLogger(__name__)

_MARK, _WHOLE = "simspark.format_version", "simspark.part_of"
_PART = r"\s*(?:`((?:[^`]|``)+)`|(\w+))\s*"
_FILE_FORMATS = ("avro", "csv", "hive", "json", "orc", "parquet")
_METASTORE_AWAY = r"(Unable to instantiate|TTransportException|ConnectException).*"
_DISPOSABLE = "_disposable"  # in a folder of rows that may be deleted unless the table points to it


@dataclass(frozen=True)
class Table:
    spark: SparkSession
    parts: tuple[str, ...]

    @classmethod
    def named(cls, spark: SparkSession, name: str) -> "Table":
        if not re.fullmatch(rf"{_PART}(\.{_PART})*", name):
            raise InputError(f"{name!r} is not a table name. Quote odd characters with backticks.")
        return cls(spark, tuple(plain or odd.replace("``", "`") for odd, plain in re.findall(_PART, name)))

    def __str__(self) -> str:
        return ".".join(
            part if re.fullmatch(r"[A-Za-z_]\w*", part, re.A) else quoted(part) for part in self.parts
        )

    @property
    def sql(self) -> str:
        return ".".join(map(quoted, self.parts))

    def __add__(self, suffix: str) -> "Table":
        """`NAME_columns` for `columns`."""
        return replace(self, parts=(*self.parts[:-1], f"{self.parts[-1]}_{suffix}")) if suffix else self

    def exists(self) -> bool:
        return self.spark.catalog.tableExists(self.sql)

    def details(self) -> dict[str, str]:
        rows = self.spark.sql(f"DESCRIBE EXTENDED {self.sql}").collect()
        return {row[0]: row[1] for row in rows}  # the columns come first, and so hide no detail

    def properties(self) -> dict[str, str]:
        return {row.key: row.value for row in self.spark.sql(f"SHOW TBLPROPERTIES {self.sql}").collect()}

    def folder(self) -> Location:
        address = self.details()["Location"]  # escaped or not, by Spark's version
        return at if (at := locate(self.spark, address)).exists() else locate(self.spark, unquote(address))

    def alter(self, change: str) -> None:
        self.spark.sql(f"ALTER TABLE {self.sql} {change}")

    def is_external(self) -> bool:
        return self.details()["Type"] == "EXTERNAL"

    def create_over(self, folder: Location, properties: Mapping[str, str]) -> None:
        self.spark.sql(f"CREATE TABLE {self.sql} USING parquet {_place(folder)} {_properties(properties)}")

    def move(self, target: "Table") -> None:
        if self.is_external():  # Glue cannot rename a table
            target.create_over(self.folder(), self.properties())
            self.drop()
        else:
            self.alter(f"RENAME TO {replace(target, parts=target.parts[-2:]).sql}")

    def drop(self, purge: bool = False) -> None:
        self.spark.sql(f"DROP TABLE IF EXISTS {self.sql} {'PURGE' * purge}")

    def check_replaceable(self) -> None:
        """Refuse a table that simspark did not write, after undoing a swap that was interrupted."""
        if not self.exists() and (aside := self + "simspark_old").exists():
            aside.move(self)
            log.warning("Put back the table %s, which an interrupted swap had moved aside.", self)
        if self.exists() and _MARK not in self.properties():
            raise InputError(f"The table {self} exists, and simspark did not write it. Choose another name.")


def same_table(spark: SparkSession, *names: str) -> bool:
    current = (spark.catalog.currentCatalog(), spark.catalog.currentDatabase())
    parts = [Table.named(spark, name).parts for name in names]
    return len({".".join((*current[: max(0, 3 - len(each))], *each)).casefold() for each in parts}) == 1


class CatalogSink(Sink):
    def __init__(
        self, table: Table, main_part: str, side_sink: Callable[[], FolderSink], keeps_side_files: bool
    ) -> None:
        super().__init__(f"the table {table}")
        self._table, self._main, self._side_sink = table, table + main_part, side_sink
        self._spark = table.spark
        self._side = side_sink() if keeps_side_files else None
        self._own = table + f"simspark_{self.token}"
        self._marks = {_MARK: "1", _WHOLE: table.parts[-1].lower()}
        self._provider = ""
        self._folders: Location | None = None  # where a Hive table's rows are kept

    def _claim(self, stack: ExitStack) -> None:
        try:
            self._main.check_replaceable()
            provider = self._main.details().get("Provider") if self._main.exists() else None
            self._provider = provider or _default_provider(self._spark)
            using = f"USING {self._provider}" if self._provider else ""
            # Also the trial of the name, the schema and the right to create a table there.
            self._spark.sql(f"CREATE TABLE {self._own.sql} (claim INT) {using} {_properties(self._marks)}")
        except AnalysisException as error:
            if away := re.search(_METASTORE_AWAY, str(error)):
                raise OSError(f"The metastore of {self.name} does not answer: {away[0][:300]}") from None
            raise InputError(f"Cannot write {self.name}: {str(error).strip().splitlines()[0]}") from None
        stack.callback(self._clear_up)
        details = self._own.details()
        self._provider = details.get("Provider", self._provider).lower()
        if self._provider != "iceberg" and details.get("Catalog") == "spark_catalog":
            _check_lasting(self._spark, self._table)
        if self._provider in _FILE_FORMATS:
            self._folders = self._own.folder().beside(f"{self._table.parts[-1].lower()}_simspark")
        self._drop_staging(own=False)
        if self._side:
            stack.enter_context(self._side.stage())

    def _has_claim(self) -> bool:
        return self._own.exists()

    def write(self, name: str, table: OutputTable) -> Written:
        (self._table + name).check_replaceable()
        if self._folders:
            (self._rows_folder(name) / _DISPOSABLE).write_bytes(b"")
            self.written[name] = sink.write_folder(table, self._rows_folder(name))
        else:
            staged = self._own + f"{name}_rows"
            rows = sink.counted(as_frame(table), lambda rows: self._writer(rows, staged).create())
            self.written[name] = Written(self._spark.table(staged.sql), rows)
            sink.check_count(rows, self.written[name].table.count(), staged)
        return self.written[name]

    def _rows_folder(self, name: str) -> Location:
        assert self._folders
        return self._folders / f"{self.token}-{name}".rstrip("-")

    def _writer(self, df: DataFrame, table: Table, kept: Mapping[str, str] = {}) -> Any:
        writer = df.writeTo(table.sql).using(self._provider)
        for key, value in {**kept, **self._marks}.items():
            writer = writer.tableProperty(key, value)
        return writer

    def commit(self, files: Files, manifest: Manifest) -> StoredOutput | None:
        if self._side:
            self._side.check_claim()
        for name, each in self.written.items():
            table = self._table + name
            table.check_replaceable()
            if self._folders:
                self._point(table, each.table, self._rows_folder(name))
            else:
                self._overwrite(table, each.table)
        for name in {*TABLE_NAMES} - {*self.written} if self._main != self._table else ():
            self._drop_part(self._table + name)
        if self._side is None:
            # The warehouse may be out of the driver's reach, or its place a secret.
            with suppress(InputError, OSError, AnalysisException):
                held_folder(self._side_sink().output).remove()
            return None
        self._side.catalog_tables = {
            name: {
                "schema": each.table.schema.jsonValue(),
                "rows": each.rows,
                "catalog": str(self._table + name),
            }
            for name, each in self.written.items()
        }
        return self._side.commit(files, manifest)

    def _drop_part(self, table: Table) -> None:
        """One that an earlier run wrote and this one did not, which would pass for tonight's."""
        if table.exists() and table.properties().get(_WHOLE) == self._marks[_WHOLE]:
            if self._folders:
                (table.folder() / _DISPOSABLE).write_bytes(b"")
            table.drop(purge=self._provider == "iceberg")

    def _overwrite(self, table: Table, rows: DataFrame) -> None:
        self.check_claim()
        if not table.exists():
            self._writer(rows, table).create()
        elif _columns(self._spark.table(table.sql)) == _columns(rows):
            rows.writeTo(table.sql).overwrite(F.lit(True))
        else:
            # Iceberg keeps the properties by itself, and lists among them some that cannot be set.
            kept = {} if self._provider == "iceberg" else table.properties()
            self._writer(rows, table, kept).replace()

    def _point(self, table: Table, rows: DataFrame, folder: Location) -> None:
        aside = table + "simspark_old"
        # Release 0.1.0 made managed tables, which lose their rows when renamed after a change of place.
        old = table.folder() if table.exists() and table.is_external() else None
        if old and old.ancestors[0].name == folder.ancestors[0].name:
            (old / _DISPOSABLE).write_bytes(b"")
        self.check_claim()
        if old and _columns(self._spark.table(table.sql)) == _columns(rows):
            table.alter(f"SET {_place(folder)}")
        else:
            kept = self._marks
            if table.exists():
                log.warning("%s cannot be altered to fit, and is made anew without its grants.", table)
                kept = table.properties() | kept
                aside.drop()
                table.move(aside)
            table.create_over(folder, kept)
        aside.drop()
        self._spark.catalog.refreshTable(table.sql)
        (folder / _DISPOSABLE).remove()

    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        with nullcontext(self._side) if self._side else self._side_sink().stage() as side:
            for name, each in self.written.items():
                side.write(name, each.table)
            return side.hold(files, manifest)

    def _clear(self) -> None:
        if self._folders:
            # Listed before the claim is checked, so that none of it can be a later run's.
            folders = self._folders.children()
            if not self._has_claim():
                folders = [folder for folder in folders if folder.name.startswith(self.token)]
            for folder in folders:
                table = self._table + folder.name.partition("-")[2]
                if (folder / _DISPOSABLE).exists():
                    table.check_replaceable()
                    if not table.exists() or table.folder().name != folder.name:
                        folder.remove()
        self._drop_staging(own=True)

    def _drop_staging(self, own: bool) -> None:
        """This run's staging tables, or those of all others; each claim before its rows."""
        *space, name = self._table.parts
        within = f"IN {Table(self._spark, tuple(space)).sql}" if space else ""
        for found in sorted(row.tableName for row in self._spark.sql(f"SHOW TABLES {within}").collect()):
            staging = re.fullmatch(rf"{re.escape(name)}_simspark_([0-9a-f]{{12}})(_\w*rows)?", found, re.I)
            if staging and own == (staging[1] == self.token):
                Table(self._spark, (*space, found)).drop(purge=self._provider == "iceberg")


def _default_provider(spark: SparkSession) -> str:
    """Empty where the server will not tell, and so is left to choose."""
    with suppress(AnalysisException):
        return str(spark.conf.get("spark.sql.sources.default"))
    return ""


def _check_lasting(spark: SparkSession, table: Table) -> None:
    # Databricks has a catalog of its own, and does not always tell its settings.
    with suppress(AnalysisException):
        if spark.conf.get("spark.sql.catalogImplementation", None) is None:
            raise InputError(
                f"The table {table} would be in Spark's in-memory catalog, and vanish when Spark stops. Set "
                "spark.sql.catalogImplementation to hive (in-memory, if that is meant), or name a catalog."
            )


def _columns(df: DataFrame) -> list[Any]:
    """Without the comments that users have added."""
    return [
        (field.name, field.dataType.simpleString(), field.metadata.get("simspark.is_distance"))
        for field in df.schema
    ]


def _text(value: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"


def _place(folder: Location) -> str:
    return f"LOCATION {_text(folder.address)}"


def _properties(values: Mapping[str, str]) -> str:
    return f"TBLPROPERTIES ({', '.join(f'{_text(key)} = {_text(value)}' for key, value in values.items())})"
