"""A bounded max-heap of the nearest items found, keyed by distance.

Branch misprediction dominates its cost, so comparisons are arithmetic where possible, and a small
heap is kept fully sorted.
"""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.neighbours.distances import Doubles, Indices

_MAX_SORTED_SIZE = 32


@kernel(forceinline=True, refcount=False)
def push_neighbour(
    distances: Doubles, positions: Indices, size: int, distance: float, position: int
) -> int:
    """Add an item, replacing the farthest if the heap is full. Return the new size."""
    if size < len(distances):
        distances[size], positions[size] = distance, position
        if size + 1 == len(distances):  # the order matters only once the heap is full
            _heapify(distances, positions, size + 1)
        return size + 1
    if size > _MAX_SORTED_SIZE:
        _sift_down(distances, positions, size, np.int64(0), distance, position)
        return size
    slot = 0
    while slot + 1 < size and distances[np.uint64(slot + 1)] > distance:
        current, following = np.uint64(slot), np.uint64(slot + 1)
        distances[current], positions[current] = distances[following], positions[following]
        slot += 1
    distances[slot], positions[slot] = distance, position
    return size


@kernel(refcount=False)
def sort_heap(distances: Doubles, positions: Indices, size: int) -> None:
    """Sort the first `size` entries by ascending distance."""
    if size < len(distances):
        _heapify(distances, positions, size)
    if size <= _MAX_SORTED_SIZE:
        for slot in range(size // 2):
            last = size - 1 - slot
            distances[slot], distances[last] = distances[last], distances[slot]
            positions[slot], positions[last] = positions[last], positions[slot]
        return
    for last in range(size - 1, 0, -1):
        distance, position = distances[last], positions[last]
        distances[last], positions[last] = distances[0], positions[0]
        _sift_down(distances, positions, last, np.int64(0), distance, position)


@kernel(refcount=False)
def _heapify(distances: Doubles, positions: Indices, size: int) -> None:
    if size > _MAX_SORTED_SIZE:
        for slot in range(size // 2 - 1, -1, -1):
            _sift_down(distances, positions, size, slot, distances[slot], positions[slot])
        return
    for last in range(1, size):
        distance, position, slot = distances[last], positions[last], last
        while slot and distances[np.uint64(slot - 1)] < distance:
            current, preceding = np.uint64(slot), np.uint64(slot - 1)
            distances[current], positions[current] = distances[preceding], positions[preceding]
            slot -= 1
        distances[slot], positions[slot] = distance, position


@kernel(refcount=False)
def _sift_down(
    distances: Doubles, positions: Indices, size: int, top: int, distance: float, position: int
) -> None:
    slot, one, last = np.uint64(top), np.uint64(1), np.uint64(size - 1)
    while slot + slot < last:
        left = slot + slot + one
        child = left + np.uint64(distances[min(left + one, last)] > distances[left])
        if distances[child] <= distance:
            break
        distances[slot], positions[slot] = distances[child], positions[child]
        slot = child
    distances[slot], positions[slot] = distance, position
