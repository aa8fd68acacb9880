"""A shallow tree, not proved minimal, for when the exact search has been stopped."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from planetree_trainer.separators.engine import CoresetEngine
from planetree_trainer.separators.kernels import Int64Array
from planetree_trainer.separators.scan import compute_path_codes
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.timer import SearchTimeoutError, SearchTimer
from planetree_trainer.separators.trees.directions import CandidateDirections
from planetree_trainer.separators.trees.greedy import grow_until_pure
from planetree_trainer.separators.trees.partition import compute_depth

LARGE_INPUT_POINTS = 50_000  # above this count, only one greedy tree is grown


def build_greedy_codes(
    engine: CoresetEngine, solver: Solver, is_oblique: bool
) -> Int64Array | None:
    """Return the path codes of the shallowest greedy tree, or None if each exceeds `MAX_DEPTH`.

    Trees are grown from the solver's heuristic tree, its latest candidate, and a single leaf.
    """
    points, classes = engine.points.astype(np.float64), engine.classes.astype(np.int64)
    candidate = engine.latest_candidate
    candidate_codes = None if candidate is None else compute_path_codes(candidate, engine.points)
    initial_codes = [
        codes
        for codes in (solver.estimate_codes(points), candidate_codes, np.ones_like(classes))
        if codes is not None
    ]
    directions = CandidateDirections(points, classes, is_oblique)
    grown_codes = (
        grow_until_pure(directions, classes, codes)
        for codes in initial_codes[: 1 if len(points) > LARGE_INPUT_POINTS else None]
    )
    return min((c for c in grown_codes if c is not None), key=compute_depth, default=None)


def reduce_depth(
    engine: CoresetEngine,
    codes: Int64Array,
    lower_bound: int,
    create_solver: Callable[[int], Solver],
    timer: SearchTimer,
) -> int:
    """Reduce the depth of `codes`, in place, by solving successively larger subtrees exactly.

    Return `lower_bound`, or the final depth if that was proved minimal.
    """

    def fit_subtree(rows: Int64Array, node_depth: int, max_depth: int) -> bool:
        """Limit the subtree that contains `rows` to `max_depth`. Return False if impossible."""
        subtree_codes = codes[rows] >> node_depth
        if compute_depth(subtree_codes) <= max_depth:
            return True
        if (engine.classes[rows] == engine.classes[rows[0]]).all():
            subtree_codes[:] = 1
        elif max_depth == 0:
            return False
        elif all(
            fit_subtree(child_rows, node_depth + 1, max_depth - 1)
            for child_rows in (rows[subtree_codes & 1 == 0], rows[subtree_codes & 1 == 1])
            if len(child_rows)
        ):
            return True
        else:
            subtree_engine = CoresetEngine(engine.points[rows], engine.classes[rows])
            solver = create_solver(max_depth)
            solver.size = max_depth  # skips the slow proofs that smaller depths are infeasible
            result = subtree_engine.find_separator(solver)
            if isinstance(result, Witness):
                return False
            subtree_codes = subtree_engine.compute_all_codes(result)
        codes[rows] = subtree_codes << node_depth | codes[rows] % (1 << node_depth)
        return True

    with suppress(SearchTimeoutError):
        while (depth := compute_depth(codes)) > lower_bound:
            timer.status = f"Found {depth} levels, and at least {lower_bound} are needed"
            if not fit_subtree(np.arange(len(codes)), 0, depth - 1):
                return depth
    return lower_bound
