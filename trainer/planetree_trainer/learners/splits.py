"""Kernels that fit one node's plane to the points that reach the node."""

from typing import NamedTuple

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_trainer.learners.array_ops import Floats, Ints
from planetree_trainer.learners.kernels import (
    INTERNAL_OPTIONS,
    add_scaled,
    compute_dot,
    minimise_split_loss,
)

_ENTROPY_RIDGE, _ROUTING_RIDGE = 0.6, 0.1
_POWER_ITERATIONS = 4


class WeightedPoints(NamedTuple):
    points: Floats  # from `pad_rows`: the features, then a column of ones for the planes' biases
    classes: Ints
    weights: Floats
    feature_count: int


class SplitBudget(NamedTuple):
    max_points: int  # a node with more is fitted to a sample
    initial_plane_count: int
    screening_iterations: int  # of L-BFGS, for each initial plane
    max_iterations: int  # for the best one
    min_leaf_cost: float  # in node costs; a leaf with a smaller error is not split


@kernel(**INTERNAL_OPTIONS)
def fit_split(
    data: WeightedPoints,
    budget: SplitBudget,
    rows: Ints,
    group_starts: Ints,
    is_routing: bool | np.bool_,
    draws: Floats,
    plane: Floats,
) -> None:
    """Write a plane for `rows` to `plane`. `minimise_split_loss` describes the groups and losses.

    If `is_routing`, it starts from `plane`. Otherwise it starts from several planes, which
    `draws` (initial_plane_count, 2) randomises with uniform values from 0 to 1.
    """
    feature_count = data.feature_count
    columns, weights, starts = _sample_groups(data, rows, group_starts, budget.max_points)
    centre, scale = _normalise_columns(columns, weights)
    if is_routing:
        ridge, planes = _ROUTING_RIDGE, np.empty((1, feature_count + 1), np.float32)
        planes[0, feature_count] = plane[feature_count] + compute_dot(centre, plane)
        for j in range(feature_count):
            planes[0, j] = plane[j] * scale
    else:
        ridge, planes = _ENTROPY_RIDGE, _create_initial_planes(columns, weights, starts, draws)
    best_plane, best_loss = planes[0], 0.0
    iterations = budget.screening_iterations
    for index in range(0 if is_routing else len(planes)):
        loss = minimise_split_loss(
            columns, weights, starts, is_routing, ridge, iterations, planes[index]
        )
        if not index or loss < best_loss:
            best_plane, best_loss = planes[index], loss
    iterations = budget.max_iterations
    minimise_split_loss(columns, weights, starts, is_routing, ridge, iterations, best_plane)
    for j in range(feature_count):
        plane[j] = best_plane[j] / scale
    plane[feature_count] = best_plane[feature_count] - compute_dot(centre, plane)


@kernel(**INTERNAL_OPTIONS)
def _sample_groups(
    data: WeightedPoints, rows: Ints, group_starts: Ints, max_count: int
) -> tuple[Floats, Floats, Ints]:
    """Return the columns (d+1, n), weights and group starts of evenly spaced `rows`.

    Small groups are sampled at the highest rate, and are reweighted.
    """
    group_count, root_sum = len(group_starts) - 1, 0.0
    for group in range(group_count):
        root_sum += np.sqrt(group_starts[group + 1] - group_starts[group])
    starts = np.empty(group_count + 1, np.int64)
    starts[0] = 0
    for group in range(group_count):
        count = group_starts[group + 1] - group_starts[group]
        if len(rows) > max_count:
            count = min(count, int(np.sqrt(count) * max_count / root_sum) + 1)
        starts[group + 1] = starts[group] + count
    points, sample_count = data.points, starts[group_count]
    columns = np.empty((data.feature_count + 1, sample_count), np.float32)
    weights = np.empty(sample_count, np.float32)
    for group in range(group_count):
        count = starts[group + 1] - starts[group]
        stride = (group_starts[group + 1] - group_starts[group]) / count
        for rank in range(count):
            row = rows[group_starts[group] + int((rank + 0.5) * stride)]
            index = starts[group] + rank
            weights[index] = data.weights[row] * (stride * sample_count / len(rows))
            for j in range(len(columns)):
                columns[j, index] = points[row, j]
    return columns, weights, starts


