"""Maximum-margin axis-aligned planes for the nodes of a tree."""

import math

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array, entry_kernel
from planetree_trainer.separators.trees.partition import PartitionTree, build_partition


def build_axis_aligned_tree(
    points: Float64Array, classes: Int64Array, codes: Int64Array, axis: int | None = None
) -> PartitionTree:
    """Return the tree for `codes`, fitted by `fit_axis_aligned_planes`."""
    tree = build_partition(points, classes, codes)
    fit_axis_aligned_planes(tree, axis)
    return tree


def fit_axis_aligned_planes(tree: PartitionTree, axis: int | None = None) -> None:
    """Set each node's plane to the midpoint of its gap on `axis`; by default, its widest gap."""
    axes = np.arange(tree.points.shape[1]) if axis is None else np.array([axis])
    _fit_thresholds(tree.points, tree.spans, axes, tree.planes, tree.margins)


@entry_kernel
def _fit_thresholds(
    points: Float64Array,
    spans: Int64Array,
    axes: Int64Array,
    planes: Float64Array,
    margins: Float64Array,
) -> None:
    for node in range(len(spans)):
        best_axis, best_sign, best_gap, threshold = 0, 1.0, -math.inf, 0.0
        for direction in range(2 * len(axes)):
            axis, sign = axes[direction >> 1], 1.0 - 2 * (direction & 1)
            left_min, right_max = math.inf, -math.inf
            for row in range(spans[node, 0], spans[node, 2]):
                projection = sign * points[row, axis]
                if row < spans[node, 1]:
                    left_min = projection if projection < left_min else left_min
                elif projection >= left_min:
                    right_max = projection
                    break
                elif projection > right_max:
                    right_max = projection
            if left_min - right_max > best_gap:
                best_axis, best_sign, best_gap = axis, sign, left_min - right_max
                midpoint = np.float64(np.float32((left_min + right_max) / 2))
                # A point equal to the threshold branches right.
                threshold = midpoint if midpoint < left_min else right_max
        planes[node, best_axis] = best_sign * threshold
        planes[node, points.shape[1] + best_axis] = best_sign
        margins[node] = best_gap / 2
