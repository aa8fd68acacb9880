"""Joint optimisation of all planes as a soft decision tree, which routes points by probability.

Refitting one node at a time stops at local optima where several planes must move together.
"""

from typing import NamedTuple

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_trainer.learners.array_ops import Floats, Ints
from planetree_trainer.learners.kernels import FASTMATH_FLAGS, approximate_negative_exp
from planetree_trainer.learners.row_vectors import add_scaled_row, compute_row_dot
from planetree_trainer.learners.splits import WeightedPoints
from planetree_trainer.learners.unscaled_tree import UnscaledTree

_INITIAL_LOGIT_SCALE = np.float32(0.6)  # below 1, which softens the splits
_LEARNING_RATE = np.float32(3)
_INITIAL_ACCUMULATOR = 3
_MIN_GRADIENT = 1e-3  # a smaller gradient does not update the plane
_LEAF_SMOOTHING = 0.01  # the weight added to each class in each leaf
_MIN_LIKELIHOOD = np.float32(1e-3)
_MIN_BRANCH_PROBABILITY = np.float32(0.015)  # a less probable branch is not followed
_MAX_UNCERTAIN_LOGIT = np.log(1 / _MIN_BRANCH_PROBABILITY - 1)
_MAX_VISITS = 256  # nodes per point
_MAX_STATISTICS_ROWS = 200  # per node, for its centre and variance


class _SoftTree(NamedTuple):
    """Branch 2n is the left branch of node n, and 2n+1 is its right branch."""

    planes: Floats
    children: Ints
    centres: Floats  # the mean of each node's points, about which its plane rotates
    inverse_variances: Floats  # (nodes,)
    accumulators: Floats  # (nodes,) AdaGrad's sums of squared gradients
    leaf_probabilities: Floats  # (branches, K) class probabilities, where the branch is a leaf
    leaf_weights: Floats  # (branches, K) this epoch's posterior weights, for the next probabilities


def optimise_soft_tree(
    tree: UnscaledTree, data: WeightedPoints, epoch_count: int, rng: np.random.Generator
) -> UnscaledTree:
    """Return `tree` after stochastic gradient ascent on the log likelihood of the classes."""
    order = rng.permutation(len(data.points))
    # A shuffled copy is read sequentially, which avoids a cache miss per point.
    points, classes, weights = (array.take(order, 0) for array in data[:3])
    data = WeightedPoints(points, classes, weights, data.feature_count)
    soft_tree = _create_soft_tree(tree, data)
    for _ in range(epoch_count):
        np.add(soft_tree.leaf_weights, _LEAF_SMOOTHING, out=soft_tree.leaf_probabilities)
        soft_tree.leaf_probabilities[:] /= soft_tree.leaf_probabilities.sum(1, keepdims=True)
        soft_tree.leaf_weights[:] = 0
        _run_epoch(soft_tree, data)
    leaf_links = ~soft_tree.leaf_weights.argmax(1).reshape(-1, 2).astype(np.int32)
    return UnscaledTree(soft_tree.planes, np.where(tree.children < 0, leaf_links, tree.children))


def _create_soft_tree(tree: UnscaledTree, data: WeightedPoints) -> _SoftTree:
    node_count, class_count = len(tree.children), data.classes.max() + 1
    moments = np.zeros((2, *tree.planes.shape))
    leaf_weights = np.zeros((2 * node_count, class_count), np.float32)
    _accumulate_statistics(*tree, data, moments, leaf_weights)
    centres, mean_squares = moments / np.maximum(moments[0, :, data.feature_count, None], 1)
    centres[:, data.feature_count] = mean_squares[:, data.feature_count] = 1
    variances = np.maximum(mean_squares - centres**2, 0).sum(1) / 4 + 1e-9
    return _SoftTree(
        planes=tree.planes * _INITIAL_LOGIT_SCALE,
        children=tree.children,
        centres=centres.astype(np.float32),
        inverse_variances=(1 / variances).astype(np.float32),
        accumulators=np.full(node_count, _INITIAL_ACCUMULATOR, np.float32),
        leaf_probabilities=np.empty_like(leaf_weights),
        leaf_weights=leaf_weights,
    )


