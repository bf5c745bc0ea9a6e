"""The types that files store, the one type that holds several without loss, and the way from one to it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.names import folded
from simspark.spark.failures import refusal
from simspark.spark.parquet import SPARK_SCHEMA
from simspark.spark.private import from_arrow_type
from simspark.spark.table import TIMES

_DIGITS: dict[T.DataType, int] = {T.ByteType(): 3, T.ShortType(): 5, T.IntegerType(): 10, T.LongType(): 19}
_NULL = T.NullType()


@dataclass(frozen=True, eq=False)
class Encoded(T.DataType):
    """A Parquet type that Spark reads only as bare bytes or numbers."""

    asked: T.DataType
    meant: T.DataType
    decode: Callable[[Column], Column]

    def jsonValue(self) -> str | dict[str, object]:
        return self.asked.jsonValue()

    def simpleString(self) -> str:
        return self.meant.simpleString()


def _from_local_nanoseconds(cells: Column) -> Column:
    since_1970 = F.expr("interval '0.000001' second") * F.call_function("div", cells, F.lit(1000))
    return F.expr("timestamp_ntz'1970-01-01 00:00:00'") + since_1970


def _from_nanoseconds(cells: Column) -> Column:
    return F.timestamp_micros(F.call_function("div", cells, F.lit(1000)))


def _from_uuid(cells: Column) -> Column:
    return F.regexp_replace(F.lower(F.hex(cells)), "^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")


def _from_halves(cells: bytes | list[bytes | None] | None) -> float | list[float] | None:
    if cells is None or isinstance(cells, bytes | bytearray):
        return cells and float(np.frombuffer(cells, "<f2")[0])  # type: ignore[return-value]
    nan = np.array(np.nan, "<f2").tobytes()
    return np.frombuffer(b"".join(cell or nan for cell in cells), "<f2").tolist()


def _halves(asked: T.DataType, meant: T.DataType) -> Encoded:
    return Encoded(asked, meant, lambda cells: F.udf(_from_halves, meant)(cells))


_HALF = _halves(T.BinaryType(), T.FloatType())
_HALVES = _halves(T.ArrayType(T.BinaryType()), T.ArrayType(T.FloatType()))

_STORED: dict[pa.DataType, T.DataType] = {
    pa.null(): Encoded(T.IntegerType(), _NULL, lambda cells: F.lit(None)),
    pa.uint8(): T.ShortType(),
    pa.uint16(): T.IntegerType(),
    pa.uint32(): T.LongType(),
    pa.uint64(): T.DecimalType(20),
    pa.string_view(): T.StringType(),
    pa.binary_view(): T.BinaryType(),
}


def parquet_fields(schema: pa.Schema) -> list[T.StructField]:
    """Spark's own note in the footer may be stale, so it speaks only for types that Parquet lacks."""
    noted = {
        field["name"]: T.StructField.fromJson(field).dataType
        for field in json.loads(schema.metadata[SPARK_SCHEMA]).get("fields", ())
        if re.search(r'"(udt"|interval|variant"|geo\w+\()', json.dumps(field["type"]))
    }
    # A UUID is text as a column of its own, and bytes deeper down.
    uuids = Encoded(T.BinaryType(), T.StringType(), _from_uuid)
    return [
        T.StructField(
            own.name, noted.get(own.name) or (uuids if own.type == pa.uuid() else _stored(own.type))
        )
        for own in schema
    ]


def _stored(kind: pa.DataType, is_element: bool = False) -> T.DataType:
    """Spark calls no Python on the elements of an array or a map, so float16 nested in one stays bytes."""
    if kind == pa.float16():
        return T.BinaryType() if is_element else _HALF
    if isinstance(kind, pa.BaseExtensionType):
        return _stored(kind.storage_type, is_element)
    if pa.types.is_dictionary(kind):
        return _stored(kind.value_type, is_element)
    if pa.types.is_map(kind):
        return T.MapType(_stored(kind.key_type, True), _stored(kind.item_type, True))
    if pa.types.is_struct(kind):
        return T.StructType([T.StructField(field.name, _stored(field.type, is_element)) for field in kind])
    if pa.types.is_nested(kind):
        is_vector = kind.value_type == pa.float16() and not is_element
        return _HALVES if is_vector else T.ArrayType(_stored(kind.value_type, True))
    if pa.types.is_timestamp(kind):
        if kind.unit == "ns":
            if kind.tz:
                return Encoded(T.LongType(), T.TimestampType(), _from_nanoseconds)
            return Encoded(T.LongType(), T.TimestampNTZType(), _from_local_nanoseconds)
        return T.TimestampType() if kind.tz or kind.unit == "s" else T.TimestampNTZType()
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return T.LongType() if kind.bit_width == 64 else T.IntegerType()
    if pa.types.is_decimal(kind):
        return T.DecimalType(kind.precision, kind.scale)
    if pa.types.is_fixed_size_binary(kind):
        return T.BinaryType()
    return _STORED.get(kind) or from_arrow_type(kind)


