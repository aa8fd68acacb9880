"""Minimum-depth oblique trees in more than two dimensions, by conflict-directed backjumping.

The search selects the point with the largest violation and branches on its leaf. A branch fails
when the convex hulls of a node's two sides provably intersect. The rows of that proof form the
conflict set, which determines the backjump. The final conflict set is the witness.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from planetree_trainer.separators.geometry.hull_intersection import find_intersection_certificate
from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Witness
from planetree_trainer.separators.solvers.gradient_heuristic import GradientHeuristic
from planetree_trainer.separators.solvers.levels import IterativeDeepeningSolver
from planetree_trainer.separators.timer import SearchTimer
from planetree_trainer.separators.trees.oblique import fit_planes
from planetree_trainer.separators.trees.partition import create_unfitted_tree

DISTANCE_TOLERANCE = 1e-11  # relative to the terms of a dot product; smaller signs are unreliable
INITIAL_RESTART_STEPS = 200  # search steps before the heuristic is first trained
RESTART_GROWTH_FACTOR = 3
BASE_HEURISTIC_ATTEMPTS = 3  # plus one for every INITIAL_RESTART_STEPS steps
MAX_HEURISTIC_DEPTH = 5
_UNUSED_CHILDREN = np.zeros((1, 2), np.int64)


@dataclass(frozen=True)
class _Node:
    """The rows assigned to a subtree, and the plane that separates its children."""

    rows: tuple[int, ...] = ()
    children: tuple[_Node, _Node] | None = None  # right, then left; None for a leaf or if empty
    plane: Float64Array | None = None  # None if a child is empty, or float64 cannot represent it
    margin: float = 0.0

    def compute_distances(self, points: Float64Array) -> Float64Array:
        """Return the signed distances of `points` from the plane."""
        assert self.plane is not None
        offset, normal = self.plane.reshape(2, -1)
        return (points - offset) @ normal


_EMPTY_NODE = _Node()


@dataclass
class _ChoicePoint:
    tree: _Node  # before `row` is assigned
    row: int
    remaining_codes: Iterator[int]
    conflict_set: set[int] = field(default_factory=set)


class SpatialTreeSolver(IterativeDeepeningSolver):
    def __init__(self, timer: SearchTimer, max_size: int) -> None:
        super().__init__(timer, max_size)
        self._tree = _EMPTY_NODE
        self._choices: list[_ChoicePoint] = []  # retained, so that a larger coreset resumes
        self._step_count, self._restart_steps = 0, INITIAL_RESTART_STEPS
        self._sample: tuple[Float64Array, Int64Array] | None = None
        self._heuristic: GradientHeuristic | None = None

    def set_sample(self, points: Float64Array, classes: Int64Array) -> None:
        self._sample = points, classes

    def estimate_codes(self, points: Float64Array) -> Int64Array | None:
        return None if self._heuristic is None else self._heuristic.compute_codes(points)

    def solve_at_depth(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        self._points, self._classes = points, classes
        if self.size == 1:
            is_left = classes == classes[0]
            right, left = (_Node(tuple(np.flatnonzero(is_left == side))) for side in (0, 1))
            result = self._separate_children(right, left)
            return 2 + is_left if isinstance(result, _Node) else Witness(np.sort(list(result)))
        while True:
            is_restart_due = self._step_count >= self._restart_steps
            if is_restart_due and self._sample and self.size <= MAX_HEURISTIC_DEPTH:
                self._heuristic = self._heuristic or GradientHeuristic(*self._sample, self.size)
                attempt_count = (
                    BASE_HEURISTIC_ATTEMPTS + self._restart_steps // INITIAL_RESTART_STEPS
                )
                if self._heuristic.improve_planes(attempt_count, self.timer):
                    self._tree, self._choices = _EMPTY_NODE, []
                self._restart_steps *= RESTART_GROWTH_FACTOR
            codes, violations = self._route_rows(self._tree, np.arange(len(points)))
            violations[list(self._tree.rows)] = -1
            row = int(np.argmax(violations))
            if violations[row] < 0:
                return codes
            leaves = sorted(self._score_leaves(row, self._tree, self.size))
            self._choices.append(_ChoicePoint(self._tree, row, (code for *_, code in leaves)))
            if (conflict_set := self._assign_next_leaf()) is not None:
                self._tree, self._heuristic = _EMPTY_NODE, None
                self._step_count, self._restart_steps = 0, INITIAL_RESTART_STEPS
                return Witness(np.sort(list(conflict_set)))

    def _assign_next_leaf(self) -> set[int] | None:
        """Assign the newest choice's row, backjumping as needed. Return a witness on failure."""
        while True:
            self.timer.check_deadline()
            self._step_count += 1
            choice = self._choices[-1]
            if (code := next(choice.remaining_codes, None)) is None:
                conflict_set = choice.conflict_set
                self._choices.pop()
            elif isinstance(result := self._insert_row(choice.row, code, choice.tree), _Node):
                self._tree = result
                return None
            else:
                conflict_set = result
            while self._choices and self._choices[-1].row not in conflict_set:
                self._choices.pop()
            if not self._choices:
                return conflict_set
            self._choices[-1].conflict_set |= conflict_set

    def _score_leaves(self, row: int, node: _Node, depth: int) -> Iterator[tuple[int, float, int]]:
        """Yield each leaf's disagreement with the heuristic, total plane violation and path code.

        The leaves of an empty subtree are symmetric, so only one of them is yielded.
        """
        if node.children is None:
            yield 0, 0.0, 1 << depth
            return
        distance = 0.0 if node.plane is None else float(node.compute_distances(self._points[row]))
        preferred_side = None
        if depth > 1:
            codes = self.estimate_codes(self._points[[row, node.children[0].rows[0]]])
            if codes is not None:
                preferred_side = (codes[0] ^ codes[1]) >> (self.size - depth) & 1
        for side, child in enumerate(node.children):
            for disagreement, violation, code in self._score_leaves(row, child, depth - 1):
                disagreement += (preferred_side == 1 - side) << depth
                violation += max(0.0, -distance if side else distance)
                yield disagreement, violation, 2 * code + side

    def _insert_row(self, row: int, code: int, node: _Node) -> _Node | set[int]:
        """Return `node` with `row` added to the leaf `code`, or a conflict set."""
        class_index, side = self._classes[row], code & 1
        if code == 1:
            if node.rows and self._classes[node.rows[0]] != class_index:
                return {row, node.rows[0]}
            return _Node((*node.rows, row))
        children = list(node.children or (_EMPTY_NODE, _EMPTY_NODE))
        sibling_rows = children[1 - side].rows
        is_last_level = code < 4
        if is_last_level and sibling_rows and self._classes[sibling_rows[0]] == class_index:
            return {row, sibling_rows[0]}  # sibling leaves of the same class are redundant
        child = self._insert_row(row, code >> 1, children[side])
        if not isinstance(child, _Node):
            return child
        children[side] = child
        satisfies_margin = node.plane is not None and (
            (2 * side - 1) * node.compute_distances(self._points[row]) >= node.margin
        )
        if satisfies_margin or not sibling_rows:
            return _Node((*node.rows, row), (children[0], children[1]), node.plane, node.margin)
        return self._separate_children(*children)

    def _separate_children(self, right: _Node, left: _Node) -> _Node | set[int]:
        """Return the parent of `right` and `left`, or a conflict set if their hulls intersect."""
        rows, left_count = np.array(left.rows + right.rows), len(left.rows)
        span = np.array([[0, left_count, len(rows)]])
        stump = create_unfitted_tree(self._points, rows, span, _UNUSED_CHILDREN)
        state = fit_planes(stump, self.timer)
        if stump.margins[0] > _compute_tolerances(stump.points, stump.planes[0]).max():
            return _Node(left.rows + right.rows, (right, left), stump.planes[0], stump.margins[0])
        certificate = find_intersection_certificate(stump.points, left_count, state, self.timer)
        if certificate is None:
            return _Node(left.rows + right.rows, (right, left))
        return set(rows[certificate].tolist())

    def _route_rows(self, node: _Node, rows: Int64Array) -> tuple[Int64Array, Float64Array]:
        """Return each row's path code and violation.

        The violation is the distance inside an incorrect leaf, or -1 for a provably correct row.
        """
        if node.children is None:
            is_correct = self._classes[rows] == (self._classes[node.rows[0]] if node.rows else -1)
            return np.ones_like(rows), np.where(is_correct, -1.0, np.inf)
        right, left = node.children
        if not left.rows:
            return self._route_rows(right, rows)
        if node.plane is None:
            is_left, margins = np.isin(rows, left.rows), np.zeros(len(rows))
        else:
            points = self._points[rows]
            distances = node.compute_distances(points)
            is_left = distances > 0
            margins = np.abs(distances) - _compute_tolerances(points, node.plane)
        codes, violations = np.empty_like(rows), np.empty(len(rows))
        for side, mask in enumerate((~is_left, is_left)):
            child_codes, violations[mask] = self._route_rows(node.children[side], rows[mask])
            codes[mask] = 2 * child_codes + side
        return codes, np.where(margins > 0, np.minimum(violations, margins), 0.0)


def _compute_tolerances(points: Float64Array, plane: Float64Array) -> Float64Array:
    offset, normal = plane.reshape(2, -1)
    return DISTANCE_TOLERANCE * (np.abs(points - offset) @ np.abs(normal))
