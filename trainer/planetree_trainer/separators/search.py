"""One search, which ends in a verified model, a reduced witness, or a best-effort result."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from planetree_rt.core.examples import Examples
from planetree_trainer.separators.best_effort import build_greedy_codes, reduce_depth
from planetree_trainer.separators.engine import CoresetEngine
from planetree_trainer.separators.kernels import BoolArray, Float32Array, Int32Array, Int64Array
from planetree_trainer.separators.kinds import KIND_BY_NAME, SeparatorKind
from planetree_trainer.separators.result import Separation
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.solvers.parallel import MinParallelSolver
from planetree_trainer.separators.timer import SearchTimeoutError, SearchTimer
from planetree_trainer.separators.trees.model_builder import build_verified_model
from planetree_trainer.separators.trees.partition import PartitionTree, compute_depth, encode_slabs
from planetree_trainer.separators.witness_reduction import reduce_witness
lazy from planetree_trainer.separators.solvers.crossing import AxisCrossingSolver
lazy from planetree_trainer.separators.solvers.double_wedge import DoubleWedgeSolver
lazy from planetree_trainer.separators.solvers.ham_sandwich import HamSandwichSolver
lazy from planetree_trainer.separators.solvers.levels import AxisTreeSolver, PlanarTreeSolver
lazy from planetree_trainer.separators.solvers.line import LineSolver
lazy from planetree_trainer.separators.solvers.one_direction import OneDirectionSolver
lazy from planetree_trainer.separators.solvers.polygon import ConvexPolygonSolver
lazy from planetree_trainer.separators.solvers.spatial import SpatialTreeSolver
lazy from planetree_trainer.separators.solvers.strip import StripSolver
lazy from planetree_trainer.separators.solvers.zigzag import ZigzagSolver

EXACT_SEARCH_FRACTION = 0.7  # of the time limit; the remainder is for the best-effort tree
BEST_EFFORT_SECONDS_AFTER_INTERRUPT = 0.25


def select_solver_class(kind_name: str, dimensions: int) -> type[Solver]:
    """Return the solver class for `kind_name`. Unlike a dict, `match` imports only that class."""
    match kind_name:
        case "line" | "two-level" | "min-levels" if dimensions != 2:
            return AxisTreeSolver if dimensions == 1 else SpatialTreeSolver
        case "line":
            return LineSolver
        case "two-level" | "min-levels":
            return PlanarTreeSolver
        case "strip":
            return StripSolver
        case "wedge" | "convex-polygon":
            return ConvexPolygonSolver
        case "double-wedge":
            return DoubleWedgeSolver
        case "three-parallel" | "min-parallel":
            return MinParallelSolver
        case "zigzag" | "monotone-chain":
            return ZigzagSolver
        case "ham-sandwich":
            return HamSandwichSolver
        case "axis-two-level" | "axis-three-level" | "axis-min-levels":
            return AxisTreeSolver
        case "axis-crossing":
            return AxisCrossingSolver
        case "one-direction":
            return OneDirectionSolver
    raise KeyError(kind_name)


@dataclass
class SeparatorSearch:
    kind_name: str
    kind: SeparatorKind  # with `max_size` lowered to the caller's limit
    examples: Examples
    is_selected: BoolArray  # the rows of `examples` that `points` and `classes` contain
    points: Float32Array  # distinct
    classes: Int32Array
    timer: SearchTimer

    def run_solver(self) -> Separation:
        engine = CoresetEngine(self.points, self.classes)
        solver = self._create_solver(self.kind.max_size)
        if self._searches_min_depth:
            self.timer.deadline *= EXACT_SEARCH_FRACTION
        try:
            candidate = engine.find_separator(solver)
        except SearchTimeoutError:
            result = self._build_best_effort_result(engine, solver, self.timer.time_limit)
            return replace(result, stopped="time limit")
        except KeyboardInterrupt:
            deadline = self.timer.elapsed_seconds + BEST_EFFORT_SECONDS_AFTER_INTERRUPT
            result = self._build_best_effort_result(engine, solver, deadline)
            return replace(result, stopped="interrupt")
        if isinstance(candidate, Witness):
            return self.build_inseparable_result(candidate.rows)
        self.timer.clear_deadline("Maximising the margins")
        tree = engine.maximise_margins(candidate, solver)
        result = self._build_separable_result(engine, solver, tree, solver.size)
        is_minimal = not solver.needs_all_points
        return result if is_minimal else replace(result, optimal=False, lower_bound=None)

    def build_inseparable_result(self, witness: Int64Array) -> Separation:
        """Return the result for `witness`, inseparable rows of `points`, after reducing it."""
        self.timer.status = "Reducing the witness"
        retained, is_irreducible = reduce_witness(
            self.points[witness].astype(np.float64),
            self.classes[witness].astype(np.int64),
            lambda: self._create_solver(self.kind.max_size),
            self.timer,
        )
        is_size_limited = self.kind.max_size < KIND_BY_NAME[self.kind_name].max_size
        return Separation(
            self.kind_name,
            found=False,
            lower_bound=self.kind.max_size + 1 if is_size_limited else None,
            witness=np.sort(np.flatnonzero(self.is_selected)[witness[retained]]),
            irreducible=is_irreducible,
        )

    @property
    def _searches_min_depth(self) -> bool:
        return self.kind_name in ("min-levels", "axis-min-levels")

    def _create_solver(self, max_size: int) -> Solver:
        return select_solver_class(self.kind_name, self.points.shape[1])(self.timer, max_size)

    def _build_separable_result(
        self, engine: CoresetEngine, solver: Solver, tree: PartitionTree, size: int
    ) -> Separation:
        model, extra_levels = build_verified_model(
            tree, self.examples, lambda: engine.extend_to_all_points(tree, solver)
        )
        result = Separation(self.kind_name, found=True, model=model, extra_levels=extra_levels)
        if not self.kind.unit:
            return result
        if self.kind.unit == "level":  # path codes may contain redundant levels
            size = model.tree.depth - extra_levels
        return replace(result, size=size, optimal=size == solver.size, lower_bound=solver.size)

    def _build_best_effort_result(
        self, engine: CoresetEngine, solver: Solver, deadline: float
    ) -> Separation:
        """Return the best tree found by `deadline`, if any, with `solver.size` as lower bound."""
        lower_bound = solver.size if self.kind.unit else None
        undecided = Separation(self.kind_name, found=None, lower_bound=lower_bound)
        if isinstance(solver, MinParallelSolver):
            slabs = solver.assign_slabs(
                self.points.astype(np.float64), self.classes.astype(np.int64)
            )
            codes, size = encode_slabs(slabs), int(slabs.max())
        elif self._searches_min_depth:
            is_oblique = self.kind_name == "min-levels"
            if (greedy_codes := build_greedy_codes(engine, solver, is_oblique)) is None:
                return undecided
            codes, self.timer.deadline = greedy_codes, deadline
            with suppress(KeyboardInterrupt):
                solver.size = reduce_depth(
                    engine, codes, solver.size, self._create_solver, self.timer
                )
            size = compute_depth(codes)
        else:
            return undecided
        if size > self.kind.max_size:
            return undecided
        self.timer.clear_deadline("Maximising the margins")
        tree = engine.fit_all_points(codes, solver)
        return self._build_separable_result(engine, solver, tree, size)
