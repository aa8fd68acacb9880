"""Two parallel lines: one direction and its opposite must pierce every outside point's arc."""

import numpy as np

from planetree_trainer.separators.geometry.arcs import Arcs, compute_separating_arcs
from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Witness
from planetree_trainer.separators.solvers.parallel import SlabSolver
from planetree_trainer.separators.trees.partition import encode_slabs


class StripSolver(SlabSolver):
    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        for is_inside in (classes == classes[0], classes != classes[0]):
            arcs = compute_separating_arcs(points, is_inside)
            if not isinstance(arcs, Arcs):
                continue
            start_counts = np.bincount(arcs.starts, minlength=2 * arcs.sector_count)
            stop_counts = np.bincount(arcs.starts + arcs.lengths, minlength=2 * arcs.sector_count)
            coverage = np.cumsum(start_counts - stop_counts).reshape(2, -1).sum(axis=0)
            is_feasible = coverage + np.roll(coverage, arcs.sector_count // 2) == len(arcs.rows)
            if is_feasible.any():
                slabs = np.ones_like(classes)
                slabs[arcs.rows] = 2 * arcs.contain_sector(int(np.argmax(coverage * is_feasible)))
                return encode_slabs(slabs)
        return Witness.from_all_points(points)
