"""A `--where` that Python can apply to Arrow tables, with the very result that Spark would give."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import Column, SparkSession
from pyspark.sql import types as T

from simspark.spark.private import Expression, optimized_filter

_LOGIC = {"And": "and_kleene", "Or": "or_kleene", "Not": "invert"}
_TESTS: dict[str, Callable[[pa.ChunkedArray, pa.Array], pa.ChunkedArray]] = {
    "IsNull": lambda cells, _: pc.is_null(cells),
    "IsNotNull": lambda cells, _: pc.is_valid(cells),
    "EqualTo": lambda cells, values: pc.equal(cells, values[0]),
    "LessThan": lambda cells, values: pc.less(cells, values[0]),
    "LessThanOrEqual": lambda cells, values: pc.less_equal(cells, values[0]),
    # To Spark, NaN is greater than every number.
    "GreaterThan": lambda cells, values: pc.invert(pc.less_equal(cells, values[0])),
    "GreaterThanOrEqual": lambda cells, values: pc.invert(pc.less(cells, values[0])),
    "In": lambda cells, values: reduce(pc.or_, (pc.equal(cells, value) for value in values)),
    "InSet": lambda cells, values: pc.if_else(pc.is_valid(cells), pc.is_in(cells, values), None),
    "StartsWith": lambda cells, values: pc.starts_with(cells, values[0].as_py()),
    "EndsWith": lambda cells, values: pc.ends_with(cells, values[0].as_py()),
    "Contains": lambda cells, values: pc.match_substring(cells, values[0].as_py()),
}


@dataclass(frozen=True)
class Condition:
    """A test of one column against constants, or the logic between other conditions."""

    kind: str  # as Catalyst names it
    parts: tuple["Condition", ...] = ()
    column: str = ""
    values: pa.Array = None

    @property
    def columns(self) -> list[str]:
        return [name for part in self.parts for name in part.columns] or [self.column]

    def mask(self, table: pa.Table) -> pa.ChunkedArray:
        if self.parts:
            return pc.call_function(_LOGIC[self.kind], [part.mask(table) for part in self.parts])
        return _TESTS[self.kind](table[self.column].cast(self.values.type, safe=False), self.values)

    def may_pass(self, extremes: pa.Table) -> bool:
        """Whether any row can, given the least and the greatest value of some columns as two rows."""
        if self.kind in ("And", "Or"):
            return (all if self.kind == "And" else any)(part.may_pass(extremes) for part in self.parts)
        if self.column not in extremes.column_names:
            return True
        if self.kind == "EqualTo":
            sides = (
                Condition(f"{side}ThanOrEqual", (), self.column, self.values) for side in ("Less", "Greater")
            )
            return all(side.may_pass(extremes) for side in sides)
        return "Than" not in self.kind or pc.any(self.mask(extremes)).as_py()


def translated(
    spark: SparkSession, schema: T.StructType, types: pa.Schema, conjuncts: Sequence[Column]
) -> Condition | None:
    """None where Spark has to apply them. `types` are those of the columns that Python can read."""
    # Spark pushes no filter through a Python function, so the condition stays whole.
    opaque = spark.range(1).mapInArrow(lambda batches: batches, schema)
    try:
        root = optimized_filter(opaque.where(reduce(and_, conjuncts)))
        return root and _condition(root, types)
    except (PySparkException, NotImplementedError, KeyError, pa.ArrowInvalid):
        return None


def _condition(node: Expression, types: pa.Schema) -> Condition:
    if node.kind in _LOGIC:
        return Condition(node.kind, tuple(_condition(child, types) for child in node.children))
    if node.kind == "AttributeReference":
        return Condition("EqualTo", (), types.field(str(node.values[0])).name, pa.array([True]))
    if node.kind not in _TESTS:
        raise NotImplementedError
    tested, *constants = node.children
    cast_to = json.loads(tested.type) if tested.kind == "Cast" else None
    tested = tested.children[0] if cast_to in ("double", "long") else tested
    texts = [*node.values, *(each.values[0] if each.kind == "Literal" else None for each in constants)]
    if tested.kind != "AttributeReference" or None in texts or "collate" in tested.type:
        raise NotImplementedError
    kind = types.field(name := str(tested.values[0])).type
    is_whole, is_float = pa.types.is_integer(kind), pa.types.is_floating(kind)
    if cast_to and (is_whole or (is_float and cast_to == "double")):
        kind = pa.float64() if cast_to == "double" else pa.int64()
    elif cast_to or pa.types.is_binary(kind) or (texts and pa.types.is_nested(kind)):
        raise NotImplementedError
    if is_float and (node.kind == "InSet" or "nan" in map(str.lower, map(str, texts))):
        raise NotImplementedError  # the two disagree on NaN, and in a set on -0.0
    if pa.types.is_temporal(kind):  # kept as days or microseconds
        return Condition(node.kind, (), name, pa.array([int(str(text)) for text in texts], kind))
    return Condition(node.kind, (), name, pa.array(texts).cast(kind) if texts else pa.array([], kind))
