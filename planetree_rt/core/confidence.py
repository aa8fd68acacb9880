"""Building and calibrating the index from which a classifier's confidence is computed.

The kernels that query it are in neighbours/confidence_index.py.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.examples import Examples
from planetree_rt.core.folds import assign_folds
from planetree_rt.core.neighbours.class_distances import NEIGHBOUR_COUNT
from planetree_rt.core.neighbours.confidence_index import (
    MAX_COMPETING_CLASSES,
    ConfidenceIndex,
    compute_confidences,
    create_index,
)
from planetree_rt.core.neighbours.metric import (
    MAX_AXES,
    Doubles,
    FittedMetric,
    compute_segment_means,
    find_outliers,
    fit_metric,
    transform_points,
)
from planetree_rt.core.sampling import Indices, sample_evenly, sort_rows_by_class

MAX_VALUES_PER_QUERY = 200_000  # coordinates that one query may read, which bounds its time
_ROW_OVERHEAD = 16  # the fixed cost of visiting an example, in coordinates

_FOLD_COUNT = 3
_QUERIES_PER_FOLD = 128
_MIN_CONFIDENCE = 1e-6  # keeps a held-out distance finite

# A class's typical distance is that from a new example to its training examples.
_POOLING_ROWS = 8  # the weight of the median over all classes, in held-out examples
_MIN_MEDIAN_FRACTION = 0.7  # of the class's own median, which pooling may not go below
_MIN_RADIUS_FRACTION = 0.15  # of the class's RMS radius
_MIN_SEPARATION_FRACTION = 0.02  # of the distance to the nearest other class mean
_SINGLE_TAKE_SEPARATION_FRACTION = 0.15  # the same, for a class with one take
_UNCALIBRATED_SEPARATION_FRACTION = 0.3  # the same, with too few held-out examples
_MIN_TYPICAL_DISTANCE = 1e-6  # below this, the class consists of duplicates

# The outlier threshold is a multiple of the typical distance.
_THRESHOLD_PERCENTILE, _THRESHOLD_MARGIN = 95, 1.2  # of the held-out distances, and a factor on it
_MIN_THRESHOLD_RATIO, _DEFAULT_THRESHOLD_RATIO = 1.5, 2.0
_TYPICAL_ODDS = 30  # that an example at the typical distance is in distribution
_MIN_EXPONENT = 2.0
_RESOLUTION_FRACTION = 0.1  # of the smallest class's extent; smaller distances count as equal


def build_confidence_index(
    examples: Examples, is_used_input: NDArray[np.bool_] | None = None
) -> ConfidenceIndex:
    """Return the calibrated index of `examples`. The result is deterministic.

    The inputs that are False in `is_used_input` (D,) do not affect the confidence.
    """
    if is_used_input is not None and len(examples):
        index = build_confidence_index(replace(examples, points=examples.points * is_used_input))
        return index._replace(weights=index.weights * is_used_input[: len(index.weights)])
    rows = _sample_labelled_rows(examples)
    rows = rows[~find_outliers(examples.points[rows], examples.classes[rows])]
    points, classes = examples.points[rows], examples.classes[rows]
    label_count = len(examples.labels)
    index, whitened = _build_uncalibrated_index(points, classes, label_count)
    if not len(rows):
        return index
    present, counts = np.unique(classes, return_counts=True)
    means = compute_segment_means(whitened, counts)
    residuals = whitened - np.repeat(means, counts, axis=0)
    radii = np.sqrt(compute_segment_means(residuals**2, counts).sum(axis=1))
    nearest_classes, separations = _find_nearest_classes(means)

    takes = None if examples.takes is None else examples.takes[rows]
    typical_distances, threshold_ratio = _calibrate(points, counts, takes, radii, separations)
    competing_classes = np.zeros((label_count, nearest_classes.shape[1]), np.int64)
    competing_classes[present] = present[nearest_classes]
    thresholds = np.ones(label_count)
    thresholds[present] = threshold_ratio * typical_distances
    resolution = _RESOLUTION_FRACTION * float(np.maximum(typical_distances, radii).min())
    exponent = max(_MIN_EXPONENT, math.log(_TYPICAL_ODDS) / math.log(threshold_ratio))
    return index._replace(
        competitors=competing_classes,
        outlier_distances=thresholds,
        distance_floor=resolution,
        falloff_exponent=exponent,
    )


def _sample_labelled_rows(examples: Examples) -> Indices:
    """Return labelled rows by class, with large classes subsampled to `MAX_VALUES_PER_QUERY`."""
    counts = examples.counts
    largest = np.sort(counts)[::-1][: MAX_COMPETING_CLASSES + 1]
    max_rows = MAX_VALUES_PER_QUERY // (min(examples.dimensions, MAX_AXES) + _ROW_OVERHEAD)
    # limits[i] is the size of the i + 1 largest classes if only they are subsampled.
    limits = (max_rows - (largest.sum() - np.cumsum(largest))) // np.arange(1, len(largest) + 1)
    labelled_rows = sort_rows_by_class(examples.classes)[len(examples) - counts.sum() :]
    return labelled_rows[sample_evenly(counts, int(limits.max(initial=1)))]


def _build_uncalibrated_index(
    points: NDArray[np.float32], classes: NDArray[np.int32], label_count: int
) -> tuple[ConfidenceIndex, Doubles]:
    """Return the result of `create_index`, and `points` in the coordinates of its metric."""
    metric, whitened = FittedMetric(np.zeros(0), np.zeros(0), np.zeros((0, 0))), np.zeros((0, 0))
    if len(points):
        metric = fit_metric(points, classes)
        whitened = transform_points(metric, points)
    is_indexed = ~_find_surplus_duplicates(points, classes)
    starts = np.searchsorted(classes[is_indexed], np.arange(label_count + 1)).astype(np.int64)
    return create_index(metric, whitened[is_indexed], starts), whitened


def _find_surplus_duplicates(
    points: NDArray[np.float32], classes: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Return a mask of the copies of an example beyond `NEIGHBOUR_COUNT`, which no query needs."""
    table = np.column_stack([classes.astype(np.float32), points])
    keys = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
    order, is_surplus = np.argsort(keys), np.zeros(len(keys), bool)
    later, earlier = order[NEIGHBOUR_COUNT:], order[:-NEIGHBOUR_COUNT]
    is_surplus[later] = keys[later] == keys[earlier]
    return is_surplus


