"""Principal axes, and whitening by a regularised within-class covariance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.sampling import group_rows_by_class

Floats = NDArray[Any]

_MAX_EXACT_RANK = 400  # above this, principal axes are found by a randomised range finder
_OVERSAMPLING = 10  # extra columns of the range finder
_POWER_ITERATIONS = 3
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-10, 1e-300  # smaller eigenvalues count as zero


def compute_class_means(points: Floats, classes: NDArray[np.integer]) -> Floats:
    """Return the mean (K, d) of each class that is present, in order of class."""
    return np.array([points[rows].mean(0) for rows in group_rows_by_class(classes)])


def compute_principal_axes(rows: Floats, max_count: int) -> tuple[Floats, Floats]:
    """Return the variances (k,), descending, and principal axes (d, k) of `rows` (n, d).

    `rows` is not centred first. k is the smaller of `max_count` and the rank of `rows`.
    """
    sketch_width = max_count + _OVERSAMPLING
    if min(rows.shape) > max(_MAX_EXACT_RANK, sketch_width):
        sketch = np.random.default_rng(0).standard_normal((rows.shape[1], sketch_width), np.float32)
        for _ in range(_POWER_ITERATIONS):
            sketch = np.linalg.qr(rows.T @ (rows @ sketch))[0]
        variances, axes = compute_principal_axes(rows @ sketch, max_count)
        return variances, sketch @ axes
    is_wide = rows.shape[1] > len(rows)
    rows = rows.astype(np.float64)
    eigenvalues, axes = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    tolerance = _RELATIVE_TOLERANCE * eigenvalues[-1] + _ABSOLUTE_TOLERANCE
    selected = np.flatnonzero(eigenvalues > tolerance)[::-1][:max_count]
    eigenvalues, axes = eigenvalues[selected], axes[:, selected]
    return eigenvalues / len(rows), rows.T @ axes / np.sqrt(eigenvalues) if is_wide else axes


class WithinClassCovariance:
    """The pooled covariance C of `residuals` (n, d), which are points minus their class means.

    It is regularised towards the diagonal matrix T of the squared `target_deviations`, a scalar or
    (d,). One eigendecomposition serves every amount of regularisation.
    """

    def __init__(self, residuals: Floats, target_deviations: Floats | float = 1.0) -> None:
        self._deviations = np.reshape(target_deviations, (-1, 1))
        self._variances, self._axes = compute_principal_axes(
            residuals / target_deviations, residuals.shape[1]
        )

    def compute_whitening(self, shrinkage: float, power: float = -0.5) -> Floats:
        """Return W (d, d) such that W @ W.T inverts (1 - shrinkage) C + shrinkage T.

        Euclidean distances between rows of `points @ W` are Mahalanobis distances. `shrinkage` is
        above 0 and at most 1. `power` is the exponent of the standardised covariance.
        """
        null_space_gain = shrinkage**power
        gains = ((1 - shrinkage) * self._variances + shrinkage) ** power
        matrix = self._axes * (gains - null_space_gain) @ self._axes.T
        matrix[np.diag_indices_from(matrix)] += null_space_gain
        return matrix / self._deviations

    def compute_ridge_whitening(self, ridge: float) -> Floats:
        """Return W (d, d) such that W @ W.T inverts C + ridge T, for `ridge` above 0."""
        return self.compute_whitening(ridge / (1 + ridge)) / np.sqrt(1 + ridge)
