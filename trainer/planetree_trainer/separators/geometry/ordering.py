"""The order of points along a sweep, and the rotations of the sweep line that change it.

A `line` is (ax, ay, bx, by), directed from a to b, and sweeps to its left. It is symbolically
perturbed by an infinitesimal anticlockwise rotation, so no two distinct points tie.
"""

import numpy as np

from planetree_trainer.separators.geometry.predicates import (
    RELATIVE_ERROR_BOUND,
    TINY,
    compute_cross,
    compute_orientation,
)
from planetree_trainer.separators.kernels import (
    BoolArray,
    Float64Array,
    Int64Array,
    entry_kernel,
    inner_kernel,
)

VERTICAL_LINE = (0.0, 0.0, 0.0, -1.0)  # sweeps in order of x, then y


def compute_sweep_order(points: Float64Array, line: Float64Array) -> Int64Array:
    """Return the rows of distinct `points` in the sweep order of `line`."""
    keys = points[:, 1] * (line[2] - line[0]) - points[:, 0] * (line[3] - line[1])
    rows = np.argsort(keys)  # approximate, but much faster than the exact sort on unsorted rows
    sort_in_sweep_order(points, rows, keys, line)
    return rows


@inner_kernel
def _is_swept_before(points: Float64Array, line: Float64Array, p: int, q: int) -> bool:
    px, py, qx, qy = points[p, 0], points[p, 1], points[q, 0], points[q, 1]
    orientation = compute_cross(line[0], line[1], line[2], line[3], px, py, qx, qy)
    if orientation != 0:
        return orientation > 0
    return (line[2] - line[0]) * (qx - px) + (line[3] - line[1]) * (qy - py) < 0


@inner_kernel
def sort_by_keys(
    points: Float64Array,
    rows: Int64Array,
    keys: Float64Array,
    line: Float64Array | None,
    tolerance: float,
) -> None:
    """Sort `rows` and `keys` in place. Keys within `tolerance` are ordered exactly by `line`.

    Shell sort is fast on the nearly sorted input that a small rotation leaves.
    """
    gap = len(rows) // 2
    while True:
        gap = gap * 3 // 8 | 1
        for i in range(gap, len(rows)):
            row, key, index = rows[i], keys[i], i
            while index >= gap:
                difference = key - keys[index - gap]
                if difference >= tolerance:
                    break
                if line is not None:  # noqa: SIM102 (numba prunes only a standalone None test)
                    if difference > -tolerance and _is_swept_before(
                        points, line, rows[index - gap], row
                    ):
                        break
                rows[index], keys[index] = rows[index - gap], keys[index - gap]
                index -= gap
            rows[index], keys[index] = row, key
        if gap == 1:
            return


@entry_kernel
def sort_in_sweep_order(
    points: Float64Array, rows: Int64Array, keys: Float64Array, line: Float64Array
) -> None:
    """Sort `rows` exactly, in place, and fill `keys` with their rounded sweep coordinates."""
    dx, dy, tolerance = line[2] - line[0], line[3] - line[1], TINY
    for i in range(len(rows)):
        first, second = dx * points[rows[i], 1], dy * points[rows[i], 0]
        keys[i] = first - second
        error_bound = 2 * RELATIVE_ERROR_BOUND * (abs(first) + abs(second))
        tolerance = error_bound if error_bound > tolerance else tolerance
    sort_by_keys(points, rows, keys, line, tolerance)


@inner_kernel
def set_line(line: Float64Array, points: Float64Array, p: int, q: int) -> None:
    """Set `line` to pass from row `p` to row `q`."""
    line[0], line[1], line[2], line[3] = points[p, 0], points[p, 1], points[q, 0], points[q, 1]


@inner_kernel
def rotate_until_overlap(
    points: Float64Array, earlier_rows: Int64Array, later_rows: Int64Array, line: Float64Array
) -> None:
    """Rotate `line` anticlockwise until one of `later_rows` precedes one of `earlier_rows`."""
    p = earlier_rows[0]
    q = later_rows[1] if later_rows[0] == p else later_rows[0]  # the sets may share one point
    has_changed = True
    while has_changed:
        has_changed = False
        for i in range(len(later_rows)):
            if later_rows[i] != q and compute_orientation(points, p, later_rows[i], p, q) > 0:
                q = later_rows[i]
        for i in range(len(earlier_rows)):
            if earlier_rows[i] != p and compute_orientation(points, earlier_rows[i], q, p, q) > 0:
                p, has_changed = earlier_rows[i], True
    set_line(line, points, p, q)


@inner_kernel
def rotate_until_swap(
    points: Float64Array, rows: Int64Array, is_marked: BoolArray, line: Float64Array
) -> None:
    """Rotate `line` anticlockwise until any two marked rows of sorted `rows` swap order."""
    p = q = previous = -1
    for i in range(len(rows)):
        row = rows[i]
        if is_marked[row]:
            if previous >= 0 and (p < 0 or compute_orientation(points, previous, row, p, q) > 0):
                p, q = previous, row
            previous = row
    set_line(line, points, p, q)
