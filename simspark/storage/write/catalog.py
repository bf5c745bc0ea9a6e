"""`table:NAME`. The table itself stays, with its grants and properties, and only its rows are switched.

Iceberg and Delta stage the rows in a table of their own, and overwrite NAME in one commit. A Hive
table has no such commit, so its rows go to a new folder, `NAME_simspark/TOKEN`, and NAME is pointed there.
An empty table, `NAME_simspark_TOKEN`, is the run's claim: a later run takes over by dropping it.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriterV2, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import InputError
from simspark.spark.columns import quoted
from simspark.spark.writing import OutputTable, as_frame
from simspark.storage.fs.locations import Location, locate
from simspark.storage.outputs import TABLE_NAMES, Manifest, StoredOutput
from simspark.storage.write.files import Written, check_count, counted, write_files
from simspark.storage.write.ownership import held_folder
from simspark.storage.write.sink import Files, FolderSink, Sink

_MARK, _WHOLE = "simspark.format_version", "simspark.part_of"
_PART = r"\s*(?:`((?:[^`]|``)+)`|(\w+))\s*"
_FILE_FORMATS = ("avro", "csv", "hive", "json", "orc", "parquet")
_METASTORE_AWAY = r"(Unable to instantiate|TTransportException|ConnectException).*"
_DISPOSABLE = "_disposable"  # in a folder of rows that may be deleted unless the table points to it
_COMMITTING = "_committing"  # in one that its run may yet point the table to


@dataclass(frozen=True)
class CatalogTable:
    spark: SparkSession
    parts: tuple[str, ...]

    @classmethod
    def named(cls, spark: SparkSession, name: str) -> "CatalogTable":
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

    def __add__(self, suffix: str) -> "CatalogTable":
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

    def is_in(self, folder: Location) -> bool:
        return self.exists() and self.folder().name == folder.name

    def alter(self, change: str) -> None:
        self.spark.sql(f"ALTER TABLE {self.sql} {change}")

    def create_over(self, folder: Location, properties: Mapping[str, str]) -> None:
        self.spark.sql(f"CREATE TABLE {self.sql} USING parquet {_place(folder)} {_properties(properties)}")

    def drop(self, purge: bool = False) -> None:
        if purge:
            with suppress(Exception):  # Iceberg refuses where the catalog collects the files by itself
                self.spark.sql(f"DROP TABLE IF EXISTS {self.sql} PURGE")
        self.spark.sql(f"DROP TABLE IF EXISTS {self.sql}")

    def check_replaceable(self) -> None:
        if self.exists() and _MARK not in self.properties():
            raise InputError(f"The table {self} exists, and simspark did not write it. Choose another name.")

    def added_columns(self, schema: T.StructType) -> list[str]:
        """As SQL. Spark can add to a Hive table's columns, but any other change takes a new table."""
        own = {name.casefold(): kind for name, kind in _columns(self.spark.table(self.sql).schema)}
        for name, kind in _columns(schema):
            if own.get(name.casefold(), kind) != kind:
                raise InputError(
                    f"The column {name!r} of the table {self} is {own[name.casefold()]}, and would become "
                    f"{kind}. Changing that would lose the table's grants, so it is left as it is. "
                    "Drop the table and grant again after the next run, or choose another name."
                )
        return [
            f"{quoted(field.name)} {_sql_type(field.dataType)}"
            for field in schema
            if field.name.casefold() not in own
        ]


def same_table(spark: SparkSession, *names: str) -> bool:
    current = (spark.catalog.currentCatalog(), spark.catalog.currentDatabase())
    parts = [CatalogTable.named(spark, name).parts for name in names]
    return len({".".join((*current[: max(0, 3 - len(each))], *each)).casefold() for each in parts}) == 1


