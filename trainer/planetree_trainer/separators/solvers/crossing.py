"""One vertical and one horizontal line that form four pure quadrants."""

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.trees.axis_aligned import (
    build_axis_aligned_tree,
    fit_axis_aligned_planes,
)
from planetree_trainer.separators.trees.partition import PartitionTree
from planetree_trainer.separators.trees.quadrants import build_quadrant_tree


class AxisCrossingSolver(Solver):
    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        order = np.argsort(points[:, 0])
        (x, y), sorted_classes = points[order].T, classes[order]
        prefix_bounds = _compute_threshold_bounds(y, sorted_classes)
        suffix_bounds = _compute_threshold_bounds(y[::-1], sorted_classes[::-1])[:, ::-1]
        lower_bounds = np.maximum(prefix_bounds[0], suffix_bounds[0])
        upper_bounds = np.minimum(prefix_bounds[1], suffix_bounds[1])
        x_gaps = np.diff(x, prepend=-np.inf, append=np.inf)
        gaps = np.minimum(x_gaps, upper_bounds - lower_bounds)
        cut = int(np.argmax(gaps))
        if gaps[cut] <= 0:
            return Witness.from_all_points(points)
        codes = np.empty_like(classes)
        codes[order] = 4 + 2 * (y > lower_bounds[cut]) + (np.arange(len(x)) >= cut)
        return codes

    def fit_tree(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        if np.count_nonzero(np.bincount(codes)) > 2:
            return build_quadrant_tree(points, classes, codes, fit_axis_aligned_planes)
        return build_axis_aligned_tree(points, classes, codes)


def _compute_threshold_bounds(y: Float64Array, classes: Int64Array) -> Float64Array:
    """Return (2, n + 1) lower and upper bounds on a threshold that separates each prefix of `y`."""
    has_class = classes == np.unique(classes)[:, None]
    maxima = np.maximum.accumulate(np.where(has_class, y, -np.inf), axis=1)
    minima = np.minimum.accumulate(np.where(has_class, y, np.inf), axis=1)
    is_present = minima <= maxima
    class_counts = is_present.sum(axis=0)
    bounds = np.array(
        [
            maxima.min(axis=0, where=is_present, initial=np.inf),
            minima.max(axis=0, where=is_present, initial=-np.inf),
        ]
    )
    unbounded = np.array([[-np.inf], [np.inf]])
    bounds[:, class_counts < 2], bounds[:, class_counts > 2] = unbounded, -unbounded
    return np.hstack([unbounded, bounds])
