"""Distance kernels, and an interpreted form of the tree kernels for arbitrary Python objects."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from planetree_rt.common.jit import Kernel, kernel

Doubles = NDArray[np.float64]
Indices = NDArray[np.int64]

EUCLIDEAN, MANHATTAN, CHEBYSHEV = range(3)


@kernel(fastmath=True, forceinline=True, refcount=False)
def compute_distance(
    metric: int, items: Doubles, index: int, other_items: Doubles, other_index: int
) -> float:
    """Return the distance between two rows. They must be finite, because of `fastmath`."""
    row, other_row = (
        np.uint64(index),
        np.uint64(other_index),
    )  # unsigned indices need no wraparound test
    total = 0.0
    if metric == EUCLIDEAN:
        for i in range(items.shape[1]):
            difference = items[row, i] - other_items[other_row, i]
            total += difference * difference
        return np.sqrt(total)
    if metric == MANHATTAN:
        for i in range(items.shape[1]):
            total += abs(items[row, i] - other_items[other_row, i])
        return total
    bits = 0  # positive floats order as their bits do, and only an integer maximum vectorises
    for i in range(items.shape[1]):
        bits = max(
            bits, np.float64(abs(items[row, i] - other_items[other_row, i])).view(np.int64).item()
        )
    return np.int64(bits).view(np.float64)


@kernel
def compute_edit_distance(word: Indices, other: Indices) -> int:
    """Return the Levenshtein distance between two sequences of symbol codes."""
    costs = np.empty(len(other) + 1, np.int64)
    for j in range(len(costs)):
        costs[j] = j
    for i in range(len(word)):
        diagonal, costs[0] = costs[0], i + 1
        for j in range(len(other)):
            substituted = diagonal + (word[i] != other[j])
            diagonal = costs[j + 1]
            costs[j + 1] = min(substituted, min(diagonal, costs[j]) + 1)
    return costs[len(other)]


@cache
def get_interpreted_kernel(compiled: Any) -> Kernel:
    """Return `compiled` as plain Python, in which `metric` is a callable and items are lists."""
    if compiled is compute_distance:
        return _call_metric
    source = compiled.py_func
    names = source.__globals__
    callees = (name for name in source.__code__.co_names if is_jitted(names.get(name)))
    return FunctionType(
        source.__code__, names | {n: get_interpreted_kernel(names[n]) for n in callees}
    )


def _call_metric(
    metric: Callable[[Any, Any], float],
    items: list[Any],
    index: int,
    other_items: list[Any],
    other_index: int,
) -> float:
    return metric(items[index], other_items[other_index])