class CatalogSink(Sink):
    def __init__(
        self, table: CatalogTable, main_part: str, side_sink: Callable[[], FolderSink], keeps_side_files: bool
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

    def write(self, name: str, table: OutputTable, rows: int = 0, key: str = "") -> Written:
        df, target = as_frame(table), self._table + name
        target.check_replaceable()
        if self._folders:
            if target.exists():
                target.added_columns(df.schema)  # refuses before the rows are written
            ((folder := self._rows_folder(name)) / _DISPOSABLE).write_bytes(b"")
            self.written[name] = write_files(table, folder, "parquet", folder / "_tasks")
            (folder / "_tasks").remove()
        else:
            staged = self._own + f"{name}_rows"
            self.written[name] = Written(self._spark, df.schema, self._create(df, staged), catalog=staged.sql)
        return self.written[name]

    def _create(self, df: DataFrame, table: CatalogTable) -> int:
        """Returns the number of its rows."""
        if self._provider == "delta":  # it writes by a query of its own, of which Spark observes nothing
            self._writer(df, table).create()
            return self._spark.table(table.sql).count()
        written = counted(df, lambda rows: self._writer(rows, table).create())
        check_count(written, self._spark.table(table.sql).count(), table)
        return written

    def _rows_folder(self, name: str) -> Location:
        assert self._folders
        return self._folders / f"{self.token}-{name}".rstrip("-")

    def _writer(self, df: DataFrame, table: CatalogTable, kept: Mapping[str, str] = {}) -> DataFrameWriterV2:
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
                self._point(table, each.schema, self._rows_folder(name))
            else:
                self._overwrite(table, each.table)
        for name in {*TABLE_NAMES} - {*self.written} if self._main != self._table else ():
            self._drop_part(self._table + name)
        if self._side is None:
            # The warehouse may be out of the driver's reach, or its place a secret.
            with suppress(InputError, OSError, AnalysisException):
                held_folder(self._side_sink().output).remove()
            return None
        self._side.written = {
            name: Written(self._spark, each.schema, each.rows, catalog=str(self._table + name))
            for name, each in self.written.items()
        }
        return self._side.commit(files, manifest)

    def _drop_part(self, table: CatalogTable) -> None:
        """One that an earlier run wrote and this one did not, which would pass for tonight's."""
        if table.exists() and table.properties().get(_WHOLE) == self._marks[_WHOLE]:
            if self._folders:
                (table.folder() / _DISPOSABLE).write_bytes(b"")
            table.drop(purge=self._provider == "iceberg")

    def _overwrite(self, table: CatalogTable, rows: DataFrame) -> None:
        properties = table.properties() if table.exists() else None
        self.check_claim()
        if properties is None:
            self._writer(rows, table).create()
        elif _columns(self._spark.table(table.sql).schema) == _columns(rows.schema):
            writer = rows.writeTo(table.sql)
            if (snapshot := properties.get("current-snapshot-id", "")).isdigit():
                # Iceberg then refuses the commit if another run has made one since the claim was checked.
                writer = writer.option("isolation-level", "serializable")
                writer = writer.option("validate-from-snapshot-id", snapshot)
            writer.overwrite(F.lit(True))
        else:
            # Iceberg keeps the properties by itself, and lists among them some that cannot be set.
            self._writer(rows, table, {} if self._provider == "iceberg" else properties).replace()

    def _point(self, table: CatalogTable, schema: T.StructType, folder: Location) -> None:
        """The table can be read after each step: a column that its files lack is null."""
        old = table.folder() if table.exists() else None
        if old and old.ancestors[0].name == folder.ancestors[0].name:
            (old / _DISPOSABLE).write_bytes(b"")
        is_managed = old is not None and table.details()["Type"] == "MANAGED"  # as release 0.1.0 made them
        (folder / _COMMITTING).write_bytes(b"")
        self.check_claim()
        if old is None:
            table.create_over(folder, self._marks)
        else:
            if added := table.added_columns(schema):
                table.alter(f"ADD COLUMNS ({', '.join(added)})")
            table.alter(f"SET {_place(folder)}")
            if is_managed:
                old.remove()
        self._spark.catalog.refreshTable(table.sql)
        for mark in (_COMMITTING, _DISPOSABLE):
            (folder / mark).remove()

    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        with nullcontext(self._side) if self._side else self._side_sink().stage() as side:
            for name, each in self.written.items():
                side.write(name, each.table, each.rows)
            return side.hold(files, manifest)

    def _clear(self) -> None:
        if self._folders:
            # Listed before the claim is checked, so that none of it can be a later run's.
            folders = self._folders.children()
            if not self._has_claim():
                folders = [folder for folder in folders if folder.name.startswith(self.token)]
            for folder in folders:
                table = self._table + folder.name.partition("-")[2]
                if (folder / _COMMITTING).exists():
                    # No step of a metastore's is conditional. That run may only have stalled, so its
                    # rows are spared until the run after this one.
                    (folder / _COMMITTING).remove()
                elif (folder / _DISPOSABLE).exists() and not table.is_in(folder):
                    folder.remove()
        self._drop_staging(own=True)

    def _drop_staging(self, own: bool) -> None:
        """This run's staging tables, or those of all others; each claim before its rows."""
        *space, name = self._table.parts
        within = f"IN {CatalogTable(self._spark, tuple(space)).sql}" if space else ""
        for found in sorted(row.tableName for row in self._spark.sql(f"SHOW TABLES {within}").collect()):
            staging = re.fullmatch(rf"{re.escape(name)}_simspark_([0-9a-f]{{12}})(_\w*rows)?", found, re.I)
            if staging and own == (staging[1] == self.token):
                CatalogTable(self._spark, (*space, found)).drop(purge=self._provider == "iceberg")


def _default_provider(spark: SparkSession) -> str:
    """Empty where the server will not tell, and so is left to choose."""
    with suppress(AnalysisException):
        return str(spark.conf.get("spark.sql.sources.default"))
    return ""


def _check_lasting(spark: SparkSession, table: CatalogTable) -> None:
    # Databricks has a catalog of its own, and does not always tell its settings.
    with suppress(AnalysisException):
        if spark.conf.get("spark.sql.catalogImplementation", None) is None:
            raise InputError(
                f"The table {table} would be in Spark's in-memory catalog, and vanish when Spark stops. Set "
                "spark.sql.catalogImplementation to hive (in-memory, if that is meant), or name a catalog."
            )


def _columns(schema: T.StructType) -> list[tuple[str, str]]:
    """Names and types, without the comments that users have added."""
    return [
        (
            field.name,
            field.dataType.simpleString() + " (a distance)" * ("simspark.is_distance" in field.metadata),
        )
        for field in schema
    ]


def _sql_type(kind: T.DataType) -> str:
    """`simpleString` does not quote the names of fields."""
    if isinstance(kind, T.StructType):
        return f"struct<{', '.join(f'{quoted(field.name)}: {_sql_type(field.dataType)}' for field in kind)}>"
    return f"array<{_sql_type(kind.elementType)}>" if isinstance(kind, T.ArrayType) else kind.simpleString()


def _text(value: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"


def _place(folder: Location) -> str:
    return f"LOCATION {_text(folder.address)}"


def _properties(values: Mapping[str, str]) -> str:
    return f"TBLPROPERTIES ({', '.join(f'{_text(key)} = {_text(value)}' for key, value in values.items())})"
