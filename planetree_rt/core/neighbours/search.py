"""Branch-and-bound search of the layout in build.py, for both k-nearest and radius queries."""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.neighbours.build import STACK_SIZE, get_outer_start
from planetree_rt.core.neighbours.distances import Doubles, Indices, compute_distance
from planetree_rt.core.neighbours.heap import push_neighbour, sort_heap

FLOAT64_TOLERANCE = 1e-12  # relative violation of the triangle inequality by rounding


@kernel(refcount=False)
def search_subtree(
    metric: int,
    items: Doubles,
    shells: Doubles,
    leaf_size: int,
    tolerance: float,
    start: int,
    stop: int,
    queries: Doubles,
    query: int,
    max_distance: float,
    distances: Doubles,
    positions: Indices,
    stack: Doubles,
) -> tuple[np.int64, np.int64]:
    """Fill the heap `distances`, `positions` with the nearest items within `max_distance`.

    `stack` is a (STACK_SIZE, 5) work array: start, stop and lower bound of each pending subtree,
    then distance and position of each candidate in a leaf. Return the number of items that were
    found, and the number of distances computed.
    """
    found_count = distance_count = stack_depth = np.int64(
        0
    )  # a literal 0 would compile `push_neighbour` twice
    while True:
        is_leaf = stop - start <= leaf_size
        radius = 0.0
        candidate_count = np.uint64(0)
        for position in range(start, stop if is_leaf else start + 1):
            radius = compute_distance(metric, queries, query, items, position)
            stack[candidate_count, 3], stack[candidate_count, 4] = radius, position
            candidate_count += np.uint64(radius < max_distance)  # branchless
            distance_count += 1
        for slot in range(candidate_count):
            if stack[slot, 3] < max_distance:
                found_count = push_neighbour(
                    distances, positions, found_count, stack[slot, 3], int(stack[slot, 4])
                )
                if found_count == len(distances):
                    max_distance = distances[0]
        if not is_leaf:
            middle = get_outer_start(start, stop)
            outer_first = 2 * radius > shells[start, 1] + shells[start, 2]
            for push_index in range(
                2
            ):  # the nearer subtree is pushed last, so it is searched first
                side = push_index if outer_first else 1 - push_index
                min_radius, max_radius = shells[start, 2 * side], shells[start, 2 * side + 1]
                lower_bound = max(min_radius - radius, radius - max_radius)
                if max_radius > 0:  # duplicates of the vantage point have no rounding error
                    lower_bound -= tolerance * (radius + max_radius)
                stack[stack_depth, 0] = middle if side else start + 1
                stack[stack_depth, 1] = stop if side else middle
                stack[stack_depth, 2] = max(lower_bound, 0.0)
                stack_depth += 1
        stack_depth -= 1
        while stack_depth >= 0 and stack[stack_depth, 2] >= max_distance:
            stack_depth -= 1
        if stack_depth < 0:
            return found_count, distance_count
        start, stop = int(stack[stack_depth, 0]), int(stack[stack_depth, 1])


@kernel
def search_batch(
    metric: int,
    items: Doubles,
    shells: Doubles,
    leaf_size: int,
    tolerance: float,
    queries: Doubles,
    max_count: int,
    max_distance: float,
    distances: Doubles,
    positions: Indices,
    ends: Indices,
) -> tuple[int, int]:
    """Write up to `max_count` neighbours per query, nearest first, until the arrays may be full.

    `ends` receives the end offset of each query's neighbours. Return the number of queries
    completed, and the number of distances computed.
    """
    stack = np.empty((STACK_SIZE, 5))
    offset = distance_count = 0
    for query in range(len(queries)):
        if offset + max_count > len(distances):
            return query, distance_count
        heap, rows = distances[offset : offset + max_count], positions[offset : offset + max_count]
        found_count, query_distance_count = search_subtree(
            metric, items, shells, leaf_size, tolerance, np.int64(0), len(items),
            queries, query, max_distance, heap, rows, stack,
        )  # fmt: skip
        sort_heap(heap, rows, found_count)
        offset += found_count
        distance_count += query_distance_count
        ends[query] = offset
    return len(queries), distance_count
