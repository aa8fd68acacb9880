"""The maximum-margin normal between point sets, in any number of dimensions.

The normal points to the minimum-norm point of the convex hull of all differences left - right.
Wolfe's algorithm represents that point as a convex combination of a few differences, which he
calls the corral. Appending the coordinate 1 to each difference turns the affine minimisation into
least squares on a QR factorisation.
"""

import math
from typing import NamedTuple

import numpy as np

from planetree_trainer.separators.geometry.predicates import TINY
from planetree_trainer.separators.kernels import Float64Array, Int64Array, inner_kernel

CONVERGENCE_RATIO = 1 - 1e-10  # of the current gap to its upper bound
RANK_TOLERANCE = 4e-16  # a smaller relative residual is rounding error
BASE_ITERATION_LIMIT, ITERATIONS_PER_CORRAL_SLOT = 100, 30
CORRAL_SIZE, ITERATION_COUNT, IS_FINISHED = range(3)  # indices into `WolfeState.status`


class WolfeState(NamedTuple):
    status: Int64Array  # all zero to restart
    corral: Int64Array  # (capacity, 2) the left and right row of each difference
    weights: Float64Array  # (2, capacity) the convex combination, and the affine minimiser
    q_rows: Float64Array  # (capacity + 1, D + 1) Q transposed, then the last unit vector's residual
    r_factor: Float64Array  # (capacity, capacity + 1)
    normal: Float64Array  # (D,)


def create_wolfe_state(points: Float64Array) -> WolfeState:
    point_count, dimensions = points.shape
    capacity = min(point_count, dimensions + 1) + 1
    return WolfeState(
        np.zeros(3, np.int64),
        np.empty((capacity, 2), np.int64),
        np.empty((2, capacity)),
        np.empty((capacity + 1, dimensions + 1)),
        np.empty((capacity, capacity + 1)),
        np.zeros(dimensions),
    )


@inner_kernel
def find_support_pair(
    points: Float64Array, span: Int64Array, normal: Float64Array
) -> tuple[int, int, float]:
    """Return the left row lowest along `normal`, the right row highest, and the gap between."""
    start, middle, stop = span[0], span[1], span[2]
    left, right, left_min, right_max = start, middle, math.inf, -math.inf
    for row in range(start, stop):
        projection = 0.0
        for i in range(len(normal)):
            projection += (points[row, i] - points[middle, i]) * normal[i]
        if row < middle:
            if projection < left_min:
                left, left_min = row, projection
        elif projection > right_max:
            right, right_max = row, projection
    return left, right, left_min - right_max


@inner_kernel
def _orthogonalise_row(q_rows: Float64Array, row: int, r_factor: Float64Array) -> float:
    """Apply Gram-Schmidt to `q_rows[row]`, twice for accuracy, and return the residual norm."""
    for k in range(row):
        r_factor[k, row] = 0.0
    for step in range(2 * row):
        k, coefficient = step % row, 0.0
        for i in range(q_rows.shape[1]):
            coefficient += q_rows[k, i] * q_rows[row, i]
        for i in range(q_rows.shape[1]):
            q_rows[row, i] -= coefficient * q_rows[k, i]
        r_factor[k, row] += coefficient
    squared_norm = 0.0
    for i in range(q_rows.shape[1]):
        squared_norm += q_rows[row, i] * q_rows[row, i]
    return math.sqrt(squared_norm)


@inner_kernel
def _apply_givens_rotation(
    matrix: Float64Array, row: int, column_count: int, cosine: float, sine: float
) -> None:
    for i in range(column_count):
        upper, lower = matrix[row, i], matrix[row + 1, i]
        matrix[row, i] = cosine * upper + sine * lower
        matrix[row + 1, i] = cosine * lower - sine * upper