@kernel(**INTERNAL_OPTIONS)
def _normalise_columns(columns: Floats, weights: Floats) -> tuple[Floats, np.float32]:
    """Centre and scale the features in place, so that one ridge and step size suit every node."""
    centre, total_weight = np.empty(len(columns) - 1, np.float32), compute_dot(columns[-1], weights)
    squared_norm = np.float32(0)
    for j in range(len(centre)):
        centre[j] = compute_dot(columns[j], weights) / total_weight
        add_scaled(columns[j], -centre[j], columns[-1])
        squared_norm += compute_dot(columns[j], columns[j])
    scale = np.float32(np.sqrt(squared_norm / len(weights)) / 2 + 1e-9)
    for j in range(len(centre)):
        for i in range(len(weights)):
            columns[j, i] /= scale
    return centre, scale


@kernel(**INTERNAL_OPTIONS)
def _create_initial_planes(columns: Floats, weights: Floats, starts: Ints, draws: Floats) -> Floats:
    """Return the perpendicular bisectors of several pairs of points.

    The pairs are the means of the two largest classes, the ends of the principal axis of all class
    means, and random points of the two largest classes.
    """
    feature_count, class_count = len(columns) - 1, len(starts) - 1
    means = np.empty((class_count, feature_count), np.float32)
    class_weights = np.empty(class_count, np.float32)
    first = second = 0
    for group in range(class_count):
        start, stop = starts[group], starts[group + 1]
        class_weights[group] = compute_dot(columns[-1][start:stop], weights[start:stop])
        for j in range(feature_count):
            total = compute_dot(columns[j][start:stop], weights[start:stop])
            means[group, j] = total / class_weights[group]
        if class_weights[group] > class_weights[first]:
            first, second = group, first
        elif second == first or class_weights[group] > class_weights[second]:
            second = group

    planes = np.empty((len(draws), feature_count + 1), np.float32)
    left, right = np.empty(feature_count, np.float32), np.empty(feature_count, np.float32)
    for index in range(len(draws)):
        left_index = starts[first] + int(draws[index, 0] * (starts[first + 1] - starts[first]))
        right_index = starts[second] + int(draws[index, 1] * (starts[second + 1] - starts[second]))
        for j in range(feature_count):
            left[j] = columns[j, left_index] if index else means[first, j]
            right[j] = columns[j, right_index] if index else means[second, j]
        if index == 1 and class_count > 2:
            for j in range(feature_count):
                left[j] = planes[0, j]
            for _ in range(_POWER_ITERATIONS):
                for j in range(feature_count):
                    right[j] = 0
                for group in range(class_count):
                    factor = class_weights[group] * compute_dot(left, means[group])
                    add_scaled(right, -factor, means[group])
                norm = np.sqrt(compute_dot(right, right)) + np.float32(1e-9)
                for j in range(feature_count):
                    right[j] /= norm
                    left[j] = -right[j]
        _write_bisector(left, right, planes[index])
    return planes


@kernel(**INTERNAL_OPTIONS, refcount=False)
def _write_bisector(left: Floats, right: Floats, plane: Floats) -> None:
    """Write the plane with a normal of length 2 that is halfway between `left` and `right`."""
    normal = plane[:-1]
    for j in range(len(normal)):
        normal[j] = left[j] - right[j]
    factor = 2 / (np.sqrt(compute_dot(normal, normal)) + 1e-9)
    for j in range(len(normal)):
        normal[j] *= factor
    plane[-1] = -(compute_dot(normal, left) + compute_dot(normal, right)) / 2
