"""Exact Euclidean search for data that no tree can prune, such as noise in 100 dimensions.

A float32 matrix product gives a lower bound on every squared distance, rounding error included.
Exact distances are computed only for the items whose bound is within range.
"""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.neighbours.distances import EUCLIDEAN, Doubles, Indices, compute_distance
from planetree_rt.core.neighbours.heap import push_neighbour, sort_heap

_BLOCK_SIZE = 128  # bounds tested at once, in a loop that vectorises
_UNDERFLOW_MARGIN = 1e-30
_MAX_SCALED_OFFSET = 1e15  # clipping a query to a box around the items only shortens its distances
_ROWS_PER_CHUNK = 4096
_MAX_BOUND_COUNT = 2**24  # float32 values in one matrix product


class BruteForceIndex:
    def __init__(self, items: Doubles) -> None:
        item_count, dimensions = items.shape
        self._items = items
        self._centre = items.mean(axis=0)
        self._scale = float(np.ptp(items, axis=0).max()) or 1.0
        self._bound_factor = 1 - (dimensions + 4) * 2.0**-22  # covers float32 rounding
        self._table = np.empty((item_count, dimensions + 2), np.float32)
        for start in range(0, item_count, _ROWS_PER_CHUNK):
            rows, squares = self._scale_points(items[start : start + _ROWS_PER_CHUNK])
            self._table[start : start + _ROWS_PER_CHUNK] = np.column_stack(
                [rows, squares, np.ones(len(rows))]
            )
        self._batch_size = min(
            max(_MAX_BOUND_COUNT // item_count, 32), 256
        )  # queries per matrix product

    def _scale_points(self, points: Doubles) -> tuple[Doubles, Doubles]:
        limit = _MAX_SCALED_OFFSET * self._scale
        rows = np.clip(points - self._centre, -limit, limit) / self._scale
        return rows, self._bound_factor * np.einsum("ij,ij->i", rows, rows)

    def search_batch(
        self,
        queries: Doubles,
        max_count: int,
        max_distance: float,
        distances: Doubles,
        positions: Indices,
        ends: Indices,
    ) -> int:
        """Like `search.search_batch`, for one batch of `queries`. Return the number completed."""
        rows, squares = self._scale_points(queries[: self._batch_size])
        factors = np.column_stack([-2 * rows, np.ones(len(rows)), squares]).astype(np.float32)
        bounds = factors @ self._table.T
        return _select_neighbours(
            self._items,
            bounds,
            self._scale,
            queries,
            max_count,
            max_distance,
            distances,
            positions,
            ends,
        )


@kernel
def _select_neighbours(
    items: Doubles,
    bounds: NDArray[np.float32],
    scale: float,
    queries: Doubles,
    max_count: int,
    radius: float,
    distances: Doubles,
    positions: Indices,
    ends: Indices,
) -> int:
    offset = 0
    for query in range(len(bounds)):
        if offset + max_count > len(distances):
            return query
        heap, rows = distances[offset : offset + max_count], positions[offset : offset + max_count]
        found_count, max_distance = np.int64(0), radius
        max_bound = np.float32((max_distance / scale) ** 2 + _UNDERFLOW_MARGIN)
        for start in range(0, len(items), _BLOCK_SIZE):
            size = min(_BLOCK_SIZE, len(items) - start)
            has_candidate = False
            for step in range(size):
                has_candidate |= bounds[query, np.uint64(start + step)] <= max_bound
            for position in range(start, start + size if has_candidate else start):
                if bounds[query, position] <= max_bound:
                    distance = compute_distance(
                        np.int64(EUCLIDEAN), queries, query, items, position
                    )
                    if distance < max_distance:
                        found_count = push_neighbour(heap, rows, found_count, distance, position)
                        if found_count == max_count:
                            max_distance = heap[0]
                            max_bound = np.float32((max_distance / scale) ** 2 + _UNDERFLOW_MARGIN)
        sort_heap(heap, rows, found_count)
        offset += int(found_count)
        ends[query] = offset
    return len(bounds)
