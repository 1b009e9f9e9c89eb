"""The two innermost loops, over 32 points at once, as vector operations that LLVM fits to any processor.

Left to itself the compiler keeps their sums in memory rather than in registers, at three times the cost.
Each operation is here twice: as an intrinsic for kernels, and below it in NumPy for Python.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.core.kernels.jit import compiled_as

LANES = 32
SQUARED_GAP, ABSOLUTE_GAP, PRODUCT = range(3)


def _lanes_at(builder: Any, array: Any, index: Any) -> Any:
    element = builder.gep(array.data, [index])
    return builder.bitcast(element, ir.VectorType(element.type.pointee, LANES).as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(one, one, ir.VectorType(cgutils.int32_t, LANES)(None))


def _call(builder: Any, name: str, result: Any, vector: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [vector.type]), name)
    return builder.call(function, [vector])


def _terms(builder: Any, kind: int, row: Any, own: Any, bits: int) -> Any:
    if kind == PRODUCT:
        return builder.fmul(row, own)
    gaps = builder.fsub(row, own)
    if kind == SQUARED_GAP:
        return builder.fmul(gaps, gaps)
    return _call(builder, f"llvm.fabs.v{LANES}f{bits}", gaps.type, gaps)


@intrinsic  # type: ignore[untyped-decorator]
def _sum_terms(_: Any, point: Any, columns: Any, start: Any, term: Any, adds: Any, out: Any) -> Any:
    if not all(array.layout == "C" and array.dtype == out.dtype for array in (point, columns, out)):
        return None

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        point_, columns_, out_ = (
            context.make_array(signature.args[place])(context, builder, values[place]) for place in (0, 1, 5)
        )
        width, count = cgutils.unpack_tuple(builder, columns_.shape)
        target = _lanes_at(builder, out_, values[2])
        vector = target.type.pointee
        sums = cgutils.alloca_once_value(builder, vector(None))
        with builder.if_then(values[4]):
            builder.store(builder.load(target, align=4), sums)
        for kind in (SQUARED_GAP, ABSOLUTE_GAP, PRODUCT):
            chosen = builder.icmp_signed("==", values[3], values[3].type(kind))
            with builder.if_then(chosen), cgutils.for_range(builder, width) as loop:
                row = _lanes_at(builder, columns_, builder.add(builder.mul(loop.index, count), values[2]))
                own = _spread(builder, builder.load(builder.gep(point_.data, [loop.index])))
                terms = _terms(builder, kind, builder.load(row, align=4), own, out.dtype.bitwidth)
                builder.store(builder.fadd(builder.load(sums), terms), sums)
        builder.store(builder.load(sums), target, align=4)

    return types.void(point, columns, types.intp, types.intp, types.boolean, out), write


@compiled_as(_sum_terms)
def sum_terms(point: Floats, columns: Floats, start: int, term: int, adds: bool, out: Floats) -> None:
    """For 32 columns from `start`: sets or adds to `out` the sum of their terms with a point."""
    lanes = slice(start, start + LANES)
    rows, own = columns[:, lanes], point[: len(columns), None]
    if term == PRODUCT:
        terms = rows * own
    else:
        terms = np.square(rows - own) if term == SQUARED_GAP else np.abs(rows - own)
    out[lanes] = terms.sum(axis=0) + (out[lanes] if adds else 0)


@intrinsic  # type: ignore[untyped-decorator]
def _least_tagged(_: Any, bits: Any, start: Any, mask: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = _lanes_at(builder, context.make_array(bits)(context, builder, values[0]), values[1])
        first = _spread(builder, builder.trunc(values[1], cgutils.int32_t))
        places = builder.add(first, first.type(list(range(LANES))))
        kept = builder.and_(builder.load(source, align=4), _spread(builder, builder.not_(values[2])))
        return _call(
            builder, f"llvm.vector.reduce.smin.v{LANES}i32", cgutils.int32_t, builder.or_(kept, places)
        )

    return types.int32(bits, types.intp, types.int32), write


@compiled_as(_least_tagged)
def least_tagged(bits: NDArray[np.int32], start: int, mask: int) -> int:
    """The least of 32 integers from `start`, after the bits of `mask` in each have given way to its index."""
    return int(((bits[start : start + LANES] & ~mask) | np.arange(start, start + LANES)).min())


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, size: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = builder.bitcast(context.make_array(array)(context, builder, values[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, values[1].type(0), values[1], values[1].type(64)) as (byte, _):
            builder.call(function, [builder.gep(data, [byte]), *map(cgutils.int32_t, (0, 2, 1))])

    return types.void(array, types.intp), write


@compiled_as(_prefetch)
def prefetch(array: NDArray[Any], size: int) -> None:
    """Asks for the first bytes of a contiguous array, without waiting for them. Python has no need to."""
