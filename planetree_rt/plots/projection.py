"""Linear projections of points onto the two axes of the map."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.core.covariance import WithinClassCovariance
from planetree_rt.core.examples import Examples
from planetree_rt.core.sampling import (
    MIN_ROWS_PER_CLASS,
    sample_stratified,
)

Float64Array = NDArray[np.float64]

MAX_FITTED_VALUES = 2_000_000  # more rows would not visibly change the axes
MAX_FITTED_FEATURES = 512  # the eigendecompositions take cubic time in the feature count
SHRINKAGE = 0.05  # without it, a small class in many dimensions projects to a single point
MIN_VARIANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Projection:
    centre: Float64Array  # (D,)
    axes: Float64Array  # (D, 2)
    axis_names: tuple[str, str]
    title: str

    @property
    def dimensions(self) -> int:
        return len(self.centre)

    def project_points(self, points: ArrayLike) -> Float64Array:
        """Return the positions (n, 2) of `points` (n, D), or the position (2,) of one point."""
        return (np.asarray(points, np.float64) - self.centre) @ self.axes


def build_axis_aligned_projection(
    dimensions: int, columns: tuple[str, ...] | None = None
) -> Projection:
    """Return the projection onto the first two inputs."""
    names = (*(columns or [f"input {index + 1}" for index in range(dimensions)]), "")
    title = "The input space" if dimensions <= 2 else f"The first 2 of {dimensions} inputs"
    return Projection(np.zeros(dimensions), np.eye(dimensions, 2), (names[0], names[1]), title)


def fit_projection(examples: Examples) -> Projection:
    """Return the projection onto Fisher's two leading discriminants, if D exceeds 2.

    Two classes have one discriminant and one class has none. Principal components of the
    residual supply the remaining axes.
    """
    dimensions = examples.dimensions
    if dimensions <= 2 or len(examples) < 2:
        return build_axis_aligned_projection(dimensions, examples.columns)
    rows = sample_stratified(
        examples.classes, MAX_FITTED_VALUES // dimensions, min_per_class=MIN_ROWS_PER_CLASS
    )
    points = examples.points[rows].astype(np.float64)
    _, classes, counts = np.unique(examples.classes[rows], return_inverse=True, return_counts=True)
    centre, scale = points.mean(axis=0), points.std(axis=0)
    scale[scale == 0] = 1
    points = (points - centre) / scale
    means = np.zeros((len(counts), dimensions))
    np.add.at(means, classes, points)
    means /= counts[:, None]
    features = np.argsort(-(counts @ means**2), kind="stable")[:MAX_FITTED_FEATURES]
    points, means = points[:, features], means[:, features]

    discriminant_count = min(2, len(counts) - 1)
    directions = _compute_discriminants(points - means[classes], means, discriminant_count)
    while directions.shape[1] < 2:
        directions = np.hstack([directions, _compute_residual_component(points, directions)])
    # An eigenvector's sign is arbitrary. Fixing it keeps the map from flipping between fits.
    reference_point = means[0] if discriminant_count else points[0]
    orientations = reference_point @ directions
    if discriminant_count == 1:
        orientations[1] = directions[:, 1].sum()
    axes = np.zeros((dimensions, 2))
    axes[features] = directions * np.where(orientations > 0, -1, 1)
    names = [
        *(f"discriminant {index + 1}" for index in range(discriminant_count)),
        "principal component 1",
        "principal component 2",
    ]
    method = "Discriminant" if discriminant_count else "Principal-component"
    title = f"{method} projection of {dimensions} dimensions"
    return Projection(centre, axes / scale[:, None], (names[0], names[1]), title)


def _compute_discriminants(
    residuals: Float64Array, means: Float64Array, count: int
) -> Float64Array:
    """Return `count` directions (D, count) from within-class `residuals` and class `means`."""
    features_per_row = residuals.shape[1] / len(residuals)
    ridge = (SHRINKAGE + features_per_row) * float(np.mean(residuals**2)) + MIN_VARIANCE
    whitening = WithinClassCovariance(residuals).compute_ridge_whitening(ridge)
    whitened_means = (means - means.mean(axis=0)) @ whitening
    return whitening @ _compute_leading_eigenvectors(whitened_means.T @ whitened_means, count)


def _compute_residual_component(points: Float64Array, directions: Float64Array) -> Float64Array:
    """Return the first principal component (D, 1) after regressing `directions` out of `points`."""
    coefficients = np.linalg.lstsq(points @ directions, points, rcond=None)[0]
    to_residual = np.eye(points.shape[1]) - directions @ coefficients
    scatter = to_residual.T @ (points.T @ points) @ to_residual
    return to_residual @ _compute_leading_eigenvectors(scatter, 1)


def _compute_leading_eigenvectors(scatter: Float64Array, count: int) -> Float64Array:
    return np.linalg.eigh(scatter)[1][:, ::-1][:, :count]