@kernel(fastmath=FASTMATH_FLAGS, refcount=False)
def _accumulate_statistics(
    planes: Floats, children: Ints, data: WeightedPoints, moments: Floats, leaf_weights: Floats
) -> None:
    """Sum each node's first points and their squares in `moments`, and each leaf's weights."""
    points, classes, weights, bias_index = data
    for row in range(len(points)):
        node = branch = 0
        while node >= 0:
            if moments[0, node, bias_index] < _MAX_STATISTICS_ROWS:
                for j in range(bias_index + 1):
                    value = np.float64(points[row, j])
                    moments[0, node, j] += value
                    moments[1, node, j] += value * value
            side = int(compute_row_dot(planes, node, points, row) <= 0)
            branch, node = 2 * node + side, children[node, side]
        leaf_weights[branch, classes[row]] += weights[row]


# Columns of `visits`: a node that the point visits, and the visit and side that led to it.
_NODE, _PARENT_VISIT, _PARENT_SIDE = range(3)
# Columns of `values`: the likelihood from each side, and the probabilities of reaching the node
# and of branching left. The first two are also indexed by side.
_LEFT_LIKELIHOOD, _RIGHT_LIKELIHOOD, _NODE_PROBABILITY, _LEFT_PROBABILITY = range(4)


@kernel(fastmath=FASTMATH_FLAGS)
def _run_epoch(tree: _SoftTree, data: WeightedPoints) -> None:
    points, classes, weights, bias_index = data
    planes, children, centres, inverse_variances, accumulators = tree[:5]
    leaf_probabilities, leaf_weights = tree.leaf_probabilities, tree.leaf_weights
    one = np.float32(1)
    visits = np.empty((_MAX_VISITS, 3), np.int64)
    values = np.empty((_MAX_VISITS, 4), np.float32)
    for row in range(len(points)):
        # Nodes above the first uncertain split have no gradient.
        target, likelihood, node, branch = classes[row], _MIN_LIKELIHOOD, 0, 0
        while node >= 0:
            logit = compute_row_dot(planes, node, points, row)
            if abs(logit) < _MAX_UNCERTAIN_LOGIT:
                break
            side = int(logit <= 0)
            branch, node = 2 * node + side, children[node, side]
        if node < 0:
            probability = leaf_probabilities[branch, target]
            leaf_weights[branch, target] += weights[row] * probability / (likelihood + probability)
            continue

        # The forward pass, breadth first.
        visits[0, _NODE], values[0, _NODE_PROBABILITY], visit_count, visit = node, one, 1, 0
        while visit < visit_count:
            node, node_probability = visits[visit, _NODE], values[visit, _NODE_PROBABILITY]
            logit = compute_row_dot(planes, node, points, row)
            left = one / (one + approximate_negative_exp(logit))
            if node_probability * min(left, one - left) < _MIN_BRANCH_PROBABILITY:
                left = np.float32(logit > 0)
            values[visit, _LEFT_PROBABILITY] = left
            for side in range(2):
                probability = node_probability * (one - left if side else left)
                child = children[node, side]
                values[visit, side] = (
                    probability * leaf_probabilities[2 * node + side, target] if child < 0 else 0
                )
                likelihood += values[visit, side]
                if child >= 0 and probability > 0 and visit_count < _MAX_VISITS:
                    visits[visit_count, _NODE] = child
                    visits[visit_count, _PARENT_VISIT] = visit
                    visits[visit_count, _PARENT_SIDE] = side
                    values[visit_count, _NODE_PROBABILITY] = probability
                    visit_count += 1
            visit += 1

        # The backward pass.
        weight = weights[row] / likelihood
        for visit in range(visit_count - 1, -1, -1):
            node = visits[visit, _NODE]
            left_likelihood = values[visit, _LEFT_LIKELIHOOD]
            right_likelihood = values[visit, _RIGHT_LIKELIHOOD]
            node_likelihood = left_likelihood + right_likelihood
            if visit:
                values[visits[visit, _PARENT_VISIT], visits[visit, _PARENT_SIDE]] = node_likelihood
            leaf_weights[2 * node, target] += weight * left_likelihood
            leaf_weights[2 * node + 1, target] += weight * right_likelihood
            left = values[visit, _LEFT_PROBABILITY]
            gradient = weight * (left_likelihood - node_likelihood * left)
            if abs(gradient) > _MIN_GRADIENT:
                accumulators[node] += gradient * gradient
                bias_step = _LEARNING_RATE * gradient / np.sqrt(accumulators[node])
                normal_rate = bias_step * inverse_variances[node]
                add_scaled_row(planes, node, normal_rate, points, row)
                add_scaled_row(planes, node, -normal_rate, centres, node)
                rotation = compute_row_dot(points, row, centres, node)
                rotation -= compute_row_dot(centres, node, centres, node)
                planes[node, bias_index] += bias_step - normal_rate * rotation
