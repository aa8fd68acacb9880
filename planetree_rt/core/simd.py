"""Portable SIMD vectors for kernels, where LLVM's auto-vectoriser is too slow or declines.

A vector has any number of lanes, and LLVM splits it over the target's registers. An operation
broadcasts its scalar operands. Offsets count elements of a C-ordered array, and are not checked.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

Vector = Any  # exists only in kernels

_Int32, _Int64 = ir.IntType(32), ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        super().__init__(f"Vector({dtype}, {lane_count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lane_count))


@intrinsic(prefer_literal=True)
def create_vector(_: Any, value: Any, lane_count: Any) -> Any:
    """Return the float `value` in every lane. `lane_count` must be a constant."""
    vector = _VectorType(value, lane_count.literal_value)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], vector.lane_count)

    return vector(value, lane_count), generate


@intrinsic(prefer_literal=True)
def load_vector(_: Any, array: Any, offset: Any, lane_count: Any) -> Any:
    """Return `array.flat[offset : offset + lane_count]`. `lane_count` must be a constant."""
    vector = _VectorType(array.dtype, lane_count.literal_value)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, array, vector, *arguments[:2])
        return builder.load(pointer, align=1)

    return vector(array, types.int64, lane_count), generate


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, array, vector, *arguments[:2])
        builder.store(arguments[2], pointer, align=1)

    return types.void(array, types.int64, vector), generate


@intrinsic
def subtract_lanes(_: Any, left: Any, right: Any) -> Any:
    return _define_operation(left, (left, right), ir.IRBuilder.fsub)


@intrinsic
def add_lanes(_: Any, left: Any, right: Any) -> Any:
    return _define_operation(left, (left, right), ir.IRBuilder.fadd)


@intrinsic
def multiply_lanes(_: Any, left: Any, right: Any) -> Any:
    return _define_operation(left, (left, right), ir.IRBuilder.fmul)


@intrinsic
def multiply_add_lanes(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend`, fused where the target can."""

    def emit(builder: Any, left: Any, right: Any, addend: Any) -> Any:
        product = builder.fmul(left, right, flags=["contract"])
        return builder.fadd(product, addend, flags=["contract"])

    return _define_operation(left, (left, right, addend), emit)


@intrinsic
def select_smaller_lanes(_: Any, left: Any, right: Any) -> Any:
    return _define_operation(left, (left, right), _emit_minimum)


@intrinsic
def compare_lanes(_: Any, left: Any, right: Any) -> Any:
    """Return an integer whose bit i is set if `left[i] <= right[i]`."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        mask = builder.fcmp_ordered("<=", left, right)
        return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _Int64)

    return _define_operation(types.int64, (left, right), emit)


@intrinsic
def blend_lanes(_: Any, head: Any, tail: Any, head_count: Any) -> Any:
    """Return the first `head_count` lanes of `head`, and the other lanes of `tail`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        indices = ir.VectorType(_Int32, head.lane_count)(list(range(head.lane_count)))
        is_head = builder.icmp_signed(
            "<", indices, _broadcast(builder, arguments[2], len(indices.type))
        )
        return builder.select(is_head, *arguments[:2])

    return head(head, tail, types.int32), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    return _define_reduction(vector, ir.IRBuilder.fadd)


@intrinsic
def find_smallest_lane(_: Any, vector: Any) -> Any:
    """Return the minimum value of the lanes."""
    return _define_reduction(vector, _emit_minimum)


@intrinsic
def count_set_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def count_trailing_zeros(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def get_lane(_: Any, vector: Any, lane: Any) -> Any:
    signature = vector.dtype(vector, types.int64)
    return signature, lambda _, builder, __, arguments: builder.extract_element(*arguments)


def _define_operation(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Return the signature and generator of `emit`. The first of `operands` is a vector."""
    vector = operands[0]
    operands = tuple(each if each == vector else vector.dtype for each in operands)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit(builder, *(_broadcast(builder, each, vector.lane_count) for each in arguments))

    return result(*operands), generate


def _define_reduction(vector: _VectorType, emit: Callable[..., Any]) -> Any:
    """Fold the halves of a vector, whose lane count is a power of two, down to one lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        while half := lanes.type.count // 2:
            low = shuffle_vectors(builder, lanes, lanes, range(half))
            lanes = emit(
                builder, low, shuffle_vectors(builder, lanes, lanes, range(half, 2 * half))
            )
        return builder.extract_element(lanes, _Int32(0))

    return vector.dtype(vector), generate


def shuffle_vectors(builder: Any, left: Any, right: Any, indices: Iterable[int]) -> Any:
    """Emit the vector of the lanes `indices` of `left` followed by `right`."""
    mask = list(indices)
    return builder.shuffle_vector(left, right, ir.VectorType(_Int32, len(mask))(mask))


def _emit_minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _broadcast(builder: Any, value: Any, lane_count: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _Int32(0))
    return shuffle_vectors(builder, single, single, [0] * lane_count)


def _get_pointer(
    context: Any, builder: Any, array_type: Any, vector: _VectorType, array: Any, offset: Any
) -> Any:
    assert array_type.layout == "C" and array_type.dtype == vector.dtype
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())
