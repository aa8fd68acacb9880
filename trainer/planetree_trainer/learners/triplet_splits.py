"""One node of a triplet tree: two groups of classes, a separating axis, and thresholds on it."""

from typing import Any, NamedTuple

import numpy as np

from planetree_rt.core.covariance import WithinClassCovariance, compute_class_means
from planetree_trainer.learners.array_ops import Bools, Floats, Ints

_RIDGE = 1.0  # in examples
_BIAS_RIDGE = 1e-3
_COVARIANCE_RIDGE = 0.02  # in standardised variance; added to `_RIDGE` for the class distances
_NEWTON_ITERATIONS = 5
_INITIAL_CLASS_COUNT = 3  # the largest classes, each of which initialises a few partitions
_TWO_MEANS_ITERATIONS = 3
_MIN_PROJECTION_RANGE = 1e-9
_MIN_END_FRACTION = 0.05  # of the node's examples; a smaller end does not justify a tree level


class SplitAxis(NamedTuple):
    direction: Floats
    is_high: Bools  # per class: whether its group projects to the high end
    entropy: float  # after the best single threshold, summed over the examples


def find_best_axis(points: Floats, classes: Ints, rng: np.random.Generator) -> SplitAxis:
    """Return the axis of least entropy among a few partitions of `classes`, numbered 0 to K-1."""
    points = points - points.mean(axis=0, dtype=np.float64)
    one_hot = (classes[:, None] == np.arange(classes.max() + 1)).astype(float)
    partitions = _propose_partitions(points, classes)
    axes = [_fit_axis(points, one_hot, is_high, rng) for is_high in partitions]
    return min(axes, key=lambda axis: axis.entropy)


def _propose_partitions(points: Floats, classes: Ints) -> list[Bools]:
    """Return distinct 2-means partitions of the class means, by Mahalanobis distance."""
    counts = np.bincount(classes)
    if len(counts) == 2:
        return [np.array([False, True])]
    means = compute_class_means(points, classes)
    covariance = WithinClassCovariance(points - means[classes])
    means = means @ covariance.compute_ridge_whitening(_COVARIANCE_RIDGE + _RIDGE / len(points))
    largest = np.argsort(-counts, kind="stable")[:_INITIAL_CLASS_COUNT]
    partitions = {}
    for first in largest:
        farthest = (counts * ((means - means[first]) ** 2).sum(axis=1)).argmax()
        for second in {farthest, largest[0], largest[1]} - {first}:
            is_high = np.arange(len(counts)) == second
            centres = means[[first, second]]
            for _ in range(_TWO_MEANS_ITERATIONS):
                assignment = ((means[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1) == 1
                if assignment.all() or not assignment.any():
                    break
                is_high = assignment
                masks = ~is_high, is_high
                centres = np.array(
                    [counts[mask] @ means[mask] / counts[mask].sum() for mask in masks]
                )
            partitions[(is_high ^ is_high[0]).tobytes()] = is_high  # a complement has the same key
    return list(partitions.values())


def _fit_axis(
    points: Floats, one_hot: Floats, is_high: Bools, rng: np.random.Generator
) -> SplitAxis:
    direction = _fit_logistic_regression(points, one_hot @ is_high)
    if np.ptp(points @ direction) < _MIN_PROJECTION_RANGE:  # the groups have the same mean
        direction = rng.normal(size=len(direction))
    order = np.argsort(points @ direction)
    low_counts = np.cumsum(one_hot[order], axis=0)[:-1]
    entropies = _compute_entropy(low_counts) + _compute_entropy(one_hot.sum(axis=0) - low_counts)
    return SplitAxis(direction, is_high, float(entropies.min()))


def _fit_logistic_regression(points: Floats, targets: Floats) -> Floats:
    """Return the ridge-penalised weights, without the bias."""
    design = np.column_stack([points, np.ones(len(points))])
    ridge = np.append(np.full(points.shape[1], _RIDGE), _BIAS_RIDGE)
    weights = np.zeros(design.shape[1])
    for _ in range(_NEWTON_ITERATIONS):
        probabilities = (1 + np.tanh(design @ weights / 2)) / 2
        hessian = (design.T * (probabilities * (1 - probabilities))) @ design + np.diag(ridge)
        weights += np.linalg.solve(hessian, design.T @ (targets - probabilities) - ridge * weights)
    return weights[:-1]


def _compute_entropy(counts: Floats) -> Floats:
    """Return the entropy of each row of class `counts`, multiplied by the row's total."""
    totals = counts.sum(axis=1)
    return totals * np.log(totals) - (counts * np.log(np.maximum(counts, 1))).sum(axis=1)


class ThresholdSearch:
    """The error counts of every threshold on `projections`, for the binary targets `is_high`."""

    def __init__(self, projections: Floats, is_high: Bools) -> None:
        order = np.argsort(projections)
        self.projections, self.is_high = projections[order], is_high[order]
        # Per threshold: the examples on each side, and how many of them are of the other group.
        self.low_counts = np.flatnonzero(np.diff(self.projections) > 0) + 1
        self.high_counts = len(projections) - self.low_counts
        self.low_errors = np.cumsum(self.is_high)[self.low_counts - 1]
        self.high_errors = self.high_counts - (is_high.sum() - self.low_errors)

    def find_tolerance_thresholds(self, tolerance: float) -> list[float]:
        """Return the ascending thresholds of the largest ends with an error rate in `tolerance`.

        There is one threshold if the ends meet or only one end qualifies, and none if neither does.
        """
        is_low_valid = self.low_errors <= tolerance * self.low_counts
        is_high_valid = self.high_errors <= tolerance * self.high_counts
        if (indices := np.flatnonzero(is_low_valid & is_high_valid)).size:
            errors = (self.low_errors + self.high_errors)[indices]
            return self._compute_thresholds([indices[errors.argmin()]])
        # An end stops at an example of its own group, because extending it only adds errors.
        min_count = _MIN_END_FRACTION * len(self.projections)
        is_low_valid &= ~self.is_high[self.low_counts - 1] & (self.low_counts >= min_count)
        is_high_valid &= self.is_high[self.low_counts] & (self.high_counts >= min_count)
        low_indices, high_indices = np.flatnonzero(is_low_valid), np.flatnonzero(is_high_valid)
        high_indices = high_indices[high_indices > low_indices.max(initial=-1)]
        return self._compute_thresholds([*low_indices[-1:], *high_indices[:1]])

    def find_entropy_threshold(self) -> list[float]:
        """Return a list of the threshold of least entropy; empty if all projections are equal."""
        if not len(self.low_counts):
            return []
        low = np.column_stack([self.low_errors, self.low_counts - self.low_errors])
        high = np.column_stack([self.high_errors, self.high_counts - self.high_errors])
        return self._compute_thresholds([(_compute_entropy(low) + _compute_entropy(high)).argmin()])

    def _compute_thresholds(self, indices: list[Any]) -> list[float]:
        values = self.projections
        return [(values[count - 1] + values[count]) / 2 for count in self.low_counts[indices]]
