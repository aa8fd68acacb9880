"""The minimum number of parallel lines, by a rotational sweep over all swaps of adjacent points."""

from typing import NamedTuple

import numpy as np

from planetree_trainer.separators.geometry.ordering import (
    VERTICAL_LINE,
    compute_sweep_order,
    set_line,
)
from planetree_trainer.separators.geometry.predicates import compute_orientation
from planetree_trainer.separators.kernels import (
    WORK_PER_CALL,
    Float64Array,
    Int64Array,
    entry_kernel,
)
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.timer import SearchTimer
from planetree_trainer.separators.trees.oblique import fit_planes
from planetree_trainer.separators.trees.partition import (
    PartitionTree,
    build_partition,
    encode_slabs,
)

_NO_EVENT = 2.0  # greater than every pseudo-angle
_ANGLE_TOLERANCE = 1e-14  # closer pseudo-angles are compared with the exact predicate
_SWAPS_PER_CALL = WORK_PER_CALL // 4  # a swap visits four points
_CURRENT, _BEST = range(2)  # indices into `change_counts`


class _EventQueue(NamedTuple):
    """A tournament tree over adjacent pairs. Its root, at index 1, is the next pair to swap."""

    pair_indices: Int64Array  # the index in the sweep order of each pair's first point
    angles: Float64Array  # the pseudo-angle from `initial_direction`, -1 to 1; or _NO_EVENT
    initial_direction: Float64Array


class SlabSolver(Solver):
    """The base class for kinds whose cuts are all parallel."""

    def fit_tree(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        tree = build_partition(points, classes, codes)
        fit_planes(tree, self.timer, parallel=True)
        return tree


class MinParallelSolver(SlabSolver):
    def __init__(self, timer: SearchTimer, max_size: int) -> None:
        super().__init__(timer, max_size)
        self._best_line = np.array(VERTICAL_LINE)

    def assign_slabs(self, points: Float64Array, classes: Int64Array) -> Int64Array:
        """Return each point's slab index along the best direction so far."""
        order = compute_sweep_order(points, self._best_line)
        slabs = np.zeros_like(classes)
        slabs[order[1:]] = np.cumsum(np.diff(classes[order]) != 0)
        return slabs

    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        self.size = max(self.size, len(np.unique(classes)) - 1)
        rows = compute_sweep_order(points, self._best_line)
        sorted_points, sorted_classes = points[rows], classes[rows]
        change_counts = np.full(2, np.count_nonzero(np.diff(sorted_classes)))
        order, capacity = np.arange(len(rows)), 2 << len(rows).bit_length()
        direction = self._best_line[2:] - self._best_line[:2]
        events = _EventQueue(np.full(capacity, -1), np.full(capacity, _NO_EVENT), direction)
        _update_events(sorted_points, order, events, 0, len(rows) - 2)
        while change_counts[_BEST] > self.size and events.angles[1] < _NO_EVENT:
            self.timer.check_deadline()
            _process_swaps(
                sorted_points,
                sorted_classes,
                order,
                events,
                change_counts,
                self.size,
                self._best_line,
            )
        self.size = int(change_counts[_BEST])
        if self.size > self.max_size:
            return Witness.from_all_points(points)
        self.timer.status = f"At least {self.size} lines are needed"
        return encode_slabs(self.assign_slabs(points, classes))


@entry_kernel
def _update_events(
    points: Float64Array, order: Int64Array, events: _EventQueue, first: int, last: int
) -> None:
    """Recompute the events of the pairs at indices `first` to `last`, inclusive."""
    pair_indices, angles, direction = events
    leaf_count = len(pair_indices) // 2
    for index in range(first, last + 1):
        p, q = order[index], order[index + 1]
        x, y = points[q, 0] - points[p, 0], points[q, 1] - points[p, 1]
        dot, cross = direction[0] * x + direction[1] * y, direction[0] * y - direction[1] * x
        pair_indices[leaf_count + index] = index
        angles[leaf_count + index] = -dot / (abs(dot) + abs(cross)) if p < q else _NO_EVENT
    first, last = first + leaf_count, last + leaf_count
    while first > 1:
        first, last = first >> 1, last >> 1
        for node in range(first, last + 1):
            difference = angles[2 * node + 1] - angles[2 * node]
            if abs(difference) < _ANGLE_TOLERANCE and angles[2 * node] < _NO_EVENT:
                a, b = pair_indices[2 * node], pair_indices[2 * node + 1]
                difference = compute_orientation(
                    points, order[a], order[a + 1], order[b], order[b + 1]
                )
            winner = 2 * node + (difference < 0)
            pair_indices[node], angles[node] = pair_indices[winner], angles[winner]


@entry_kernel
def _process_swaps(
    points: Float64Array,
    classes: Int64Array,
    order: Int64Array,
    events: _EventQueue,
    change_counts: Int64Array,
    lower_bound: int,
    best_line: Float64Array,
) -> None:
    """Apply a batch of swaps to `order`, counting class changes, until `lower_bound` is met."""
    for _ in range(_SWAPS_PER_CALL):
        index = events.pair_indices[1]
        if events.angles[1] == _NO_EVENT or change_counts[_BEST] <= lower_bound:
            return
        p, q = order[index], order[index + 1]
        first = index - 1 if index > 0 else index
        last = index + 1 if index + 2 < len(order) else index
        for i in range(first, last + 1):
            change_counts[_CURRENT] -= classes[order[i]] != classes[order[i + 1]]
        order[index], order[index + 1] = q, p
        for i in range(first, last + 1):
            change_counts[_CURRENT] += classes[order[i]] != classes[order[i + 1]]
        _update_events(points, order, events, first, last)
        # Swaps at the same angle are simultaneous: no direction gives the intermediate orders.
        next_index, is_last = events.pair_indices[1], events.angles[1] == _NO_EVENT
        if change_counts[_CURRENT] < change_counts[_BEST] and (
            is_last
            or compute_orientation(points, p, q, order[next_index], order[next_index + 1]) > 0
        ):
            change_counts[_BEST] = change_counts[_CURRENT]
            set_line(best_line, points, p, q)
