"""A Mahalanobis metric, fitted to the within-class covariance of labelled examples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.covariance import WithinClassCovariance
from planetree_rt.core.sampling import group_rows_by_class

Doubles = NDArray[np.float64]

MAX_AXES = 192  # more features are hashed onto this many axes, to bound the time of a query
_VARIANCE_FLOOR = 0.01  # of a feature's total variance, in case it is constant within each class
_MAX_COVARIANCE_WEIGHT = 0.7  # 1 - shrinkage; complete whitening would amplify noise
_OUTLIER_MARGIN = 100  # in interdecile ranges


class FittedMetric(NamedTuple):
    """Distances in this metric are Euclidean after `transform_points`."""

    centre: Doubles  # (D,)
    weights: Doubles  # (D,) signed inverse deviations
    axes: Doubles  # (A, A) the whitening matrix, one row per output axis


def fit_metric(points: NDArray[np.float32], classes: NDArray[np.int32]) -> FittedMetric:
    """Return the metric for `points` (n, D), which must be sorted by class."""
    centre = points.mean(axis=0, dtype=np.float64)
    residuals = points - centre
    total_variances = np.mean(residuals**2, axis=0)
    counts = np.unique(classes, return_counts=True)[1]
    residuals -= np.repeat(compute_segment_means(residuals, counts), counts, axis=0)
    scales = np.sqrt(np.mean(residuals**2, axis=0) + _VARIANCE_FLOOR * total_variances)
    # A constant feature gets the median scale of the others, or else a tenth of the largest value.
    is_varying = total_variances > 0
    if is_varying.any():
        scales[~is_varying] = np.sort(scales[is_varying])[is_varying.sum() // 2]
    else:
        scales[:] = abs(centre).max() / 10 or 1.0
    # Random signs keep correlated features from cancelling or accumulating when they are hashed.
    weights = np.random.default_rng(0).choice([-1.0, 1.0], len(scales)) / scales

    residuals = _hash_features(residuals * weights)
    row_count, axis_count = residuals.shape
    shrinkage = 1 - _MAX_COVARIANCE_WEIGHT * row_count / (row_count + axis_count)
    covariance = WithinClassCovariance(residuals, np.sqrt(len(scales) / axis_count))
    axes = np.ascontiguousarray(covariance.compute_whitening(shrinkage).T)
    return FittedMetric(centre, weights, axes)


def transform_points(metric: FittedMetric, points: NDArray[np.float32]) -> Doubles:
    """Return `points` (n, D) in the whitened coordinates (n, A) of `metric`."""
    return _hash_features((points - metric.centre) * metric.weights) @ metric.axes.T


def find_outliers(points: NDArray[np.float32], classes: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Return a mask of the rows so far from their class that they would dominate a variance."""
    is_outlier = np.zeros(len(points), bool)
    if not len(points):
        return is_outlier
    overall_range = np.ptp(_compute_outer_deciles(points), axis=0)
    for rows in group_rows_by_class(classes):
        low, high = _compute_outer_deciles(points[rows])
        margin = _OUTLIER_MARGIN * np.maximum(high - low, overall_range)
        is_outside = (points[rows] < low - margin) | (points[rows] > high + margin)
        is_extreme = (is_outside & (margin > 0)).any(axis=1)
        if is_extreme.sum() <= len(rows) // 10:  # more than a decile is a mode of the class
            is_outlier[rows] = is_extreme
    return is_outlier


def compute_segment_means(rows: Doubles, counts: NDArray[np.int64]) -> Doubles:
    """Return the means of consecutive segments of `rows`, whose sizes `counts` are all positive."""
    return np.add.reduceat(rows, np.cumsum(counts) - counts) / counts[:, None]


def _compute_outer_deciles(points: NDArray[np.float32]) -> Doubles:
    """Return the first and ninth decile (2, D) of each feature."""
    rank = len(points) // 10
    return np.sort(points, axis=0)[[rank, -1 - rank]].astype(np.float64)


def _hash_features(rows: Doubles) -> Doubles:
    """Return the sums of the columns that are equal modulo `MAX_AXES`. Overwrites `rows`."""
    sums = rows[:, :MAX_AXES]
    for start in range(MAX_AXES, rows.shape[1], MAX_AXES):
        columns = rows[:, start : start + MAX_AXES]
        sums[:, : columns.shape[1]] += columns
    return sums
