"""The few machine operations that Numba has no words for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from simspark.numerics.compiling import callback

intrinsic: Any = extending.intrinsic  # callers do not pass its first argument
MASK_BITS, LANES = 64, 32


def formula_address(formula: Callable[[Any], float], argument: Any) -> int:
    """Compile a function of one named tuple of floats. The address is good in this process only."""
    signature = types.float64(types.NamedUniTuple(types.float64, len(argument._fields), argument))
    return callback(formula, signature).address


@intrinsic
def call_formula(typing: Any, address: Any, floats: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [values[1].type])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [values[1]])

    return types.float64(types.int64, types.UniTuple(types.float64, len(floats))), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] into the cache. An index past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@intrinsic
def word_at(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes from array[index] on, which need not be aligned."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(array, types.int64), generate


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """The bits of a float64. Among positive numbers they rise with the value, like a logarithm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic
def mask_at_least(typing: Any, array: Any, first: Any, least: Any) -> Any:
    """Bit i says whether array[first + i] >= least. All MASK_BITS of these float32 cells must exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        vector = ir.VectorType(ir.FloatType(), MASK_BITS)
        cells = builder.load(builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer()), align=4)
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), MASK_BITS), None)
        one = builder.insert_element(ir.Constant(vector, None), values[2], ir.IntType(32)(0))
        passed = builder.fcmp_ordered(">=", cells, builder.shuffle_vector(one, one, zeros))
        return builder.bitcast(passed, ir.IntType(MASK_BITS))

    return types.int64(array, types.int64, types.float32), generate


@intrinsic
def add_lanes(typing: Any, products: Any, supports: Any, cells: Any, first: Any, factor: Any) -> Any:
    """Add LANES bytes times the factor to uint16 products, and count those above 0 in uint8 supports."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def lanes(argument: int, bits: int) -> Any:
            data = context.make_array(signature.args[argument])(context, builder, values[argument]).data
            vector = ir.VectorType(ir.IntType(bits), LANES)
            return builder.bitcast(builder.gep(data, [values[3]]), vector.as_pointer())

        narrow, wide = builder.load(lanes(2, 8), align=1), ir.VectorType(ir.IntType(16), LANES)
        one = builder.insert_element(ir.Constant(wide, None), values[4], ir.IntType(32)(0))
        factors = builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        present = builder.zext(
            builder.icmp_unsigned("!=", narrow, ir.Constant(narrow.type, None)), narrow.type
        )
        for place, term in (
            (lanes(0, 16), builder.mul(factors, builder.zext(narrow, wide))),
            (lanes(1, 8), present),
        ):
            builder.store(builder.add(builder.load(place, align=1), term), place, align=1)
        return context.get_dummy_value()

    return types.void(products, supports, cells, types.int64, types.uint16), generate


@intrinsic
def count_and_add(typing: Any, sums: Any, row: Any, term: Any) -> Any:
    """Add 1 to sums[row, 0] and the term to sums[row, 1], in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, pair = (
            context.make_array(signature.args[0])(context, builder, values[0]).data,
            ir.VectorType(ir.DoubleType(), 2),
        )
        place = builder.gep(builder.bitcast(data, pair.as_pointer()), [values[1]])
        terms = builder.insert_element(ir.Constant(pair, [1.0, 1.0]), values[2], ir.IntType(32)(1))
        builder.store(builder.fadd(builder.load(place, align=8), terms), place, align=8)
        return context.get_dummy_value()

    return types.void(sums, types.int64, types.float64), generate


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.uint64(types.int64), generate


Whole = int | np.integer  # an unsigned index spares Numba its check for negative ones
