"""The minimum-depth tree whose cuts all test the same feature."""

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.trees.axis_aligned import build_axis_aligned_tree
from planetree_trainer.separators.trees.partition import PartitionTree, compute_depth, encode_slabs


class OneDirectionSolver(Solver):
    _axis = 0

    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        order = np.argsort(points.T)
        gaps = np.diff(np.take_along_axis(points.T, order, axis=1))
        is_change = np.diff(classes[order]) != 0
        is_conflict = is_change & (gaps == 0)
        is_infeasible = is_conflict.any(axis=1)
        if is_infeasible.all():
            conflict_indices = is_conflict.argmax(axis=1)[:, None] + [0, 1]
            return Witness(np.unique(np.take_along_axis(order, conflict_indices, axis=1)))
        min_gaps = gaps.min(axis=1, where=is_change, initial=np.inf)
        self._axis = int(np.lexsort((-min_gaps, is_change.sum(axis=1), is_infeasible))[0])
        slabs = np.zeros_like(classes)
        slabs[order[self._axis, 1:]] = np.cumsum(is_change[self._axis])
        codes = encode_slabs(slabs)
        self.size = compute_depth(codes)
        return codes if self.size <= self.max_size else Witness.from_all_points(points)

    def fit_tree(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        return build_axis_aligned_tree(points, classes, codes, self._axis)
