"""One traversal step for four points at once, in portable LLVM vectors, with exact results.

A point's products are independent, so several dimensions are multiplied at a time. Their sum must
be sequential, so the products are transposed: each point then occupies one SIMD lane, and each
vector addition advances all four sums by one dimension.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from planetree_rt.common.jit import kernel
from planetree_rt.core.simd import shuffle_vectors

LANE_COUNT = 4
_VECTOR_WIDTHS = (8, 4, 2, 1)  # dimensions per vector: a loop of the first, then the remainder
_UNROLLED_DIMENSIONS = range(1, 2 * _VECTOR_WIDTHS[0])  # here a loop would cost more than the sum
_Index = ir.IntType(64)
_Sums = ir.VectorType(ir.FloatType(), LANE_COUNT)


@kernel(python_callable=False, refcount=False)
def descend_level(
    planes: Any, children: Any, points: Any, rows: Any, nodes: Any, count: int
) -> bool:
    """Advance `count` of `nodes` by one level for `points[rows]`. Return whether any is a leaf.

    `rows` and `nodes` are int64, and valid up to the next multiple of `LANE_COUNT`.
    """
    return _descend(planes, children, points, rows, nodes, count) < 0


@intrinsic(prefer_literal=True)
def allocate_stack_indices(_: Any, size: Any) -> Any:
    """Return an uninitialised int64 array of constant `size`, valid until the kernel returns."""
    array_type = types.int64[::1]

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        data = cgutils.alloca_once(builder, _Index, size.literal_value)
        shape, strides = [_Index(size.literal_value)], [_Index(8)]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None
        )
        return array._getvalue()

    return array_type(size), generate


def _type_descend(
    _: Any, planes: Any, children: Any, points: Any, rows: Any, nodes: Any, count: Any
) -> Any:
    return types.int64(planes, children, points, rows, nodes, count), _emit_descend


_descend = intrinsic(_type_descend)


def _emit_descend(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    planes, children, points, rows, nodes = (
        context.make_array(array_type)(context, builder, value)
        for array_type, value in zip(signature.args[:-1], arguments[:-1], strict=True)
    )
    sign_bits = cgutils.alloca_once_value(builder, _Index(0))  # bitwise OR of all child indices

    def get_pointer(array: Any, index: Any) -> Any:
        return builder.gep(array.data, [index])

    def emit_level(dimensions: Any) -> None:
        with cgutils.for_range_slice(builder, _Index(0), arguments[-1], _Index(LANE_COUNT)) as (
            first,
            _,
        ):
            slots = [builder.add(first, _Index(lane)) for lane in range(LANE_COUNT)]
            pairs = [
                builder.shl(builder.load(get_pointer(nodes, slot)), _Index(1)) for slot in slots
            ]
            point_pointers = [
                get_pointer(points, builder.mul(builder.load(get_pointer(rows, slot)), dimensions))
                for slot in slots
            ]
            offsets = [get_pointer(planes, builder.mul(pair, dimensions)) for pair in pairs]
            sums = _emit_plane_sums(builder, point_pointers, offsets, dimensions)
            goes_right = builder.fcmp_unordered("<=", sums, _Sums(None))  # true for NaN
            for lane, (slot, pair) in enumerate(zip(slots, pairs, strict=True)):
                side = builder.zext(builder.extract_element(goes_right, _Index(lane)), _Index)
                child = builder.sext(
                    builder.load(get_pointer(children, builder.add(pair, side))), _Index
                )
                builder.store(child, get_pointer(nodes, slot))
                builder.store(builder.or_(builder.load(sign_bits), child), sign_bits)

    dimensions = builder.extract_value(points.shape, 1)
    general_block, exit_block = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(dimensions, general_block)
    for unrolled_dimensions in map(_Index, _UNROLLED_DIMENSIONS):
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(unrolled_dimensions, builder.block)
        emit_level(unrolled_dimensions)
        builder.branch(exit_block)
    builder.position_at_end(general_block)
    emit_level(dimensions)
    builder.branch(exit_block)
    builder.position_at_end(exit_block)
    return builder.load(sign_bits)


def _emit_plane_sums(
    builder: Any, point_pointers: list[Any], offsets: list[Any], dimensions: Any
) -> Any:
    """Emit `compute_plane_sum` for each lane, given pointers to its point and its plane."""
    normals = [builder.gep(offset, [dimensions]) for offset in offsets]
    sums = cgutils.alloca_once_value(
        builder, _Sums([-0.0] * LANE_COUNT)
    )  # LLVM drops an addition to -0

    def add_products(start: Any, width: int) -> None:
        def load_vector(row: Any) -> Any:
            vector = ir.VectorType(ir.FloatType(), width)
            return builder.load(
                builder.bitcast(builder.gep(row, [start]), vector.as_pointer()), align=4
            )

        def multiply(x: Any, offset: Any, normal: Any) -> Any:
            return builder.fmul(builder.fsub(x, offset), normal)

        loaded = [list(map(load_vector, rows)) for rows in (point_pointers, offsets, normals)]
        if width >= LANE_COUNT:
            columns = _transpose_rows(builder, *map(multiply, *loaded, strict=True))
        else:  # too narrow to fill a register each
            table = multiply(*(_concatenate_rows(builder, *rows) for rows in loaded))
            columns = [
                shuffle_vectors(builder, table, table, range(i, 4 * width, width))
                for i in range(width)
            ]
        for column in columns:
            builder.store(builder.fadd(builder.load(sums), column), sums)

    if isinstance(dimensions, ir.Constant):
        for width in _VECTOR_WIDTHS:
            if dimensions.constant & width:
                add_products(_Index(dimensions.constant & -2 * width), width)
        return builder.load(sums)
    widest = _Index(_VECTOR_WIDTHS[0])
    with cgutils.for_range(builder, builder.udiv(dimensions, widest)) as loop:
        add_products(builder.mul(loop.index, widest), _VECTOR_WIDTHS[0])
    for width in _VECTOR_WIDTHS[1:]:
        with builder.if_then(cgutils.is_not_null(builder, builder.and_(dimensions, _Index(width)))):
            add_products(builder.and_(dimensions, _Index(-2 * width)), width)
    return builder.load(sums)


def _transpose_rows(builder: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    """Return the columns of four rows, using single-instruction shuffles on x86 and ARM."""
    width = a.type.count
    blocks = range(0, width, 4)

    def interleave(left: Any, right: Any, pattern: tuple[int, ...]) -> Any:
        return shuffle_vectors(
            builder, left, right, [block + i for block in blocks for i in pattern]
        )

    squares = []
    for i in (0, 2):
        singles = (i, width + i, i + 1, width + i + 1)
        upper, lower = interleave(a, b, singles), interleave(c, d, singles)
        squares += [interleave(upper, lower, (j, j + 1, width + j, width + j + 1)) for j in (0, 2)]
    return [
        shuffle_vectors(builder, row, row, range(block, block + 4))
        for block in blocks
        for row in squares
    ]


def _concatenate_rows(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    size = a.type.count
    halves = (
        shuffle_vectors(builder, a, b, range(2 * size)),
        shuffle_vectors(builder, c, d, range(2 * size)),
    )
    return shuffle_vectors(builder, *halves, range(4 * size))
