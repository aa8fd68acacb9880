"""Two crossing lines, with one class in each pair of opposite quadrants."""

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.levels import PlanarTreeSolver
from planetree_trainer.separators.solvers.sweep_step import DOUBLE_WEDGE
from planetree_trainer.separators.trees.oblique import fit_planes
from planetree_trainer.separators.trees.partition import PartitionTree
from planetree_trainer.separators.trees.quadrants import build_quadrant_tree


class DoubleWedgeSolver(PlanarTreeSolver):
    shape = DOUBLE_WEDGE

    def fit_tree(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        if self.size == 1:
            return super().fit_tree(points, classes, codes)
        sides = codes & 1
        quadrants = sides + 2 * (sides ^ (classes == classes[0]))
        return build_quadrant_tree(
            points, classes, quadrants, lambda stump, _: fit_planes(stump, self.timer)
        )
