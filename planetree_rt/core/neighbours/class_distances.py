"""Kernels that measure the distance from a query to the examples of a class.

A float32 SIMD scan estimates the distance to every example. Each example that could be among the
nearest, given the scan's rounding error, is measured again in float64, so the result is exact. At
the size of a confidence index, this is several times as fast as a search tree.
"""

import math

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.neighbours.metric import MAX_AXES, Doubles
from planetree_rt.core.simd import (
    Vector,
    blend_lanes,
    compare_lanes,
    count_set_bits,
    count_trailing_zeros,
    create_vector,
    get_lane,
    load_vector,
    multiply_add_lanes,
    select_smaller_lanes,
    store_vector,
    subtract_lanes,
    sum_lanes,
)
from planetree_rt.core.traversal import Floats

BLOCK_ROWS = 32  # examples scanned at once; enough independent sums to hide their latency
AXIS_LANES = 8  # float64 rows are padded with zeros to a multiple of this
MASK_LANES = 64  # estimates compared at once; their array has this much padding
_MINIMUM_LANES = 16

NEIGHBOUR_COUNT = 6
_RIDGE = 0.3  # limits extrapolation beyond the neighbours, relative to the Gram diagonal
_RELATIVE_ERROR = MAX_AXES * 2.0**-23  # exceeds that of two estimated distances together

# Offsets in the float64 work array. The padding of the first two vectors must stay zero.
QUERY = 0
SCALED_POINT = QUERY + MAX_AXES
_OFFSETS = SCALED_POINT + MAX_AXES  # from the query to each neighbour, and to one more candidate
_SYSTEM = _OFFSETS + (NEIGHBOUR_COUNT + 1) * MAX_AXES
_SQUARES = _SYSTEM + NEIGHBOUR_COUNT * AXIS_LANES  # the squared length of each offset
WORK_SIZE = _SQUARES + NEIGHBOUR_COUNT + 1

_subroutine = kernel(refcount=False, python_callable=False, forceinline=True)


@_subroutine
def compute_dot_product(
    left: Doubles, left_start: int, right: Doubles, right_start: int, length: int
) -> float:
    """`length` must be a multiple of `AXIS_LANES`."""
    sums = create_vector(0.0, AXIS_LANES)
    for i in range(0, length, AXIS_LANES):
        factors = load_vector(left, left_start + i, AXIS_LANES)
        sums = multiply_add_lanes(factors, load_vector(right, right_start + i, AXIS_LANES), sums)
    return sum_lanes(sums)


