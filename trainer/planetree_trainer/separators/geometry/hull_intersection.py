"""Exact certificates that two convex hulls intersect."""

import numpy as np

from planetree_trainer.separators.geometry.margin import CORRAL_SIZE, WolfeState
from planetree_trainer.separators.kernels import BoolArray, Float64Array, Int64Array
from planetree_trainer.separators.timer import SearchTimer

_FLOAT32_SIGNIFICAND_BITS = 24
_ERROR_SAFETY_FACTOR = 8  # machine epsilons per matrix entry


def find_intersection_certificate(
    points: Float64Array, left_count: int, state: WolfeState, timer: SearchTimer
) -> Int64Array | None:
    """Return rows that prove that the hulls of `points[:left_count]` and the rest intersect.

    Return None if they are disjoint. The final corral in `state` usually contains those rows.
    """
    size = state.status[CORRAL_SIZE]
    weights = np.zeros(len(points))
    np.add.at(weights, state.corral[:size], state.weights[0, :size, None])
    rows = np.flatnonzero(weights > 0)
    if len(rows) and _is_certified_by_error_bound(points[rows], rows < left_count, weights[rows]):
        return rows
    for candidates in (rows, np.arange(len(points))):
        support = _find_exact_support(points[candidates], candidates < left_count, timer)
        if support is not None:
            return candidates[support]
    return None


def _build_constraints(points: Float64Array, is_left: BoolArray) -> Float64Array:
    """Return A such that weights w with A w = (0, ..., 0, 1) give both sides the same centroid."""
    varying_columns = points[:, (points != points[:1]).any(axis=0)]
    signs = np.where(is_left, 1.0, -1.0)
    return np.vstack([varying_columns.T * signs, signs, np.ones(len(points))])


def _is_certified_by_error_bound(
    points: Float64Array, is_left: BoolArray, weights: Float64Array
) -> bool:
    """Return whether the correction that makes `weights` exact provably keeps them positive."""
    constraints = _build_constraints(points - points[0], is_left)
    if len(constraints) > len(points):
        return False
    constraints /= np.abs(constraints).max(axis=1, keepdims=True)
    weights = weights / weights.sum()
    residual = constraints @ weights
    residual[-1] -= 1
    error_bound = _ERROR_SAFETY_FACTOR * constraints.size * np.finfo(float).eps
    min_singular_value = np.linalg.svd(constraints, compute_uv=False)[-1] - error_bound
    return bool(np.linalg.norm(residual) + error_bound < weights.min() * min_singular_value / 2)


def _find_exact_support(
    points: Float64Array, is_left: BoolArray, timer: SearchTimer
) -> Int64Array | None:
    """Return the rows with nonzero weight in an exact solution, or None if there is none.

    This is phase 1 of the simplex method, with integer pivoting.
    """
    constraints = _build_constraints(points, is_left)
    _, exponents = np.frexp(constraints)
    shifts = _FLOAT32_SIGNIFICAND_BITS - exponents.min(axis=1, keepdims=True, initial=0)
    tableau = np.array([[*map(int, row), 0] for row in np.ldexp(constraints, shifts)], object)
    tableau[-1, -1] = 1
    tableau //= np.maximum(np.gcd.reduce(tableau, axis=1), 1)[:, None]
    tableau = np.vstack([tableau, tableau.sum(axis=0)])
    basis, divisor = list(range(-len(constraints), 0)), 1  # artificial variables are negative
    while tableau[-1, -1]:
        timer.check_deadline()
        improving_columns = np.flatnonzero(tableau[-1, :-1] > 0)
        if not len(improving_columns):
            return None
        column = improving_columns[0]  # Bland's rule, here and for the row, prevents cycling
        eligible_rows = sorted(np.flatnonzero(tableau[:-1, column] > 0), key=basis.__getitem__)
        row = eligible_rows[0]
        for other in eligible_rows:
            if (
                tableau[other, -1] * tableau[row, column]
                < tableau[row, -1] * tableau[other, column]
            ):
                row = other
        pivot_row = tableau[row].copy()
        tableau = (tableau * pivot_row[column] - np.outer(tableau[:, column], pivot_row)) // divisor
        tableau[row], basis[row], divisor = pivot_row, column, pivot_row[column]
    return np.sort([column for row, column in enumerate(basis) if tableau[row, -1]])
