"""One top-down pass of tree induction, with one kernel call per level.

A node that has a counterpart in the previous tree refits that plane to the points that only one of
its old subtrees classifies correctly. Any other node gets a minimum-entropy split.
"""

from typing import NamedTuple

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_trainer.learners.array_ops import Bools, Floats, Ints
from planetree_trainer.learners.kernels import FASTMATH_FLAGS, INTERNAL_OPTIONS
from planetree_trainer.learners.row_vectors import compute_row_dot
from planetree_trainer.learners.splits import SplitBudget, WeightedPoints, fit_split
from planetree_trainer.learners.unscaled_tree import UnscaledTree

_NO_SUBTREE = -1
# Columns of a segment: a node's slice of `rows`, and the link that it replaces in the old tree.
_START, _STOP, _OLD_LINK = range(3)


class Level(NamedTuple):
    """Nodes of equal depth. The next level has two nodes for each that is split, in order."""

    is_split: Bools
    planes: Floats  # valid where `is_split`
    leaf_links: Ints  # ~class_index of the heaviest class
    leaf_costs: Floats  # the weight of the other classes


class _PassState(NamedTuple):
    data: WeightedPoints  # sorted by class
    budget: SplitBudget
    is_exemplar: Bools
    old_tree: UnscaledTree
    node_cost: float
    rows: Ints  # partitioned by node, and ascending within a node
    # (n, 2) whether the left and right old subtrees of a row's node classify it correctly
    is_correct: Bools


def split_levels(
    data: WeightedPoints,
    budget: SplitBudget,
    is_exemplar: Bools,
    old_tree: UnscaledTree,
    old_root: int,
    max_depth: int,
    node_cost: float,
    rng: np.random.Generator,
) -> list[Level]:
    """Return the levels of an unpruned tree. `old_root` is negative if there is no old tree."""
    row_count, width = data.points.shape
    rows, is_correct = np.arange(row_count), np.empty((row_count, 2), bool)
    state = _PassState(data, budget, is_exemplar, old_tree, node_cost, rows, is_correct)
    segments, levels = np.array([[0, row_count, old_root]]), list[Level]()
    while count := len(segments):
        planes = np.zeros((count, width), np.float32)
        level = Level(np.zeros(count, bool), planes, np.empty(count, np.int32), np.empty(count))
        child_segments = np.empty((count, 2, 3), np.int64)
        draws = rng.random((count, budget.initial_plane_count, 2))
        _split_level(state, segments, int(max_depth) - len(levels), draws, level, child_segments)
        levels.append(level)
        segments = child_segments[level.is_split].reshape(-1, 3)
    return levels


@kernel(fastmath=FASTMATH_FLAGS)
def _split_level(
    state: _PassState,
    segments: Ints,
    remaining_depth: int,
    draws: Floats,
    level: Level,
    child_segments: Ints,
) -> None:
    """Fill `level`, and partition the rows of each split node into its `child_segments`."""
    data, old_children, planes = state.data, state.old_tree.children, level.planes
    for node in range(len(segments)):
        start, stop = segments[node, _START], segments[node, _STOP]
        old_link = segments[node, _OLD_LINK]
        rows = state.rows[start:stop]
        class_starts, best_class, leaf_cost = _summarise_classes(data, rows)
        level.leaf_links[node], level.leaf_costs[node] = ~best_class, leaf_cost
        if not remaining_depth or leaf_cost <= state.budget.min_leaf_cost * state.node_cost:
            continue
        while True:
            if old_link < 0:
                is_routing = np.bool_(False)  # a literal would compile another signature
                fit_split(
                    data, state.budget, rows, class_starts, is_routing, draws[node], planes[node]
                )
            else:
                sufficient_side = _refit_plane(state, rows, old_link, draws[node], planes, node)
                if sufficient_side >= 0:  # that subtree moves up a level
                    old_link = old_children[old_link, sufficient_side]
                    continue
            _limit_classes_per_side(state, rows, 1 << (remaining_depth - 1), planes, node)
            middle = start + _partition_rows(data.points, rows, planes, node)
            level.is_split[node] = start < middle < stop
            if level.is_split[node] or old_link < 0:
                break
            old_link = old_children[old_link, int(middle == start)]
        for side in range(2):
            segment = child_segments[node, side]
            segment[_START], segment[_STOP] = (middle, stop) if side else (start, middle)
            segment[_OLD_LINK] = _NO_SUBTREE if old_link < 0 else old_children[old_link, side]


