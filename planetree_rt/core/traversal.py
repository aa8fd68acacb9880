"""Tree traversal kernels. Their arithmetic matches the PlaneTree UGen's, bit for bit."""

from functools import cache
from typing import Any, cast

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from planetree_rt.common.jit import Kernel, kernel
from planetree_rt.core.traversal_simd import LANE_COUNT, allocate_stack_indices, descend_level

Floats = NDArray[np.float32]

SMALLEST_NORMAL = np.float32(2.0**-126)  # scsynth reads anything smaller as zero
_MAX_BLOCK_VECTORS = 64
_SLOT_COUNT = (_MAX_BLOCK_VECTORS + 1) * LANE_COUNT  # a block and its padding


@kernel(inline="always")
def compute_plane_sum(planes: Floats, node: int, point: Floats) -> np.float32:
    """Return the signed sum of `point` at `node`; above zero branches left.

    The sum is float32, in index order. Any other arithmetic changes the branch of on-plane points.
    """
    dimensions = point.size
    total = np.float32(0)
    for i in range(dimensions):
        offset, normal = np.float32(planes[node, i]), np.float32(planes[node, dimensions + i])
        total += (point[i] - offset) * normal
    return total


@kernel
def find_leaf(planes: Floats, children: NDArray[np.int32], point: Floats) -> int:
    """Return the index of the leaf that `point` (D,) reaches."""
    node = 0
    while node >= 0:
        node = children[node, 0 if compute_plane_sum(planes, node, point) > 0 else 1]
    return ~node


@kernel(nogil=False)  # reacquiring the GIL can cost more than the traversal
def _find_packed_leaf(planes: Floats, children: NDArray[np.int32], point: bytes) -> int:
    return find_leaf(planes, children, np.frombuffer(point, np.float32))


@cache
def compile_packed_leaf_finder() -> Kernel:
    """Return `find_leaf` for `pack_point` bytes. Skipping type dispatch saves a third of a call."""
    return _compile_entry_point(_find_packed_leaf, b"")


@cache
def compile_batch_leaf_finder() -> Kernel:
    """Return `find_leaves` without type dispatch, for `as_float32` points and int32 leaves."""
    return _compile_entry_point(find_leaves, np.empty((1, 1), np.float32), np.empty(1, np.int32))


def _compile_entry_point(function: Kernel, *sample_arguments: Any) -> Kernel:
    """Compile `function` for planes, children and `sample_arguments`. The result checks no type."""
    tree_arrays = np.empty((1, 1), np.float32), np.empty((1, 1), np.int32)
    return cast(Any, function).compile(tuple(map(typeof, tree_arrays + sample_arguments)))


@kernel(refcount=False)
def find_leaves(
    planes: Floats, children: NDArray[np.int32], points: Floats, leaves: NDArray[np.int32]
) -> None:
    """Write `find_leaf` of each of `points` (n, D) to `leaves` (n,).

    A block of points descends one level at a time, which hides the latency of each sum and avoids
    data-dependent branches. A block fits in the L1 cache.
    """
    block_size = min(max(1024 // points.shape[1], 8), _MAX_BLOCK_VECTORS) * LANE_COUNT
    rows, nodes = allocate_stack_indices(_SLOT_COUNT), allocate_stack_indices(_SLOT_COUNT)
    for start in range(0, len(points), block_size):
        active_count = min(block_size, len(points) - start)
        for slot in range(active_count):
            rows[slot], nodes[slot] = start + slot, 0
        while active_count:
            for padding_slot in range(active_count, active_count + LANE_COUNT - 1):
                rows[padding_slot], nodes[padding_slot] = rows[0], nodes[0]
            if descend_level(planes, children, points, rows, nodes, active_count):
                remaining_count = np.uint64(0)  # unsigned indices skip numba's wraparound check
                for slot in range(active_count):
                    row, child = rows[slot], nodes[slot]
                    leaves[np.uint64(row)] = ~child
                    rows[remaining_count], nodes[remaining_count] = row, child
                    remaining_count += np.uint64(child >= 0)
                active_count = np.int64(remaining_count)


@kernel(nogil=False)
def find_path_in_frames(frames: NDArray[np.floating], point: bytes) -> int:
    """Return the path of `point` through `frames`, or 0 if any reachable node is missing."""
    coordinates = np.frombuffer(point, np.float32)
    branch = 2
    while branch > 1:  # visits every branch, depth first
        if _is_node(frames, branch):
            if branch > len(frames):
                return 0
            branch *= 2
        else:
            while branch & 1:
                branch >>= 1
            branch += branch > 0
    path = 1
    while path == 1 or _is_node(frames, path):
        path = 2 * path + (0 if compute_plane_sum(frames, path - 1, coordinates) > 0 else 1)
    return path


@kernel(inline="always")
def _is_node(frames: NDArray[np.floating], path: int) -> np.bool:
    return abs(np.float32(frames[path // 2 - 1, path % 2 - 2])) < SMALLEST_NORMAL