@_subroutine
def estimate_squared_distances(
    blocks: Floats, start: int, stop: int, query: Floats, estimates: Floats
) -> None:
    """Write `estimates` for the rows from `start` to `stop`, and the rest of their blocks."""
    axis_count = blocks.shape[1]
    for block in range(start // BLOCK_ROWS, (stop + BLOCK_ROWS - 1) // BLOCK_ROWS):
        sums = create_vector(np.float32(0), BLOCK_ROWS)
        for axis in range(axis_count):
            coordinates = load_vector(blocks, (block * axis_count + axis) * BLOCK_ROWS, BLOCK_ROWS)
            differences = subtract_lanes(coordinates, query[axis])
            sums = multiply_add_lanes(differences, differences, sums)
        store_vector(estimates, block * BLOCK_ROWS, sums)


@_subroutine
def find_lane_minima(estimates: Floats, start: int, stop: int) -> Vector:
    """Return the minima of `_MINIMUM_LANES` disjoint subsets of `estimates[start:stop]`."""
    minima = create_vector(np.float32(np.inf), _MINIMUM_LANES)
    for row in range(start, stop, _MINIMUM_LANES):
        smaller = select_smaller_lanes(load_vector(estimates, row, _MINIMUM_LANES), minima)
        minima = blend_lanes(smaller, minima, stop - row)
    return minima


@_subroutine
def add_error_margin(estimate: np.float32, absolute_error: float) -> np.float32:
    """Return the largest estimate of an example that may be as near as one with `estimate`."""
    distance = math.sqrt(estimate) * (1 + _RELATIVE_ERROR) + absolute_error
    return np.float32(distance * distance)


@_subroutine
def find_neighbours(
    points: Doubles, estimates: Floats, start: int, stop: int, absolute_error: float, work: Doubles
) -> tuple[int, int, float]:
    """Write the offsets from the query to the nearest of `points[start:stop]` to slots of `work`.

    Return their count, the slot that they skip, and the smallest squared distance.
    """
    # A lane's minimum bounds the neighbours' estimates if enough lanes have one that is no larger.
    minima, max_estimate = find_lane_minima(estimates, start, stop), np.float32(np.inf)
    for lane in range(_MINIMUM_LANES):
        value = get_lane(minima, lane)
        is_bound = count_set_bits(compare_lanes(minima, value)) >= NEIGHBOUR_COUNT
        max_estimate = value if is_bound & (value < max_estimate) else max_estimate
    max_estimate = add_error_margin(max_estimate, absolute_error)

    # Each candidate is written to the free slot. Once all are used, the farthest becomes free.
    width, count, free_slot, min_square = points.shape[1], 0, 0, np.inf
    for first_row in range(start, stop, MASK_LANES):
        mask = compare_lanes(load_vector(estimates, first_row, MASK_LANES), max_estimate)
        if stop - first_row < MASK_LANES:
            mask &= (1 << stop - first_row) - 1
        while mask:
            row, sums = first_row + count_trailing_zeros(mask), create_vector(0.0, AXIS_LANES)
            mask &= mask - 1
            for i in range(0, width, AXIS_LANES):
                coordinates = load_vector(points, row * width + i, AXIS_LANES)
                offsets = subtract_lanes(coordinates, load_vector(work, QUERY + i, AXIS_LANES))
                store_vector(work, _OFFSETS + free_slot * width + i, offsets)
                sums = multiply_add_lanes(offsets, offsets, sums)
            work[_SQUARES + free_slot] = square = sum_lanes(sums)
            min_square = square if square < min_square else min_square
            if count < NEIGHBOUR_COUNT:
                count = free_slot = count + 1
                continue
            for slot in range(NEIGHBOUR_COUNT + 1):
                other = work[_SQUARES + slot]
                free_slot, square = (slot, other) if other > square else (free_slot, square)
    return count, free_slot, min_square


@_subroutine
def compute_hull_distance(
    work: Doubles, width: int, count: int, free_slot: int, distance_floor: float
) -> float:
    """Return the regularised distance to the affine hull of the result of `find_neighbours`.

    With G the Gram matrix of the offsets plus a ridge, that is (1' G^-1 1)^-1/2.
    """
    # Each row of G is one vector, whose last lane is the right-hand side. The lower half is unused.
    for a in range(count):
        left = _OFFSETS + (a + (a >= free_slot)) * width
        for b in range(a + 1):
            right = _OFFSETS + (b + (b >= free_slot)) * width
            product = compute_dot_product(work, left, work, right, width)
            work[_SYSTEM + b * AXIS_LANES + a] = distance_floor * distance_floor + product
        work[_SYSTEM + a * AXIS_LANES + a] *= 1 + _RIDGE
        work[_SYSTEM + a * AXIS_LANES + AXIS_LANES - 1] = 1.0
    total = 0.0
    for pivot in range(count):
        first = _SYSTEM + pivot * AXIS_LANES
        pivot_row, reciprocal = load_vector(work, first, AXIS_LANES), 1 / work[first + pivot]
        total += work[first + AXIS_LANES - 1] * work[first + AXIS_LANES - 1] * reciprocal
        for a in range(pivot + 1, count):
            target, factor = _SYSTEM + a * AXIS_LANES, -work[first + a] * reciprocal
            row = load_vector(work, target, AXIS_LANES)
            store_vector(work, target, multiply_add_lanes(pivot_row, factor, row))
    return 1 / math.sqrt(total)