@kernel(**INTERNAL_OPTIONS)
def _summarise_classes(data: WeightedPoints, rows: Ints) -> tuple[Ints, int, float]:
    """Return where each class starts in `rows`, the heaviest class, and the others' weight."""
    classes, weights = data.classes, data.weights
    starts = np.empty(classes[rows[-1]] - classes[rows[0]] + 2, np.int64)
    class_count = index = best_class = 0
    best_weight = other_weight = 0.0
    while index < len(rows):
        starts[class_count], class_index, weight = index, classes[rows[index]], 0.0
        while index < len(rows) and classes[rows[index]] == class_index:
            weight += weights[rows[index]]
            index += 1
        other_weight += min(weight, best_weight)
        if weight > best_weight:
            best_class, best_weight = class_index, weight
        class_count += 1
    starts[class_count] = index
    return starts[: class_count + 1], best_class, other_weight


@kernel(**INTERNAL_OPTIONS)
def _refit_plane(
    state: _PassState, rows: Ints, old_link: int, draws: Floats, planes: Floats, node: int
) -> int:
    """Return the side of `old_link` whose subtree suffices, or write `planes[node]` and return -1.

    The old plane is kept if the refitted one routes less weight correctly.
    """
    points, weights, is_correct = state.data.points, state.data.weights, state.is_correct
    old_planes, old_children = state.old_tree
    affected_rows, starts = np.empty(len(rows) + 1, np.int64), np.empty(3, np.int64)
    gains = np.empty(2)
    for side in range(2):
        _check_subtree(state, old_children[old_link, side], rows, side)
    starts[0] = count = 0
    for side in range(2):
        for row in rows:
            affected_rows[count] = row
            count += is_correct[row, side] > is_correct[row, 1 - side]
        starts[side + 1], gains[side] = count, 0
        for row in affected_rows[starts[side] : count]:
            gains[side] += weights[row]
    if min(gains[0], gains[1]) <= state.node_cost:
        return int(gains[1] > gains[0])

    for j in range(planes.shape[1]):
        planes[node, j] = old_planes[old_link, j]
    is_routing = np.bool_(True)
    fit_split(
        state.data, state.budget, affected_rows[:count], starts, is_routing, draws, planes[node]
    )
    improvement = 0.0
    for index in range(count):
        row = affected_rows[index]
        change = int(compute_row_dot(planes, node, points, row) > 0)
        change -= compute_row_dot(old_planes, old_link, points, row) > 0
        improvement += weights[row] * (change if index < starts[1] else -change)
    if improvement < 0:
        for j in range(planes.shape[1]):
            planes[node, j] = old_planes[old_link, j]
    return -1


@kernel(**INTERNAL_OPTIONS)
def _check_subtree(state: _PassState, link: int, rows: Ints, side: int) -> None:
    """Write to `is_correct[rows, side]` whether the old subtree at `link` predicts the class.

    All rows descend one level at a time without branching, so the CPU overlaps their work.
    """
    points, classes, is_correct = state.data.points, state.data.classes, state.is_correct
    planes, children = state.old_tree
    active_rows, links, count = np.empty(len(rows), np.int64), np.empty(len(rows), np.int32), 0
    for row in rows:
        is_correct[row, side] = ~link == classes[row]
        active_rows[count], links[count] = row, link
        count += link >= 0
    while count:
        active_count, count = count, 0
        for index in range(active_count):
            row, node = active_rows[index], links[index]
            child = children[node, int(compute_row_dot(planes, node, points, row) <= 0)]
            is_correct[row, side] = ~child == classes[row]
            active_rows[count], links[count] = row, child
            count += child >= 0


@kernel(**INTERNAL_OPTIONS)
def _limit_classes_per_side(
    state: _PassState, rows: Ints, max_count: int, planes: Floats, node: int
) -> None:
    """Shift the bias of `planes[node]` so that neither side has more than `max_count` exemplars."""
    points, classes = state.data.points, state.data.classes
    class_span = classes[rows[-1]] - classes[rows[0]] + 1
    if class_span <= max_count:
        return
    values, count, right_count = np.empty(class_span, np.float32), 0, 0
    for row in rows:
        if state.is_exemplar[row]:
            value, index = compute_row_dot(planes, node, points, row), count
            while index and values[index - 1] > value:  # an insertion sort
                values[index] = values[index - 1]
                index -= 1
            values[index] = value
            count += 1
            right_count += value <= 0
    target_count = min(max(right_count, count - max_count), max_count)
    if target_count != right_count:
        shift = (values[target_count - 1] + values[target_count]) / 2
        planes[node, state.data.feature_count] -= shift


@kernel(**INTERNAL_OPTIONS)
def _partition_rows(points: Floats, rows: Ints, planes: Floats, node: int) -> int:
    """Move the `rows` that branch left to the front, stably, and return their count."""
    right_rows, left_count, right_count = np.empty(len(rows), np.int64), 0, 0
    for row in rows:
        is_left = int(compute_row_dot(planes, node, points, row) > 0)
        rows[left_count] = right_rows[right_count] = row
        left_count += is_left
        right_count += 1 - is_left
    for index in range(right_count):
        rows[left_count + index] = right_rows[index]
    return left_count
