"""In-place construction of a vantage-point tree with an implicit layout.

A subtree is a range of positions. A range longer than a leaf starts with its vantage point,
followed by the nearer half of the remaining items, then the farther half. Splitting by rank instead
of by value keeps the tree balanced when distances are equal.
"""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.neighbours.distances import Doubles, Indices, compute_distance

STACK_SIZE = 64  # exceeds the depth of any tree, and the size of any leaf
_MAX_CANDIDATES = 12
_SAMPLES_PER_CANDIDATE = 4  # the sample size is this times the number of candidates


@kernel(inline="always")
def get_outer_start(start: int, stop: int) -> int:
    return (start + 1 + stop) // 2


@kernel
def build_vp_tree(
    metric: int,
    items: Doubles,
    order: Indices,
    shells: Doubles,
    first: int,
    last: int,
    leaf_size: int,
) -> None:
    """Permute `order[first:last]`, which contains shuffled row indices of `items`.

    `shells` (n, 4) receives, at each vantage point's position, the minimum and maximum distance to
    its inner subtree, then to its outer subtree.
    """
    radii = np.empty(last)
    sample_distances = np.empty(_MAX_CANDIDATES * _SAMPLES_PER_CANDIDATE)
    unused_values = np.empty(len(sample_distances), np.int64)
    stack = np.empty((STACK_SIZE, 2), np.int64)
    stack[0, 0], stack[0, 1] = first, last
    stack_depth = 1
    while stack_depth:
        stack_depth -= 1
        start, stop = stack[stack_depth, 0], stack[stack_depth, 1]
        size = stop - start
        if size <= leaf_size:
            continue

        # The vantage point is the candidate whose distances deviate most from their median.
        candidate_count = min(int(np.sqrt(size / _SAMPLES_PER_CANDIDATE)), _MAX_CANDIDATES)
        sample_count = candidate_count * _SAMPLES_PER_CANDIDATE
        best, max_spread = start, -1.0
        for trial in range(candidate_count if candidate_count > 1 else 0):
            candidate = start + trial * size // candidate_count
            for sample in range(sample_count):
                other = order[stop - 1 - sample * size // sample_count]
                sample_distances[sample] = compute_distance(
                    metric, items, order[candidate], items, other
                )
            _quickselect(
                sample_distances, unused_values, np.int64(0), sample_count, sample_count // 2
            )
            spread = 0.0
            for sample in range(sample_count):
                spread += abs(sample_distances[sample] - sample_distances[sample_count // 2])
            if spread > max_spread:
                best, max_spread = candidate, spread
        order[start], order[best] = order[best], order[start]

        for position in range(start + 1, stop):
            radii[position] = compute_distance(metric, items, order[start], items, order[position])
        middle = get_outer_start(start, stop)
        _quickselect(radii, order, start + 1, stop, middle)
        for side in range(2):
            low, high = (middle, stop) if side else (start + 1, middle)
            min_radius, max_radius = np.inf, 0.0
            for position in range(low, high):
                min_radius, max_radius = (
                    min(min_radius, radii[position]),
                    max(max_radius, radii[position]),
                )
            shells[start, 2 * side], shells[start, 2 * side + 1] = min_radius, max_radius
            stack[stack_depth, 0], stack[stack_depth, 1] = low, high
            stack_depth += 1


@kernel(refcount=False)
def _quickselect(keys: Doubles, values: Indices, start: int, stop: int, rank: int) -> None:
    """Partition `keys` and `values` around the key that has rank `rank`."""
    low, high = start, stop - 1
    while low < high:
        pivot = keys[rank]
        left, right = low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if right < rank:
            low = left
        if rank < left:
            high = right
