"""Recursive ham-sandwich cuts, until each cell is pure or linearly separable."""

import math

import numpy as np

from planetree_trainer.separators.geometry.ordering import VERTICAL_LINE, compute_sweep_order
from planetree_trainer.separators.kernels import BoolArray, Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Solver
from planetree_trainer.separators.solvers.line import find_line_witness
from planetree_trainer.separators.trees.partition import compute_depth

MAX_BISECTION_STEPS = 26  # reaches the angular resolution of a float32 direction
INITIAL_ANGLE_RADIANS = 1.0


class HamSandwichSolver(Solver):
    needs_all_points = True

    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array:
        def encode_cell(rows: Int64Array) -> Int64Array:
            """Return the path codes of `rows`, which are in the order of some sweep."""
            self.timer.check_deadline()
            is_other_class = classes[rows] != classes[rows[0]]
            if not is_other_class.any():
                return np.ones_like(rows)
            if find_line_witness(points, classes, rows) is None:
                return 2 + is_other_class
            cell_points, codes = points.take(rows, axis=0), np.empty_like(rows)
            line = _find_bisecting_direction(cell_points, is_other_class)
            order = compute_sweep_order(cell_points, line)
            for side, half in enumerate((order[: len(rows) // 2], order[len(rows) // 2 :])):
                codes[half] = 2 * encode_cell(rows[half]) + side
            return codes

        rows = compute_sweep_order(points, np.array(VERTICAL_LINE))
        codes = np.empty_like(rows)
        codes[rows] = encode_cell(rows)
        self.size = compute_depth(codes)
        return codes


def _find_bisecting_direction(points: Float64Array, is_marked: BoolArray) -> Float64Array:
    """Return a sweep line whose median cut also bisects the marked points, unless ties prevent it.

    A rotation by pi exchanges the halves, so the imbalance has a zero in between.
    """
    half_count, target_count = len(points) // 2, np.count_nonzero(is_marked) / 2
    angle, step, initial_imbalance = INITIAL_ANGLE_RADIANS, math.pi, 0.0
    for _ in range(MAX_BISECTION_STEPS):
        dx, dy = float(np.float32(math.cos(angle))), float(np.float32(math.sin(angle)))
        lower_half = (points @ (-dy, dx)).argpartition(half_count)[:half_count]
        imbalance = np.count_nonzero(is_marked[lower_half]) - target_count
        if abs(imbalance) < 1:
            break
        initial_imbalance, step = initial_imbalance or imbalance, step / 2
        angle += math.copysign(step, imbalance * initial_imbalance)
    return np.array([0.0, 0.0, dx, dy])
