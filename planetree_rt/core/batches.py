"""Batch traversal: in chunks, and on all cores when the batch is large enough."""

from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.arrays import as_float32
from planetree_rt.core.traversal import Floats, compile_batch_leaf_finder

_CHUNK_VALUE_COUNT = 2**17  # a chunk converted to float32 stays in the CPU cache for traversal
_MIN_PRODUCTS_PER_THREAD = 2**22  # several times the cost of starting a thread
_NODE_OVERHEAD_PRODUCTS = 8  # the fixed cost of visiting a node
_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)


def find_batch_leaves(
    planes: Floats, children: NDArray[np.int32], points: NDArray[Any], depth: int
) -> NDArray[np.int32]:
    """Return the leaf index of each of `points` (n, D), of any real dtype and layout."""
    leaves = np.empty(len(points), _INT32)
    if points.size <= _CHUNK_VALUE_COUNT:
        # Calling `as_float32` needlessly would add a tenth to the time of a small batch.
        if points.dtype is not _FLOAT32 or not points.flags.carray:
            points = as_float32(points)
        compile_batch_leaf_finder()(planes, children, points, leaves)
    else:
        _find_leaves_in_chunks(planes, children, points, depth, leaves)
    return leaves


def _find_leaves_in_chunks(
    planes: Floats, children: NDArray[np.int32], points: NDArray[Any], depth: int, leaves: NDArray
) -> None:
    (point_count, dimensions), find_leaves = points.shape, compile_batch_leaf_finder()
    chunk_size = max(_CHUNK_VALUE_COUNT // dimensions, 1)
    starts = iter(range(0, point_count, chunk_size))  # shared, so a busy core takes fewer chunks

    def process_chunks() -> None:
        for start in starts:
            chunk = slice(start, start + chunk_size)
            find_leaves(planes, children, as_float32(points[chunk]), leaves[chunk])

    product_count = point_count * depth * (dimensions + _NODE_OVERHEAD_PRODUCTS)
    thread_count = min(numba.config.NUMBA_NUM_THREADS, product_count // _MIN_PRODUCTS_PER_THREAD)
    # The pool is per call, because a global one would have no threads in a caller's forked child.
    with ThreadPoolExecutor(max(thread_count - 1, 1)) as pool:
        futures = [pool.submit(process_chunks) for _ in range(thread_count - 1)]
        process_chunks()
    for future in futures:
        future.result()
