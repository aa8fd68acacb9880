"""Linear separability in the plane."""

import numpy as np

from planetree_trainer.separators.geometry.line_fit import allocate_hulls, count_line_separable
from planetree_trainer.separators.geometry.ordering import VERTICAL_LINE, compute_sweep_order
from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Solver, Witness


class LineSolver(Solver):
    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        rows = compute_sweep_order(points, np.array(VERTICAL_LINE))
        witness = find_line_witness(points, classes, rows)
        return 2 + (classes == classes[0]) if witness is None else Witness(np.unique(witness))


def find_line_witness(
    points: Float64Array, classes: Int64Array, rows: Int64Array
) -> Int64Array | None:
    """Return a subset of `rows` that no line separates, or None. `rows` are in sweep order."""
    hulls, witness = allocate_hulls(len(rows)), np.empty((2, 3), np.int64)
    for side in range(2):
        length = count_line_separable(points, classes, rows, False, side, hulls, witness[side])
        if length == len(rows):
            return None
    return witness