@inner_kernel
def _run_minor_cycles(
    corral: Int64Array,
    weights: Float64Array,
    q_rows: Float64Array,
    r_factor: Float64Array,
    size: int,
) -> int:
    """Move to the affine minimiser, removing differences whose weight reaches 0.

    Return the new size of `corral`.
    """
    while True:
        leaving, step_size = -1, 1.0
        for k in range(size - 1, -1, -1):
            remainder = q_rows[k, -1]
            for j in range(k + 1, size):
                remainder -= r_factor[k, j] * weights[1, j]
            weights[1, k] = remainder / r_factor[k, k]
            if weights[1, k] < 0:
                ratio = weights[0, k] / (weights[0, k] - weights[1, k])
                if ratio <= step_size:
                    leaving, step_size = k, ratio
        for k in range(size):
            weights[0, k] += step_size * (weights[1, k] - weights[0, k])
        if leaving < 0:
            return size
        size -= 1
        for k in range(leaving, size):
            corral[k, 0], corral[k, 1] = corral[k + 1, 0], corral[k + 1, 1]
            weights[0, k] = weights[0, k + 1]
            r_factor[k + 1, k] = 0.0
            for j in range(k + 2):
                r_factor[j, k] = r_factor[j, k + 1]
        for k in range(leaving, size):
            upper, lower = r_factor[k, k], r_factor[k + 1, k]
            norm = math.sqrt(upper * upper + lower * lower)
            _apply_givens_rotation(r_factor, k, size, upper / norm, lower / norm)
            _apply_givens_rotation(q_rows, k, q_rows.shape[1], upper / norm, lower / norm)


@inner_kernel
def improve_normal(points: Float64Array, spans: Int64Array, state: WolfeState) -> None:
    """Run one major cycle towards the unit normal that maximises the least gap of `spans` (k, 3).

    If the hulls intersect, the final convex combination of differences is approximately zero.
    """
    status, corral, weights, q_rows, r_factor, normal = state
    size, dimensions = status[CORRAL_SIZE], len(normal)
    if size == 0:
        left, right, gap = spans[0, 0], spans[0, 1], -math.inf
    else:
        left, right, gap = 0, 0, math.inf
        for k in range(len(spans)):
            span_left, span_right, span_gap = find_support_pair(points, spans[k], normal)
            if span_gap < gap:
                left, right, gap = span_left, span_right, span_gap
    status[ITERATION_COUNT] += 1
    status[IS_FINISHED] = 1
    iteration_limit = BASE_ITERATION_LIMIT + ITERATIONS_PER_CORRAL_SLOT * len(corral)
    if size == len(corral) or status[ITERATION_COUNT] > iteration_limit:
        return

    gap_bound = scale = l1_norm = 0.0
    for i in range(dimensions):
        scale += abs(points[spans[0, 0], i] - points[spans[0, 1], i])
        if size:
            gap_bound += (points[corral[0, 0], i] - points[corral[0, 1], i]) * normal[i]
    if gap >= gap_bound * CONVERGENCE_RATIO:
        return
    for i in range(dimensions):
        q_rows[size, i] = (points[left, i] - points[right, i]) / (scale + TINY)
        l1_norm += abs(q_rows[size, i])
    q_rows[size, -1] = 1.0
    residual_norm = _orthogonalise_row(q_rows, size, r_factor)
    if residual_norm <= RANK_TOLERANCE * l1_norm:
        return
    for i in range(dimensions + 1):
        q_rows[size, i] /= residual_norm
    r_factor[size, size], weights[0, size] = residual_norm, 0.0
    corral[size, 0], corral[size, 1] = left, right
    size = status[CORRAL_SIZE] = _run_minor_cycles(corral, weights, q_rows, r_factor, size + 1)

    for i in range(dimensions):
        q_rows[size, i] = 0.0
    q_rows[size, -1] = 1.0
    distance = _orthogonalise_row(q_rows, size, r_factor)
    if size > dimensions or not distance > RANK_TOLERANCE * RANK_TOLERANCE:
        return
    squared_norm = 0.0
    for i in range(dimensions):
        squared_norm += q_rows[size, i] * q_rows[size, i]
    for i in range(dimensions):
        normal[i] = -q_rows[size, i] / math.sqrt(squared_norm)
    status[IS_FINISHED] = distance < RANK_TOLERANCE
