"""Bit casts and record copies for kernels, as LLVM instructions.

Their equivalents in numba are slow to compile, which delays the first start.
numba runs only on little-endian machines, so network byte order is always the reverse.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    """Convert the low 32 bits of `word` between network and host byte order."""
    return types.uint32(types.uint32), lambda _, builder, __, arguments: builder.bswap(*arguments)


@intrinsic
def encode_float(_: Any, value: Any) -> Any:
    """Return the bits of `value` as a float32, in network byte order."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bswap(builder.bitcast(arguments[0], ir.IntType(32)))

    return types.uint32(types.float32), generate


@intrinsic
def decode_float(_: Any, word: Any) -> Any:
    """The inverse of `encode_float`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.bswap(arguments[0]), ir.FloatType())

    return types.float32(types.uint32), generate


@intrinsic
def view_as_double(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def view_as_record(_: Any, memory: Any, dtype: Any) -> Any:
    """Return `memory.view(dtype)[0]`, without checking the size of `memory`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(memory)(context, builder, arguments[0]).data
        return builder.bitcast(data, context.get_value_type(dtype.dtype))

    return dtype.dtype(memory, dtype), generate


@intrinsic
def copy_record(_: Any, target: Any, source: Any) -> Any:
    """Copy with `memcpy`. An assignment compiles to one load and one store for each byte."""
    assert target == source

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, *arguments, ir.IntType(64)(1), target.size)

    return types.void(target, source), generate