def _find_nearest_classes(means: Doubles) -> tuple[Indices, Doubles]:
    """Return each class's nearest other classes, and the distance to the first (0 if none)."""
    # Squared distances, without the term that is constant along each row.
    keys = (means**2).sum(axis=1) - 2 * means @ means.T
    np.fill_diagonal(keys, np.inf)
    count = min(MAX_COMPETING_CLASSES, len(means) - 1)
    nearest = np.argpartition(keys, count, axis=1)[:, :count]
    nearest = np.take_along_axis(nearest, np.take_along_axis(keys, nearest, 1).argsort(1), 1)
    return nearest, np.linalg.norm(means - means[nearest[:, 0] if count else 0], axis=1)


def _calibrate(
    points: NDArray[np.float32],
    counts: Indices,
    takes: NDArray[np.int32] | None,
    radii: Doubles,
    separations: Doubles,
) -> tuple[Doubles, float]:
    """Return each class's typical distance, and the ratio of the outlier threshold to it.

    `points` is sorted by class. `counts`, `radii` and `separations` have one entry per class.
    """
    classes = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    folds, has_split_take = assign_folds(classes, takes, _FOLD_COUNT)
    query_classes, distances = _compute_held_out_distances(points, classes, folds)
    has_enough_queries = len(distances) > _FOLD_COUNT
    if has_enough_queries:
        # Dense examples, and near duplicates within a take, underestimate the next take's distance.
        fractions = np.where(
            has_split_take | (counts == 1),
            _SINGLE_TAKE_SEPARATION_FRACTION,
            _MIN_SEPARATION_FRACTION,
        )
        lower_bounds = np.maximum(_MIN_RADIUS_FRACTION * radii, fractions * separations)
        medians = _compute_pooled_medians(query_classes, distances, len(counts))
        typical_distances = np.maximum(medians, lower_bounds)
    else:
        typical_distances = np.maximum(radii, _UNCALIBRATED_SEPARATION_FRACTION * separations)
    unit_variance_distance = math.sqrt(min(points.shape[1], MAX_AXES))
    typical_distances[typical_distances < _MIN_TYPICAL_DISTANCE] = unit_variance_distance
    if not has_enough_queries:
        return typical_distances, _DEFAULT_THRESHOLD_RATIO
    ratios = np.sort(distances / typical_distances[query_classes])
    percentile = ratios[len(ratios) * _THRESHOLD_PERCENTILE // 100]
    return typical_distances, max(_MIN_THRESHOLD_RATIO, _THRESHOLD_MARGIN * percentile)


def _compute_held_out_distances(
    points: NDArray[np.float32], classes: NDArray[np.int32], folds: Indices
) -> tuple[NDArray[np.int32], Doubles]:
    """Return the classes of a sample of held-out rows, and each row's distance to its class.

    The metric is refitted without each fold.
    """
    query_classes = [classes[:0]]
    confidences: list[NDArray[np.floating]] = [np.zeros(0)]
    for fold in range(_FOLD_COUNT):
        test_rows, is_training = np.flatnonzero(folds == fold), folds != fold
        if len(test_rows) and is_training.sum() > 1:
            counts = np.bincount(classes[test_rows])
            max_per_class = max(2, _QUERIES_PER_FOLD // int(np.count_nonzero(counts)))
            test_rows = test_rows[sample_evenly(counts, max_per_class)]
            index, _ = _build_uncalibrated_index(
                points[is_training], classes[is_training], classes[-1] + 1
            )
            query_classes.append(classes[test_rows])
            confidences.append(compute_confidences(index, points[test_rows], classes[test_rows]))
    distances = 1 / np.maximum(np.concatenate(confidences), _MIN_CONFIDENCE) - 1
    return np.concatenate(query_classes), distances


def _compute_pooled_medians(
    classes: NDArray[np.int32], distances: Doubles, class_count: int
) -> Doubles:
    """Return each class's median distance, shrunk towards the median over all classes."""
    counts = np.bincount(classes, minlength=class_count)
    median_ranks = np.minimum(np.cumsum(counts) - counts + counts // 2, len(classes) - 1)
    medians = distances[np.lexsort((distances, classes))][median_ranks]
    observed_medians = np.sort(medians[counts > 0])
    weights = counts / (counts + _POOLING_ROWS) / 2
    pooled = weights * medians + (1 - weights) * observed_medians[len(observed_medians) // 2]
    # The bound protects a high-variance class among low-variance ones.
    return np.maximum(pooled, _MIN_MEDIAN_FRACTION * medians * (counts > 1))
