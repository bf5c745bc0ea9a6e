"""How cells are spelled in CSV and JSON Lines."""

import re

from pyspark.sql import Column, DataFrame, DataFrameWriter
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.spark.columns import column

# The start of what a spreadsheet would run. A plain number with a sign is harmless. Java reads this too.
_FORMULA = r"^(?=[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20])(?![-+][0-9]+(\.[0-9]+)?(?![\s\S]))"
_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_JSON = {"ignoreNullFields": "false", **_TIMES}
_CSV = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
    **_TIMES,
}
TEXT_FORMATS = ("csv", "jsonl")


def text_writer(rows: DataFrame, format: str) -> DataFrameWriter:
    if format == "jsonl":
        return rows.write.format("json").options(compression="none", **_JSON)
    cells = [_as_cell(own).alias(re.sub(_FORMULA, "'", own.name)) for own in rows.schema]
    return rows.select(cells).write.format("csv").options(compression="none", **_CSV)


def _as_cell(field: T.StructField) -> Column:
    cells, kind = column(field.name), field.dataType
    if isinstance(kind, T.NumericType | T.BooleanType | T.DateType | T.TimestampType | T.TimestampNTZType):
        return cells
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
        return F.to_json(cells, _JSON)
    return F.hex(cells) if kind == T.BinaryType() else F.regexp_replace(cells.cast("string"), _FORMULA, "'")
