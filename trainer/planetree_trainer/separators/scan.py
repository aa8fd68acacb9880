"""Evaluation of a float64 tree on all input points."""

import math

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_trainer.separators.geometry.predicates import RELATIVE_ERROR_BOUND
from planetree_trainer.separators.kernels import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    entry_kernel,
)
from planetree_trainer.separators.trees.partition import PartitionTree

_INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2  # as a stride, gives a low-discrepancy order
_MAX_VIOLATIONS_PER_BLOCK = 2  # consecutive rows of a recording are highly correlated
_MAX_BLOCK_ROWS = 128
_TARGET_BLOCK_COUNT = 2048


def compute_path_codes(tree: PartitionTree, points: Float32Array) -> Int64Array:
    """Return the path code of each of `points` in `tree`."""
    codes = np.empty(len(points), np.int64)
    _traverse_tree(tree.planes, tree.children, points, codes)
    return codes


class ViolationScanner:
    """Cycles through blocks of rows in a scattered order, so sorted input acts like shuffled."""

    def __init__(self, points: Float32Array, classes: Int32Array) -> None:
        self._points, self._classes = points, classes
        block_size = min(1 + len(points) // _TARGET_BLOCK_COUNT, _MAX_BLOCK_ROWS)
        block_count = -(-len(points) // block_size)
        stride = int(block_count * _INVERSE_GOLDEN_RATIO)
        while math.gcd(stride, block_count) != 1:
            stride += 1
        self._block_starts = np.arange(block_count) * stride % block_count * block_size
        self._active = np.empty((block_size, 2), np.uint64)  # a row and its current node
        self._cursor = np.zeros(1, np.int64)  # the index of the last block scanned

    def get_sample_rows(self, max_count: int) -> Int64Array:
        """Return up to `max_count` rows, distributed evenly over the input."""
        return self._block_starts[:max_count]

    def find_violations(
        self, tree: PartitionTree, min_margins: Float64Array, max_count: int, is_excluded: BoolArray
    ) -> Int64Array:
        """Return up to `max_count` rows that are misclassified or within a node's `min_margins`."""
        rows = np.empty(max_count, np.int64)
        tree_arrays = tree.planes, tree.children, min_margins
        scan_state = self._block_starts, self._active, self._cursor
        count = _scan_blocks(
            self._points, self._classes, is_excluded, *tree_arrays, *scan_state, rows
        )
        return rows[:count]


@kernel(inline="always")
def _compute_signed_distance(
    planes: Float64Array, node: np.uint64, points: Float32Array, row: np.uint64
) -> tuple[float, float]:
    """Return the signed distance of `row` from the plane of `node`, and its error bound."""
    dimensions = points.shape[1]
    if dimensions == 2:  # several times faster than the loop
        x_term = (points[row, 0] - planes[node, 0]) * planes[node, 2]
        y_term = (points[row, 1] - planes[node, 1]) * planes[node, 3]
        return x_term + y_term, (abs(x_term) + abs(y_term)) * 2 * RELATIVE_ERROR_BOUND
    distance = magnitude = 0.0
    for i in range(dimensions):
        term = (points[row, i] - planes[node, i]) * planes[node, dimensions + i]
        distance, magnitude = distance + term, magnitude + abs(term)
    return distance, magnitude * dimensions * RELATIVE_ERROR_BOUND


@entry_kernel
def _traverse_tree(
    planes: Float64Array, children: Int64Array, points: Float32Array, codes: Int64Array
) -> None:
    for row in range(len(points)):
        node, code, bit = np.int64(0), 0, 1
        while node >= 0:
            is_left = (
                _compute_signed_distance(planes, np.uint64(node), points, np.uint64(row))[0] > 0
            )
            node, code, bit = children[node, 1 - is_left], code + bit * is_left, 2 * bit
        codes[row] = code + bit


@entry_kernel
def _scan_blocks(
    points: Float32Array,
    classes: Int32Array,
    is_excluded: BoolArray,
    planes: Float64Array,
    children: Int64Array,
    min_margins: Float64Array,
    block_starts: Int64Array,
    active: NDArray[np.uint64],
    cursor: Int64Array,
    violations: Int64Array,
) -> int:
    """Fill `violations`, and return their count.

    The rows of a block descend one level at a time, so that no branch stalls on a dot product.
    Unsigned indices avoid numba's check for negative indices.
    """
    count = 0
    for _ in range(len(block_starts)):
        cursor[0] = cursor[0] + 1 if cursor[0] + 1 < len(block_starts) else 0
        start, count_limit = block_starts[cursor[0]], count + _MAX_VIOLATIONS_PER_BLOCK
        active_count = len(active) if start + len(active) < len(points) else len(points) - start
        for slot in range(active_count):
            active[slot, 0], active[slot, 1] = start + slot, 0
        while active_count and count < count_limit:
            next_slot = np.uint64(0)
            for slot in range(active_count):
                row, node = active[slot, 0], active[slot, 1]
                distance, error_bound = _compute_signed_distance(planes, node, points, row)
                child = children[node, np.uint64(distance <= 0)]
                is_in_margin = abs(distance) < min_margins[node] + error_bound
                if is_in_margin | ((child < 0) & (~child != classes[row])):
                    violations[count] = row
                    count += not is_excluded[row]
                    if count == len(violations):
                        return count
                    if count == count_limit:
                        break
                else:
                    active[next_slot, 0], active[next_slot, 1] = row, child
                    next_slot += np.uint64(child >= 0)
            active_count = np.int64(next_slot)
    return count
