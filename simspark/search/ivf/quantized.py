"""Distances between points of 16-bit integers, which a processor multiplies twice as fast as float32.

Their sums are exact, so a distance has the same bits whichever points it is computed with.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from simspark.numerics.compiling import inlined, kernel
from simspark.numerics.machine import float_bits, intrinsic

ROWS, LANES = 8, 32  # so many points meet so many others in one step
NUMBER_BITS = 28
NUMBER_MASK, NO_KEY = (1 << NUMBER_BITS) - 1, 0x7FF << 52  # the latter is the key of an infinite distance
_LENGTH = 32_000  # of every code, so that its numbers fit 16 bits and its products 32


class Points(NamedTuple):
    codes: np.ndarray  # two numbers in each int32
    scales: np.ndarray  # a point is its code times its scale
    squares: np.ndarray  # of its length; NaN for one that is near nothing

    def take(self, rows: Any) -> "Points":
        return Points(*(array[rows] for array in self))


def relative_error(length: int) -> float:
    """The most that `quantize` moves a point of so many numbers, as a share of its length."""
    return (0.5 * (length + 1) ** 0.5 + 0.1) / _LENGTH


@partial(kernel, fastmath={"reassoc"})
def quantize(rows: np.ndarray, factors: np.ndarray, center: np.ndarray, extras: np.ndarray) -> Points:
    """The points row * factor - center, each with one more number."""
    count, length = rows.shape
    codes = np.zeros((count, length + 2 - length % 2), np.int16)
    scales, squares, point = np.empty(count), np.empty(count), np.empty(length + 1)
    for row in range(count):
        factor, total, whole = factors[row], 0.0, 0.0
        source, target = rows[row], codes[row]
        for at in range(length):
            point[at] = source[at] * factor - center[at]
        point[length] = extras[row]
        for at in range(length + 1):
            total += point[at] * point[at]
        scale = np.sqrt(total) / _LENGTH
        if scale > 0:
            inverse = 1 / scale
            for at in range(length + 1):
                code = np.rint(point[at] * inverse)
                target[at] = np.int32(code)
                whole += code * code
        scales[row], squares[row] = scale, whole * (scale * scale)
    return Points(codes.view(np.int32), scales, squares)


@kernel
def new_panels(points: Points, room: int) -> Points:
    """Room for points as `distances` reads them: LANES at a time, number by number."""
    panels = -(-room // LANES)
    codes = np.zeros((panels, points.codes.shape[1] * LANES), np.int32)
    return Points(codes, np.zeros(panels * LANES), np.full(panels * LANES, np.nan))


@inlined
def fill_panels(panels: Points, points: Points, rows: np.ndarray) -> None:
    panels.squares[len(rows) :] = np.nan
    for place, row in enumerate(rows):
        panels.scales[place], panels.squares[place] = points.scales[row], points.squares[row]
        source, target = points.codes[row], panels.codes[place // LANES, place % LANES :]
        for at in range(len(source)):
            target[at * LANES] = source[at]


@inlined
def key_of(square: float, number: int) -> int:
    """One integer that sorts by squared distance, cut to seven digits, and then by number."""
    return min(float_bits(abs(square)), NO_KEY) & ~NUMBER_MASK | number


@inlined
def square_of(key: int) -> float:
    return np.int64(key & ~NUMBER_MASK).view(np.float64)


@intrinsic
def distances(typing: Any, points: Any, rows: Any, panels: Any, panel: Any, out: Any, column: Any) -> Any:
    """Write the squared distances of ROWS points to one panel's points to out[:, column : column + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def opened(kind: Any, value: Any) -> Any:
            return context.make_array(kind)(context, builder, value)

        def at(array: Any, index: Any, lanes: Any = None) -> Any:
            cell = builder.gep(array.data, [index])
            return builder.bitcast(cell, lanes.as_pointer()) if lanes else cell

        def spread(value: Any) -> Any:
            one = builder.insert_element(ir.Constant(ir.VectorType(value.type, LANES), None), value, whole(0))
            return builder.shuffle_vector(one, one, ir.Constant(words, None))

        def widened(pairs: Any) -> Any:
            halves = builder.bitcast(pairs, ir.VectorType(ir.IntType(16), 2 * LANES))
            return builder.sext(halves, ir.VectorType(ir.IntType(32), 2 * LANES))

        whole, add, mul = ir.IntType(64), builder.add, builder.mul
        words, floats = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.DoubleType(), LANES)
        left, right = (
            Points(*map(opened, signature.args[side], cgutils.unpack_tuple(builder, values[side])))
            for side in (0, 2)
        )
        numbers, table = opened(signature.args[1], values[1]), opened(signature.args[4], values[4])
        width, columns = (builder.extract_value(array.shape, 1) for array in (left.codes, table))
        first = mul(values[3], whole(LANES))
        together = ROWS if "+avx512bw" in context.codegen().magic_tuple()[2] else 2  # as the registers allow
        for top in range(0, ROWS, together):
            own = [builder.sext(builder.load(at(numbers, whole(top + i))), whole) for i in range(together)]
            sums = [cgutils.alloca_once_value(builder, ir.Constant(words, None)) for _ in own]
            with cgutils.for_range(builder, width) as loop:
                start = add(mul(first, width), mul(loop.index, whole(LANES)))
                others = widened(builder.load(at(right.codes, start, words), align=4))
                for row, total in zip(own, sums, strict=True):
                    pair = builder.load(at(left.codes, add(mul(row, width), loop.index)))
                    terms = mul(others, widened(spread(pair)))
                    # LLVM knows this as one instruction, which multiplies pairs and adds them.
                    even, odd = (
                        builder.shuffle_vector(terms, terms, ir.Constant(words, list(range(i, 2 * LANES, 2))))
                        for i in (0, 1)
                    )
                    builder.store(add(builder.load(total), add(even, odd)), total)
            scales, squares = (builder.load(at(array, first, floats), align=8) for array in right[1:])
            for line, (row, total) in enumerate(zip(own, sums, strict=True), top):
                scale, square = (spread(builder.load(at(array, row))) for array in left[1:])
                product = builder.fmul(
                    builder.fmul(scale, scales), builder.sitofp(builder.load(total), floats)
                )
                result = builder.fsub(builder.fadd(square, squares), builder.fadd(product, product))
                builder.store(result, at(table, add(mul(whole(line), columns), values[5]), floats), align=8)
        return context.get_dummy_value()

    return types.void(points, rows, panels, types.int64, out, types.int64), generate


@intrinsic
def lanes_within(typing: Any, squares: Any, radius: Any, radii: Any) -> Any:
    """Bit i says whether squares[i] is at most `radius` or at most radii[i], for LANES of them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = ir.VectorType(ir.DoubleType(), LANES)
        arrays = (context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2))
        own, others = (
            builder.load(builder.bitcast(each.data, floats.as_pointer()), align=8) for each in arrays
        )
        one = builder.insert_element(ir.Constant(floats, None), values[1], ir.IntType(32)(0))
        same = builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        passed = builder.or_(builder.fcmp_ordered("<=", own, same), builder.fcmp_ordered("<=", own, others))
        return builder.zext(builder.bitcast(passed, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(squares, types.float64, radii), generate
