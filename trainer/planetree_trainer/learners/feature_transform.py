"""Clipping, standardisation and dimensionality reduction of raw features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from planetree_rt.core.covariance import compute_class_means, compute_principal_axes
from planetree_rt.core.sampling import group_rows_by_class
from planetree_trainer.learners.array_ops import Floats, Ints, map_batches

MAX_COMPONENTS = 256  # more features are projected onto this many axes
_MIN_SCALE = 1e-30  # the inverse of a smaller scale would overflow a float32 plane
_INLIER_QUANTILES = [0.05, 0.95]
_CLIP_MARGIN = 10  # in inlier ranges; values further outside the range are clipped
_MAX_QUANTILE_ROWS = 2000
_VARIANCE_FLOOR = 0.05  # added to each standardised feature's within-class variance


@dataclass(frozen=True)
class FeatureTransform:
    """Clips to `bounds`, standardises, then multiplies by `projection` if there is one."""

    centre: Floats  # (D,)
    scale: Floats  # (D,) zero for a constant feature
    bounds: tuple[Floats | float, Floats | float] = (-np.inf, np.inf)
    projection: Floats | None = None  # (D, d)

    @classmethod
    def fit_unsupervised(cls, points: Floats) -> Self:
        """Return a transform that only standardises."""
        scale = points.std(0, dtype=np.float64)
        is_varying = (points.max(0) > points.min(0)) & (scale > _MIN_SCALE)
        return cls(points.mean(0, dtype=np.float64), np.where(is_varying, scale, 0))

    @classmethod
    def fit_supervised(cls, points: Floats, classes: Ints) -> Self:
        """Return a transform that also clips outliers, and projects above `MAX_COMPONENTS`."""
        bounds = _compute_clip_bounds(points, classes)
        transform = replace(cls.fit_unsupervised(np.clip(points, *bounds)), bounds=bounds)
        if points.shape[1] <= MAX_COMPONENTS or not transform.scale.any():
            return transform
        projection = _fit_projection(transform.transform_points(points), classes)
        return replace(transform, projection=projection)

    @property
    def inverse_scale(self) -> Floats:
        """(D,) zero for a constant feature."""
        return 1 / np.where(self.scale > 0, self.scale, np.inf)

    def standardise_points(self, points: Floats) -> Floats:
        """Return raw `points` (n, D) clipped and standardised, but not projected."""
        return (np.clip(points, *self.bounds) - self.centre) * self.inverse_scale

    def transform_points(self, points: Floats) -> Floats:
        """Return raw `points` (n, D) as float32 (n, d)."""

        def transform_batch(batch: Floats) -> Floats:
            standardised = self.standardise_points(batch).astype(np.float32)
            return standardised if self.projection is None else standardised @ self.projection

        return map_batches(transform_batch, points, len(self.centre))


def _compute_clip_bounds(points: Floats, classes: Ints) -> tuple[Floats, Floats]:
    """Return bounds that exclude extreme outliers but include the median of every class."""
    medians = [_estimate_quantiles(points[rows], [0.5]) for rows in group_rows_by_class(classes)]
    inliers = np.vstack([_estimate_quantiles(points, _INLIER_QUANTILES), *medians])
    low, high = inliers.min(0).astype(np.float64), inliers.max(0).astype(np.float64)
    margin = np.where(high > low, _CLIP_MARGIN * (high - low), np.inf)
    low, high = np.maximum(low - margin, points.min(0)), np.minimum(high + margin, points.max(0))
    return low.astype(np.float32), high.astype(np.float32)


def _estimate_quantiles(points: Floats, levels: list[float]) -> Floats:
    sorted_values = np.sort(points[:: len(points) // _MAX_QUANTILE_ROWS + 1], axis=0)
    return sorted_values[[round(level * (len(sorted_values) - 1)) for level in levels]]


def _fit_projection(points: Floats, classes: Ints) -> Floats:
    """Return a basis of the leading between-class and within-class principal axes."""
    means = compute_class_means(points, classes)
    residuals = points - means[classes]
    gains = 1 / np.sqrt(residuals.var(0) + _VARIANCE_FLOOR)
    between_axes = compute_principal_axes(means * gains, MAX_COMPONENTS // 2)[1]
    residuals *= gains
    within_axes = compute_principal_axes(residuals, MAX_COMPONENTS - between_axes.shape[1])[1]
    axes = gains[:, None] * np.linalg.qr(np.hstack([between_axes, within_axes]))[0]
    return (axes / np.sqrt((points @ axes.astype(np.float32)).var(0).mean())).astype(np.float32)
