"""Grows a tree with affine leaves on synthetic samples, with the blending used at run time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_trainer.regression.teacher import Doubles

_BLEND_WIDTH = 1.0  # of the blended band around a plane, in standard deviations of its samples
_MIN_NODE_WEIGHT = 30.0  # the total sample weight below which a node is not split
_MIN_SAMPLE_WEIGHT = 0.02  # a sample with less weight in a node is dropped from it
_RESIDUAL_TOLERANCE = 0.003  # RMS, as a fraction of an output's range
_RIDGE_SAMPLES = 2.0  # shrinks a node's slopes toward its parent's, as this many samples would
_BIN_EDGES = np.array([-1.0, -0.5, 0.0, 0.5, 1.0])  # in standard deviations along a direction


class GrownTree(NamedTuple):
    offsets: Doubles  # (nodes, d)
    normals: Doubles  # (nodes, d), scaled so that the blended band spans plane sums -0.5 to 0.5
    children: NDArray[np.int64]  # (nodes, 2) a node index, or ~leaf index
    leaf_weights: Doubles  # (leaves, d + 1, K) slopes, then intercepts


def grow_tree(points: Doubles, targets: Doubles, max_depth: int) -> GrownTree:
    """Fit `targets` (n, K) at `points` (n, d). The root is always a plane, as `PlaneTree` needs."""
    offsets: list[Doubles] = []
    normals: list[Doubles] = []
    children: list[list[int]] = []
    leaf_weights: list[Doubles] = []

    def grow_node(
        points: Doubles, residuals: Doubles, weights: Doubles, parent_map: Doubles, depth: int
    ) -> int:
        total_weight = weights.sum()
        centre = weights @ points / total_weight
        centred = points - centre
        covariance = (centred.T * weights) @ centred
        ridge = _RIDGE_SAMPLES * np.trace(covariance) / total_weight / len(centre) + 1e-12
        slopes = np.linalg.solve(
            covariance + ridge * np.eye(len(centre)), (centred.T * weights) @ residuals
        )
        mean = weights @ residuals / total_weight
        residuals = residuals - mean - centred @ slopes
        node_map = parent_map + np.vstack([slopes, mean - centre @ slopes])
        variances = weights @ residuals**2 / total_weight
        is_fitted = variances.max() < _RESIDUAL_TOLERANCE**2 or total_weight < _MIN_NODE_WEIGHT
        if depth == max_depth or (depth and is_fitted):
            leaf_weights.append(node_map)
            return ~(len(leaf_weights) - 1)

        worst_output = variances.argmax()
        gradient = node_map[:-1, worst_output]
        normal = _choose_normal(centred, residuals, weights, covariance, worst_output, gradient)
        node = len(children)
        offsets.append(centre)
        normals.append(normal)
        children.append([])
        left_fractions = (0.5 + centred @ normal).clip(0, 1)
        for fractions in (left_fractions, 1 - left_fractions):
            child_weights = weights * fractions
            rows = child_weights >= min(_MIN_SAMPLE_WEIGHT, child_weights.max())
            child = grow_node(
                points[rows], residuals[rows], child_weights[rows], node_map, depth + 1
            )
            children[node].append(child)
        return node

    zero_map = np.zeros((points.shape[1] + 1, targets.shape[1]))
    grow_node(points, targets, np.ones(len(points)), zero_map, 0)
    return GrownTree(*map(np.array, (offsets, normals, children, leaf_weights)))


def _choose_normal(
    centred: Doubles,
    residuals: Doubles,
    weights: Doubles,
    covariance: Doubles,
    worst_output: np.intp,
    gradient: Doubles,
) -> Doubles:
    """Return the candidate direction along which the residuals vary most.

    The candidates are the two extreme principal Hessian directions and the gradient of the output
    that is fitted worst, and the first principal component of the samples.
    """
    hessian_axes = np.linalg.eigh((centred.T * weights * residuals[:, worst_output]) @ centred)[1]
    principal_axis = np.linalg.eigh(covariance)[1][:, -1]
    candidates = np.array([hessian_axes[:, 0], hessian_axes[:, -1], gradient, principal_axis])
    deviations = np.sqrt(
        np.abs(((candidates @ covariance) * candidates).sum(axis=1)) / weights.sum()
    )
    candidates /= np.where(deviations > 1e-9, deviations, np.inf)[:, None]
    explained_variances = []
    for positions in candidates @ centred.T:
        bins = np.searchsorted(_BIN_EDGES, positions)
        membership = (bins == np.arange(len(_BIN_EDGES) + 1)[:, None]) * weights
        bin_sums, bin_weights = membership @ residuals, membership.sum(axis=1, keepdims=True)
        explained_variances.append((bin_sums**2 / (bin_weights + 1e-9)).sum())
    return candidates[np.argmax(explained_variances)] / _BLEND_WIDTH
