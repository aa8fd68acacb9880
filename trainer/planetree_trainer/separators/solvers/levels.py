"""Minimum-depth trees of lines in the plane, or of axis-aligned cuts in any dimension."""

from abc import abstractmethod

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.axis_step import allocate_intervals
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.solvers.level_search import (
    CELL_CODES,
    FEASIBLE,
    advance_search,
    create_hints,
    create_stack,
)
from planetree_trainer.separators.solvers.sweep_step import (
    ANY_TREE,
    SweepWorkspace,
    create_sweep_workspace,
)
from planetree_trainer.separators.solvers.witness_cache import resize_caches
from planetree_trainer.separators.timer import SearchTimer
from planetree_trainer.separators.trees.axis_aligned import build_axis_aligned_tree
from planetree_trainer.separators.trees.partition import PartitionTree


class IterativeDeepeningSolver(Solver):
    """Increments the depth, `size`, whenever the coreset proves it infeasible."""

    @abstractmethod
    def solve_at_depth(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        """Return path codes of depth at most `size`, or a witness."""

    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        representatives = np.unique(classes, return_index=True)[1]
        while True:
            result: Int64Array | Witness = Witness(representatives[: 2**self.size + 1])
            if len(representatives) <= 2**self.size:
                result = self.solve_at_depth(points, classes)
            if not isinstance(result, Witness) or self.size == self.max_size:
                return result
            self.size += 1
            self.timer.status = f"At least {self.size} levels are needed"


class PlanarTreeSolver(IterativeDeepeningSolver):
    shape = ANY_TREE

    def __init__(self, timer: SearchTimer, max_size: int) -> None:
        super().__init__(timer, max_size)
        self._hints = create_hints()
        self._witness_caches: Int64Array | None = None

    def create_workspaces(
        self, points: Float64Array
    ) -> tuple[SweepWorkspace | None, Int64Array | None]:
        """Return the `sweep` and `intervals` arguments of `advance_search`."""
        return create_sweep_workspace(self.shape, len(points)), None

    def solve_at_depth(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        self._witness_caches = resize_caches(self._witness_caches, len(points), self.size)
        stack = create_stack(len(points), self.size, self._witness_caches)
        level, workspaces = self.size, self.create_workspaces(points)
        while level > 0:
            self.timer.check_deadline()
            level = advance_search(points, classes, stack, level, self._hints, *workspaces)
        if level == FEASIBLE:
            return stack.codes[-1, CELL_CODES]
        return Witness(np.flatnonzero(stack.in_witness[-1]))


class AxisTreeSolver(PlanarTreeSolver):
    def create_workspaces(
        self, points: Float64Array
    ) -> tuple[SweepWorkspace | None, Int64Array | None]:
        return None, allocate_intervals(points.shape[1])

    def fit_tree(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        return build_axis_aligned_tree(points, classes, codes)