def widened(one: T.DataType, other: T.DataType = _NULL) -> T.DataType:
    """The type that holds both. Raises TypeError where there is none."""
    one, other = (each.meant if isinstance(each, Encoded) else each for each in (one, other))
    one, other = other if one == _NULL else one, one if other == _NULL else other
    if isinstance(one, T.ArrayType) and isinstance(other, T.ArrayType):
        return T.ArrayType(widened(one.elementType, other.elementType))
    if isinstance(one, T.MapType) and isinstance(other, T.MapType):
        return T.MapType(widened(one.keyType, other.keyType), widened(one.valueType, other.valueType))
    if isinstance(one, T.StructType) and isinstance(other, T.StructType):
        fields: dict[str, T.StructField] = {}
        for field in (*one, *other):
            known = fields.get(folded(field.name), field)
            fields[folded(field.name)] = T.StructField(known.name, widened(known.dataType, field.dataType))
        return T.StructType(list(fields.values()))
    if isinstance(one, T.NumericType) and isinstance(other, T.NumericType):
        return _wider_number(one, other)
    if one != other and isinstance(one, TIMES) and isinstance(other, TIMES):
        return T.TimestampType() if T.TimestampType() in (one, other) else T.TimestampNTZType()
    if one != other:
        raise TypeError
    return one


def _wider_number(one: T.DataType, other: T.DataType) -> T.DataType:
    if {one, other} & {T.FloatType(), T.DoubleType()}:
        return one if one == other else T.DoubleType()
    if one in _DIGITS and other in _DIGITS:
        return max(one, other, key=_DIGITS.__getitem__)
    decimals = [
        each if isinstance(each, T.DecimalType) else T.DecimalType(_DIGITS[each]) for each in (one, other)
    ]
    scale = max(each.scale for each in decimals)
    digits = max(each.precision - each.scale for each in decimals)
    if digits + scale > 38:
        raise TypeError
    return T.DecimalType(digits + scale, scale)


def only_fields(kind: T.DataType, paths: list[list[str]]) -> T.DataType:
    """Without the nested fields that no path leads to or through."""
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(only_fields(kind.elementType, paths))
    if not isinstance(kind, T.StructType) or [] in paths:
        return kind
    kept = [
        T.StructField(field.name, only_fields(field.dataType, below))
        for field in kind
        if (below := [rest for first, *rest in paths if first == folded(field.name)])
    ]
    return T.StructType(kept) if kept else kind


def writable(kind: T.DataType) -> T.DataType:
    """With text for what is null in every file: Parquet has no column without a type."""
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(writable(kind.elementType))
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, writable(field.dataType)) for field in kind])
    return T.StringType() if kind == _NULL else kind


def converted(cells: Column, own: T.DataType, to: T.DataType, place: str) -> Column:
    """From a file's type to the table's. `place` names the column and the file, for a refusal."""
    if isinstance(own, Encoded):
        cells, own = own.decode(cells), own.meant
    if own == to:
        return cells
    if isinstance(own, T.ArrayType) and isinstance(to, T.ArrayType):
        return F.transform(cells, lambda each: converted(each, own.elementType, to.elementType, place))
    if isinstance(own, T.MapType) and isinstance(to, T.MapType):
        cells = F.transform_keys(cells, lambda key, _: converted(key, own.keyType, to.keyType, place))
        return F.transform_values(cells, lambda _, each: converted(each, own.valueType, to.valueType, place))
    if isinstance(own, T.StructType) and isinstance(to, T.StructType):
        return F.when(cells.isNotNull(), F.struct(*matched(cells.getField, own, to, place)))
    if isinstance(own, T.DateType | T.TimestampNTZType) and to == T.TimestampType():
        # In UTC, and not in the session's zone.
        return F.concat(cells.cast("timestamp_ntz").cast("string"), F.lit("Z")).cast(to)
    if to == T.DoubleType() and own in (T.LongType(), T.DecimalType(20)):
        lossy = refusal(
            f"{place} has whole numbers too long for the floats of other files. Give it one type in all."
        )
        return F.when(~cells.between(-(2**53), 2**53), lossy).otherwise(cells.cast(to))
    return cells.cast(to)


def matched(find: Callable[[str], Column], own: T.StructType, to: T.StructType, place: str) -> list[Column]:
    """Each field of `to`, from the field of that name in any case, or else null."""
    by_folded = {folded(field.name): field for field in own}

    def cells(field: T.StructField) -> Column:
        if (stored := by_folded.get(folded(field.name))) is None:
            return F.lit(None).cast(field.dataType)
        return converted(
            find(stored.name), stored.dataType, field.dataType, f"Column {field.name!r} of {place}"
        )

    return [cells(field).alias(field.name) for field in to]
