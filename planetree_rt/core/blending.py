"""The kernel of a regression tree: affine leaves, blended linearly across each plane.

A node's plane sum s gives its left child the weight clip(0.5 + s, 0, 1), and its right child the
rest. The result is the weighted sum of the leaves' affine maps, so it is continuous everywhere.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.common.limits import MAX_DEPTH
from planetree_rt.core.traversal import Floats, compute_plane_sum

STACK_SIZE = 2 * (MAX_DEPTH + 2)  # a node index and a weight per pending branch


class AffineLeaves(NamedTuple):
    """Every instance has the same numba type."""

    input_bounds: Floats  # (2, D) inputs are clipped to these minima and maxima
    centre: Floats  # (D,) subtracted from the input, which keeps float32 weights precise
    weights: Floats  # (leaves, D + 1, K) a row per input, then the intercepts
    output_bounds: Floats  # (2, K) outputs are clipped to these minima and maxima

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_leaves, tuple(self)

    @classmethod
    def create_empty(cls) -> AffineLeaves:
        shapes = (2, 0), (0,), (0, 1, 0), (2, 0)
        return cls(*(np.empty(shape, np.float32) for shape in shapes))


def _restore_leaves(*arrays: Floats) -> AffineLeaves:
    """Copy the arrays: joblib restores them read-only, which is another kernel signature."""
    return AffineLeaves(*map(np.array, arrays))


@kernel(refcount=False, python_callable=False)
def compute_values(
    planes: Floats,
    children: NDArray[np.int32],
    leaves: AffineLeaves,
    point: Floats,
    clipped: Floats,
    stack: NDArray[np.float64],
    values: Floats,
) -> bool:
    """Write the outputs for `point` (D,) to `values` (K,), unless it has NaN or infinity.

    `clipped` (D,) and `stack` (STACK_SIZE,) are work arrays. Return whether `values` was written.
    """
    dimensions = point.size
    for i in range(dimensions):
        if not np.isfinite(point[i]):
            return False
        clipped[i] = min(max(point[i], leaves.input_bounds[0, i]), leaves.input_bounds[1, i])
    for output in range(values.size):
        values[output] = 0
    stack[0], stack[1] = 0, 1.0
    top = 2
    while top:
        top -= 2
        node, weight = int(stack[top]), stack[top + 1]
        if node >= 0:
            left_fraction = 0.5 + compute_plane_sum(planes, node, clipped)
            if left_fraction > 0:
                stack[top], stack[top + 1] = children[node, 0], weight * min(left_fraction, 1.0)
                top += 2
            if left_fraction < 1:
                stack[top], stack[top + 1] = children[node, 1], weight * min(1 - left_fraction, 1.0)
                top += 2
            continue
        for i in range(dimensions + 1):
            factor = np.float32(weight * (clipped[i] - leaves.centre[i] if i < dimensions else 1))
            for output in range(values.size):
                values[output] += factor * leaves.weights[~node, i, output]
    for output in range(values.size):
        low, high = leaves.output_bounds[0, output], leaves.output_bounds[1, output]
        values[output] = min(values[output], high) if values[output] > low else low
    return True


@kernel
def compute_batch_values(
    planes: Floats, children: NDArray[np.int32], leaves: AffineLeaves, points: Floats
) -> Floats:
    """Return the outputs (n, K) for `points` (n, D). A non-finite point gets a row of NaN."""
    values = np.empty((len(points), leaves.weights.shape[2]), np.float32)
    clipped, stack = np.empty(points.shape[1], np.float32), np.empty(STACK_SIZE)
    for row in range(len(points)):
        if not compute_values(planes, children, leaves, points[row], clipped, stack, values[row]):
            for output in range(values.shape[1]):
                values[row, output] = np.nan
    return values
