"""Arithmetic on short matrix rows for kernels.

A compiler's vectorised loop spends most of a short row in its scalar remainder. These functions
have none: they require C-ordered float32 matrices of equal width, as `pad_rows` returns them.
"""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.simd import (
    create_vector,
    load_vector,
    multiply_add_lanes,
    store_vector,
    sum_lanes,
)
from planetree_trainer.learners.array_ops import Floats

_LANE_COUNT = 8


def pad_rows(*blocks: Floats) -> Floats:
    """Return `blocks` side by side as float32, with zeros that fill the last vector of a row."""
    width = sum(block.shape[1] for block in blocks)
    padded = np.zeros((len(blocks[0]), width + -width % _LANE_COUNT), np.float32)
    np.concatenate(blocks, axis=1, out=padded[:, :width])
    return padded


@kernel(python_callable=False, refcount=False, forceinline=True)
def compute_row_dot(left: Floats, left_row: int, right: Floats, right_row: int) -> np.float32:
    """Return `left[left_row] @ right[right_row]`."""
    width, column, sums = left.shape[1], 0, create_vector(np.float32(0), _LANE_COUNT)
    while column < width:
        left_values = load_vector(left, left_row * width + column, _LANE_COUNT)
        right_values = load_vector(right, right_row * width + column, _LANE_COUNT)
        sums = multiply_add_lanes(left_values, right_values, sums)
        column += _LANE_COUNT
    return sum_lanes(sums)


@kernel(python_callable=False, refcount=False, forceinline=True)
def add_scaled_row(
    output: Floats, output_row: int, factor: np.float32, source: Floats, source_row: int
) -> None:
    """Add `factor * source[source_row]` to `output[output_row]`."""
    width, column = output.shape[1], 0
    while column < width:
        offset = output_row * width + column
        values = load_vector(source, source_row * width + column, _LANE_COUNT)
        addends = load_vector(output, offset, _LANE_COUNT)
        store_vector(output, offset, multiply_add_lanes(values, factor, addends))
        column += _LANE_COUNT
